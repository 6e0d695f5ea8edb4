"""The moves of the sampler. Each leaves the posterior as it is, whatever its tuning.

All their arithmetic is in kernels, so that small fits, and chains on threads, seldom wait for the interpreter.
"""

import math
from typing import Protocol

import numpy as np

from esl11bench.kernels.hmc.leapfrog import distance_growth, leapfrog, prior_and_kinetic_energy
from esl11bench.kernels.hmc.precisions import draw_precisions
from esl11bench.kernels.hmc.rescale import rescale_groups
from esl11bench.sampling.curvature import Curvature
from esl11bench.sampling.posterior import Posterior
from esl11bench.sampling.priors.grouping import biases_name, weights_name
from esl11bench.sampling.priors.hierarchy import Prior
from esl11bench.sampling.state import State, Trajectory, Tuning
from esl11bench.training.jobs import Tick

DIVERGENT_ENERGY = 1000.0
RESCALES_IN_TURN = 4
_GIBBS_SUFFICES = 4  # up to this many weights for each unit of shape, Gibbs updates soon cross the prior
_WORK_PER_CALL = 4e9  # about a tenth of a second, so that Ctrl-C is heard


class Move(Protocol):
    def __call__(self, state: State, tuning: Tuning, rng: np.random.Generator, gain: float) -> State:
        """The next state, which may be the given one changed. A `gain` above zero lets the move adapt its tuning."""


class Hamiltonian:
    """Hamiltonian Monte Carlo on the weights."""

    def __init__(self, posterior: Posterior, curvature: Curvature) -> None:
        self._posterior = posterior
        self._curvature = curvature
        self._metric = curvature.new_metric()
        self._steps_per_call = 1 + int(_WORK_PER_CALL / posterior.problem.work)

    def __call__(
        self, state: State, tuning: Tuning, rng: np.random.Generator, tick: Tick, *, measure_growth: bool = False
    ) -> Trajectory:
        step_jitter, length_jitter, threshold = rng.random(3).tolist()
        # Small steps now and then free a chain from a sharp region; varied lengths avoid resonance.
        step_size = tuning.step_size * (0.6 + 0.6 * step_jitter)
        n_steps = math.ceil(tuning.n_steps * (1 - 0.5 * length_jitter))
        metric = self._metric
        self._curvature.fill(metric, state, tuning.curvature_factors, step_size)

        moving = self._posterior.proposal
        moving.position[:] = state.particle.position
        moving.gradient[:] = state.particle.gradient
        rng.standard_normal(dtype=np.float32, out=moving.momentum)
        scale = self._posterior.likelihood.loss_scale(state.noise)
        energy_before = scale * state.loss + prior_and_kinetic_energy(moving, metric.precisions)
        loss = state.loss
        n_taken = 0
        while n_taken < n_steps and math.isfinite(loss):
            wanted = min(self._steps_per_call, n_steps - n_taken)
            loss, taken = leapfrog(moving, metric, scale, wanted, *self._posterior.objective.arguments)
            n_taken += taken
            tick(0)
        self._posterior.n_gradients += n_taken

        error = scale * loss + prior_and_kinetic_energy(moving, metric.precisions) - energy_before
        if not math.isfinite(error) or error > DIVERGENT_ENERGY:
            return Trajectory(0.0, accepted=False, divergent=True, n_steps=n_steps, growth=math.nan)
        growth = math.nan
        if measure_growth:
            displacement = moving.position - state.particle.position
            growth = n_steps * distance_growth(displacement, moving.momentum, metric)
        acceptance = math.exp(min(-error, 0.0))
        accepted = threshold < acceptance
        if accepted:
            self._posterior.proposal = state.particle
            state.particle = moving
            state.loss = loss
        return Trajectory(acceptance, accepted, divergent=False, n_steps=n_steps, growth=growth)


def rescale_directions(prior: Prior) -> list[list[int]]:
    """Sets of groups to scale together. The first layer's mix slowest, as their prior is vague, so they get most."""
    weights = prior.index(weights_name(0))
    biases = prior.index(biases_name(0))
    directions = [[weights], [weights, biases], [biases], [weights], [weights, biases]]
    for index, group in enumerate(prior.groups):
        is_slow = len(group.parameters) > _GIBBS_SUFFICES * group.shape and group.fixed is None
        if is_slow and index != weights and group.name != biases_name(group.feeds):
            directions.append([index])
    return directions


class Rescaling:
    """Metropolis moves that scale groups of weights and their prior widths together.

    Given thousands of weights a Gibbs update barely moves their precision. These moves hold the
    weights fixed in units of the width, so only the data and the hyperprior resist them.
    """

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        prior = posterior.prior
        directions = rescale_directions(prior)
        self._directions = np.zeros((len(directions), prior.n_groups), bool)
        for row, indices in zip(self._directions, directions, strict=True):
            row[indices] = True
        self._hierarchy = prior.hierarchy()
        # Each try costs a gradient, so a prior with groups beyond each layer's two takes its directions in turns.
        is_plain = prior.n_groups == 2 * len(posterior.problem.layout.spans)
        self._n_tried = len(directions) if is_plain else min(RESCALES_IN_TURN, len(directions))

    def __call__(self, state: State, tuning: Tuning, rng: np.random.Generator, gain: float) -> State:
        posterior = self._posterior
        state.loss = rescale_groups(
            self._n_tried, self._directions, tuning.rescale_sizes, gain,
            state.precisions, state.particle, posterior.proposal,
            state.loss, posterior.likelihood.loss_scale(state.noise),
            self._hierarchy, rng, *posterior.objective.arguments,
        )  # fmt: skip
        posterior.n_gradients += self._n_tried
        return state


class Gibbs:
    """Draws the prior's precisions, and then the likelihood's own parameters, given the weights."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self._hierarchy = posterior.prior.hierarchy()

    def __call__(self, state: State, tuning: Tuning, rng: np.random.Generator, gain: float) -> State:
        draw_precisions(state.precisions, state.particle.position, self._hierarchy, rng)
        self._posterior.likelihood.update(state, self._posterior, rng)
        return state


class Transition:
    """One whole iteration: a trajectory of the weights, then the moves of everything else. One for each thread."""

    def __init__(self, posterior: Posterior, curvature: Curvature) -> None:
        self.posterior = posterior
        self.curvature = curvature
        self.follow_trajectory = Hamiltonian(posterior, curvature)
        self.gibbs = Gibbs(posterior)
        self._moves: list[Move] = [Rescaling(posterior), self.gibbs]

    def move_scales(self, state: State, tuning: Tuning, rng: np.random.Generator, gain: float = 0.0) -> State:
        for move in self._moves:
            state = move(state, tuning, rng, gain)
        return state
