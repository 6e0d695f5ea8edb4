"""Epochs of stochastic gradient descent."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from esl11bench.errors import DivergenceError
from esl11bench.kernels.net.frame import aligned_zeros, whole_lines
from esl11bench.kernels.sgd import Descent, is_bounded, make_rows
from esl11bench.pickling import stored
from esl11bench.training.distortion import Distortion
from esl11bench.training.jobs import Tick
from esl11bench.training.objective import Problem, starting_point
from esl11bench.training.steppers import aligned_copy, choose_stepper

_LINKS_PER_CALL = 1e9  # about a tenth of a second, so that Ctrl-C is heard
_RUNAWAY = 1e4  # weights this many times the largest target mean divergence, even if the loss is finite


@dataclass(frozen=True)
class DescentSettings:
    solver: str = "adam"
    learning_rate: float = 0.003
    schedule: str = "constant"
    momentum: float = 0.9
    batch_size: int | None = 32
    weight_decay: float = 0.0
    max_epochs: int = 200
    distortion: Distortion | None = None

    def rates(self, epoch: int, n_steps: int) -> np.ndarray:
        """The learning rate for each step of an epoch, counted from zero."""
        if self.schedule == "constant":
            return np.full(n_steps, float(self.learning_rate))
        if self.schedule == "inverse":
            return np.full(n_steps, self.learning_rate / (1 + epoch))
        if self.schedule == "cosine":
            progress = (epoch + np.arange(n_steps) / n_steps) / self.max_epochs
            return self.learning_rate * np.cos(np.pi / 2 * np.minimum(progress, 1)) ** 2
        raise ValueError(f"There is no schedule {self.schedule!r}")


@stored("descender")
class Descender:
    """The state of one descent, which may go on later with other rows."""

    def __init__(self, start: np.ndarray, rng: np.random.Generator) -> None:
        self.size = len(start)
        self.rng = rng
        self.arrays = self._two_arrays()  # the parameters, and the accumulator
        self.moments = [aligned_zeros(0), aligned_zeros(0)]  # Adam's mean and mean square
        self.n_updates = 0
        self.n_epochs = 0
        self.parameters[:] = start

    def _two_arrays(self) -> list[np.ndarray]:
        return [aligned_zeros(whole_lines(self.size)) for _ in range(2)]

    @property
    def parameters(self) -> np.ndarray:
        return self.arrays[0][: self.size]

    def copy(self) -> "Descender":
        twin = copy.copy(self)
        twin.rng = copy.deepcopy(self.rng)
        twin.arrays = [aligned_copy(array) for array in self.arrays]
        twin.moments = [aligned_copy(moment) for moment in self.moments]
        return twin

    def _state(self, problem: Problem, settings: DescentSettings) -> Descent:
        wants_moments = settings.solver == "adam"
        has_moments = self.moments[0].size > 0
        if wants_moments != has_moments:  # a first run, or another solver than the last run's
            self.arrays[1][:] = 0
            self.moments = self._two_arrays() if wants_moments else [aligned_zeros(0), aligned_zeros(0)]
            self.n_updates = 0
        return Descent(
            parameters=self.arrays[0],
            accumulator=self.arrays[1],
            mean=self.moments[0],
            mean_square=self.moments[1],
            n_decayed=problem.layout.n_decayed,
            decay=2 * settings.weight_decay / problem.n_cases,
            momentum=float(settings.momentum),
        )

    def run(self, problem: Problem, settings: DescentSettings, tick: Tick) -> Iterator[float]:
        """Take epochs for as long as the caller asks, yielding each one's mean loss."""
        n_cases = problem.n_cases
        batch_size = int(min(settings.batch_size or n_cases, n_cases))
        state = self._state(problem, settings)
        rows = make_rows(problem.inputs.X, problem.inputs.offsets, problem.targets, problem.loss_kind)
        take_steps = choose_stepper(problem, rows, batch_size, is_adam=settings.solver == "adam")
        steps_per_call = 1 + int(_LINKS_PER_CALL / (take_steps.links_per_case + 1000) / max(batch_size, 8))
        runaway = _RUNAWAY * max(1.0, float(np.abs(problem.targets).max()))
        image_shape = problem.layout.network.input_shape[1:]
        while True:
            order = self.rng.permutation(n_cases).astype(np.int32)
            rates = settings.rates(self.n_epochs, math.ceil(n_cases / batch_size))
            loss = 0.0
            for step in range(0, len(rates), steps_per_call):
                cases = order[step * batch_size : (step + steps_per_call) * batch_size]
                some_rates = rates[step : step + steps_per_call]
                if settings.distortion is None:
                    loss += take_steps(state, some_rates, self.n_updates, cases, rows)
                else:
                    images = settings.distortion.apply(rows.inputs[cases], image_shape, self.rng)
                    distorted = make_rows(images, None, rows.targets[cases], rows.loss_kind)
                    in_turn = np.arange(len(cases), dtype=np.int32)
                    loss += take_steps(state, some_rates, self.n_updates, in_turn, distorted)
                self.n_updates += len(some_rates)
                if not (math.isfinite(loss) and is_bounded(state.parameters, runaway)):
                    raise DivergenceError(
                        f"Training diverged in epoch {self.n_epochs + 1}. "
                        f"Use a learning_rate below {settings.learning_rate:g}."
                    )
                tick(len(cases) / n_cases)
            self.n_epochs += 1
            yield loss / n_cases


def descend(problem: Problem, settings: DescentSettings, rng: np.random.Generator, tick: Tick) -> np.ndarray:
    """The parameters after all the epochs, from a random start."""
    descender = Descender(starting_point(problem.layout, rng), rng)
    for _ in islice(descender.run(problem, settings, tick), settings.max_epochs):
        pass
    return descender.parameters.copy()
