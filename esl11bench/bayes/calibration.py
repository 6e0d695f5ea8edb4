"""Two corrections to a classifier's draws, for classes that the inputs all but determine."""

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.bayes.mcmc.chain import Chain, pooled_noise
from esl11bench.bayes.mcmc.diagnostics import spread_evenly
from esl11bench.bayes.posterior import Model
from esl11bench.training.objective import Problem

MOST_DOUBT = 0.002
MOST_BLEND = 0.4
_JUDGED_CASES = 4000
_VALUES_AT_ONCE = 1 << 21


def doubt(n_rows: float) -> float:
    """The share of each prediction to spread evenly over the classes.

    Where the training rows can be separated every draw is certain, and a few draws cannot show a small chance of
    error. As in Laplace's rule of succession, n rows do not rule out one exception in n.
    """
    return min(1 / n_rows, MOST_DOUBT)


def blended(outputs: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of (chain, draw, row, output) logits: mix into each draw a share of the next chain's, from the same iteration.

    That keeps their mean and lessens their scatter, and no draw depends on which other iterations are kept.
    """
    return outputs + shares[:, None, None] * (np.roll(outputs, -1, axis=0) - outputs)


def blend_shares(model: Model, training: Problem, chains: list[Chain]) -> np.ndarray:
    """For each iteration, the square of the share of its draws' training loss that an even blend would remove.

    Where that is large, the labels hold little noise. The prior then allows far rougher functions than the truth,
    and the posterior expects up to three times the errors that it makes.
    """
    judged = training.take(spread_evenly(training.n_cases, _JUDGED_CASES))
    n_at_once = 1 + _VALUES_AT_ONCE // (len(chains) * judged.targets.size)
    gains = [_gains(model, judged, chains, draws) for draws in gen_batches(chains[0].n_draws, n_at_once)]
    return np.minimum(np.concatenate(gains) ** 2, MOST_BLEND).astype(np.float32)


def _gains(model: Model, judged: Problem, chains: list[Chain], draws: slice) -> np.ndarray:
    outputs = model.outputs([chain.draws.parameters[draws] for chain in chains], judged.inputs)
    noise = pooled_noise(chains, draws)

    def losses(logits: np.ndarray) -> np.ndarray:
        log_densities = model.likelihood.log_densities(logits.reshape(outputs.shape), noise, judged.targets[:, :-1])
        return -(log_densities * judged.targets[:, -1]).sum(1).reshape(len(chains), -1).sum(0)

    by_chain = outputs.reshape(len(chains), -1, *outputs.shape[1:])
    apart = losses(by_chain)
    together = losses(blended(by_chain, np.full(len(apart), 0.5)))
    return np.divide(apart - together, apart, out=np.zeros_like(apart), where=apart > together)
