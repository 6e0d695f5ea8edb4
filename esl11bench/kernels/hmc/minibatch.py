"""Steps on minibatches, for the descent that starts a chain and for Langevin dynamics on a large table.

Both have momentum, and scale each coordinate of the metric by the size of its recent gradients. At a temperature of
zero that is Adam. At a temperature of one it is stochastic gradient Hamiltonian Monte Carlo (Chen et al. 2014).
"""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.hmc.leapfrog import Metric, Particle, whiten
from esl11bench.kernels.jit.compiler import kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.batch import Batch, part_of, run_batch
from esl11bench.kernels.net.frame import Workspace
from esl11bench.kernels.net.tables import Tables
from esl11bench.kernels.simd.pointers import address, flush_denormals, restore_denormals
from esl11bench.kernels.simd.vectors import fma, if_less, load_until, splat, square_root, store_until

FRICTION = 0.1  # the share of the momentum that a step renews
_FORGETTING = 0.002  # the weight of a step in the mean squares

STEPS = np.dtype([("minibatch", np.int64), ("noise_at", np.int64), ("rate", float), ("noise", float)], align=True)


class Division(NamedTuple):
    """Of a batch into minibatches."""

    n_blocks: int  # in each
    n_minibatches: int


class Pace(NamedTuple):
    """Where gradients have the mean square s, the rate is divided by  least + by_root sqrt(s) + by_square s."""

    least: np.ndarray  # for each coordinate
    by_root: float
    by_square: float


@kernel
def take_minibatch_steps(
    particle: Particle, mean_squares: np.ndarray, n_averaged: int, steps: np.ndarray, division: Division,
    pace: Pace, normals: np.ndarray, metric: Metric, tables: Tables, batch: Batch, work: Workspace,
) -> float:  # fmt: skip
    """Move the particle in place, and return the sum of the minibatches' losses.

    Each of the STEPS adds the `normals` from `noise_at` on, times its `noise`. The particle's gradient is scratch.
    """
    mode = flush_denormals()
    w = address(particle.position)
    p = address(particle.momentum)
    g = address(particle.gradient)
    s = address(mean_squares)
    size = len(metric.steps)
    n_rows = len(metric.rows)
    n_whitened = n_rows * metric.unit_bounds[-1]
    scratch = address(metric.scratch)
    loss = 0.0
    for number in range(len(steps)):
        step = steps[number]
        part = part_of(batch, step.minibatch * division.n_blocks, division.n_blocks)
        loss += run_batch(particle.gradient, metric.steps[:0], particle.position, tables, part, work)
        if not math.isfinite(loss):
            break
        scale = splat(float(division.n_minibatches))
        for i in range(0, size, LANES):
            pull = load_until(address(metric.precisions), i, size) * load_until(w, i, size)
            store_until(g, i, size, fma(load_until(g, i, size), scale, pull))
        whiten(scratch, g, metric, 1, n_rows)
        for i in range(0, n_whitened, LANES):
            store_until(g, i, n_whitened, load_until(scratch, i, n_whitened))

        forgetting = splat(max(1 / (n_averaged + number + 1), _FORGETTING))
        z = address(normals) + step.noise_at
        for i in range(0, size, LANES):
            slope = load_until(g, i, size) * load_until(address(metric.steps), i, size)
            mean_square = load_until(s, i, size)
            mean_square = fma(slope * slope - mean_square, forgetting, mean_square)
            store_until(s, i, size, mean_square)
            resistance = fma(mean_square, pace.by_square, load_until(address(pace.least), i, size))
            rate = step.rate / fma(square_root(mean_square), pace.by_root, resistance)
            length = square_root(rate * FRICTION)
            # The gradients' noise would give this temperature, but over an epoch it cancels, and more so at a low rate.
            heat = rate * mean_square * 0.5
            variance = (1.0 - heat * heat) * (2 * FRICTION)
            noise = square_root(if_less(0.0, variance, variance, 0.0)) * load_until(z, i, size) * step.noise
            momentum = fma(load_until(p, i, size), 1 - FRICTION, noise - length * slope)
            store_until(p, i, size, momentum)
            store_until(g, i, size, length * momentum * load_until(address(metric.steps), i, size))

        whiten(scratch, g, metric, n_rows, 1)
        for i in range(0, n_whitened, LANES):
            store_until(w, i, n_whitened, load_until(w, i, n_whitened) + load_until(scratch, i, n_whitened))
        for i in range(n_whitened, size, LANES):
            store_until(w, i, size, load_until(w, i, size) + load_until(g, i, size))
    restore_denormals(mode)
    return loss
