"""Steps in single inputs, as extra inputs with which a smooth net can make a threshold.

Small decision trees propose them. Each rises over the range in which the data leave its threshold, so it is sharp
only where the truth is. The prior then decides how much each is used.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, xlogy

from esl11bench.pickling import stored

MOST_STEPS = 32
N_TREES = 5
LEAD_OVER_LINE = 2.0  # in log likelihood. Where a line does as well, a step could only fit the noise that placed it
_INPUT_SHARE = 0.5
_SHARP_SHARE = 0.005  # of the rows, within the rise
_RISE = 0.1, 0.9  # the quantiles of the threshold between which a step rises
_LEAST_VARIANCE_SHARE = 1e-3  # of a node's variance; a side with equal targets has a finite likelihood


@stored("steps")
@dataclass(frozen=True)
class Steps:
    columns: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    means: np.ndarray  # over the training rows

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
    least_variance = _LEAST_VARIANCE_SHARE * below[-1, 2] / below[-1, 0]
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
    start, end = np.interp(_RISE, running, np.append(x[cuts], x[-1]))
    return gains.max() + math.log(odds.mean()), start, end


def _smooth_gain(x: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int) -> float:
    """What the log likelihood gains by a straight line in x: least squares, or a linear discriminant."""
    total = weights.sum()
    x = x - np.average(x, weights=weights)
    x = x / np.sqrt(np.average(x**2, weights=weights))
    if not n_classes:
        y = y - np.average(y, weights=weights)
        explained = np.average(x * y, weights=weights) ** 2 / np.average(y**2, weights=weights)
        return -total / 2 * math.log((1 - explained + _LEAST_VARIANCE_SHARE) / (1 + _LEAST_VARIANCE_SHARE))
    _, y = np.unique(y, return_inverse=True)
    counts = np.bincount(y, weights)
    means = np.bincount(y, weights * x) / counts
    variance = max(np.average((x - means[y]) ** 2, weights=weights), _LEAST_VARIANCE_SHARE)
    log_odds = np.log(counts) - (x[:, None] - means) ** 2 / (2 * variance)
    return float(weights @ log_softmax(log_odds, axis=1)[np.arange(len(y)), y] - _class_fits(counts))


class _Step(NamedTuple):
    column: int
    start: float
    end: float

    def overlaps(self, other: "_Step") -> bool:
        return self.column == other.column and self.start < other.end and other.start < self.end

    def is_sharp(self, X: np.ndarray) -> bool:
        x = X[:, self.column]
        return bool(np.mean((self.start < x) & (x < self.end)) < _SHARP_SHARE)


def _proposals(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int, input_share: float, seed: int
) -> list[_Step]:
    """Those splits of one tree that are real. Each split is chosen among that share of the inputs."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # slow to load, and serving needs neither

    # A column of two values is a step already.
    can_step = ((X.min(0) < X) & (X.max(0) > X)).any(0)
    if not can_step.any():
        return []
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    criterion = "entropy" if n_classes else "squared_error"
    tree = kind(criterion=criterion, max_leaf_nodes=MOST_STEPS + 1, max_features=input_share, random_state=seed)
    rows_of_nodes = tree.fit(X, y, sample_weight=weights).decision_path(X).T.tocsr()
    found = []
    for node in np.flatnonzero(tree.tree_.feature >= 0):
        column = tree.tree_.feature[node]
        if not can_step[column]:
            continue
        rows = rows_of_nodes.indices[rows_of_nodes.indptr[node] : rows_of_nodes.indptr[node + 1]]
        if np.ptp(y[rows]) == 0:  # the tree's rounding made the split
            continue
        in_node = X[rows, column].astype(float), y[rows], weights[rows], n_classes
        evidence, start, end = _rise(*in_node)
        # Occam's razor: it must pay for the choice of its node and column, and for one more parameter.
        is_real = evidence > math.log(MOST_STEPS * X.shape[1]) + math.log(len(rows)) / 2
        if is_real and evidence > _smooth_gain(*in_node) + LEAD_OVER_LINE:
            found.append(_Step(column, start, end))
    return found


def find_steps(X: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int) -> Steps:
    """`y` holds class codes, or numbers if `n_classes` is zero."""
    found = _proposals(X, y, weights, n_classes, 1.0, 0)
    # A greedy tree can misplace a true threshold. Others meet it among other rows, and the net can then choose.
    if any(step.is_sharp(X) for step in found):
        for seed in range(1, N_TREES):
            found += [step for step in _proposals(X, y, weights, n_classes, _INPUT_SHARE, seed) if step.is_sharp(X)]

    kept: list[_Step] = []
    for step in sorted(found, key=lambda step: step.end - step.start):
        if len(kept) < MOST_STEPS and not any(map(step.overlaps, kept)):
            kept.append(step)
    columns, starts, ends = np.reshape(kept, (-1, 3)).T
    uncentred = Steps(columns.astype(int), starts, ends, np.zeros(len(kept)))
    return Steps(uncentred.columns, starts, ends, uncentred(X).mean(0, dtype=float) / 2)
