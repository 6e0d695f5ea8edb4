"""LightGBM's boosted trees, stopped where the held-out loss of all the folds together is least."""

import math
import time
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import lightgbm
import numpy as np

from esl11bench.construction.pilot import REPEATABLE
from esl11bench.pickling import stored
from esl11bench.stacking.construction import Constructed
from esl11bench.stacking.sample import Sample
from esl11bench.training.jobs import Tick


class BoostingRules(NamedTuple):
    rates: tuple[float, float] = (0.04, 0.2)  # the higher for more rows, columns and classes, as rounds cost more
    plain_speed: float = 1.4  # times the rate, on the plain columns. That member seldom leads where rounds are many
    most_rounds: float = 36.0  # these two over the rate
    patience: float = 1.6
    fewest_rounds: float = 5.0  # over the rate. If a deadline would allow fewer, the rate rises, up to the next
    hurried_rate: float = 0.5
    column_share: float = 0.35  # that a tree may use, within the next
    n_columns: tuple[int, int] = (4, 40)
    noisy: float = 0.6  # share of the variance left by the quick fit, from which thresholds are drawn at random


RULES = BoostingRules()
_CHEAP_COLUMNS = 8
_CHEAP_ROWS = 20_000


@stored("boosted trees")
@dataclass(frozen=True)
class BoostedTrees:
    text: bytes  # in LightGBM's own format, compressed
    n_classes: int

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=zlib.decompress(self.text).decode())

    def __call__(self, values: np.ndarray) -> np.ndarray:
        outputs = self._booster.predict(values[:, : self._booster.num_feature()], num_threads=1)
        predictions = np.reshape(outputs, (len(values), -1))
        return np.hstack([1 - predictions, predictions]) if self.n_classes == 2 else predictions


class Boosting(NamedTuple):
    """One fold's trees, before the number of rounds is chosen."""

    booster: lightgbm.Booster
    losses: np.ndarray  # summed over the held-out rows, after each round
    n_classes: int


def _settings(sample: Sample, constructed: Constructed, n_columns: int, is_plain: bool) -> dict[str, object]:
    is_noisy = not is_plain and constructed.unexplained > RULES.noisy
    n_trees = sample.n_classes if sample.n_classes > 2 else 1
    n_used = min(float(np.clip(RULES.column_share * n_columns, *RULES.n_columns)), n_columns)
    cost = max(1, n_trees * n_used / _CHEAP_COLUMNS) * max(1, len(sample) / _CHEAP_ROWS)
    rate = min(RULES.rates[0] * math.sqrt(cost) * (RULES.plain_speed if is_plain else 1), RULES.rates[1])
    return REPEATABLE | {
        "objective": {0: "l2", 2: "binary"}.get(sample.n_classes, "multiclass"),
        "num_class": n_trees,
        "learning_rate": rate,
        "num_leaves": int(np.clip(math.sqrt(len(sample)) / 2, 8, 96)),
        "min_data_in_leaf": 3 if is_noisy or len(sample) < 200 else 6,
        "min_data_in_bin": 1 if len(sample) < 200 else 3,
        "max_bin": int(np.clip(len(sample) // 30, 63, 255)),
        "feature_fraction": n_used / n_columns,
        "bagging_fraction": 0.85 if len(sample) >= 20 else 1,
        "bagging_freq": 1,
        "lambda_l2": 10 if is_noisy else 1,
        "extra_trees": is_noisy,
    }


def boost(
    train: Sample,
    constructed: Constructed,
    held_out: Sample,
    held_out_values: np.ndarray,
    *,
    is_plain: bool,
    seed: int,
    deadline: float,
    tick: Tick,
) -> Boosting:
    n_columns = constructed.n_plain if is_plain else constructed.values.shape[1]
    settings = _settings(train, constructed, n_columns, is_plain) | {"seed": seed}
    data = lightgbm.Dataset(constructed.values[:, :n_columns], train.y, weight=train.relative_weights, params=settings)
    booster = lightgbm.Booster(settings, data)
    judged = data.create_valid(held_out_values[:, :n_columns], held_out.y, held_out.relative_weights, params=settings)
    booster.add_valid(judged, "held out")
    rate = booster.params["learning_rate"]
    losses: list[float] = []
    best = 0
    started = time.perf_counter()
    for number in range(round(RULES.most_rounds / rate)):
        booster.update()
        losses.append(booster.eval_valid()[0][2])
        best = number if losses[number] < losses[best] else best
        tick(0)
        if number == 1:
            share_used = (time.perf_counter() - started) / max(deadline - started, 1e-9)
            if (needed := RULES.fewest_rounds * share_used / 2) > rate:
                booster.reset_parameter({"learning_rate": min(needed, RULES.hurried_rate)})
        if number - best > RULES.patience / rate or time.perf_counter() > deadline:
            break
    without_data = lightgbm.Booster(model_str=booster.model_to_string())
    return Boosting(without_data, held_out.weights.sum() * np.array(losses), train.n_classes)


def stopped_together(folds: list[Boosting]) -> list[BoostedTrees]:
    """One number of rounds for all. Each fold's own best would flatter its held-out rows."""
    longest = max(len(fold.losses) for fold in folds)
    losses = np.sum([np.pad(fold.losses, (0, longest - len(fold.losses)), "edge") for fold in folds], axis=0)
    n_rounds = 1 + int(losses.argmin())
    texts = [fold.booster.model_to_string(n_rounds) for fold in folds]
    return [BoostedTrees(zlib.compress(text.encode(), 1), folds[0].n_classes) for text in texts]
