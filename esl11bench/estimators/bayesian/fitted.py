"""What a user can ask of a fitted Bayesian net, beside predictions."""

import copy
import math
from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.utils import check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.bayes import assess, calibration, explain
from esl11bench.bayes.mcmc.chain import pooled_noise
from esl11bench.bayes.mcmc.diagnostics import monitored_predictions
from esl11bench.errors import InputError
from esl11bench.estimators.bayesian.base import SampledNet
from esl11bench.network import Dense

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EFFECT_ROWS = 200
_EFFECT_VALUES = 60
_FEWEST_LOO_DRAWS = 25  # the tail that is smoothed must hold five


def check_share(name: str, share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {share!r}")


def _dense(codes: Matrix) -> np.ndarray:
    return codes if isinstance(codes, np.ndarray) else codes.toarray()


class BayesianNet(SampledNet):
    _effect_label: str
    _blend_shares: np.ndarray | None = None  # a calibrated classifier's, for each draw of a chain

    def _as_reported(self, log_densities: np.ndarray) -> np.ndarray:
        """From the likelihood's log densities to those of the predictions that the user gets."""
        raise NotImplementedError

    def _as_predicted(self, outputs: np.ndarray) -> np.ndarray:
        """From the outputs of all the draws to those behind the predictions that the user gets."""
        if self._blend_shares is None:
            return outputs
        by_chain = outputs.reshape(len(self._chains), -1, *outputs.shape[-2:])
        return calibration.blended(by_chain, self._blend_shares).reshape(outputs.shape)

    def _expected(self, outputs: np.ndarray) -> np.ndarray:
        """Each draw's prediction, shaped (draw, row, class), or (draw, row, 1) for a regressor."""
        raise NotImplementedError

    def _exported(self, monitored: np.ndarray) -> dict[str, np.ndarray]:
        return {"prediction": monitored}

    def log_predictive_density(self, X: MatrixLike, y: ArrayLike) -> np.ndarray:
        """The log of the probability, or density, that the posterior gives each row's target.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
        y : array

        Returns
        -------
        ndarray
            One value for each row. A density is in y's own units.
        """
        inputs = self._inputs(X)
        y = self._checked_targets(y)
        check_consistent_length(inputs.X, y)
        targets = self._encode(y)
        noise = pooled_noise(self._chains)

        def averaged(outputs: np.ndarray, rows: slice) -> np.ndarray:
            log_densities = self._model.likelihood.log_densities(self._as_predicted(outputs), noise, targets[rows])
            return logsumexp(log_densities, axis=0) - math.log(len(outputs))

        return self._as_reported(self._summarise(inputs, averaged))

    def loo(self) -> assess.LeaveOneOut:
        """Estimate leave-one-out log predictive densities, by Pareto-smoothed importance sampling.

        It warns of rows whose figures are unreliable. It does not undo the choice of steps and curves, or any
        screening, which saw the row's target. A row of weight above one loses one unit of it, and rows of weight zero
        are absent. A classifier's draws are taken before they are blended, so on separable classes the figures are
        a little worse than its own.

        Returns
        -------
        LeaveOneOut
            With `elpd`, `se` and `p`; `elpd_i` and `pareto_k` for each training row; and the `unreliable` rows.
        """
        check_is_fitted(self)
        training = self._training_set()
        noise = pooled_noise(self._chains)
        n_draws = sum(chain.n_draws for chain in self._chains)
        if n_draws < _FEWEST_LOO_DRAWS:
            raise InputError(f"loo needs {_FEWEST_LOO_DRAWS} draws, and there are {n_draws}. Call sample_more().")

        def smoothed(outputs: np.ndarray, rows: slice) -> np.ndarray:
            targets = training.targets[rows]
            log_densities = self._model.likelihood.log_densities(outputs, noise, targets[:, :-1])
            return assess.smoothed_scores(log_densities, targets[:, -1])

        held_out, in_fit, shapes = self._summarise(training.inputs, smoothed, axis=1)[:, self._cases_of_rows]
        return assess.leave_one_out(self._as_reported(held_out), self._as_reported(in_fit), shapes, n_draws)

    @property
    def relevances_(self) -> pd.Series:
        check_is_fitted(self)
        if not isinstance(self.network_.layers[0], Dense):
            raise AttributeError("Relevances need a network whose first layer is Dense")
        if self._model.is_whitened:
            rows = self._known_neighbourhood().landmarks
            by_column = explain.shuffling_effects(self._model, self._features, self._chains, rows, self._expected)
        else:
            by_column = explain.weight_sizes(self._model, self._features, self._chains)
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

        def expected(outputs: np.ndarray, _: slice) -> np.ndarray:
            return self._expected(self._as_predicted(outputs))

        curves = []
        for code in grid:
            background[:, position] = code
            curves.append(self._summarise(self._features(background), expected, axis=1).mean(1))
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

    def _known_neighbourhood(self) -> explain.Neighbourhood:
        return self._neighbourhood or explain.Neighbourhood.of(self._training_set().inputs)

    def novelty(self, X: MatrixLike) -> np.ndarray:
        """How far each row lies from the training data. Above 1, it is outside them.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame

        Returns
        -------
        ndarray
            The distance, in scaled inputs, to the nearest of up to 1,000 training rows, over the distance within
            which 99% of those have another.
        """
        inputs = self._inputs(X)
        return self._known_neighbourhood().novelty(inputs)

    def thin(self, n_draws: int) -> Self:
        """A smaller, faster copy for serving. It keeps only the training rows that `novelty` needs.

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
        n_stored = self._chains[0].n_draws
        n_each = min(math.ceil(n_draws / len(self._chains)), n_stored)
        kept = np.linspace(n_stored - 1, 0, n_each).round().astype(int)[::-1]
        thinned = copy.copy(self)
        thinned._chains = [replace(chain, draws=chain.draws.take(kept)) for chain in self._chains]
        if self._blend_shares is not None:
            thinned._blend_shares = self._blend_shares[kept]
        thinned._neighbourhood = self._known_neighbourhood()
        thinned._training = None
        thinned._cases_of_rows = np.empty(0, int)
        return thinned

    def to_arviz(self) -> object:
        """The draws for ArviZ. It needs the `arviz` extra.

        Returns
        -------
        xarray.DataTree
            The posterior holds each group's scale, the log likelihood, and the predictions on which R-hat is
            based. Weights are left out, as they are not identified.
        """
        check_is_fitted(self)
        monitored = monitored_predictions(self._model, self._training_set(), self._chains)
        return assess.to_data_tree(self._model, self._chains, self._exported(monitored))
