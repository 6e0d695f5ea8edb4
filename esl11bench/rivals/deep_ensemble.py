"""A deep ensemble for regression, after Lakshminarayanan, Pritzel and Blundell (2017).

Each member is a ReLU net with outputs for a mean and a variance, trained by Adam on the Gaussian log likelihood from
its own random start. The members are stacked along a first axis, so that one NumPy call serves them all.
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import validate_data

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.estimators.settings import unit_mean, with_constructor
from esl11bench.rivals.scaling import Standardiser, TargetScale

_LEAST_VARIANCE = 1e-6
_HELD_SHARE = 0.1
_MOST_HELD_ROWS = 1000
_CHECKS = 80  # of the held-out rows, in the course of training
_PATIENCE = 20  # checks at which no member improves
_BATCH_ROWS = 4096


class Members:
    """Nets of one shape. `parameters` is shaped (member, parameter), and each layer is a view of it."""

    def __init__(self, widths: Sequence[int], parameters: np.ndarray) -> None:
        self.widths = widths
        self.parameters = parameters

    @classmethod
    def start(cls, widths: Sequence[int], n_members: int, generator: np.random.RandomState) -> Self:
        n_parameters = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths))
        members = cls(widths, generator.uniform(-1, 1, (n_members, n_parameters)).astype(np.float32))
        for weights, biases in members.layers(members.parameters):
            weights /= math.sqrt(weights.shape[1])
            biases /= math.sqrt(weights.shape[1])
        return members

    def layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of weights, shaped (member, in, out), and of biases, shaped (member, 1, out)."""
        views = []
        start = 0
        for fan_in, fan_out in pairwise(self.widths):
            stop = start + (fan_in + 1) * fan_out
            block = flat[:, start:stop].reshape(len(flat), fan_in + 1, fan_out)
            views.append((block[:, :-1], block[:, -1:]))
            start = stop
        return views

    def activations(self, X: np.ndarray) -> list[np.ndarray]:
        """From the inputs to the two outputs. X is shaped (member, row, input), or (row, input) for all alike."""
        *hidden, (last_weights, last_biases) = self.layers(self.parameters)
        values = [X]
        for weights, biases in hidden:
            values.append(np.maximum(values[-1] @ weights + biases, 0))
        return [*values, values[-1] @ last_weights + last_biases]

    def losses(self, X: np.ndarray, y: np.ndarray, row_weights: np.ndarray | float = 1.0) -> np.ndarray:
        """Each member's mean negative log likelihood, but for a constant."""
        mean, variance = _moments(self.activations(X)[-1])
        return np.mean(row_weights * (np.log(variance) + (y - mean) ** 2 / variance), axis=1) / 2

    def gradient(self, X: np.ndarray, y: np.ndarray, row_weights: np.ndarray | float = 1.0) -> np.ndarray:
        """The gradient of `losses`, shaped like the parameters."""
        *inputs, outputs = self.activations(X)
        mean, variance = _moments(outputs)
        by_mean = (mean - y) / variance
        by_variance = (1 / variance - by_mean**2) / 2
        errors = (
            np.stack([row_weights * by_mean, row_weights * by_variance * expit(outputs[..., 1])], axis=-1) / y.shape[1]
        )
        gradient = np.empty_like(self.parameters)
        layers = self.layers(self.parameters)
        for depth, (by_weights, by_biases) in reversed(list(enumerate(self.layers(gradient)))):
            by_weights[:] = inputs[depth].mT @ errors
            by_biases[:] = errors.sum(1, keepdims=True)
            if depth > 0:
                weights, _ = layers[depth]
                errors = (errors @ weights.mT) * (inputs[depth] > 0)
        return gradient


def _moments(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return outputs[..., 0], np.logaddexp(0, outputs[..., 1]) + _LEAST_VARIANCE


@with_constructor
class DeepEnsembleRegressor(RegressorMixin, BaseEstimator):
    """The prediction is the Gaussian with the mean and variance of the members' mixture.

    Training lasts `n_epochs` or `min_steps`, whichever is longer, under a cosine schedule. Each member holds out its
    own tenth of the rows, and keeps the weights that did best on them.
    """

    _: KW_ONLY
    n_members: int = 5
    hidden_layer_sizes: Sequence[int] = (50, 50)
    learning_rate: float = 0.01
    batch_size: int = 64
    n_epochs: int = 40
    min_steps: int = 4000
    random_state: Seed = None

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        weights = unit_mean(sample_weight, len(X)).astype(np.float32)
        X, y, weights = X[weights > 0], np.asarray(y)[weights > 0], weights[weights > 0]
        self.scaler_ = Standardiser.learn(X)
        self.target_scale_ = TargetScale.learn(y)
        inputs = self.scaler_.apply(X).astype(np.float32)
        targets = self.target_scale_.apply(y).astype(np.float32)
        self.members_ = self._train(inputs, targets, weights)
        return self

    def _train(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Members:
        generator = check_random_state(self.random_state)
        members = Members.start([X.shape[1], *self.hidden_layer_sizes, 2], self.n_members, generator)
        orders = np.array([generator.permutation(len(y)) for _ in range(self.n_members)])
        held, train = np.hsplit(orders, [min(math.ceil(_HELD_SHARE * len(y)), _MOST_HELD_ROWS)])
        n_steps = max(self.min_steps, self.n_epochs * train.shape[1] // self.batch_size)
        optimiser = _Adam(members.parameters)
        best = members.parameters.copy()
        least_losses = np.full(self.n_members, np.inf)
        idle_checks = 0
        for steps in np.array_split(np.arange(n_steps), min(_CHECKS, n_steps)):
            for step in steps:
                picks = generator.randint(train.shape[1], size=(self.n_members, self.batch_size))
                rows = np.take_along_axis(train, picks, axis=1)
                rate = self.learning_rate * (1 + math.cos(math.pi * step / n_steps)) / 2
                optimiser.step(members.gradient(X[rows], y[rows], weights[rows]), rate)
            losses = members.losses(X[held], y[held], weights[held])
            improved = losses < least_losses
            best[improved] = members.parameters[improved]
            least_losses[improved] = losses[improved]
            idle_checks = 0 if improved.any() else idle_checks + 1
            if idle_checks == _PATIENCE:
                break
        return Members(members.widths, best)

    def predict(self, X: MatrixLike, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        X = self.scaler_.apply(validate_data(self, X, dtype=float, reset=False))
        outputs = [self.members_.activations(X[rows])[-1] for rows in gen_batches(len(X), _BATCH_ROWS)]
        means, variances = _moments(np.concatenate(outputs, axis=1))
        mean = self.target_scale_.restore(means.mean(0))
        deviation = self.target_scale_.spread * np.sqrt(variances.mean(0) + means.var(0))
        return (mean, deviation) if return_std else mean


class _Adam:
    """Changes the parameters that it is given, in place."""

    def __init__(self, parameters: np.ndarray) -> None:
        self._parameters = parameters
        self._mean = np.zeros_like(parameters)
        self._square = np.zeros_like(parameters)
        self._n_steps = 0

    def step(self, gradient: np.ndarray, rate: float) -> None:
        self._n_steps += 1
        gradient = gradient + 1e-15  # or a dead unit's moments would decay into subnormal numbers, which are slow
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.001 * (gradient * gradient - self._square)
        unbiased_rate = rate * math.sqrt(1 - 0.999**self._n_steps) / (1 - 0.9**self._n_steps)
        self._parameters -= unbiased_rate * self._mean / (np.sqrt(self._square) + 1e-8)
