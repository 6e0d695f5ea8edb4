"""The members that are made of trees. Each is a bag with one model for each fold, and they share the folds' columns."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.aliases import Matrix
from esl11bench.pickling import stored
from esl11bench.stacking.boosting import BoostedTrees, Boosting, boost, stopped_together
from esl11bench.stacking.construction import Construction, construct
from esl11bench.stacking.forest import Forest, grow_forest, growth_for
from esl11bench.stacking.sample import Fold, Sample, Scale
from esl11bench.training.jobs import Tick, run_jobs

TREE_MEMBERS = "boosting", "plain-boosting", "forest"
_ROWS_AT_ONCE = 8192
_LEAST_TIME_LEFT = 0.8  # to start a fold, as a share of the longest that one has taken


@stored("tree members")
@dataclass(frozen=True)
class TreeMembers:
    constructions: list[Construction]  # of each fold
    models: dict[str, list[BoostedTrees | Forest]]  # by member, then fold
    scale: Scale

    def __call__(self, codes: Matrix) -> dict[str, np.ndarray]:
        blocks = [self._of_block(codes[rows]) for rows in gen_batches(codes.shape[0], _ROWS_AT_ONCE)]
        return dict(zip(self.models, np.concatenate(blocks, axis=1), strict=True))

    def _of_block(self, codes: Matrix) -> np.ndarray:
        by_fold = [self.of_fold(fold, construction(codes)) for fold, construction in enumerate(self.constructions)]
        return np.mean(by_fold, axis=0)

    def of_fold(self, fold: int, values: np.ndarray) -> np.ndarray:
        """Shaped (member, row, output)."""
        return self.scale.restore(np.array([models[fold](values) for models in self.models.values()]))


class _FittedFold(NamedTuple):
    construction: Construction
    held_out: np.ndarray
    held_out_values: np.ndarray
    models: dict[str, Boosting | Forest]


def share_of_time(deadline: float, n_shares: float) -> float:
    """When the first of so many equal shares of the time that is left will have gone."""
    now = time.perf_counter()
    return now + (deadline - now) / n_shares


def _fit_fold(
    names: Sequence[str], sample: Sample, fold: Fold, rng: np.random.Generator, deadline: float, tick: Tick
) -> _FittedFold:
    train, held_out = sample.take(fold.train), sample.take(fold.held_out)
    seed = int(rng.integers(2**31))
    constructed = construct(train, rng, share_of_time(deadline, 1 + len(names)))
    values = constructed.construction(held_out.codes)
    models: dict[str, Boosting | Forest] = {}
    for name in names:
        until = share_of_time(deadline, len(names) - len(models))
        if name == "forest":
            growth = growth_for(len(train), constructed.unexplained)
            models[name] = grow_forest(train, constructed.values, growth, seed, until, tick)
        else:
            is_plain = name == "plain-boosting"
            models[name] = boost(
                train, constructed, held_out, values, is_plain=is_plain, seed=seed, deadline=until, tick=tick
            )
        tick(1)
    return _FittedFold(constructed.construction, fold.held_out, values, models)


def _finished(models: list[Boosting | Forest]) -> list[BoostedTrees | Forest]:
    boostings = [model for model in models if isinstance(model, Boosting)]
    return [*stopped_together(boostings)] if boostings else [model for model in models if isinstance(model, Forest)]


def fit_trees(
    names: Sequence[str],
    sample: Sample,
    folds: list[Fold],
    rng: np.random.Generator,
    *,
    deadline: float,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[TreeMembers, dict[str, np.ndarray]]:
    """Also give each member's held-out predictions, which are NaN in the folds for which there was no time."""
    scale = Scale.of(sample)
    sample = sample if sample.n_classes else replace(sample, y=scale.apply(sample.y))
    generators = rng.spawn(len(folds))
    # Two folds that are well fitted predict better than many that are cut short.
    allowance = (deadline - time.perf_counter()) / 2
    durations = [0.0]

    def fit_fold(number: int, tick: Tick) -> _FittedFold | None:
        started = time.perf_counter()
        if number and started + _LEAST_TIME_LEFT * max(durations) > deadline:
            return None
        fitted = _fit_fold(names, sample, folds[number], generators[number], min(started + allowance, deadline), tick)
        durations.append(time.perf_counter() - started)
        return fitted

    title = "Growing trees" if verbose else None
    fitted = [fold for fold in run_jobs(fit_fold, range(len(folds)), n_jobs, title=title, work_each=len(names)) if fold]
    models = {name: _finished([fold.models[name] for fold in fitted]) for name in names}
    members = TreeMembers([fold.construction for fold in fitted], models, scale)
    held_out = np.full((len(names), len(sample), sample.n_classes or 1), np.nan)
    for number, fold in enumerate(fitted):
        held_out[:, fold.held_out] = members.of_fold(number, fold.held_out_values)
    return members, dict(zip(names, held_out, strict=True))
