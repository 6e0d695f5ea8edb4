"""A quick fit of boosted trees, which shows what columns matter and what they leave to be explained."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from esl11bench.construction.ranks import Ranks
from esl11bench.errors import InputError

REPEATABLE = {"num_threads": 1, "verbose": -1, "deterministic": True, "force_col_wise": True}  # LightGBM's settings
_SETTINGS = REPEATABLE | {"learning_rate": 0.2, "feature_fraction": 0.6, "max_bin": 63, "min_data_in_leaf": 10}
_N_ROUNDS = 40
_MOST_ROWS = 12_000


class Pilot(NamedTuple):
    rows: np.ndarray  # that it was fitted to, in a random order
    residuals: np.ndarray  # (row, output), with a total variance of one
    importances: np.ndarray  # of each column
    unexplained: float  # share of the targets' variance

    def ranking(self, is_offered: np.ndarray) -> list[int]:
        """Those columns, with the most important first."""
        return [column for column in np.argsort(-self.importances, kind="stable").tolist() if is_offered[column]]


def load_lightgbm() -> ModuleType:
    """It is slow to load, and predictions from constructed columns do not need it."""
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            "LightGBM's compiled library could not be loaded. Most often the OpenMP runtime is missing: on macOS, run "
            "`brew install libomp`; on Linux, install libgomp."
        ) from error
    return lightgbm


def fit_pilot(table: np.ndarray, centred: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Pilot:
    lightgbm = load_lightgbm()
    rows = rng.permutation(len(table))[:_MOST_ROWS]
    ranks = Ranks.learn(table[rows])(table[rows])
    settings = _SETTINGS | {"num_leaves": int(np.clip(len(rows) // 150, 4, 24))}
    data = lightgbm.Dataset(ranks, centred[rows, 0], weight=weights[rows], params=settings)
    residuals, importances = centred[rows], np.zeros(table.shape[1])
    for residual in residuals.T:
        booster = lightgbm.train(settings, data.set_label(residual), _N_ROUNDS)
        residual -= booster.predict(ranks, num_threads=1)
        importances += booster.feature_importance("gain")
    variance = residuals.var(0).sum()
    return Pilot(rows, residuals / (np.sqrt(variance) or 1), importances, variance / (centred[rows].var(0).sum() or 1))
