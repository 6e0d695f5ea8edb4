"""A trained net's hidden units, as inputs for another classifier."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import validate_data

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.digits.nets.base import new_rows
from esl11bench.digits.nets.trunk import OpenNet
from esl11bench.errors import InputError
from esl11bench.estimators.estimator import Estimator, all_or_nothing
from esl11bench.estimators.neural import NeuralNetClassifier
from esl11bench.estimators.settings import COUNT, Settings, instance_of, with_constructor


@with_constructor
class NetFeatures(TransformerMixin, Estimator):
    """Trains a net on the labels, drops its last layers, and gives what is left.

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

    _allowed: ClassVar[Settings] = {"net": instance_of(NeuralNetClassifier), "n_dropped": COUNT}

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Train the whole net.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Each row's class.

        Returns
        -------
        self
        """
        self.check_settings()
        rows, labels = validate_data(self, X, y)
        depth = len(self.net.network.layers) if self.net.network else np.size(self.net.hidden_layer_sizes) + 1
        if self.n_dropped >= depth:
            raise InputError(f"The net has {depth} layers, so n_dropped={self.n_dropped} leaves none")
        self.n_layers_ = depth - self.n_dropped
        self.net_ = OpenNet.like(self.net).set_params(random_state=self.random_state).fit(rows, labels)
        return self

    def transform(self, X: MatrixLike) -> np.ndarray:
        """The activations of the last layer that is kept.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of float32, of shape (n_samples, n_units)
        """
        rows = new_rows(self, X)
        return self.net_.hidden_outputs(rows, self.n_layers_)
