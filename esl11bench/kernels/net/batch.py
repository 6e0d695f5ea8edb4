"""Losses, gradients and outputs over all cases at once, for L-BFGS, HMC and prediction."""

import math
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import numpy as np

from esl11bench.aliases import Matrix
from esl11bench.kernels.jit.compiler import helper, kernel, subroutine
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.backprop import block_backward, block_forward
from esl11bench.kernels.net.frame import (
    Frame,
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
from esl11bench.kernels.net.tables import BIASES_AT, LARGEST_BLOCK, LEVELS_AT, N_IN, N_OUT, PATCH, Tables
from esl11bench.kernels.net.weighted import weighted_forward
from esl11bench.kernels.simd.atomics import read_record, write_record
from esl11bench.kernels.simd.matrices import ADD, fill, multiply, padded, transpose
from esl11bench.kernels.simd.pointers import Pointer, address, flush_denormals, restore_denormals
from esl11bench.kernels.simd.vectors import load, load_until, store, store_until
from esl11bench.kernels.team import JOB, PATIENCE, assisted_by, await_all, claim, finish, post

# A part of a batch uses at least so many links, and so many for each parameter, whose gradient it keeps apart.
_LEAST_LINKS = 400_000
_LEAST_USES = 500
_MOST_PARTS = 64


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
    n_cases, n_columns = rows.shape
    n_whole, n_left = divmod(n_cases, block)
    shape = math.ceil(n_cases / block), n_columns + 1, row_stride(block)
    flat = aligned_zeros(math.prod(shape))
    blocks = flat.reshape(shape).transpose(0, 2, 1)
    last_values = np.broadcast_to(last_row, n_cases)[:, None]
    for columns, values in (slice(-1), rows), (slice(-1, None), last_values):
        blocks[:n_whole, :block, columns] = values[: n_cases - n_left].reshape(n_whole, block, values.shape[1])
        blocks[n_whole:, :n_left, columns] = values[n_cases - n_left :]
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


@helper
def _count_parts(batch: Batch, least_part: int, most_parts: int) -> int:
    """A power of two, so that the usual numbers of threads get equal shares."""
    n_parts = 1
    while 2 * n_parts <= most_parts and 2 * n_parts * least_part * batch.block <= batch.n_cases:
        n_parts *= 2
    return n_parts


def batch_workspace(tables: Tables, batch: Batch) -> Workspace:
    if batch.offsets.size:
        # A sparse first layer keeps a row of units for every case, and one for its biases, at the end of the scratch.
        return make_workspace(tables, batch.block, (batch.n_cases + 1) * whole_lines(tables.layers[0, N_OUT]))
    work = make_workspace(tables, batch.block)
    n_links = tables.layers[:, N_OUT] @ tables.layers[:, PATCH]
    least_part = math.ceil(max(_LEAST_LINKS, _LEAST_USES * tables.n_parameters) / max(n_links * batch.block, 1))
    n_parts = _count_parts(batch, least_part, _MOST_PARTS)
    if n_parts == 1 or not batch.targets.size:
        return work
    gradients = aligned_zeros(n_parts * whole_lines(tables.n_parameters))
    return work._replace(part_losses=np.zeros(n_parts), part_gradients=gradients, least_part=least_part)


def assisted(n_threads: int, tables: Tables, batch: Batch, work: Workspace) -> AbstractContextManager[None]:
    """Meanwhile, up to that many more threads share each `run_batch` in this workspace. No result changes."""
    if n_threads:
        assist(tables, batch, work)  # it has nothing to do yet, but any compiling is then on this thread's clock
    assistants = []
    for _ in range(min(n_threads, len(work.part_losses) - 1)):
        own = make_workspace(tables, work.block)._replace(board=work.board, loss_constants=work.loss_constants)
        assistants.append(partial(assist, tables, batch, own))
    return assisted_by(assistants, work.board)


class _Job(NamedTuple):
    """One call of `run_batch`, as bare pointers."""

    parameters: Pointer
    outputs: Pointer
    inputs: Pointer
    targets: Pointer
    levels: Pointer
    by_case: Pointer  # sparse only: the first layer's sums, and later its deltas
    part_losses: Pointer
    part_gradients: Pointer
    n_parts: int
    n_gradients: int  # one for each parameter, or none
    n_outputs: int  # of each case, or none
    n_cases: int
    block: int
    loss_kind: int
    n_targets: int
    n_categories: int
    is_sparse: bool


@helper
def _describe_job(
    gradient: np.ndarray, outputs: np.ndarray, parameters: np.ndarray, batch: Batch, work: Workspace, frame: Frame
) -> _Job:
    by_case = frame.scratch + (len(work.scratch) - (batch.n_cases + 1) * padded(frame.layers[N_OUT]))
    return _Job(
        address(parameters), address(outputs), address(batch.inputs), address(batch.targets), address(batch.levels),
        by_case, address(work.part_losses), address(work.part_gradients),
        _count_parts(batch, work.least_part, len(work.part_losses)),
        len(gradient), frame.last_layer[N_OUT] if len(outputs) else 0,
        batch.n_cases, batch.block, batch.loss_kind, batch.n_targets, batch.levels.shape[1], len(batch.offsets) > 0,
    )  # fmt: skip


@subroutine
def _run_cases(g: Pointer, job: _Job, frame: Frame, start: int, end: int) -> float:
    """Fill the gradient, and return the loss, of some whole blocks."""
    w = job.parameters
    stride = frame.stride
    n_units = frame.layers[N_OUT]
    step = padded(n_units)
    n_categories = job.n_categories
    levels_at = frame.layers[LEVELS_AT]
    sparse = job.is_sparse
    fill(g, job.n_gradients, 0.0)
    loss = 0.0
    for first in range(start, end, job.block):
        count = min(job.block, end - first)
        at = first // job.block * stride
        x = job.inputs + at * (frame.layers[N_IN] + 1)
        if sparse:
            transpose(count, n_units, frame.units, stride, job.by_case + first * step, frame.index, step)
        levels = job.levels + first * n_categories
        if n_categories:
            if not sparse:
                weighted_forward(frame.units, x, w, frame.panels, frame.layers, frame.index, padded(count), stride)
            sum_levels(frame.scratch, step, w + levels_at, levels, count, n_categories, n_units)
            transpose(count, n_units, frame.deltas, stride, frame.scratch, frame.index, step)
            for i in range(0, n_units * stride, LANES):
                store(frame.units, i, load(frame.units, i) + load(frame.deltas, i))
        linear = block_forward(frame, w, x, count, sparse or n_categories > 0)
        for output in range(job.n_outputs):
            for case in range(count):
                job.outputs[(first + case) * job.n_outputs + output] = linear[output * stride + case]
        if job.n_gradients:
            targets = job.targets + at * (job.n_targets + 1)
            case_weights = targets + job.n_targets * stride
            loss += block_backward(frame, g, w, x, targets, case_weights, job.loss_kind, count, sparse)
            if sparse:
                transpose(n_units, count, job.by_case + first * step, step, frame.deltas, frame.index, stride)
            if n_categories:
                transpose(n_units, count, frame.scratch, step, frame.deltas, frame.index, stride)
                add_level_gradient(g + levels_at, frame.scratch, step, levels, count, n_categories, n_units)
    return loss


@subroutine
def _take_parts(example: _Job, frame: Frame, board: Pointer, patience: int) -> None:
    """Of whichever job is on the board, for as long as there are any."""
    while True:
        n_unclaimed = claim(board, patience)
        if n_unclaimed == 0:
            return
        job = read_record(board + JOB, example)
        part = job.n_parts - n_unclaimed
        n_blocks = (job.n_cases + job.block - 1) // job.block
        start = n_blocks * part // job.n_parts * job.block
        end = min(n_blocks * (part + 1) // job.n_parts * job.block, job.n_cases)
        gradient = job.part_gradients + part * whole_lines(job.n_gradients)
        job.part_losses[part] = _run_cases(gradient, job, frame, start, end)
        finish(board)


@helper
def _run_parts(g: Pointer, job: _Job, frame: Frame, board: Pointer) -> float:
    write_record(board + JOB, job)
    post(board, job.n_parts)
    _take_parts(job, frame, board, 0)
    await_all(board)
    size = job.n_gradients
    fill(g, size, 0.0)
    loss = 0.0
    for part in range(job.n_parts):
        loss += job.part_losses[part]
        gradient = job.part_gradients + part * whole_lines(size)
        for i in range(0, size, LANES):
            store_until(g, i, size, load_until(g, i, size) + load(gradient, i))
    return loss


@kernel
def assist(tables: Tables, batch: Batch, work: Workspace) -> None:
    """Work on the parts that the board offers, for as long as they keep coming. They may be of another batch."""
    mode = flush_denormals()
    frame = open_frame(tables, work)
    example = _describe_job(work.units, work.units, work.units, batch, work, frame)
    _take_parts(example, frame, address(work.board), PATIENCE)
    restore_denormals(mode)


@helper
def _sparse_forward(job: _Job, frame: Frame, batch: Batch) -> None:
    n_in = frame.layers[N_IN]
    n_units = frame.layers[N_OUT]
    step = padded(n_units)
    w = job.parameters
    offsets = address(batch.offsets)
    # The biases follow the weights, so the 1 after the offsets adds them in.
    biases = job.by_case + job.n_cases * step
    fill(biases, n_units, 0.0)
    multiply(1, n_units, n_in + 1, biases, frame.index, 0, offsets, 0, 1, w, frame.index, n_units, w, ADD)
    cases = batch.by_case
    sparse_multiply(
        job.n_cases, n_units, job.by_case, step, address(cases.starts), address(cases.indices), address(cases.values),
        w, n_units, biases, offsets + n_in, 0,
    )  # fmt: skip


@helper
def _sparse_backward(g: Pointer, job: _Job, frame: Frame, batch: Batch) -> None:
    n_in = frame.layers[N_IN]
    n_units = frame.layers[N_OUT]
    step = padded(n_units)
    offsets = address(batch.offsets)
    of_biases = g + frame.layers[BIASES_AT]
    inputs = batch.by_input
    if len(inputs.starts):
        sparse_multiply(
            n_in, n_units, g, n_units, address(inputs.starts), address(inputs.indices), address(inputs.values),
            job.by_case, step, of_biases, offsets, 1,
        )  # fmt: skip
        return
    multiply(n_in, n_units, 1, g, frame.index, n_units, offsets, 1, 0, of_biases, frame.index, 0, g, ADD)
    starts, indices, values = batch.by_case
    add_sparse_transposed(
        job.n_cases, n_units, g, address(starts), address(indices), address(values), job.by_case, step
    )


@kernel
def run_batch(
    gradient: np.ndarray, outputs: np.ndarray, parameters: np.ndarray, tables: Tables, batch: Batch, work: Workspace
) -> float:
    """Fill the gradient of the summed loss, and return that loss; fill the linear (case, output) values.

    An empty `gradient` or `outputs` is skipped.
    """
    mode = flush_denormals()
    frame = open_frame(tables, work)
    job = _describe_job(gradient, outputs, parameters, batch, work, frame)
    g = address(gradient)
    if job.is_sparse:
        _sparse_forward(job, frame, batch)
    if job.n_parts == 1:
        loss = _run_cases(g, job, frame, 0, job.n_cases)
    else:
        loss = _run_parts(g, job, frame, address(work.board))
    if job.is_sparse and job.n_gradients:
        _sparse_backward(g, job, frame, batch)
    restore_denormals(mode)
    return loss
