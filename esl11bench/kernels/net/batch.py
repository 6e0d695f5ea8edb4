"""Losses, gradients and outputs over all cases at once, for L-BFGS, HMC and prediction."""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.aliases import Matrix
from esl11bench.kernels.jit.compiler import helper, kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.backprop import block_backward, block_forward
from esl11bench.kernels.net.frame import (
    Workspace,
    aligned_zeros,
    block_size,
    make_workspace,
    n_inputs,
    open_frame,
    row_stride,
    whole_lines,
)
from esl11bench.kernels.net.levels import add_level_gradient, sum_levels
from esl11bench.kernels.net.sparse import NOT_SPARSE, Compressed, add_sparse_transposed, compress, sparse_multiply
from esl11bench.kernels.net.tables import BIASES_AT, LARGEST_BLOCK, LEVELS_AT, N_IN, N_OUT, Tables
from esl11bench.kernels.net.weighted import weighted_forward
from esl11bench.kernels.simd.matrices import ADD, fill, multiply, padded, transpose
from esl11bench.kernels.simd.pointers import address, flush_denormals, restore_denormals
from esl11bench.kernels.simd.vectors import load, store


class Batch(NamedTuple):
    """Cases laid out once for many passes. It is only read, so threads may share it."""

    n_cases: int
    block: int
    loss_kind: int
    n_targets: int  # of each case
    inputs: np.ndarray  # (block, input, case) with a last row of padding; empty if sparse
    targets: np.ndarray  # (block, target, case) with a last row of case weights
    by_case: Compressed
    by_input: Compressed  # the same values; a part of a batch has none
    offsets: np.ndarray  # sparse only: added to every case, and followed by a 1
    levels: np.ndarray  # (case, category): the rows of weights that each case looks up


def blocked(rows: np.ndarray, last_row: np.ndarray | float, block: int) -> np.ndarray:
    """Lay (case, column) values out as (block, column, case), with one more column."""
    firsts = range(0, len(rows), block)
    shape = len(firsts), rows.shape[1] + 1, row_stride(block)
    flat = aligned_zeros(math.prod(shape))
    last_values = np.broadcast_to(last_row, len(rows))
    for target, first in zip(flat.reshape(shape), firsts, strict=True):
        cases = rows[first : first + block]
        target[:-1, : len(cases)] = cases.T
        target[-1, : len(cases)] = last_values[first : first + block]
    return flat


def make_batch(
    tables: Tables, X: Matrix, offsets: np.ndarray | None, levels: np.ndarray | None = None,
    targets: np.ndarray | None = None, loss_kind: int = 0, most_block: int = LARGEST_BLOCK,
) -> Batch:  # fmt: skip
    """X is dense, or sparse with `offsets` added to each row. `targets` ends in a column of case weights."""
    n_cases = X.shape[0]
    block = min(block_size(tables, n_cases, n_inputs(tables) if offsets is None else 0), most_block)
    nothing = aligned_zeros(0)
    batch = Batch(
        n_cases=n_cases,
        block=block,
        loss_kind=loss_kind,
        n_targets=0 if targets is None else targets.shape[1] - 1,
        inputs=blocked(X, tables.pad_values[0], block) if offsets is None else nothing,
        targets=nothing if targets is None else blocked(targets[:, :-1], targets[:, -1], block),
        by_case=NOT_SPARSE,
        by_input=NOT_SPARSE,
        offsets=nothing,
        levels=np.zeros((n_cases, 0), np.int32) if levels is None else np.array(levels, np.int32, order="C"),
    )
    if offsets is None:
        return batch
    by_input = NOT_SPARSE if targets is None else compress(X.T)
    return batch._replace(by_case=compress(X), by_input=by_input, offsets=np.append(offsets, 1).astype(np.float32))


@helper
def part_of(batch: Batch, first_block: int, n_blocks: int) -> Batch:
    """The cases in some adjacent blocks, which are not copied."""
    n_all_blocks = (batch.n_cases + batch.block - 1) // batch.block
    first = first_block * batch.block
    by_case = batch.by_case
    return Batch(
        min(n_blocks * batch.block, batch.n_cases - first), batch.block, batch.loss_kind, batch.n_targets,
        batch.inputs[len(batch.inputs) // n_all_blocks * first_block :],
        batch.targets[len(batch.targets) // n_all_blocks * first_block :],
        Compressed(by_case.starts[first:], by_case.indices, by_case.values),
        Compressed(by_case.starts[:0], by_case.indices[:0], by_case.values[:0]),
        batch.offsets, batch.levels[first:],
    )  # fmt: skip


def batch_workspace(tables: Tables, batch: Batch) -> Workspace:
    if not batch.offsets.size:
        return make_workspace(tables, batch.block)
    # A sparse first layer keeps a row of units for every case, and one for its biases, at the end of the scratch.
    return make_workspace(tables, batch.block, (batch.n_cases + 1) * whole_lines(tables.layers[0, N_OUT]))


@kernel
def run_batch(
    gradient: np.ndarray, outputs: np.ndarray, parameters: np.ndarray, tables: Tables, batch: Batch, work: Workspace
) -> float:
    """Fill the gradient of the summed loss, and return that loss; fill the linear (case, output) values.

    An empty `gradient` or `outputs` is skipped.
    """
    mode = flush_denormals()
    frame = open_frame(tables, work)
    w = address(parameters)
    g = address(gradient)
    stride = work.stride
    n_cases = batch.n_cases
    n_in = frame.layers[N_IN]
    n_units = frame.layers[N_OUT]
    n_outputs = frame.last_layer[N_OUT]
    learning = len(gradient) > 0
    fill(g, len(gradient), 0.0)

    sparse = len(batch.offsets) > 0
    offsets = address(batch.offsets)
    step = padded(n_units)
    by_case = frame.scratch + (len(work.scratch) - (n_cases + 1) * step)  # the first layer's sums, later its deltas
    if sparse:
        # The biases follow the weights, so the 1 after the offsets adds them in.
        biases = by_case + n_cases * step
        fill(biases, n_units, 0.0)
        multiply(1, n_units, n_in + 1, biases, frame.index, 0, offsets, 0, 1, w, frame.index, n_units, w, ADD)
        cases = batch.by_case
        sparse_multiply(
            n_cases, n_units, by_case, step,
            address(cases.starts), address(cases.indices), address(cases.values),
            w, n_units, biases, offsets + n_in, 0,
        )  # fmt: skip

    n_categories = batch.levels.shape[1]
    levels_at = frame.layers[LEVELS_AT]
    loss = 0.0
    for first in range(0, n_cases, batch.block):
        count = min(batch.block, n_cases - first)
        at = first // batch.block * stride
        x = address(batch.inputs) + at * (n_in + 1)
        if sparse:
            transpose(count, n_units, frame.units, stride, by_case + first * step, frame.index, step)
        levels = address(batch.levels) + first * n_categories
        if n_categories:
            if not sparse:
                weighted_forward(frame.units, x, w, frame.panels, frame.layers, frame.index, padded(count), stride)
            sum_levels(frame.scratch, step, w + levels_at, levels, count, n_categories, n_units)
            transpose(count, n_units, frame.deltas, stride, frame.scratch, frame.index, step)
            for i in range(0, n_units * stride, LANES):
                store(frame.units, i, load(frame.units, i) + load(frame.deltas, i))
        linear = block_forward(frame, w, x, count, sparse or n_categories > 0)
        if len(outputs):
            for case in range(count):
                for output in range(n_outputs):
                    outputs[(first + case) * n_outputs + output] = linear[output * stride + case]
        if learning:
            targets = address(batch.targets) + at * (batch.n_targets + 1)
            case_weights = targets + batch.n_targets * stride
            loss += block_backward(frame, g, w, x, targets, case_weights, batch.loss_kind, count, sparse)
            if sparse:
                transpose(n_units, count, by_case + first * step, step, frame.deltas, frame.index, stride)
            if n_categories:
                transpose(n_units, count, frame.scratch, step, frame.deltas, frame.index, stride)
                add_level_gradient(g + levels_at, frame.scratch, step, levels, count, n_categories, n_units)

    if sparse and learning and len(batch.by_input.starts):
        inputs = batch.by_input
        sparse_multiply(
            n_in, n_units, g, n_units,
            address(inputs.starts), address(inputs.indices), address(inputs.values),
            by_case, step, g + frame.layers[BIASES_AT], offsets, 1,
        )  # fmt: skip
    elif sparse and learning:
        multiply(
            n_in,
            n_units,
            1,
            g,
            frame.index,
            n_units,
            offsets,
            1,
            0,
            g + frame.layers[BIASES_AT],
            frame.index,
            0,
            g,
            ADD,
        )
        cases = batch.by_case
        add_sparse_transposed(
            n_cases, n_units, g, address(cases.starts), address(cases.indices), address(cases.values), by_case, step
        )
    restore_denormals(mode)
    return loss
