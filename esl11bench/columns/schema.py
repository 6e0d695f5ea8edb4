"""The record of what each column of a table is, and the reading of any later table by it.

A table is read as codes: one float for each cell. That is the number itself, a date's seconds since 1970, a
duration's seconds, or a level's code, and NaN for a missing value. A cell's code depends on no other cell.
"""

import math
from collections import Counter
from collections.abc import Container, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from esl11bench.columns.dates import as_date, as_duration, in_seconds
from esl11bench.columns.frames import distinct_cells, plain_numbers, with_plain_type
from esl11bench.columns.text import BOOLEANS, LARGEST_EXACT, MISSING_NUMBER, as_number, folded, label, spelled, to_float
from esl11bench.errors import InputError
from esl11bench.pickling import stored

Kind: TypeAlias = Literal["number", "date", "duration", "category", "unused"]
UNSEEN = -1.0  # the code of a level that the schema lacks


def _may_be_rounded(cell: object) -> bool:
    return isinstance(cell, float) and abs(cell) >= LARGEST_EXACT


@stored("column")
@dataclass(frozen=True)
class Column:
    """What one column held in training, and how its cells are read."""

    name: Hashable
    kind: Kind = "number"
    reason: str = ""  # why it is unused
    levels: dict[int, Hashable] = field(default_factory=dict)  # by their codes, in their own order
    is_ordered: bool = False
    ignores_case: bool = False
    missing: tuple[str, ...] = ()  # folded spellings of a missing value; numbers and dates also have the usual ones
    null_code: float = math.nan  # of a file's level, such as None, that pandas would turn into a null
    decimal: str | None = None  # the decimal mark, if training showed one
    unit: str = ""  # which may be written beside a number
    day_first: bool | None = None  # how to read 01/02/2024, if training showed that

    def codes(self, cells: pd.Series) -> np.ndarray:
        """The code of each cell."""
        if self.kind == "unused":
            return np.full(len(cells), np.nan)
        cells = with_plain_type(cells)
        codes = self._all_at_once(cells)
        if codes is None:
            positions, values = distinct_cells(self.name, cells)
            codes = np.array([*map(self.code, values), self.null_code])[positions]
        return self.without_missing(codes) if self.kind == "number" else codes

    def without_missing(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers, with NaN for those that stand for a missing value, such as -999."""
        if not self.missing:
            return numbers
        stand_ins = [to_float(word, self.decimal) for word in self.missing]
        stand_ins += [-value for value in stand_ins if math.isinf(value)]
        return np.where(np.isin(numbers, stand_ins), np.nan, numbers)

    def _all_at_once(self, cells: pd.Series) -> np.ndarray | None:
        """The codes of a column whose type lets them be found without a look at each cell."""
        if self.kind == "number" and cells.dtype.kind in "fiub":
            return cells.to_numpy(float, na_value=np.nan)
        if self.kind == "number":
            return plain_numbers(cells, has_points=self.decimal != ",", has_commas=self.decimal == ",")
        if (self.kind, cells.dtype.kind) in (("date", "M"), ("duration", "m")):
            return in_seconds(cells.to_numpy(cells.dtype.base))  # which takes a zone's times to UTC
        return None

    def code(self, cell: object) -> float:
        """The code of one cell."""
        if self.kind == "number" and isinstance(cell, float | int):
            return float(cell)
        if self.kind == "unused" or pd.isna(cell) is True:
            return self.null_code
        if self.kind == "category":
            return self._level_code(cell)
        if isinstance(cell, str) and (folded(cell) in MISSING_NUMBER or folded(cell) in self.missing):
            return math.nan
        readings = self._readings(cell)
        if len(readings) == 1:
            return readings.pop()
        fault = "can be read in two ways" if readings else f"is not written as its {self.kind}s were"
        raise InputError(f"The column {self.name!r} held {self.kind}s in training, but {cell!r:.60} {fault}.")

    def _readings(self, cell: object) -> set[float]:
        """What the cell may mean, given how the column was written in training."""
        if self.kind == "duration":
            return set() if (seconds := as_duration(cell)) is None else {seconds}
        if self.kind == "date":
            return {seconds for day_first, seconds in as_date(cell).items() if self.day_first in (None, day_first)}
        number = as_number(cell)
        if number is None or number.unit not in ("", self.unit):
            return {BOOLEANS[word]} if (word := folded(str(cell))) in BOOLEANS else set()
        if self.decimal is None and "," not in str(cell) and "." in number.readings:
            return {number.readings["."]}
        return {value for mark, value in number.readings.items() if self.decimal in (None, mark)}

    def _keys(self, cell: object) -> Iterator[tuple[str, Hashable]]:
        """The forms by which a cell is matched with a level, strictest first. A file may turn 1 into 1.0 or "1"."""
        yield "value", cell
        text = spelled(cell)
        yield "text", text
        yield "label", label(text).casefold() if self.ignores_case else label(text)
        with suppress(InvalidOperation):
            number = Decimal(BOOLEANS.get(text.casefold(), text))
            if number.is_finite():
                yield "number", number

    @cached_property
    def _codes_by_key(self) -> dict[tuple[str, Hashable], int]:
        """A form that two levels share, as 01 and 1 share their number, matches neither."""
        pairs = [(key, code) for code, level in self.levels.items() for key in self._keys(level)]
        uses = Counter(key for key, _ in pairs)
        return {key: code for key, code in pairs if uses[key] == 1}

    def _level_code(self, cell: object) -> float:
        if not isinstance(cell, Hashable):
            raise InputError(f"The column {self.name!r} held levels in training, but now holds lists or the like.")
        if _may_be_rounded(cell) and not any(map(_may_be_rounded, self.levels.values())):
            raise InputError(f"The column {self.name!r} holds codes, and {cell!r} has lost digits. Read it as text.")
        for form, key in self._keys(cell):
            if (form, key) in self._codes_by_key:
                return self._codes_by_key[form, key]
            if form == "text" and folded(str(key)) in self.missing:
                return math.nan
        return UNSEEN

    def with_levels(self, codes: Container[float]) -> Self:
        """The column with only these levels, which keep their codes."""
        return replace(self, levels={code: level for code, level in self.levels.items() if code in codes})

    def grid(self, seen: np.ndarray, count: int) -> tuple[np.ndarray, pd.Index]:
        """Up to `count` codes that span those seen, or the codes of all levels, and the values for which they stand."""
        if self.kind == "unused":
            raise InputError(f"The column {self.name!r} is not used ({self.reason})")
        if self.levels:
            return np.array(list(self.levels)), pd.Index(list(self.levels.values()))
        if self.kind == "category" or not len(seen):
            raise InputError("That column of X has only blanks")
        codes = np.unique(seen)
        if len(codes) > count:
            codes = np.linspace(codes[0], codes[-1], count)
        if self.kind == "date":
            return codes, pd.to_datetime(codes, unit="s")
        return codes, pd.to_timedelta(codes, unit="s") if self.kind == "duration" else pd.Index(codes)


@stored("schema")
@dataclass(frozen=True)
class Schema:
    """A table's columns, in order. With none listed, it stands for a matrix of numbers of any width."""

    columns: tuple[Column, ...] = ()

    @cached_property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    @cached_property
    def are_all_numbers(self) -> bool:
        return all(column.kind == "number" and not column.missing for column in self.columns)

    def column(self, position: int) -> Column:
        return self.columns[position] if self.columns else Column(position)

    def positions(self, *kinds: Kind) -> list[int]:
        return [position for position, column in enumerate(self.columns) if column.kind in kinds]

    def codes(self, table: pd.DataFrame | np.ndarray) -> np.ndarray:
        """The codes of a table whose columns are in the schema's order."""
        if isinstance(table, pd.DataFrame):
            table = self._as_array(table)
        if isinstance(table, np.ndarray) and table.dtype.kind in "fiub" and self.are_all_numbers:
            codes = table.astype(float)
        elif isinstance(table, np.ndarray) and len(table) == 1:
            codes = np.array([[self.column(position).code(cell) for position, cell in enumerate(table[0])]], float)
        else:
            codes = np.empty(table.shape)
            for position, (_, cells) in enumerate(pd.DataFrame(table).items()):
                codes[:, position] = self.column(position).codes(cells)
        if np.isinf(codes).any():
            raise InputError(f"The column {self.column(int(np.isinf(codes).any(0).argmax())).name!r} holds infinity")
        return codes

    def _as_array(self, frame: pd.DataFrame) -> pd.DataFrame | np.ndarray:
        """The frame as an array, where that is quicker to read and changes no cell."""
        if len(frame) > 1:
            is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes)
            return frame.to_numpy(float) if is_plain and self.are_all_numbers else frame
        if self.are_all_numbers:
            return frame.to_numpy()
        try:
            row = frame.iloc[0].to_numpy(object)  # several times quicker than the frame's own, which counts in serving
        except ValueError:  # Arrow refuses to round a long code
            return frame
        return frame if any(map(_may_be_rounded, row)) else row[None]
