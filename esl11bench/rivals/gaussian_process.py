"""Exact Gaussian processes with a Matern 5/2 kernel and a length scale for each input.

scikit-learn's own holds the kernel's gradient as an array of (row, row, input), which rules out a length scale for
each input on most tables. Here the gradient is two matrix products.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import validate_data

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.estimators.mixins import Classifier
from esl11bench.estimators.settings import unit_mean, with_constructor
from esl11bench.rivals.calibration import Calibration
from esl11bench.rivals.scaling import Standardiser, TargetScale

_MOST_ITERATIONS = 40
_BATCH_ROWS = 256


@dataclass(frozen=True)
class Kernel:
    signal: float  # variances
    noise: float
    lengths: np.ndarray

    @classmethod
    def from_logs(cls, logs: np.ndarray) -> Self:
        """The logarithms of the signal, the noise, a common length, and each input's length over the common one."""
        return cls(np.exp(logs[0]), np.exp(logs[1]), np.exp(logs[2] + logs[3:]))

    def distances(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return np.sqrt(5) * euclidean_distances(A / self.lengths, B / self.lengths)

    def between(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        covariances = np.empty((len(A), len(B)))
        for rows in gen_batches(len(A), _BATCH_ROWS):
            r = self.distances(A[rows], B)
            covariances[rows] = self.signal * (1 + r + r * r / 3) * np.exp(-r)
        return covariances


def negative_log_posterior(
    logs: np.ndarray, X: np.ndarray, Y: np.ndarray, spread: float, weights: np.ndarray | float = 1.0
) -> tuple[float, np.ndarray]:
    """Minus the log marginal likelihood of Y's columns, and its gradient. A normal prior of standard deviation
    `spread` ties each input's log length to the common one, without which many inputs would overfit."""
    kernel = Kernel.from_logs(logs)
    n_rows, n_outputs = Y.shape
    r = kernel.distances(X, X)
    decay = kernel.signal * np.exp(-r)
    covariances = (1 + r + r * r / 3) * decay
    factor = linalg.cholesky(covariances + kernel.noise / weights * np.eye(n_rows), lower=True, check_finite=False)
    lower_inverse, _ = linalg.lapack.dpotri(factor, lower=True)
    inverse = lower_inverse + np.tril(lower_inverse, -1).T
    coefficients = inverse @ Y
    own_logs = logs[3:]
    value = np.sum(Y * coefficients) / 2 + n_outputs * np.log(np.diag(factor)).sum()
    value += own_logs @ own_logs / (2 * spread**2)

    by_covariance = (n_outputs * inverse - coefficients @ coefficients.T) / 2
    # A covariance's derivative in an input's log length is 5/3 (1 + r) decay times their squared scaled difference.
    pair_weights = by_covariance * (5 / 3) * (1 + r) * decay
    scaled = X / kernel.lengths
    by_length = 2 * (pair_weights.sum(1) @ scaled**2 - np.sum(scaled * (pair_weights @ scaled), axis=0))
    by_signal = np.sum(by_covariance * covariances)
    by_noise = kernel.noise * np.trace(by_covariance / weights)
    return value, np.r_[by_signal, by_noise, by_length.sum(), by_length + own_logs / spread**2]


def _best_kernel(X: np.ndarray, Y: np.ndarray, spread: float, weights: np.ndarray) -> Kernel:
    common = np.log(X.var(0).sum() or 1.0) / 2
    start = np.r_[0.0, np.log(0.1), common, np.zeros(X.shape[1])]
    bounds = [(-7, 7), (-14, 1), (common - 5, common + 5)] + [(-5, 7)] * X.shape[1]

    def per_value(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """Scaled so that the optimiser's first step is short."""
        value, gradient = negative_log_posterior(logs, X, Y, spread, weights)
        return value / Y.size, gradient / Y.size

    options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-5}
    return Kernel.from_logs(minimize(per_value, start, jac=True, bounds=bounds, method="L-BFGS-B", options=options).x)


@with_constructor
class _Process(BaseEstimator):
    """The kernel is fitted to at most `kernel_rows` rows, and the posterior to at most `max_rows`, drawn at random.
    `length_spread` is the prior standard deviation of an input's log length scale about the common one. A row's
    variance of noise is divided by its weight."""

    _: KW_ONLY
    length_spread: float = 1.0
    kernel_rows: int = 1000
    max_rows: int = 6000
    random_state: Seed = None

    def _condition(self, X: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fit to standardised outputs, shaped (row, output), and return the rows that were used."""
        rows = check_random_state(self.random_state).permutation(np.flatnonzero(weights))[: self.max_rows]
        self.scaler_ = Standardiser.learn(X[weights > 0])
        self.X_ = self.scaler_.apply(X[rows])
        Y = Y[rows]
        first = slice(self.kernel_rows)
        self.kernel_ = _best_kernel(self.X_[first], Y[first], self.length_spread, weights[rows[first]])
        covariances = self.kernel_.between(self.X_, self.X_)
        covariances[np.diag_indices(len(rows))] += self.kernel_.noise / weights[rows]
        self.factor_ = linalg.cholesky(covariances.T, lower=True, overwrite_a=True, check_finite=False)
        self.coefficients_ = linalg.cho_solve((self.factor_, True), Y, check_finite=False)
        return rows

    def _posterior(self, X: MatrixLike, with_variance: bool) -> tuple[np.ndarray, np.ndarray]:
        """The outputs' means, and the variance of a new observation if it is asked for."""
        X = self.scaler_.apply(validate_data(self, X, dtype=float, reset=False))
        means = np.empty((len(X), self.coefficients_.shape[1]))
        explained = np.zeros(len(X))
        for rows in gen_batches(len(X), _BATCH_ROWS):
            covariances = self.kernel_.between(X[rows], self.X_)
            means[rows] = covariances @ self.coefficients_
            if with_variance:
                whitened = linalg.solve_triangular(self.factor_, covariances.T, lower=True, check_finite=False)
                explained[rows] = np.sum(whitened**2, axis=0)
        return means, np.maximum(self.kernel_.signal - explained, 0) + self.kernel_.noise


class GaussianProcessRegressor(RegressorMixin, _Process):
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        self.target_scale_ = TargetScale.learn(y, sample_weight)
        self._condition(X, self.target_scale_.apply(y)[:, None], unit_mean(sample_weight, len(X)))
        return self

    def predict(self, X: MatrixLike, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The standard deviation is that of a new observation: it includes the noise."""
        means, variances = self._posterior(X, return_std)
        mean = self.target_scale_.restore(means[:, 0])
        return (mean, self.target_scale_.spread * np.sqrt(variances)) if return_std else mean


class GaussianProcessClassifier(Classifier, _Process):
    """Least-squares classification: regression on the classes' indicators, calibrated on its exact leave-one-out
    predictions. One factorisation then serves all the classes."""

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, y = validate_data(self, X, y, dtype=float)
        codes = self._learn_classes(y)
        indicators = np.eye(len(self.classes_))[codes]
        weights = unit_mean(sample_weight, len(X))
        shares = np.average(indicators, axis=0, weights=weights)
        centred = indicators - shares
        Y = centred / centred.std()
        self.shares_ = shares / centred.std()
        if len(self.classes_) == 2:
            Y = Y[:, :1]  # the second column is its mirror, and no more evidence
        rows = self._condition(X, Y, weights)
        inverse_factor, _ = linalg.lapack.dtrtri(self.factor_, lower=True)
        precisions = np.einsum("ij,ij->j", inverse_factor, inverse_factor)
        left_out = Y[rows] - self.coefficients_ / precisions[:, None]
        self.calibration_ = Calibration.learn(self._margins(left_out), codes[rows], weights[rows])
        return self

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        means, _ = self._posterior(X, with_variance=False)
        return self.calibration_.probabilities(self._margins(means))

    def _margins(self, means: np.ndarray) -> np.ndarray:
        if len(self.classes_) == 2:
            means = np.hstack([means, -means])
        outputs = means + self.shares_
        return outputs[:, :, None] - outputs[:, None, :]
