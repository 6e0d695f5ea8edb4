"""Weighing several models by their predictions of held-out rows.

A model's evidence is the log of its probabilities over its training shares, shaped (row, class). All classes count
equally here, so that the pool is at its best near the threshold of the balanced error rate.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from esl11bench.pickling import stored

_PROBABILITY_FLOOR = 0.002  # bounds what one confident mistake can cost
_WEIGHT_DEVIATION = 0.3  # of the prior, about equal weights
_OFFSET_DEVIATION = 0.3
_LEAST_WEIGHT = 0.1  # of the total, to be worth a fit to all the rows
_FEWEST_JUDGED_ROWS = 150


def evidence_of(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    ratios = probabilities / shares
    return np.log(ratios / ratios.sum(1, keepdims=True) + _PROBABILITY_FLOOR)


def balancing_weights(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes)
    return len(codes) / np.count_nonzero(counts) / counts[codes]


def contenders(evidence: dict[str, np.ndarray], codes: np.ndarray) -> list[str]:
    """All but the models that have under half the best one's gain on guessing, by the Brier score."""
    if len(codes) < _FEWEST_JUDGED_ROWS:
        return list(evidence)
    gains = {}
    for name, values in evidence.items():
        n_classes = values.shape[1]
        errors = np.square(softmax(values, axis=1) - np.eye(n_classes)[codes]).sum(1)
        gains[name] = 1 - 1 / n_classes - np.average(errors, weights=balancing_weights(codes))
    best = max(gains.values())
    return [name for name, gain in gains.items() if best <= 0 or gain >= best / 2]


@stored("pool")
class Pool(NamedTuple):
    """A weighted sum of evidence. The weights need not sum to one, so they also calibrate it."""

    weights: dict[str, float]
    offsets: np.ndarray  # by class

    def __call__(self, evidence: dict[str, np.ndarray]) -> np.ndarray:
        return self.offsets + sum(weight * evidence[name] for name, weight in self.weights.items())


def _likeliest_pool(evidence: dict[str, np.ndarray], codes: np.ndarray) -> Pool:
    stacked = np.stack(list(evidence.values()), axis=-1)
    _, n_classes, n_models = stacked.shape
    row_weights = balancing_weights(codes)[:, None]
    truth = np.eye(n_classes)[codes]
    centre = np.concatenate([np.full(n_models, 1 / n_models), np.zeros(n_classes)])
    precisions = np.repeat([_WEIGHT_DEVIATION**-2, _OFFSET_DEVIATION**-2], [n_models, n_classes])

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = log_softmax(stacked @ parameters[:n_models] + parameters[n_models:], axis=1)
        residuals = row_weights * (np.exp(log_probabilities) - truth)
        gaps = parameters - centre
        loss = precisions @ gaps**2 / 2 - np.sum(row_weights * truth * log_probabilities)
        return loss, precisions * gaps + np.concatenate([np.tensordot(residuals, stacked), residuals.sum(0)])

    bounds = [(0, None)] * n_models + [(None, None)] * n_classes
    found = minimize(loss_and_gradient, centre, jac=True, bounds=bounds, method="L-BFGS-B").x
    return Pool(dict(zip(evidence, found[:n_models].tolist(), strict=True)), found[n_models:])


def fit_pool(evidence: dict[str, np.ndarray], codes: np.ndarray) -> Pool:
    """By penalised log loss. The slightest model is left out, and the rest weighed again, until all matter."""
    pool = _likeliest_pool(evidence, codes)
    slightest = min(pool.weights, key=pool.weights.__getitem__)
    if len(evidence) == 1 or pool.weights[slightest] > _LEAST_WEIGHT * sum(pool.weights.values()):
        return pool
    return fit_pool({name: values for name, values in evidence.items() if name != slightest}, codes)
