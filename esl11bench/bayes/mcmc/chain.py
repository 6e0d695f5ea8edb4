"""One Markov chain, and the draws that it keeps."""

import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from esl11bench.aliases import Selection
from esl11bench.bayes.families.base import Predictive
from esl11bench.bayes.mcmc.moves import Transition, new_trace
from esl11bench.bayes.mcmc.state import State, Tuning
from esl11bench.bayes.posterior import Model
from esl11bench.kernels.hmc.iteration import Trace
from esl11bench.pickling import stored
from esl11bench.training.jobs import Tick
from esl11bench.training.scaling import Inputs


@stored("draws")
class Draws(NamedTuple):
    """Each field has one entry for each draw."""

    parameters: np.ndarray
    group_precisions: np.ndarray
    family_parameters: np.ndarray
    log_likelihood: np.ndarray
    acceptance: np.ndarray
    divergent: np.ndarray
    n_steps: np.ndarray

    @classmethod
    def none(cls) -> "Draws":
        return cls(*[np.empty(0)] * len(cls._fields))

    def take(self, which: Selection) -> "Draws":
        return Draws(*(values[which].copy() for values in self))


@stored("chain")
@dataclass
class Chain:
    """All that is needed to go on from where the chain stopped."""

    state: State
    tuning: Tuning
    rng: np.random.Generator
    n_gradients: float
    draws: Draws
    thinning: int = 1
    n_iterations: int = 0
    n_accepted: int = 0
    n_divergent: int = 0

    @property
    def n_draws(self) -> int:
        return len(self.draws.log_likelihood)

    def moved_to(self, other: "Chain") -> "Chain":
        """A copy that keeps its draws, but will go on from where the other is."""
        return replace(self, state=other.state, tuning=other.tuning, rng=other.rng, n_gradients=other.n_gradients)

    def extended(self, transition: Transition, n_iterations: int, most_draws: int, tick: Tick) -> "Chain":
        """A copy that has sampled on. Whenever `most_draws` would be passed, every other draw is let go."""
        iterations = range(self.n_iterations, self.n_iterations + n_iterations)
        thinning = self.thinning
        earlier = self.draws
        while len(earlier.log_likelihood) + _n_multiples(iterations, thinning) > most_draws:
            earlier = Draws(*(values[1::2] for values in earlier))
            thinning *= 2

        # The new draws go straight to their place, since the parameters are large.
        n_earlier = len(earlier.log_likelihood)
        n_draws = n_earlier + _n_multiples(iterations, thinning)
        state, tuning, rng = copy.deepcopy((self.state, self.tuning, self.rng))
        trace = new_trace(n_draws, len(state.particle.position), transition.posterior.model.prior.n_groups, thinning)
        new = slice(n_earlier, None)
        places = Trace(thinning, trace.parameters[new], trace.group_precisions[new], trace.statistics[new])
        tally = transition.run(state, tuning, rng, iterations, places, tick)
        statistics = [trace.statistics[name].copy() for name in Draws._fields[3:]]
        family_parameters = np.pad(tally.family_parameters, [(n_earlier, 0), (0, 0)])
        draws = Draws(trace.parameters, trace.group_precisions, family_parameters, *statistics)
        if n_earlier:
            for values, earlier_values in zip(draws, earlier, strict=True):
                values[:n_earlier] = earlier_values
        return Chain(
            state,
            tuning,
            rng,
            n_gradients=self.n_gradients + tally.n_gradients,
            draws=draws,
            thinning=thinning,
            n_iterations=iterations.stop,
            n_accepted=self.n_accepted + tally.n_accepted,
            n_divergent=self.n_divergent + tally.n_divergent,
        )


def _n_multiples(iterations: range, thinning: int) -> int:
    """How many of the iterations are kept."""
    return iterations.stop // thinning - iterations.start // thinning


def predictive_of(model: Model, chains: list[Chain], inputs: Inputs, which: Selection = slice(None)) -> Predictive:
    """The plain posterior's distribution at some training cases, under those draws of one chain after another."""
    outputs = model.outputs([chain.draws.parameters[which] for chain in chains], inputs)
    return model.family.predictive(outputs, family_parameters(chains, which), np.zeros(outputs.shape[1]))


def family_parameters(chains: list[Chain], which: Selection = slice(None)) -> np.ndarray:
    """Of those draws of one chain after another."""
    return np.concatenate([chain.draws.family_parameters[which] for chain in chains])
