"""Thresholds in single inputs, as further columns with which a smooth net can make a jump.

Small decision trees propose them. Each rises over the range in which the data leave its place in doubt, so it is
sharp only where the truth is. The prior then decides how much each is used.
"""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, xlogy

from esl11bench.bayes.priors import GroupPrior
from esl11bench.bayes.terms.base import Basis, BasisTerm, Labels
from esl11bench.pickling import stored


class ThresholdSearch(NamedTuple):
    most_thresholds: int = 32  # each is one more input to every gradient
    n_trees: int = 5  # a greedy tree can misplace a true threshold, which others meet among other rows
    input_share: float = 0.5  # among which each split of those others is chosen, so that they differ
    lead_over_line: float = 2.0  # in log likelihood. Where a line does as well, a threshold could only fit noise
    sharp_share: float = 0.005  # a threshold is sharp if it rises over fewer of the rows
    rise: tuple[float, float] = 0.1, 0.9  # the quantiles of its place between which it rises
    least_variance_share: float = 1e-3  # of a node's variance, so that a side of equal targets has a finite likelihood


SEARCH = ThresholdSearch()


@stored("steps")
@dataclass(frozen=True)
class Thresholds(Basis):
    columns: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    means: np.ndarray  # over the training rows

    @property
    def sources(self) -> np.ndarray:
        return self.columns

    @property
    def relevance_labels(self) -> np.ndarray:
        return np.arange(len(self.columns))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        risen = ((X[:, self.columns] - self.starts) / (self.ends - self.starts)).clip(0, 1)
        return (2 * (risen - self.means)).astype(np.float32)


def _class_fits(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(-1)
    return xlogy(counts, counts).sum(-1) - xlogy(totals, totals)


def _gaussian_fits(moments: np.ndarray, least_variance: float) -> np.ndarray:
    """Of pooled variance, given the weight, sum and sum of squares of (side, threshold)."""
    weight, total, squares = np.moveaxis(moments, -1, 0)
    residuals = (squares - total**2 / weight).sum(0)
    return -weight.sum(0) / 2 * np.log(residuals / weight.sum(0) + least_variance)


def _gains(y: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """What the log likelihood gains by a cut after each of the sorted rows but the last."""
    if n_classes:
        below = np.cumsum(np.eye(n_classes)[y] * weights[:, None], axis=0)
        above = (below[-1] - below[:-1]).clip(0)
        return _class_fits(below[:-1]) + _class_fits(above) - _class_fits(below[-1])
    y = y - np.average(y, weights=weights)
    terms = np.column_stack([weights, weights * y, weights * y**2])
    below = np.cumsum(terms, axis=0)
    above = np.cumsum(terms[::-1], axis=0)[::-1]
    least_variance = SEARCH.least_variance_share * below[-1, 2] / below[-1, 0]
    whole = _gaussian_fits(below[None, -1:], least_variance)
    return _gaussian_fits(np.array([below[:-1], above[1:]]), least_variance) - whole


def _rise(x: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int) -> tuple[float, float, float]:
    """The log of the evidence for a threshold anywhere among the values of x, and the range where it likely lies."""
    order = np.argsort(x, kind="stable")
    x = x[order]
    cuts = np.flatnonzero(np.diff(x) > 0)
    gains = _gains(y[order], weights[order], n_classes)[cuts]
    odds = np.exp(gains - gains.max())
    running = np.concatenate([[0], np.cumsum(odds)]) / odds.sum()
    start, end = np.interp(SEARCH.rise, running, np.append(x[cuts], x[-1]))
    return gains.max() + math.log(odds.mean()), start, end


def _smooth_gain(x: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int) -> float:
    """What the log likelihood gains by a straight line in x: least squares, or a linear discriminant."""
    total = weights.sum()
    x = x - np.average(x, weights=weights)
    x = x / np.sqrt(np.average(x**2, weights=weights))
    if not n_classes:
        y = y - np.average(y, weights=weights)
        explained = np.average(x * y, weights=weights) ** 2 / np.average(y**2, weights=weights)
        return -total / 2 * math.log((1 - explained + SEARCH.least_variance_share) / (1 + SEARCH.least_variance_share))
    _, y = np.unique(y, return_inverse=True)
    counts = np.bincount(y, weights)
    means = np.bincount(y, weights * x) / counts
    variance = max(np.average((x - means[y]) ** 2, weights=weights), SEARCH.least_variance_share)
    log_odds = np.log(counts) - (x[:, None] - means) ** 2 / (2 * variance)
    return float(weights @ log_softmax(log_odds, axis=1)[np.arange(len(y)), y] - _class_fits(counts))


class _Threshold(NamedTuple):
    column: int
    start: float
    end: float

    def overlaps(self, other: "_Threshold") -> bool:
        return self.column == other.column and self.start < other.end and other.start < self.end

    def is_sharp(self, X: np.ndarray) -> bool:
        x = X[:, self.column]
        return bool(np.mean((self.start < x) & (x < self.end)) < SEARCH.sharp_share)


def _proposals(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int, input_share: float, seed: int
) -> list[_Threshold]:
    """Those splits of one tree that are real. Each split is chosen among that share of the inputs."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # slow to load, and serving needs neither

    # A column of two values is a threshold already.
    can_cut = ((X.min(0) < X) & (X.max(0) > X)).any(0)
    if not can_cut.any():
        return []
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    criterion = "entropy" if n_classes else "squared_error"
    tree = kind(
        criterion=criterion, max_leaf_nodes=SEARCH.most_thresholds + 1, max_features=input_share, random_state=seed
    )
    rows_of_nodes = tree.fit(X, y, sample_weight=weights).decision_path(X).T.tocsr()
    found = []
    for node in np.flatnonzero(tree.tree_.feature >= 0):
        column = tree.tree_.feature[node]
        if not can_cut[column]:
            continue
        rows = rows_of_nodes.indices[rows_of_nodes.indptr[node] : rows_of_nodes.indptr[node + 1]]
        if np.ptp(y[rows]) == 0:  # the tree's rounding made the split
            continue
        in_node = X[rows, column].astype(float), y[rows], weights[rows], n_classes
        evidence, start, end = _rise(*in_node)
        # Occam's razor: it must pay for the choice of its node and column, and for one more parameter.
        is_real = evidence > math.log(SEARCH.most_thresholds * X.shape[1]) + math.log(len(rows)) / 2
        if is_real and evidence > _smooth_gain(*in_node) + SEARCH.lead_over_line:
            found.append(_Threshold(column, start, end))
    return found


def find_thresholds(X: np.ndarray, labels: Labels, deadline: float = math.inf) -> Thresholds:
    found = _proposals(X, *labels, 1.0, 0)
    if any(threshold.is_sharp(X) for threshold in found):
        for seed in range(1, SEARCH.n_trees):
            if time.perf_counter() < deadline:
                found += [other for other in _proposals(X, *labels, SEARCH.input_share, seed) if other.is_sharp(X)]

    kept: list[_Threshold] = []
    for threshold in sorted(found, key=lambda threshold: threshold.end - threshold.start):
        if len(kept) < SEARCH.most_thresholds and not any(map(threshold.overlaps, kept)):
            kept.append(threshold)
    columns, starts, ends = np.reshape(kept, (-1, 3)).T
    uncentred = Thresholds(columns.astype(int), starts, ends, np.zeros(len(kept)))
    return Thresholds(uncentred.columns, starts, ends, uncentred(X).mean(0, dtype=float) / 2)


@dataclass(frozen=True)
class ThresholdTerm(BasisTerm):
    prior: GroupPrior
    name = "thresholds"

    def find_basis(self, X: np.ndarray, earlier: np.ndarray, labels: Labels, deadline: float) -> Thresholds:
        return find_thresholds(X, labels, deadline)
