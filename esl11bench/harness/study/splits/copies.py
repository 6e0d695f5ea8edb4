"""Finding the copies of a row, which would let a method score by remembering, and keeping them on one side of a split.

Not every repeated row is a copy. Where columns take few values, new rows repeat old ones too, and remembering them is
a fair way to predict.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.aliases import Matrix
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.study.splits.folds import Split

_VALUES_AT_ONCE = 1 << 20
_MOST_SAMPLED_ROWS = 2000
_FEWEST_CONTINUOUS_VALUES = 50
_WIDE_GAP = 10  # between values, as a multiple of their rounding
_FEWEST_MULTIPLIED_ROWS = 20  # so many counts share a factor by chance about once in a million times
_FEWEST_REPLICATES = 4  # of a designed experiment, in which every row occurs equally often


class Copies(NamedTuple):
    """The rows of a data set that repeat an earlier row's inputs and target."""

    originals: np.ndarray  # for each row, the first row of which it is a copy, or else itself
    n_repeats: int  # the copies, and the rows that repeat by nature

    @property
    def n_copies(self) -> int:
        return int((self.originals != np.arange(len(self.originals))).sum())


def find_copies(data: Dataset) -> Copies:
    """Tell copies from natural repeats, by the rules that docs/fairness.md gives."""
    X = _as_numbers(data.X)
    rows = pd.DataFrame({"inputs": _row_hashes(X), "y": data.y, "position": np.arange(len(data.y))})
    firsts = rows.groupby(["inputs", "y"])["position"].transform("first").to_numpy()
    is_repeat = firsts != rows["position"].to_numpy()
    if not is_repeat.any():
        return Copies(firsts, 0)
    target_varies = rows.groupby("inputs")["y"].transform("nunique").to_numpy() > 1
    is_copy = _has_continuous_value(X, rows["inputs"])
    others = np.flatnonzero(~is_copy)
    if is_repeat[others].any() and not _repeat_by_chance(X[others], rows["inputs"].iloc[others]):
        is_copy[others] = True
    is_copy &= ~target_varies  # equal inputs with different targets are different cases
    if data.task == "regression" and target_varies.mean() >= 0.5:
        is_copy |= rows["y"].isin(_targets_too_exact_to_repeat(rows[~is_repeat])).to_numpy()
    return Copies(np.where(is_copy, firsts, _originals_if_multiplied(rows, data.task)), int(is_repeat.sum()))


def grouped(data: Dataset, copies: Copies) -> Dataset:
    """The data set with each copy in the group of its original, so that folds made from it keep the two together."""
    if not copies.n_copies:
        return data
    return replace(data, groups=copies.originals if data.groups is None else data.groups[copies.originals])


def without_copies_of_test_rows(split: Split, copies: Copies) -> Split:
    """The same test rows, and the training rows that are no copy of any of them."""
    is_leak = np.isin(copies.originals[split.train], copies.originals[split.test])
    return Split(split.train[~is_leak], split.test)


def _as_numbers(X: Matrix | pd.DataFrame) -> Matrix:
    """The inputs with each category as its codes."""
    if not isinstance(X, pd.DataFrame):
        return X
    numbers, others = X.select_dtypes("number"), X.select_dtypes(exclude="number")
    codes = [pd.factorize(column)[0] for _, column in others.items()]
    return np.column_stack([numbers.to_numpy(float, na_value=np.nan), *codes])


def _row_hashes(X: Matrix, shifts: np.ndarray | None = None) -> np.ndarray:
    """A number for each row, which equal rows share.

    With `shifts`, the rows are put in a random order, and each column is first moved down by so many places.
    """
    n_rows, n_columns = X.shape
    odd_factors = pd.util.hash_array(np.arange(1, n_columns + 1)) | np.uint64(1)
    places = np.random.default_rng(0).permutation(n_rows)
    hashes = np.zeros(n_rows, np.uint64)
    step = max(1, _VALUES_AT_ONCE * n_rows // max(X.size, 1))  # a sparse matrix's size counts only what it stores
    for start in range(0, n_rows, step):
        block = sparse.coo_array(X[start : start + step], dtype=float)
        block.eliminate_zeros()
        values = np.where(np.isnan(block.data), np.nan, block.data)  # NaN has many bit patterns
        rows = start + block.row
        if shifts is not None:
            rows = (places[rows] + shifts[block.col]) % n_rows
        np.add.at(hashes, rows, pd.util.hash_array(values) * odd_factors[block.col])
    return hashes


def _some_distinct_rows(X: Matrix, hashes: pd.Series) -> sparse.coo_array:
    return sparse.coo_array(X[np.flatnonzero(~hashes.duplicated())[:_MOST_SAMPLED_ROWS]], dtype=float)


def _has_continuous_value(X: Matrix, hashes: pd.Series) -> np.ndarray:
    """Which rows have a number other than zero in a column of exact values that distinct rows hardly ever share."""
    distinct = _some_distinct_rows(X, hashes)
    cells = pd.DataFrame({"column": distinct.col, "value": distinct.data}).dropna()
    levels = cells.drop_duplicates().sort_values("value")
    gaps = levels.groupby("column")["value"].diff().groupby(levels["column"])
    is_scattered = gaps.median() > _WIDE_GAP * gaps.min()  # whole numbers, in a small unit, are as exact as fractions
    columns = cells[(cells["value"] % 1 > 0) | cells["column"].map(is_scattered)].groupby("column")["value"]
    n_values = columns.nunique()
    is_continuous = (n_values >= _FEWEST_CONTINUOUS_VALUES) & (n_values >= 0.9 * columns.size())
    return np.ravel((abs(X[:, n_values.index[is_continuous]]) > 0).sum(axis=1)) > 0


def _repeat_by_chance(X: Matrix, hashes: pd.Series) -> bool:
    """Whether at least half as many of these rows repeat when the columns are shuffled apart."""
    variables = _variables(_some_distinct_rows(X, hashes))
    shifts = np.take(np.random.default_rng(1).integers(X.shape[0], size=X.shape[1]), variables)
    return bool(2 * pd.Series(_row_hashes(X, shifts)).duplicated().sum() >= hashes.duplicated().sum())


def _variables(rows: sparse.coo_array) -> np.ndarray:
    """A number for each column, which the neighbouring indicators of one category's levels share."""
    is_set = rows.tocsc() != 0
    counts = is_set.sum(axis=0)
    overlaps = is_set[:, 1:].multiply(is_set[:, :-1]).sum(axis=0)
    overlaps_by_chance = counts[1:] * counts[:-1] / rows.shape[0]
    excludes_previous = (overlaps == 0) & (overlaps_by_chance >= 1)
    return np.r_[0, np.cumsum(~excludes_previous)]


def _originals_if_multiplied(rows: pd.DataFrame, task: str) -> np.ndarray:
    """Each row's original, where a whole class or table was given several times over. Natural repeats stay apart."""
    equal_rows = rows.groupby(["inputs", "y"])
    counts, occurrence = equal_rows["position"].transform("size"), equal_rows.cumcount()
    classes = rows["y"] if task == "classification" else np.zeros(len(rows))
    n_distinct = (occurrence == 0).groupby(classes).transform("sum")
    is_designed = counts.min() == counts.max() >= _FEWEST_REPLICATES
    factors = counts.groupby(classes).transform(np.gcd.reduce)
    factors = factors.where((n_distinct >= _FEWEST_MULTIPLIED_ROWS) & ~is_designed, 1)
    return rows.groupby(["inputs", "y", occurrence % (counts // factors)])["position"].transform("first").to_numpy()


def _targets_too_exact_to_repeat(distinct: pd.DataFrame) -> pd.Series:
    """The targets that only one distinct row has, if those of equal inputs lie too far apart to tie by chance."""
    gaps = distinct.sort_values("y").groupby("inputs")["y"].diff()
    rounding = np.diff(np.unique(distinct["y"])).min()
    return distinct["y"].drop_duplicates(keep=False) if gaps.median() > _WIDE_GAP * rounding else distinct["y"].iloc[:0]
