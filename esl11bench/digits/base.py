"""The checks of settings and rows with which every estimator of digits begins to fit, predict or transform."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import MatrixLike
from esl11bench.estimators.estimator import Estimator, all_or_nothing
from esl11bench.estimators.mixins import Classifier
from esl11bench.training.magnitudes import LARGEST_IN_KERNELS, refuse_beyond_float32, refuse_huge


class DigitEstimator(Estimator):
    _dtypes: ClassVar[str | list[type]] = "numeric"  # to which X is converted

    def _new_rows(self, X: MatrixLike) -> np.ndarray:
        """X as an array, if the fitted model can take it."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=self._dtypes, reset=False)
        refuse_huge(rows, "X", LARGEST_IN_KERNELS, "Rescale it.")
        return rows


class DigitClassifier(Classifier, DigitEstimator):
    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Learn from checked rows, and the positions of their classes in `classes_`."""
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Images come as flat rows.
        y : array-like of shape (n_samples,)
            Each row's class.

        Returns
        -------
        self
        """
        self.check_settings()
        rows, labels = validate_data(self, X, y, dtype=self._dtypes)
        refuse_beyond_float32(rows, "X", "Rescale it.")
        self._fit(rows, self._learn_classes(labels))
        return self


class DigitTransformer(TransformerMixin, DigitEstimator):
    _needs_labels = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_labels
        return tags

    def _fit(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Learn from checked rows. The labels are empty unless the transformer needs them."""
        raise NotImplementedError

    def _transform(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike | None = None) -> Self:
        """Learn the transformation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Images come as flat rows.
        y : array-like of shape (n_samples,), optional
            Each row's class. A transformer that learns without labels ignores it.

        Returns
        -------
        self
        """
        self.check_settings()
        if self._needs_labels:
            self._fit(*validate_data(self, X, y))
        else:
            self._fit(validate_data(self, X), np.empty(0))
        return self

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Apply the transformation that the class describes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_new_features)
        """
        return self._transform(self._new_rows(X))
