"""The moves of the sampler: what they need of a model, and the calls of the kernel that makes them."""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.bayes.mcmc.curvature import Curvature
from esl11bench.bayes.mcmc.state import State, Tuning
from esl11bench.bayes.posterior import Posterior
from esl11bench.bayes.terms.base import biases_name, weights_name
from esl11bench.bayes.terms.hierarchy import Prior
from esl11bench.kernels.hmc.iteration import FROZEN_ITERATIONS, STATISTICS, Adaptation, Moves, Trace, iterate
from esl11bench.kernels.hmc.leapfrog import new_particle
from esl11bench.kernels.hmc.precisions import draw_precisions
from esl11bench.kernels.hmc.rescale import Rescaling
from esl11bench.kernels.hmc.walker import SCALARS, Walker
from esl11bench.training.jobs import Tick
from esl11bench.training.objective import gradient_work

RESCALES_IN_TURN = 4
GRADIENT_OVERHEAD = 3e5  # like the next, in the units of `gradient_work`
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
    n_gradients: float
    n_accepted: int
    n_divergent: int
    family_parameters: np.ndarray  # of each draw that is kept


class Transition:
    """Moves a state, and tunes the moves, in place. One for each thread."""

    fewest_warmup = 0  # iterations that these moves need, where that is left to the sampler

    def __init__(self, posterior: Posterior, curvature: Curvature) -> None:
        self.posterior = posterior
        model = posterior.model
        work = gradient_work(model.layout, posterior.training.inputs)
        self._trial = new_particle(model.layout.size)
        self.moves = Moves(
            geometry=curvature.geometry,
            metric=curvature.new_metric(),
            rescaling=_rescaling(model.prior, len(model.layout.spans)),
            hierarchy=model.prior.hierarchy(),
            steps_at_once=1 + int(_WORK_PER_CALL / work),
            gradients_per_call=1 + int(_WORK_PER_CALL / (work + GRADIENT_OVERHEAD)),
        )

    def gibbs(self, state: State, rng: np.random.Generator) -> None:
        """Draw the prior's precisions, and then the family's own parameters, given the weights."""
        draw_precisions(state.precisions, state.particle.position, self.moves.hierarchy, rng)
        self.posterior.draw_family_parameters(state, rng)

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
        """Take those iterations, counted from the start of warm-up or of sampling, and fill the trace.

        The kernel takes many at a time, unless the family has parameters of its own to update before each.
        """
        posterior = self.posterior
        n_gradients = posterior.n_gradients
        if math.isnan(state.loss):
            posterior.evaluate(state)
        posterior.adopt(state.family_parameters)
        now = _records(1, SCALARS)[0]
        now.n_iterations = iterations.start
        now.step_size = tuning.step_size
        now.typical_steps = tuning.n_steps
        walker = Walker(
            now, state.particle, self._trial, state.precisions, tuning.curvature_factors, tuning.rescale_sizes
        )
        kept_parameters: list[np.ndarray] = []
        while (n_before := int(now.n_iterations)) < iterations.stop:
            is_frozen = adaptation.n_planned and n_before <= FROZEN_ITERATIONS
            if not (now.is_under_way or is_frozen):
                posterior.draw_family_parameters(state, rng)
            now.loss = state.loss
            now.output_curvature = posterior.loss.curvature
            now.log_constant = posterior.loss.log_constant
            end = n_before + 1 if len(state.family_parameters) else iterations.stop
            iterate(end, walker, self.moves, adaptation, trace, rng, *posterior.arguments)
            state.loss = float(now.loss)
            kept_parameters += [state.family_parameters] * (now.n_kept - len(kept_parameters))
            tick(int(now.n_iterations - n_before))
        tuning.step_size = float(now.step_size)
        tuning.n_steps = float(now.typical_steps)
        posterior.n_gradients += int(now.n_gradients)
        kept = np.reshape(kept_parameters, (len(kept_parameters), len(state.family_parameters)))
        return Tally(posterior.n_gradients - n_gradients, int(now.n_accepted), int(now.n_divergent), kept)
