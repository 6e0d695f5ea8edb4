"""How sure a score on one data set is, and the gap between two, by the best evidence that was stored.

That is each test row's term in the score; without terms, the scores of resampled splits; and on fixed test rows,
a bootstrap of those rows.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from esl11bench.harness.stats import intervals
from esl11bench.harness.stats.intervals import Estimate, Evidence, Interval, StandardError, TestedRows
from esl11bench.harness.stats.metrics import Metric, take
from esl11bench.harness.stats.ranks import ALPHA

_RESAMPLES = 100
_RESAMPLED_SPLITS = 3  # a scorer is slow, and the mean of fewer splits only varies more
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Performance:
    """One method on the splits of one data set."""

    metric: Metric
    by_split: np.ndarray  # NaN where a split has no score
    tested: TestedRows  # empty if only scores were stored
    groups: np.ndarray | None = None
    test_share: float | None = None  # where there are several splits, and they resample one set of rows

    @cached_property
    def score(self) -> float:
        return float(np.nanmean(self.by_split))

    @property
    def loss(self) -> float:
        return self.metric.loss(self.score)

    @property
    def slope(self) -> int:
        """Of the loss against the score."""
        if self.metric.ideal is None:
            return self.metric.sign
        return 1 if self.score >= self.metric.ideal else -1

    @property
    def split_losses(self) -> np.ndarray:
        """Their mean is `loss`."""
        return self.slope * (self.by_split - (self.metric.ideal or 0))

    @cached_property
    def evidence(self) -> Evidence | None:
        return intervals.gather(self.metric, self.tested, self.groups)

    @cached_property
    def bootstrap(self) -> np.ndarray | None:
        """The mean score on resampled rows or groups. Methods tested on the same rows get the same resamples."""
        if not self.tested or self.metric.whole is None:
            return None
        tested = self.tested[:_RESAMPLED_SPLITS]
        rows = np.concatenate([rows for rows, _ in tested])
        units = np.unique(rows if self.groups is None else self.groups[rows], return_inverse=True)[1]
        by_split = np.split(units, np.cumsum([len(rows) for rows, _ in tested])[:-1])
        n_units, rng, scores = units.max() + 1, np.random.default_rng(0), []
        for _ in range(_RESAMPLES):
            counts = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
            chosen = [np.repeat(np.arange(len(own)), counts[own]) for own in by_split]
            drawn = [take(p, rows) for (_, p), rows in zip(tested, chosen, strict=True) if len(rows)]
            scores.append(np.mean([self.metric(p) for p in drawn]))
        return np.array(scores)

    @cached_property
    def estimate(self) -> Estimate | None:
        if self.evidence:
            return intervals.score_estimate(self.evidence, redrawn=self.test_share is None)
        if self.test_share:
            return corrected_t(self.by_split, self.test_share)
        return None if self.bootstrap is None else _bootstrapped(self.by_split, self.bootstrap)

    @property
    def standard_error(self) -> float:
        """The plain standard error of the score: over splits, or with one split, over test rows. NaN if unknown."""
        scores = self.by_split[np.isfinite(self.by_split)]
        if len(scores) > 1:
            return intervals.between_splits(scores).size
        return self.estimate.errors[0].size if self.estimate else math.nan

    def interval(self) -> Interval | None:
        """Give the 95% interval of the score, within the metric's bounds."""
        if self.estimate is None:
            return None
        value, low, high = self.estimate.interval()
        return Interval(value, max(low, self.metric.bounds[0]), min(high, self.metric.bounds[1]))


def corrected_t(by_split: np.ndarray, test_share: float) -> Estimate | None:
    """Nadeau and Bengio's standard error of a mean over splits whose training rows overlap."""
    values = by_split[np.isfinite(by_split)]
    if len(values) < 2:
        return None
    size = math.sqrt(values.var(ddof=1) * (1 / len(values) + test_share / (1 - test_share)))
    mean = float(values.mean())
    return Estimate(mean, mean, (StandardError(size, len(values) - 1),))


def _bootstrapped(by_split: np.ndarray, resampled: np.ndarray) -> Estimate | None:
    values, resampled = by_split[np.isfinite(by_split)], resampled[np.isfinite(resampled)]
    if len(resampled) < _RESAMPLES / 2 or not len(values):
        return None
    errors = [StandardError(float(resampled.std(ddof=1)), len(resampled) - 1)]
    if len(values) > 1:
        errors.append(intervals.between_splits(values))
    mean = float(values.mean())
    return Estimate(mean, mean, tuple(errors))


def paired_gap(first: Performance, second: Performance) -> Estimate | None:
    """The first loss minus the second, on the same test rows. None if nothing stored measures its error."""
    if first.evidence and second.evidence and first.evidence.by_split.shape == second.evidence.by_split.shape:
        sides = first.evidence.times(first.slope), second.evidence.times(second.slope)
        offset = (first.metric.ideal or 0) * (second.slope - first.slope)
        return intervals.paired_estimate(*sides, redrawn=first.test_share is None).shifted(offset)
    gaps = first.split_losses - second.split_losses
    if share := first.test_share or second.test_share:
        return corrected_t(gaps, share)
    if first.bootstrap is None or second.bootstrap is None:
        return None
    return _bootstrapped(gaps, first.slope * first.bootstrap - second.slope * second.bootstrap)


def unpaired_gap(first: Performance, second: Performance) -> Estimate | None:
    """The first loss minus the second, where their test rows differ."""
    if first.estimate is None or second.estimate is None:
        return None
    gap = first.loss - second.loss
    return Estimate(gap, gap, first.estimate.errors + second.estimate.errors)


class Contrast(NamedTuple):
    """Test rows say nothing of the luck of the training rows, so over resampled splits the corrected t must agree."""

    gap: Interval  # the first loss minus the second
    p_paired: float
    p_over_splits: float  # zero where the splits are not resamples

    @property
    def p_value(self) -> float:
        return max(self.p_paired, self.p_over_splits)

    def is_clear(self, corrected_alpha: float) -> bool:
        return self.p_paired < corrected_alpha and self.p_over_splits < ALPHA


def is_tie(first: Performance, second: Performance) -> bool:
    return abs(first.loss - second.loss) <= _ROUNDING * abs(first.loss)


def is_close(best: Performance, gap: Contrast | None) -> bool:
    """Say whether a method is within one standard error of the best, and not found worse by a paired test.

    The test alone would pass any gap when the splits are few, or when the method's own scores are erratic.
    """
    return gap is not None and gap.gap.estimate <= best.standard_error < math.inf and gap.p_paired >= ALPHA


def contrast(first: Performance, second: Performance) -> Contrast | None:
    gap = paired_gap(first, second)
    if gap is None:
        return None
    share = first.test_share or second.test_share
    over_splits = corrected_t(first.split_losses - second.split_losses, share) if share else None
    p_paired = 1.0 if is_tie(first, second) else gap.p_value()
    return Contrast(gap.interval(), p_paired, over_splits.p_value() if over_splits else 0.0)
