"""Intervals for a score, or a difference of two, from the predictions on each test row."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from esl11bench.harness.stats.metrics import Metric, Predictions

TestedRows = Sequence[tuple[np.ndarray, Predictions]]  # for each split, its test rows and what was predicted there


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class StandardError(NamedTuple):
    size: float
    degrees: float  # of freedom


class Estimate(NamedTuple):
    """A value, with independent sources of error about `centre`, which differs from it only for counts."""

    value: float
    centre: float
    errors: tuple[StandardError, ...]

    def _half_width(self, tail: float) -> float:
        return math.hypot(*(stdtrit(error.degrees, tail) * error.size for error in self.errors))

    def interval(self, level: float = 0.95) -> Interval:
        half = self._half_width((1 - level) / 2)
        return Interval(self.value, min(self.centre - half, self.value), max(self.centre + half, self.value))

    def p_value(self) -> float:
        """Two-sided, against zero: one minus the level at which the interval first reaches it."""
        if self.value * self.centre <= 0:
            return 1.0
        errors = [error for error in self.errors if error.size > 0]
        if not errors:
            return 0.0
        if len(errors) == 1:
            return 2 * float(stdtr(errors[0].degrees, -abs(self.centre) / errors[0].size))
        low, high = 1e-16, 0.5
        for _ in range(40):
            middle = math.sqrt(low * high)
            if self._half_width(middle) > abs(self.centre):
                low = middle
            else:
                high = middle
        return 2 * high

    def shifted(self, by: float) -> "Estimate":
        return Estimate(self.value + by, self.centre + by, self.errors)


class Evidence(NamedTuple):
    """One method's mean score over the splits of one set, shared out among the rows that were tested."""

    terms: np.ndarray
    weights: np.ndarray  # what a row adds to the score if it is always wrong
    strata: np.ndarray
    by_split: np.ndarray

    def times(self, factor: float) -> "Evidence":
        return self._replace(terms=factor * self.terms, by_split=factor * self.by_split)


def _linearised(metric: Metric, p: Predictions, terms: np.ndarray) -> np.ndarray:
    """A weighted mean is a ratio: a row moves it by its weight times its distance from the mean. The sum is kept."""
    if p.weights is None:
        return terms
    strata = np.unique(p.truth, return_inverse=True)[1] if metric.by_class else np.zeros(len(terms), int)
    sums, totals = np.bincount(strata, terms)[strata], np.bincount(strata, p.weights)[strata]
    return terms - sums * p.weights / np.where(totals > 0, totals, 1) + sums / np.bincount(strata)[strata]


def _if_all_wrong(metric: Metric, p: Predictions) -> np.ndarray:
    terms = metric.terms(Predictions(p.truth, p.truth + 1))
    assert terms is not None
    return terms


def gather(metric: Metric, splits: TestedRows, groups: np.ndarray | None = None) -> Evidence | None:
    """A row tested often, or a group of rows, counts once. None if the metric gives no terms."""
    all_rows, predictions, all_terms = [], [], []
    for rows, p in splits:
        terms = metric.terms(p)
        if terms is not None:
            all_rows.append(rows)
            predictions.append(p)
            all_terms.append(_linearised(metric, p, terms))
    if not all_terms:
        return None
    rows = np.concatenate(all_rows)
    _, first, units = np.unique(rows if groups is None else groups[rows], return_index=True, return_inverse=True)
    by_unit = np.bincount(units, np.concatenate(all_terms)) / len(all_terms)
    weights, strata = np.zeros(len(first)), np.zeros(len(first), int)
    if metric.counts_mistakes:
        weights = np.bincount(units, np.concatenate([_if_all_wrong(metric, p) for p in predictions])) / len(all_terms)
    if metric.by_class and groups is None:
        strata = np.unique(np.concatenate([p.truth for p in predictions])[first], return_inverse=True)[1]
    return Evidence(by_unit, weights, strata, np.array([terms.sum() for terms in all_terms]))


def between_splits(by_split: np.ndarray) -> StandardError:
    """Of the mean over splits that are fresh draws or starts."""
    return StandardError(float(by_split.std(ddof=1)) / math.sqrt(len(by_split)), len(by_split) - 1)


def _estimate(evidence: Evidence, lowest: int, extra: float, redrawn: bool) -> Estimate:
    """For a t interval. A count of mistakes first gains `extra` rows at each extreme, `lowest` and 1.

    That is the adjustment of Agresti and Coull, or for pairs of Bonett and Price. Without it, no mistakes
    or no disagreements would give an interval of no width.
    """
    terms, weights, strata, by_split = evidence
    value, counts = float(terms.sum()), np.bincount(strata)
    if len(terms) < 2:
        return Estimate(value, value, (StandardError(np.inf, 1),))
    unit = np.bincount(strata, weights) / counts
    extra = extra / len(counts) if weights.any() else 0.0
    sizes = counts + 2 * extra
    means = (np.bincount(strata, terms) + extra * (lowest + 1) * unit) / sizes
    squares = np.bincount(strata, np.square(terms - means[strata]))
    squares += extra * (np.square(lowest * unit - means) + np.square(unit - means))
    variance = float((counts**2 * squares / sizes / np.maximum(sizes - 1, 1)).sum())
    errors = [StandardError(math.sqrt(variance), max(len(terms) - len(counts), 1))]
    if redrawn and len(by_split) > 1:
        errors.append(between_splits(by_split))
    return Estimate(value, float(counts @ means), tuple(errors))


def score_estimate(evidence: Evidence, *, redrawn: bool = False) -> Estimate:
    """`redrawn` adds the variation between splits that are fresh draws or starts."""
    return _estimate(evidence, 0, 2.0, redrawn)


def paired_estimate(first: Evidence, second: Evidence, *, redrawn: bool = False) -> Estimate:
    """Of the first score minus the second, on the same rows."""
    gaps = first._replace(terms=first.terms - second.terms, by_split=first.by_split - second.by_split)
    return _estimate(gaps, -1, 1.0, redrawn)
