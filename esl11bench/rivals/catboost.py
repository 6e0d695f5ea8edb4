"""CatBoost with its own handling of categories and missing values, at its default settings or tuned."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import catboost
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_random_state

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.estimators.mixins import Classifier, TakesSparse
from esl11bench.estimators.settings import with_constructor
from esl11bench.rivals.base import Fold, SelfTuning, TrainingRows
from esl11bench.rivals.precision import RankedColumns
from esl11bench.rivals.scaling import TargetScale

Settings = dict[str, object]

_INDICATORS: Settings = {"one_hot_max_size": 16}  # one for each level of a small category
# The first has the default shape.
CANDIDATES: list[Settings] = [
    {"depth": 6, "l2_leaf_reg": 3},
    {"depth": 2, "l2_leaf_reg": 3} | _INDICATORS,
    {"depth": 4, "l2_leaf_reg": 0.3} | _INDICATORS,
    {"depth": 7, "l2_leaf_reg": 1} | _INDICATORS,
]
_WHILE_TUNING: Settings = {"iterations": 1000, "learning_rate": 0.08, "max_ctr_complexity": 2}
_PATIENCE = 50  # rounds
_MANY_CATEGORIES = 30  # beyond these, every candidate uses indicators: target statistics would take minutes a fit


@dataclass(frozen=True)
class _Columns:
    """Which columns are categories, with their levels, and which numbers need ranking."""

    levels: dict[int, pd.Index]
    ranked: RankedColumns

    @classmethod
    def learn(cls, X: MatrixLike) -> Self:
        levels = {}
        if isinstance(X, pd.DataFrame):
            for position, (_, column) in enumerate(X.items()):
                if not pd.api.types.is_numeric_dtype(column):
                    levels[position] = column.astype("category").cat.categories
        return cls(levels, RankedColumns.learn(_as_numbers(X, levels)))

    def pool(self, X: MatrixLike, y: np.ndarray | None = None, weights: np.ndarray | None = None) -> catboost.Pool:
        table = self.ranked.apply(_as_numbers(X, self.levels))
        if sparse.issparse(table):
            table = sparse.csr_matrix(table)  # the only sparse class that it takes; to it, an absent entry is zero
        elif self.levels:
            table = pd.DataFrame(table).astype(dict.fromkeys(self.levels, int))
        return catboost.Pool(table, y, weight=weights, cat_features=list(self.levels), thread_count=1)


def _as_numbers(X: MatrixLike, levels: dict[int, pd.Index]) -> MatrixLike:
    """A level becomes its position; one that is missing or new becomes -1, which is a level like any other."""
    if not isinstance(X, pd.DataFrame):
        return X
    columns = []
    for position, (_, column) in enumerate(X.items()):
        if position in levels:
            columns.append(levels[position].get_indexer(column))
        else:
            columns.append(column.to_numpy(float, na_value=np.nan))
    return np.column_stack(columns)


@with_constructor
class _Booster(SelfTuning, TakesSparse):
    """With `tuned`, each of CANDIDATES is stopped early on inner folds, and the best is refitted to all the rows.
    `settings` go to CatBoost as they are, and override all others."""

    _: KW_ONLY
    tuned: bool = False
    settings: Settings | None = None
    n_jobs: int = 1
    random_state: Seed = None

    _kind: ClassVar[type[catboost.CatBoost]]

    def _boost(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        self.columns_ = _Columns.learn(X)
        pool = self.columns_.pool(X, y, rows.uneven_weights)
        self.chosen_: Settings = {}
        if self.tuned:
            stratified = self._kind is catboost.CatBoostClassifier
            folds = rows.folds(y, stratified=stratified, n_folds=4, enough_rows=500, seed=self.random_state)
            if folds:
                self.chosen_ = self._tune(pool, folds)
        self.model_ = self._new_model(self.chosen_).fit(pool)

    def _new_model(self, chosen: Settings) -> catboost.CatBoost:
        quiet = {"allow_writing_files": False, "allow_const_label": True, "logging_level": "Silent"}
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return self._kind(**quiet | {"thread_count": self.n_jobs, "random_seed": seed} | chosen | (self.settings or {}))

    def _tune(self, pool: catboost.Pool, folds: list[Fold]) -> Settings:
        # Among many inputs, each split looks at a sample of three times their square root.
        common = _WHILE_TUNING | {"rsm": min(1.0, 3 / pool.num_col() ** 0.5)}
        # Half of CatBoost's borders save time among many inputs and lose little on few rows. Elsewhere they blur steps.
        if pool.num_col() > 30 or pool.num_row() < 1000:
            common["border_count"] = 128
        if len(self.columns_.levels) > _MANY_CATEGORIES:
            common |= _INDICATORS
        trials = []
        for candidate in CANDIDATES:
            losses = self._held_out_losses(common | candidate, pool, folds)
            rounds = round(1.2 * (1 + losses.argmin()))  # all the rows are a third more than a fold's, and bear more
            trials.append((losses.min(), common | candidate | {"iterations": rounds}))
        _, best = min(trials, key=lambda trial: trial[0])
        return best

    def _held_out_losses(self, settings: Settings, pool: catboost.Pool, folds: list[Fold]) -> np.ndarray:
        """After each round, the mean over the folds. A fold that has stopped keeps its last loss."""
        curves = []
        for train, held in folds:
            model = self._new_model(settings)
            model.fit(pool.slice(train), eval_set=pool.slice(held), early_stopping_rounds=_PATIENCE)
            curves += model.get_evals_result()["validation"].values()
        longest = max(len(curve) for curve in curves)
        return np.mean([np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in curves], axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class CatBoostClassifier(Classifier, _Booster):
    _kind = catboost.CatBoostClassifier

    def _fit(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        self._boost(X, self._learn_classes(y), rows)

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        return self.model_.predict_proba(self.columns_.pool(X), thread_count=self.n_jobs)


class CatBoostRegressor(RegressorMixin, _Booster):
    """CatBoost holds its target in float32, so the target is standardised."""

    _kind = catboost.CatBoostRegressor

    def _fit(self, X: MatrixLike, y: np.ndarray, rows: TrainingRows) -> None:
        self.target_scale_ = TargetScale.learn(y, rows.weights)
        self._boost(X, self.target_scale_.apply(y), rows)

    def predict(self, X: MatrixLike) -> np.ndarray:
        return self.target_scale_.restore(self.model_.predict(self.columns_.pool(X), thread_count=self.n_jobs))
