"""Nearest neighbours whose distances do not depend on the units of a table's columns."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils.validation import validate_data

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.estimators.mixins import TakesSparse
from esl11bench.estimators.settings import with_constructor
from esl11bench.rivals.scaling import Standardiser


@with_constructor
class _Neighbours(TakesSparse):
    """Standardises the columns, unless `image_shape` says that they are pixels, which share one unit. A study sets
    `image_shape` for its sets of images. The other parameters are scikit-learn's."""

    n_neighbors: int = 5
    _: KW_ONLY
    weights: str = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float = 2
    metric: str = "minkowski"
    metric_params: dict[str, object] | None = None
    n_jobs: int | None = None
    image_shape: tuple[int, int] | None = None

    _kind: ClassVar[type[KNeighborsClassifier] | type[KNeighborsRegressor]]

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr")
        self.scaler_ = Standardiser.learn(X) if self.image_shape is None else None
        settings = self.get_params()
        del settings["image_shape"]
        self.model_ = self._kind(**settings).fit(self._scaled(X), y)
        return self

    def predict(self, X: MatrixLike) -> np.ndarray:
        return self.model_.predict(self._scaled(X))

    def _scaled(self, X: MatrixLike) -> Matrix:
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return X if self.scaler_ is None else self.scaler_.apply(X)


class NeighboursClassifier(ClassifierMixin, _Neighbours):
    _kind = KNeighborsClassifier

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.classes_

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        return self.model_.predict_proba(self._scaled(X))


class NeighboursRegressor(RegressorMixin, _Neighbours):
    _kind = KNeighborsRegressor
