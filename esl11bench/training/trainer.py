"""One network trained from one start, with its curves and early stopping."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from esl11bench.pickling import stored
from esl11bench.training.descent import Descender, DescentSettings
from esl11bench.training.jobs import Tick
from esl11bench.training.minimise import minimise
from esl11bench.training.objective import Objective, Problem


class EarlyStopping:
    """Remembers the weights that have done best on held-out cases."""

    def __init__(self, held_out: Problem, patience: int | None) -> None:
        self._objective = Objective(held_out)
        self._n_cases = held_out.n_cases
        self._patience = patience
        self._best_loss = np.inf
        self._epochs_since_best = 0
        self.best_parameters: np.ndarray | None = None

    def judge(self, parameters: np.ndarray) -> float:
        """Return the mean loss on the held-out cases."""
        loss = self._objective(parameters, np.empty_like(parameters)) / self._n_cases
        self._epochs_since_best += 1
        if loss < self._best_loss:
            self.best_parameters = parameters
            self._best_loss = loss
            self._epochs_since_best = 0
        return loss

    @property
    def is_due(self) -> bool:
        return self._patience is not None and self._epochs_since_best >= self._patience


@stored("training")
@dataclass
class Training:
    """The weights to use, and how they were reached."""

    parameters: np.ndarray
    descender: Descender
    loss_curve: list[float] = field(default_factory=list)
    validation_curve: list[float] = field(default_factory=list)

    @classmethod
    def begin(cls, start: np.ndarray, rng: np.random.Generator) -> "Training":
        return cls(start, Descender(start, rng))

    def copy(self) -> "Training":
        """One that can run on without changing this."""
        return Training(self.parameters, self.descender.copy(), list(self.loss_curve), list(self.validation_curve))

    def run(
        self,
        problem: Problem,
        settings: DescentSettings,
        n_epochs: int,
        tick: Tick,
        *,
        tolerance: float = 0.0,
        stopping: EarlyStopping | None = None,
        after_epoch: Callable[[], object] | None = None,
    ) -> None:
        """With `stopping`, end on the weights of the epoch that did best on its cases."""

        def end_epoch(parameters: np.ndarray, loss: float) -> bool:
            """Return whether to stop."""
            self.parameters = parameters.astype(np.float32)
            self.loss_curve.append(float(loss))
            if stopping:
                self.validation_curve.append(stopping.judge(self.parameters))
            if after_epoch:
                after_epoch()
            return stopping is not None and stopping.is_due

        def end_iteration(parameters: np.ndarray, loss: float) -> bool:
            tick(1)
            return end_epoch(parameters, loss)

        if settings.solver in ("lbfgs", "cg"):
            self.parameters = minimise(
                problem, self.parameters, settings.solver, settings.weight_decay, n_epochs, tolerance, end_iteration
            )
        else:
            self.descender.parameters[:] = self.parameters
            for loss in islice(self.descender.run(problem, settings, tick), n_epochs):
                if end_epoch(self.descender.parameters, loss):
                    break
        if stopping and stopping.best_parameters is not None:
            self.parameters = stopping.best_parameters

    def penalised_loss(self, problem: Problem, weight_decay: float) -> float:
        loss = Objective(problem)(self.parameters, np.empty_like(self.parameters))
        decayed = self.parameters[: problem.layout.n_decayed].astype(float)
        return loss + weight_decay * decayed @ decayed
