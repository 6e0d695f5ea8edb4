"""From the codes of a table's cells to a matrix, with a column for each level and one that marks missing numbers."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from esl11bench.aliases import Matrix
from esl11bench.columns.schema import Schema
from esl11bench.columns.text import spelled
from esl11bench.errors import InputError
from esl11bench.pickling import stored

MOST_LEVELS = 256  # of a category that get a column each
MOST_LEVELS_NOT_LOOKED_UP = 16  # up to which a column for each level costs a net no more than a lookup


def common_levels(counts: np.ndarray, few: int = 20, most: int | None = MOST_LEVELS) -> np.ndarray:
    """Given each level's count of training rows, the positions of those that get a column, commonest first.

    Among more than `few` levels, one that is seen once gets none: it could only fit its row's noise.
    """
    common = np.argsort(-counts, kind="stable")[:most]
    return common[counts[common] > 1] if len(counts) > few else common


@stored("lookup")
@dataclass(frozen=True)
class Lookup:
    """A category whose levels are numbered. One more number, the last, stands for any other level."""

    column: int
    codes: np.ndarray  # of the levels, NaN for that of blanks
    log_shares: np.ndarray  # of the training rows, for each number

    def numbers(self, codes: np.ndarray) -> np.ndarray:
        found = pd.Index(self.codes).get_indexer(codes[:, self.column])
        return np.where(found < 0, len(self.codes), found)


@stored("expansion")
@dataclass(frozen=True)
class Expansion:
    """Numbers come first, with blanks filled; then the marks of blanks; then the lookups; then the other levels.

    A category that is looked up has one column, which says how common the row's level is.
    """

    numbers: np.ndarray  # the columns that hold them
    fills: np.ndarray  # for each of those
    marked: np.ndarray  # the columns of numbers that had blanks in training
    level_columns: np.ndarray  # for each level, its column,
    level_codes: np.ndarray  # its code, NaN for the level of blanks,
    level_shares: np.ndarray  # and its share of the training rows
    lookups: list[Lookup] = field(default_factory=list)

    @classmethod
    def of_numbers(cls, fills: np.ndarray) -> "Expansion":
        none = np.empty(0, int)
        return cls(np.arange(len(fills)), fills, none, none, np.empty(0), np.empty(0))

    @classmethod
    def learn(cls, codes: Matrix, schema: Schema, n_rows: np.ndarray, *, looks_up: bool) -> "Expansion":
        """From distinct cases, each of which stands for `n_rows` rows. With `looks_up`, large categories are."""
        if not isinstance(codes, np.ndarray):
            return cls.of_numbers(np.asarray(codes.mean(0)).ravel())
        numbers = np.setdiff1d(np.arange(codes.shape[1]), schema.positions("category", "unused"))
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
        lookups = []
        for category in schema.positions("category"):
            levels, of_cases = np.unique(codes[:, category], return_inverse=True)
            counts = np.bincount(of_cases, n_rows)
            # Ties go by spelling, so that a fit does not depend on the order in which a library lists the levels.
            names = schema.column(category).levels
            by_name = np.lexsort([[spelled(names.get(code)) for code in levels.tolist()], np.isnan(levels)])
            kept = by_name[common_levels(counts[by_name], most=None if looks_up else MOST_LEVELS)]
            if looks_up and len(kept) > MOST_LEVELS_NOT_LOOKED_UP:
                log_shares = np.log(np.append(counts[kept], counts.min()) / n_rows.sum())
                lookups.append(Lookup(category, levels[kept], log_shares))
                continue
            columns += [category] * len(kept)
            level_codes += levels[kept].tolist()
            shares += (counts[kept] / n_rows.sum()).tolist()
        marked = numbers[n_blanks > 0]
        return cls(numbers, fills, marked, np.array(columns, int), np.array(level_codes), np.array(shares), lookups)

    @property
    def sources(self) -> np.ndarray:
        """The table's column from which each expanded one comes."""
        return np.concatenate([self.numbers, self.marked, self.looked_up, self.level_columns])

    @property
    def looked_up(self) -> np.ndarray:
        """The columns of the categories that are."""
        return np.array([lookup.column for lookup in self.lookups], int)

    @property
    def lookup_sizes(self) -> np.ndarray:
        return np.array([len(lookup.log_shares) for lookup in self.lookups], int)

    def used_codes(self, column: int) -> set[float]:
        """Of the levels of that category that are told apart."""
        looked_up = [lookup.codes for lookup in self.lookups if lookup.column == column]
        return set(np.concatenate([self.level_codes[self.level_columns == column], *looked_up]).tolist())

    def levels(self, codes: Matrix) -> np.ndarray | None:
        """Shaped (row, lookup), and numbered on from one category to the next."""
        if not self.lookups:
            return None
        cells = codes if isinstance(codes, np.ndarray) else codes.toarray()
        firsts = np.cumsum(self.lookup_sizes) - self.lookup_sizes
        return (np.column_stack([lookup.numbers(cells) for lookup in self.lookups]) + firsts).astype(np.int32)

    @cached_property
    def _categories(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each category's levels start, and each level's category."""
        _, starts, categories = np.unique(self.level_columns, return_index=True, return_inverse=True)
        return starts, categories

    @property
    def relevance_labels(self) -> np.ndarray:
        """A category's levels share a relevance. Whether a number is missing has one of its own."""
        n_separate = len(self.numbers) + len(self.marked) + len(self.lookups)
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
        log_shares = [lookup.log_shares[lookup.numbers(codes), None] for lookup in self.lookups]
        return np.hstack(
            [numbers, is_blank[:, self.marked], *log_shares, np.where(is_known, levels, self.level_shares)]
        )
