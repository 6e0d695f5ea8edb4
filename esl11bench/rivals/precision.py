"""Bringing inputs within the reach of trees, which hold them in float32.

A tree needs only the order of a column's values. So a column that float32 would spoil is replaced by its ranks, and
every other column is passed on untouched.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.training.magnitudes import dense

_LARGEST = 1e30  # scikit-learn sums whole columns in float32, which ends at 3e38
_SMALLEST_GAP = 1e-7  # scikit-learn's trees never split between values that lie closer
_SAMPLED_ROWS = 1000


@dataclass(frozen=True)
class RankedColumns:
    """For each spoiled column, the midpoints between its training values."""

    midpoints: dict[int, np.ndarray]

    @classmethod
    def learn(cls, X: MatrixLike) -> Self:
        X = _as_matrix(X)
        midpoints = {}
        for column in np.flatnonzero(_is_spoiled(X)):
            values = dense(X[:, [column]])
            levels = np.unique(values[~np.isnan(values)]).astype(float)
            midpoints[int(column)] = levels[:-1] / 2 + levels[1:] / 2
        return cls(midpoints)

    def apply(self, X: MatrixLike) -> Matrix:
        X = _as_matrix(X)
        values = X.data if sparse.issparse(X) else X
        if not self.midpoints and not (np.abs(values) > _LARGEST).any():
            return X
        if sparse.issparse(X):
            by_column = sparse.csc_array(X, dtype=float, copy=True)
            for column in self.midpoints:
                entries = slice(by_column.indptr[column], by_column.indptr[column + 1])
                by_column.data[entries] = self._ranks(column, by_column.data[entries])
            by_column.data = by_column.data.clip(-_LARGEST, _LARGEST)
            return by_column.tocsr()
        X = X.astype(float)
        for column in self.midpoints:
            X[:, column] = self._ranks(column, X[:, column])
        return X.clip(-_LARGEST, _LARGEST)

    def _ranks(self, column: int, values: np.ndarray) -> np.ndarray:
        """Counted from zero's rank, so that what is sparse stays so."""
        midpoints = self.midpoints[column]
        ranks = midpoints.searchsorted(values) - midpoints.searchsorted(0.0)
        return np.where(np.isnan(values), np.nan, ranks)


def _as_matrix(X: MatrixLike) -> Matrix:
    matrix = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    return matrix if matrix.dtype.kind == "f" else matrix.astype(float)


def _is_spoiled(X: Matrix) -> np.ndarray:
    """Whether a column overflows, or loses over half of the gaps between its values."""
    if sparse.issparse(X):
        largest = abs(X).max(axis=0).toarray().ravel()
        return (largest > _LARGEST) | ((largest > 0) & (largest < _SAMPLED_ROWS * _SMALLEST_GAP))
    extremes = np.stack([np.fmin.reduce(X), np.fmax.reduce(X)])
    ordered = np.sort(np.vstack([X[:: 1 + len(X) // _SAMPLED_ROWS], extremes]), axis=0)
    rounded = ordered.clip(-_LARGEST, _LARGEST).astype(np.float32)
    n_gaps = (ordered[1:] > ordered[:-1]).sum(0)
    n_kept = (np.diff(rounded, axis=0) > _SMALLEST_GAP).sum(0)
    return (np.abs(extremes) > _LARGEST).any(0) | (2 * n_kept < n_gaps)
