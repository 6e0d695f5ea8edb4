"""A network's loss on fixed cases, and its outputs on new ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from esl11bench.kernels.net.batch import Batch, batch_workspace, make_batch, run_batch
from esl11bench.kernels.net.frame import aligned_zeros
from esl11bench.kernels.net.tables import LARGEST_BLOCK, check_loss
from esl11bench.network.layout import Layout
from esl11bench.pickling import stored
from esl11bench.training.scaling import SPARSE_BELOW, Inputs

NOTHING = aligned_zeros(0)  # in place of a gradient or of outputs that are not wanted
_LINKS_PER_CALL = 2e9  # about a tenth of a second, so that Ctrl-C is heard
_LOOKUP_WORK = 12  # for each weight that a case looks up
_VALUES_PER_CALL = 1 << 22


def gradient_work(layout: Layout, inputs: Inputs) -> float:
    """Roughly what a gradient over all the rows costs, in floating-point operations of a dense layer."""
    network = layout.network
    per_case = 4.0 * network.n_links + 100 * sum(map(math.prod, network.shapes[1:]))
    per_case += 4 * layout.n_direct * network.n_inputs
    if inputs.levels is not None:
        per_case += _LOOKUP_WORK * (inputs.levels.shape[1] + 1) * layout.spans[0].weight_shape[-1]
    if inputs.offsets is not None:
        n_first_weights = math.prod(layout.spans[0].weight_shape)
        per_case -= 4 * n_first_weights * (1 - inputs.density / SPARSE_BELOW)
    return inputs.X.shape[0] * per_case


@stored("problem")
@dataclass(frozen=True)
class Problem:
    """Everything that defines a summed loss."""

    layout: Layout
    inputs: Inputs
    targets: np.ndarray  # (case, output), then a column of case weights
    loss_kind: int

    def __post_init__(self) -> None:
        check_loss(self.loss_kind)

    @property
    def n_cases(self) -> int:
        return len(self.targets)

    @property
    def work(self) -> float:
        return gradient_work(self.layout, self.inputs)

    @cached_property
    def batch(self) -> Batch:
        return make_batch(self.layout.tables, *self.inputs, self.targets, self.loss_kind)

    def take(self, rows: np.ndarray) -> "Problem":
        return Problem(self.layout, self.inputs.take(rows), self.targets[rows], self.loss_kind)


def with_unit_weights(targets: np.ndarray) -> np.ndarray:
    return np.column_stack([targets, np.ones(len(targets))]).astype(np.float32)


class Objective:
    """Evaluates a problem. Each thread needs its own."""

    def __init__(self, problem: Problem) -> None:
        tables = problem.layout.tables
        self._output_shape = problem.targets[:, :-1].shape
        self.arguments = tables, problem.batch, batch_workspace(tables, problem.batch)

    def __call__(self, parameters: np.ndarray, gradient: np.ndarray) -> float:
        """Fill `gradient` and return the loss."""
        return run_batch(gradient, NOTHING, parameters, *self.arguments)

    def outputs(self, parameters: np.ndarray) -> np.ndarray:
        """The last layer's sums, shaped (case, output)."""
        outputs = np.empty(self._output_shape, np.float32)
        run_batch(NOTHING, outputs.reshape(-1), parameters, *self.arguments)
        return outputs


def linear_outputs(layout: Layout, parameter_sets: Sequence[np.ndarray], inputs: Inputs) -> np.ndarray:
    """The last layer's sums, shaped (parameter set, case, output)."""
    network = layout.network
    n_cases = inputs.X.shape[0]
    outputs = np.empty((len(parameter_sets), n_cases, network.n_outputs), np.float32)
    cases_per_call = int(min(_LINKS_PER_CALL / network.n_links, _VALUES_PER_CALL / network.n_inputs))
    step = (cases_per_call // LARGEST_BLOCK + 1) * LARGEST_BLOCK
    for first in range(0, n_cases, step):
        rows = slice(first, first + step)
        batch = make_batch(layout.tables, *inputs.take(rows))
        work = batch_workspace(layout.tables, batch)
        for parameters, out in zip(parameter_sets, outputs, strict=True):
            # A copy, as a read-only array, such as a memory-mapped model's, would compile afresh.
            run_batch(NOTHING, out[rows].reshape(-1), np.array(parameters, np.float32), layout.tables, batch, work)
    return outputs


def starting_point(layout: Layout, rng: np.random.Generator, half_range: float | None = None) -> np.ndarray:
    """Uniform on +-half_range, or by default of the size that keeps each layer's sums near variance 1."""
    if half_range is not None:
        return rng.uniform(-half_range, half_range, layout.size).astype(np.float32)
    parameters = rng.uniform(-1, 1, layout.size).astype(np.float32)
    parameters[layout.level_weights] = 0
    for span in layout.spans:
        parameters[span.weights] *= np.sqrt((6 if span.activation == "relu" else 3) / span.fan_in)
        parameters[span.biases] *= 1 / span.fan_in
    return parameters
