"""Compressing the far values of an input, so that neither a wild cell nor a long tail sets its scale.

Within a knee's distance of the column's median nothing changes. Beyond it, a distance d becomes 2 knee - knee^2 / d,
which joins smoothly, keeps the order of the values, and never passes twice the knee.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from esl11bench.aliases import Matrix
from esl11bench.pickling import stored
from esl11bench.training.scaling import SPARSE_BELOW


class TailRules(NamedTuple):
    typical_quantile: float = 0.75  # of the distances from the median that are not zero
    knee: float = 4.0  # times that distance: 4.6 deviations of a normal input, which it therefore leaves alone
    trigger: float = 2.0  # a column is compressed only if a training value lies beyond so many knees
    lead_of_line: float = 3.0  # in log likelihood, plus Schwarz's cost, by which a long tail must fit better as it is
    most_rows: int = 2000  # from which the median and the typical distance are taken


RULES = TailRules()


@stored("compression")
@dataclass(frozen=True)
class Compression:
    medians: np.ndarray  # of each column
    knees: np.ndarray  # infinite for a column that is left as it is

    @property
    def columns(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.knees))

    def sparing(self, columns: np.ndarray) -> "Compression":
        knees = self.knees.copy()
        knees[columns] = np.inf
        return Compression(self.medians, knees)

    def _compressed(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        medians, knees = self.medians[columns], self.knees[columns]
        with np.errstate(all="ignore"):
            gaps = values - medians
            return np.where(np.abs(gaps) > knees, medians + knees * (2 * np.sign(gaps) - knees / gaps), values)

    def __call__(self, X: Matrix) -> Matrix:
        columns = self.columns
        if not len(columns):
            return X
        if sparse.issparse(X) and not self.medians[columns].any():
            rows = sparse.csr_array(X, dtype=float, copy=True)
            rows.sum_duplicates()
            rows.data = self._compressed(rows.data, rows.indices)
            return rows
        dense = np.array(X if isinstance(X, np.ndarray) else X.toarray(), float)
        dense[:, columns] = self._compressed(dense[:, columns], columns)
        return dense


def _dense_distances(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's median, and its typical and largest distances from that."""
    some = np.sort(np.array(X[:: 1 + len(X) // RULES.most_rows].T, float, order="C"))
    medians = some[:, some.shape[1] // 2].copy()
    distances = np.sort(np.abs(some - medians[:, None]))
    n_away = np.count_nonzero(distances, axis=1)
    ranks = some.shape[1] - np.maximum(n_away, 1) + (RULES.typical_quantile * (n_away - 1)).astype(int)
    largest = np.maximum(X.max(0) - medians, medians - X.min(0))
    return medians, distances[np.arange(len(ranks)), ranks], largest


def _sparse_distances(X: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same, taking every median as zero."""
    columns = abs(sparse.csc_array(X, dtype=float))
    columns.eliminate_zeros()
    n_away = np.diff(columns.indptr)
    labels = np.repeat(np.arange(len(n_away)), n_away)
    distances = np.append(columns.data[np.lexsort([columns.data, labels])], 0)
    typical = distances[columns.indptr[:-1] + (RULES.typical_quantile * (n_away - 1)).astype(int)]
    return np.zeros(len(n_away)), typical * (n_away > 0), distances[columns.indptr[1:] - 1]


def find_tails(X: Matrix) -> Compression:
    """Compress each column that has a value far beyond its typical ones."""
    with np.errstate(over="ignore"):
        if sparse.issparse(X) and X.size < SPARSE_BELOW * math.prod(X.shape):
            medians, typical, largest = _sparse_distances(X)
        else:
            medians, typical, largest = _dense_distances(X if isinstance(X, np.ndarray) else X.toarray())
        knees = RULES.knee * typical
        return Compression(medians, np.where((knees > 0) & (largest > RULES.trigger * knees), knees, np.inf))


def linear_tails(compressed: np.ndarray, whole: np.ndarray, columns: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Those of the columns in which the scores follow a straight line clearly better without compression.

    The two matrices are the scaled inputs, with and without it.
    """
    n_cases, n_inputs = compressed.shape
    joined = np.column_stack([compressed, np.ones(n_cases), whole[:, columns], scores - scores.mean()])
    products = joined.T @ joined

    def log_likelihood(used: np.ndarray) -> float:
        coefficients, *_ = linalg.lstsq(
            products[np.ix_(used, used)], products[used, -1], cond=1e-12, lapack_driver="gelsy"
        )
        unexplained = 1 - coefficients @ products[used, -1] / (products[-1, -1] or 1)
        return -n_cases / 2 * math.log(max(unexplained, 1e-9))

    usual = np.arange(n_inputs + 1)
    needed = log_likelihood(usual) + RULES.lead_of_line + math.log(n_cases) / 2
    swaps = [np.where(usual == column, n_inputs + 1 + place, usual) for place, column in enumerate(columns)]
    return columns[[log_likelihood(used) > needed for used in swaps]]
