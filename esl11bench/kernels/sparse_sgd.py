"""Stochastic descent on wide sparse rows, at a cost that follows their non-zeros.

A column's weights in the first layer are left alone until a batch needs them, and then catch up.

Under SGD that is exact: a step is a linear map of a weight and its velocity, and maps multiply. The offsets o that
centre the inputs give every column a gradient, o times the biases'. So the weights are held as
W = A + outer(o, common), in which A has only the sparse gradient. `common`, and the sums `shift` = o W, take ordinary
steps.

Adam's step is not linear, so a column that has missed k steps takes one that stands for them all, on the mean of their
gradients. For k = 1 it is Adam's own.
"""

from typing import NamedTuple

import numpy as np

from esl11bench.kernels.jit.compiler import helper, kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.backprop import block_backward, block_forward
from esl11bench.kernels.net.frame import Workspace, open_frame, whole_lines
from esl11bench.kernels.net.tables import N_OUT, Tables
from esl11bench.kernels.sgd import Descent, Rows, update
from esl11bench.kernels.simd.matrices import transpose
from esl11bench.kernels.simd.pointers import Pointer, address, flush_denormals, restore_denormals
from esl11bench.kernels.simd.vectors import fma, load, load_until, splat, square_root, store, store_until

# Columns of Adam's history. Row k has the sum of the first k step sizes, the floor at step k, and the shares of
# the mean and the mean square that outlast k steps.
DISTANCE, FLOOR, MEAN_KEPT, SQUARE_KEPT = range(4)
_ROW = 4


class Backlog(NamedTuple):
    """What columns need to catch up."""

    n_taken: np.ndarray  # int32: the steps that each column has had
    history: np.ndarray  # float64, of 4 columns. Under SGD, a binary tree whose nodes are products of 2 x 2 maps
    bias_gradients: np.ndarray  # Adam only: (step, unit), summed over the steps before
    overlaps: np.ndarray  # each case's non-zeros times the offsets
    offsets_squared: float


class _Columns(NamedTuple):
    """The first layer's state and its backlog, as bare pointers."""

    n_units: int
    is_adam: bool
    decay: float
    momentum: float
    batch_size: int
    weights: Pointer
    accumulator: Pointer
    mean: Pointer
    mean_square: Pointer
    offsets: Pointer
    shift: Pointer
    n_taken: Pointer
    history: Pointer
    n_leaves: int
    bias_gradients: Pointer


@helper
def _catch_up_sgd(columns: _Columns, column: int, since: int, now: int) -> None:
    a, b, c, d = 1.0, 0.0, 0.0, 1.0  # the map [[a, b], [c, d]] of all the missed steps
    while since < now:
        node = columns.n_leaves + since
        span = 1
        while node % 2 == 0 and since + 2 * span <= now:
            node //= 2
            span *= 2
        later = columns.history + node * _ROW
        a, c = later[0] * a + later[1] * c, later[2] * a + later[3] * c
        b, d = later[0] * b + later[1] * d, later[2] * b + later[3] * d
        since += span
    end = (column + 1) * columns.n_units
    for i in range(column * columns.n_units, end, LANES):
        weight = load_until(columns.weights, i, end)
        velocity = load_until(columns.accumulator, i, end)
        store_until(columns.weights, i, end, fma(weight, a, velocity * b))
        store_until(columns.accumulator, i, end, fma(weight, c, velocity * d))


@helper
def _catch_up_adam(columns: _Columns, column: int, since: int, now: int) -> None:
    n_missed = now - since
    distance = columns.history[now * _ROW + DISTANCE] - columns.history[since * _ROW + DISTANCE]
    floor = columns.history[now * _ROW + FLOOR]
    mean_kept = columns.history[n_missed * _ROW + MEAN_KEPT]
    square_kept = columns.history[n_missed * _ROW + SQUARE_KEPT]
    mean_kept_on_average = columns.momentum * (1 - mean_kept) / ((1 - columns.momentum) * n_missed)
    share = 1 / (columns.batch_size * n_missed)
    burst = np.sqrt(float(n_missed))  # a gradient that came all in one step has this much more root mean square
    braking = columns.decay * distance * (n_missed - 1) / n_missed  # decay eases as the weight shrinks
    offset = splat(columns.offsets[column])
    step = whole_lines(columns.n_units)
    end = (column + 1) * columns.n_units
    for unit in range(0, columns.n_units, LANES):
        i = column * columns.n_units + unit
        of_biases = load(columns.bias_gradients, now * step + unit) - load(columns.bias_gradients, since * step + unit)
        of_data = fma(offset, of_biases, load_until(columns.accumulator, i, end)) * share
        weight = load_until(columns.weights, i, end)
        of_penalty = weight * columns.decay
        slope = of_data + of_penalty
        size = fma(of_data, burst, of_penalty)
        lead = load_until(columns.mean, i, end) - slope
        square = fma(load_until(columns.mean_square, i, end), square_kept, size * size * (1 - square_kept))
        change = fma(lead, mean_kept_on_average, slope) * -distance / (square_root(square) + (floor + braking))
        store_until(columns.weights, i, end, weight + change)
        store_until(columns.mean, i, end, fma(lead, mean_kept, slope))
        store_until(columns.mean_square, i, end, square)
        store_until(columns.accumulator, i, end, 0.0)
        store(columns.shift, unit, fma(offset, change, load(columns.shift, unit)))


@helper
def _catch_up(columns: _Columns, column: int, now: int) -> None:
    since = np.int64(columns.n_taken[column])
    if since == now:
        return
    if columns.is_adam:
        _catch_up_adam(columns, column, since, now)
    else:
        _catch_up_sgd(columns, column, since, now)
    columns.n_taken[column] = now


@helper
def _add_multiple(out: Pointer, factor: float, source: Pointer, count: int) -> None:
    for i in range(0, count, LANES):
        store_until(out, i, count, fma(load_until(source, i, count), factor, load_until(out, i, count)))


@kernel
def sparse_steps(
    first: Descent, centring: Descent, upper: Descent, backlog: Backlog,
    rates: np.ndarray, updates_done: int, order: np.ndarray, batch_size: int,
    tables: Tables, rows: Rows, work: Workspace, gathered: np.ndarray,
) -> float:  # fmt: skip
    """Like `minibatch_steps`, with the parameters in three parts. It ends with every column caught up.

    `first` has the first layer's weights; `centring` has `common`, then `shift`, each in whole lines; `upper` has the
    rest, from the first layer's biases on, and `tables` count from there.
    """
    mode = flush_denormals()
    frame = open_frame(tables, work)
    w = address(upper.parameters)
    g = address(upper.accumulator)
    n_units = frame.layers[N_OUT]
    n_targets = rows.targets.shape[1]
    step = whole_lines(n_units)
    by_case = address(gathered)  # the first layer's sums, later its deltas
    targets = by_case + work.block * step
    common = address(centring.parameters)
    common_gradient = address(centring.accumulator)
    starts, indices, values = rows.compressed
    columns = _Columns(
        n_units, len(first.mean) > 0, first.decay, first.momentum, batch_size,
        address(first.parameters), address(first.accumulator), address(first.mean), address(first.mean_square),
        address(rows.offsets), common + step,
        address(backlog.n_taken), address(backlog.history), len(backlog.history) // 2, address(backlog.bias_gradients),
    )  # fmt: skip

    loss = 0.0
    for now in range(len(rates)):
        end = min((now + 1) * batch_size, len(order))
        for i in range(now * batch_size, end):
            for entry in range(starts[order[i]], starts[order[i] + 1]):
                _catch_up(columns, np.int64(indices[entry]), now)

        for begin in range(now * batch_size, end, work.block):
            cases = address(order) + begin
            count = min(work.block, end - begin)
            for i in range(count):
                for unit in range(0, n_units, LANES):
                    sums = load_until(w, unit, n_units) + load(columns.shift, unit)
                    sums = fma(load(common, unit), backlog.overlaps[cases[i]], sums)
                    for entry in range(starts[cases[i]], starts[cases[i] + 1]):
                        weights = load_until(columns.weights + indices[entry] * n_units, unit, n_units)
                        sums = fma(weights, values[entry], sums)
                    store(by_case, i * step + unit, sums)
            transpose(count, n_units, frame.units, work.stride, by_case, frame.index, step)
            transpose(count, n_targets, targets, work.stride, address(rows.targets), cases, n_targets)
            block_forward(frame, w, by_case, count, True)
            case_weights = targets + (n_targets - 1) * work.stride
            loss += block_backward(frame, g, w, by_case, targets, case_weights, rows.loss_kind, count, True)
            transpose(n_units, count, by_case, step, frame.deltas, frame.index, work.stride)
            for i in range(count):
                deltas = by_case + i * step
                for entry in range(starts[cases[i]], starts[cases[i] + 1]):
                    _add_multiple(columns.accumulator + indices[entry] * n_units, float(values[entry]), deltas, n_units)
                _add_multiple(common_gradient, 1.0, deltas, n_units)
                along_offsets = backlog.overlaps[cases[i]] + backlog.offsets_squared
                _add_multiple(common_gradient + step, along_offsets, deltas, n_units)

        update(upper, rates[now], batch_size, updates_done + now + 1)
        if columns.is_adam:
            _add_multiple(columns.bias_gradients + (now + 1) * step, 1.0, common_gradient, n_units)
        else:
            update(centring, rates[now], batch_size, updates_done + now + 1)

    for column in range(len(rows.offsets)):
        _catch_up(columns, column, len(rates))
        if not columns.is_adam:
            offset = float(rows.offsets[column])
            _add_multiple(columns.weights + column * n_units, offset, common, n_units)
            _add_multiple(columns.accumulator + column * n_units, offset, common_gradient, n_units)
    restore_denormals(mode)
    return loss
