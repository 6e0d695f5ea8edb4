"""Ranks over data sets, and the tests of whether they differ.

Losses are shaped (data set, method). Lower is better, and NaN marks a method that failed.
"""

import math
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

ALPHA = 0.05
_TIE = 1e-10  # of the values' size: far above rounding, far below one test row's worth
_PERMUTATIONS = 19_999


def tied_ranks(values: np.ndarray, scale: np.ndarray | None = None) -> np.ndarray:
    """Mean ranks from 1, with NaN last. Values tie if they differ by rounding, relative to `scale`."""
    order = np.argsort(values)
    ordered, sizes = values[order], np.abs(values if scale is None else scale)[order]
    with np.errstate(invalid="ignore"):
        same = np.diff(ordered) <= _TIE * np.minimum(np.maximum(sizes[1:], sizes[:-1]), np.finfo(float).max)
    same |= np.isnan(ordered[:-1]) | (ordered[1:] == ordered[:-1])
    levels = np.cumsum(np.r_[0, ~same])
    counts = np.bincount(levels)
    ranks = np.empty(len(values))
    ranks[order] = (counts.cumsum() - (counts - 1) / 2)[levels]
    return ranks


def rank_rows(losses: np.ndarray) -> np.ndarray:
    return np.array([tied_ranks(row) for row in losses]).reshape(losses.shape)


class Friedman(NamedTuple):
    statistic: float
    p_value: float
    testable: bool  # whether any outcome on this many sets could be significant


def friedman(ranks: np.ndarray) -> Friedman:
    """Friedman's statistic, against ranks shuffled within each set. Its chi-square is too cautious on few sets."""
    n_sets, n_methods = ranks.shape
    testable = n_methods > 1 and (n_sets - 1) * math.lgamma(n_methods + 1) > -math.log(ALPHA)
    centred = ranks - (n_methods + 1) / 2
    if not centred.any():
        return Friedman(0.0, 1.0, testable)
    rng, totals = np.random.default_rng(0), np.zeros((_PERMUTATIONS, n_methods))
    for row in sorted(np.sort(centred).tolist()):  # sorted, so that the order of sets and methods is moot
        totals += rng.permuted(np.broadcast_to(row, totals.shape), axis=1)
    observed = np.square(centred.sum(0)).sum()
    p_value = (1 + np.count_nonzero(np.square(totals).sum(1) >= observed)) / (1 + _PERMUTATIONS)
    return Friedman(float((n_methods - 1) * observed / np.square(centred).sum()), float(p_value), testable)


@cache
def _range_quantile(n_values: int) -> float:
    """The size that the range of so many standard normals exceeds with chance ALPHA.

    SciPy has it as `studentized_range`, in a module that takes longer to import than the rest of a report's statistics.
    """
    least, spacing = np.linspace(-10, 10, 1001, retstep=True)
    density = n_values * np.exp(-np.square(least) / 2) / math.sqrt(2 * math.pi)
    low, high = 0.0, 20.0
    for _ in range(50):
        size = (low + high) / 2
        chance_within = spacing * density @ (ndtr(least + size) - ndtr(least)) ** (n_values - 1)
        low, high = (size, high) if chance_within < 1 - ALPHA else (low, size)
    return high


def critical_difference(n_sets: int, n_methods: int) -> float:
    """Give the gap in mean rank that Nemenyi's test calls significant."""
    return _range_quantile(n_methods) * math.sqrt(n_methods * (n_methods + 1) / (12 * n_sets))


def sets_for_nemenyi(n_methods: int) -> int:
    """The fewest sets on which a method that is always first differs from one that is always last."""
    return math.floor((critical_difference(1, n_methods) / (n_methods - 1)) ** 2) + 1


def nemenyi_groups(mean_ranks: np.ndarray, difference: float) -> list[tuple[float, float]]:
    """The widest spans of mean rank within which the test separates nothing."""
    spans: list[tuple[float, float]] = []
    for low in np.sort(mean_ranks):
        near = mean_ranks[(mean_ranks >= low) & (mean_ranks - low < difference)]
        if len(near) > 1 and (not spans or near.max() > spans[-1][1]):
            spans.append((float(low), float(near.max())))
    return spans


def differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """First minus second, where a failure loses by more than any score can, and rounding is no difference."""
    with np.errstate(invalid="ignore"):
        gaps = np.where(np.isnan(first), np.inf, first) - np.where(np.isnan(second), np.inf, second)
    gaps[np.isnan(gaps) | (np.isfinite(gaps) & (np.abs(gaps) <= _TIE * np.abs(first)))] = 0
    return gaps


def signed_ranks(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The ranks of the gaps' sizes, positive where the first has the greater loss. Zero gaps are dropped."""
    gaps = differences(first, second)
    differ = gaps != 0
    if not differ.any():
        return np.zeros(0)
    scale = np.where(np.isfinite(gaps), np.fmax(np.abs(first), np.abs(second)), 0)
    return np.sign(gaps[differ]) * tied_ranks(np.abs(gaps[differ]), scale[differ])


def wilcoxon(first: np.ndarray, second: np.ndarray) -> float:
    """The exact two-sided p-value of the signed-rank test, ties included."""
    doubled = np.rint(2 * signed_ranks(first, second)).astype(int)  # a tied rank may end in a half
    total = np.abs(doubled).sum()
    chances = np.zeros(total + 1)
    chances[0] = 1
    for rank in np.abs(doubled):
        chances[rank:] += chances[:-rank]
        chances /= 2
    positive = doubled[doubled > 0].sum()
    return min(1.0, 2 * float(chances[: min(positive, total - positive) + 1].sum()))


def holm(p_values: np.ndarray) -> np.ndarray:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def wilcoxon_holm(losses: np.ndarray) -> dict[tuple[int, int], float]:
    pairs = list(combinations(range(losses.shape[1]), 2))
    raw = np.array([wilcoxon(losses[:, first], losses[:, second]) for first, second in pairs])
    return dict(zip(pairs, holm(raw).tolist(), strict=True))


def sets_for_wilcoxon(n_comparisons: int) -> int:
    """The fewest sets on which winning every one survives Holm's correction."""
    return math.floor(math.log2(2 * n_comparisons / ALPHA)) + 1


def sets_for_wilcoxon_holm(n_methods: int) -> int:
    return sets_for_wilcoxon(math.comb(n_methods, 2))


def leave_one_out(ranks: np.ndarray) -> np.ndarray:
    """Mean ranks without each set in turn."""
    return (ranks.sum(0) - ranks) / (len(ranks) - 1)


def normalised_scores(losses: np.ndarray) -> np.ndarray:
    """On each set, 1 for the best method and 0 for the worst or a failure, so that sets weigh alike."""
    scores = np.zeros(losses.shape)
    for row, scaled in zip(losses, scores, strict=True):
        ran = np.isfinite(row)
        if not ran.any():
            continue
        best, worst = row[ran].min(), row[ran].max()
        all_tie = worst - best <= _TIE * abs(best)
        scaled[ran] = 1 if all_tie else (worst - row[ran]) / (worst - best)
    return scores


def pareto_front(seconds: np.ndarray, losses: np.ndarray) -> list[int]:
    """Find the points that no other is both as fast and as good as, fastest first."""
    by_time = np.lexsort([losses, seconds])
    best_before = np.minimum.accumulate(np.r_[np.inf, losses[by_time][:-1]])
    return by_time[losses[by_time] < best_before].tolist()
