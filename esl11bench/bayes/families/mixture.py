"""A regressor's predictive distribution: an even mixture, over the draws, of a Student score mapped to the target."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from esl11bench.bayes.families.base import NumericPredictive
from esl11bench.bayes.families.ties import Ties
from esl11bench.bayes.families.warp import interpolated, places
from esl11bench.kernels.families.student import MODE_SHIFT
from esl11bench.kernels.hmc import mixtures
from esl11bench.kernels.hmc.noise import log_peak

_LARGEST_SCORE = 1e12  # keeps the moments of wild rows finite in float32
# At d scales inside a bound, a censored score keeps about ndtr(d + this) of its Fisher information.
_CENSORED_INFORMATION = 0.9


def _for_kernels(values: np.ndarray) -> np.ndarray:
    """From (draw, row) to (row, draw), along which the kernels' vectors run."""
    return np.array(values.T.clip(-_LARGEST_SCORE, _LARGEST_SCORE), np.float32, order="C")


@dataclass(frozen=True)
class WarpedMixture(NumericPredictive):
    centres: np.ndarray  # (draw, row)
    scales: np.ndarray  # (draw, row)
    freedoms: np.ndarray  # of each draw
    skews: np.ndarray  # of each draw
    knots: np.ndarray  # of the warp, in the target's units
    at_knots: np.ndarray  # (draw, knot): their scores
    ties: Ties

    @cached_property
    def _students(self) -> mixtures.Students:
        modes = self.centres - MODE_SHIFT * self.skews[:, None] * self.scales
        return mixtures.Students(*map(_for_kernels, (modes, self.scales, 1 / self.freedoms, self.skews)))

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's mean and variance, in units in which the knots run from 0 to 1."""
        ties = self.ties
        origin, unit = self.knots[0], np.ptp(self.knots)
        edges = np.unique(np.concatenate([self.knots, ties.lows, ties.highs, [ties.floor, ties.ceiling]]))
        edges = edges[np.isfinite(edges)]
        # A piece between edges is flat if it is recorded as one value, and otherwise follows the warp.
        ends = np.concatenate([edges[:1] - unit, edges, edges[-1:] + unit])
        steps = np.diff(ends)
        recorded = ties.observed(ends[:-1] + steps / 3)
        is_flat = recorded == ties.observed(ends[1:] - steps / 3)
        values = np.where(is_flat, recorded, np.append(edges[0], edges))
        segments, _ = places(self.knots, ends[:-1] + steps / 2)
        slopes = np.where(is_flat, 0, (np.diff(self.knots) / unit / np.diff(self.at_knots))[:, segments])

        means, variances = np.empty((2, *self._students.modes.shape), np.float32)
        at_edges = _for_kernels(interpolated(edges, self.knots, self.at_knots))
        values = _for_kernels((values - origin) / unit)
        mixtures.fill_moments(means, variances, self._students, at_edges, values, _for_kernels(slopes))
        return means.T.astype(float), variances.T.clip(0).astype(float)

    def means(self) -> np.ndarray:
        means = self.knots[0] + np.ptp(self.knots) * self._moments[0]
        return means.clip(self.ties.floor, self.ties.ceiling)[..., None]  # but for rounding, they are within them

    def deviation(self) -> np.ndarray:
        means, variances = self._moments
        return np.ptp(self.knots) * np.sqrt(means.var(0) + variances.mean(0))

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        """A tied value's probability is spread evenly over its cell, so that this is a density throughout."""
        cells = self.ties.cells(y)
        starts = interpolated(cells.starts, self.knots, self.at_knots)
        is_exact = cells.starts == cells.ends
        extents = interpolated(cells.ends, self.knots, self.at_knots) - np.where(np.isfinite(starts), starts, 0)
        logs = np.empty(self._students.modes.shape, np.float32)
        errors = _for_kernels(starts - self.centres)
        log_peaks = np.array([log_peak(freedom) for freedom in self.freedoms], np.float32)
        mixtures.fill_log_probabilities(
            logs, errors, _for_kernels(np.where(is_exact, 0, extents)), self._students, log_peaks
        )
        segments, _ = places(self.knots, y)
        log_slopes = (np.log(np.diff(self.at_knots)) - np.log(np.diff(self.knots)))[:, segments]
        return logs.T + np.where(is_exact, log_slopes, -np.log(cells.widths)) + self.ties.log_chance_of_range(y)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        common = self.at_knots.mean(0)  # the scale on which they are solved for
        modes = self._students.modes
        spread = np.hypot(modes.std(1, dtype=float), np.median(self._students.scales, axis=1))
        scores = modes.mean(1, dtype=float)[:, None] + spread[:, None] * ndtri(levels)
        mixtures.refine_quantiles(scores, np.array(levels, float), self._students, common, _for_kernels(self.at_knots))
        quantiles = self.ties.observed(interpolated(scores, common, self.knots))
        # Rare counts have no cells, as rounding them would hardly move the moments.
        return self.ties.observed(quantiles.round()) if self.ties.are_counts else quantiles

    def standardised(self) -> np.ndarray:
        """The centre and the log scale, under the mean of the draws' warps."""
        common = self.at_knots.mean(0)
        ends = np.array([self.centres - self.scales, self.centres + self.scales])
        if len(common) > 2:
            moved = [interpolated(ends[:, draw], own, common) for draw, own in enumerate(self.at_knots)]
            ends = np.stack(moved, axis=1)
        centres = ends.mean(0)
        scales = np.maximum((ends[1] - ends[0]) / 2, 1e-12)
        deviation = np.sqrt(centres.var(0) + np.mean(scales**2 / (1 - 2 / self.freedoms[:, None]), axis=0))
        low, high = interpolated(np.array(self.ties.uncensored_range()), self.knots, common)
        inside = np.minimum(centres.mean(0) - low, high - centres.mean(0)) / deviation
        information = ndtr(inside + _CENSORED_INFORMATION)
        return np.sqrt(information)[:, None] * np.stack([centres / deviation, math.sqrt(2) * np.log(scales)], axis=-1)
