"""Deciding whether a column holds numbers or categories."""

from collections import Counter, defaultdict
from contextlib import suppress
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from esl11bench.errors import InputError
from esl11bench.harness.data.tables.cells import MISSING, MISSING_NUMBER, Number, folded, parse_number, tidy, to_float
from esl11bench.harness.data.tables.content import Column, Content, Text, as_text
from esl11bench.harness.data.tables.options import ReadOptions

Values: TypeAlias = np.ndarray | pd.Categorical
Wanted: TypeAlias = Literal["any", "numbers", "categories", "labels"]  # labels may mix numbers and words

_FEW = 10
_LARGEST = float(np.finfo(np.float32).max)  # the trees and the nets compute in single precision


class ColumnReader:
    """Reads the columns of one table, which share a decimal mark. `notes` lists them by what was done to them."""

    def __init__(self, content: Content, options: ReadOptions) -> None:
        self.place, self.separator, self.decimal = content.place, content.separator, options.decimal
        self.notes: dict[str, list[str]] = defaultdict(list)
        self.missing = {folded(word) for word in options.missing}
        self.missing_numbers = [to_float(word, self.decimal) for word in self.missing]
        self.missing_numbers += [-value for value in self.missing_numbers if np.isinf(value)]
        self.blanks = MISSING_NUMBER | self.missing
        texts = [column for column in content.columns if isinstance(column, Text) and column.kind != "declared"][:100]
        top = {folded(cell) for text in texts for cell in text.cells[: 3000 // len(texts)].to_pylist()}
        shown = {min(number.readings) for number in map(parse_number, top) if number and len(number.readings) == 1}
        self.mark = self.decimal or (min(shown) if len(shown) == 1 else None)
        self.has_points = self.mark == "." or (self.mark is None and self.separator in (None, ","))

    def read(self, name: str, column: Column, wanted: Wanted) -> Values:
        if wanted == "categories" and not isinstance(column, pd.Categorical):
            return self._categories(name, Text(pc.utf8_trim_whitespace(as_text(column).cells), "declared"))
        if isinstance(column, np.ndarray) and column.dtype.kind == "f":
            return self.checked(f"The column {name}", column)
        if isinstance(column, pd.Categorical) and wanted != "numbers":
            absent = [level for level in column.categories if folded(str(level)) in self.missing]
            return column.remove_categories(absent) if absent else column
        if isinstance(column, np.ndarray) and wanted != "numbers":  # dates
            return column
        text = as_text(column)
        values = self._numbers(name, text, wanted)
        if values is None or (wanted != "numbers" and self._are_codes(name, text, values, wanted)):
            return self._categories(name, text)
        return self.checked(f"The column {name}", values)

    def checked(self, subject: str, values: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """With NaN for the numbers given to --missing. `rows` says where each value is, if not in order."""
        if self.missing:
            values = np.where(np.isin(values, self.missing_numbers), np.nan, values)
        if len(found := np.argwhere(np.abs(values) > np.float64(_LARGEST))):
            value, row = values[tuple(found[0])], found[0, 0] if rows is None else rows[found[0, 0]]
            what = "an infinite value" if np.isinf(value) else f"{value:g}, which is past the limit of {_LARGEST:.2g},"
            raise InputError(
                f"{subject} has {what} at {self.place(row)}. Mend it, or treat it as missing with --missing {value}"
            )
        return values

    def _plain_numbers(self, cells: pa.ChunkedArray) -> np.ndarray | None:
        """The quick way, for cells such as 12.5 that can mean nothing else."""
        if not self.has_points and pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".") if self.mark == "," else cells
        with suppress(pa.ArrowInvalid):
            cells[:1000].cast(pa.float64())  # Arrow reads on after a failure, so try a few cells first
            return np.asarray(cells.cast(pa.float64()))
        cells = pc.ascii_trim_whitespace(cells)
        is_blank = pc.is_in(cells, pa.array([*self.blanks, *map(str.upper, self.blanks)]))
        with suppress(pa.ArrowInvalid):
            return (
                None if pc.all(is_blank).as_py() else np.asarray(pc.if_else(is_blank, None, cells).cast(pa.float64()))
            )
        return None

    def _example(self, text: Text, cell: str) -> str:
        return f"{cell.strip()[:40]!r} at {self.place(pc.index(text.cells, cell).as_py())}"

    def _numbers(self, name: str, text: Text, wanted: Wanted) -> np.ndarray | None:
        """The numbers in a column of text, or None if it holds categories."""
        is_believed = text.kind == "declared" and wanted != "numbers"
        if not is_believed and (values := self._plain_numbers(text.cells)) is not None:
            return values
        codes, counts = _factorized(text)
        known = {cell: count for cell, count in counts.items() if folded(cell) not in self.blanks}
        numbers = {cell: number for cell in known if (number := parse_number(folded(cell)))}
        if not numbers and wanted != "numbers":
            return None
        units = _usual_units(numbers)
        if strays := [cell for cell in known if cell not in numbers or numbers[cell].unit not in units]:
            if is_believed or wanted == "labels" or (wanted == "any" and not _are_measures(numbers, strays, known)):
                return None
            raise InputError(
                f"The column {name} holds numbers, but also {self._example(text, strays[0])}. Mend the cell, name a "
                "word for missing values with --missing, or give the column to --categorical or --drop."
            )
        if is_believed and not (len(numbers) > _FEW and _have_fractions(numbers)):
            self.notes["numbers stored as text are taken as labels (--numeric says otherwise)"].append(name)
            return None
        if is_believed:
            self.notes["many fractions stored as text are read as numbers (--categorical says otherwise)"].append(name)
        if max(units):
            self.notes[f"read as numbers, without the unit {max(units)}"].append(name)
        mark = self._decimal_mark(name, text, numbers)
        return np.array([numbers[cell].readings[mark] if cell in numbers else np.nan for cell in counts])[codes]

    def _decimal_mark(self, name: str, text: Text, numbers: dict[str, Number]) -> str:
        """The one that is asked for, or that the column shows, or that the table shows."""
        shown = {min(number.readings): cell for cell, number in numbers.items() if len(number.readings) == 1}
        mark = self.decimal or next(iter(shown), self.mark)
        if shown.keys() - {mark}:
            fault = f"does not fit --decimal {self.decimal}" if self.decimal else "mixes decimal marks"
            examples = " and ".join(self._example(text, cell) for cell in shown.values())
            raise InputError(f"The column {name} {fault}: it holds {examples}.")
        # With nothing to go by, 1,234 is in doubt. So is 1.234 among semicolons, or beside numbers such as 987.
        trusts_points = self.has_points or (self.separator != ";" and all("." in cell for cell in numbers))
        for cell, number in numbers.items():
            if mark is None and len(set(number.readings.values())) > 1 and ("," in cell or not trusts_points):
                raise InputError(
                    f"In the column {name}, the mark in {self._example(text, cell)} may be for decimals or thousands. "
                    "Give --decimal , or --decimal ."
                )
        return mark or "."

    def _are_codes(self, name: str, text: Text, values: np.ndarray, wanted: Wanted) -> bool:
        """Whether cells must stay apart that would be equal as numbers: long codes, or the labels 1.1 and 1.10."""
        top, known = values[:1000], ~np.isnan(values)
        are_long = bool((np.abs(top) >= 2**53).any())
        if not (are_long or wanted == "labels" or len(np.unique(top)) <= min(len(top) / 2, 100)):
            return False  # many different short numbers are measurements
        if len(pc.ascii_trim_whitespace(text.cells.filter(known).unique()).unique()) == len(np.unique(values[known])):
            return False
        if are_long or (wanted == "labels" and np.nansum(values % 1)):
            self.notes["codes that would be equal as numbers are categories"].append(name)
            return True
        self.notes["spellings of one number, as 1.1 and 1.10, are merged (--categorical parts them)"].append(name)
        return False

    def _categories(self, name: str, text: Text) -> pd.Categorical:
        """Unless they are declared, levels are compared folded, and each takes its commonest spelling."""
        codes, counts = _factorized(text)
        absent = self.missing | (MISSING if text.kind == "plain" else {""})
        if text.kind == "plain" and {"na", "null"} & set(map(folded, counts)):
            self.notes["NA and null are missing, not levels (--categorical says otherwise)"].append(name)
        known = [cell for cell, _ in counts.most_common() if folded(cell) not in absent]
        levels = {cell: cell if text.kind == "declared" else tidy(cell) for cell in known}
        keys = {cell: folded(cell).removesuffix(".") for cell in known}
        commonest = {keys[cell]: levels[cell] for cell in reversed(known)}
        if text.kind != "declared" and 1 < len(commonest) < len(set(levels.values())):  # AA, Aa and aa stay apart
            self.notes["levels that differ in case or a final point are merged (--categorical parts them)"].append(name)
            levels = {cell: commonest[keys[cell]] for cell in known}
        in_order = sorted(set(levels.values()), key=lambda level: (folded(level), level))
        return pd.Categorical([levels.get(cell) for cell in counts], in_order)[codes]


def _factorized(text: Text) -> tuple[np.ndarray, Counter[str]]:
    """The different cells with their counts, and before them each row's position among those."""
    spellings = text.cells.unique()
    codes = pc.index_in(text.cells, spellings).to_numpy()
    return codes, Counter(dict(zip(spellings.to_pylist(), np.bincount(codes).tolist(), strict=True)))


def _usual_units(numbers: dict[str, Number]) -> set[str]:
    """The commonest unit. A currency's sign may be left off, but 4% beside 0.04 is another scale."""
    counts = Counter(number.unit for number in numbers.values())
    if len(counts) == 2 and set(counts) <= {"", *"$€£¥"} and "" in counts:
        return set(counts)
    return {max(counts, key=counts.__getitem__, default="")}


def _have_fractions(numbers: dict[str, Number]) -> bool:
    return any(value % 1 for number in numbers.values() for value in number.readings.values())


def _are_measures(numbers: dict[str, Number], strays: list[str], counts: dict[str, int]) -> bool:
    """Whether a mixed column is numbers with faulty cells, and not labels such as 2, 3, 4 and "more", or codes."""
    n_cells = sum(counts.values())
    are_most = 2 * len(numbers) > len(counts) or 2 * sum(counts[cell] for cell in numbers) > n_cells
    are_rare = sum(counts[cell] for cell in strays) <= 0.1 * n_cells or len(strays) <= _FEW < len(numbers)
    have_signs = any(number.unit in ("%", *"$€£¥") for number in numbers.values())
    return are_most and (are_rare or have_signs or _have_fractions(numbers))
