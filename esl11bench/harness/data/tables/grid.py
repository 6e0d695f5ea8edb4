"""Finding the header and the rows of data among titles, comments and totals."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from esl11bench.columns.text import MISSING_NUMBER, SHEET_ERRORS, folded, is_number, tidy, to_float
from esl11bench.errors import InputError
from esl11bench.harness.data.tables.options import ReadOptions, find_all, some

_TOTAL = r"(\S+ |sub-?)?totals?\b.{0,20}|sum|mean|avg"
# These may also be names or levels, as SD is a state and average a grade.
_STATISTIC = r"average|median|s\.?d|se|sem|std|st(d|andard)?\.? ?dev\w*|variance|(min|max)(imum)?|count|n"
_SUMMARY = rf"(?i)^\s*({_TOTAL}|{_STATISTIC})[.: ]*$"
PASSED_OVER = "lines passed over as titles, units, comments, totals or repeated headers"


def filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


class Sample:
    """Which columns hold numbers, and which hold a few levels that recur, as a class does. Cells are folded."""

    def __init__(self, rows: list[list[str]], width: int, by_spaces: bool) -> None:
        self.width, self.by_spaces = width, by_spaces
        self.numeric: set[int] = set()
        self.levels: dict[int, set[str]] = {}
        self.distinct = Counter(tuple(cells) for cells in rows if len(filled(cells)) > 1)  # a header may recur
        for column in {*range(width)[:100], *range(width)[-100:]}:  # of a wide table, the ends are enough
            known = [cells[column] for cells in self.distinct if cells[column] not in MISSING_NUMBER]
            if 2 * sum(map(is_number, known[-20:])) > len(known[-20:]):
                self.numeric.add(column)
            counts = Counter(known)
            if len(counts) < len(known) and len(counts) <= max(5, min(len(known) / 2, 50)):
                self.levels[column] = {level for level in counts if counts[level] > 1}

    def has_levels(self, cells: list[str], ignored: Container[int] = ()) -> bool:
        """Whether most of the row's values in the columns of levels are such levels."""
        columns = [column for column, cell in enumerate(cells) if cell and column in self.levels]
        found = [cells[column] in self.levels[column] for column in columns if column not in ignored]
        return 2 * sum(found) > len(found)

    def _words_for_numbers(self, cells: list[str]) -> bool:
        """Whether a column of numbers holds a word here, other than a level that recurs in it, such as 4+."""
        odd = [column for column in self.numeric if cells[column] not in self.levels.get(column, ())]
        return any(cells[column] not in MISSING_NUMBER and not is_number(cells[column]) for column in odd)

    def is_note(self, cells: list[str]) -> bool:
        """Whether it is a title, units or a footnote: it has words, and not the numbers or levels of a row of data."""
        if len(cells) != self.width:
            has_level = len(cells) > 1 and any(levels.intersection(cells) for levels in self.levels.values())
            is_one_off = len(cells) > 2 and abs(len(cells) - self.width) == 1
            has_numbers = is_number(cells[0]) or 2 * sum(map(is_number, cells)) >= len(cells)
            return not has_numbers and (self.by_spaces or not (has_level or is_one_off))
        if self.has_levels(cells) or any(is_number(cells[column]) for column in self.numeric):
            return False
        return len(filled(cells)) <= 1 or MISSING_NUMBER.issuperset(cells) or self._words_for_numbers(cells)

    def is_heading(self, cells: list[str]) -> bool:
        numbers = [to_float(cells[column]) for column in sorted(self.numeric) if is_number(cells[column])]
        has_class = self.has_levels(cells, ignored=self.numeric)
        if self._words_for_numbers(cells):
            return not (numbers and has_class)  # which is a row of data with a faulty cell
        # Names may be numbers: a count of the columns, or rising years or wavelengths beside a named class.
        count = [str(number) for number in range(self.width + 1)]
        if self.width > 2 and cells in (count[:-1], count[1:], ["", *count[:-2]], ["", *count[1:-1]]):
            return self.distinct[tuple(cells)] < 2
        rises = len(numbers) > 1 and all(first < second for first, second in pairwise(numbers))
        return not has_class and (not self.numeric or (rises and not self.numeric.issuperset(self.levels)))


def is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0


def _without(rows: np.ndarray, others: Iterable[int]) -> np.ndarray:
    return rows[~np.isin(rows, np.fromiter(others, int))]


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and folded(cells[0]) not in SHEET_ERRORS


class Grid:
    """The cells of a file or sheet. Only the rows at the top and at the foot are judged one by one."""

    def __init__(self, table: pa.Table, lines: np.ndarray, options: ReadOptions, *, by_spaces: bool = False) -> None:
        self.columns, self.lines, self.options, self.by_spaces = table.columns, lines, options, by_spaces
        self.width = len(self.columns)
        self.rows = _without(np.arange(len(lines)), self._rows_like([""] * self.width))
        self.labels = self._summary_labels()
        rows = _without(self.rows, self.labels)
        size = max(6, min(600, 5000 // self.width))
        sampled = np.union1d(rows[: size // 3], rows[:: 1 + len(rows) // size])  # rows may be sorted by class
        self.sample = Sample([self._folded(row) for row in sampled], self.width, by_spaces)

    def _cells(self, row: int) -> list[str]:
        return [tidy(column[row].as_py()) for column in self.columns]

    def _folded(self, row: int) -> list[str]:
        return [folded(column[row].as_py()) for column in self.columns]

    def _rows_like(self, cells: list[str]) -> np.ndarray:
        """The rows that start with these cells, whatever their letter case and padding."""
        rows = np.arange(len(self.lines))
        for column, cell in zip(self.columns, cells, strict=False):
            found = pc.utf8_lower(pc.utf8_trim(column.take(rows), " \t\xa0\ufeff"))
            rows = rows[np.asarray(pc.equal(found, cell.lower()))]
            if not len(rows):
                break
        return rows

    def _summary_labels(self) -> dict[int, str]:
        """By row, first values such as Total or SD, unless they are common enough to be levels."""
        labels: dict[int, str] = {}
        for position, column in enumerate(self.columns[:3]):
            rows = self._rows_like([""] * position)
            rows = rows[np.asarray(pc.match_substring_regex(column.take(rows), _SUMMARY))]
            labels.update(zip(rows.tolist(), map(folded, column.take(rows).to_pylist()), strict=True))
        counts = Counter(labels.values())
        most = {label: len(self.rows) / 4 if re.match(_TOTAL, label) else 1 for label in counts}
        return {row: label for row, label in labels.items() if counts[label] <= most[label]}

    def _find_header(self) -> int | None:
        """Of the headings above the first full row of data, the one that names the target, or else most columns.

        A later table has a header if the training table had, and it is the row that has most of those names.
        """
        if trained := set(map(folded, self.options.trained_names)):
            n_names = {row: len(trained.intersection(filled(self._folded(row)))) for row in self.rows[:100].tolist()}
            return max(n_names, key=n_names.__getitem__, default=None) if any(trained) else None
        merits: dict[int, tuple[bool, bool, int]] = {}
        for row in self.rows[:100].tolist():
            cells = self._folded(row)
            if len(filled(cells)) == 1 and self.width > 2:
                continue
            if self.sample.is_heading(cells) or (self.options.header and not merits):
                has_target = self.options.target is not None and folded(str(self.options.target)) in cells
                n_words = sum(not is_number(cell) for cell in set(filled(cells[:100])))
                merits[row] = has_target, not _is_comment(cells), n_words
            elif 2 * len(filled(cells)) > self.width:
                break
            if all(cells) and not self.sample.numeric:  # among words alone, only a first full row can be names
                break
        # Split at spaces, a title can be as wide as the table; split otherwise, a second such row holds units.
        return max(sorted(merits, reverse=self.by_spaces), key=merits.__getitem__, default=None)

    def _without_foot(self, rows: np.ndarray, names: list[str]) -> np.ndarray:
        """A row with a summary's label is data if it has a class, or if an option names the label's column."""
        named = find_all([*self.options.categorical, *self.options.drop], names)
        summaries = set()
        for row in self.labels:
            cells = self._folded(row)
            column = cells.index(self.labels[row])
            if column not in named and not self.sample.has_levels(cells, ignored=[column]):
                summaries.add(row)
        end = len(rows)
        for position in reversed(range(end)):
            if rows[position] in summaries or self.sample.is_note(self._folded(rows[position])):
                end = position
            elif rows[position] not in self.labels:
                break
        totals = {row for row in summaries if re.match(_TOTAL, self.labels[row])}
        doubtful, foot = totals.intersection(rows[:end].tolist()), summaries.intersection(rows[end:].tolist())
        if len(foot) == 1 and not foot & totals and all(self._cells(min(foot))):
            doubtful |= foot
        if doubtful:
            raise InputError(
                f"Line {self.lines[min(doubtful)]} looks like a total, but may be data. Remove it or, if its "
                "label is a category, name that column with --categorical."
            )
        return rows[:end]

    def _body(self, header: int | None, names: list[str]) -> np.ndarray:
        """The rows of data: not comments, repeated headers, notes at the top, or totals and notes at the foot."""
        rows = self.rows if header is None else self.rows[self.rows > header]
        hashed = np.flatnonzero(pc.starts_with(self.columns[0], "# ")).tolist()
        rows = _without(rows, [row for row in hashed if len(filled(self._cells(row))) == 1])
        if not all(map(is_number, filled(names))):
            rows = _without(rows, self._rows_like(names[:50]))
        if self.options.trained_names:
            return rows
        while len(rows) and self.sample.is_note(self._folded(rows[0])):
            rows = rows[1:]
        return self._without_foot(rows, names)

    def find_table(self, ragged: Mapping[int, list[str]], remarks: list[str]) -> tuple[list[str], np.ndarray]:
        """The columns' names, and the rows of data. `ragged` holds the rows of other widths, by line."""
        header = None if self.options.header is False else self._find_header()
        names = [""] * self.width if header is None else self._cells(header)
        rows = self._body(header, names)
        if not len(rows):
            raise InputError("It has no rows of data.")
        top = rows[0] if header is None else header
        for line, cells in ragged.items():
            is_title = header is not None and line < self.lines[header]
            is_outside = not self.lines[top] < line < self.lines[rows[-1]]
            if not (is_title or _is_comment(cells) or (is_outside and self.sample.is_note(list(map(folded, cells))))):
                raise InputError(
                    f"Line {line} has {len(cells)} cells, but most have {self.width}. Mend the line, put quotation "
                    "marks around cells that hold the separator, or name the right one with --separator."
                )
        if skipped := sorted([*ragged, *self.lines[_without(self.rows, [top, *rows.tolist()])]]):
            remarks.append(f"{PASSED_OVER}: {some(skipped)}")
        if header is None:
            remarks.append("no header, so columns are numbered from 1 (--header says otherwise)")
        elif self.options.header is None and any(map(is_number, names[:100])):
            remarks.append(f"line {self.lines[header]} is the header, though it holds numbers (see --no-header)")
        return [names[0].removeprefix("# "), *names[1:]], rows
