"""Linear models with a ridge penalty, which they choose inside their training rows."""

import warnings
from dataclasses import KW_ONLY

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils.validation import validate_data

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.estimators.mixins import Classifier, TakesSparse
from esl11bench.estimators.settings import with_constructor
from esl11bench.rivals.base import Fold, SelfTuning, TrainingRows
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
class Logistic(Classifier, SelfTuning, TakesSparse):
    """Multinomial logistic regression on standardised inputs. Its penalty has the least cross-validated log loss."""

    _: KW_ONLY
    n_folds: int = 5
    random_state: Seed = None

    def _fit(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float)
        codes = self._learn_classes(y)
        weights = rows.weights
        self.scaler_ = Standardiser.learn(X[weights > 0])
        X = self.scaler_.apply(X)
        self.basis_ = None
        if X.shape[1] > X.shape[0] and not sparse.issparse(X):
            # A ridge penalty keeps the coefficients in the span of the rows, so nothing is lost by working there.
            self.basis_, _ = np.linalg.qr(X.T)
            X = X @ self.basis_
        folds = rows.folds(codes, stratified=True, n_folds=self.n_folds, enough_rows=5000, seed=self.random_state)
        with warnings.catch_warnings(action="ignore"):  # of line searches that end at the limit of precision
            self.penalty_ = _best_penalty(X, codes, weights, folds) if folds else 1.0
            self.model_ = _solver(X, codes)
            for penalty in PENALTIES[self.penalty_ <= PENALTIES]:
                self.model_.set_params(C=1 / penalty).fit(X, codes, weights)

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        X = self.scaler_.apply(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))
        return self.model_.predict_proba(X if self.basis_ is None else X @ self.basis_)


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
class Ridge(RegressorMixin, SelfTuning, TakesSparse):
    """Ridge regression on standardised inputs. Its penalty has the least leave-one-out squared error, which is also
    its predictive variance. With groups, times or many sparse rows, folds stand in for leaving one out."""

    _: KW_ONLY
    random_state: Seed = None

    def _fit(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float, y_numeric=True)
        self.scaler_ = Standardiser.learn(X[rows.weights > 0])
        self.target_scale_ = TargetScale.learn(y, rows.weights)
        folds = []
        is_large = sparse.issparse(X) and min(X.shape) > _MOST_ROWS_LEFT_OUT_SINGLY
        if rows.groups is not None or rows.given_folds or is_large:
            folds = rows.folds(y, stratified=False, n_folds=5, enough_rows=5000, seed=self.random_state)
        self.model_ = RidgeCV(PENALTIES, cv=folds, scoring="neg_mean_squared_error") if folds else RidgeCV(PENALTIES)
        self.model_.fit(self.scaler_.apply(X), self.target_scale_.apply(y), rows.uneven_weights)
        self.penalty_ = float(self.model_.alpha_)
        self.noise_ = self.target_scale_.spread * np.sqrt(max(-self.model_.best_score_, 1e-24))

    def predict(self, X: MatrixLike, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        X = self.scaler_.apply(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))
        mean = self.target_scale_.restore(self.model_.predict(X))
        return (mean, np.full(len(mean), self.noise_)) if return_std else mean
