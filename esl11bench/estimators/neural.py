"""Networks trained by minimising a penalised loss."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, softmax
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.errors import InputError
from esl11bench.estimators.base import NetClassifier, NetEstimator
from esl11bench.estimators.estimator import all_or_nothing
from esl11bench.estimators.settings import (
    AUTO,
    BOOLEAN,
    COUNT,
    FRACTION,
    NONE,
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
from esl11bench.training.magnitudes import (
    LARGEST_DOUBLE,
    binary_units,
    column_sizes,
    refuse_beyond_float32,
    refuse_huge,
)
from esl11bench.training.objective import Problem, linear_outputs, starting_point
from esl11bench.training.trainer import EarlyStopping, Training

_DEFAULT_RATES = {"adam": 0.003, "sgd": 0.01}
_LOSS_KINDS = {
    ("cross_entropy", "softmax"): tables.MULTINOMIAL,
    ("cross_entropy", "sigmoid"): tables.BERNOULLI,
    ("squared_error", "softmax"): tables.SQUARED_SOFTMAX,
    ("squared_error", "sigmoid"): tables.SQUARED_SIGMOID,
    ("squared_error", "identity"): tables.SQUARED,
}


def is_stochastic(estimator: "TrainedNet") -> bool:
    return estimator.solver in _DEFAULT_RATES


@with_constructor
class TrainedNet(NetEstimator):
    """What the classifier and the regressor share: settings, starts, early stopping and partial fits."""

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
        "learning_rate": POSITIVE | AUTO,
        "schedule": one_of("constant", "inverse", "cosine"),
        "momentum": FRACTION,
        "early_stopping": BOOLEAN,
        "validation_fraction": real(above=0, below=1),
        "patience": COUNT | NONE,
        "n_starts": COUNT,
        "combine": one_of("best", "average"),
        "init_range": POSITIVE | NONE,
        "distortion": Allowed("an object with a method `apply`", lambda value: hasattr(value, "apply")) | NONE,
    }

    @all_or_nothing
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        callback: Callable[[Self], object] | None = None,
        *,
        row_weights: ArrayLike | None = None,
    ) -> Self:
        """Train from fresh starts.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like
            Each row's class, or its targets.
        callback : callable, optional
            Called with the model after every epoch. It may predict.
        row_weights : array-like of shape (n_samples,), optional
            Each row's share of the loss. Only ratios matter: unlike a `sample_weight`, a 2 is not a repeated row.

        Returns
        -------
        self
        """
        problem = self._begin_fit(X, y, row_weights=row_weights)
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
        order = np.lexsort([rng.random(n_cases), *problem.targets[:, :-1].T])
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


class NeuralNetRegressor(RegressorMixin, TrainedNet):
    """A network with linear outputs, fitted to one or more targets by least squares.

    Parameters
    ----------
    hidden_layer_sizes, network, activation, init_range, distortion
        The net and its start, as for `NeuralNetClassifier`.
    solver, learning_rate, schedule, momentum, batch_size, max_epochs, tol
        Its training, as for `NeuralNetClassifier`.
    weight_decay, scaling
        As for `NeuralNetClassifier`. Unless `scaling` is "none", targets are standardised too, and `weight_decay`
        applies on that scale.
    early_stopping, validation_fraction, patience, n_starts, combine, n_jobs, verbose, random_state
        As for `NeuralNetClassifier`.

    Attributes
    ----------
    network_, n_epochs_, loss_curve_, validation_curve_, coefs_, intercepts_, n_features_in_, feature_names_in_
        As for `NeuralNetClassifier`.

    Examples
    --------
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = NeuralNetRegressor(5, solver="lbfgs", weight_decay=0.01, random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.score(X, np.sin(X[:, 0])) > 0.99
    True
    """

    _has_varied: np.ndarray | bool = True  # for each target; one that has not is predicted as its one value

    def _learn_targets(self, y: np.ndarray) -> int:
        self._has_varied = False
        y = np.asarray(y, float)
        self._target_shape = y.shape[1:]
        columns = y.reshape(len(y), -1)
        if self.scaling == "none":
            refuse_beyond_float32(columns, "y", 'Rescale it, or use scaling="auto".')
            self._target_mean = np.zeros(1)
            self._target_scale = np.ones(1)
            return columns.shape[1]
        refuse_huge(columns, "y", LARGEST_DOUBLE, "Rescale it.")
        units = binary_units(column_sizes(columns))
        moderate = columns / units
        deviations = moderate.std(0) * units
        varies = (np.ptp(moderate, axis=0) > 0) & (deviations > 0)
        self._target_mean = np.where(varies, moderate.mean(0) * units, columns[0])
        self._target_scale = np.where(varies, deviations, 1)
        return columns.shape[1]

    def _encode(self, y: np.ndarray) -> np.ndarray:
        columns = np.asarray(y, float).reshape(len(y), self.network_.n_outputs)
        return (columns - self._target_mean) / self._target_scale

    def _loss_kind(self) -> int:
        return tables.SQUARED

    def _problem(self, X: Matrix, y: np.ndarray) -> Problem:
        self._has_varied = np.logical_or(self._has_varied, self._encode(y).any(axis=0))
        return super()._problem(X, y)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @available_if(is_stochastic)
    def partial_fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Take one epoch on these rows. The first call fixes the scaling.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, None)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """The fitted value of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        standardised = self._linear(X).mean(0, dtype=float) * self._has_varied
        return (standardised * self._target_scale + self._target_mean).reshape(-1, *self._target_shape)


@with_constructor
class NeuralNetClassifier(TrainedNet, NetClassifier):
    """A dense, locally connected or convolutional network, trained by backprop.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
        Units in each dense hidden layer. Empty gives a linear model.
    network : Network, optional
        Any architecture, in place of `hidden_layer_sizes` and `activation`. Images come as flat rows.
    activation : {"tanh", "scaled_tanh", "sigmoid", "relu", "arctan", "gaussian", "identity"}
    loss : {"cross_entropy", "squared_error"}
    output : {"auto", "softmax", "sigmoid", "identity"}
        "auto" is softmax for cross-entropy and sigmoid for squared error.
    label_smoothing : float
        This share of each row's target is spread evenly over the classes.
    solver : {"adam", "sgd", "lbfgs", "cg"}
    weight_decay : float
        This times the sum of squared parameters, output biases aside, is added to the summed loss.
    learning_rate : float or "auto"
        Multiplies the gradient of a batch's mean loss. "auto" is 0.003 for Adam and 0.01 for SGD.
    schedule : {"constant", "inverse", "cosine"}
        "inverse" divides the rate by the epoch's number; "cosine" takes it to zero at `max_epochs`.
    momentum : float
        SGD's momentum, or Adam's first decay rate.
    batch_size : int or None
        1 is online learning; None is the full batch.
    max_epochs : int
        Passes over the data, or iterations of L-BFGS or conjugate gradients.
    tol : float
        L-BFGS and conjugate gradients stop when no slope of the mean loss exceeds this.
    early_stopping, validation_fraction, patience : bool, float, int or None
        Hold out that share of the rows, keep the weights of the epoch with the least loss there, and
        stop `patience` epochs after it.
    n_starts, combine : int, {"best", "average"}
        Train from several starts, and keep the least penalised loss or average the predictions.
    init_range : float, optional
        Start uniformly within plus or minus this, in place of a range that suits each layer's fan-in.
    scaling : {"auto", "standard", "none"}
        How inputs are scaled; see docs/nets.md.
    distortion : Distortion, optional
        Distorts the training images afresh in every epoch.
    n_jobs : int, optional
        Threads over which the starts are spread. It does not change the result.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    network_ : Network
    n_epochs_ : int
    loss_curve_, validation_curve_ : list of float
        Mean loss by epoch, without the penalty, on the training and held-out rows.
    coefs_, intercepts_ : list of ndarray
        For each layer with weights, on the scaled inputs. Weights are shaped (input, unit),
        (patch input, map) if shared, or (position, patch input, map) if local.
        With several starts, these attributes describe the best one.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> NeuralNetClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _: KW_ONLY
    loss: str = "cross_entropy"
    output: str = "auto"
    label_smoothing: float = 0.0

    _allowed: ClassVar[Settings] = {
        "loss": one_of("cross_entropy", "squared_error"),
        "output": one_of("auto", "softmax", "sigmoid", "identity"),
        "label_smoothing": FRACTION,
    }

    def _encode(self, y: np.ndarray) -> np.ndarray:
        targets = (1.0 - self.label_smoothing) * super()._encode(y)
        n_classes = len(self.classes_)
        targets[:, :n_classes] += self.label_smoothing / n_classes  # a given network may have outputs to spare
        return targets

    def _loss_kind(self) -> int:
        output = self.output
        if output == "auto":
            output = "softmax" if self.loss == "cross_entropy" else "sigmoid"
        if output == "softmax" and self.network_.n_outputs == 1:
            output = "sigmoid"
        if (self.loss, output) not in _LOSS_KINDS:
            raise InputError('Cross-entropy needs probabilities: use output="softmax" or "sigmoid"')
        return _LOSS_KINDS[self.loss, output]

    def _probabilities(self, linear: np.ndarray) -> np.ndarray:
        kind = self._loss_kind() if self._fitted_loss is None else self._fitted_loss
        if kind in (tables.MULTINOMIAL, tables.SQUARED_SOFTMAX):
            return super()._probabilities(linear)
        linear = linear[..., : len(self.classes_)].astype(float)
        if linear.shape[-1] == 1:
            of_first_class = 1 - linear if kind == tables.SQUARED else -linear
            linear = np.concatenate([of_first_class, linear], axis=-1)
        if kind != tables.SQUARED:
            return softmax(log_expit(linear), axis=-1)
        positive = linear.clip(0) + 1e-4 / (1 - linear.clip(None, 0))  # keeps the order of negative outputs
        return positive / positive.sum(-1, keepdims=True)

    @available_if(is_stochastic)
    def partial_fit(self, X: MatrixLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Take one epoch on these rows. The first call fixes the scaling and the classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Each row's class.
        classes : array-like, optional
            All of the classes, if the first call's `y` lacks some.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, classes)
