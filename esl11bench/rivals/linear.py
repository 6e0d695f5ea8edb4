"""Linear models with a ridge penalty, which they choose inside their training rows."""

import warnings
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.estimators.settings import with_constructor
from esl11bench.rivals.base import Fold, ProbabilisticClassifier, tuning_folds, unit_mean
from esl11bench.rivals.scaling import Standardiser, TargetScale

PENALTIES = np.logspace(6, -6, 25)  # times half the sum of squared coefficients, beside a summed loss
_PATIENCE = 3  # penalties in a row that do worse than the best, after which the path is left
_MOST_ROWS_LEFT_OUT_SINGLY = 4000  # of a sparse matrix, for which that needs a dense Gram matrix


def _solver(X: Matrix, codes: np.ndarray) -> LogisticRegression:
    """On a tall table, factorising the Hessian is cheap, and nearly collinear inputs do not slow it."""
    n_coefficients = (X.shape[1] + 1) * (codes.max() + 1)
    is_tall = n_coefficients <= min(500, X.shape[0] / 10)
    return LogisticRegression(
        solver="newton-cholesky" if is_tall else "newton-cg", tol=1e-6, max_iter=50, warm_start=True
    )


@with_constructor
class Logistic(ProbabilisticClassifier):
    """Multinomial logistic regression on standardised inputs. Its penalty has the least cross-validated log loss."""

    _: KW_ONLY
    n_folds: int = 5
    random_state: Seed = None

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        inner_splits: list[Fold] | None = None,
    ) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float)
        codes = self._learn_classes(y)
        weights = unit_mean(sample_weight, len(codes))
        self.scaler_ = Standardiser.learn(X[weights > 0])
        X = self.scaler_.apply(X)
        self.basis_ = None
        if X.shape[1] > X.shape[0] and not sparse.issparse(X):
            # A ridge penalty keeps the coefficients in the span of the rows, so nothing is lost by working there.
            self.basis_, _ = np.linalg.qr(X.T)
            X = X @ self.basis_
        folds = tuning_folds(
            codes,
            weights,
            groups,
            inner_splits,
            stratified=True,
            n_folds=self.n_folds,
            enough_rows=5000,
            seed=self.random_state,
        )
        with warnings.catch_warnings(action="ignore"):  # of line searches that end at the limit of precision
            self.penalty_ = _best_penalty(X, codes, weights, folds) if folds else 1.0
            self.model_ = _solver(X, codes)
            for penalty in PENALTIES[self.penalty_ <= PENALTIES]:
                self.model_.set_params(C=1 / penalty).fit(X, codes, weights)
        return self

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        X = self.scaler_.apply(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))
        return self.model_.predict_proba(X if self.basis_ is None else X @ self.basis_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _best_penalty(X: Matrix, codes: np.ndarray, weights: np.ndarray, folds: list[Fold]) -> float:
    """Go from the strongest penalty to weaker ones, each fit starting where the last one ended."""
    models = [_solver(X, codes) for _ in folds]
    losses: list[float] = []
    for penalty in PENALTIES:
        loss = 0.0
        for model, (train, held) in zip(models, folds, strict=True):
            model.set_params(C=1 / penalty).fit(X[train], codes[train], weights[train])
            columns = model.classes_.searchsorted(codes[held])
            of_truth = model.predict_proba(X[held])[np.arange(len(held)), columns]
            loss -= weights[held] @ np.log(np.maximum(of_truth, 1e-15))
        losses.append(loss)
        # Under the strongest penalties the loss is flat, and its wobbles must not end the path.
        if len(losses) > _PATIENCE + np.argmin(losses) and loss > 1.02 * min(losses):
            break
    return float(PENALTIES[np.argmin(losses)])


@with_constructor
class Ridge(RegressorMixin, BaseEstimator):
    """Ridge regression on standardised inputs. Its penalty has the least leave-one-out squared error, which is also
    its predictive variance. With groups, times or many sparse rows, folds stand in for leaving one out."""

    _: KW_ONLY
    random_state: Seed = None

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        inner_splits: list[Fold] | None = None,
    ) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float, y_numeric=True)
        y = np.asarray(y, float)
        weights = unit_mean(sample_weight, len(y))
        self.scaler_ = Standardiser.learn(X[weights > 0])
        self.target_scale_ = TargetScale.learn(y, sample_weight)
        folds = []
        is_large = sparse.issparse(X) and min(X.shape) > _MOST_ROWS_LEFT_OUT_SINGLY
        if groups is not None or inner_splits or is_large:
            folds = tuning_folds(
                y, weights, groups, inner_splits, stratified=False, n_folds=5, enough_rows=5000, seed=self.random_state
            )
        self.model_ = RidgeCV(PENALTIES, cv=folds, scoring="neg_mean_squared_error") if folds else RidgeCV(PENALTIES)
        self.model_.fit(self.scaler_.apply(X), self.target_scale_.apply(y), None if sample_weight is None else weights)
        self.penalty_ = float(self.model_.alpha_)
        self.noise_ = self.target_scale_.spread * np.sqrt(max(-self.model_.best_score_, 1e-24))
        return self

    def predict(self, X: MatrixLike, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        X = self.scaler_.apply(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))
        mean = self.target_scale_.restore(self.model_.predict(X))
        return (mean, np.full(len(mean), self.noise_)) if return_std else mean

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
