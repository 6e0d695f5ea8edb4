"""Turning margins between classes into probabilities, by a rule fitted to held-out margins.

With f[k, j] the margin of class k over class j, class k scores offset[k] - log sum_j exp(-slope f[k, j]), and the
probabilities are the scores' softmax. For two classes that is Platt's sigmoid. If the margins are differences of one
output for each class, it is temperature scaling with offsets.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_OFFSET_VARIANCE = 1.0


@dataclass(frozen=True)
class Calibration:
    slope: float
    offsets: np.ndarray
    loss: float = np.inf  # the summed log loss on the rows that it was fitted to, with its prior

    @classmethod
    def learn(cls, margins: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Self:
        """`margins` is shaped (row, class, class). As in Platt's method, the targets stop short of 0 and 1, so that
        rows which are all classified rightly do not give an infinite slope."""
        n_rows, n_classes, _ = margins.shape
        smoothing = 1 / (n_rows + 2)
        targets = (1 - smoothing) * np.eye(n_classes)[codes] + smoothing / n_classes
        size = float(np.sqrt(np.mean(margins**2))) or 1.0
        margins = margins / size

        def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            slope, offsets = np.exp(parameters[0]), parameters[1:]
            scores, shares = _scores(margins, slope)
            log_probabilities = log_softmax(scores + offsets, axis=1)
            loss = -weights @ (targets * log_probabilities).sum(1) + offsets @ offsets / (2 * _OFFSET_VARIANCE)
            residuals = weights[:, None] * (np.exp(log_probabilities) - targets)
            by_slope = slope * np.sum(residuals * (shares * margins).sum(2))
            return loss, np.r_[by_slope, residuals.sum(0) + offsets / _OFFSET_VARIANCE]

        bounds = [(-7, 7)] + [(None, None)] * n_classes
        best = minimize(objective, np.zeros(1 + n_classes), jac=True, bounds=bounds, method="L-BFGS-B")
        return cls(float(np.exp(best.x[0])) / size, best.x[1:], float(best.fun))

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        scores, _ = _scores(margins, self.slope)
        return softmax(scores + self.offsets, axis=1)


def _scores(margins: np.ndarray, slope: float) -> tuple[np.ndarray, np.ndarray]:
    """Each class's score without its offset, and each opponent's share of the sum in it."""
    exponents = -slope * margins
    highest = exponents.max(2, keepdims=True)
    terms = np.exp(exponents - highest)
    sums = terms.sum(2, keepdims=True)
    return -(highest + np.log(sums))[:, :, 0], terms / sums
