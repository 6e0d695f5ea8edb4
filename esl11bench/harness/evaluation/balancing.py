"""The class shares that a fitted classifier's probabilities assume.

The balanced error rate is least when each probability is divided by its class's share. For most models those are
the shares of the training rows. One that was fitted with class weights, on resampled rows or with priors of its own
assumes others, and dividing by the training shares would correct it twice.
"""

import numpy as np
from sklearn.base import BaseEstimator

from esl11bench.harness.study.building import parameters

_REWEIGHTING_PARAMETERS = {
    "auto_class_weights", "class_prior", "class_weight", "class_weights", "is_unbalance", "priors",
    "sampling_strategy", "scale_pos_weight",
}  # fmt: skip
_MOST_PROBED_ROWS = 2000
_FEWEST_PROBED_ROWS = 50  # of each class that has so many
_NOTABLE_RATIO = 2.0


def _parameters(estimator: BaseEstimator) -> list[tuple[str, object]]:
    """The parameters at every depth, without the names of the steps that they belong to."""
    return [(key.rpartition("__")[2], value) for key, value in parameters(estimator).items()]


def declares_reweighting(estimator: BaseEstimator) -> bool:
    for name, value in _parameters(estimator):
        if name in _REWEIGHTING_PARAMETERS and value is not None and value is not False:
            return True
    return False


def calibrates_apart(estimator: BaseEstimator) -> bool:
    """A support vector machine's probabilities are fitted after its decisions, so the two disagree by chance."""
    return any(name == "probability" and value is True for name, value in _parameters(estimator))


def cross_validates(estimator: BaseEstimator) -> bool:
    """Calibrating or stacking on held-out rows undoes the class weights of the models inside."""
    return calibrates_apart(estimator) or any(name == "cv" for name, _ in _parameters(estimator))


def is_imbalanced(counts: np.ndarray) -> bool:
    return bool(counts.max() >= _NOTABLE_RATIO * counts.min())


def probe_rows(y: np.ndarray) -> np.ndarray:
    """Evenly spaced rows of each class."""
    codes = np.unique(y)
    most = max(_FEWEST_PROBED_ROWS, _MOST_PROBED_ROWS // len(codes))
    chosen = []
    for code in codes:
        members = np.flatnonzero(y == code)
        chosen.append(members[np.linspace(0, len(members) - 1, min(len(members), most)).astype(int)])
    return np.sort(np.concatenate(chosen))


def correction_made(probabilities: np.ndarray, y: np.ndarray, weights: np.ndarray | None, shares: np.ndarray) -> float:
    """From 0, if the probabilities of these rows assume the training `shares`, to 1 if they assume equal ones.

    In between, they assume shares in proportion to `shares ** (1 - correction)`. The estimate is rough, so it is
    rounded to an end that is near.
    """
    classes = np.flatnonzero((np.bincount(y, weights, len(shares)) > 0) & (shares > 0))
    if len(classes) < 2 or np.ptp(shares[classes]) == 0:
        return 0.0
    means = np.empty((len(classes), len(classes)))
    for position, code in enumerate(classes):
        members = y == code
        member_weights = None if weights is None else weights[members]
        means[position] = np.average(probabilities[members][:, classes], axis=0, weights=member_weights)
    training = shares[classes] / shares[classes].sum()
    log_training = np.log(training)
    log_assumed = np.log(np.maximum(_stationary(means, training), 1e-12))
    correction = 1 - np.polyfit(log_training - log_training.mean(), log_assumed, 1)[0]
    nearest_end = 0.0 if correction < 0.5 else 1.0
    is_near = abs(correction - nearest_end) * np.ptp(log_training) < np.log(_NOTABLE_RATIO)
    return nearest_end if is_near or not 0 < correction < 1 else float(correction)


def _stationary(means: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The assumed shares, from each class's mean probabilities.

    Probabilities that assume certain shares average to those shares over rows mixed in those shares. Where classes
    are never confused that says nothing, and least squares stays at `start`.
    """
    flows = means.T - np.diag(means.sum(axis=1))
    equations = np.vstack([flows, np.ones(len(start))])
    residuals = np.append(-flows @ start, 0)
    return start + np.linalg.lstsq(equations, residuals, rcond=1e-9)[0]
