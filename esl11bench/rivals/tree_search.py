"""Choosing XGBoost's settings on inner folds: start from its defaults, and keep each change that lowers the loss.

The trials run at the default learning rate, which is high, so they take few rounds. The final fit spreads as much
learning over more rounds.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from xgboost import Booster, DMatrix

from esl11bench.rivals.base import Fold

Settings = dict[str, Any]

_DEFAULTS: Settings = {"max_depth": 6, "learning_rate": 0.3}  # XGBoost's
_DEFAULT_ROUNDS = 100
_MOST_ROUNDS = 1000
_MOST_TRIAL_LEARNING = 75  # rounds times the learning rate
_FEW_ROWS = 500  # which fill no deeper tree, and no more bins
_ROUNDS_PER_CHECK = 3
_LEAST_GAIN = 0.003  # the share by which the loss must fall for boosting to go on
_MORE_ROWS = 1.3  # all the rows bear this much more learning than a fold's training rows


class Trial(NamedTuple):
    """Some settings, the number of rounds at which their held-out loss was least, and that loss."""

    settings: Settings
    rounds: int
    loss: float


class TreeSearch:
    """The settings in `fixed` are never changed. There, `n_estimators` is the most rounds that a fit may take."""

    def __init__(self, data: DMatrix, folds: list[Fold], fixed: Settings) -> None:
        self._data = data
        self._folds = folds
        self._most_rounds = fixed.get("n_estimators", _MOST_ROUNDS)
        self._fixed = {name: value for name, value in fixed.items() if name != "n_estimators"}

    def run(self, is_classifier: bool) -> Settings:
        """The settings with which to fit all the rows."""
        n_rows = self._data.num_row()
        # A leaf's weight is its number of rows in regression, but it vanishes as classes are told apart.
        other_leaves = {"min_child_weight": 0.2 if is_classifier else 8}
        best = self._defaults_or_sampling(other_leaves if is_classifier else {})
        depth = best.settings["max_depth"]
        best = self._follow(best, *({"max_depth": less} for less in (4, 2, 1) if less < depth))
        if n_rows > _FEW_ROWS and best.settings["max_depth"] == depth:
            best = self._follow(best, {"max_depth": 10})
        best = self._follow(best, other_leaves)
        if n_rows > _FEW_ROWS:
            best = self._follow(best, {"max_bin": 1024 if n_rows > 10_000 else 32})
        return self._slowed(best)

    def _defaults_or_sampling(self, light_leaves: Settings) -> Trial:
        """Sampling rows and columns is nearly always better on few rows, where the defaults must win clearly."""
        n_rows, n_columns = self._data.num_row(), self._data.num_col()
        # XGBoost's 256 bins, except for few rows of over 256 columns, where nearly all the time would go on empty bins.
        defaults = _DEFAULTS | {"max_bin": int(np.clip(max(2**16 // n_columns, n_rows // 8), 16, 256))}
        # Each split sees 3 in 10 of the columns or, of over 100, three times their square root.
        sampling = {"subsample": 0.8, "colsample_bynode": 0.3, "colsample_bytree": min(1.0, 10 / math.sqrt(n_columns))}
        if n_columns > n_rows:
            sampling |= {"max_depth": 2} | light_leaves
        plain = self._boost(defaults | self._fixed, least_rounds=_DEFAULT_ROUNDS)
        sampled = self._boost(defaults | sampling | self._fixed)
        return plain if plain.loss * (1 + 20 / n_rows) < sampled.loss else sampled

    def _follow(self, best: Trial, *changes: Settings) -> Trial:
        """Make the changes in turn, for as long as each lowers the loss."""
        for change in changes:
            settings = best.settings | change | self._fixed
            if settings == best.settings:
                continue
            trial = self._boost(settings)
            if trial.loss >= best.loss:
                break
            best = trial
        return best

    def _boost(self, settings: Settings, least_rounds: int = 0) -> Trial:
        """Boost on all the folds in step, until their mean held-out loss stops falling."""
        folds = [(self._data.slice(train), self._data.slice(held)) for train, held in self._folds]
        boosters = [Booster(settings, list(fold)) for fold in folds]
        rate = settings["learning_rate"]
        patience = 10 / math.sqrt(rate)
        best = last_gain = Trial(settings, 1, math.inf)
        for done in range(min(self._most_rounds, math.ceil(_MOST_TRIAL_LEARNING / rate))):
            for booster, (train, _) in zip(boosters, folds, strict=True):
                booster.update(train, done)
            if done % _ROUNDS_PER_CHECK:
                continue
            reports = [booster.eval(held) for booster, (_, held) in zip(boosters, folds, strict=True)]
            trial = Trial(settings, done + 1, float(np.mean([float(text.rpartition(":")[2]) for text in reports])))
            if trial.loss < best.loss:
                best = trial
            if trial.loss < (1 - _LEAST_GAIN) * last_gain.loss:
                last_gain = trial
            if trial.rounds >= max(least_rounds, last_gain.rounds + patience):
                break
        return best

    def _slowed(self, best: Trial) -> Settings:
        """The settings of the final fit. Its rate is from 0.03 to 0.1, and takes 400 rounds if that range allows."""
        learning = _MORE_ROWS * best.rounds * best.settings["learning_rate"]
        rate = max(float(np.clip(learning / 400, 0.03, 0.1)), learning / self._most_rounds)
        settings = best.settings | {"learning_rate": rate, "subsample": 0.8} | self._fixed
        return settings | {"n_estimators": min(self._most_rounds, math.ceil(learning / settings["learning_rate"]))}
