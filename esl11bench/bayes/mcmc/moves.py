"""The moves of the sampler: what they need of a model, and the calls of the kernel that makes them."""

from typing import NamedTuple

import numpy as np

from esl11bench.bayes.mcmc.curvature import Curvature
from esl11bench.bayes.mcmc.state import Noise, State, Tuning
from esl11bench.bayes.posterior import Posterior
from esl11bench.bayes.terms.grouping import biases_name, weights_name
from esl11bench.bayes.terms.hierarchy import Prior
from esl11bench.kernels.hmc.iteration import STATISTICS, Adaptation, Moves, Trace, gibbs, iterate
from esl11bench.kernels.hmc.leapfrog import new_particle
from esl11bench.kernels.hmc.rescale import Rescaling
from esl11bench.kernels.hmc.walker import SCALARS, Walker
from esl11bench.training.jobs import Tick

RESCALES_IN_TURN = 4
GRADIENT_OVERHEAD = 3e5  # like the next, in the units of `Problem.work`
_WORK_PER_CALL = 4e9  # about a tenth of a second, so that Ctrl-C is heard
_GIBBS_SUFFICES = 4  # up to this many weights for each unit of shape, Gibbs updates soon cross the prior
NO_ADAPTATION = Adaptation(n_planned=0, max_steps=0, adapts_step_size=False, target_acceptance=0.0)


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


def _rescaling(prior: Prior, n_layers: int) -> Rescaling:
    directions = rescale_directions(prior)
    marks = np.zeros((len(directions), prior.n_groups), bool)
    for row, indices in zip(marks, directions, strict=True):
        row[indices] = True
    # Each try costs a gradient, so a prior with groups beyond each layer's two takes its directions in turns.
    is_plain = prior.n_groups == 2 * n_layers
    n_tried = len(directions) if is_plain else min(RESCALES_IN_TURN, len(directions))
    return Rescaling(marks, n_tried, prior.hierarchy())


def _records(count: int, fields: np.dtype) -> np.ndarray:
    """Zeros whose fields are attributes in Python, as they are in kernels."""
    return np.zeros(count, np.dtype((np.record, fields)))


def new_trace(n_rows: int, n_parameters: int = 0, n_groups: int = 0, thinning: int = 1) -> Trace:
    parameters = np.empty((n_rows, n_parameters), np.float32)
    return Trace(thinning, parameters, np.empty((n_rows, n_groups)), _records(n_rows, STATISTICS))


class Tally(NamedTuple):
    n_gradients: int
    n_accepted: int
    n_divergent: int


class Transition:
    """Moves a state, and tunes the moves, in place. One for each thread."""

    def __init__(self, posterior: Posterior, curvature: Curvature) -> None:
        self.posterior = posterior
        problem = posterior.problem
        self._trial = new_particle(problem.layout.size)
        self.moves = Moves(
            geometry=curvature.geometry,
            metric=curvature.new_metric(),
            rescaling=_rescaling(posterior.prior, len(problem.layout.spans)),
            hierarchy=posterior.prior.hierarchy(),
            observed=posterior.observed,
            steps_at_once=1 + int(_WORK_PER_CALL / problem.work),
            gradients_per_call=1 + int(_WORK_PER_CALL / (problem.work + GRADIENT_OVERHEAD)),
        )

    def _walker(self, state: State, tuning: Tuning) -> Walker:
        now = _records(1, SCALARS)[0]
        now.loss = state.loss
        now.noise_precision, now.freedom = state.noise
        now.step_size = tuning.step_size
        now.typical_steps = tuning.n_steps
        return Walker(
            now, state.particle, self._trial, state.precisions, tuning.curvature_factors, tuning.rescale_sizes
        )

    def _settle(self, walker: Walker, state: State, tuning: Tuning) -> Tally:
        now = walker.now
        state.loss = float(now.loss)
        state.noise = Noise(float(now.noise_precision), float(now.freedom))
        tuning.step_size = float(now.step_size)
        tuning.n_steps = float(now.typical_steps)
        self.posterior.n_gradients += int(now.n_gradients)
        return Tally(int(now.n_gradients), int(now.n_accepted), int(now.n_divergent))

    def gibbs(self, state: State, tuning: Tuning, rng: np.random.Generator) -> None:
        """The Gibbs updates alone."""
        walker = self._walker(state, tuning)
        gibbs(walker, self.moves, rng, *self.posterior.objective.arguments)
        self._settle(walker, state, tuning)

    def run(
        self,
        state: State,
        tuning: Tuning,
        rng: np.random.Generator,
        iterations: range,
        trace: Trace,
        tick: Tick,
        adaptation: Adaptation = NO_ADAPTATION,
    ) -> Tally:
        """Take those iterations, counted from the start of warm-up or of sampling, and fill the trace."""
        walker = self._walker(state, tuning)
        now = walker.now
        now.n_iterations = iterations.start
        while now.n_iterations < iterations.stop:
            n_before = now.n_iterations
            iterate(iterations.stop, walker, self.moves, adaptation, trace, rng, *self.posterior.objective.arguments)
            tick(int(now.n_iterations - n_before))
        return self._settle(walker, state, tuning)
