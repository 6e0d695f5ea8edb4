"""Projection pursuit regression."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.model_selection import KFold
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.errors import InputError
from esl11bench.estimators.estimator import Estimator, all_or_nothing
from esl11bench.estimators.settings import (
    BOOLEAN,
    COUNT,
    FRACTION,
    NONE,
    Settings,
    checked_weights,
    one_of,
    with_constructor,
)
from esl11bench.training.jobs import spawn_generators
from esl11bench.training.magnitudes import LARGEST_DOUBLE, binary_units, clipped, column_sizes, refuse_huge, wild_limits
from esl11bench.training.pursuit import Model, Pursuit
from esl11bench.training.smoothers import SMOOTHERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL_MAX_TERMS = 5
_FOLDS = 5
_MOST_REPEATS = 1.25  # rows for each distinct row
_WIDEST_RANGE = 1e290  # between two columns' sizes, or below 1, for a unit direction to weigh them all
_INPUTS_IN_A_LABEL = 3


def _distinct_cases(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge repeated rows and fix their order, so that a weight of 2 gives exactly what a repeat does.

    A few repeats count as further cases. Otherwise the weights are scaled to average one: copies of a row share its
    noise, and smoothers that took them for fresh evidence would fit that noise.
    """
    rows = np.column_stack([y, X])[weights > 0]
    weights = weights[weights > 0] / binary_units(weights.max())
    _, firsts, cases = np.unique(rows[:, 0], return_index=True, return_inverse=True)
    if len(firsts) < len(rows):  # sorting whole rows is slow, and needed only if targets tie
        _, firsts, cases = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    totals = np.bincount(cases.ravel(), weights)
    if (totals % 1).any() or totals.mean() > _MOST_REPEATS:
        totals = totals / totals.mean()
    return rows[firsts, 1:], rows[firsts, 0], totals


def _check_magnitudes(X: np.ndarray, y: np.ndarray) -> None:
    refuse_huge(y, "y", LARGEST_DOUBLE, "Rescale it.")
    largest = refuse_huge(X, "X", LARGEST_DOUBLE, "Rescale it.")
    sizes = column_sizes(X)
    is_lost = (sizes > 0) & (sizes < max(largest, 1) / _WIDEST_RANGE)
    if is_lost.any():
        column = is_lost.argmax()
        raise InputError(
            f"Column {column} of X is of size {sizes[column]:.3g}, and the largest of size {largest:.3g}. "
            "That is too small for a direction to weigh; rescale the columns."
        )


def _adjusted_error(model: Model, n_cases: float) -> float:
    spare = 1 - 2 * model.freedom / n_cases  # searched directions cost about twice their count
    return model.mean_square / spare**2 if spare > 0 else np.inf


@with_constructor
class ProjectionPursuitRegressor(RegressorMixin, Estimator):
    """A sum of smooth functions, each of one projection of the inputs (Friedman and Stuetzle, 1981).

    Terms are added one at a time, alternating a smoother with Gauss-Newton steps on the direction. The
    model grows to `max_terms`, then drops its weakest terms. Beyond the training range, a term is constant.

    Parameters
    ----------
    n_terms : int, "cv" or "gain"
        "cv" takes the fewest terms within `min_gain` of the least error in five folds. "gain" does the
        same by the training error, adjusted for degrees of freedom, and is five times as fast.
    max_terms : int, optional
        By default `n_terms` if that is a number, else 5.
    smoother : {"spline", "local_linear"}
        Its smoothness is chosen by generalised cross-validation.
    backfit : bool
        Refit all terms, directions included, whenever one is added or dropped.
    min_gain : float
        The share of the error that further terms must remove.
    max_iter, tol : int, float
        Steps on a direction, or rounds of backfitting, end when they gain less than `tol` of the error.
    random_state : int, RandomState or None

    Attributes
    ----------
    directions_ : ndarray of shape (n_terms_, n_features)
        Of unit length, the strongest term first.
    n_terms_ : int
        Zero if every column is constant.
    intercept_ : float
    n_iter_ : int
        Gauss-Newton steps taken.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> model = ProjectionPursuitRegressor(1, random_state=0).fit(X, np.sin(X @ [0.8, 0.6]))
    >>> model.directions_.round(2).tolist()
    [[0.8, 0.6]]
    """

    n_terms: int | str = "cv"
    _: KW_ONLY
    max_terms: int | None = None
    smoother: str = "spline"
    backfit: bool = True
    min_gain: float = 0.05
    max_iter: int = 20
    tol: float = 1e-3
    random_state: Seed = None

    _limits = None  # pickles of release 0.1.0 have none
    _allowed: ClassVar[Settings] = {
        "n_terms": COUNT | one_of("cv", "gain"),
        "max_terms": COUNT | NONE,
        "smoother": one_of(*SMOOTHERS),
        "backfit": BOOLEAN,
        "min_gain": FRACTION,
    }

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the terms, and choose how many to keep.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Each row's share of the loss, in any unit. A weight of 2 does what repeating the row does.

        Returns
        -------
        self
        """
        self.check_settings()
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        weights = checked_weights(sample_weight, len(X))
        X, y, weights = _distinct_cases(X, np.asarray(y, float), weights)
        self._limits = wild_limits(X)
        X = clipped(X, self._limits)
        _check_magnitudes(X, y)
        unit = float(binary_units(np.abs(y).max()))
        y = y / unit
        sizes = self._sizes()
        [rng] = spawn_generators(self.random_state, 1)

        errors = None
        if self.n_terms == "cv" and len(y) >= 2 * _FOLDS and len(sizes) > 1:
            errors = self._cross_validate(X, y, weights, rng)
        models = self._grow(X, y, weights, rng)
        if errors is None:
            errors = np.array([_adjusted_error(models[size], weights.sum()) for size in sizes])
        chosen = sizes[0]
        if isinstance(self.n_terms, str):
            errors = np.maximum(errors, 1e-6 * y.var())
            is_good_enough = (1 - self.min_gain) * errors <= errors.min()
            chosen = sizes[is_good_enough.argmax()]

        self._model = models[chosen].times(unit)
        self.n_terms_ = len(self._model.ridges)
        self.intercept_ = self._model.intercept
        self.directions_ = np.reshape([ridge.direction for ridge in self._model.ridges], (-1, X.shape[1]))
        return self

    def _sizes(self) -> range:
        """The numbers of terms through which the model passes as it drops them."""
        if isinstance(self.n_terms, str):
            return range(1, (self.max_terms or _USUAL_MAX_TERMS) + 1)
        most = self.max_terms or self.n_terms
        if most < self.n_terms:
            raise InputError(f"max_terms={most} is less than n_terms={self.n_terms}")
        return range(self.n_terms, most + 1)

    def _grow(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> dict[int, Model]:
        smoother = SMOOTHERS[self.smoother]
        pursuit = Pursuit(
            X, y, weights, smoother, backfit=self.backfit, max_iterations=self.max_iter, tolerance=self.tol
        )
        sizes = self._sizes()
        models = pursuit.path(sizes[0], sizes[-1], rng)
        self.n_iter_ = pursuit.n_steps
        return models

    def _cross_validate(
        self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The mean squared error with each number of terms."""
        errors = np.zeros(len(self._sizes()))
        for train, test in KFold(_FOLDS, shuffle=True, random_state=rng.integers(2**31)).split(y):
            models = self._grow(X[train], y[train], weights[train], rng)
            # One row beyond the range of a steep term would outweigh all that the other terms do.
            inside = np.all([model.covers(X[test]) for model in models.values()], axis=0)
            if 2 * inside.sum() > len(test):
                test = test[inside]
            for position, size in enumerate(self._sizes()):
                errors[position] += weights[test] @ np.square(y[test] - models[size](X[test])) / weights.sum()
        return errors

    def predict(self, X: MatrixLike) -> np.ndarray:
        """The intercept plus the terms.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        X = clipped(X, self._limits).clip(-LARGEST_DOUBLE, LARGEST_DOUBLE)  # so that no projection is inf - inf
        return self._model(X)

    def ridge_curves(self, n_points: int = 200) -> np.ndarray:
        """Each term's function, across the training range of its projection.

        Parameters
        ----------
        n_points : int
            How many evenly spaced projections to take.

        Returns
        -------
        ndarray of shape (n_terms_, 2, n_points)
            The projections, and the term's values at them.
        """
        check_is_fitted(self)
        curves = np.empty((self.n_terms_, 2, n_points))
        for curve, ridge in zip(curves, self._model.ridges, strict=True):
            curve[0] = np.linspace(ridge.reach.min(), ridge.reach.max(), n_points)
            curve[1] = ridge(curve[0])
        return curves

    def plot_ridges(self, axes: "Axes | Sequence[Axes] | None" = None) -> "Figure":
        """Draw each ridge function.

        Parameters
        ----------
        axes : Matplotlib axes, optional
            One for each term. By default, a new figure is made.

        Returns
        -------
        matplotlib.figure.Figure
        """
        curves = self.ridge_curves()
        if axes is None:
            from matplotlib import pyplot

            count = max(len(curves), 1)
            _, axes = pyplot.subplots(1, count, figsize=(3.4 * count, 3), layout="constrained")
        panels = np.array(axes, dtype=object).ravel()
        if len(panels) < len(curves):
            raise InputError(f"There are {len(curves)} terms, but only {len(panels)} axes")
        for term, curve in enumerate(curves):
            panels[term].plot(*curve)
            panels[term].set(title=f"Term {term + 1}", ylabel="contribution")
            panels[term].set_xlabel(self._formula(self.directions_[term]), parse_math=False)
        return panels[0].figure

    def _formula(self, direction: np.ndarray) -> str:
        names = getattr(self, "feature_names_in_", [f"x{column + 1}" for column in range(self.n_features_in_)])
        largest = np.sort(np.argsort(-np.abs(direction))[:_INPUTS_IN_A_LABEL])
        parts = [f"{direction[column]:+.2f} {names[column]}" for column in largest]
        if len(direction) > len(largest):
            parts.append("...")
        return " ".join(parts)
