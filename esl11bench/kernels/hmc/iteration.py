"""Whole iterations of the sampler, so that small fits, and chains on threads, do not wait for the interpreter.

An iteration is a trajectory of the weights, some rescalings, and Gibbs updates of the precisions. Each move leaves
the posterior as it is, whatever its tuning. During warm-up the tuning adapts by stochastic approximation.
"""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.hmc.leapfrog import Metric, take_steps
from esl11bench.kernels.hmc.metric import Geometry, adapt_factors
from esl11bench.kernels.hmc.precisions import Hierarchy, draw_precisions
from esl11bench.kernels.hmc.rescale import Rescaling, rescale_groups
from esl11bench.kernels.hmc.trajectory import begin_trajectory, end_trajectory
from esl11bench.kernels.hmc.walker import Walker, copy_values
from esl11bench.kernels.jit.compiler import helper, kernel
from esl11bench.kernels.net.batch import Batch
from esl11bench.kernels.net.frame import Workspace
from esl11bench.kernels.net.tables import Tables

_TARGET_GROWTH = 1.0  # where squared distance for each gradient peaks
FROZEN_ITERATIONS = 5  # an optimum's weights are smaller than typical ones, so other parameters wait until they spread
_CURVATURE_SHARE = 0.7  # of warm-up, after which the step size has a steady metric to adapt to

STATISTICS = np.dtype(
    [
        ("log_likelihood", float),
        ("acceptance", float),
        ("divergent", bool),
        ("n_steps", np.int64),
        ("step_size", float),
    ],
    align=True,
)


class Moves(NamedTuple):
    """What the moves know of the model. Each thread needs its own, for the buffers in it."""

    geometry: Geometry
    metric: Metric
    rescaling: Rescaling
    hierarchy: Hierarchy
    steps_at_once: int  # of a trajectory
    gradients_per_call: int


class Adaptation(NamedTuple):
    n_planned: int  # iterations of warm-up, or none when it is over
    max_steps: int
    adapts_step_size: bool
    target_acceptance: float


class Trace(NamedTuple):
    """A row for each iteration that is kept. During warm-up the matrices have no columns."""

    thinning: int
    parameters: np.ndarray
    group_precisions: np.ndarray
    statistics: np.ndarray  # of STATISTICS


@helper
def _adapt_trajectories(now: np.record, adaptation: Adaptation, gain: float) -> None:
    if adaptation.adapts_step_size:
        now.step_size *= math.exp(gain * (now.acceptance - adaptation.target_acceptance))
    if not now.divergent:
        surplus = min(max(now.growth - _TARGET_GROWTH, -1.0), 1.0) * now.acceptance
        now.typical_steps = min(max(now.typical_steps * math.exp(gain * surplus), 2.0), float(adaptation.max_steps))


@helper
def _keep(trace: Trace, walker: Walker) -> None:
    now = walker.now
    copy_values(trace.parameters[now.n_kept], walker.particle.position)
    copy_values(trace.group_precisions[now.n_kept], walker.precisions)
    row = trace.statistics[now.n_kept]
    row.log_likelihood = now.log_constant - now.loss
    row.acceptance = now.acceptance
    row.divergent = now.divergent
    row.n_steps = now.n_steps
    row.step_size = now.step_size
    now.n_kept += 1


@kernel
def iterate(
    end: int, walker: Walker, moves: Moves, adaptation: Adaptation, trace: Trace, rng: np.random.Generator,
    tables: Tables, batch: Batch, work: Workspace,
) -> None:  # fmt: skip
    """Go on towards `end` iterations in all. Return early, in mid-trajectory if need be, so that Ctrl-C is heard."""
    now = walker.now
    is_warming_up = adaptation.n_planned > 0
    most_gradients = now.n_gradients + moves.gradients_per_call
    while now.n_iterations < end and now.n_gradients < most_gradients:
        if not now.is_under_way:
            begin_trajectory(walker, moves.metric, moves.geometry, rng)
        n_wanted = min(moves.steps_at_once, now.n_steps - now.n_taken)
        now.trial_loss, n_taken = take_steps(walker.trial, moves.metric, n_wanted, tables, batch, work)
        now.n_taken += n_taken
        now.n_gradients += n_taken
        if now.n_taken < now.n_steps and math.isfinite(now.trial_loss):
            continue
        end_trajectory(walker, moves.metric, is_warming_up)

        gain = 0.0
        if is_warming_up:
            gain = max(0.1, (1 + now.n_iterations / 4) ** -0.6)
            _adapt_trajectories(now, adaptation, gain)
        if not is_warming_up or now.n_iterations >= FROZEN_ITERATIONS:
            rescale_groups(walker, moves.rescaling, gain, rng, tables, batch, work)
            draw_precisions(walker.precisions, walker.particle.position, moves.hierarchy, rng)
            if now.n_iterations < _CURVATURE_SHARE * adaptation.n_planned:
                adapt_factors(walker, gain / 3, moves.geometry)
        now.n_iterations += 1
        if now.n_iterations % trace.thinning == 0:
            _keep(trace, walker)
