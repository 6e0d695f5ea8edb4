"""The pairwise linear classifier of LeCun and others (1998)."""

from dataclasses import KW_ONLY
from itertools import combinations

import numpy as np
from scipy import optimize
from scipy.special import expit

from esl11bench.digits.machines.base import ScoringClassifier
from esl11bench.estimators.settings import with_constructor
from esl11bench.training.jobs import progress


def _sides(n_classes: int) -> np.ndarray:
    """(class, unit): -1 for the first class of a unit's pair, 1 for the second, and 0 for the others."""
    first, second = np.transpose(list(combinations(range(n_classes), 2)))
    identity = np.eye(n_classes)
    return identity[:, second] - identity[:, first]


def _loss_and_gradient(
    flat: np.ndarray, of_classes: list[np.ndarray], sides: np.ndarray, weight_decay: float
) -> tuple[float, np.ndarray]:
    """The penalised loss of all the units, and its gradient. Each class's rows are read once for all its units."""
    parameters = flat.reshape(sides.shape[1], -1)
    weights = parameters[:, :-1]
    intercepts = parameters[:, -1]
    loss = weight_decay * float(np.square(weights).sum())
    gradient = np.zeros_like(parameters)
    gradient[:, :-1] = 2 * weight_decay * weights
    for rows, side in zip(of_classes, sides, strict=True):
        units = np.flatnonzero(side)
        margins = side[units] * (rows @ weights[units].T.astype(np.float32) + intercepts[units])
        loss += float(np.logaddexp(0, -margins).sum())
        slopes = -side[units] * expit(-margins)
        slopes[np.abs(slopes) < 1e-20] = 0  # denormal products are slow
        gradient[units, :-1] += slopes.T.astype(np.float32) @ rows
        gradient[units, -1] += slopes.sum(axis=0)
    return loss, gradient.ravel()


@with_constructor
class PairwiseLinear(ScoringClassifier):
    """A logistic unit for each pair of classes, trained on those two alone.

    A unit's output runs from -1 for its first class to 1 for its second. A class scores the signed sum of its units.

    Parameters
    ----------
    weight_decay : float
        Times the sum of squared weights, added to the summed cross-entropy. It applies to inputs scaled, all by one
        factor, so that the widest column spans 1.
    max_iter : int
        Of L-BFGS.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_pairs, n_features)
        For the pairs (0, 1), (0, 2), ..., (1, 2), ..., in the units of X.
    intercept_ : ndarray of shape (n_pairs,)
    n_iter_ : int
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = PairwiseLinear().fit(X[::2], y[::2])
    >>> model.coef_.shape, model.score(X[1::2], y[1::2]) > 0.93
    ((45, 64), True)
    """

    weight_decay: float = 0.5
    _: KW_ONLY
    max_iter: int = 200
    verbose: bool = False

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Fit every pair's unit."""
        sides = _sides(len(self.classes_))
        centre = X.mean(axis=0, dtype=float)
        span = float(np.ptp(X, axis=0).max()) or 1.0
        of_classes = [((X[codes == code] - centre) / span).astype(np.float32) for code in range(len(sides))]
        with progress("Fitting pairs" if self.verbose else None, self.max_iter) as tick:
            result = optimize.minimize(
                _loss_and_gradient,
                np.zeros(sides.shape[1] * (X.shape[1] + 1)),
                args=(of_classes, sides, self.weight_decay),
                jac=True,
                method="L-BFGS-B",
                callback=lambda _: tick(1),
                options={"maxiter": self.max_iter},
            )
        parameters = result.x.reshape(sides.shape[1], -1)
        self.n_iter_ = int(result.nit)
        self.coef_ = parameters[:, :-1] / span
        self.intercept_ = parameters[:, -1] - self.coef_ @ centre

    def _scores(self, X: np.ndarray) -> np.ndarray:
        outputs = np.tanh((X @ self.coef_.T + self.intercept_) / 2)
        if len(self.classes_) == 2:
            return outputs
        return outputs @ _sides(len(self.classes_)).T
