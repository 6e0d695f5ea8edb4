"""From rows, which may repeat, to distinct cases with weights."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.aliases import Matrix, Selection
from esl11bench.pickling import stored
from esl11bench.training.scaling import Inputs

_COMMON_REPLICATES = 0.1  # of the rows whose inputs repeat
_CHUNK = 1 << 20


class Cases(NamedTuple):
    rows: np.ndarray  # one that stands for each case
    weights: np.ndarray
    of_rows: np.ndarray  # each row's case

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


def row_hashes(X: Matrix) -> np.ndarray:
    multipliers = pd.util.hash_array(np.arange(1, X.shape[1] + 1)) | np.uint64(1)
    if isinstance(X, np.ndarray):
        step = 1 + _CHUNK // X.shape[1]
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
    return Cases(rows, np.bincount(of_rows, row_weights), of_rows)


def cases_without_copies(X: Matrix, targets: np.ndarray, row_weights: np.ndarray) -> Cases:
    """For a continuous target: a copy of a row is no new measurement, and would make the noise look like none.

    Where the same inputs also occur with another target, the rows are true replicates, and all count. If that is
    common, so is agreement by chance, and every row counts.
    """
    cases = merged_cases(X, targets, row_weights)
    _, inputs, n_targets = np.unique(row_hashes(X)[cases.rows], return_inverse=True, return_counts=True)
    n_rows = cases.n_rows
    is_replicate = n_targets[inputs] > 1
    if n_rows[is_replicate].sum() > _COMMON_REPLICATES * n_rows[is_replicate | (n_rows > 1)].sum():
        return cases
    return cases._replace(weights=cases.weights / np.where(is_replicate, 1, n_rows))
