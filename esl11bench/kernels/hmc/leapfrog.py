"""Hamiltonian dynamics for the energy  loss(w) + sum(precisions * w**2) / 2."""

from typing import NamedTuple

import numpy as np

from esl11bench.kernels.jit.compiler import helper, kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.batch import Batch, run_batch
from esl11bench.kernels.net.frame import Workspace, aligned_zeros
from esl11bench.kernels.net.tables import Tables
from esl11bench.kernels.simd.matrices import multiply
from esl11bench.kernels.simd.pointers import Pointer, address
from esl11bench.kernels.simd.vectors import fma, load_until, precise_total, store_until
from esl11bench.pickling import stored


@stored("particle")
class Particle(NamedTuple):
    position: np.ndarray
    momentum: np.ndarray  # in units where it is standard normal
    gradient: np.ndarray  # of the loss alone, so that it outlives a change of the precisions


def new_particle(size: int) -> Particle:
    return Particle(aligned_zeros(size), aligned_zeros(size), aligned_zeros(size))


class Metric(NamedTuple):
    """How momentum moves the parameters along one trajectory.

    The first layer leads the parameters, as a matrix of (input or bias, unit). Its units may be cut into blocks,
    within which an upper triangular matrix turns each unit's momentum into a velocity.
    """

    steps: np.ndarray
    precisions: np.ndarray
    whiteners: np.ndarray  # (block, input, input)
    unit_bounds: np.ndarray  # where each block starts, and where the last ends
    rows: np.ndarray  # 0, 1, 2... for each input
    scratch: np.ndarray  # twice the first layer, then a zero


def diagonal_metric(steps: np.ndarray, precisions: np.ndarray) -> Metric:
    no_whiteners = np.zeros((0, 0, 0), np.float32)
    return Metric(steps, precisions, no_whiteners, np.zeros(1, np.int64), np.zeros(0, np.int32), aligned_zeros(1))


@helper
def whiten(out: Pointer, values: Pointer, metric: Metric, row_step: int, column_step: int) -> None:
    """Multiply each block by its whitener or, with the two steps exchanged, by the transpose."""
    n_rows = len(metric.rows)
    n_units = metric.unit_bounds[-1]
    rows = address(metric.rows)
    zero = address(metric.scratch) + (len(metric.scratch) - 1)
    for block in range(len(metric.whiteners)):
        first = metric.unit_bounds[block]
        whitener = address(metric.whiteners) + block * n_rows * n_rows
        multiply(
            n_rows, metric.unit_bounds[block + 1] - first, n_rows,
            out + first, rows, n_units,
            whitener, row_step, column_step,
            values + first, rows, n_units,
            zero, 0,
        )  # fmt: skip


@helper
def take_steps(
    particle: Particle, metric: Metric, n_steps: int, tables: Tables, batch: Batch, work: Workspace
) -> tuple[float, int]:
    """Move the particle in place, and return its loss and the steps taken.

    Stops early, returning a loss that is not finite, if the dynamics blow up.
    """
    w = address(particle.position)
    p = address(particle.momentum)
    g = address(particle.gradient)
    epsilon = address(metric.steps)
    tau = address(metric.precisions)
    size = len(metric.steps)
    n_rows = len(metric.rows)
    n_whitened = n_rows * metric.unit_bounds[-1]
    slopes = address(metric.scratch)
    whitened = slopes + n_whitened
    no_outputs = metric.steps[:0]
    loss = 0.0
    for step in range(n_steps + 1):
        kick = -0.5 if step == 0 or step == n_steps else -1.0
        is_moving = step < n_steps

        for i in range(0, n_whitened, LANES):
            slope = fma(load_until(tau, i, n_whitened), load_until(w, i, n_whitened), load_until(g, i, n_whitened))
            store_until(slopes, i, n_whitened, slope)
        whiten(whitened, slopes, metric, 1, n_rows)
        for i in range(0, n_whitened, LANES):
            impulse = load_until(epsilon, i, n_whitened) * kick
            store_until(
                p, i, n_whitened, fma(impulse, load_until(whitened, i, n_whitened), load_until(p, i, n_whitened))
            )
        if is_moving:
            whiten(whitened, p, metric, n_rows, 1)
            for i in range(0, n_whitened, LANES):
                length = load_until(epsilon, i, n_whitened)
                store_until(
                    w, i, n_whitened, fma(length, load_until(whitened, i, n_whitened), load_until(w, i, n_whitened))
                )

        for i in range(n_whitened, size, LANES):
            position = load_until(w, i, size)
            length = load_until(epsilon, i, size)
            slope = fma(load_until(tau, i, size), position, load_until(g, i, size))
            momentum = fma(length * kick, slope, load_until(p, i, size))
            store_until(p, i, size, momentum)
            if is_moving:
                store_until(w, i, size, fma(length, momentum, position))

        if is_moving:
            loss = run_batch(particle.gradient, no_outputs, particle.position, tables, batch, work)
            if not np.isfinite(loss):
                return loss, step + 1
    return loss, n_steps


leapfrog = kernel(take_steps)  # on its own, for tests and benchmarks


@kernel
def prior_and_kinetic_energy(particle: Particle, precisions: np.ndarray) -> float:
    size = len(precisions)
    energy = 0.0
    for i in range(0, size, LANES):
        position = load_until(address(particle.position), i, size)
        momentum = load_until(address(particle.momentum), i, size)
        precision = load_until(address(precisions), i, size)
        energy += precise_total(fma(precision * position, position, momentum * momentum))
    return energy / 2


@helper
def _unwhiten(metric: Metric, displacement: np.ndarray) -> None:
    """Turn a displacement of the parameters into the coordinates of the momentum, by back substitution."""
    n_rows = len(metric.rows)
    n_units = metric.unit_bounds[-1]
    values = address(displacement)
    for block in range(len(metric.whiteners)):
        first = metric.unit_bounds[block]
        last = metric.unit_bounds[block + 1]
        for row in range(n_rows - 1, -1, -1):
            for unit in range(first, last, LANES):
                rest = load_until(values + row * n_units, unit, last)
                for later in range(row + 1, n_rows):
                    rest -= load_until(values + later * n_units, unit, last) * metric.whiteners[block, row, later]
                store_until(values + row * n_units, unit, last, rest / metric.whiteners[block, row, row])


@kernel
def distance_growth(displacement: np.ndarray, momentum: np.ndarray, metric: Metric) -> float:
    """What one more step would add to the log of the squared displacement, measured in steps. It is overwritten."""
    _unwhiten(metric, displacement)
    along = 0.0
    squared = 1e-300
    for i in range(len(metric.steps)):
        if metric.steps[i] > 0:
            travelled = np.float64(displacement[i]) / metric.steps[i]
            along += travelled * momentum[i]
            squared += travelled * travelled
    return 2 * along / squared
