"""scikit-learn's random forests, for inputs and targets of any size."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from esl11bench.aliases import MatrixLike
from esl11bench.rivals.precision import RankedColumns
from esl11bench.rivals.scaling import TargetScale


class RandomForest(RandomForestClassifier):
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self.ranked_ = RankedColumns.learn(X)
        return super().fit(self.ranked_.apply(X), y, sample_weight)

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        return super().predict_proba(self.ranked_.apply(X))


class RandomRegressionForest(RandomForestRegressor):
    """A node whose variance is under 2e-16 is never split, so a target in extreme units is standardised."""

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        scale = TargetScale.learn(y, sample_weight)
        is_ordinary = 1e-4 < scale.spread < 1e30 and abs(scale.centre) < 1e4 * scale.spread
        self.target_scale_ = TargetScale(0.0, 1.0) if is_ordinary else scale
        self.ranked_ = RankedColumns.learn(X)
        return super().fit(self.ranked_.apply(X), self.target_scale_.apply(y), sample_weight)

    def predict(self, X: MatrixLike) -> np.ndarray:
        return self.target_scale_.restore(super().predict(self.ranked_.apply(X)))
