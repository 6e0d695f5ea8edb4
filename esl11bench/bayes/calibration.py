"""Two corrections to a classifier's draws, for classes that the inputs all but determine.

There the prior allows far rougher functions than the truth, and the posterior expects up to three times the errors
that it makes. Averaging the logits of two chains keeps their mean and lessens their scatter. And a few dozen certain
draws cannot show a small chance of error, so the probabilities have a floor.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.families.base import NO_PARAMETERS, Predictive
from esl11bench.bayes.families.categorical import ClassProbabilities
from esl11bench.bayes.mcmc.chain import Chain
from esl11bench.bayes.mcmc.diagnostics import spread_evenly
from esl11bench.bayes.posterior import Model
from esl11bench.pickling import stored


class CalibrationLimits(NamedTuple):
    most_floor: float = 0.002  # of a prediction that is spread evenly, which costs a certain row as much log loss
    most_share: float = 0.4  # of the other chain's logits; at a half, two chains would give the same draws
    notable_share: float = 0.1  # from which leave-one-out scores reweight the other chain's draw in full
    n_judged_cases: int = 4000


LIMITS = CalibrationLimits()
_VALUES_AT_ONCE = 1 << 21


def _of_next_chain(values: np.ndarray, n_iterations: int) -> np.ndarray:
    """For each draw, of one chain after another, the values of the next chain's draw from the same iteration."""
    return np.roll(values, -n_iterations, axis=0)


def averaged_logits(outputs: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Mix into each draw its iteration's share of the next chain's. So no draw depends on which others are kept."""
    of_draws = np.resize(shares, len(outputs))[:, None, None]
    return outputs + of_draws * (_of_next_chain(outputs, len(shares)) - outputs)


@stored("calibration")
@dataclass(frozen=True)
class Calibration:
    floor: float  # the share of each prediction that is spread evenly over the classes
    shares: np.ndarray  # for each iteration that is kept

    def take(self, iterations: np.ndarray) -> "Calibration":
        return replace(self, shares=self.shares[iterations])

    def predictive(self, model: Model, outputs: np.ndarray) -> Predictive:
        plain = model.family.predictive(averaged_logits(outputs, self.shares), NO_PARAMETERS, NO_PARAMETERS)
        assert isinstance(plain, ClassProbabilities)
        log_floor = math.log(self.floor / plain.logs.shape[-1]) if self.floor else -math.inf
        return ClassProbabilities(np.logaddexp(plain.logs + math.log1p(-self.floor), log_floor))

    def joint_log_likelihoods(self, log_likelihoods: np.ndarray) -> np.ndarray:
        """A case's (draw, case) log likelihoods under both of the draws that are averaged.

        Leaving the case out reweights both. The other one counts less where its share is too small to matter, as it
        would only add noise.
        """
        if len(log_likelihoods) == len(self.shares):
            return log_likelihoods
        powers = np.resize(self.shares / LIMITS.notable_share, len(log_likelihoods)).clip(0, 1)
        return log_likelihoods + powers[:, None] * _of_next_chain(log_likelihoods, len(self.shares))


def calibrate(model: Model, training: TrainingSet, chains: list[Chain]) -> Calibration:
    """As in Laplace's rule of succession, n rows do not rule out one exception in n: that is the floor.

    An iteration's share is the square of the share of its draws' training loss that an even average would remove.
    """
    judged = training.take(spread_evenly(training.n_cases, LIMITS.n_judged_cases))
    n_at_once = 1 + _VALUES_AT_ONCE // (len(chains) * judged.n_cases * (model.family.n_outputs + 1))
    gains = [_gains(model, judged, chains, draws) for draws in gen_batches(chains[0].n_draws, n_at_once)]
    shares = np.minimum(np.concatenate(gains) ** 2, LIMITS.most_share).astype(np.float32)
    return Calibration(min(1 / training.weights.sum(), LIMITS.most_floor), shares)


def _gains(model: Model, judged: TrainingSet, chains: list[Chain], draws: slice) -> np.ndarray:
    outputs = model.outputs([chain.draws.parameters[draws] for chain in chains], judged.inputs)

    def losses(logits: np.ndarray) -> np.ndarray:
        log_densities = model.family.predictive(logits, NO_PARAMETERS, NO_PARAMETERS).log_densities(judged.y)
        return -(log_densities * judged.weights).sum(1).reshape(len(chains), -1).sum(0)

    apart = losses(outputs)
    together = losses(averaged_logits(outputs, np.full(len(apart), 0.5)))
    return np.divide(apart - together, apart, out=np.zeros_like(apart), where=apart > together)
