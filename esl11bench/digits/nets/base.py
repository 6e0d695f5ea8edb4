"""What the estimators that hold trained nets have in common."""

import numpy as np
from sklearn.base import clone

from esl11bench.aliases import MatrixLike
from esl11bench.digits.base import DigitClassifier
from esl11bench.estimators.neural import NeuralNetClassifier
from esl11bench.training.jobs import Tick


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def fit_copy(
    net: NeuralNetClassifier, X: np.ndarray, y: np.ndarray, rng: np.random.Generator, tick: Tick
) -> NeuralNetClassifier:
    """Train a copy from a start of its own, with a tick for each epoch."""
    copy = clone(net).set_params(random_state=draw_seed(rng), verbose=False)
    return copy.fit(X, y, callback=lambda _: tick(1))


class ClassifierOfNets(DigitClassifier):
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
        return self._probabilities(self._new_rows(X))
