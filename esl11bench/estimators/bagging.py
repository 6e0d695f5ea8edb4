"""Nets averaged over bootstrap samples."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.estimators.base import NetClassifier
from esl11bench.estimators.estimator import all_or_nothing
from esl11bench.estimators.settings import with_constructor
from esl11bench.network import Network
from esl11bench.training.descent import DescentSettings, descend
from esl11bench.training.jobs import Tick, run_jobs, spawn_generators
from esl11bench.training.objective import linear_outputs


@with_constructor
class BaggedNetClassifier(NetClassifier):
    """The mean of the probabilities of nets that are each trained on a bootstrap sample.

    Parameters
    ----------
    n_estimators : int
        How many nets.
    hidden_layer_sizes, network, activation, weight_decay, learning_rate, batch_size, max_epochs, scaling
        Of each net, as for `NeuralNetClassifier` with Adam and a cosine schedule.
    n_jobs, verbose, random_state
        As for `NeuralNetClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    network_ : Network
        Of each net.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> BaggedNetClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    hidden_layer_sizes: int | Sequence[int] = (20, 8)
    _: KW_ONLY
    network: Network | None = None
    activation: str = "tanh"
    n_estimators: int = 25
    weight_decay: float = 0.3
    learning_rate: float = 0.01
    batch_size: int | None = 64
    max_epochs: int = 100
    scaling: str = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = None

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, *, row_weights: ArrayLike | None = None) -> Self:
        """Train each net on its own bootstrap sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Each row's class.
        row_weights : array-like of shape (n_samples,), optional
            As for `NeuralNetClassifier`.

        Returns
        -------
        self
        """
        problem = self._begin_fit(X, y, row_weights=row_weights)
        settings = DescentSettings(
            learning_rate=self.learning_rate,
            schedule="cosine",
            batch_size=self.batch_size,
            weight_decay=self.weight_decay,
            max_epochs=self.max_epochs,
        )

        def train(rng: np.random.Generator, tick: Tick) -> np.ndarray:
            rows = rng.integers(problem.n_cases, size=problem.n_cases)
            return descend(problem.take(rows), settings, rng, tick)

        generators = spawn_generators(self.random_state, self.n_estimators)
        title = "Bagging" if self.verbose else None
        self._members = run_jobs(train, generators, self.n_jobs, title=title, work_each=self.max_epochs)
        return self

    def _linear(self, X: MatrixLike) -> np.ndarray:
        inputs = self._inputs(X)
        return linear_outputs(self._layout, self._members, inputs)
