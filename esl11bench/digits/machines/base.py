"""What the classifiers that score each class, and give no probabilities, have in common."""

from typing import ClassVar

import numpy as np

from esl11bench.aliases import MatrixLike
from esl11bench.digits.base import DigitClassifier


class ScoringClassifier(DigitClassifier):
    """Two classes share one score, which is positive for the second."""

    _dtypes: ClassVar[str | list[type]] = [np.float32, np.float64]

    def _against_the_rest(self, codes: np.ndarray) -> np.ndarray:
        """Labels of 1 and -1, shaped (score, row)."""
        scored = np.arange(len(self.classes_))
        if len(scored) == 2:
            scored = scored[1:]
        return np.where(codes == scored[:, None], 1.0, -1.0)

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
        scores = self._scores(self._new_rows(X))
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
        return self._best_classes(self._scores(self._new_rows(X)))
