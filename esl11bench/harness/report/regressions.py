"""Whether a method's score or time changed between two runs by more than luck. docs/tracking.md gives the reasoning.

Two fits of one model with different random numbers differ by more than the noise of their test rows explains, since
one is really a little better. So a change must either repeat across data sets, or be large on one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from esl11bench.harness.stats.comparison import Performance
from esl11bench.harness.stats.intervals import Estimate, between_splits

# These are shares of the loss.
_LEAST_MEAN_CHANGE = 0.01  # over data sets, below which a change is not worth failing a build
_LONE_TOLERANCE = 0.05  # for the luck of a fit, where only one set moved
_LEAST_TOLERANCE = 0.15  # where several did, since the unluckiest of them is further out
_MOST_TOLERANCE = 0.5  # so that no gain elsewhere excuses a gross loss
_LUCK_TO_LARGEST_GAIN = 3  # bad luck is seldom this many times the best luck that was seen
# In standard errors. Sets that agree more closely than their own noise allows do so by chance.
_LEAST_SCATTER = 0.5
_MOST_JITTER = 1.5  # a ratio of times, so that one very slow split is not taken for noise


class Levels(NamedTuple):
    """The chances of a false alarm that are allowed to the test over data sets, and to those of single sets."""

    pooled: float
    single: float

    def divided(self, n_ways: int) -> "Levels":
        return Levels(self.pooled / n_ways, self.single / n_ways)


# They sum to 4.5%, which leaves a little of 5% for times. Most goes to the test that sees the smallest changes.
MAIN_SCORE = Levels(pooled=0.03, single=0.005)
OTHER_SCORES = Levels(pooled=0.005, single=0.005)


class Rise(NamedTuple):
    """How much a loss rose on one data set, and the standard error of that, as shares of the loss."""

    size: float
    error: float
    degrees: float  # of freedom

    def reversed(self) -> "Rise":
        return self._replace(size=-self.size)


def _distance_from_perfect(performance: Performance) -> float:
    metric, score = performance.metric, performance.score
    if metric.name == "nll":  # its zero depends on the target's unit, but its differences are relative already
        return 1.0
    is_best_near_one = (metric.sign < 0 or metric.ideal is not None) and 0 <= score <= 1
    return 1 - score if is_best_near_one else abs(score)


def relative_rise(gap: Estimate, before: Performance, after: Performance, is_split_alike: bool) -> Rise:
    """Where the splits are the same, the error is at least what their disagreement shows."""
    variance = sum(error.size**2 for error in gap.errors)
    unsureness = sum(error.size**4 / error.degrees for error in gap.errors)
    degrees = variance**2 / unsureness if 0 < unsureness < math.inf else 1  # Welch and Satterthwaite's
    if is_split_alike:
        by_split = after.split_losses - before.split_losses
        if len(scored := by_split[np.isfinite(by_split)]) > 1:
            variance = max(variance, between_splits(scored).size ** 2)
    loss = (_distance_from_perfect(before) + _distance_from_perfect(after)) / 2 or 1.0
    return Rise(gap.value / loss, max(math.sqrt(variance) / loss, 1e-9), degrees)


def rose_overall(rises: Sequence[Rise], levels: Levels) -> bool:
    """A one-sided t test over data sets, each counted in its own standard errors."""
    if len(rises) < 2 or np.mean([rise.size for rise in rises]) < _LEAST_MEAN_CHANGE:
        return False
    scores = np.array([rise.size / rise.error for rise in rises])
    t = scores.mean() * math.sqrt(len(scores)) / max(scores.std(ddof=1), _LEAST_SCATTER)
    return bool(stdtr(len(scores) - 1, -t) < levels.pooled)


def rose_by_set(rises: Sequence[Rise], levels: Levels) -> list[bool]:
    """Whether each loss clearly rose by more than a tolerance, which grows with the gains on the other sets."""
    if len(rises) == 1:
        level, tolerance = levels.single + levels.pooled, _LONE_TOLERANCE
    else:
        level = levels.single / len(rises)
        largest_gain = max(-rise.size - rise.error for rise in rises)
        tolerance = np.clip(_LUCK_TO_LARGEST_GAIN * largest_gain, _LEAST_TOLERANCE, _MOST_TOLERANCE)
    return [bool(stdtr(rise.degrees, (tolerance - rise.size) / rise.error) < level) for rise in rises]


def jitter_allowance(before: np.ndarray, after: np.ndarray) -> float:
    """The factor by which a ratio of summed times may be off: two standard errors, from how much its cells disagree."""
    is_timed = (before > 0) & (after > 0)
    if is_timed.sum() < 2:
        return 1.0
    return min(math.exp(2 * between_splits(np.log(after[is_timed] / before[is_timed])).size), _MOST_JITTER)
