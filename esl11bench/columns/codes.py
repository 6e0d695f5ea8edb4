"""From a table with categories, dates and blanks to numbers.

A table is first read as codes: one number for each cell, which for a category is its level's position, and NaN for
a blank. Codes are then expanded, with a column for each level and one that marks where a number was missing.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api import types

from esl11bench.aliases import Matrix
from esl11bench.errors import InputError
from esl11bench.pickling import stored

MOST_LEVELS = 256
_FEW_LEVELS = 20
_UNSEEN = -1.0
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime64", "datetime", "date"}
_DURATIONS = {"timedelta64", "timedelta"}


def _are_numbers(values: list[Hashable]) -> bool:
    try:
        return bool(np.isfinite(np.array(values, object).astype(float)).all())
    except (TypeError, ValueError):
        return False


def _code_by_spelling(cell: object, positions: dict[Hashable, float]) -> float:
    is_blank = cell != cell
    return math.nan if is_blank else positions.get(str(cell), _UNSEEN)


@stored("column kinds")
@dataclass(frozen=True)
class ColumnKinds:
    """How to read a DataFrame's cells. Columns go by position, and those not listed hold numbers."""

    levels: dict[int, list[Hashable]]
    dates: list[int]
    durations: list[int]
    names: list[Hashable] | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, *, believes_categories: bool) -> "ColumnKinds":
        """Text that is all numbers is read as numbers. So is a category of numbers, unless it is believed."""
        kinds = cls({}, [], [], frame.columns.tolist())
        for position, (name, column) in enumerate(frame.items()):
            found = types.infer_dtype(column)
            if found in _DATES:
                kinds.dates.append(position)
            elif found in _DURATIONS:
                kinds.durations.append(position)
            elif found == "complex":
                raise InputError(f"Complex data not supported, as in the column {name!r}")
            elif found not in _NUMBERS:
                try:
                    levels = sorted(column.dropna().unique().tolist(), key=str)
                except TypeError as error:
                    message = f"The column {name!r} holds lists or the like, which cannot be levels"
                    raise InputError(message) from error
                if (found == "categorical" and believes_categories) or not _are_numbers(levels):
                    kinds.levels[position] = levels
        return kinds

    @property
    def are_all_numbers(self) -> bool:
        return not (self.levels or self.dates or self.durations)

    @cached_property
    def _positions(self) -> dict[int, dict[Hashable, float]]:
        """Also by each level's spelling, as a file may turn 1 into "1" or back."""
        positions = {}
        for column, levels in self.levels.items():
            by_value = {level: float(code) for code, level in enumerate(levels)}
            positions[column] = {str(level): code for level, code in by_value.items()} | by_value
        return positions

    def codes(self, table: pd.DataFrame | np.ndarray) -> np.ndarray:
        names = self.names or range(table.shape[1])
        if isinstance(table, pd.DataFrame):
            given = table.columns.tolist()
            if self.names and given != self.names and set(given) == set(self.names):
                raise InputError("X's columns must be in the same order as in training")
            table = self._cells(table)
        if table.dtype.kind in "fiub" and self.are_all_numbers:
            codes = table.astype(float)
        else:
            codes = np.empty(table.shape)
            cells = np.where(pd.isna(table), math.nan, table.astype(object))
            for column in range(table.shape[1]):
                try:
                    codes[:, column] = self._column_codes(column, cells[:, column])
                except (TypeError, ValueError) as error:
                    raise InputError(f"The column {names[column]!r} is not of its kind in training: {error}") from error
        if np.isinf(codes).any():
            raise InputError(f"The column {names[np.isinf(codes).any(0).argmax()]!r} holds infinity")
        return codes

    def _cells(self, frame: pd.DataFrame) -> np.ndarray:
        if self.are_all_numbers:
            return frame.to_numpy()
        if len(frame) == 1:  # several times faster, which counts in serving
            return frame.iloc[0].to_numpy(object)[None]
        return frame.to_numpy(object)

    def grid(self, column: int, seen: np.ndarray, count: int) -> tuple[np.ndarray, pd.Index]:
        """Codes that span those seen in a column, and the values for which they stand."""
        if column in self.levels:
            return np.arange(len(self.levels[column])), pd.Index(self.levels[column])
        if not len(seen):
            raise InputError("That column of X has only blanks")
        codes = np.unique(seen)
        if len(codes) > count:
            codes = np.linspace(codes[0], codes[-1], count)
        if column in self.dates:
            return codes, pd.to_datetime(codes, unit="s")
        if column in self.durations:
            return codes, pd.to_timedelta(codes, unit="s")
        return codes, pd.Index(codes)

    def _column_codes(self, column: int, cells: np.ndarray) -> np.ndarray | list[float]:
        if column in self.levels:
            positions = self._positions[column]
            return [positions[cell] if cell in positions else _code_by_spelling(cell, positions) for cell in cells]
        if column in self.dates:
            return (pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()
        if column in self.durations:
            return pd.to_timedelta(cells).total_seconds().to_numpy()
        return cells


@stored("expansion")
@dataclass(frozen=True)
class Expansion:
    """Numbers come first, with blanks filled; then the marks of blanks; then the levels."""

    numbers: np.ndarray  # the columns that hold them
    fills: np.ndarray  # for each of those
    marked: np.ndarray  # the columns of numbers that had blanks in training
    level_columns: np.ndarray  # for each level, its column,
    level_codes: np.ndarray  # its code, NaN for the level of blanks,
    level_shares: np.ndarray  # and its share of the training rows

    @classmethod
    def of_numbers(cls, fills: np.ndarray) -> "Expansion":
        none = np.empty(0, int)
        return cls(np.arange(len(fills)), fills, none, none, np.empty(0), np.empty(0))

    @classmethod
    def learn(cls, codes: Matrix, kinds: ColumnKinds, n_rows: np.ndarray) -> "Expansion":
        """From distinct cases, each of which stands for `n_rows` rows."""
        if not isinstance(codes, np.ndarray):
            return cls.of_numbers(np.asarray(codes.mean(0)).ravel())
        numbers = np.setdiff1d(np.arange(codes.shape[1]), list(kinds.levels))
        n_blanks = np.isnan(codes).sum(0)[numbers]
        fills = np.zeros(len(numbers))
        with np.errstate(over="ignore"):
            fills[:] = codes.mean(0, dtype=float)[numbers]
        for place in np.flatnonzero(~np.isfinite(fills)):
            column = codes[:, numbers[place]]
            fills[place] = np.nanmedian(column) if n_blanks[place] < len(codes) else 0

        columns: list[int] = []
        level_codes: list[float] = []
        shares: list[float] = []
        for category in kinds.levels:
            levels, of_cases = np.unique(codes[:, category], return_inverse=True)
            counts = np.bincount(of_cases, n_rows)
            kept = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
            if len(levels) > _FEW_LEVELS:  # perhaps an identifier: a level seen once could only fit its row's noise
                kept = kept[counts[kept] > 1]
            columns += [category] * len(kept)
            level_codes += levels[kept].tolist()
            shares += (counts[kept] / n_rows.sum()).tolist()
        return cls(
            numbers, fills, numbers[n_blanks > 0], np.array(columns, int), np.array(level_codes), np.array(shares)
        )

    @property
    def sources(self) -> np.ndarray:
        """The table's column from which each expanded one comes."""
        return np.concatenate([self.numbers, self.marked, self.level_columns])

    @cached_property
    def _categories(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each category's levels start, and each level's category."""
        _, starts, categories = np.unique(self.level_columns, return_index=True, return_inverse=True)
        return starts, categories

    @property
    def relevance_labels(self) -> np.ndarray:
        """A category's levels share a relevance. Whether a number is missing has one of its own."""
        n_separate = len(self.numbers) + len(self.marked)
        _, categories = self._categories
        return np.concatenate([np.arange(n_separate), n_separate + categories])

    def __call__(self, codes: Matrix) -> Matrix:
        if not isinstance(codes, np.ndarray):
            if np.isnan(codes.data).any():
                raise InputError("A sparse X cannot hold NaN. Pass it dense.")
            if not len(self.marked):
                return codes
            codes = codes.toarray()
        is_blank = np.isnan(codes)
        if len(self.numbers) == codes.shape[1] and not len(self.marked) and not is_blank.any():
            return codes
        numbers = np.where(is_blank[:, self.numbers], self.fills, codes[:, self.numbers])
        cells = codes[:, self.level_columns]
        levels = (cells == self.level_codes) | (np.isnan(cells) & np.isnan(self.level_codes))
        # A level with no column of its own is taken as the average level.
        starts, categories = self._categories
        is_known = np.logical_or.reduceat(levels, starts, axis=1)[:, categories]
        return np.hstack([numbers, is_blank[:, self.marked], np.where(is_known, levels, self.level_shares)])
