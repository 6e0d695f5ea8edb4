"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), as a member of the stack."""

import time
from typing import NamedTuple

import numpy as np

from esl11bench.construction.forest import Forest, Grower, Tree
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


class Growth(NamedTuple):
    n_trees: int
    leaf_rows: int  # the fewest


def growth_for(n_rows: int, unexplained: float) -> Growth:
    """The noisier the target, the more rows a leaf averages."""
    for_noise = min(2 * unexplained / max(1 - unexplained, 1e-9), RULES.largest_leaf)
    leaf_rows = max(1, round(for_noise), n_rows // RULES.most_leaves)
    return Growth(int(np.clip(RULES.most_rows // n_rows, *RULES.n_trees)), leaf_rows)


def grow_forest(sample: Sample, ranks: np.ndarray, growth: Growth, seed: int, deadline: float, tick: Tick) -> Forest:
    """Squared error of the classes' indicators is Gini's index, so one kind of tree serves for both tasks."""
    n_candidates = int(np.clip(round(RULES.column_share * ranks.shape[1]), 1, RULES.most_columns))
    grower = Grower(ranks, sample.targets, sample.relative_weights, n_candidates, growth.leaf_rows)
    rng = np.random.default_rng(seed)
    trees: list[Tree] = []
    while not trees or (len(trees) < growth.n_trees and time.perf_counter() < deadline):
        trees.append(grower.grow(np.arange(len(ranks)), rng))
        tick(0)
    return Forest.of(trees)
