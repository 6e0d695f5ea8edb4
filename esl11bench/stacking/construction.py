"""The columns that the trees see: the table's own, and those that are constructed from them.

Each fold learns its own from its training rows alone, so a held-out row's target plays no part in them.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from esl11bench.aliases import Matrix
from esl11bench.construction.arithmetic import Arithmetic, choose_arithmetic
from esl11bench.construction.combinations import Levels, TargetMeans, choose_subsets, learn_target_means
from esl11bench.construction.neighbours import Neighbours, learn_neighbours
from esl11bench.construction.pilot import fit_pilot
from esl11bench.construction.ranks import LARGEST, Ranks
from esl11bench.pickling import stored
from esl11bench.stacking.sample import Sample
from esl11bench.training.magnitudes import dense


class ConstructionRules(NamedTuple):
    most_columns: int = 500  # of a wider table, those that correlate most with the target are kept
    most_classes: int = 4  # the commonest, whose shares are summarised
    n_parts: int = 5  # a training row's target means come from the other parts
    few_levels: int = 4  # a category with no more needs no target mean
    rows_per_level: float = 3.0  # a number with so many rows to a value also enters combinations
    fewest_values: int = 8  # of a number that enters arithmetic


RULES = ConstructionRules()


@stored("construction")
@dataclass(frozen=True)
class Construction:
    """The plain columns come first: the table's own, then each category's count and target mean."""

    columns: np.ndarray
    levels: Levels
    target_means: list[TargetMeans]
    arithmetic: Arithmetic | None
    neighbours: Neighbours | None
    ranks: Ranks

    def __call__(self, codes: Matrix) -> np.ndarray:
        table = as_table(codes, self.columns)
        levels = self.levels(table)
        blocks = [table, *(means(levels) for means in self.target_means)]
        blocks += [part(table) for part in (self.arithmetic, self.neighbours) if part]
        return self.ranks(np.hstack(blocks))


class Constructed(NamedTuple):
    construction: Construction
    values: np.ndarray  # of the training rows
    n_plain: int
    unexplained: float  # the share of the targets' variance that a quick fit leaves


def as_table(codes: Matrix, columns: np.ndarray) -> np.ndarray:
    return dense(codes[:, columns]).astype(float).clip(-LARGEST, LARGEST)


def screened_columns(sample: Sample) -> np.ndarray:
    n_columns = sample.codes.shape[1]
    if n_columns <= RULES.most_columns:
        return np.arange(n_columns)
    codes = sample.codes.astype(float)
    if isinstance(codes, np.ndarray):
        codes = np.nan_to_num(codes - np.fmin.reduce(codes))
    shares = sample.weights / sample.weights.sum()
    centred = sample.targets - shares @ sample.targets
    with np.errstate(all="ignore"):
        variances = (codes**2).T @ shares - (codes.T @ shares) ** 2
        strengths = ((codes.T @ (centred * shares[:, None])) ** 2).max(1) / variances
    strengths = np.where(sample.is_category, np.inf, np.where(variances > 0, strengths, 0))
    return np.sort(np.argsort(-strengths, kind="stable")[: RULES.most_columns])


def _centred_targets(sample: Sample) -> np.ndarray:
    targets = sample.targets
    if sample.n_classes:
        commonest = np.argsort(-sample.weights @ targets, kind="stable")
        targets = targets[:, commonest[: 1 if sample.n_classes == 2 else RULES.most_classes]]
    return targets - np.average(targets, axis=0, weights=sample.weights)


def construct(sample: Sample, rng: np.random.Generator, deadline: float) -> Constructed:
    """Each kind of column is made only where it explains a quick fit's residuals, and before the deadline."""
    centred, weights = _centred_targets(sample), sample.relative_weights
    columns = screened_columns(sample)
    table, is_category = as_table(sample.codes, columns), sample.is_category[columns]
    parts = rng.permutation(len(sample)) % RULES.n_parts
    n_values = np.array([len(np.unique(column)) for column in table.T])
    is_discrete = (is_category | (n_values * RULES.rows_per_level <= len(sample))) & (n_values > 1)
    levels = Levels.learn(table, np.flatnonzero(is_discrete))
    row_levels = levels(table)

    summarised = np.flatnonzero(is_category & (n_values > RULES.few_levels))
    learned = [learn_target_means(row_levels, (column,), centred, weights, parts) for column in summarised.tolist()]
    plain = np.hstack([table, *(own for _, own in learned)])
    pilot = fit_pilot(plain, centred, weights, rng)
    sources = np.concatenate([np.arange(len(columns)), summarised.repeat(1 + centred.shape[1])])
    pilot = pilot._replace(importances=np.bincount(sources, pilot.importances))

    blocks, arithmetic, neighbours = [plain], None, None
    if time.perf_counter() < deadline:
        pilot_levels = {column: values[pilot.rows] for column, values in row_levels.items()}
        for subset in choose_subsets(pilot_levels, pilot.ranking(is_discrete), pilot.residuals, centred[pilot.rows]):
            if len(subset) > 1 or subset[0] not in summarised:
                learned.append(learn_target_means(row_levels, subset, centred, weights, parts))
                blocks.append(learned[-1][1])
    if time.perf_counter() < deadline:
        numbers = pilot.ranking(~is_category & (n_values >= RULES.fewest_values))
        arithmetic = choose_arithmetic(table[pilot.rows], numbers, pilot.residuals)
        blocks.append(arithmetic(table))
    if time.perf_counter() < deadline:
        has_order = ~is_category | (n_values <= 2)
        pilot = pilot._replace(importances=pilot.importances * has_order)
        if neighbours := learn_neighbours(table, centred, weights, pilot, rng):
            blocks.append(neighbours.of_training_rows(parts))

    values = np.hstack(blocks)
    target_means = [means for means, _ in learned]
    used = {column: levels.values[column] for means in target_means for column in means.subset}
    construction = Construction(columns, Levels(used), target_means, arithmetic, neighbours, Ranks.learn(values))
    return Constructed(construction, construction.ranks(values), plain.shape[1], pilot.unexplained)
