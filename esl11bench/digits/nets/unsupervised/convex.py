"""The deep convex net of Deng and Yu (2011)."""

from dataclasses import KW_ONLY
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from sklearn.utils import gen_batches

from esl11bench.aliases import Seed
from esl11bench.digits.machines.base import ScoringClassifier
from esl11bench.digits.nets.unsupervised.boltzmann import train_machine
from esl11bench.digits.nets.unsupervised.dense import Adam, Affine, affine_gradient, sigmoid
from esl11bench.errors import InputError
from esl11bench.estimators.settings import COUNT, Settings, with_constructor
from esl11bench.pickling import stored
from esl11bench.training.jobs import Tick, progress, spawn_generators
from esl11bench.training.pixels import PixelRange

_BLOCK = 2048


@stored("convex module")
class Module(NamedTuple):
    hidden: Affine
    output_weights: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        blocks = gen_batches(len(inputs), _BLOCK)
        return np.vstack([sigmoid(self.hidden(inputs[block])) @ self.output_weights for block in blocks])


def best_module(hidden: Affine, inputs: np.ndarray, targets: np.ndarray, alpha: float) -> Module:
    """The module with this hidden layer, and output weights from ridge regression."""
    gram = alpha * np.eye(len(hidden.biases))
    overlaps = np.zeros((len(gram), targets.shape[1]))
    for block in gen_batches(len(inputs), _BLOCK):
        units = sigmoid(hidden(inputs[block]))
        gram += units.T @ units
        overlaps += units.T @ targets[block]
    try:
        factor = cho_factor(gram, overwrite_a=True)
    except np.linalg.LinAlgError:
        raise InputError(f"The hidden units are too alike for alpha={alpha:g}. Raise it.") from None
    return Module(hidden, cho_solve(factor, overlaps).astype(inputs.dtype))


def hidden_gradient(module: Module, inputs: np.ndarray, targets: np.ndarray) -> Affine:
    """The gradient of half the penalised squared error. The output weights are optimal, so they add nothing to it."""
    total = Affine(*map(np.zeros_like, module.hidden))
    for block in gen_batches(len(inputs), _BLOCK):
        units = sigmoid(module.hidden(inputs[block]))
        errors = units @ module.output_weights - targets[block]
        part = affine_gradient(inputs[block], (errors @ module.output_weights.T) * units * (1 - units))
        total = Affine(total.weights + part.weights, total.biases + part.biases)
    return total


@with_constructor
class DeepConvexNet(ScoringClassifier):
    """A stack of nets of one hidden layer, each of which sees the pixels and the outputs of all before it.

    Output weights are solved for exactly. The first module's hidden weights start from a restricted Boltzmann
    machine, and each later module's from the one before. They are tuned by Adam, on all the rows at once.

    Parameters
    ----------
    n_modules, n_hidden : int
        The nets, and the sigmoid units in each.
    pretraining_epochs : int
        For the Boltzmann machine.
    n_steps, learning_rate : int, float
        For each module's hidden weights.
    alpha : float
        The ridge penalty on the output weights, beside the summed squared error.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    modules_ : list of (hidden layer, output weights)
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> DeepConvexNet(2, n_hidden=100, random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    True
    """

    n_modules: int = 4
    _: KW_ONLY
    n_hidden: int = 1000
    pretraining_epochs: int = 15
    n_steps: int = 6
    learning_rate: float = 0.01
    alpha: float = 1.0
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {"n_modules": COUNT, "n_hidden": COUNT}

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Train the modules in turn."""
        targets = self._against_the_rest(codes).T.astype(np.float32)
        self._pixels = PixelRange.of(X)
        [rng] = spawn_generators(self.random_state, 1)
        with progress(
            "Training" if self.verbose else None, self.pretraining_epochs + self.n_modules * self.n_steps
        ) as tick:
            inputs = self._pixels(X)
            start = train_machine(inputs, self.n_hidden, self.pretraining_epochs, rng, tick).upwards
            modules = [self._tuned(start, inputs, targets, tick)]
            while len(modules) < self.n_modules:
                inputs = np.hstack([inputs, modules[-1](inputs)])
                weights, biases = modules[-1].hidden
                start = Affine(np.pad(weights, ((0, targets.shape[1]), (0, 0))), biases.copy())
                modules.append(self._tuned(start, inputs, targets, tick))
            self.modules_ = modules

    def _tuned(self, hidden: Affine, inputs: np.ndarray, targets: np.ndarray, tick: Tick) -> Module:
        adam = Adam([hidden], float(self.learning_rate), self.n_steps)
        for _ in range(self.n_steps):
            adam.step([hidden_gradient(best_module(hidden, inputs, targets, self.alpha), inputs, targets)])
            tick(1)
        return best_module(hidden, inputs, targets, self.alpha)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        inputs = self._pixels(X)
        for module in self.modules_[:-1]:
            inputs = np.hstack([inputs, module(inputs)])
        return self.modules_[-1](inputs)
