"""Convolutions learned without labels, then frozen or fine-tuned, after Ranzato, Jarrett and others (2006 to 2009)."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from esl11bench.aliases import Seed
from esl11bench.digits.base import DigitTransformer
from esl11bench.digits.nets.base import ClassifierOfNets, draw_seed
from esl11bench.digits.nets.trunk import OpenNet, Trunk
from esl11bench.digits.nets.unsupervised.autoencoder import learn_filters
from esl11bench.errors import InputError
from esl11bench.estimators.neural import NeuralNetClassifier
from esl11bench.estimators.settings import COUNT, NOT_NEGATIVE, Settings, instance_of, with_constructor
from esl11bench.network import AveragePool, Dense, MaxPool, Network, SharedWeight
from esl11bench.network.layers import Layer, patch_table
from esl11bench.training.jobs import progress, spawn_generators
from esl11bench.training.pixels import PixelRange, square_side
from esl11bench.training.scaling import Inputs

_MOST_IMAGES = 2000
_MOST_PATCHES = 20_000
_ACTIVITY = 0.25  # each convolution's outputs are scaled to this root mean square, which suits the layers above


def _sample_patches(trunk: Trunk, layer: SharedWeight, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sample of the patches that `layer` would see on top of `trunk`."""
    maps = np.pad(trunk.outputs(Inputs(pixels)), ((0, 0), (0, 1)), constant_values=layer.pad_value)
    table = patch_table(layer, trunk.output_shape)
    images, positions = np.divmod(rng.permutation(len(maps) * len(table))[:_MOST_PATCHES], len(table))
    return maps[images[:, None], table[positions]]


@with_constructor
class ConvolutionalFeatures(DigitTransformer):
    """Convolutions and pooling on square images, learned one layer at a time and without labels.

    Each convolution is the encoder of a sparse autoencoder of patches of the layer below.

    Parameters
    ----------
    layers : sequence of SharedWeight, MaxPool and AveragePool
        Convolutions must have ReLU units, and a bias for each map. Pixels are scaled to run from 0 to 1.
    sparsity : float
        The price of the sum of a patch's code, beside half its squared error. Patches are scaled to a length near 1.
    n_steps : int
        Of Adam, for each convolution. 0 leaves the filters random.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None

    Attributes
    ----------
    output_shape_ : (maps, height, width)
        Of the last layer's maps, which `transform` gives as flat rows.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, _ = load_digits(return_X_y=True)
    >>> layers = [SharedWeight(5, 3, activation="relu"), MaxPool(2)]
    >>> ConvolutionalFeatures(layers, n_steps=50).fit_transform(X[:100]).shape
    (100, 45)
    """

    layers: Sequence[Layer]
    _: KW_ONLY
    sparsity: float = 0.1
    n_steps: int = 1000
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {"sparsity": NOT_NEGATIVE, "layers": instance_of(list) | instance_of(tuple)}

    def _fit(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Learn each convolution in turn."""
        side = square_side(X.shape[1])
        self._check_layers(side)
        self._pixels = PixelRange.of(X)
        n_convolutions = sum(isinstance(layer, SharedWeight) for layer in self.layers)
        [rng] = spawn_generators(self.random_state, 1)
        with progress("Pre-training" if self.verbose else None, self.n_steps * n_convolutions) as tick:
            pixels = self._pixels(X[rng.permutation(len(X))[:_MOST_IMAGES]])
            trunk = Trunk((1, side, side), (), np.zeros(0, np.float32))
            for layer in self.layers:
                if not isinstance(layer, SharedWeight):
                    trunk = trunk.with_layer(layer)
                    continue
                patches = _sample_patches(trunk, layer, pixels, rng)
                filters = learn_filters(patches, layer.maps, self.sparsity, self.n_steps, rng, tick)
                activity = math.sqrt(np.square(filters(patches).clip(0)).mean()) or _ACTIVITY
                trunk = trunk.with_layer(layer, *(array * (_ACTIVITY / activity) for array in filters))
            self._trunk = trunk
        self.output_shape_ = self._trunk.output_shape

    def _check_layers(self, side: int) -> None:
        for layer in self.layers:
            is_learnable = isinstance(layer, SharedWeight) and layer.activation == "relu" and layer.bias == "map"
            if not is_learnable and not isinstance(layer, MaxPool | AveragePool):
                raise InputError(f'{layer!r} cannot be pre-trained. Give pools, and SharedWeight with "relu" units.')
        Network((side, side), [*self.layers, Dense(1)])  # it refuses layers that do not fit

    def _transform(self, X: np.ndarray) -> np.ndarray:
        """The last layer's maps."""
        return self._trunk.outputs(Inputs(self._pixels(X)))


@with_constructor
class PretrainedNet(ClassifierOfNets):
    """A convolutional net whose first layers start as `ConvolutionalFeatures` learns them. Then all of it is trained.

    Parameters
    ----------
    net : NeuralNetClassifier
        With a `network` for square images. Its `scaling` is not used: pixels are scaled to run from 0 to 1.
    n_layers : int
        How many are pre-trained. Pooling counts as a layer.
    sparsity, n_steps, verbose, random_state
        As for `ConvolutionalFeatures`. The last two also replace the net's own.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    net_ : NeuralNetClassifier
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> network = Network((8, 8), [SharedWeight(8, 3, activation="relu"), Dense(10)])
    >>> model = PretrainedNet(NeuralNetClassifier(network=network, max_epochs=20), n_steps=100, random_state=0)
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    net: NeuralNetClassifier
    _: KW_ONLY
    n_layers: int = 1
    sparsity: float = 0.1
    n_steps: int = 1000
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {
        "sparsity": NOT_NEGATIVE,
        "net": instance_of(NeuralNetClassifier),
        "n_layers": COUNT,
    }

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Pre-train on the images, then train on their labels."""
        side = square_side(X.shape[1])
        network = self.net.network
        if not isinstance(network, Network) or network.input_shape != (1, side, side):
            raise InputError(f"The net needs a network whose input_shape is ({side}, {side})")
        if self.n_layers >= len(network.layers):
            raise InputError(f"n_layers must be under {len(network.layers)}, since the output layer needs labels")
        [rng] = spawn_generators(self.random_state, 1)
        features = ConvolutionalFeatures(
            network.layers[: self.n_layers],
            sparsity=self.sparsity,
            n_steps=self.n_steps,
            verbose=self.verbose,
            random_state=draw_seed(rng),
        ).fit(X)
        self._pixels = features._pixels
        net = OpenNet.like(self.net, features._trunk)
        net.set_params(scaling="none", verbose=self.verbose, random_state=draw_seed(rng))
        self.net_ = net.fit(self._pixels(X), self.classes_[codes])

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return self.net_.predict_proba(self._pixels(X))
