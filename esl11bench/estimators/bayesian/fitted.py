"""What a user can ask of a fitted Bayesian net, beside predictions."""

import copy
import math
from collections.abc import Hashable
from numbers import Integral
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.utils import check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.bayes import assess, explain
from esl11bench.bayes.families.base import Predictive
from esl11bench.errors import InputError
from esl11bench.estimators.bayesian.base import SampledNet
from esl11bench.network import Dense

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EFFECT_ROWS = 200
_EFFECT_VALUES = 60


def check_share(name: str, share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {share!r}")


def checked_levels(levels: ArrayLike) -> np.ndarray:
    probabilities = np.array(levels, float, ndmin=1)
    if probabilities.ndim > 1:
        raise InputError(f"levels must be a list of probabilities, not an array shaped {probabilities.shape}")
    for level in probabilities.tolist():
        check_share("A level", level)
    return probabilities


def _dense(codes: Matrix) -> np.ndarray:
    return codes if isinstance(codes, np.ndarray) else codes.toarray()


class BayesianNet(SampledNet):
    _effect_label: str

    def log_predictive_density(self, X: MatrixLike, y: ArrayLike) -> np.ndarray:
        """The log of the probability, or density, that the posterior gives each row's target.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
        y : array

        Returns
        -------
        ndarray
            One value for each row. A density is in y's own units. A value that many training rows share has its
            probability spread evenly over a cell, which reaches halfway to the neighbouring training values.
        """
        codes = self._new_codes(X)
        y = self._checked_targets(y)
        check_consistent_length(codes, y)
        targets = self._family_targets(y)

        def averaged(predictive: Predictive, rows: slice) -> np.ndarray:
            return logsumexp(predictive.log_densities(targets[rows]), axis=0) - math.log(self._net.n_draws)

        return self._net.summarise(codes, averaged)

    def loo(self) -> assess.LeaveOneOut:
        """Estimate leave-one-out log predictive densities, by Pareto-smoothed importance sampling.

        It scores the distribution that the predictions come from, and warns of rows whose figures are unreliable.
        It does not undo the choice of thresholds and curves, or any screening, which saw the row's target. A row is
        left out with its copies, but a count in a table of frequencies loses only one. Rows of weight zero are absent.

        Returns
        -------
        LeaveOneOut
            With `elpd`, `se` and `p`; `elpd_i` and `pareto_k` for each training row; and the `unreliable` rows.
        """
        check_is_fitted(self)
        return self._net.leave_one_out()

    def loo_predict(self) -> np.ndarray:
        """Estimate what a fit without each training row would predict for it, by importance sampling.

        It has the limits of `loo`, which says where to doubt it. But a row is left out with all of its weight.

        Returns
        -------
        ndarray
            For each row with weight: a classifier's probabilities, or a regressor's mean.
        """
        check_is_fitted(self)
        means = self._net.held_out_means()
        return means if hasattr(self, "classes_") else means[:, 0]

    @property
    def relevances_(self) -> pd.Series:
        check_is_fitted(self)
        if not isinstance(self.network_.layers[0], Dense):
            raise AttributeError("Relevances need a network whose first layer is Dense")
        by_column = self._net.relevances()
        sizes = [by_column.get(column, 0.0) for column in range(self.n_features_in_)]
        return pd.Series(sizes, index=self._column_names() or None, name="relevance")

    @property
    def feature_importances_(self) -> np.ndarray:
        relevances = self.relevances_.to_numpy()
        return relevances / (relevances.sum() or 1)

    def effect(self, X: MatrixLike, column: Hashable, coverage: float = 0.9) -> pd.DataFrame:
        """The mean prediction over some rows as one input is varied in all of them, with its credible band.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
            The rows to average over, of which up to 200 are used. The input runs over its range in them.
        column : str or int
            The input's name or position.
        coverage : float
            The posterior probability within the band. The band is of the mean, without noise.

        Returns
        -------
        DataFrame
            With the columns `value`, `mean`, `low` and `high` and, for a classifier, `class`.
        """
        check_is_fitted(self)
        check_share("coverage", coverage)
        position = self._column_position(column)
        codes = self._codes(X)
        rows = np.unique(np.linspace(0, codes.shape[0] - 1, _EFFECT_ROWS).astype(int))
        seen = _dense(codes[:, [position]])
        background = _dense(codes[rows]).astype(float)
        grid, values = self._column_grid(position, seen[~np.isnan(seen)], _EFFECT_VALUES)

        curves = []
        for code in grid:
            background[:, position] = code
            curves.append(self._net.summarise(background, lambda predictive, _: predictive.means(), axis=1).mean(1))
        low, high = np.quantile(curves, [(1 - coverage) / 2, (1 + coverage) / 2], axis=1)
        mean = np.mean(curves, axis=1)
        effect = pd.DataFrame({"value": values.repeat(mean.shape[1])})
        if hasattr(self, "classes_"):
            effect["class"] = np.tile(self.classes_, len(grid))
        return effect.assign(mean=mean.ravel(), low=low.ravel(), high=high.ravel())

    def plot_effect(self, X: MatrixLike, column: Hashable, coverage: float = 0.9) -> "Figure":
        """Draw what `effect` gives.

        Parameters
        ----------
        X, column, coverage
            As for `effect`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        effect = self.effect(X, column, coverage)
        position = self._column_position(column)
        names = self._column_names()
        name = str(names[position]) if names else f"Input {position}"
        label = f"{self._effect_label}, {coverage:.0%} band"
        return explain.effect_figure(effect, name, label, is_category=self._is_category(position))

    def novelty(self, X: MatrixLike) -> np.ndarray:
        """How far each row lies from the training data. Above 1, it is outside them.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame

        Returns
        -------
        ndarray
            The distance, in scaled inputs, to the nearest of up to 1,000 training rows, over the distance within
            which 99% of those have another. A thinned model measures to the means of groups of rows instead.
        """
        codes = self._new_codes(X)
        return self._net.novelty(codes)

    def thin(self, n_draws: int) -> Self:
        """A smaller, faster copy for serving. It holds no training row.

        Parameters
        ----------
        n_draws : int
            How many to keep in all, evenly spread, and rounded up to the same number from each chain.

        Returns
        -------
        A fitted model. Its `diagnostics_` are those of the whole fit.
        """
        check_is_fitted(self)
        check_scalar(n_draws, "n_draws", Integral, min_val=1)
        thinned = copy.copy(self)
        thinned._net = self._net.thinned(n_draws)
        return thinned

    def to_arviz(self) -> object:
        """The draws for ArviZ. It needs the `arviz` extra.

        Returns
        -------
        xarray.DataTree
            The posterior holds each group's scale, the family's own parameters, the total log likelihood, and the
            predictions on which R-hat is based. Weights are left out, as they are not identified. The group
            `log_likelihood` has each row's log density, without its weight, for `arviz.loo` and `arviz.compare`. The
            coordinates `row` and `observation` are positions in the training table.
        """
        check_is_fitted(self)
        return self._net.to_data_tree()
