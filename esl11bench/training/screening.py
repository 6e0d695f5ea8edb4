"""Scoring features one at a time, and judging how far down a ranking is worth keeping."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, stats
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils.multiclass import type_of_target

from esl11bench.aliases import Matrix
from esl11bench.network import Dense, Network
from esl11bench.training.magnitudes import in_moderate_units
from esl11bench.training.scaling import fit_scaler

_PROXY_ROWS = 800
_LINEAR_RIDGE = 1.0
_GAUSSIAN_RIDGE = 0.3
_LADDER_STEP = 1.4
_COLUMNS_AT_ONCE = 512
_FEW_VALUES = 10  # of a target, which are tested as classes at little loss even if they are amounts
_TYPING_ROWS = 4000


class _Variation(NamedTuple):
    """Of each column: its mean, its sum of squares about that, and the part that the target explains."""

    mean: np.ndarray
    total: np.ndarray
    explained: np.ndarray


def _sparse_variation(X: Matrix, basis: np.ndarray) -> _Variation:
    n_rows = X.shape[0]
    columns = sparse.csc_array(X, dtype=float, copy=True)
    columns.sum_duplicates()
    mean = columns.sum(0) / n_rows
    n_stored = np.diff(columns.indptr)
    gaps = sparse.csc_array((columns.data - mean.repeat(n_stored), columns.indices, columns.indptr), X.shape)
    total = gaps.power(2).sum(0) + (n_rows - n_stored) * mean**2
    explained = np.square(columns.T @ basis - np.outer(mean, basis.sum(0))).sum(1)
    return _Variation(mean, total, explained)


def _dense_variation(X: np.ndarray, basis: np.ndarray) -> _Variation:
    mean, total, explained = np.empty((3, X.shape[1]))
    for first in range(0, X.shape[1], _COLUMNS_AT_ONCE):
        some = slice(first, first + _COLUMNS_AT_ONCE)
        mean[some] = X[:, some].mean(0, dtype=float)
        gaps = X[:, some] - mean[some]
        total[some] = np.square(gaps).sum(0)
        explained[some] = np.square(gaps.T @ basis).sum(1)
    return _Variation(mean, total, explained)


def f_statistics(X: Matrix, y: np.ndarray, is_regression: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's F statistic and p-value. With two classes, F is the square of Student's t."""
    n_rows = len(y)
    if is_regression:
        targets = (y - y.mean())[:, None]
        freedom_between = 1
    else:
        targets = (y[:, None] == np.unique(y)).astype(float)
        freedom_between = max(targets.shape[1] - 1, 1)
    freedom_within = max(n_rows - freedom_between - 1, 1)
    basis = targets / (np.linalg.norm(targets, axis=0) + 1e-300)
    mean, total, explained = _sparse_variation(X, basis) if sparse.issparse(X) else _dense_variation(X, basis)
    varies = total > n_rows * (1e-13 * mean) ** 2
    share = np.divide(explained, total, out=np.zeros_like(total), where=varies).clip(0, 1 - 1e-15)
    scores = share / freedom_between / ((1 - share) / freedom_within)
    return scores, stats.f.sf(scores, freedom_between, freedom_within)


def is_quantity(X: Matrix, y: np.ndarray) -> bool:
    """Whether a target holds amounts, such as prices or counts, rather than classes.

    Whole numbers may be either. Where many of them each occur several times, the inputs decide: they are amounts
    unless some column is explained better by a mean for each value than any is by a straight line, in terms of AIC.
    """
    if y.dtype.kind not in "iuf":
        return type_of_target(y, raise_unknown=True) == "continuous"
    if (y % 1).any():
        return True
    rows = np.random.default_rng(0).permutation(len(y))[:_TYPING_ROWS]
    n_rows, n_values = len(rows), len(np.unique(y[rows]))
    if n_values > max(n_rows / 2, 3):
        return True
    if n_values <= _FEW_VALUES:
        return False
    sample = in_moderate_units(X[rows])
    amounts = y[rows] / np.abs(y[rows]).max()

    def gain_in_aic(is_regression: bool, freedom: int) -> float:
        best = f_statistics(sample, amounts, is_regression)[0].max()
        return n_rows * np.log1p(best * freedom / (n_rows - freedom - 1)) - 2 * freedom

    return bool(gain_in_aic(True, 1) > gain_in_aic(False, n_values - 1))


def best_first(scores: np.ndarray) -> np.ndarray:
    """The columns from the highest score down. Rounding keeps ties in order, whether X was sparse or dense."""
    return np.argsort(-scores.astype(np.float32), kind="stable")


def _skill(truth: np.ndarray, predicted: np.ndarray, is_regression: bool) -> float:
    """Minus the squared error, or the mean over classes of the area under the ROC curve."""
    if is_regression:
        return -float(np.mean((truth - predicted) ** 2))
    members = truth > 0
    n_members = members.sum(0)
    n_pairs = n_members * (len(truth) - n_members)
    wins = np.sum(stats.rankdata(predicted, axis=0), axis=0, where=members) - n_members * (n_members + 1) / 2
    areas = np.divide(wins, n_pairs, out=np.full(len(wins), 0.5), where=n_pairs > 0)
    return float(areas.mean())


def _proxy_skills(X: Matrix, targets: np.ndarray, n_train: int, counts: np.ndarray, is_regression: bool) -> np.ndarray:
    """Held-out skill of linear and Gaussian kernel ridge on the first columns, shaped (count, proxy)."""
    scaler = fit_scaler(X[:n_train], Network(X.shape[1], [Dense(1)]), "auto", reshape=not is_regression)
    scaled = scaler(X).dense().astype(float).clip(-10, 10)
    centre = targets[:n_train].mean(0)
    products = np.zeros((len(scaled), n_train))
    skills = []
    for low, high in zip([0, *counts], counts, strict=False):
        products += scaled[:, low:high] @ scaled[:n_train, low:high].T
        lengths = np.square(scaled[:, :high]).sum(1)
        typical = lengths[:n_train].mean() + 1e-12
        gaussian = np.exp((2 * products - lengths[:, None] - lengths[:n_train]) / typical)
        for kernel, ridge in (products / typical, _LINEAR_RIDGE), (gaussian, _GAUSSIAN_RIDGE):
            system = kernel[:n_train] + ridge * np.eye(n_train)
            weights = linalg.cho_solve(linalg.cho_factor(system), targets[:n_train] - centre)
            skills.append(_skill(targets[n_train:], kernel[n_train:] @ weights + centre, is_regression))
    return np.reshape(skills, (len(counts), -1))


def _ladder(most: int) -> np.ndarray:
    """Counts from about 1 to `most`, evenly spaced on a log scale."""
    rungs = np.arange(1 + np.log(most) / np.log(_LADDER_STEP))
    counts = np.unique(np.rint(most / _LADDER_STEP**rungs).astype(int))
    return counts[counts > 0]


def _folds(
    y: np.ndarray, n_folds: int, is_regression: bool, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    seed = rng.integers(2**31)
    if is_regression:
        return list(KFold(n_folds, shuffle=True, random_state=seed).split(y))
    # Classes too small for the folds are spread along with the largest.
    class_sizes = np.bincount(y)
    strata = np.where(class_sizes[y] < n_folds, class_sizes.argmax(), y)
    return list(StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(y, strata))


def choose_count(
    X: Matrix,
    y: np.ndarray,
    score: Callable[[Matrix, np.ndarray], np.ndarray],
    *,
    most: int,
    n_folds: int,
    is_regression: bool,
    generous: bool,
    rng: np.random.Generator,
) -> int:
    """Cross-validate a ladder of counts, scoring the features afresh in each fold.

    Cheap proxies stand in for the methods to come, and favour none of them. `generous` takes the largest
    count within a standard error of the best, in place of the best.
    """
    if is_regression:
        targets = y[:, None]
        n_folds = min(n_folds, len(y) // 2)
    else:
        targets = np.eye(y.max() + 1)[y]
        second_largest_class = np.sort(np.bincount(y))[-2]
        n_folds = min(n_folds, second_largest_class)
    if n_folds < 2 or most == 1:
        return most

    counts = _ladder(most)
    by_fold = []
    for train, test in _folds(y, n_folds, is_regression, rng):
        columns = best_first(score(X[train], y[train]))[:most]
        train = rng.permutation(train)[:_PROXY_ROWS]
        test = rng.permutation(test)[:_PROXY_ROWS]
        rows = np.concatenate([train, test])
        by_fold.append(_proxy_skills(X[rows][:, columns], targets[rows], len(train), counts, is_regression))
    by_proxy = np.array(by_fold)
    better_proxy = by_proxy.mean(0).argmax(1)
    skills = by_proxy[:, np.arange(len(counts)), better_proxy]  # (fold, count)
    best = skills.mean(0).argmax()
    if generous:
        shortfalls = skills[:, [best]] - skills
        standard_errors = shortfalls.std(0, ddof=1) / np.sqrt(n_folds)
        best = np.flatnonzero(shortfalls.mean(0) <= standard_errors + 1e-12)[-1]
    return int(counts[best])
