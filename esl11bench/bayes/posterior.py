"""A model, and its posterior given the training cases."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from esl11bench.bayes.families.likelihood import Likelihood
from esl11bench.bayes.mcmc.state import State
from esl11bench.bayes.terms.hierarchy import Prior
from esl11bench.kernels.hmc.draws import fill_outputs
from esl11bench.kernels.hmc.likelihood import Observations, adopt_noise
from esl11bench.kernels.hmc.noise import Errors
from esl11bench.kernels.net.batch import batch_workspace, make_batch
from esl11bench.kernels.net.frame import aligned_zeros
from esl11bench.network.layout import Layout
from esl11bench.pickling import stored
from esl11bench.training.objective import Objective, Problem
from esl11bench.training.scaling import Inputs

_WEIGHTS_PER_CALL = 2e8  # a fraction of a second, so that Ctrl-C is heard


@stored("model")
@dataclass(frozen=True)
class Model:
    layout: Layout
    prior: Prior
    likelihood: Likelihood
    is_whitened: bool = False  # whether the sampler allows for correlations between the inputs

    def outputs(self, draw_sets: Iterable[np.ndarray], inputs: Inputs) -> np.ndarray:
        """The last layer's sums, shaped (draw, case, output), under each row of each matrix of parameters."""
        n_cases = inputs.X.shape[0]
        tables = self.layout.tables
        batch = make_batch(tables, *inputs)
        work = batch_workspace(tables, batch)
        step = 1 + int(_WEIGHTS_PER_CALL / n_cases / self.layout.size)
        pieces = []
        for draws in draw_sets:
            for first in range(0, len(draws), step):
                # A memory-mapped model's draws are read-only, and would compile afresh.
                some = np.require(draws[first : first + step], np.float32, ["C", "W"])
                pieces.append(np.empty((len(some), n_cases * self.likelihood.n_outputs), np.float32))
                fill_outputs(pieces[-1], some, tables, batch, work)
        return np.concatenate(pieces).reshape(-1, n_cases, self.likelihood.n_outputs)


class Posterior:
    """Evaluates a model on the training cases, and counts the gradients. Each thread needs its own."""

    def __init__(self, model: Model, problem: Problem) -> None:
        self.prior = model.prior
        self.likelihood = model.likelihood
        self.problem = problem
        self.objective = Objective(problem)
        self.targets = problem.targets[:, :-1]
        self.case_weights = np.array(problem.targets[:, -1], np.float32)
        self.total_weight = float(self.case_weights.sum(dtype=float))
        self.n_gradients = 0
        n_cases = problem.n_cases
        self.observed = Observations(
            loss_kind=problem.loss_kind,
            prior=self.likelihood.noise_prior,
            is_varying=bool(self.likelihood.has_noise_output),
            targets=np.array(self.targets[:, 0], np.float32),
            outputs=np.empty(self.targets.shape, np.float32),
            errors=Errors(aligned_zeros(n_cases), aligned_zeros(n_cases), self.case_weights, self.total_weight),
        )

    def evaluate(self, state: State) -> None:
        """Bring the state's loss and gradient up to date."""
        _, _, workspace = self.objective.arguments
        adopt_noise(workspace.noise, state.noise.precision, state.noise.freedom, self.observed.prior)
        state.loss = self.objective(state.particle.position, state.particle.gradient)
        self.n_gradients += 1

    def outputs(self, state: State) -> np.ndarray:
        return self.objective.outputs(state.particle.position)
