"""What these estimators do with new rows, and with the nets inside them."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import MatrixLike
from esl11bench.estimators.estimator import Estimator
from esl11bench.estimators.neural import NeuralNetClassifier
from esl11bench.training.jobs import Tick
from esl11bench.training.magnitudes import LARGEST_IN_KERNELS, refuse_huge


def new_rows(model: Estimator, X: MatrixLike) -> np.ndarray:
    """Rows that a fitted model can take."""
    check_is_fitted(model)
    rows = validate_data(model, X, reset=False)
    refuse_huge(rows, "X", LARGEST_IN_KERNELS, "Rescale it.")
    return rows


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def fit_copy(
    net: NeuralNetClassifier, X: np.ndarray, y: np.ndarray, rng: np.random.Generator, tick: Tick
) -> NeuralNetClassifier:
    """Train a copy from a start of its own, with a tick for each epoch."""
    copy = clone(net).set_params(random_state=draw_seed(rng), verbose=False)
    return copy.fit(X, y, callback=lambda _: tick(1))


class ClassifierOfNets(ClassifierMixin, Estimator):
    def _begin_fit(self, X: MatrixLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        self.check_settings()
        rows, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        return rows, labels

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """Class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._probabilities(new_rows(self, X))

    def predict(self, X: MatrixLike) -> np.ndarray:
        """The most probable class of each image.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]
