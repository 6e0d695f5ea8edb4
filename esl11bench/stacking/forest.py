"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), grown by scikit-learn and kept as plain arrays."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from esl11bench.pickling import stored
from esl11bench.stacking.sample import Sample
from esl11bench.training.jobs import Tick


class ForestRules(NamedTuple):
    n_trees: tuple[int, int] = (16, 40)  # of one fold: the fewer for many rows
    most_rows: int = 200_000  # of all those trees together
    column_share: float = 0.4  # that a split chooses among, up to the next
    most_columns: int = 20
    most_leaves: int = 8_000
    largest_leaf: int = 20  # that noise calls for


RULES = ForestRules()
_BLANK = -0.2  # below every rank, by enough that a random threshold often falls between


class Growth(NamedTuple):
    n_trees: int
    leaf_rows: int  # the fewest


@stored("forest")
@dataclass(frozen=True)
class Forest:
    """A node is the number of a split or, if negative, the complement of the number of a leaf."""

    roots: np.ndarray
    columns: np.ndarray  # of each split
    thresholds: np.ndarray
    children: np.ndarray  # (split, side)
    leaves: np.ndarray  # (leaf, output)

    def __call__(self, ranks: np.ndarray) -> np.ndarray:
        values = _without_blanks(ranks)
        n_rows, n_columns = values.shape
        nodes = self.roots.repeat(n_rows)
        moving = np.flatnonzero(nodes >= 0)
        starts = np.tile(np.arange(n_rows) * n_columns, len(self.roots))
        while len(moving):
            splits = nodes[moving]
            goes_right = values.take(starts[moving] + self.columns[splits]) > self.thresholds[splits]
            nodes[moving] = reached = self.children.take(2 * splits + goes_right)
            moving = moving[reached >= 0]
        return self.leaves[~nodes].reshape(len(self.roots), n_rows, -1).mean(0, dtype=float)


def _without_blanks(ranks: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.nan_to_num(ranks, nan=_BLANK), np.float32)


def growth_for(n_rows: int, unexplained: float) -> Growth:
    """The noisier the target, the more rows a leaf averages."""
    for_noise = min(2 * unexplained / max(1 - unexplained, 1e-9), RULES.largest_leaf)
    leaf_rows = max(1, round(for_noise), n_rows // RULES.most_leaves)
    return Growth(int(np.clip(RULES.most_rows // n_rows, *RULES.n_trees)), leaf_rows)


def as_arrays(trees: list[ExtraTreeRegressor]) -> Forest:
    roots, parts = [], []
    n_splits = n_leaves = 0
    for tree in (fitted.tree_ for fitted in trees):
        is_split = tree.children_left >= 0
        nodes = np.where(is_split, n_splits + is_split.cumsum() - 1, ~(n_leaves + (~is_split).cumsum() - 1))
        children = nodes[np.column_stack([tree.children_left, tree.children_right])[is_split]]
        roots.append(nodes[0])
        parts.append((tree.feature[is_split], tree.threshold[is_split], children, tree.value[~is_split, :, 0]))
        n_splits += is_split.sum()
        n_leaves += (~is_split).sum()
    kinds = np.int16, np.float32, np.int32, np.float32
    arrays = (np.concatenate(part).astype(kind) for part, kind in zip(zip(*parts, strict=True), kinds, strict=True))
    return Forest(np.array(roots, np.int32), *arrays)


def grow_forest(sample: Sample, ranks: np.ndarray, growth: Growth, seed: int, deadline: float, tick: Tick) -> Forest:
    """Squared error of the classes' indicators is Gini's index, so one kind of tree serves for both tasks."""
    values = np.asfortranarray(_without_blanks(ranks))
    n_columns = int(np.clip(round(RULES.column_share * values.shape[1]), 1, RULES.most_columns))
    targets, weights = sample.targets, sample.relative_weights
    stream = np.random.RandomState(seed)
    trees: list[ExtraTreeRegressor] = []
    with config_context(skip_parameter_validation=True):
        while not trees or (len(trees) < growth.n_trees and time.perf_counter() < deadline):
            tree = ExtraTreeRegressor(max_features=n_columns, min_samples_leaf=growth.leaf_rows, random_state=stream)
            trees.append(tree.fit(values, targets, weights, check_input=False))
            tick(0)
    return as_arrays(trees)
