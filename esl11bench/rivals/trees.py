"""XGBoost's trees, for inputs, targets and weights in any unit: with the given settings, or tuning themselves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.errors import InputError
from esl11bench.estimators.settings import unit_mean
from esl11bench.rivals.base import SelfTuning, TrainingRows
from esl11bench.rivals.precision import RankedColumns
from esl11bench.rivals.scaling import TargetScale
from esl11bench.training.magnitudes import dense

try:
    from xgboost import DMatrix, XGBClassifier, XGBRegressor

    from esl11bench.rivals.tree_search import Settings, TreeSearch
except ValueError as error:  # the base of XGBoostError, which is raised when the compiled library will not load
    raise InputError(
        "XGBoost's compiled library could not be loaded. Most often the OpenMP runtime is missing: on macOS, run "
        "`brew install libomp`; on Linux, install libgomp. `python -c 'import xgboost'` shows the loader's message."
    ) from error

MOST_DENSE_VALUES = 1 << 25
_WELL_FILLED = 0.25

Stages = Iterator[Callable[[], np.ndarray]]


@dataclass(frozen=True)
class _Inputs:
    """XGBoost reads an absent entry of a sparse matrix as missing, but here it means zero. So zeros are written out.

    In a matrix too large for that, they are written only in well-filled columns. In the others, every split learns
    from many rows which way its zeros go.
    """

    ranked: RankedColumns
    written_columns: np.ndarray

    @classmethod
    def learn(cls, X: MatrixLike) -> Self:
        n_rows, n_columns = np.shape(X)
        written = np.arange(n_columns)
        if sparse.issparse(X) and n_rows * n_columns > MOST_DENSE_VALUES:
            n_filled = np.bincount(sparse.csr_array(X).nonzero()[1], minlength=n_columns)
            written = written[n_filled >= _WELL_FILLED * n_rows]
        return cls(RankedColumns.learn(X), written)

    def apply(self, X: MatrixLike) -> Matrix:
        X = self.ranked.apply(X)
        if len(self.written_columns) == X.shape[1]:
            return dense(X)
        entries = sparse.coo_array(X, copy=True)
        entries.eliminate_zeros()
        n_rows = X.shape[0]
        rows = np.r_[entries.row, np.repeat(np.arange(n_rows), len(self.written_columns))]
        columns = np.r_[entries.col, np.tile(self.written_columns, n_rows)]
        values = np.r_[entries.data, np.zeros(n_rows * len(self.written_columns))]
        return sparse.csr_array((values, (rows, columns)), X.shape)  # sums the two entries of a filled place


class _Booster:
    inputs_: _Inputs | None = None  # as in a model that was loaded, or pickled by release 0.1.0

    def _learn_inputs(self, X: MatrixLike) -> None:
        """A DataFrame goes to XGBoost as it is, with its names and categories."""
        self.inputs_ = None if isinstance(X, pd.DataFrame) else _Inputs.learn(X)

    def _prepared(self, X: MatrixLike) -> MatrixLike:
        return X if self.inputs_ is None else self.inputs_.apply(X)


class BoostedTrees(XGBClassifier, _Booster):
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **options: object) -> Self:
        y = np.asarray(y)
        self._learn_inputs(X)
        return super().fit(self._prepared(X), y, sample_weight=unit_mean(sample_weight, len(y)), **options)

    def predict(self, X: MatrixLike, **options: object) -> np.ndarray:
        return super().predict(self._prepared(X), **options)

    def predict_proba(self, X: MatrixLike, *arguments: Any, **options: Any) -> np.ndarray:
        return super().predict_proba(self._prepared(X), *arguments, **options)

    def stages(self, X: MatrixLike) -> Stages:
        """One call for each round, so that tuning pays only for the rounds that it looks at."""
        for rounds in range(1, self.get_booster().num_boosted_rounds() + 1):
            yield partial(self.predict_proba, X, iteration_range=(0, rounds))


class BoostedRegressionTrees(XGBRegressor, _Booster):
    """XGBoost works in float32 and ignores tiny gains, so the target is standardised."""

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        y = np.asarray(y, float)
        self._learn_inputs(X)
        scale = TargetScale.learn(y, sample_weight)
        self.centre_ = scale.centre
        self.spread_ = scale.spread
        return super().fit(self._prepared(X), scale.apply(y), sample_weight=unit_mean(sample_weight, len(y)))

    def predict(self, X: MatrixLike, **options: object) -> np.ndarray:
        return TargetScale(self.centre_, self.spread_).restore(super().predict(self._prepared(X), **options))

    def stages(self, X: MatrixLike) -> Stages:
        for rounds in range(1, self.get_booster().num_boosted_rounds() + 1):
            yield partial(self.predict, X, iteration_range=(0, rounds))


class TunedTrees(SelfTuning, BoostedTrees):  # type: ignore[misc]
    """Chooses on inner folds the settings that were left at None, and keeps them in `chosen_`.

    A given `n_estimators` is the most rounds that it may choose.
    """

    def _fit(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        self.chosen_ = _choose_settings(self, X, y, rows)
        with _temporarily(self, self.chosen_):
            BoostedTrees.fit(self, X, y, rows.weights)


class TunedRegressionTrees(SelfTuning, BoostedRegressionTrees):
    """Like `TunedTrees`, for a continuous target."""

    def _fit(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        self.chosen_ = _choose_settings(self, X, TargetScale.learn(y, rows.weights).apply(y), rows)
        with _temporarily(self, self.chosen_):
            BoostedRegressionTrees.fit(self, X, y, rows.weights)


def _choose_settings(
    model: TunedTrees | TunedRegressionTrees, X: MatrixLike, y: np.ndarray, rows: TrainingRows
) -> Settings:
    """The settings to add to the model's own. There are none if the rows are too few to divide."""
    has_classes = is_classifier(model)
    given = model.get_xgb_params() | {"n_estimators": model.n_estimators, "eval_metric": None}
    fixed = {name: value for name, value in given.items() if value is not None}
    n_folds, enough_rows = (3, 1000) if has_classes else (5, 1500)
    folds = rows.folds(
        y, stratified=has_classes, n_folds=n_folds, enough_rows=enough_rows, seed=fixed.get("random_state")
    )
    if not folds:
        return {}
    if has_classes and y.max() > 1:
        fixed |= {"objective": "multi:softprob", "num_class": int(y.max()) + 1}
    model._learn_inputs(X)
    reading = {"missing": model.missing, "enable_categorical": model.enable_categorical, "nthread": model.n_jobs}
    data = DMatrix(model._prepared(X), y, weight=rows.weights, **reading)
    settings = TreeSearch(data, folds, fixed).run(has_classes)
    return {name: value for name, value in settings.items() if name not in fixed or name == "n_estimators"}


@contextmanager
def _temporarily(model: TunedTrees | TunedRegressionTrees, settings: Settings) -> Iterator[None]:
    """Give a model some settings, and then its own again, so that its next fit is tuned afresh."""
    own = {name: getattr(model, name) for name in settings}
    model.__dict__.update(settings)
    try:
        yield
    finally:
        model.__dict__.update(own)
