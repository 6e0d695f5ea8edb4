"""Behaviour that our estimators and their rivals share. Importing it loads no kernel."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from esl11bench.aliases import MatrixLike
from esl11bench.errors import InputError


class TakesSparse(BaseEstimator):
    """Tells scikit-learn, and a study, that X may be sparse."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin):
    """Learns its classes, and predicts the likeliest one of `predict_proba`."""

    _needs_two_classes = True

    def _learn_classes(self, y: ArrayLike) -> np.ndarray:
        """Set `classes_`, and return y as positions in it."""
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if self._needs_two_classes and len(self.classes_) < 2:
            raise InputError(f"y holds only one class, {self.classes_[0]}; a classifier needs two or more")
        return codes

    def predict(self, X: MatrixLike) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            In any form that `fit` takes.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]
