"""What every net estimator does with its inputs, targets and architecture."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.errors import InputError
from esl11bench.estimators.estimator import Estimator
from esl11bench.estimators.mixins import Classifier, TakesSparse
from esl11bench.estimators.settings import COUNT, NONE, SEQUENCE, Settings, instance_of, one_of, unit_mean
from esl11bench.kernels.net import tables
from esl11bench.network import Dense, Network
from esl11bench.network.layout import lay_out
from esl11bench.training.magnitudes import (
    LARGEST_IN_KERNELS,
    refuse_huge,
)
from esl11bench.training.objective import Problem, with_unit_weights
from esl11bench.training.scaling import Inputs, fit_scaler


def dense_network(n_inputs: int, hidden: int | Sequence[int], n_outputs: int, activation: str = "tanh") -> Network:
    hidden_layers = [Dense(units, activation) for units in np.ravel(hidden).tolist()]
    return Network(n_inputs, [*hidden_layers, Dense(n_outputs)])


class NetEstimator(TakesSparse, Estimator):
    """Subclasses with a `network`, `activation` or `scaling` parameter override the defaults here."""

    _allowed: ClassVar[Settings] = {
        "hidden_layer_sizes": COUNT | SEQUENCE,
        "network": instance_of(Network) | NONE,
        "activation": one_of(*tables.ACTIVATIONS),
        "scaling": one_of("auto", "standard", "none"),
    }
    hidden_layer_sizes: int | Sequence[int]
    network: Network | None = None
    activation = "tanh"
    scaling = "auto"

    def _learn_targets(self, y: np.ndarray) -> int:
        """Note what the targets are, and return the fewest outputs that can express them."""
        raise NotImplementedError

    def _encode(self, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _loss_kind(self) -> int:
        raise NotImplementedError

    def _architecture(self, n_outputs: int) -> Network:
        return self.network or dense_network(self.n_features_in_, self.hidden_layer_sizes, n_outputs, self.activation)

    def _checked(self, X: MatrixLike, y: ArrayLike, *, reset: bool) -> tuple[Matrix, np.ndarray]:
        regression = isinstance(self, RegressorMixin)
        multi_output = self.__sklearn_tags__().target_tags.multi_output
        return validate_data(
            self, X, y, accept_sparse="csr", y_numeric=regression, multi_output=multi_output, reset=reset
        )

    def _begin_fit(
        self, X: MatrixLike, y: ArrayLike, classes: ArrayLike | None = None, row_weights: ArrayLike | None = None
    ) -> Problem:
        """Check everything, learn the scaling, and return the rows that have weight. Every class is kept."""
        self.check_settings()
        X, y = self._checked(X, y, reset=True)
        weights = unit_mean(row_weights, len(y))
        if classes is None and isinstance(self, ClassifierMixin):
            classes = y
        if not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        n_outputs = self._learn_targets(y if classes is None else np.asarray(classes))
        network = self._architecture(n_outputs)
        if network.n_inputs != self.n_features_in_:
            shape = " x ".join(map(str, network.input_shape))
            raise InputError(f"The network takes {network.n_inputs} inputs ({shape}), but X has {X.shape[1]} columns")
        if network.n_outputs < n_outputs or (network.n_outputs > n_outputs and isinstance(self, RegressorMixin)):
            raise InputError(f"The network's last layer has {network.n_outputs} units, but y needs {n_outputs}")
        self.network_ = network
        self._layout = lay_out(network)
        self._scaler = fit_scaler(X, network, self.scaling, reshape=isinstance(self, ClassifierMixin))
        problem = self._problem(X, y)
        problem.targets[:, -1] = weights
        return problem

    def _problem(self, X: Matrix, y: np.ndarray) -> Problem:
        targets = self._encode(y)
        refuse_huge(targets, "y, as scaled,", LARGEST_IN_KERNELS, "It is far beyond the targets of the first fit.")
        return Problem(self._layout, self._scaler(X), with_unit_weights(targets), self._loss_kind())

    def _inputs(self, X: MatrixLike) -> Inputs:
        check_is_fitted(self)
        return self._scaler(validate_data(self, X, accept_sparse="csr", reset=False))


class NetClassifier(Classifier, NetEstimator):
    """Two classes share one logistic output, unless a given network has more."""

    def _learn_targets(self, y: np.ndarray) -> int:
        self._learn_classes(y)
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _encode(self, y: np.ndarray) -> np.ndarray:
        known = np.isin(y, self.classes_)
        if not known.all():
            raise InputError(f"y holds the label {y[~known][0]}, which is not among the classes {self.classes_}")
        codes = np.searchsorted(self.classes_, y)[:, None]
        if self.network_.n_outputs == 1:
            return codes == 1
        return codes == np.arange(self.network_.n_outputs)

    def _loss_kind(self) -> int:
        return tables.BERNOULLI if self.network_.n_outputs == 1 else tables.MULTINOMIAL

    def _linear(self, X: MatrixLike) -> np.ndarray:
        """The last layer's sums, shaped (net, row, output), of the nets whose probabilities are averaged."""
        raise NotImplementedError

    def _probabilities(self, linear: np.ndarray) -> np.ndarray:
        linear = linear[..., : len(self.classes_)].astype(float)
        if linear.shape[-1] == 1:
            return expit(np.concatenate([-linear, linear], axis=-1))
        return softmax(linear, axis=-1)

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
