"""Local learning, after Bottou and Vapnik (1992)."""

from dataclasses import KW_ONLY

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches

from esl11bench.digits.machines.base import ScoringClassifier
from esl11bench.estimators.settings import with_constructor

_VALUES_AT_ONCE = 1 << 22


def _ridge_weights(neighbours: np.ndarray, queries: np.ndarray, alpha: float) -> np.ndarray:
    """For each query, the weights of its neighbours' targets in the value of a ridge fit to them."""
    k = neighbours.shape[1]
    middles = neighbours.mean(axis=1, keepdims=True, dtype=float)
    centred = neighbours - middles
    gram = centred @ centred.transpose(0, 2, 1)
    overlaps = centred @ (queries[:, None] - middles).transpose(0, 2, 1)
    spreads = np.trace(gram, axis1=1, axis2=2)[:, None, None] / k
    spreads[spreads == 0] = 1  # all the neighbours are one point, so there is no slope
    slopes = np.linalg.solve(gram / spreads + alpha * np.eye(k), overlaps / spreads)[:, :, 0]
    return 1 / k + slopes - slopes.mean(axis=1, keepdims=True)


@with_constructor
class LocalLinearClassifier(ScoringClassifier):
    """For each new row, a ridge regression of labels of 1 and -1 on its nearest training rows.

    Parameters
    ----------
    n_neighbors : int
        With fewer training rows, all are used.
    alpha : float
        The penalty, in units of the neighbours' mean squared distance from their own mean.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> LocalLinearClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.97
    True
    """

    n_neighbors: int = 50
    _: KW_ONLY
    alpha: float = 1.0

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Keep the rows."""
        self._rows = X.copy()
        self._targets = self._against_the_rest(codes).T
        self._index = NearestNeighbors(n_neighbors=min(self.n_neighbors, len(X))).fit(self._rows)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        k = self._index.n_neighbors
        scores = np.empty((len(X), self._targets.shape[1]))
        for block in gen_batches(len(X), 1 + _VALUES_AT_ONCE // (k * max(k, X.shape[1]))):
            queries = X[block].astype(self._rows.dtype)
            nearest = self._index.kneighbors(queries, return_distance=False)
            targets = self._targets[nearest]
            # Where the neighbours agree, the fit is their label.
            scores[block] = targets[:, 0]
            is_mixed = (targets != targets[:, :1]).any(axis=(1, 2))
            weights = _ridge_weights(self._rows[nearest[is_mixed]], queries[is_mixed], self.alpha)
            scores[block][is_mixed] = np.einsum("ik,iks->is", weights, targets[is_mixed])
        return scores
