"""Three ways to take steps of descent: on blocks of cases, on single cases, and on wide sparse rows."""

import math
from typing import Protocol

import numpy as np

from esl11bench.kernels import sparse_sgd
from esl11bench.kernels.net import tables as t
from esl11bench.kernels.net.frame import aligned_zeros, block_size, make_workspace, whole_lines
from esl11bench.kernels.net.single_plan import plan_single_cases
from esl11bench.kernels.sgd import ADAM_FLOOR, SQUARE_MEMORY, Descent, Rows, gather_space, minibatch_steps, online_steps
from esl11bench.training.objective import Problem

_LARGEST_ONLINE_BATCH = 2
# With fewer columns or more non-zeros than these, making each batch dense costs little or no more.
_WIDE_ABOVE = 1000
_THIN_BELOW = 0.02
_THIN_FOR_ADAM = 0.005  # Adam's catching up is approximate, so it has to gain more


class Stepper(Protocol):
    links_per_case: float

    def __call__(self, state: Descent, rates: np.ndarray, updates_done: int, order: np.ndarray, rows: Rows) -> float:
        """Take a step for each rate, on successive batches of `order`. Return the summed loss on the way."""


def choose_stepper(problem: Problem, rows: Rows, batch_size: int, *, is_adam: bool) -> Stepper:
    inputs = problem.inputs
    is_wide = inputs.offsets is not None and inputs.X.shape[1] > _WIDE_ABOVE
    if is_wide and inputs.density < (_THIN_FOR_ADAM if is_adam else _THIN_BELOW):
        return SparseStepper(problem, rows, batch_size)
    return DenseStepper(problem, rows, batch_size, online=batch_size <= _LARGEST_ONLINE_BATCH)


class DenseStepper:
    def __init__(self, problem: Problem, rows: Rows, batch_size: int, *, online: bool) -> None:
        network = problem.layout.network
        self.links_per_case = float(network.n_links)
        self.batch_size = batch_size
        if online:
            self.kernel = online_steps
            self.tables, self.work = plan_single_cases(problem.layout.tables)
        else:
            self.kernel = minibatch_steps
            self.tables = problem.layout.tables
            self.work = make_workspace(self.tables, block_size(self.tables, batch_size, network.n_inputs))
        self.gathered = gather_space(self.tables, rows, self.work)

    def __call__(self, state: Descent, rates: np.ndarray, updates_done: int, order: np.ndarray, rows: Rows) -> float:
        return self.kernel(
            state, rates, updates_done, order, self.batch_size, self.tables, rows, self.work, self.gathered
        )


class SparseStepper:
    """See `kernels.sparse_sgd`. Only the start and the end of a call pass over all of the weights."""

    def __init__(self, problem: Problem, rows: Rows, batch_size: int) -> None:
        layout = problem.layout
        self.batch_size = batch_size
        self.weight_shape = layout.spans[0].weight_shape
        self.n_first = math.prod(self.weight_shape)
        self.links_per_case = layout.network.n_links - self.n_first * (1 - problem.inputs.density)
        self.overlaps = np.asarray(problem.inputs.X @ rows.offsets, np.float32)

        layers = layout.tables.layers.copy()
        layers[:, [t.WEIGHTS_AT, t.BIASES_AT]] -= self.n_first
        self.tables = layout.tables._replace(layers=layers)
        self.work = make_workspace(self.tables, block_size(self.tables, batch_size, 0))
        self.step = whole_lines(self.weight_shape[1])
        self.gathered = aligned_zeros(self.work.block * self.step + rows.targets.shape[1] * self.work.stride)

    def __call__(self, state: Descent, rates: np.ndarray, updates_done: int, order: np.ndarray, rows: Rows) -> float:
        if state.mean.size:
            history = _adam_history(rates, updates_done, state.momentum)
            bias_gradients = aligned_zeros((len(rates) + 1) * self.step)
        else:
            history = _sgd_history(rates / self.batch_size, state.decay * self.batch_size, state.momentum)
            bias_gradients = aligned_zeros(0)
        n_taken = np.zeros(len(rows.offsets), np.int32)
        offsets_squared = float(np.square(rows.offsets, dtype=float).sum())
        backlog = sparse_sgd.Backlog(n_taken, history, bias_gradients, self.overlaps, offsets_squared)

        tails = [array[self.n_first :] for array in state[:4]]
        copies = [aligned_copy(tail) for tail in tails]
        upper = Descent(*copies, state.n_decayed - self.n_first, state.decay, state.momentum)  # type: ignore[call-arg, arg-type]
        loss = sparse_sgd.sparse_steps(
            state, self._centring(state, rows.offsets), upper, backlog,
            rates, updates_done, order, self.batch_size, self.tables, rows, self.work, self.gathered,
        )  # fmt: skip
        for tail, copy in zip(tails, copies, strict=True):
            tail[:] = copy[: len(tail)]
        return loss

    def _centring(self, state: Descent, offsets: np.ndarray) -> Descent:
        def common_and_shift(array: np.ndarray) -> np.ndarray:
            both = aligned_zeros(2 * self.step)
            shift = offsets @ array[: self.n_first].reshape(self.weight_shape)
            both[self.step : self.step + len(shift)] = shift
            return both

        return state._replace(
            parameters=common_and_shift(state.parameters),
            accumulator=common_and_shift(state.accumulator),
            n_decayed=2 * self.step,
        )


def aligned_copy(values: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, and is padded with zeros to end on one."""
    copy = aligned_zeros(whole_lines(len(values)))
    copy[: len(values)] = values
    return copy


def _sgd_history(steps: np.ndarray, decay: float, momentum: float) -> np.ndarray:
    """A leaf maps a weight and its velocity over one step. Node i spans the steps of nodes 2i and 2i + 1."""
    n_leaves = 1 << (len(steps) - 1).bit_length()
    tree = np.zeros((2 * n_leaves, 2, 2))
    leaves = tree[n_leaves : n_leaves + len(steps)]
    leaves[:, 0, 0] = 1 - steps * decay
    leaves[:, 0, 1] = -steps
    leaves[:, 1] = momentum * decay, momentum
    width = n_leaves // 2
    while width:
        children = tree[2 * width : 4 * width]
        tree[width : 2 * width] = children[1::2] @ children[::2]
        width //= 2
    return tree.reshape(-1, 4)


def _adam_history(rates: np.ndarray, updates_done: int, momentum: float) -> np.ndarray:
    counts = np.arange(len(rates) + 1)
    n_updates = updates_done + counts[1:]
    root_bias = np.sqrt(1 - SQUARE_MEMORY**n_updates)
    history = np.zeros((len(counts), 4))
    history[1:, sparse_sgd.DISTANCE] = np.cumsum(rates * root_bias / (1 - momentum**n_updates))
    history[1:, sparse_sgd.FLOOR] = ADAM_FLOOR * root_bias
    history[:, sparse_sgd.MEAN_KEPT] = momentum**counts
    history[:, sparse_sgd.SQUARE_KEPT] = SQUARE_MEMORY**counts
    return history
