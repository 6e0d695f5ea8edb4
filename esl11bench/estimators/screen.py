"""Selecting features by univariate tests."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pandas import CategoricalDtype
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.errors import InputError
from esl11bench.estimators.estimator import Estimator, all_or_nothing
from esl11bench.estimators.mixins import TakesSparse
from esl11bench.estimators.settings import AUTO, COUNT, NONE, Settings, one_of, with_constructor
from esl11bench.training.jobs import spawn_generators
from esl11bench.training.magnitudes import binary_units, in_moderate_units
from esl11bench.training.screening import best_first, choose_count, f_statistics, is_quantity


class RankingSelector(SelectorMixin, TakesSparse, Estimator):
    """Keeps the `k_` features that have the highest `scores_`."""

    _allowed: ClassVar[Settings] = {"k": COUNT | AUTO | NONE, "task": one_of("auto", "classification", "regression")}
    k: int | str | None
    task: str
    k_: int
    scores_: np.ndarray

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Score each feature, and choose how many to keep.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Each row's class or target.

        Returns
        -------
        self
        """
        self.check_settings()
        is_categorical = isinstance(getattr(y, "dtype", None), CategoricalDtype)
        X, y = validate_data(self, X, y, accept_sparse="csr", ensure_min_samples=2)
        y = np.asarray(y)
        if self.task == "regression" or (self.task == "auto" and not is_categorical and is_quantity(X, y)):
            y = y.astype(float)
            self._rank(X, y / binary_units(np.abs(y).max()), is_regression=True)
            return self
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"y holds only one class, {classes[0]}, so no feature can be relevant")
        self._rank(X, codes, is_regression=False)
        return self

    def _rank(self, X: Matrix, y: np.ndarray, is_regression: bool) -> None:
        """Set `scores_` and `k_`. The target holds numbers of moderate size, or the codes of classes."""
        raise NotImplementedError

    def _given_count(self) -> int | None:
        if self.k is None or self.k == "auto":
            return None
        return min(int(self.k), self.n_features_in_)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), best_first(self.scores_)[: self.k_])


@with_constructor
class UnivariateScreen(RankingSelector):
    """Keeps the features with the largest t or F statistics. Sparse input stays sparse.

    Parameters
    ----------
    k : int or "auto"
        How many to keep. "auto" cross-validates kernel ridge on the training rows, and takes the most
        features that do within a standard error of the best.
    max_features : int
        The most that "auto" keeps.
    task : {"auto", "classification", "regression"}
        "auto" takes text and categories for classes, and tells whole amounts from codes of classes; see docs/nets.md.
    random_state : int, RandomState or None

    Attributes
    ----------
    scores_, pvalues_ : ndarray
        Each feature's F statistic and p-value. A constant feature scores zero.
    k_ : int
        How many are kept.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> UnivariateScreen(2).fit(*load_iris(return_X_y=True)).get_support(indices=True).tolist()
    [2, 3]
    """

    k: int | str | None = "auto"
    _: KW_ONLY
    max_features: int = 1000
    task: str = "auto"
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {"max_features": COUNT}

    def _rank(self, X: Matrix, y: np.ndarray, is_regression: bool) -> None:
        """Score each feature by its F statistic."""
        X = in_moderate_units(X)
        self.scores_, self.pvalues_ = f_statistics(X, y, is_regression)
        self.k_ = self._given_count() or choose_count(
            X,
            y,
            lambda X, y: f_statistics(X, y, is_regression)[0],
            most=int(np.clip(np.count_nonzero(self.scores_), 1, self.max_features)),
            n_folds=5,
            is_regression=is_regression,
            generous=True,
            rng=spawn_generators(self.random_state, 1)[0],
        )
