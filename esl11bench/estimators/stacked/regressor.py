"""The stack for a number."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_consistent_length, gen_batches

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.bayes.families.outliers import without_outliers
from esl11bench.bayes.families.ties import find_ties
from esl11bench.construction.ranks import Ranks
from esl11bench.estimators.bayesian import BayesianNetRegressor
from esl11bench.estimators.bayesian.fitted import check_share, checked_levels
from esl11bench.estimators.stacked.base import HeldOut, Stack
from esl11bench.estimators.stacked.members import Table
from esl11bench.stacking.construction import as_table, screened_columns
from esl11bench.stacking.noise import Mixture, fit_noise
from esl11bench.stacking.sample import Sample
from esl11bench.stacking.spread import learn_clues
from esl11bench.training.magnitudes import LARGEST_DOUBLE, refuse_huge
from esl11bench.training.scaling import Inputs

_ROWS_AT_ONCE = 1024


class StackedRegressor(RegressorMixin, Stack):
    """A weighted average of a Bayesian net, a Gaussian process and trees, or of any regressors, with intervals.

    The weights give the least squared error on held-out rows, and are shrunk towards equal ones. The distribution
    about that mean is fitted to the held-out errors, so the members need have none. docs/stack.md describes both.

    Parameters
    ----------
    estimators, n_folds, time_limit, n_jobs, verbose, random_state
        As for `StackedClassifier`.

    Attributes
    ----------
    weights_ : dict
        By the member's name. They sum to one.
    held_out_losses_ : dict
        Each member's mean squared error on the rows that chose the weights.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, (100, 1))
    >>> model = StackedRegressor(random_state=0).fit(X, np.sin(X[:, 0]) + rng.normal(0, 0.2, 100))
    >>> low, high = model.predict_interval([[1.5]])[0]
    >>> bool(low < np.sin(1.5) < high)
    True
    """

    _net_class = BayesianNetRegressor

    def _sample(self, codes: Matrix, is_category: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Sample:
        refuse_huge(y, "y", LARGEST_DOUBLE, "Give it in a larger unit.")
        return Sample(codes, is_category, y, weights, 0)

    def _for_trees(self, sample: Sample) -> Sample:
        """One mistyped target would spoil the trees, and decide the weights."""
        table = as_table(sample.codes, screened_columns(sample))
        ranks = np.nan_to_num(Ranks.learn(table)(table), nan=-1)
        return replace(sample, y=without_outliers(Inputs(ranks), sample.y))

    def _learn_limits(self, sample: Sample) -> None:
        self._ties = find_ties(sample.y, np.ones(len(sample)), None)

    def _within_limits(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.clip(self._ties.floor, self._ties.ceiling)

    def _means(self, predictions: np.ndarray) -> np.ndarray:
        return self._within_limits(self._averaged(predictions))[:, 0]  # lest rounding carry it over a bound

    def _disagreements(self, predictions: np.ndarray) -> np.ndarray:
        return self._averaged(np.abs(predictions - self._averaged(predictions)))[:, 0]

    def _learn_distribution(self, held_out: HeldOut, rng: np.random.Generator, deadline: float) -> None:
        sample, predictions = held_out
        means = self._means(predictions)
        plain = self._for_trees(sample)
        self._clues, clues = learn_clues(plain, means, self._disagreements(predictions), rng, deadline)
        self._noise = fit_noise(plain.y, sample.weights, means, clues, self._ties)

    def _summarise(
        self, table: Table, summary: Callable[[Mixture, slice], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The means, and the summary of the distribution, which is taken a block of rows at a time to bound memory."""
        predictions = self._predictions(table)
        means, disagreements = self._means(predictions), self._disagreements(predictions)
        pieces = []
        for rows in gen_batches(len(means), _ROWS_AT_ONCE):
            clues = self._clues(table.codes[rows], means[rows], disagreements[rows])
            pieces.append(summary(self._noise.mixture(means[rows], clues), rows))
        return means, np.concatenate(pieces)

    def predict(self, X: MatrixLike, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The weighted mean of the members' predictions, which is the mean of the predictive distribution.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
        return_std : bool
            Also return the standard deviation of a new observation, noise included.

        Returns
        -------
        ndarray, or two of them
        """
        table = self._new_table(X)
        if return_std:
            return self._summarise(table, lambda mixture, _: mixture.deviation())
        return self._means(self._predictions(table))

    def predict_quantiles(self, X: MatrixLike, levels: ArrayLike) -> np.ndarray:
        """Quantiles of a new observation, noise included.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
        levels : array
            Probabilities between 0 and 1.

        Returns
        -------
        ndarray
            Shaped (row, level).
        """
        probabilities = checked_levels(levels)
        _, quantiles = self._summarise(self._new_table(X), lambda mixture, _: mixture.quantiles(probabilities))
        return quantiles

    def predict_interval(self, X: MatrixLike, coverage: float = 0.9) -> np.ndarray:
        """The central interval for a new observation.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
        coverage : float

        Returns
        -------
        ndarray
            The lower and upper ends, shaped (row, 2).
        """
        check_share("coverage", coverage)
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def log_predictive_density(self, X: MatrixLike, y: ArrayLike) -> np.ndarray:
        """The log of the density that the stack gives each row's target.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
        y : array

        Returns
        -------
        ndarray
            One value for each row, in y's own units. Tied values are treated as by `BayesianNetRegressor`.
        """
        table = self._new_table(X)
        targets = self._checked_targets(y)
        check_consistent_length(table.codes, targets)
        _, logs = self._summarise(table, lambda mixture, rows: mixture.log_densities(targets[rows]))
        return logs
