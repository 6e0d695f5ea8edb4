"""A monotone map from a numeric target to the score that the net predicts (Snelson et al. 2004).

It is linear between knots, and goes on straight beyond the last, so that the target's mean is finite. The log of its
slope is a sum of basis functions, whose coefficients are sampled with the net. With all of them at zero it merely
standardises the target.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from esl11bench.bayes.families.ties import Ties
from esl11bench.pickling import stored


class WarpShape(NamedTuple):
    n_segments: int = 32  # for a lognormal target, the corners then stray from the logarithm by 0.004 deviations
    n_hats: int = 6  # local changes of the log slope, so that each tail has its own say. Each costs a slice update
    heavy_share: float = 0.04  # a tied value with so many of the rows gets a slope of its own,
    heavy_scale: float = 5.0  # with this many times the prior scale of the others, as a spike needs a steep one
    steepest_tail: float = 2.0  # beyond the knots, the target changes with the score at most this many times as fast as
    # on average within them. A few rows set the last slope, and its luck would otherwise rule the mean
    n_softenings: int = 16  # the powers of two that are tried for the width of the asinh


SHAPE = WarpShape()
_FINEST = 1e-11  # share of the whole that a segment spans or rises, at least, lest it be lost to rounding


def places(knots: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's segment, and the fraction of the way along it. Beyond the ends that is outside 0 to 1."""
    segments = np.searchsorted(knots[1:-1], values, side="right")
    with np.errstate(over="ignore"):
        return segments, (values - knots[segments]) / np.diff(knots)[segments]


def interpolated(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The line through (knots, heights), with straight ends. Further axes of `heights` come first in the result."""
    segments, fractions = places(knots, values)
    return heights[..., segments] + fractions * np.diff(heights)[..., segments]


@stored("warp")
@dataclass(frozen=True)
class Warp:
    knots: np.ndarray  # in the target's units
    basis: np.ndarray  # (segment, coefficient)
    scales: np.ndarray  # of the coefficients, relative to the prior's scale
    shares: np.ndarray  # the weight of each knot when the scores are standardised

    @classmethod
    def straight(cls, centre: float, scale: float) -> "Warp":
        """The map (y - centre) / scale, which has nothing to learn."""
        return cls(np.array([centre - scale, centre + scale]), np.empty((1, 0)), np.empty(0), np.full(2, 0.5))

    @property
    def widths(self) -> np.ndarray:
        """Of the segments, as shares of them all."""
        return np.diff(self.knots) / np.ptp(self.knots)

    def at_knots(self, coefficients: np.ndarray) -> np.ndarray:
        """The scores of the knots, shaped (..., knot), for coefficients shaped (..., coefficient)."""
        rises = self.widths * np.exp(coefficients @ self.basis.T)
        rises = np.maximum(rises, _FINEST * rises.sum(-1, keepdims=True))
        scores = np.concatenate([np.zeros_like(rises[..., :1]), rises.cumsum(-1)], axis=-1)
        scores -= (scores @ self.shares)[..., None]
        return scores / np.sqrt(scores**2 @ self.shares)[..., None]

    def with_tails(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The knots and their (draw, knot) scores, with one more at each end to set the slope of the straight tail."""
        scores = self.at_knots(coefficients)
        if not len(self.scales):
            return self.knots, scores
        ends = [0, -1]
        least_rises = np.ptp(scores, axis=1)[:, None] * self.widths[ends] / SHAPE.steepest_tail
        first, last = (scores[:, ends] + [-1, 1] * np.maximum(np.diff(scores)[:, ends], least_rises)).T
        knots = np.pad(self.knots, 1, "reflect", reflect_type="odd")
        return knots, np.column_stack([first, scores, last])


def _normalising_asinh(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The origin and width at which asinh((value - origin) / width) is nearest to normal. Values run from 0 to 1.

    That family holds the logarithm, for a skew to either side, and a squeeze of both tails.
    """
    step = 1 + len(values) // 1000
    order = np.argsort(values)
    ranks = np.unique(np.append(np.arange(0, len(values), step), len(values) - 1))
    values, weights = values[order[ranks]], np.add.reduceat(weights[order], ranks)
    median = values[np.searchsorted(weights.cumsum(), weights.sum() / 2)]
    fits = []
    for origin in 0.0, median, 1.0:
        distances = np.abs(values - origin)
        # A width below the nearest distances would reward a spike at the origin.
        narrowest = np.clip(np.quantile(distances[distances > 0], 0.05), 100 * _FINEST, 0.25)
        for width in np.geomspace(narrowest, 0.5, SHAPE.n_softenings):
            scores = np.arcsinh((values - origin) / width)
            variance = np.average((scores - np.average(scores, weights=weights)) ** 2, weights=weights)
            log_slope = -np.average(np.log(np.hypot(distances, width)), weights=weights)
            fits.append((log_slope - np.log(variance + 1e-12) / 2, origin, width))
    _, origin, width = max(fits)
    return origin, width


def design_warp(typical: np.ndarray, weights: np.ndarray, ties: Ties) -> Warp | None:
    """Place the knots and choose the basis, for targets without outliers. None if they leave no shape to learn."""
    lowest, highest = ties.uncensored_range()
    is_free = (lowest < typical) & (typical < highest)
    if len(np.unique(typical[is_free])) < 2:
        return None
    cells = ties.cells(typical)
    low, high = max(lowest, cells.starts.min()), min(highest, np.maximum(cells.starts, cells.ends).max())
    values = (typical.clip(low, high) - low) / (high - low)
    origin, width = _normalising_asinh(values[is_free], weights[is_free])
    first, last = np.arcsinh((np.array([0, 1]) - origin) / width)
    knots = origin + width * np.sinh(np.linspace(first, last, SHAPE.n_segments + 1))

    shares = np.array([weights[typical == value].sum() for value in ties.values]) / weights.sum()
    is_heavy = (shares >= SHAPE.heavy_share) & (lowest < ties.values) & (ties.values < highest)
    heavy_lows, heavy_highs = ((ends[is_heavy] - low) / (high - low) for ends in (ties.lows, ties.highs))
    knots = np.concatenate([[0, 1], knots[1:-1], heavy_lows, heavy_highs]).clip(0, 1)
    in_own_units = np.unique(low + (high - low) * knots)
    knots = (in_own_units - low) / (high - low)

    middles = (knots[:-1] + knots[1:]) / 2
    positions = (np.arcsinh((middles - origin) / width) - first) / (last - first)
    hats = (1 - np.abs((SHAPE.n_hats - 1) * positions[:, None] - np.arange(SHAPE.n_hats))).clip(0)
    normalising = -np.log(np.hypot(middles - origin, width))  # with a coefficient of 1, the warp is the asinh
    in_heavy_cell = (heavy_lows < middles[:, None]) & (middles[:, None] < heavy_highs)
    basis = np.column_stack([normalising, hats, in_heavy_cell])
    scales = np.concatenate([np.ones(1 + SHAPE.n_hats), np.full(is_heavy.sum(), SHAPE.heavy_scale)])

    # Censored rows count for no more than the others together, lest a mostly zero target get huge scores.
    weights = np.where(is_free, weights, weights * min(1, weights[is_free].sum() / (weights[~is_free].sum() or 1)))
    segments, fractions = places(knots, values)
    at_knots = np.bincount(segments, weights * (1 - fractions), len(knots))
    at_knots += np.bincount(segments + 1, weights * fractions, len(knots))
    return Warp(in_own_units, basis - basis.mean(0), scales, at_knots / at_knots.sum())
