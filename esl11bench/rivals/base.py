"""What the rivals that tune themselves share."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import check_random_state

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.errors import InputError
from esl11bench.estimators.settings import checked_weights

Fold = tuple[np.ndarray, np.ndarray]  # training rows, held-out rows


class ProbabilisticClassifier(ClassifierMixin, BaseEstimator):
    """Predicts the likeliest class of `predict_proba`."""

    def _learn_classes(self, y: ArrayLike) -> np.ndarray:
        """Set `classes_`, and return y as positions in it."""
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("The training rows hold only one class")
        self.classes_ = classes
        return codes

    def predict(self, X: MatrixLike) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


def unit_mean(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    """Weights that average one where they are not zero, so that their unit cannot change what a penalty means."""
    weights = checked_weights(sample_weight, n_rows)
    weights = weights / weights.max()
    return weights / weights[weights > 0].mean()


def tuning_folds(
    y: np.ndarray,
    weights: np.ndarray,
    groups: ArrayLike | None,
    given: list[Fold] | None,
    *,
    stratified: bool,
    n_folds: int,
    enough_rows: int,
    seed: Seed,
) -> list[Fold]:
    """Folds of the training rows, until `enough_rows` are held out. There are none if the rows cannot be divided.

    A study gives the folds where they must go forward in time. A fold has no row of weight zero, and holds out none
    of a class that it does not train on: no setting could predict that row.
    """
    folds = []
    n_held = 0
    for train, held in _random_folds(y, groups, stratified, n_folds, seed) if given is None else given:
        train, held = train[weights[train] > 0], held[weights[held] > 0]
        if stratified:
            held = held[np.isin(y[held], y[train])]
        if len(held) and len(np.unique(y[train])) > 1 and n_held < enough_rows:
            folds.append((train, held))
            n_held += len(held)
    return folds


def _random_folds(y: np.ndarray, groups: ArrayLike | None, stratified: bool, n_folds: int, seed: Seed) -> list[Fold]:
    if groups is not None:
        return _grouped_folds(y if stratified else np.zeros(len(y)), groups, n_folds, seed)
    kind, most = (StratifiedKFold, np.bincount(y).max()) if stratified else (KFold, len(y))
    if most < 2:
        return []
    with warnings.catch_warnings(action="ignore"):  # of classes that are smaller than the number of folds
        return list(kind(min(n_folds, most), shuffle=True, random_state=seed).split(y, y))


def _grouped_folds(classes: np.ndarray, groups: ArrayLike, n_folds: int, seed: Seed) -> list[Fold]:
    """Deal the groups out in turn, class by class. A group's class is that of its first row."""
    _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((check_random_state(seed).random(len(first_rows)), classes[first_rows]))
    fold_of_row = (order.argsort() % n_folds)[group_of_row]
    return [(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(n_folds)]
