"""Warm-up: tuning the sampler's moves."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from esl11bench.kernels.hmc.leapfrog import new_particle
from esl11bench.sampling.moves import Transition, rescale_directions
from esl11bench.sampling.state import Noise, State, Tuning
from esl11bench.training.jobs import Tick

TARGET_ACCEPTANCE = 0.85
_TARGET_GROWTH = 1.0  # where squared distance for each gradient peaks
_FROZEN_ITERATIONS = 5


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
    def begin(
        cls, transition: Transition, position: np.ndarray, rng: np.random.Generator, step_size: float | None
    ) -> "WarmUp":
        posterior = transition.posterior
        prior = posterior.prior
        particle = new_particle(posterior.problem.layout.size)
        particle.position[:] = position
        state = State(particle, math.nan, prior.expected_precisions(), Noise())
        posterior.evaluate(state)
        rescale_sizes = np.full(len(rescale_directions(prior)), 0.1)
        tuning = Tuning(step_size or 0.1, 16, np.ones(prior.n_groups), rescale_sizes)
        for _ in range(3):  # the two levels of a split group need a few sweeps to agree
            state = transition.gibbs(state, tuning, rng, 0.0)
        return cls(transition, state, tuning, rng, adapts_step_size=step_size is None)

    def advance(self, n_iterations: int, planned: int, max_steps: int, tick: Tick) -> None:
        """Take some more of a planned number of iterations."""
        tuning = self.tuning
        tuning.n_steps = min(tuning.n_steps, max_steps)
        done = len(self.log_likelihoods)
        for iteration in range(done, done + n_iterations):
            gain = max(0.1, (1 + iteration / 4) ** -0.6)
            trajectory = self.transition.follow_trajectory(self.state, tuning, self.rng, tick, measure_growth=True)
            if self.adapts_step_size:
                tuning.step_size *= math.exp(gain * (trajectory.acceptance - TARGET_ACCEPTANCE))
            if not trajectory.divergent:
                surplus = min(max(trajectory.growth - _TARGET_GROWTH, -1), 1) * trajectory.acceptance
                tuning.n_steps = min(max(tuning.n_steps * math.exp(gain * surplus), 2), max_steps)
            # An optimum's weights are smaller than typical ones, so precisions wait until the weights have spread.
            if iteration >= _FROZEN_ITERATIONS:
                self.state = self.transition.move_scales(self.state, tuning, self.rng, gain)
                if iteration < 0.7 * planned:
                    self.transition.curvature.adapt(tuning.curvature_factors, self.state, gain / 3)
            self.log_likelihoods.append(self.transition.posterior.log_likelihood(self.state))
            self.log_step_sizes.append(math.log(tuning.step_size))
            tick(1)

    def final_tuning(self) -> Tuning:
        late = self.log_step_sizes[math.ceil(0.75 * len(self.log_step_sizes)) :]
        if not late:
            return self.tuning
        return replace(self.tuning, step_size=math.exp(np.mean(late)))
