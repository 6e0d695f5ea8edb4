"""The stack for classes."""

import numpy as np

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.estimators.bayesian import BayesianNetClassifier
from esl11bench.estimators.mixins import Classifier
from esl11bench.estimators.stacked.base import HeldOut, Stack
from esl11bench.stacking.sample import Sample
from esl11bench.stacking.weights import learn_sharpness, sharpened

_MOST_FLOOR = 0.002  # the share of a prediction that is spread evenly over the classes


class StackedClassifier(Classifier, Stack):
    """A weighted average of a Bayesian net, a Gaussian process, boosted trees and a forest, or of any classifiers.

    The weights give the best log score on held-out rows, and are shrunk towards equal ones (Yao, Vehtari, Simpson and
    Gelman 2018). docs/stack.md describes the members.

    Parameters
    ----------
    estimators : list, optional
        Each member is a pair (name, estimator), or one of "net", "gaussian-process", "boosting", "plain-boosting"
        and "forest". The default is those five.
    n_folds : int
        The trees, and each estimator but a Bayesian net, are fitted once for each fold, and predict by the mean.
    time_limit : float, optional
        Seconds that the members share. Only then can a seed give different results.
    n_jobs : int, optional
        Threads over which folds and chains are spread. It does not change the result.
    verbose : bool
        Show progress.
    random_state : int, RandomState or None
        It also seeds each member that has no seed of its own.

    Attributes
    ----------
    weights_ : dict
        By the member's name. They sum to one.
    held_out_losses_ : dict
        Each member's mean log loss on the rows that chose the weights.
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = StackedClassifier(random_state=0).fit(X[::2], y[::2])
    >>> list(model.weights_), model.score(X[1::2], y[1::2]) > 0.9
    (['net', 'gaussian-process', 'boosting', 'plain-boosting', 'forest'], True)
    """

    _net_class = BayesianNetClassifier

    def _sample(self, codes: Matrix, is_category: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Sample:
        classes = self._learn_classes(y)
        return Sample(codes, is_category, classes, weights, len(self.classes_))

    def _learn_limits(self, sample: Sample) -> None:
        self._floor = min(1 / (2 * len(sample)), _MOST_FLOOR)  # a member's zero must not make a score infinite

    def _within_limits(self, predictions: np.ndarray) -> np.ndarray:
        probabilities = predictions / predictions.sum(-1, keepdims=True)
        return (1 - self._floor) * probabilities + self._floor / len(self.classes_)

    def _learn_distribution(self, held_out: HeldOut, rng: np.random.Generator, deadline: float) -> None:
        self._sharpness = learn_sharpness(self._averaged(held_out.predictions), held_out.sample)

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """The weighted mean of the members' probabilities, calibrated on the held-out rows.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame

        Returns
        -------
        ndarray
            Shaped (row, class), in the order of `classes_`.
        """
        return sharpened(self._averaged(self._predictions(self._new_table(X))), self._sharpness)
