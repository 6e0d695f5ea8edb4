"""The members' weights: stacking (Yao, Vehtari, Simpson and Gelman 2018), under a Dirichlet prior. And
the calibration of averaged probabilities."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from esl11bench.stacking.sample import Sample, Scale

PRIOR_ROWS = 1.0  # that each member is granted, which shrinks the weights towards equal ones
DISCOUNT = 0.5  # benchmarks/defaults/stack.py compares others
_DOUBT = 0.2  # the standard deviation of the prior on the sharpness
_LEAST_SQUARED_ERROR = 1e-20  # of a target whose variance is one


def stacking_weights(predictions: np.ndarray, sample: Sample, prior_rows: float = PRIOR_ROWS) -> np.ndarray:
    """Those whose average of the (member, row, output) predictions has the best log score, with the prior's.

    For a number it is the score of Gaussian noise of the best size, so the weights serve the mean.
    """
    row_weights = sample.relative_weights
    if sample.n_classes:
        chances = predictions[:, np.arange(len(sample)), sample.y]

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            averaged = weights @ chances
            return -row_weights @ np.log(averaged), -chances @ (row_weights / averaged)

    else:
        errors = (predictions[..., 0] - sample.y) / Scale.of(sample).spread
        products = (errors * row_weights) @ errors.T / len(sample) + _LEAST_SQUARED_ERROR

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            squared_error = max(weights @ products @ weights, _LEAST_SQUARED_ERROR)
            return len(sample) / 2 * np.log(squared_error), len(sample) * products @ weights / squared_error

    def penalised(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(logits)
        value, slopes = loss(weights)
        gradient = weights * (slopes - slopes @ weights) + prior_rows * (len(weights) * weights - 1)
        return value - prior_rows * log_softmax(logits).sum(), gradient

    limits = [(-30, 30)] * len(predictions)
    return softmax(minimize(penalised, np.zeros(len(predictions)), jac=True, bounds=limits, tol=1e-12).x)


def discounted(weights: np.ndarray, is_whole: list[bool], discount: float = DISCOUNT) -> np.ndarray:
    """With less for the members that leave out one row at a time, whose held-out scores flatter them beside a bag's.

    A bag's held-out rows are each predicted by one of its fits, so its score lacks what it gains by averaging them.
    And neither importance sampling nor a fitted covariance forgets a row entirely.
    """
    reduced = np.where(is_whole, discount * weights, weights)
    return reduced / reduced.sum()


def sharpened(probabilities: np.ndarray, sharpness: float) -> np.ndarray:
    """Raised to that power, and scaled to sum to one. The power is the inverse of a temperature."""
    powers = probabilities**sharpness
    return powers / powers.sum(1, keepdims=True)


def learn_sharpness(probabilities: np.ndarray, sample: Sample) -> float:
    """The power with the best log score, shrunk towards one. An average is often less sure than it could be."""

    def penalised(sharpness: float) -> float:
        return len(sample) * sample.loss(sharpened(probabilities, sharpness)) + (sharpness - 1) ** 2 / (2 * _DOUBT**2)

    return float(minimize_scalar(penalised, bounds=(0.25, 4)).x)
