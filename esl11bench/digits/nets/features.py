"""A trained net's hidden units, as inputs for another classifier."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from esl11bench.aliases import Seed
from esl11bench.digits.base import DigitTransformer
from esl11bench.digits.nets.trunk import OpenNet
from esl11bench.errors import InputError
from esl11bench.estimators.neural import NeuralNetClassifier
from esl11bench.estimators.settings import COUNT, Settings, instance_of, with_constructor


@with_constructor
class NetFeatures(DigitTransformer):
    """Trains a net on the labels, drops its last layers, and gives the activations of the last one that is kept.

    Parameters
    ----------
    net : NeuralNetClassifier
        A copy is trained. With several starts, the best one is used.
    n_dropped : int
        How many layers to drop, the output layer included. Pooling counts as a layer.
    random_state : int, RandomState or None
        In place of the net's own.

    Attributes
    ----------
    net_ : NeuralNetClassifier
    n_layers_ : int
        How many are kept.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> NetFeatures(NeuralNetClassifier((30, 12), max_epochs=2)).fit_transform(X, y).shape
    (1797, 12)
    """

    net: NeuralNetClassifier
    _: KW_ONLY
    n_dropped: int = 1
    random_state: Seed = None

    _needs_labels = True
    _allowed: ClassVar[Settings] = {"net": instance_of(NeuralNetClassifier), "n_dropped": COUNT}

    def _fit(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Train the whole net."""
        depth = len(self.net.network.layers) if self.net.network else np.size(self.net.hidden_layer_sizes) + 1
        if self.n_dropped >= depth:
            raise InputError(f"The net has {depth} layers, so n_dropped={self.n_dropped} leaves none")
        self.n_layers_ = depth - self.n_dropped
        self.net_ = OpenNet.like(self.net).set_params(random_state=self.random_state).fit(X, labels)

    def _transform(self, X: np.ndarray) -> np.ndarray:
        """The activations of the last layer that is kept."""
        return self.net_.hidden_outputs(X, self.n_layers_)
