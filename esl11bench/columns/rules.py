"""The rules that decide what a column is. docs/columns.md gives them in words."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from esl11bench.columns import text
from esl11bench.columns.dates import as_date, as_duration
from esl11bench.columns.frames import distinct_cells, is_text, plain_numbers, with_plain_type
from esl11bench.columns.schema import Column
from esl11bench.columns.text import Number, as_number, folded, spelled
from esl11bench.errors import InputError

# What a column is wanted as. A label is a class, group or fold; the last two are the user's own word on it.
Use: TypeAlias = Literal["input", "target", "label", "time", "number", "category"]

_FEW = 10  # different values, which may as well be levels
_LONGEST_SCALE = 30  # different numbers among labels, as of school grades or chromosomes
_RARE = 0.1  # of the cells
_CURRENCIES = frozenset("$€£¥")
# Answers and sexes, which are typed in either case.
_ANSWERS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
_ANSWER_WORDS = ("yes", "no", "male", "female")
_PADDED = r"0\d+"
_LONG = r"-?\d{15,}[1-9]0*"  # more digits than a float holds
_COMPACT_DATE = r"(?:19|20)\d{6}"
_LETTERED_CODE = r"[A-Z]{1,3}-?\d[\d.]*"  # as V57 is among diagnoses


class AmbiguousColumnError(InputError):
    """A column has two readings. The message is the cause, and then the options that settle it."""

    @property
    def cause(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return " ".join(self.args)


class _Cells(NamedTuple):
    """The different values of a column that are not null."""

    counts: Counter[Hashable]
    example: Callable[[Hashable], str]  # quotes a value, and says where it first occurs

    def size(self, values: Collection[Hashable]) -> int:
        return sum(self.counts[value] for value in values)


@dataclass
class Rules:
    """Decides the columns of one table. `notes` lists their names by what was done to them."""

    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    missing: Sequence[str] = ()  # the user's own spellings of a missing value
    decimal: str | None = None  # the mark that the user gave
    day_first: bool | None = None
    separator: str | None = None  # of a text file
    table_mark: str | None = None  # the decimal mark that the table as a whole shows
    # Given this, a doubt that has a safe answer is reported to it, and is not refused.
    warn: Callable[[str], None] | None = None
    notes: dict[str, list[Hashable]] = field(default_factory=lambda: defaultdict(list))

    def look_over(self, columns: Sequence[pd.Series]) -> None:
        """Note the decimal mark that the top of the table shows, for the columns that show none."""
        texts = [cells for cells in columns if cells.dtype == object or is_text(cells)][:100]
        top = {cell for cells in texts for cell in cells.iloc[: 1000 // len(texts)].tolist() if isinstance(cell, str)}
        shown = {min(number.readings) for number in map(as_number, top) if number and len(number.readings) == 1}
        if texts and not shown and any((cells % 1 > 0).any() for cells in columns if cells.dtype.kind == "f"):
            shown = {"."}  # a reader that took commas for the mark would have left no such text beside its fractions
        self.table_mark = min(shown) if len(shown) == 1 else None

    def learn(self, name: Hashable, cells: pd.Series, use: Use = "input") -> Column:
        """What a column is: its declared type if it has one, and otherwise what its text shows."""
        return self.read(name, cells, use)[0]

    def read(self, name: Hashable, cells: pd.Series, use: Use = "input") -> tuple[Column, pd.Series]:
        """The column, and its cells. Those that were parsed on the way come back as numbers, to save doing it twice."""
        cells = with_plain_type(cells)
        blank = Column(name, missing=tuple(map(folded, self.missing)), decimal=self.decimal)
        mark = self.decimal or self.table_mark
        numbers = None if use == "category" else plain_numbers(cells, self._has_points, has_commas=mark == ",")
        if numbers is not None and _are_measurements(cells, numbers):
            return replace(blank, decimal=mark), pd.Series(numbers, copy=False)
        column = self._by_type(blank, cells, use) or self._by_cells(blank, cells, use)
        if use == "input" and column.kind == "category" and not column.levels:
            column = Column(name, "unused", "empty")
        return column, cells

    def _doubt(self, cause: str, options: str) -> None:
        if self.warn is None:
            raise AmbiguousColumnError(cause, options)
        self.warn(cause)

    @property
    def _has_points(self) -> bool:
        """Whether 1.234 can be trusted to be a fraction."""
        mark = self.decimal or self.table_mark
        return mark == "." or (mark is None and self.separator in (None, ","))

    def _by_type(self, column: Column, cells: pd.Series, use: Use) -> Column | None:
        """The column, if that can be told without a look at each of its values."""
        if use == "input" and not cells.count():
            return Column(column.name, "unused", "empty")
        if isinstance(cells.dtype, pd.CategoricalDtype):
            is_believed = use != "number" and (use != "time" or cells.cat.ordered)
            return _declared_levels(column, cells, use) if is_believed else None
        kind = cells.dtype.kind
        if kind == "c":
            raise InputError(f"Complex data not supported, as in the column {column.name!r}")
        if use == "category":
            return None
        if kind in "Mm" and use not in ("label", "number"):
            return replace(column, kind="date" if kind == "M" else "duration", day_first=self.day_first)
        if kind in "iu" and (np.abs(cells.to_numpy(float, na_value=0)) >= 1e15).any():  # they may be long codes
            return None
        return column if kind in "fiu" or (kind == "b" and use == "input") else None

    def _by_cells(self, column: Column, series: pd.Series, use: Use) -> Column:
        if series.dtype == object and use == "input" and not series.dropna().map(pd.api.types.is_hashable).any():
            return Column(column.name, "unused", "lists or records")
        positions, values = distinct_cells(column.name, series)

        def example(value: Hashable) -> str:
            return f"{spelled(value)[:40]!r} at {self.place(int(np.argmax(positions == values.index(value))))}"

        counts = np.bincount(positions[positions >= 0], minlength=len(values)).tolist()
        cells = _Cells(Counter(dict(zip(values, counts, strict=True))), example)
        absent = text.MISSING_NUMBER.union(column.missing)
        words = {value: folded(spelled(value)) for value in values}
        known = _Cells(Counter({value: cells.counts[value] for value in values if words[value] not in absent}), example)
        if use == "number" and not known.counts:
            return column
        if use == "category" or not known.counts:
            return self._levels(column, cells, use)
        if all(words[value] in text.BOOLEANS for value in known.counts):
            labels = replace(column, kind="category", levels={0: False, 1: True}, missing=tuple(sorted(absent)))
            return column if use in ("input", "number") else labels
        if use not in ("label", "number") and (
            times := self._dates(column, known, use) or self._durations(column, known)
        ):
            return times
        return self._numbers(column, known, use) or self._levels(column, cells, use)

    def _refuse_strays(self, column: Column, cells: _Cells, strays: list[Hashable], is_sure: bool = False) -> None:
        """Refuse a column that is of its kind but for some faulty cells. Unless `is_sure` of the kind, labels pass."""
        n_cells, n_strays = cells.counts.total(), cells.size(strays)
        n_fitting = len(cells.counts) - len(strays)
        if not is_sure and n_fitting <= len(strays) and 2 * n_strays >= n_cells:
            return
        cause = f"The column {column.name} holds {column.kind}s, but also {cells.example(strays[0])}."
        options = (
            "Mend the cell, name a word for missing values with --missing, or give the column to --categorical or "
            "--drop."
        )
        if is_sure or (n_fitting > _FEW and (len(strays) <= _FEW or n_strays <= _RARE * n_cells)):
            raise AmbiguousColumnError(cause, options)
        if n_fitting <= _FEW and n_strays == len(strays):  # a label would recur
            self._doubt(cause, options)

    def _dates(self, column: Column, cells: _Cells, use: Use) -> Column | None:
        column = replace(column, kind="date")
        dates = {
            value: date for value in cells.counts if not isinstance(value, int | float) and (date := as_date(value))
        }
        if strays := [value for value in cells.counts if value not in dates]:
            is_sure = use == "time" and not as_number(strays[0])
            if is_sure or not all(map(as_number, dates)):  # eight digits are a date only if every cell is one
                self._refuse_strays(column, cells, strays, is_sure)
            return None
        shown = {min(date): value for value, date in dates.items() if len(date) == 1}
        day_first = next(iter(shown), None) if self.day_first is None else self.day_first
        if shown.keys() - {day_first}:
            examples = " and ".join(map(cells.example, shown.values()))
            order = "day" if day_first else "month"
            raise InputError(f"The dates in {column.name} do not all have the {order} first: it holds {examples}.")
        if day_first is None and (doubtful := [value for value, date in dates.items() if date[True] != date[False]]):
            ranks = pd.DataFrame(list(dates.values())).rank()
            if use != "time" or not ranks[True].equals(ranks[False]):  # only the order of times matters
                raise AmbiguousColumnError(
                    f"In the column {column.name}, {cells.example(doubtful[0])} may have its day or its month first.",
                    "Give --day-first or --month-first.",
                )
            day_first = True
        if future := _with_doubtful_year({value: date[day_first is not False] for value, date in dates.items()}):
            raise InputError(
                f"In the column {column.name}, {cells.example(future)} would be in the future: it may be of another "
                "century, or have its year first. Write the years with four digits."
            )
        return replace(column, day_first=day_first)

    def _durations(self, column: Column, cells: _Cells) -> Column | None:
        column = replace(column, kind="duration")
        if strays := [value for value in cells.counts if as_duration(value) is None]:
            self._refuse_strays(column, cells, strays)
            return None
        short = [value for value in cells.counts if re.fullmatch(r"(2[5-9]|[3-9]\d):\d\d", spelled(value))]
        if short and any(spelled(value).count(":") == 2 for value in cells.counts):  # as in 59:30 beside 1:02:10
            raise InputError(
                f"In the column {column.name}, {cells.example(short[0])} may start with hours or with minutes. "
                "Write every cell as h:mm:ss."
            )
        return column

    def _numbers(self, column: Column, cells: _Cells, use: Use) -> Column | None:
        numbers = {value: number for value in cells.counts if (number := as_number(value))}
        if use not in ("number", "time") and _are_codes(cells, numbers):
            self.notes["digits with leading zeros, or over 15 of them, are codes (see --numeric)"].append(column.name)
            return None
        units = _usual_units(numbers)
        if strays := [value for value in cells.counts if value not in numbers or numbers[value].unit not in units]:
            if use != "label" and not (use == "input" and _are_labels(cells, strays)):
                is_sure = use in ("number", "time") or _look_measured(cells, numbers)
                self._refuse_strays(column, cells, strays, is_sure)
            return None
        are_names = len(numbers) <= _FEW and all(re.fullmatch(r"\d+[A-Za-z]+", str(value)) for value in numbers)
        if are_names and use != "number":  # as 4G and 5G are
            return None
        mark = self._decimal_mark(column, cells, numbers)
        if use != "number" and (twins := _twins(numbers, mark or ".")):
            if use == "label":
                return None
            if 2 * len(numbers) <= cells.counts.total() and min(cells.counts[value] for value in twins) > 1:
                first, second = map(cells.example, twins)
                cause = f"In the column {column.name}, {first} and {second} may be one number or two codes."
                self._doubt(cause, "Give the column to --numeric or --categorical.")
        if max(units):
            self.notes[f"read as numbers, without the unit {max(units)}"].append(column.name)
        return replace(column, decimal=mark, unit=max(units))

    def _decimal_mark(self, column: Column, cells: _Cells, numbers: dict[Hashable, Number]) -> str | None:
        """The mark that is asked for, or that the column shows, or that the table shows."""
        shown = {min(number.readings): value for value, number in numbers.items() if len(number.readings) == 1}
        mark = self.decimal or next(iter(shown), self.table_mark)
        if shown.keys() - {mark}:
            fault = f"does not fit --decimal {self.decimal}" if self.decimal else "mixes decimal marks"
            examples = " and ".join(map(cells.example, shown.values()))
            raise InputError(f"The column {column.name} {fault}: it holds {examples}.")
        # With nothing to go by, 1,234 is in doubt. So is 1.234 among semicolons, or beside numbers such as 987.
        trusts_points = self._has_points or (self.separator != ";" and all("." in str(value) for value in numbers))
        for value, number in numbers.items():
            if mark is None and len(set(number.readings.values())) > 1 and ("," in str(value) or not trusts_points):
                raise AmbiguousColumnError(
                    f"In {column.name}, the mark in {cells.example(value)} may be for decimals or thousands.",
                    "Give --decimal , or --decimal .",
                )
        return mark

    def _levels(self, column: Column, cells: _Cells, use: Use) -> Column:
        """Each level takes its commonest spelling. What the user calls a category is taken as it is written."""
        counts: Counter[str] = Counter()
        for value, count in cells.counts.items():
            counts[spelled(value)] += count
        missing = ({""} if use == "category" else self._missing_among_levels(column, counts)).union(column.missing)
        known = [spelling for spelling, _ in counts.most_common() if folded(spelling) not in missing]
        if use == "input" and _are_identifiers(len(known), sum(counts[spelling] for spelling in known), _FEW):
            is_prose = np.mean([spelling.count(" ") for spelling in known]) >= 2
            return Column(column.name, "unused", "free text" if is_prose else "identifiers")
        levels, ignores_case = known, False
        if use != "category":
            ignores_case = self._ignores_case(column, {spelling: counts[spelling] for spelling in known})
            keys = [text.label(spelling).casefold() if ignores_case else text.label(spelling) for spelling in known]
            levels = list(dict(zip(reversed(keys), reversed(known), strict=True)).values())
        if len(levels) < len(known):
            self.notes["levels that differ in case or a final point are merged (see --categorical)"].append(column.name)
        levels = sorted(levels, key=_natural_order)
        column = Column(column.name, "category", levels=dict(enumerate(levels)), ignores_case=ignores_case)
        nulls = [code for code, level in enumerate(levels) if level in ("NA", "None")]
        if self.separator is not None and len(nulls) == 1 and len(known) == len(counts):
            column = replace(column, null_code=nulls[0])
        return replace(column, missing=tuple(sorted(missing)))

    def _missing_among_levels(self, column: Column, spellings: Collection[str]) -> set[str]:
        if self.separator is None:
            return set(text.MISSING)
        words = {folded(spelling) for spelling in spellings if re.fullmatch("[A-Z][a-z]+", spelling)}  # as Na or Nan
        missing = set(text.MISSING_IN_FILES - words)
        others = [spelling for spelling in spellings if folded(spelling) not in missing]
        are_abbreviations = all(re.fullmatch("[A-Z][A-Za-z]", spelling) and spelling != "No" for spelling in others)
        if "NA" in spellings and others and ("" in spellings or are_abbreviations):  # as for North America
            missing.discard("na")
        if missing & {"na", "null"} & set(map(folded, spellings)):
            self.notes["NA and null are missing, not levels (see --categorical)"].append(column.name)
        return missing

    def _ignores_case(self, column: Column, counts: dict[str, int]) -> bool:
        """Whether letter case is a matter of typing in this column, as in yes and YES, rather than of meaning."""
        forms: dict[str, Counter[str]] = defaultdict(Counter)
        for spelling, count in counts.items():
            forms[text.label(spelling).casefold()][text.label(spelling)] += count
        clashes = {word: spellings for word, spellings in forms.items() if len(spellings) > 1}
        if not clashes:
            return all(text.is_word(spelling) and text.is_plainly_cased(spelling) for spelling in counts)
        if len(forms) == 1 or not all(text.is_plainly_cased(form) for word in clashes for form in clashes[word]):
            self.notes["levels that differ only in case stay apart"].append(column.name)
            return False
        for word, spellings in clashes.items():
            # Careless typing is rare, or it shows in other ways too. Polish beside polish may be neither.
            is_rare = min(spellings.values()) <= max(_FEW / 2, _RARE * spellings.total())
            is_careless = is_rare or len(clashes) > 1 or len(spellings) > 2
            if word in _ANSWER_WORDS or set(forms) in _ANSWERS or (text.is_word(word) and is_careless):
                return True
        first, second, *_ = next(iter(clashes.values()))
        self._doubt(
            f"In the column {column.name}, {first!r} and {second!r} may be one level or two.",
            "Spell them alike, or keep them apart with --categorical.",
        )
        return False


def _are_identifiers(n_levels: int, n_cells: int, few: int) -> bool:
    """Whether nearly every row has a level of its own, so that nothing can be learned from them."""
    return n_levels > max(few, (1 - _RARE) * n_cells)


def _declared_levels(column: Column, cells: pd.Series, use: Use) -> Column:
    if use == "input" and _are_identifiers(cells.nunique(), cells.count(), 2 * _FEW):
        return Column(column.name, "unused", "identifiers")
    levels = [level for level in cells.cat.categories.tolist() if folded(spelled(level)) not in column.missing]
    return replace(column, kind="category", levels=dict(enumerate(levels)), is_ordered=bool(cells.cat.ordered))


def _natural_order(level: str) -> tuple[float, str, str]:
    """Numbers come first, by size, and then words, by the alphabet."""
    return text.to_float(level) if text.is_number(level) else np.inf, folded(level), level


def _are_measurements(cells: pd.Series, values: np.ndarray) -> bool:
    """Whether text that reads as these plain numbers can be neither codes nor dates."""
    known = values[np.isfinite(values)]
    if (known != known.round()).any():
        return len(set(known[:300].tolist())) > min(len(known) / 2, 100)
    return len(known) > 0 and not cells.str.fullmatch(rf"\s*(?:{_PADDED}|{_LONG}|{_COMPACT_DATE})\s*").any()


def _are_codes(cells: _Cells, numbers: Collection[Hashable]) -> bool:
    """Whether digits would lose something as numbers: a postcode its leading zero, or an account its last digits."""
    spellings = {value: spelled(value) for value in numbers if not isinstance(value, float)}
    if any(re.fullmatch(_LONG, spelling) for spelling in spellings.values()):
        return True
    padded = [value for value, spelling in spellings.items() if re.fullmatch(_PADDED, spelling)]
    have_one_width = len(set(map(len, spellings.values()))) == 1
    return bool(padded) and (have_one_width or cells.size(padded) > _RARE / 2 * cells.counts.total())


def _are_labels(cells: _Cells, strays: list[Hashable]) -> bool:
    """Whether what stands among numbers shows them to be labels: codes such as V57, or steps such as K or >20."""
    spellings = [spelled(value) for value in strays]
    if sum(bool(re.fullmatch(_LETTERED_CODE, spelling)) for spelling in spellings) > 2:
        return True
    are_steps = all(re.search(r"\d|^[A-Z]{1,2}$", spelling) for spelling in spellings)
    do_recur = cells.size(strays) >= 3 * len(strays) and cells.counts.total() >= 5 * len(cells.counts)
    return are_steps and do_recur and len(cells.counts) - len(strays) <= _LONGEST_SCALE


def _with_doubtful_year(seconds: dict[Hashable, float]) -> Hashable | None:
    """A date whose two-digit year puts it in the future, and decades after others. Dates of birth often do that."""
    latest = max(seconds, key=seconds.__getitem__)
    is_far = seconds[latest] > max(time.time(), min(seconds.values()) + 25 * 365 * 86_400)
    return latest if is_far and not re.search(r"\d{4}", str(latest)) else None


def _usual_units(numbers: dict[Hashable, Number]) -> set[str]:
    """The commonest unit. A currency's sign may be left off, but 4% beside 0.04 is another scale."""
    counts = Counter(number.unit for number in numbers.values())
    if len(counts) == 2 and "" in counts and _CURRENCIES & set(counts):
        return set(counts)
    return {max(counts, key=counts.__getitem__, default="")}


def _look_measured(cells: _Cells, numbers: dict[Hashable, Number]) -> bool:
    """Whether most values are numbers of many sizes, with the fractions or signs that labels do not have."""
    have_signs = any(number.unit in {"%", *_CURRENCIES} for number in numbers.values())
    have_fractions = any(value % 1 for number in numbers.values() for value in number.readings.values())
    are_most = 2 * len(numbers) > len(cells.counts) or 2 * cells.size(numbers) > cells.counts.total()
    return are_most and len(numbers) > _FEW and (have_signs or have_fractions)


def _twins(numbers: dict[Hashable, Number], mark: str) -> tuple[Hashable, Hashable] | None:
    """Two cells that differ only in zeros at the end of a fraction, as the versions 1.1 and 1.10 do."""
    texts = {spelled(value): value for value in numbers if isinstance(value, str)}
    for spelling, value in texts.items():
        shorter = spelling.rstrip("0")
        if shorter != spelling and shorter in texts and re.fullmatch(rf"\d+[{mark}]\d+", shorter):
            return texts[shorter], value
    return None
