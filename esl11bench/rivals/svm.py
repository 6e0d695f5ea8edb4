"""Support vector machines with a Gaussian kernel, which choose its width and their cost inside their training rows."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import NamedTuple

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.svm import SVC, SVR
from sklearn.utils.validation import validate_data

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.estimators.mixins import Classifier, TakesSparse
from esl11bench.estimators.settings import with_constructor
from esl11bench.rivals.base import Fold, SelfTuning, TrainingRows
from esl11bench.rivals.calibration import Calibration
from esl11bench.rivals.scaling import Standardiser, TargetScale, column_variances

_MOST_TUNING_ROWS = 6000
_CACHE_MB = 500


class Setting(NamedTuple):
    """A point of the grid, as powers of four."""

    gamma_power: int  # 0 is one over the inputs' total variance
    cost_power: int

    def arguments(self, total_variance: float) -> dict[str, float]:
        return {"gamma": 4.0**self.gamma_power / total_variance, "C": 4.0**self.cost_power, "cache_size": _CACHE_MB}


GRID = [Setting(gamma, cost) for gamma in range(-4, 4) for cost in range(-2, 6)]
_START = Setting(0, 1)
_STEPS = (-1, 0), (1, 0), (0, -1), (0, 1), (-1, 1), (1, -1)  # the last two follow the usual valley


def descend(loss_of: Callable[[Setting], float]) -> Setting:
    """Step to the best neighbour on the grid until none is better by a thousandth."""
    current = _START
    losses = {current: loss_of(current)}
    while True:
        for by_gamma, by_cost in _STEPS:
            neighbour = Setting(current.gamma_power + by_gamma, current.cost_power + by_cost)
            if neighbour in GRID and neighbour not in losses:
                losses[neighbour] = loss_of(neighbour)
        best = min(losses, key=losses.__getitem__)
        if losses[best] >= 0.999 * losses[current]:
            return best
        current = best


@with_constructor
class _Machine(SelfTuning, TakesSparse):
    _: KW_ONLY
    n_folds: int = 5
    random_state: Seed = None

    def _learn_scaling(self, X: Matrix, weights: np.ndarray) -> Matrix:
        self.scaler_ = Standardiser.learn(X[weights > 0])
        X = self.scaler_.apply(X)
        self.total_variance_ = float(column_variances(X[weights > 0]).sum()) or 1.0
        return X

    def _scaled(self, X: MatrixLike) -> Matrix:
        return self.scaler_.apply(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))

    def _folds(self, y: np.ndarray, rows: TrainingRows, stratified: bool) -> list[Fold]:
        """A fit's cost grows faster than the square of its rows, so a large fold trains on evenly spaced ones."""
        folds = rows.folds(y, stratified=stratified, n_folds=self.n_folds, enough_rows=800, seed=self.random_state)
        thinned = []
        for train, held in folds:
            step = 1 + (len(train) - 1) // _MOST_TUNING_ROWS
            if step > 1:
                train = train[np.argsort(y[train], kind="stable")][::step]
            thinned.append((train, held))
        return thinned


class SupportVectorClassifier(Classifier, _Machine):
    """One machine for each pair of classes. Their held-out margins are calibrated, and the setting whose
    probabilities then have the least log loss is refitted to all the rows."""

    def _fit(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float)
        codes = self._learn_classes(y)
        weights = rows.weights
        X = self._learn_scaling(X, weights)
        folds = self._folds(codes, rows, stratified=True)
        calibrations = {_START: Calibration(1.0, np.zeros(len(self.classes_)))}

        def fitted(setting: Setting, subset: np.ndarray) -> SVC:
            machine = SVC(decision_function_shape="ovo", **setting.arguments(self.total_variance_))
            return machine.fit(X[subset], codes[subset], weights[subset])

        def held_out_loss(setting: Setting) -> float:
            margins = np.concatenate([self._margins(fitted(setting, train), X[held]) for train, held in folds])
            subset = np.concatenate([held for _, held in folds])
            calibrations[setting] = Calibration.learn(margins, codes[subset], weights[subset])
            return calibrations[setting].loss

        self.setting_ = descend(held_out_loss) if folds else _START
        self.calibration_ = calibrations[self.setting_]
        self.machine_ = fitted(self.setting_, np.flatnonzero(weights))  # libsvm miscounts a class without weight

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        return self.calibration_.probabilities(self._margins(self.machine_, self._scaled(X)))

    def _margins(self, machine: SVC, X: Matrix) -> np.ndarray:
        """Each class's margin over each other, by row. A class that the machine never saw loses by the full margin."""
        seen = machine.classes_
        by_pair = machine.decision_function(X)
        if len(seen) == 2:
            by_pair = -by_pair[:, None]  # only for two classes does a positive value favour the second
        is_seen = np.isin(np.arange(len(self.classes_)), seen).astype(float)
        margins = np.tile(is_seen[:, None] - is_seen, (X.shape[0], 1, 1))
        first, second = np.triu_indices(len(seen), 1)
        margins[:, seen[first], seen[second]] = by_pair
        margins[:, seen[second], seen[first]] = -by_pair
        return margins


class SupportVectorRegressor(RegressorMixin, _Machine):
    """Errors under a twentieth of the target's standard deviation are free. It gives no predictive distribution."""

    def _fit(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float, y_numeric=True)
        weights = rows.weights
        X = self._learn_scaling(X, weights)
        self.target_scale_ = TargetScale.learn(y, rows.weights)
        y = self.target_scale_.apply(y)
        folds = self._folds(y, rows, stratified=False)

        def fitted(setting: Setting, subset: np.ndarray) -> SVR:
            machine = SVR(epsilon=0.05, tol=0.02, **setting.arguments(self.total_variance_))
            return machine.fit(X[subset], y[subset], weights[subset])

        def held_out_loss(setting: Setting) -> float:
            return sum(
                weights[held] @ (fitted(setting, train).predict(X[held]) - y[held]) ** 2 for train, held in folds
            )

        self.setting_ = descend(held_out_loss) if folds else _START
        self.machine_ = fitted(self.setting_, np.flatnonzero(weights))

    def predict(self, X: MatrixLike) -> np.ndarray:
        return self.target_scale_.restore(self.machine_.predict(self._scaled(X)))
