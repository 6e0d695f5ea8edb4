"""A support vector machine whose kernel rows come from BLAS."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.digits.machines.base import ScoringClassifier
from esl11bench.digits.machines.similarity import Gaussian, Polynomial, Similarity
from esl11bench.digits.machines.solver import solve_each
from esl11bench.estimators.settings import COUNT, NOT_NEGATIVE, POSITIVE, Settings, one_of, real, with_constructor
from esl11bench.training.magnitudes import LARGEST_IN_KERNELS, refuse_huge

_BLOCK = 1024

SOLVER_SETTINGS = {
    "C": real(above=0, at_most=LARGEST_IN_KERNELS),
    "degree": COUNT,
    "tol": real(at_least=1e-6, at_most=1),
    "cache_size": POSITIVE,
}


def _variance(X: np.ndarray) -> float:
    """Of all the values together."""
    mean = X.mean(dtype=float)
    return sum(float(np.square(X[rows] - mean).sum()) for rows in gen_batches(len(X), _BLOCK)) / X.size


@with_constructor
class KernelMachine(ScoringClassifier):
    """A soft-margin support vector machine for each class against the rest.

    It solves the problem of scikit-learn's `SVC`, to the same stopping rule. Rows of the kernel matrix are computed
    hundreds at a time by float32 BLAS, for the worst violators only, and are shared by all the classes.

    Parameters
    ----------
    kernel : {"gaussian", "polynomial"}
        exp(-gamma |x - z|^2), or (gamma x.z + coef0)^degree.
    C : float
        The price of violating the margin.
    gamma : "scale" or float
        "scale" is 1 / (n_features * X.var()).
    degree : int
    coef0 : float
    tol : float
        The largest violation of the optimum's conditions, in units of the margin.
    cache_size : float
        The most megabytes of kernel rows to keep. It changes the time, and the result only within `tol`.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_support,)
        The training rows that support any class's machine.
    dual_coef_ : ndarray of shape (n_machines, n_support)
        Two classes have one machine.
    intercept_ : ndarray of shape (n_machines,)
    gamma_ : float
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> KernelMachine(C=10).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.97
    True
    """

    kernel: str = "gaussian"
    _: KW_ONLY
    C: float = 1.0
    gamma: str | float = "scale"
    degree: int = 3
    coef0: float = 1.0
    tol: float = 1e-3
    cache_size: float = 3000
    verbose: bool = False

    _allowed: ClassVar[Settings] = SOLVER_SETTINGS | {
        "kernel": one_of("gaussian", "polynomial"),
        "gamma": one_of("scale") | POSITIVE,
        "coef0": NOT_NEGATIVE,
    }

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Fit each class's machine."""
        if isinstance(self.gamma, str):
            self.gamma_ = 1 / (X.shape[1] * _variance(X) or 1)
        else:
            self.gamma_ = float(self.gamma)
        self._similarity: Similarity
        if self.kernel == "gaussian":
            self._similarity = Gaussian()
            self._origin = X.mean(axis=0, dtype=float)  # distances lose less to rounding near the origin
        else:
            self._similarity = Polynomial(float(self.coef0), int(self.degree))
            self._origin = np.zeros(X.shape[1])

        points = self._points(X)
        labels = self._against_the_rest(codes)
        coefficients, self.intercept_ = solve_each(
            points, labels, self._similarity, C=self.C, tol=self.tol, cache_size=self.cache_size, verbose=self.verbose
        )
        self.support_ = np.flatnonzero(coefficients.any(axis=0))
        self.dual_coef_ = coefficients[:, self.support_]
        self._vectors = points[self.support_]

    def _points(self, X: np.ndarray) -> np.ndarray:
        points = np.empty(X.shape, np.float32)
        for rows in gen_batches(len(X), _BLOCK):
            scaled = (X[rows] - self._origin) * np.sqrt(self.gamma_)
            refuse_huge(scaled, "X, times the root of gamma,", LARGEST_IN_KERNELS, "Rescale it, or lower gamma.")
            points[rows] = scaled
        return points

    def _scores(self, X: np.ndarray) -> np.ndarray:
        scores = self._similarity.expansion(self._points(X), self._vectors, self.dual_coef_) + self.intercept_
        return scores.astype(np.float32)  # the kernel's values have no more digits
