"""Scores of a predictive distribution at each test row: its log density, its CRPS and its central interval."""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from esl11bench.harness.stats.metrics import COVERAGE, Predictions

# Gauss-Legendre nodes crowd towards 0 and 1, where a quantile function bends most.
QUANTILE_LEVELS = (np.polynomial.legendre.leggauss(64)[0] + 1) / 2
_LEVEL_WEIGHTS = np.polynomial.legendre.leggauss(64)[1] / 2


def gaussian_crps(truth: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """The closed form. With no spread it is the absolute error."""
    error = np.abs(truth - mean)
    z = np.divide(error, sd, out=np.full(error.shape, np.inf), where=sd > 0)
    with np.errstate(over="ignore"):
        density = np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi)
    return error * (2 * ndtr(z) - 1) + sd * (2 * density - 1 / math.sqrt(math.pi))


def quantile_crps(truth: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Twice the pinball loss, integrated over levels. `quantiles` is (row, level), at `QUANTILE_LEVELS`."""
    excess = truth[:, None] - quantiles
    pinball = np.where(excess > 0, QUANTILE_LEVELS * excess, (QUANTILE_LEVELS - 1) * excess)
    return 2 * pinball @ _LEVEL_WEIGHTS


def with_gaussian(predictions: Predictions, sd: np.ndarray) -> Predictions:
    """Add the scores of a normal distribution about each prediction, as `predict(return_std=True)` describes it."""
    truth, mean = predictions.truth, predictions.predicted
    # A spread below the mean's own rounding means no more than that rounding, and keeps the density finite.
    floored = np.maximum(sd, np.finfo(float).eps * np.maximum(np.abs(mean), np.abs(truth)) + np.finfo(float).tiny)
    log_density = -np.square((truth - mean) / floored) / 2 - np.log(floored) - math.log(2 * math.pi) / 2
    half_width = ndtri((1 + COVERAGE) / 2) * sd
    return predictions._replace(
        log_density=log_density, crps=gaussian_crps(truth, mean, sd), lower=mean - half_width, upper=mean + half_width
    )
