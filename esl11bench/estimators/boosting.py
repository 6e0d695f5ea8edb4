"""Gradient boosting with small nets as base learners."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import gen_batches

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.estimators.base import NetClassifier
from esl11bench.estimators.estimator import all_or_nothing
from esl11bench.estimators.settings import Settings, real, with_constructor
from esl11bench.kernels.net import tables
from esl11bench.training.descent import DescentSettings, descend
from esl11bench.training.jobs import progress, spawn_generators
from esl11bench.training.objective import Objective, Problem, linear_outputs

_ROUNDS_AT_ONCE = 32
_LEAST_SHARE = 1e-9  # for a class that has no weight
_LARGEST_RESPONSE = 4.0  # as in LogitBoost: a confident mistake must not dominate a round


@with_constructor
class BoostedNetClassifier(NetClassifier):
    """A stagewise sum of small nets on the logit scale.

    Each round fits a net to the Newton step of the cross-entropy, by weighted least squares on a
    subsample, and adds a fraction of it. Earlier nets are never changed.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
        Of each base net. The book uses 2 or 4 units.
    n_estimators : int
        Rounds. `staged_predict_proba` gives the result of each, for choosing their number.
    learning_rate : float
        The fraction of each net that is added.
    subsample : float
        The share of the rows that a round sees.
    weight_decay, max_epochs, activation, scaling, verbose, random_state
        Of each base net, as for `NeuralNetClassifier` with Adam and a cosine schedule.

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
    >>> BoostedNetClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    hidden_layer_sizes: int | Sequence[int] = 4
    _: KW_ONLY
    n_estimators: int = 100
    learning_rate: float = 0.2
    subsample: float = 0.8
    weight_decay: float = 1.0
    max_epochs: int = 15
    activation: str = "tanh"
    scaling: str = "auto"
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {"learning_rate": real(above=0, at_most=1), "subsample": real(above=0, at_most=1)}

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, *, row_weights: ArrayLike | None = None) -> Self:
        """Add the nets one at a time.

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
        shares = np.average(problem.targets[:, :-1].astype(float), axis=0, weights=problem.targets[:, -1])
        shares = shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        self._intercept = np.log(shares / (1 - shares) if len(shares) == 1 else shares)
        step = min(0.05, 0.3 / np.sqrt(self.n_features_in_))  # Adam moves every weight alike, so wide nets need less
        settings = DescentSettings(
            learning_rate=step,
            schedule="cosine",
            batch_size=64,
            weight_decay=self.weight_decay,
            max_epochs=self.max_epochs,
        )
        n_sampled = max(1, round(self.subsample * problem.n_cases))
        [rng] = spawn_generators(self.random_state, 1)
        with progress("Boosting" if self.verbose else None, self.n_estimators) as tick:
            objective = Objective(problem)
            linear = np.tile(self._intercept, (problem.n_cases, 1))
            self._members = []
            for _ in range(self.n_estimators):
                rows = rng.permutation(problem.n_cases)[:n_sampled]
                stage = self._newton_problem(problem, linear).take(rows)
                member = descend(stage, settings, rng, lambda _: None)
                linear += self.learning_rate * objective.outputs(member)
                self._members.append(member)
                tick(1)
        self._shrinkage = self.learning_rate
        return self

    def _newton_problem(self, problem: Problem, linear: np.ndarray) -> Problem:
        """Weighted least squares, whose solution is the Newton step from these logits."""
        observed = problem.targets[:, :-1]
        fitted = self._probabilities(linear)[:, -observed.shape[1] :]
        residuals = observed - fitted
        curvatures = np.maximum(fitted * (1 - fitted), np.abs(residuals) / _LARGEST_RESPONSE)
        weights = curvatures.max(1) + 1e-12
        targets = np.column_stack([residuals / weights[:, None], weights * problem.targets[:, -1]]).astype(np.float32)
        return replace(problem, targets=targets, loss_kind=tables.SQUARED)

    def _stages(self, X: MatrixLike) -> Iterator[np.ndarray]:
        inputs = self._inputs(X)
        linear = self._intercept
        for some in gen_batches(len(self._members), _ROUNDS_AT_ONCE):
            for outputs in linear_outputs(self._layout, self._members[some], inputs):
                linear = linear + self._shrinkage * outputs
                yield linear

    def staged_predict_proba(self, X: MatrixLike) -> Iterator[np.ndarray]:
        """The class probabilities after each round.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        iterator of ndarray of shape (n_samples, n_classes)
        """
        return map(self._probabilities, self._stages(X))

    def _linear(self, X: MatrixLike) -> np.ndarray:
        [last_stage] = deque(self._stages(X), maxlen=1)
        return last_stage[None]
