"""Warm-up: tuning the sampler's moves."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from esl11bench.bayes.mcmc.moves import Transition, new_trace, rescale_directions
from esl11bench.bayes.mcmc.starting import Start
from esl11bench.bayes.mcmc.state import State, Tuning
from esl11bench.kernels.hmc.iteration import Adaptation
from esl11bench.kernels.hmc.leapfrog import new_particle
from esl11bench.kernels.hmc.metric import Geometry
from esl11bench.kernels.hmc.precisions import draw_precisions
from esl11bench.training.jobs import Tick

TARGET_ACCEPTANCE = 0.85


def _information_shares(geometry: Geometry) -> np.ndarray:
    """Factors that weigh each weight, among those with its precision, by how much the data can say of it.

    Descent leaves the others, such as those of rare levels, near zero, which is no sign of their scale.
    """
    labels = geometry.precision_labels
    squares = geometry.input_squares.astype(float) + 1e-30
    means = np.bincount(labels, squares) / np.bincount(labels).clip(1)
    return np.sqrt(squares / means[labels]).astype(np.float32)


@dataclass
class WarmUp:
    """One chain, while it adapts by stochastic approximation."""

    transition: Transition
    state: State
    tuning: Tuning
    rng: np.random.Generator
    adapts_step_size: bool
    log_likelihoods: list[float] = field(default_factory=list)
    log_step_sizes: list[float] = field(default_factory=list)

    @classmethod
    def begin(cls, transition: Transition, start: Start, rng: np.random.Generator, step_size: float | None) -> "WarmUp":
        model = transition.posterior.model
        particle = new_particle(model.layout.size)
        particle.position[:] = start.position
        state = State(particle, math.nan, model.prior.expected_precisions(), start.family_parameters)
        transition.posterior.evaluate(state)
        rescale_sizes = np.full(len(rescale_directions(model.prior)), 0.1)
        tuning = Tuning(step_size or 0.1, 16, np.ones(model.prior.n_groups), rescale_sizes)
        typical = particle.position
        if model.is_whitened:  # on a wide table the data say little of any weight, and this would overstate the scale
            typical = typical * _information_shares(transition.moves.geometry)
        for _ in range(3):  # the two levels of a split group need a few sweeps to agree
            draw_precisions(state.precisions, typical, transition.moves.hierarchy, rng)
            transition.posterior.draw_family_parameters(state, rng)
        return cls(transition, state, tuning, rng, adapts_step_size=step_size is None)

    def advance(self, n_iterations: int, planned: int, max_steps: int, tick: Tick) -> None:
        """Take some more of a planned number of iterations."""
        self.tuning.n_steps = min(self.tuning.n_steps, max_steps)
        done = len(self.log_likelihoods)
        iterations = range(done, done + n_iterations)
        trace = new_trace(n_iterations)
        adaptation = Adaptation(int(planned), int(max_steps), self.adapts_step_size, TARGET_ACCEPTANCE)
        self.transition.run(self.state, self.tuning, self.rng, iterations, trace, tick, adaptation)
        self.log_likelihoods += trace.statistics["log_likelihood"].tolist()
        self.log_step_sizes += map(math.log, trace.statistics["step_size"])

    def final_tuning(self) -> Tuning:
        late = self.log_step_sizes[math.ceil(0.75 * len(self.log_step_sizes)) :]
        if not late:
            return self.tuning
        return replace(self.tuning, step_size=math.exp(np.mean(late)))
