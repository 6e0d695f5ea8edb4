"""Networks trained by minimising a penalised loss."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, softmax
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from esl11bench.aliases import MatrixLike
from esl11bench.errors import InputError
from esl11bench.estimators.base import NetClassifier, NetRegressor
from esl11bench.estimators.settings import FRACTION, Settings, one_of, with_constructor
from esl11bench.estimators.trained import TrainedNet, is_stochastic
from esl11bench.kernels.net import tables

_LOSS_KINDS = {
    ("cross_entropy", "softmax"): tables.MULTINOMIAL,
    ("cross_entropy", "sigmoid"): tables.BERNOULLI,
    ("squared_error", "softmax"): tables.SQUARED_SOFTMAX,
    ("squared_error", "sigmoid"): tables.SQUARED_SIGMOID,
    ("squared_error", "identity"): tables.SQUARED,
}


class NeuralNetRegressor(NetRegressor, TrainedNet):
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
        return self._decode(self._linear(X).mean(0, dtype=float))


@with_constructor
class NeuralNetClassifier(NetClassifier, TrainedNet):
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

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """Class probabilities. Sigmoid and identity outputs are normalised to sum to one.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._probabilities(self._linear(X)).mean(0)
