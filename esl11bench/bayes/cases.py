"""From rows, which may repeat, to distinct cases with weights.

A copy of a row is no fresh evidence, and a model that takes it for some fits its noise. But where columns take few
values, or equal inputs have different targets, separate observations repeat by nature.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.aliases import Matrix, Selection
from esl11bench.pickling import stored
from esl11bench.training.scaling import Inputs

COMMON_DISAGREEMENT = 0.1  # of the rows whose inputs repeat
_FEWEST_MULTIPLIED_CASES = 20  # so many counts share no factor by chance
_MOST_SHUFFLED_ROWS = 10  # for each case, which bounds the work on large counts
_CLIPPED_SHARE = 0.1  # chosen by benchmarks.defaults.weights
_LARGEST_COUNT = 2.0**53  # every float beyond it is whole
_CELLS_AT_ONCE = 1 << 20


class Cases(NamedTuple):
    rows: np.ndarray  # one that stands for each case
    weights: np.ndarray
    of_rows: np.ndarray  # each row's case
    n_observations: np.ndarray  # of each case. A copy of a row is none, and a weight that is a count is so many
    units: np.ndarray  # what each case's weight has been divided by

    @property
    def n_rows(self) -> np.ndarray:
        """How many rows each case stands for."""
        return np.bincount(self.of_rows)


@stored("training set")
class TrainingSet(NamedTuple):
    """The cases as the net sees them."""

    inputs: Inputs
    y: np.ndarray
    weights: np.ndarray

    @property
    def n_cases(self) -> int:
        return len(self.y)

    def take(self, cases: Selection) -> "TrainingSet":
        return TrainingSet(self.inputs.take(cases), self.y[cases], self.weights[cases])


def _hashes(values: np.ndarray) -> np.ndarray:
    """Zero for a zero, so that a sparse row hashes as its dense twin does."""
    canonical = np.where(np.isnan(values), np.nan, values.astype(float) + 0.0)
    return pd.util.hash_array(canonical.ravel(), categorize=False).reshape(values.shape)


def _column_multipliers(n_columns: int) -> np.ndarray:
    """A row's hash is the sum of its cells' hashes, each times its column's multiplier."""
    return pd.util.hash_array(np.arange(1, n_columns + 1)) | np.uint64(1)


def row_hashes(X: Matrix) -> np.ndarray:
    multipliers = _column_multipliers(X.shape[1])
    if isinstance(X, np.ndarray):
        step = 1 + _CELLS_AT_ONCE // X.shape[1]
        return np.concatenate([_hashes(X[first : first + step]) @ multipliers for first in range(0, len(X), step)])
    rows = sparse.csr_array(X, copy=True)
    rows.sum_duplicates()
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(_hashes(rows.data) * multipliers[rows.indices])])
    return running[rows.indptr[1:]] - running[rows.indptr[:-1]]


def merged_cases(X: Matrix, targets: np.ndarray, row_weights: np.ndarray) -> Cases:
    """Equal rows become one case with the sum of their weights, in an order that does not depend on the rows'."""
    keys = np.column_stack([row_hashes(X), _hashes(targets)])
    _, rows, of_rows = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    of_rows = of_rows.ravel()
    return Cases(rows, np.bincount(of_rows, row_weights), of_rows, np.bincount(of_rows), np.ones(len(rows)))


def cases_without_copies(X: Matrix, targets: np.ndarray, row_weights: np.ndarray) -> Cases:
    """For a continuous target: a copy of a row is no new measurement, and would make the noise look like none.

    Where the same inputs also occur with another target, the rows are true replicates, and all count. If that is
    common, so is agreement by chance, and every row counts.
    """
    cases = merged_cases(X, targets, row_weights)
    _, inputs, n_targets = np.unique(row_hashes(X)[cases.rows], return_inverse=True, return_counts=True)
    n_rows = cases.n_rows
    is_replicate = n_targets[inputs] > 1
    if n_rows[is_replicate].sum() > COMMON_DISAGREEMENT * n_rows[is_replicate | (n_rows > 1)].sum():
        return cases
    n_copies = np.where(is_replicate, 1, n_rows)
    return cases._replace(weights=cases.weights / n_copies, n_observations=n_rows // n_copies)


def class_cases(codes: Matrix, classes: np.ndarray, row_weights: np.ndarray) -> Cases:
    """The distinct cases, with each class's weights scaled to about one for each observation.

    A whole weight is the row given so many times. In any smaller unit, the net would take a heavy class's rows for
    certainties and memorise them. The classes' units are kept, since they say how the classes are to be balanced.
    """
    are_counts = (row_weights == row_weights.round()).all() and row_weights.sum() < _LARGEST_COUNT
    if not are_counts:
        row_weights = (row_weights / row_weights.max()).clip(1e-300)  # so that no class's unit underflows to zero
    cases = merged_cases(codes, classes, row_weights)
    classes = classes[cases.rows]
    counts = cases.weights.astype(np.int64) if are_counts else cases.n_rows
    n_observations = count_observations(codes[cases.rows], classes, counts)
    units = np.empty(len(classes))
    for label in np.unique(classes):
        is_in_class = classes == label
        units[is_in_class] = _typical_weight(cases.weights[is_in_class], n_observations[is_in_class])
    return cases._replace(weights=cases.weights / units, n_observations=n_observations, units=units)


def _typical_weight(weights: np.ndarray, n_observations: np.ndarray) -> float:
    """The mean for an observation. The heaviest are clipped, or one much copied row would make all the others light."""
    each = weights / n_observations
    ceiling = np.quantile(each, 1 - _CLIPPED_SHARE, method="lower")
    return float(np.average(each.clip(max=ceiling), weights=n_observations))


def count_observations(codes: Matrix, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How many separate observations each distinct case stands for, when it was given `counts` times.

    The cases of a numeric target are all of one class.
    """
    counts = _without_common_factors(counts, classes)
    if counts.max() > 1 and (_targets_disagree(codes, counts) or _repeat_by_chance(codes, counts)):
        return counts
    return np.ones_like(counts)


def _without_common_factors(counts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A class, or the whole table, may have been given several times over."""
    reduced = counts.copy()
    for label in np.unique(classes):
        is_in_class = classes == label
        if is_in_class.sum() >= _FEWEST_MULTIPLIED_CASES:
            reduced[is_in_class] //= np.gcd.reduce(counts[is_in_class])
    return reduced


def _targets_disagree(codes: Matrix, counts: np.ndarray) -> bool:
    """Whether equal inputs often have different targets."""
    _, inputs, n_targets = np.unique(row_hashes(codes), return_inverse=True, return_counts=True)
    has_other_target = n_targets[inputs] > 1
    repeats = has_other_target | (counts > 1)
    return bool(counts[has_other_target].sum() > COMMON_DISAGREEMENT * counts[repeats].sum())


def _repeat_by_chance(codes: Matrix, counts: np.ndarray) -> bool:
    """Whether at least half as many rows repeat once each column is in an order of its own."""
    share = min(1.0, _MOST_SHUFFLED_ROWS / counts.mean())
    rows = np.repeat(np.arange(len(counts)), np.ceil(share * counts).astype(int))
    n_repeats = len(rows) - len(np.unique(row_hashes(codes)))
    n_by_chance = len(rows) - len(np.unique(_shuffled_hashes(codes, rows)))
    return 2 * n_by_chance >= n_repeats


def _shuffled_hashes(codes: Matrix, rows: np.ndarray) -> np.ndarray:
    """The hashes of these rows, after each column has been shuffled."""
    rng = np.random.default_rng(0)
    n_rows, n_columns = len(rows), int(codes.shape[1])
    if not isinstance(codes, np.ndarray):
        cells = sparse.coo_array(codes[rows])
        shifts = rng.integers(n_rows, size=(n_columns,))
        places = (rng.permutation(n_rows)[cells.row] + shifts[cells.col]) % n_rows
        return row_hashes(sparse.csr_array((cells.data, (places, cells.col)), cells.shape))
    multipliers = _column_multipliers(n_columns)
    hashes = np.zeros(n_rows, np.uint64)
    step = 1 + _CELLS_AT_ONCE // n_rows
    for first in range(0, n_columns, step):
        columns = slice(first, first + step)
        hashes += rng.permuted(_hashes(codes[:, columns])[rows], axis=0) @ multipliers[columns]
    return hashes
