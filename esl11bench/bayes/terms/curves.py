"""A smooth curve for each input that shows one, as extra inputs called bends.

A bend is a cosine of the input's rank, less its best straight line. So a curve adds nothing that the input itself
gives, and it straightens as its own scale shrinks. Bends cost time, so only an input that shows a curve gets them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from esl11bench.pickling import stored

MOST_BENDS = 48
FEWEST_BENDS = 3  # of one curve
EVIDENCE_PER_BEND = 1.0  # in log likelihood, for each target: Akaike's rule
_ROWS_PER_SQUARED_BEND = 16
_BEND_SIZE = 0.7
_N_KNOTS = 257
_FEWEST_VALUES = 5
_NEGLIGIBLE = 1e-6


@stored("curve")
@dataclass(frozen=True)
class Curve:
    """Beyond the training rows its bends are constant, so only the straight line goes on."""

    column: int
    knots: np.ndarray
    ranks: np.ndarray  # at the knots, from 0 to 1
    gains: np.ndarray  # this and the next two: for each bend
    slopes: np.ndarray
    intercepts: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        x = X[:, self.column, None].clip(self.knots[0], self.knots[-1])
        frequencies = np.pi * np.arange(1, len(self.gains) + 1)
        cosines = np.cos(np.interp(x, self.knots, self.ranks) * frequencies, dtype=np.float32)
        return (self.gains * cosines - self.slopes * x - self.intercepts).astype(np.float32)

    @property
    def n_bends(self) -> int:
        return len(self.gains)

    def first(self, n_bends: int) -> "Curve":
        kept = slice(n_bends)
        return replace(self, gains=self.gains[kept], slopes=self.slopes[kept], intercepts=self.intercepts[kept])


def _full_curve(X: np.ndarray, column: int, weights: np.ndarray, most_bends: int) -> Curve | None:
    x = X[:, column].astype(float)
    values, of_rows = np.unique(x, return_inverse=True)
    if len(values) < _FEWEST_VALUES:
        return None
    shares = np.bincount(of_rows, weights) / weights.sum()
    ranks = np.cumsum(shares) - shares / 2
    kept = np.unique(np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], _N_KNOTS)))
    n_bends = min(most_bends, len(kept) - 2)
    if n_bends < FEWEST_BENDS:
        return None
    zeros = np.zeros(n_bends)
    bare = Curve(column, values[kept], ranks[kept], np.ones(n_bends), zeros, zeros)
    cosines = bare(X)
    means = np.average(cosines, 0, weights)
    deviations = np.sqrt(np.average((cosines - means) ** 2, 0, weights)).clip(_NEGLIGIBLE)
    centre = np.average(x, weights=weights)
    slopes = weights * (x - centre) @ cosines / (weights @ (x - centre) ** 2)
    gains = _BEND_SIZE / deviations / np.sqrt(np.arange(1, n_bends + 1))  # so that faster bends are less likely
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
    """Neyman's smooth test: what the first one, two, three... bends gain in log likelihood, less their cost."""
    orthonormal, _ = linalg.qr(np.sqrt(weights)[:, None] * curve(X), mode="economic")
    gains = np.square(orthonormal.T @ residuals) / 2
    return np.cumsum((gains - EVIDENCE_PER_BEND).sum(1))


def find_curves(X: np.ndarray, steps: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int) -> list[Curve]:
    """Curves that X's straight lines and `steps` leave. `y` holds class codes, or numbers if `n_classes` is zero."""
    most_bends = max(FEWEST_BENDS, math.isqrt(len(X) // _ROWS_PER_SQUARED_BEND))
    candidates = [curve for column in range(X.shape[1]) if (curve := _full_curve(X, column, weights, most_bends))]
    if not candidates:
        return []
    residuals = _whitened_residuals(np.hstack([X, steps]), y, weights, n_classes)
    evidences = [_evidence(curve, X, residuals, weights) for curve in candidates]

    # The bends that gain most for their number are taken first, until no more may be.
    counts = np.zeros(len(candidates), int)
    while True:
        room = MOST_BENDS - counts.sum()
        offers = [_best_offer(evidence, count, room) for evidence, count in zip(evidences, counts, strict=True)]
        best = int(np.argmax([rate for rate, _ in offers]))
        rate, count = offers[best]
        if rate <= 0:
            return [curve.first(count) for curve, count in zip(candidates, counts, strict=True) if count]
        counts[best] = count


def _best_offer(evidence: np.ndarray, n_taken: int, room: int) -> tuple[float, int]:
    """The most evidence for each added bend that a longer curve offers, and that curve's number of bends."""
    counts = np.arange(max(n_taken + 1, FEWEST_BENDS), min(len(evidence), n_taken + room) + 1)
    if not len(counts):
        return 0.0, n_taken
    so_far = evidence[n_taken - 1] if n_taken else 0.0
    rates = (evidence[counts - 1] - so_far) / (counts - n_taken)
    return rates.max(), counts[rates.argmax()]
