"""Stochastic gradient descent, with momentum or Adam, over shuffled rows."""

from typing import NamedTuple

import numpy as np

from esl11bench.aliases import Matrix
from esl11bench.kernels.jit.compiler import helper, kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.backprop import block_backward, block_forward
from esl11bench.kernels.net.frame import Workspace, aligned_zeros, n_inputs, open_frame
from esl11bench.kernels.net.single import single_gradient
from esl11bench.kernels.net.sparse import NOT_SPARSE, Compressed, compress
from esl11bench.kernels.net.tables import N_IN, Tables, check_loss
from esl11bench.kernels.simd.matrices import fill, padded, transpose
from esl11bench.kernels.simd.pointers import Pointer, address, flush_denormals, restore_denormals
from esl11bench.kernels.simd.vectors import (
    Vector,
    absolute,
    fma,
    if_less,
    load,
    load_until,
    prefetch,
    splat,
    square_root,
    store,
    total,
)

SQUARE_MEMORY = 0.999  # Adam's beta 2
ADAM_FLOOR = 1e-8


class Rows(NamedTuple):
    """Cases kept row by row, to be gathered in any order."""

    loss_kind: int
    inputs: np.ndarray  # (case, input); empty if sparse
    targets: np.ndarray  # (case, output) with a last column of case weights
    compressed: Compressed
    offsets: np.ndarray  # sparse only: added to every case


def _plain(array: np.ndarray) -> np.ndarray:
    """Any other kind of array would compile the kernels afresh."""
    return np.require(array, np.float32, ["C", "A", "W", "E"])


def make_rows(X: Matrix, offsets: np.ndarray | None, targets: np.ndarray, loss_kind: int) -> Rows:
    check_loss(loss_kind)
    if offsets is None:
        return Rows(loss_kind, _plain(X), _plain(targets), NOT_SPARSE, np.empty(0, np.float32))
    return Rows(loss_kind, np.empty((0, 0), np.float32), _plain(targets), compress(X), _plain(offsets))


class Descent(NamedTuple):
    """An optimiser's state. Arrays run to a whole number of vectors, and are zero past the parameters."""

    parameters: np.ndarray
    accumulator: np.ndarray  # gradients are added here; under SGD it is also the velocity, which saves a pass
    mean: np.ndarray  # Adam only
    mean_square: np.ndarray  # Adam only
    n_decayed: int  # weight decay applies to this many leading parameters
    decay: float  # the penalty's gradient is decay * w, beside the mean loss's
    momentum: float


def gather_space(tables: Tables, rows: Rows, work: Workspace) -> np.ndarray:
    return aligned_zeros((n_inputs(tables) + 1 + rows.targets.shape[1]) * work.stride + LANES)


@helper
def _decayed(w: Pointer, i: int, n_decayed: int) -> Vector:
    return load(w, i) if i + LANES <= n_decayed else load_until(w, i, n_decayed)


@helper
def update(state: Descent, rate: float, batch_size: int, n_updates: int) -> None:
    """One step on all of the parameters."""
    w = address(state.parameters)
    g = address(state.accumulator)
    size = len(state.parameters)
    n_decayed = state.n_decayed
    decay = splat(state.decay)
    momentum = splat(state.momentum)
    if len(state.mean) == 0:
        # The accumulator holds the velocity of the summed loss, so a short last batch weighs less.
        step = splat(-rate / batch_size)
        decay = decay * float(batch_size)
        for i in range(0, size, LANES):
            velocity = fma(_decayed(w, i, n_decayed), decay, load(g, i))
            store(w, i, fma(velocity, step, load(w, i)))
            store(g, i, velocity * momentum)
        return

    means = address(state.mean)
    squares = address(state.mean_square)
    root_bias = np.sqrt(1 - SQUARE_MEMORY ** float(n_updates))
    step = splat(-rate * root_bias / (1 - state.momentum ** float(n_updates)))
    share = splat(1 / batch_size)
    floor = splat(ADAM_FLOOR * root_bias)
    for i in range(0, size, LANES):
        slope = fma(_decayed(w, i, n_decayed), decay, load(g, i) * share)
        mean = fma(load(means, i) - slope, momentum, slope)
        square = fma(load(squares, i), SQUARE_MEMORY, slope * slope * (1 - SQUARE_MEMORY))
        store(w, i, fma(mean / (square_root(square) + floor), step, load(w, i)))
        store(means, i, mean)
        store(squares, i, square)
        store(g, i, 0.0)


@kernel
def is_bounded(parameters: np.ndarray, limit: float) -> bool:
    """Whether all are smaller than the limit, and so none is NaN."""
    n_beyond = splat(0.0)
    for i in range(0, len(parameters), LANES):
        n_beyond += if_less(absolute(load(address(parameters), i)), limit, 0.0, 1.0)
    return total(n_beyond) == 0


@helper
def _gather_sparse(x: Pointer, rows: Rows, cases: Pointer, count: int, stride: int) -> None:
    starts, indices, values = rows.compressed
    for k in range(len(rows.offsets)):
        fill(x + k * stride, min(padded(count), stride), np.float64(rows.offsets[k]))
    for i in range(count):
        for entry in range(starts[cases[i]], starts[cases[i] + 1]):
            x[indices[entry] * stride + i] += values[entry]


@kernel
def minibatch_steps(
    state: Descent, rates: np.ndarray, updates_done: int, order: np.ndarray, batch_size: int,
    tables: Tables, rows: Rows, work: Workspace, gathered: np.ndarray,
) -> float:  # fmt: skip
    """Take a step for each rate, on successive batches of `order`. Return the summed loss on the way."""
    mode = flush_denormals()
    frame = open_frame(tables, work)
    w = address(state.parameters)
    g = address(state.accumulator)
    stride = work.stride
    n_in = frame.layers[N_IN]
    n_targets = rows.targets.shape[1]
    x = address(gathered)
    targets = x + (n_in + 1) * stride
    fill(x + n_in * stride, stride, np.float64(frame.pad_values[0]))
    loss = 0.0
    for step in range(len(rates)):
        end = min((step + 1) * batch_size, len(order))
        for first in range(step * batch_size, end, work.block):
            cases = address(order) + first
            count = min(work.block, end - first)
            if len(rows.offsets):
                _gather_sparse(x, rows, cases, count, stride)
            else:
                transpose(count, n_in, x, stride, address(rows.inputs), cases, n_in)
            transpose(count, n_targets, targets, stride, address(rows.targets), cases, n_targets)
            block_forward(frame, w, x, count, False)
            case_weights = targets + (n_targets - 1) * stride
            loss += block_backward(frame, g, w, x, targets, case_weights, rows.loss_kind, count, False)
        update(state, rates[step], batch_size, updates_done + step + 1)
    restore_denormals(mode)
    return loss


@kernel
def online_steps(
    state: Descent, rates: np.ndarray, updates_done: int, order: np.ndarray, batch_size: int,
    tables: Tables, rows: Rows, work: Workspace, gathered: np.ndarray,
) -> float:  # fmt: skip
    """minibatch_steps for batches too small to fill a vector, with the tables and workspace of `plan_single_cases`."""
    mode = flush_denormals()
    frame = open_frame(tables, work)
    w = address(state.parameters)
    g = address(state.accumulator)
    n_in = frame.layers[N_IN]
    n_targets = rows.targets.shape[1]
    x = address(gathered)
    loss = 0.0
    for step in range(len(rates)):
        for i in range(step * batch_size, min((step + 1) * batch_size, len(order))):
            if len(rows.offsets):
                _gather_sparse(x, rows, address(order) + i, 1, 1)
            else:
                row = address(rows.inputs) + order[i] * n_in
                next_row = address(rows.inputs) + order[min(i + 1, len(order) - 1)] * n_in
                for k in range(0, n_in, LANES):
                    store(x, k, load_until(row, k, n_in))
                    prefetch(next_row, k)
            targets = address(rows.targets) + order[i] * n_targets
            loss += single_gradient(frame, g, w, x, targets, rows.loss_kind)
        update(state, rates[step], batch_size, updates_done + step + 1)
    restore_denormals(mode)
    return loss
