"""What `NeuralNetClassifier` and `NeuralNetRegressor` share: settings, starts, early stopping and partial fits."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.errors import InputError
from esl11bench.estimators.base import NetEstimator
from esl11bench.estimators.estimator import all_or_nothing
from esl11bench.estimators.settings import (
    AUTO,
    BOOLEAN,
    COUNT,
    FRACTION,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    Allowed,
    Settings,
    one_of,
    real,
    with_constructor,
)
from esl11bench.kernels.net import tables
from esl11bench.network import Network
from esl11bench.training.descent import DescentSettings
from esl11bench.training.distortion import Distortion
from esl11bench.training.jobs import Tick, run_jobs, spawn_generators
from esl11bench.training.objective import Problem, linear_outputs, starting_point
from esl11bench.training.trainer import EarlyStopping, Training

_DEFAULT_RATES = {"adam": 0.003, "sgd": 0.01}


def is_stochastic(estimator: "TrainedNet") -> bool:
    return estimator.solver in _DEFAULT_RATES


@with_constructor
class TrainedNet(NetEstimator):
    hidden_layer_sizes: int | Sequence[int] = (20, 8)
    _: KW_ONLY
    network: Network | None = None
    activation: str = "tanh"
    solver: str = "adam"
    weight_decay: float = 0.5
    learning_rate: float | str = "auto"
    schedule: str = "constant"
    momentum: float = 0.9
    batch_size: int | None = 32
    max_epochs: int = 200
    tol: float = 1e-5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    patience: int | None = 20
    n_starts: int = 1
    combine: str = "best"
    init_range: float | None = None
    scaling: str = "auto"
    distortion: Distortion | None = None
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = None

    _fitted_loss = None  # `set_params` may ask for another; pickles of release 0.1.0 have none
    _allowed: ClassVar[Settings] = {
        "solver": one_of("adam", "sgd", "lbfgs", "cg"),
        "weight_decay": NOT_NEGATIVE,
        "learning_rate": POSITIVE | AUTO,
        "schedule": one_of("constant", "inverse", "cosine"),
        "momentum": FRACTION,
        "batch_size": COUNT | NONE,
        "max_epochs": COUNT,
        "tol": NOT_NEGATIVE,
        "early_stopping": BOOLEAN,
        "validation_fraction": real(above=0, below=1),
        "patience": COUNT | NONE,
        "n_starts": COUNT,
        "combine": one_of("best", "average"),
        "init_range": POSITIVE | NONE,
        "distortion": Allowed("an object with a method `apply`", lambda value: hasattr(value, "apply")) | NONE,
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, callback: Callable[[Self], object] | None = None) -> Self:
        """Train from fresh starts.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like
            Each row's class, or its targets.
        callback : callable, optional
            Called with the model after every epoch. It may predict.

        Returns
        -------
        self
        """
        problem = self._begin_fit(X, y)
        self._fitted_loss = problem.loss_kind
        settings = self._settings()
        splitter, *generators = spawn_generators(self.random_state, 1 + self.n_starts)
        held_out = None
        if self.early_stopping:
            problem, held_out = self._hold_out(problem, splitter)

        def show(training: Training) -> None:
            self._trainings = [training]
            if callback:
                callback(self)

        def train(rng: np.random.Generator, tick: Tick) -> Training:
            training = self._new_training(rng)
            training.run(
                problem,
                settings,
                self.max_epochs,
                tick,
                tolerance=self.tol,
                stopping=EarlyStopping(held_out, self.patience) if held_out else None,
                after_epoch=partial(show, training) if callback else None,
            )
            return training

        title = "Training" if self.verbose else None
        n_jobs = 1 if callback else self.n_jobs
        trainings = run_jobs(train, generators, n_jobs, title=title, work_each=self.max_epochs)
        if len(trainings) > 1:
            trainings.sort(key=lambda training: training.penalised_loss(problem, self.weight_decay))
        self._trainings = trainings if self.combine == "average" else trainings[:1]
        return self

    @all_or_nothing
    def _partial_fit(self, X: MatrixLike, y: ArrayLike, classes: ArrayLike | None) -> Self:
        self.check_settings()
        if self.early_stopping or (self.n_starts > 1 and self.combine == "best"):
            raise InputError('partial_fit cannot stop early or pick a best start; use fit, or combine="average"')
        if self.__sklearn_is_fitted__():
            problem = self._problem(*self._checked(X, y, reset=False))
            self._trainings = [training.copy() for training in self._trainings]  # an epoch writes into them
        else:
            problem = self._begin_fit(X, y, classes)
            _, *generators = spawn_generators(self.random_state, 1 + self.n_starts)
            self._trainings = [self._new_training(rng) for rng in generators]
        if self.schedule == "cosine" and self.n_epochs_ >= self.max_epochs:
            raise InputError(f"The cosine schedule reached zero after max_epochs={self.max_epochs}; raise max_epochs")
        self._fitted_loss = problem.loss_kind
        settings = self._settings()
        run_jobs(lambda training, tick: training.run(problem, settings, 1, tick), self._trainings, self.n_jobs)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trainings")

    def _new_training(self, rng: np.random.Generator) -> Training:
        start = starting_point(self._layout, rng, self.init_range)
        if self.init_range is None and self._loss_kind() == tables.SQUARED_SIGMOID:
            # Begin at one over the classes. From a half, every output is driven down at once, and sticks at zero.
            start[self._layout.spans[-1].biases] -= np.log(max(self.network_.n_outputs - 1, 1))
        return Training.begin(start, rng)

    def _settings(self) -> DescentSettings:
        if self.distortion is not None:
            maps, *sides = self.network_.input_shape
            if maps != 1 or min(sides) == 1 or not is_stochastic(self):
                raise InputError(
                    'distortion needs solver "sgd" or "adam", and a network whose input is (height, width)'
                )
        rate = _DEFAULT_RATES.get(self.solver, 0.0) if self.learning_rate == "auto" else float(self.learning_rate)
        return DescentSettings(
            solver=self.solver,
            learning_rate=rate,
            schedule=self.schedule,
            momentum=self.momentum,
            batch_size=self.batch_size,
            weight_decay=float(self.weight_decay),
            max_epochs=self.max_epochs,
            distortion=self.distortion,
        )

    def _hold_out(self, problem: Problem, rng: np.random.Generator) -> tuple[Problem, Problem]:
        """Take evenly spaced rows in the order of their targets, which stratifies classes however small."""
        n_cases = problem.n_cases
        if n_cases < 2:
            raise InputError("early_stopping needs more than 1 sample")
        n_held = int(np.clip(round(self.validation_fraction * n_cases), 1, n_cases - 1))
        order = np.lexsort([rng.random(n_cases), *problem.targets.T])
        places = (np.arange(n_held) + 0.5) * n_cases / n_held
        held = order[places.astype(int)]
        return problem.take(np.setdiff1d(order, held)), problem.take(held)

    def _linear(self, X: MatrixLike) -> np.ndarray:
        inputs = self._inputs(X)
        return linear_outputs(self._layout, [training.parameters for training in self._trainings], inputs)

    @property
    def n_epochs_(self) -> int:
        return len(self.loss_curve_)

    @property
    def loss_curve_(self) -> list[float]:
        return self._trainings[0].loss_curve

    @property
    def validation_curve_(self) -> list[float]:
        return self._trainings[0].validation_curve

    @property
    def coefs_(self) -> list[np.ndarray]:
        parameters = self._trainings[0].parameters
        return [parameters[span.weights].reshape(span.weight_shape) for span in self._layout.spans]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [self._trainings[0].parameters[span.biases] for span in self._layout.spans]
