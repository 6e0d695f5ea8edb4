"""Fitting someone's estimator, and checking what it predicts."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from esl11bench.harness.evaluation import balancing
from esl11bench.harness.evaluation.distribution import with_distribution
from esl11bench.harness.evaluation.encoding import Inputs, Rows, divide, take
from esl11bench.harness.evaluation.inner import inner_splits
from esl11bench.harness.evaluation.keywords import fit_keyword, relative_weights, weight_options
from esl11bench.harness.stats.metrics import Predictions, balanced_choices
from esl11bench.harness.study.spec import Tuning

_MOST_DENSE_VALUES = 1 << 25


def _takes_sparse(estimator: BaseEstimator) -> bool:
    try:
        return bool(get_tags(estimator).input_tags.sparse)
    except AttributeError:
        return False


class Model:
    """An estimator that sees the classes of its own training rows as 0, 1, 2..., whichever are absent.

    `n_classes` counts those of the whole set, and is 0 for a continuous target. A built-in method predicts the
    likeliest class, so its `predict` need not be called beside `predict_proba`.
    """

    def __init__(self, estimator: BaseEstimator, n_classes: int, is_builtin: bool) -> None:
        self.estimator = estimator
        self.n_classes = n_classes
        self.is_builtin = is_builtin
        self.is_weighted = False
        self._has_own_threshold = False

    def fit(self, rows: Rows, **options: object) -> None:
        X, y = rows.X, rows.y
        weights = None if rows.weights is None else relative_weights(rows.weights)
        is_small_and_sparse = sparse.issparse(X) and X.shape[0] * X.shape[1] <= _MOST_DENSE_VALUES
        self._densify = is_small_and_sparse and not _takes_sparse(self.estimator)
        weighting = weight_options(self.estimator, rows.weights)
        self.is_weighted = bool(weighting)
        options |= weighting
        if self.is_builtin:
            options |= self._inner_protocol(rows)
        if self.n_classes:
            totals = np.bincount(y, weights if self.is_weighted else None, self.n_classes)
            self._shares = totals / totals.sum()
            self._present, y = np.unique(y, return_inverse=True)
        self.estimator.fit(self.inputs(X), y.copy(), **options)

    def _inner_protocol(self, rows: Rows) -> dict[str, object]:
        """What a built-in method that tunes itself needs, to keep groups whole and time in order."""
        options: dict[str, object] = {}
        if rows.groups is not None and (keyword := fit_keyword(self.estimator, "groups")):
            options[keyword] = rows.groups
        if rows.times is not None and (keyword := fit_keyword(self.estimator, "inner_splits")):
            options[keyword] = inner_splits(rows, bool(self.n_classes), Tuning(), seed=0)
        return options

    def balancing_rows(self, rows: Rows) -> Rows | None:
        """Before the fit, which may change them: a copy of the training rows, if `balance` will need one."""
        if not self.n_classes:
            return None
        may_hide_it = not self.is_builtin and balancing.is_imbalanced(np.unique(rows.y, return_counts=True)[1])
        if may_hide_it or balancing.declares_reweighting(self.estimator):
            return take(rows, np.arange(len(rows.y)))
        return None

    def balance(self, rows: Rows | None, make_unfitted: "Callable[[], Model]") -> None:
        """After the fit: learn from the training rows how far the estimator corrects for class shares by itself."""
        if rows is None or not self.has_probabilities:
            return
        correction = self._correction_made(rows)
        is_explained = balancing.declares_reweighting(self.estimator) and not balancing.cross_validates(self.estimator)
        if correction and not is_explained and not _corrects_on_new_rows(make_unfitted(), rows):
            return
        self._shares[self._shares > 0] **= 1 - correction

    def _correction_made(self, rows: Rows) -> float:
        probe = take(rows, balancing.probe_rows(rows.y))
        probabilities = self.predict(probe.X, probe.y).probabilities
        assert probabilities is not None
        weights = probe.weights if self.is_weighted else None
        return balancing.correction_made(probabilities, probe.y, weights, self._shares)

    def inputs(self, X: Inputs) -> Inputs:
        """The inputs as the estimator takes them: dense, if they were made so for its fit."""
        return sparse.csr_array(X).toarray() if self._densify else X

    @property
    def has_probabilities(self) -> bool:
        return bool(self.n_classes) and hasattr(self.estimator, "predict_proba")

    def raw(self, X: Inputs) -> np.ndarray:
        if self.has_probabilities:
            return self.estimator.predict_proba(self.inputs(X))
        return self.estimator.predict(self.inputs(X))

    def predict(self, X: Inputs, truth: np.ndarray) -> Predictions:
        if not self.has_probabilities or self.is_builtin or not hasattr(self.estimator, "predict"):
            return self._checked(self.raw(X), truth)
        chosen = self._classes(self.estimator.predict(self.inputs(X.copy())), len(truth))
        predictions = self._checked(self.raw(X), truth)._replace(predicted=chosen)
        assert predictions.probabilities is not None
        shortfall = predictions.probabilities.max(axis=1) - predictions.probabilities[np.arange(len(chosen)), chosen]
        if shortfall.max() > 1e-6 and not balancing.calibrates_apart(self.estimator):
            self._has_own_threshold = True
        if self._has_own_threshold or hasattr(self.estimator, "best_threshold_"):
            return predictions._replace(balanced=chosen)
        return predictions

    def predict_stages(self, X: Inputs, truth: np.ndarray, wanted: set[int]) -> Iterator[tuple[int, Predictions]]:
        """The predictions after each wanted number of rounds."""
        if hasattr(self.estimator, "stages"):  # these are calls, so only the wanted rounds are paid for
            calls = self.estimator.stages(self.inputs(X))
        elif self.has_probabilities:
            calls = (partial(np.asarray, raw) for raw in self.estimator.staged_predict_proba(self.inputs(X)))
        else:
            calls = (partial(np.asarray, raw) for raw in self.estimator.staged_predict(self.inputs(X)))
        for rounds, call in enumerate(calls, start=1):
            if rounds in wanted:
                yield rounds, self._checked(call(), truth)

    def with_confidence(self, X: Inputs, predictions: Predictions) -> Predictions:
        """Add a regressor's predictive distribution, or a classifier's decision function.

        scikit-learn's ranking scorers prefer that to probabilities, which tie where they reach 0 or 1.
        """
        if not self.n_classes:
            return with_distribution(self.estimator, self.inputs(X), predictions)
        if not hasattr(self.estimator, "decision_function") or (self.is_builtin and self.has_probabilities):
            return predictions
        try:
            values = np.asarray(self.estimator.decision_function(self.inputs(X)), float)
        except Exception as error:
            warnings.warn(f"The decision function was not scored: {error!r}", stacklevel=1)
            return predictions
        shape = (X.shape[0],) if self.n_classes == 2 else (X.shape[0], self.n_classes)
        is_usable = len(self._present) == self.n_classes and values.shape == shape and np.isfinite(values).all()
        return predictions._replace(decisions=values) if is_usable else predictions

    def _checked(self, raw: np.ndarray, truth: np.ndarray) -> Predictions:
        if not self.n_classes:
            return Predictions(truth, _numbers(raw, len(truth)))
        if not self.has_probabilities:
            return Predictions(truth, self._classes(raw, len(truth)))
        given = np.asarray(raw, float)
        shape = (len(truth), len(self._present))
        if given.shape != shape:
            raise ValueError(f"predict_proba gave an array shaped {given.shape}, not {shape}")
        if not ((given >= -1e-6).all() and (np.abs(given.sum(1) - 1) < 1e-3).all()):
            raise ValueError("predict_proba gave rows that are not probabilities: NaN, negative, or not summing to 1")
        order = np.asarray(getattr(self.estimator, "classes_", np.arange(shape[1]))).astype(int)
        probabilities = np.zeros((len(truth), self.n_classes))
        probabilities[:, self._present[order]] = given.clip(0, 1)
        return Predictions(truth, probabilities.argmax(1), balanced_choices(probabilities, self._shares), probabilities)

    def _classes(self, raw: np.ndarray, n_rows: int) -> np.ndarray:
        codes = _numbers(raw, n_rows)
        strange = codes[~np.isin(codes, np.arange(len(self._present)))]
        if len(strange):
            raise ValueError(f"predict gave {strange[0]:g}, which is not one of the classes that `fit` was given")
        return self._present[codes.astype(int)]


def _corrects_on_new_rows(model: Model, rows: Rows) -> bool:
    """A model that memorises its training rows only seems to favour the small classes there."""
    splits = inner_splits(rows, True, Tuning(), seed=0)
    if not splits:
        return False
    train, held_out = divide(rows, splits[0])
    try:
        model.fit(train)
        return model._correction_made(held_out) > 0
    except Exception as error:  # it may need more rows of some class
        warnings.warn(f"The model is taken not to correct for class shares, as a trial failed: {error!r}", stacklevel=1)
        return False


def _numbers(raw: np.ndarray, n_rows: int) -> np.ndarray:
    values = np.asarray(raw, float)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"predict gave an array shaped {values.shape} for {n_rows} rows")
    if not np.isfinite(values).all():
        raise ValueError("predict gave NaN or infinite values")
    return values.ravel()
