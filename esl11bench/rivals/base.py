"""What the rivals that tune themselves share."""

import warnings
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import check_random_state

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.estimators.settings import unit_mean

Fold = tuple[np.ndarray, np.ndarray]  # training rows, held-out rows


class TrainingRows(NamedTuple):
    """What is known of the training rows beside X and y."""

    weights: np.ndarray  # of mean one
    groups: ArrayLike | None = None
    given_folds: list[Fold] | None = None  # a study gives them where they must go forward in time

    @property
    def uneven_weights(self) -> np.ndarray | None:
        """The weights, or None if they are all equal, which spares a library its code for weights."""
        return None if (self.weights == 1).all() else self.weights

    def folds(self, y: np.ndarray, *, stratified: bool, n_folds: int, enough_rows: int, seed: Seed) -> list[Fold]:
        """Folds to tune on, until `enough_rows` are held out. There are none if the rows cannot be divided.

        A fold has no row of weight zero, and holds out none of a class that it does not train on: no setting could
        predict that row.
        """
        offered = self.given_folds
        if offered is None:
            offered = _random_folds(y, self.groups, stratified, n_folds, seed)
        folds = []
        n_held = 0
        for train, held in offered:
            train, held = train[self.weights[train] > 0], held[self.weights[held] > 0]
            if stratified:
                held = held[np.isin(y[held], y[train])]
            if len(held) and len(np.unique(y[train])) > 1 and n_held < enough_rows:
                folds.append((train, held))
                n_held += len(held)
        return folds


class SelfTuning:
    """A rival that chooses its own settings, on folds that keep groups whole, or on the given `inner_splits`."""

    def _fit(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        raise NotImplementedError

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        inner_splits: list[Fold] | None = None,
    ) -> Self:
        y = np.asarray(y)
        self._fit(X, y, TrainingRows(unit_mean(sample_weight, len(y)), groups, inner_splits))
        return self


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
