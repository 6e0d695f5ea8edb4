"""A model, and its posterior given the training cases."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.families.base import Family
from esl11bench.bayes.mcmc.state import State
from esl11bench.bayes.terms.hierarchy import Prior
from esl11bench.kernels.hmc.draws import fill_outputs
from esl11bench.kernels.net.batch import Batch, assisted, batch_workspace, blocked, make_batch, run_batch
from esl11bench.kernels.net.tables import LARGEST_BLOCK
from esl11bench.network.layout import Layout
from esl11bench.pickling import stored
from esl11bench.training.objective import NOTHING
from esl11bench.training.scaling import Inputs

_WEIGHTS_PER_CALL = 2e8  # a fraction of a second, so that Ctrl-C is heard


@stored("model")
@dataclass(frozen=True)
class Model:
    layout: Layout
    prior: Prior
    family: Family
    is_whitened: bool = False  # whether the sampler allows for correlations between the inputs
    takes_minibatches: bool = False  # whether the sampler does, and so is approximate

    def outputs(self, draw_sets: Iterable[np.ndarray], inputs: Inputs) -> np.ndarray:
        """The last layer's sums, shaped (draw, case, output), under each row of each matrix of parameters."""
        n_cases = inputs.X.shape[0]
        tables = self.layout.tables
        batch = make_batch(tables, *inputs)
        work = batch_workspace(tables, batch)
        step = 1 + int(_WEIGHTS_PER_CALL / n_cases / self.layout.level_weights.start)
        pieces = []
        for draws in draw_sets:
            for first in range(0, len(draws), step):
                # A memory-mapped model's draws are read-only, and would compile afresh.
                some = np.require(draws[first : first + step], np.float32, ["C", "W"])
                pieces.append(np.empty((len(some), n_cases * self.family.n_outputs), np.float32))
                fill_outputs(pieces[-1], some, tables, batch, work)
        return np.concatenate(pieces).reshape(-1, n_cases, self.family.n_outputs)


def training_batch(model: Model, training: TrainingSet, most_block: int = LARGEST_BLOCK) -> Batch:
    """The training cases, laid out once for all the chains."""
    family = model.family
    loss = family.likelihood(training.y, training.weights).loss(family.first_parameters())
    targets = np.column_stack([loss.targets, training.weights])
    return make_batch(model.layout.tables, *training.inputs, targets, family.loss_kind, most_block)


class Posterior:
    """Evaluates a model on the training cases, and counts the gradients. Each thread needs its own."""

    def __init__(self, model: Model, training: TrainingSet, batch: Batch) -> None:
        self.model = model
        self.training = training
        self.n_gradients = 0.0  # a minibatch counts as its share of one
        self.likelihood = model.family.likelihood(training.y, training.weights)
        self._outputs = np.empty((training.n_cases, model.family.n_outputs), np.float32)
        self.arguments = model.layout.tables, batch, batch_workspace(model.layout.tables, batch)

    def assisted(self, n_threads: int) -> AbstractContextManager[None]:
        """Meanwhile, up to that many more threads share the rows of each gradient."""
        return assisted(n_threads, *self.arguments)

    def adopt(self, parameters: np.ndarray) -> None:
        """Make the kernels' loss that of these parameters of the family."""
        self.loss = self.likelihood.loss(parameters)
        tables, batch, workspace = self.arguments
        workspace.loss_constants[: len(self.loss.constants)] = self.loss.constants
        if len(parameters):
            targets = blocked(self.loss.targets, self.training.weights, batch.block)
            self.arguments = tables, batch._replace(targets=targets), workspace

    def evaluate(self, state: State) -> None:
        """Bring the state's loss and gradient up to date."""
        self.adopt(state.family_parameters)
        state.loss = run_batch(state.particle.gradient, NOTHING, state.particle.position, *self.arguments)
        self.n_gradients += 1

    def outputs(self, state: State) -> np.ndarray:
        """The last layer's sums, shaped (case, output), in a buffer that the next call overwrites."""
        run_batch(NOTHING, self._outputs.reshape(-1), state.particle.position, *self.arguments)
        return self._outputs

    def draw_family_parameters(self, state: State, rng: np.random.Generator) -> None:
        """Update the family's own parameters, if it has any, given the weights."""
        if len(state.family_parameters):
            state.family_parameters = self.likelihood.draw_parameters(state.family_parameters, self.outputs(state), rng)
            self.evaluate(state)
