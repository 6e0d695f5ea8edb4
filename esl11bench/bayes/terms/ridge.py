"""A ridge classifier, on whose logits the net of a wide table builds.

With more inputs than cases any labels can be separated, so the likelihood cannot tell how confident to be.
Leave-one-out predictions can, and ridge regression on the class indicators has them in closed form. The net is
trained beside those, and so learns only what the ridge would have missed in a new row.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from esl11bench.pickling import stored

_PENALTIES = np.geomspace(1e-2, 1e3, 11)  # times the median variance of the components
_LOGIT_SPREAD = 10.0  # a prior's deviation for the logits' spread, which keeps it finite where no row is misjudged
_SMALLEST_VARIANCE = 1e-9


@stored("ridge classifier")
@dataclass(frozen=True)
class RidgeLogits:
    coefficients: np.ndarray  # (component, output)
    intercepts: np.ndarray

    def __call__(self, coordinates: np.ndarray) -> np.ndarray:
        return (coordinates[:, : len(self.coefficients)] @ self.coefficients + self.intercepts).astype(np.float32)


def _as_outputs(logits: np.ndarray, n_outputs: int) -> np.ndarray:
    return logits[..., 1:] - logits[..., :1] if n_outputs == 1 else logits


def _best_gain(scores: np.ndarray, log_shares: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The least penalised log loss of gain * scores + log_shares, and that gain."""
    spread = scores.std() or 1.0

    def loss(size: float) -> float:
        return (
            -(log_softmax(size / spread * scores + log_shares, axis=1) * counts).sum() + (size / _LOGIT_SPREAD) ** 2 / 2
        )

    best = minimize_scalar(loss, bounds=(0, 5 * _LOGIT_SPREAD), options={"xatol": 1e-3})
    return best.fun, best.x / spread


def fit_ridge(
    coordinates: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int, n_outputs: int
) -> tuple[RidgeLogits, np.ndarray]:
    """Return the classifier, and each training case's logits from a fit without it."""
    indicators = np.eye(n_classes)[classes]
    counts = indicators * weights[:, None]
    total = weights.sum()
    shares = counts.sum(0) / total
    centre = weights @ coordinates / total
    centred = coordinates - centre
    variances, axes = linalg.eigh(centred.T * weights @ centred)
    is_kept = variances > _SMALLEST_VARIANCE * variances[-1]
    variances, axes = variances[is_kept], axes[:, is_kept]
    components = centred @ axes
    covariances = components.T @ (counts - weights[:, None] * shares)
    others_shares = (counts.sum(0) - counts) / (total - weights)[:, None]

    fits = []
    for penalty in _PENALTIES * np.median(variances):
        coefficients = covariances / (variances + penalty)[:, None]
        leverages = weights * (1 / total + components**2 @ (1 / (variances + penalty)))
        residuals = indicators - shares - components @ coefficients
        scores = indicators - residuals / (1 - leverages)[:, None] - others_shares
        loss, gain = _best_gain(scores, np.log(shares), counts)
        fits.append((loss, gain * coefficients, gain * scores))
    _, coefficients, scores = min(fits, key=lambda fit: fit[0])
    coefficients = axes @ coefficients
    intercepts = np.log(shares) - centre @ coefficients
    ridge = RidgeLogits(_as_outputs(coefficients, n_outputs), _as_outputs(intercepts, n_outputs))
    return ridge, _as_outputs(scores + np.log(shares), n_outputs).astype(np.float32)
