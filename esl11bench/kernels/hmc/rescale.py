"""Metropolis moves that scale whole groups of parameters together with their prior widths.

Given thousands of weights a Gibbs update barely moves their precision. These moves hold the
weights fixed in units of the width, so only the data and the hyperprior resist them.
"""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.hmc.precisions import Hierarchy
from esl11bench.kernels.hmc.walker import Walker, copy_values
from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.net.batch import Batch, run_batch
from esl11bench.kernels.net.frame import Workspace
from esl11bench.kernels.net.tables import Tables

_TARGET_ACCEPTANCE = 0.44  # the best for a random walk in one dimension


class Rescaling(NamedTuple):
    directions: np.ndarray  # each is a row that marks groups
    n_tried: int  # in an iteration
    prior: Hierarchy


@helper
def _choose(order: np.ndarray, n_chosen: int, rng: np.random.Generator) -> None:
    """Bring a random few to the front, unless all are wanted."""
    for i in range(len(order)):
        order[i] = i
    if n_chosen < len(order):
        for i in range(n_chosen):
            other = i + int(rng.random() * (len(order) - i))
            order[i], order[other] = order[other], order[i]


@helper
def _log_prior_ratio(group: int, log_factor: float, precision: float, prior: Hierarchy) -> float:
    """The prior is that of the log precision, in which the move is symmetric."""
    if precision * math.exp(-2 * log_factor) < prior.least_precisions[group]:
        return -math.inf
    rate = prior.shapes[group] * prior.widths_squared[group]
    return -prior.shapes[group] * log_factor - rate * precision * math.expm1(-2 * log_factor) / 2


@helper
def rescale_groups(
    walker: Walker, rescaling: Rescaling, gain: float,
    rng: np.random.Generator, tables: Tables, batch: Batch, work: Workspace,
) -> None:  # fmt: skip
    """Try some of the directions. A `gain` above zero adapts each direction's size."""
    directions, n_tried, prior = rescaling
    now = walker.now
    particle = walker.particle
    trial = walker.trial
    precisions = walker.precisions
    sizes = walker.rescale_sizes
    n_directions, n_groups = directions.shape
    order = np.empty(n_directions, np.int64)
    _choose(order, n_tried, rng)
    log_factors = np.zeros(n_tried)
    for move in range(n_tried):
        log_factors[move] = sizes[order[move]] * rng.standard_normal()
    factors = trial.momentum  # a trial has no use for one
    for move in range(n_tried):
        direction = order[move]
        log_factor = log_factors[move]
        log_ratio = 0.0
        for group in range(n_groups):
            factors[group] = 1
            if directions[direction, group]:
                factors[group] = math.exp(log_factor)
                log_ratio += _log_prior_ratio(group, log_factor, precisions[group], prior)
        for i in range(len(particle.position)):
            trial.position[i] = particle.position[i] * factors[prior.group_labels[i]]
        new_loss = run_batch(trial.gradient, trial.momentum[:0], trial.position, tables, batch, work)
        log_ratio += now.loss - new_loss
        acceptance = 0.0 if math.isnan(log_ratio) else math.exp(min(log_ratio, 0.0))
        sizes[direction] *= math.exp(gain * (acceptance - _TARGET_ACCEPTANCE))
        if rng.random() < acceptance:
            now.loss = new_loss
            copy_values(particle.position, trial.position)
            copy_values(particle.gradient, trial.gradient)
            shrinkage = math.exp(-2 * log_factor)
            for i in range(len(precisions)):
                if directions[direction, prior.owners[i]]:
                    precisions[i] *= shrinkage
    now.n_gradients += n_tried
