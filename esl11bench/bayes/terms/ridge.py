"""A ridge classifier, on whose logits the net of a wide table builds.

With more inputs than cases any labels can be separated, so the likelihood cannot tell how confident to be.
Leave-one-out predictions can, and ridge regression on the class indicators has them in closed form. The net is
trained beside those, and so learns only what the ridge would have missed in a new row.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from esl11bench.bayes.priors import GroupPrior
from esl11bench.bayes.terms.base import InputBlock, Term, Wiring, group
from esl11bench.bayes.terms.hierarchy import Group
from esl11bench.pickling import stored


class RidgeSearch(NamedTuple):
    penalties: tuple[float, ...] = tuple(np.geomspace(1e-2, 1e3, 11))  # times the median variance of the components
    logit_spread: float = 10.0  # a prior's deviation for it, which keeps it finite where no row is misjudged
    least_share: float = 1e-6  # of a class whose rows have no weight, so that its logit is finite


SEARCH = RidgeSearch()
_SMALLEST_VARIANCE = 1e-9


class RidgeTerm(Term):
    """The ridge's logits are inputs, whose weights are fixed so that each is added to its own output."""

    def groups(self, wiring: Wiring, inputs: InputBlock) -> list[Group]:
        positions = np.hstack([wiring.direct, wiring.weights[0]])[inputs.rows]
        offsets = group("offsets", positions, wiring.last_layer, GroupPrior(1.0))
        return [replace(offsets, fixed=np.eye(*positions.shape, dtype=np.float32).ravel())]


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
            -(log_softmax(size / spread * scores + log_shares, axis=1) * counts).sum()
            + (size / SEARCH.logit_spread) ** 2 / 2
        )

    best = minimize_scalar(loss, bounds=(0, 5 * SEARCH.logit_spread), options={"xatol": 1e-3})
    return best.fun, best.x / spread


def _principal_axes(scatter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without row weights, the row space's coordinates are on those axes already, which saves most of the time."""
    variances = np.diag(scatter)
    if np.abs(scatter - np.diag(variances)).max() < 1e-5 * np.median(variances):
        return variances, np.eye(len(variances))
    return linalg.eigh(scatter, driver="evd")


def fit_ridge(
    coordinates: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int, n_outputs: int
) -> tuple[RidgeLogits, np.ndarray]:
    """Return the classifier, and each training case's logits from a fit without it."""
    indicators = np.eye(n_classes)[classes]
    counts = indicators * weights[:, None]
    total = weights.sum()
    shares = counts.sum(0) / total
    log_shares = np.log(shares.clip(SEARCH.least_share))
    centre = weights @ coordinates / total
    centred = coordinates - centre
    variances, axes = _principal_axes(centred.T * weights @ centred)
    is_kept = variances > _SMALLEST_VARIANCE * variances.max()
    variances, axes = variances[is_kept], axes[:, is_kept]
    components = centred @ axes
    covariances = components.T @ (counts - weights[:, None] * shares)
    others_shares = (counts.sum(0) - counts) / (total - weights)[:, None]

    squares = components**2
    fits = []
    for penalty in np.array(SEARCH.penalties) * np.median(variances):
        coefficients = covariances / (variances + penalty)[:, None]
        leverages = weights * (1 / total + squares @ (1 / (variances + penalty)))
        residuals = indicators - shares - components @ coefficients
        scores = indicators - residuals / (1 - leverages)[:, None] - others_shares
        loss, gain = _best_gain(scores, log_shares, counts)
        fits.append((loss, gain * coefficients, gain * scores))
    _, coefficients, scores = min(fits, key=lambda fit: fit[0])
    coefficients = axes @ coefficients
    intercepts = log_shares - centre @ coefficients
    ridge = RidgeLogits(_as_outputs(coefficients, n_outputs), _as_outputs(intercepts, n_outputs))
    return ridge, _as_outputs(scores + log_shares, n_outputs).astype(np.float32)
