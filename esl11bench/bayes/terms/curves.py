"""A smooth curve for each input that shows one, made of basis functions that are further columns.

A basis function is a cosine of the input's rank, less its best straight line. So a curve adds nothing that the input
itself gives, and it straightens as its own scale shrinks.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from esl11bench.bayes.priors import GroupPrior
from esl11bench.bayes.terms.base import Basis, BasisTerm, Labels
from esl11bench.pickling import stored


class CurveSearch(NamedTuple):
    most_functions: int = 48  # of all the curves. Each is one more input to every gradient
    fewest_functions: int = 3  # of one curve
    rows_per_squared_function: int = 16  # so the longest curve grows as the root of the rows
    evidence_per_function: float = 1.0  # in log likelihood, for each target: Akaike's rule
    free_choices: int = 8  # with more candidates than this, the luckiest would fit noise. So each curve must also gain
    evidence_per_choice: float = 2.0  # this much, times the log of their number over that
    size: float = 0.7  # the deviation of the first basis function, beside an input's 1
    n_knots: int = 257  # at which the ranks are kept
    fewest_values: int = 5  # thresholds serve an input with fewer


SEARCH = CurveSearch()
_NEGLIGIBLE = 1e-6


@stored("curve")
@dataclass(frozen=True)
class Curve:
    """Beyond the training rows its basis functions are constant, so only the straight line goes on."""

    column: int
    knots: np.ndarray
    ranks: np.ndarray  # at the knots, from 0 to 1
    gains: np.ndarray  # this and the next two: for each basis function
    slopes: np.ndarray
    intercepts: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        x = X[:, self.column, None].clip(self.knots[0], self.knots[-1])
        frequencies = np.pi * np.arange(1, len(self.gains) + 1)
        cosines = np.cos(np.interp(x, self.knots, self.ranks) * frequencies, dtype=np.float32)
        return (self.gains * cosines - self.slopes * x - self.intercepts).astype(np.float32)

    @property
    def n_functions(self) -> int:
        return len(self.gains)

    def first(self, n_functions: int) -> "Curve":
        kept = slice(n_functions)
        return replace(self, gains=self.gains[kept], slopes=self.slopes[kept], intercepts=self.intercepts[kept])


@stored("curves")
@dataclass(frozen=True)
class Curves(Basis):
    curves: list[Curve]

    @property
    def sources(self) -> np.ndarray:
        return np.array([curve.column for curve in self.curves], int)[self.relevance_labels]

    @property
    def relevance_labels(self) -> np.ndarray:
        """The basis functions of one curve share a scale."""
        return np.repeat(np.arange(len(self.curves)), np.array([curve.n_functions for curve in self.curves], int))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([X[:, :0], *(curve(X) for curve in self.curves)])


def _full_curve(X: np.ndarray, column: int, weights: np.ndarray, most_functions: int) -> Curve | None:
    x = X[:, column].astype(float)
    values, of_rows = np.unique(x, return_inverse=True)
    if len(values) < SEARCH.fewest_values:
        return None
    shares = np.bincount(of_rows, weights) / weights.sum()
    ranks = np.cumsum(shares) - shares / 2
    kept = np.unique(np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], SEARCH.n_knots)))
    n_functions = min(most_functions, len(kept) - 2)
    if n_functions < SEARCH.fewest_functions:
        return None
    zeros = np.zeros(n_functions)
    bare = Curve(column, values[kept], ranks[kept], np.ones(n_functions), zeros, zeros)
    cosines = bare(X)
    means = np.average(cosines, 0, weights)
    deviations = np.sqrt(np.average((cosines - means) ** 2, 0, weights)).clip(_NEGLIGIBLE)
    centre = np.average(x, weights=weights)
    slopes = weights * (x - centre) @ cosines / (weights @ (x - centre) ** 2)
    gains = SEARCH.size / deviations / np.sqrt(np.arange(1, n_functions + 1))  # so that faster waves are less likely
    return replace(bare, gains=gains, slopes=gains * slopes, intercepts=gains * (means - slopes * centre))


def _whitened_residuals(inputs: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """What least squares leaves of the targets, times the weights' roots, as uncorrelated columns of variance one."""
    roots = np.sqrt(weights)[:, None]
    targets = roots * (np.eye(n_classes)[y] if n_classes else y[:, None])
    design = roots * np.column_stack([np.ones(len(y)), inputs])
    coefficients, *_ = linalg.lstsq(design.T @ design, design.T @ targets, cond=_NEGLIGIBLE**2, lapack_driver="gelsy")
    directions, sizes, _ = linalg.svd(targets - design @ coefficients, full_matrices=False)
    return directions[:, sizes > _NEGLIGIBLE * linalg.norm(targets)] * math.sqrt(weights.sum())


def _evidence(curve: Curve, X: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Neyman's smooth test: what the first one, two, three... functions gain in log likelihood, less their cost."""
    orthonormal, _ = linalg.qr(np.sqrt(weights)[:, None] * curve(X), mode="economic")
    gains = np.square(orthonormal.T @ residuals) / 2
    return np.cumsum((gains - SEARCH.evidence_per_function).sum(1))


def find_curves(X: np.ndarray, earlier: np.ndarray, labels: Labels) -> list[Curve]:
    """The curves that show in what straight lines in X and in the `earlier` columns leave of the targets."""
    y, weights, n_classes = labels
    most_functions = max(SEARCH.fewest_functions, math.isqrt(len(X) // SEARCH.rows_per_squared_function))
    candidates = [curve for column in range(X.shape[1]) if (curve := _full_curve(X, column, weights, most_functions))]
    if not candidates:
        return []
    residuals = _whitened_residuals(np.hstack([X, earlier]), y, weights, n_classes)
    cost_of_choice = SEARCH.evidence_per_choice * math.log(max(len(candidates) / SEARCH.free_choices, 1))
    evidences = [_evidence(curve, X, residuals, weights) - cost_of_choice for curve in candidates]

    # The basis functions that gain most for their number are taken first, until no more may be.
    counts = np.zeros(len(candidates), int)
    while True:
        room = SEARCH.most_functions - counts.sum()
        offers = [_best_offer(evidence, count, room) for evidence, count in zip(evidences, counts, strict=True)]
        best = int(np.argmax([rate for rate, _ in offers]))
        rate, count = offers[best]
        if rate <= 0:
            return [curve.first(count) for curve, count in zip(candidates, counts, strict=True) if count]
        counts[best] = count


def _best_offer(evidence: np.ndarray, n_taken: int, room: int) -> tuple[float, int]:
    """The most evidence for each added function that a longer curve offers, and that curve's number of functions."""
    counts = np.arange(max(n_taken + 1, SEARCH.fewest_functions), min(len(evidence), n_taken + room) + 1)
    if not len(counts):
        return 0.0, n_taken
    so_far = evidence[n_taken - 1] if n_taken else 0.0
    rates = (evidence[counts - 1] - so_far) / (counts - n_taken)
    return rates.max(), counts[rates.argmax()]


@dataclass(frozen=True)
class CurveTerm(BasisTerm):
    prior: GroupPrior
    name = "curves"

    def find_basis(self, X: np.ndarray, earlier: np.ndarray, labels: Labels, deadline: float) -> Curves:
        return Curves(find_curves(X, earlier, labels))
