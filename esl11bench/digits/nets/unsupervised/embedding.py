"""A deep code for nearest neighbours, after Salakhutdinov and Hinton (2007)."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from numbers import Integral
from typing import ClassVar

import numpy as np
from scipy.special import softmax
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import check_classification_targets

from esl11bench.aliases import Seed
from esl11bench.digits.base import DigitTransformer
from esl11bench.digits.nets.unsupervised.boltzmann import train_machine
from esl11bench.digits.nets.unsupervised.dense import Adam, Affine, affine_gradient, sigmoid
from esl11bench.errors import InputError
from esl11bench.estimators.settings import Settings, instance_of, whole, with_constructor
from esl11bench.training.jobs import Tick, progress, spawn_generators
from esl11bench.training.pixels import PixelRange

_BLOCK = 2048
_SPREAD = 3.0  # the code's starting radius. Much wider, and each row has one neighbour and no gradient.
_FARTHEST = 40.0  # smaller odds than exp(-40) would become slow, subnormal numbers


def _activations(layers: Sequence[Affine], pixels: np.ndarray) -> list[np.ndarray]:
    """The inputs, each sigmoid layer's outputs, and the linear code."""
    values = [pixels]
    for layer in layers[:-1]:
        values.append(sigmoid(layer(values[-1])))
    return [*values, layers[-1](values[-1])]


def neighbourhood_gradients(layers: Sequence[Affine], pixels: np.ndarray, labels: np.ndarray) -> list[Affine]:
    """The gradients of the mean chance that a row picks a neighbour of another class, by exp(-squared distance)."""
    *inputs, codes = _activations(layers, pixels)
    codes = codes - codes.mean(axis=0)
    nearness = 2 * codes @ codes.T - np.square(codes).sum(axis=1)  # a row's own length cancels from its odds
    np.fill_diagonal(nearness, -np.inf)
    nearness[nearness < nearness.max(axis=1, keepdims=True) - _FARTHEST] = -np.inf
    picks = softmax(nearness, axis=1)
    right_picks = np.where(labels[:, None] == labels, picks, 0)
    pulls = right_picks - picks * right_picks.sum(axis=1, keepdims=True)
    pulls = pulls + pulls.T
    deltas = (pulls.sum(axis=1, keepdims=True) * codes - pulls @ codes) * (2 / len(codes))
    gradients = []
    for depth in reversed(range(len(layers))):
        below = inputs[depth]
        gradients.append(affine_gradient(below, deltas))
        if depth:
            deltas = (deltas @ layers[depth].weights.T) * below * (1 - below)
    return gradients[::-1]


@with_constructor
class NeighbourhoodEmbedding(DigitTransformer):
    """A stack of restricted Boltzmann machines, tuned by neighbourhood components analysis to keep classes together.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
        Sigmoid units in each layer under the code.
    n_components : int
        Linear units in the code, which `transform` gives.
    pretraining_epochs : int
        For each machine.
    max_epochs, learning_rate : int, float
        For the tuning, by Adam.
    batch_size : int
        In tuning, a row's neighbours come from its own batch.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None

    Attributes
    ----------
    layers_ : list of (weights, biases)
        On pixels scaled to run from 0 to 1.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> NeighbourhoodEmbedding([20], n_components=2, pretraining_epochs=1, max_epochs=1).fit_transform(X, y).shape
    (1797, 2)
    """

    hidden_layer_sizes: Sequence[int] = (500, 500, 2000)
    _: KW_ONLY
    n_components: int = 30
    pretraining_epochs: int = 15
    max_epochs: int = 20
    learning_rate: float = 0.001
    batch_size: int = 500
    verbose: bool = False
    random_state: Seed = None

    _needs_labels = True
    _allowed: ClassVar[Settings] = {
        "hidden_layer_sizes": instance_of(list) | instance_of(tuple),
        "max_epochs": whole(0),
        "batch_size": whole(3),
    }

    def _fit(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Train the machines in turn, then tune the whole stack."""
        if not all(isinstance(size, Integral) and size > 0 for size in self.hidden_layer_sizes):
            raise InputError(f"hidden_layer_sizes must be positive whole numbers, not {self.hidden_layer_sizes}")
        if len(X) < 2:
            raise InputError("X has 1 sample, which has no neighbours")
        check_classification_targets(labels)
        self._pixels = PixelRange.of(X)
        pixels = self._pixels(X)
        work = self.pretraining_epochs * (len(self.hidden_layer_sizes) + 1) + self.max_epochs
        [rng] = spawn_generators(self.random_state, 1)
        with progress("Training" if self.verbose else None, work) as tick:
            self.layers_ = self._pretrain(pixels, rng, tick)
            self._tune(self.layers_, pixels, np.unique(labels, return_inverse=True)[1], rng, tick)

    def _pretrain(self, visible: np.ndarray, rng: np.random.Generator, tick: Tick) -> list[Affine]:
        layers = []
        for size in self.hidden_layer_sizes:
            layers.append(train_machine(visible, size, self.pretraining_epochs, rng, tick).upwards)
            visible = np.vstack([sigmoid(layers[-1](visible[block])) for block in gen_batches(len(visible), _BLOCK)])
        top = train_machine(visible, self.n_components, self.pretraining_epochs, rng, tick, is_linear=True).upwards
        gain = _SPREAD / (math.sqrt(top(visible).var(axis=0).sum()) or _SPREAD)
        return [*layers, Affine(gain * top.weights, gain * top.biases)]

    def _tune(
        self, layers: list[Affine], pixels: np.ndarray, codes: np.ndarray, rng: np.random.Generator, tick: Tick
    ) -> None:
        n_batches = math.ceil(len(pixels) / self.batch_size)
        adam = Adam(layers, float(self.learning_rate), n_batches * self.max_epochs)
        for _ in range(self.max_epochs):
            for batch in np.array_split(rng.permutation(len(pixels)), n_batches):
                adam.step(neighbourhood_gradients(layers, pixels[batch], codes[batch]))
            tick(1)

    def _transform(self, X: np.ndarray) -> np.ndarray:
        """Each row's code."""
        blocks = gen_batches(len(X), _BLOCK)
        return np.vstack([_activations(self.layers_, self._pixels(X[block]))[-1] for block in blocks])
