"""A term for local structure: the mean targets of the leaves into which a row falls in some random trees.

A small net is smooth, and misses detail that near rows share. The trees cut the inputs, and any image of them under
a learned metric. Each tree leaves out a third of the cases, and a training case consults only those that left it out.
Nearest neighbours would predict a little better, but a thinned model could not then drop its training rows.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import logit
from sklearn.utils import gen_batches

from esl11bench.bayes.cases import row_hashes
from esl11bench.bayes.priors import GroupPrior
from esl11bench.bayes.terms.base import ColumnTerm, Labels
from esl11bench.bayes.terms.constructed import centred_targets
from esl11bench.construction.forest import Forest, Grower
from esl11bench.construction.neighbours import Embedding, learn_neighbours
from esl11bench.construction.pilot import fit_pilot
from esl11bench.pickling import stored


class LeafRules(NamedTuple):
    fewest_cases: int = 400
    fewest_metric_cases: int = 2000  # with fewer, a learned metric gives the cases' own targets away
    most_inputs: int = 200
    most_classes: int = 32
    # Shares of the targets' variance that quick boosted trees leave:
    most_of_separable: float = 0.15  # classes
    least_of_rough: float = 0.2  # numbers. With less, the net alone does as well or better
    most_repeated: float = 0.04  # times the share of the cases that weights and replicates make redundant
    most_mistakes: float = 0.8  # of the trees on held-out cases, for each one of a linear classifier's
    n_rounds: tuple[int, int] = 16, 32  # in each of which every case is left out by one tree. Fewer for many cases:
    cases_in_all_rounds: int = 400_000
    leaf_cases: int = 2  # at least, so that no leaf holds a single row's target
    most_leaves: int = 16_000  # of a tree
    most_tree_cases: int = 50_000
    column_share: float = 0.4  # that a split chooses among, up to the next
    most_columns: int = 12


RULES = LeafRules()
_N_PARTS = 3  # of the cases, of which a tree leaves out one
_LEAST_SHARE = 0.01  # is added to a class's, so that its logit is finite
_VALUES_AT_ONCE = 1 << 21


def _is_left_out(X: np.ndarray, n_trees: int) -> np.ndarray:
    """Shaped (tree, case). It depends on the inputs alone, so that replicates are left out together."""
    odd_numbers = 2 * np.random.default_rng(0).integers(1 << 63, size=(n_trees // _N_PARTS, 1), dtype=np.uint64) + 1
    parts = (odd_numbers * row_hashes(X) >> 32) % _N_PARTS
    return (parts[:, None] == np.arange(_N_PARTS)[:, None]).reshape(n_trees, -1)


def _coordinates(X: np.ndarray, embedding: Embedding | None) -> np.ndarray:
    return np.hstack([embedding(X), X], dtype=np.float32) if embedding else X


@stored("leaves")
@dataclass(frozen=True)
class Leaves:
    """For classes, a column holds the logit of each one's share. A number has its mean, and the trees' spread."""

    embedding: Embedding | None
    forest: Forest
    are_shares: bool
    centres: np.ndarray | float = 0.0  # of the columns, over the training cases
    scales: np.ndarray | float = 1.0

    def __call__(self, X: np.ndarray, cases: np.ndarray | None = None) -> np.ndarray:
        """If the rows stand for training cases with the inputs `cases`, each consults the trees that left it out."""
        n_trees, n_outputs = len(self.forest.roots), self.forest.leaves.shape[1]
        blocks = []
        for rows in gen_batches(len(X), 1 + _VALUES_AT_ONCE // (n_trees * n_outputs)):
            values = self.forest.by_tree(_coordinates(X[rows], self.embedding)).transpose(1, 0, 2)
            if cases is not None:
                values = values[_is_left_out(cases[rows], n_trees).T].reshape(len(values), -1, n_outputs)
            means = values.mean(1, dtype=float)
            if self.are_shares:
                blocks.append(logit((means + _LEAST_SHARE) / (1 + 2 * _LEAST_SHARE)))
            else:
                blocks.append(np.hstack([means, values.std(1, dtype=float, ddof=1)]))
        return ((np.vstack(blocks) - self.centres) / self.scales).astype(np.float32)


def _leaf_targets(labels: Labels) -> np.ndarray:
    y, _, n_classes = labels
    return np.eye(n_classes)[y] if n_classes > 2 else y[:, None].astype(float)


def _redundant_share(X: np.ndarray, weights: np.ndarray) -> float:
    """By how much Kish's effective number of distinct inputs falls short of the number of cases."""
    _, inputs = np.unique(row_hashes(X), return_inverse=True)
    totals = np.bincount(inputs, weights / weights.max())
    return float(1 - totals.sum() ** 2 / np.square(totals).sum() / len(X))


def _linear_mistakes(X: np.ndarray, labels: Labels) -> int:
    """How many cases least squares on the classes' indicators gets wrong, when each is left out of it."""
    design = np.column_stack([X, np.ones(len(X))])
    indicators = np.eye(labels.n_classes)[labels.values]
    solved = linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T, assume_a="pos").T
    leverages = np.einsum("ij,ij->i", design, solved)[:, None]
    held_out = design @ (solved.T @ indicators) - leverages * indicators
    return int(np.count_nonzero(held_out.argmax(1) != labels.values))


def _grow(
    X: np.ndarray, labels: Labels, embedding: Embedding | None, rng: np.random.Generator, deadline: float
) -> Leaves | None:
    """None if the deadline passes first."""
    n_trees = _N_PARTS * int(np.clip(RULES.cases_in_all_rounds // len(X), *RULES.n_rounds))
    n_tree_cases = min(len(X) - len(X) // _N_PARTS, RULES.most_tree_cases)
    leaf_cases = max(RULES.leaf_cases, n_tree_cases // RULES.most_leaves)
    coordinates = _coordinates(X, embedding)
    n_candidates = int(np.clip(round(RULES.column_share * coordinates.shape[1]), 1, RULES.most_columns))
    grower = Grower(coordinates, _leaf_targets(labels), labels.weights, n_candidates, leaf_cases)
    trees = []
    for is_left_out in _is_left_out(X, n_trees):
        if time.perf_counter() > deadline:
            return None
        cases = rng.permutation(np.flatnonzero(~is_left_out))[: RULES.most_tree_cases]
        trees.append(grower.grow(np.sort(cases), rng))
    return Leaves(embedding, Forest.of(trees), labels.n_classes > 0)


def _grow_if_promising(X: np.ndarray, labels: Labels, deadline: float) -> Leaves | None:
    """If quick boosted trees nearly separate the classes, or near cases share what those trees leave unexplained."""
    rng = np.random.default_rng(0)
    centred, weights = centred_targets(labels), labels.weights / labels.weights.mean()
    table = X.astype(float)
    pilot = fit_pilot(table, centred, weights, rng)
    # Where noisy targets repeat, it pays the net to tell cases apart by the chance values of their columns.
    if pilot.unexplained * _redundant_share(X, weights) > RULES.most_repeated:
        return None
    is_separable = labels.n_classes > 0 and pilot.unexplained < RULES.most_of_separable
    may_be_rough = labels.n_classes > 0 or pilot.unexplained > RULES.least_of_rough
    can_learn_metric = len(X) >= RULES.fewest_metric_cases and time.perf_counter() < deadline
    if may_be_rough and can_learn_metric and (neighbours := learn_neighbours(table, centred, weights, pilot, rng)):
        return _grow(X, labels, neighbours.embedding, rng, deadline)
    return _grow(X, labels, None, rng, deadline) if is_separable else None


def find_leaves(X: np.ndarray, labels: Labels, deadline: float = math.inf) -> tuple[Leaves, np.ndarray] | None:
    """None where they would not help. Also return the training cases' columns, which hide each case's target."""
    n_cases, n_inputs = X.shape
    fewest_cases = RULES.fewest_cases if labels.n_classes else RULES.fewest_metric_cases
    if n_cases < fewest_cases or n_inputs > RULES.most_inputs or labels.n_classes > RULES.most_classes:
        return None
    leaves = _grow_if_promising(X, labels, deadline)
    if leaves is None:
        return None
    columns = leaves(X, cases=X)
    if labels.n_classes:
        predicted = columns.argmax(1) if labels.n_classes > 2 else columns[:, 0] > 0
        if np.count_nonzero(predicted != labels.values) >= RULES.most_mistakes * _linear_mistakes(X, labels):
            return None
    centres, scales = columns.mean(0, dtype=float), columns.std(0, dtype=float).clip(0.1)
    return replace(leaves, centres=centres, scales=scales), ((columns - centres) / scales).astype(np.float32)


@dataclass(frozen=True)
class LeafTerm(ColumnTerm):
    prior: GroupPrior
    name = "leaves"
