"""What the classifiers that score each class, and give no probabilities, have in common."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import MatrixLike
from esl11bench.errors import InputError
from esl11bench.estimators.estimator import Estimator
from esl11bench.training.magnitudes import LARGEST_IN_KERNELS, refuse_beyond_float32, refuse_huge

_FLOATS = [np.float32, np.float64]


class ScoringClassifier(ClassifierMixin, Estimator):
    """Two classes share one score, which is positive for the second."""

    def _begin_fit(self, X: MatrixLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Check everything, and return the rows and the positions of their classes."""
        self.check_settings()
        rows, labels = validate_data(self, X, y, dtype=_FLOATS)
        refuse_beyond_float32(rows, "X", "Rescale it.")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y holds only one class, {self.classes_[0]}; a classifier needs two or more")
        return rows, codes

    def _against_the_rest(self, codes: np.ndarray) -> np.ndarray:
        """Labels of 1 and -1, shaped (score, row)."""
        scored = np.arange(len(self.classes_))
        if len(scored) == 2:
            scored = scored[1:]
        return np.where(codes == scored[:, None], 1.0, -1.0)

    def _checked(self, X: MatrixLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=_FLOATS, reset=False)
        refuse_huge(rows, "X", LARGEST_IN_KERNELS, "Rescale it.")
        return rows

    def _scores(self, X: np.ndarray) -> np.ndarray:
        """Shaped (row, score)."""
        raise NotImplementedError

    def _best_classes(self, scores: np.ndarray) -> np.ndarray:
        if scores.shape[1] == 1:
            return self.classes_[np.where(scores[:, 0] > 0, 1, 0)]
        return self.classes_[scores.argmax(axis=1)]

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """Each class's score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With two classes it is (n_samples,), and positive for the second.
        """
        scores = self._scores(self._checked(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: MatrixLike) -> np.ndarray:
        """The class with the highest score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._best_classes(self._scores(self._checked(X)))
