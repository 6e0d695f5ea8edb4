"""A term for local structure: the mean targets of the leaves into which a row falls in some random trees.

A small net is smooth, and misses detail that near rows share. The trees cut both the inputs and their image under a
learned metric. Each tree leaves out a third of the cases, and a training case consults only the trees that left it out.
Nearest neighbours would predict a little better, but a thinned model could not then drop its training rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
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
    fewest_cases: int = 1000
    most_inputs: int = 200
    most_classes: int = 32
    # The share of the variance that quick trees must leave. With less, the net alone does as well or better.
    least_unexplained_of_number: float = 0.2
    least_unexplained_of_classes: float = 0.05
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


def _coordinates(X: np.ndarray, embedding: Embedding) -> np.ndarray:
    return np.hstack([embedding(X), X], dtype=np.float32)


@stored("leaves")
@dataclass(frozen=True)
class Leaves:
    """For classes, a column holds the logit of each one's share. A number has its mean, and the trees' spread."""

    embedding: Embedding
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


def _learn_embedding(X: np.ndarray, labels: Labels, rng: np.random.Generator) -> Embedding | None:
    """None unless quick boosted trees leave much of the targets unexplained, and near cases share what they leave."""
    centred, weights = centred_targets(labels), labels.weights / labels.weights.mean()
    pilot = fit_pilot(X, centred, weights, rng)
    least = RULES.least_unexplained_of_classes if labels.n_classes else RULES.least_unexplained_of_number
    if pilot.unexplained < least:
        return None
    neighbours = learn_neighbours(X, centred, weights, pilot, rng)
    return neighbours.embedding if neighbours else None


def find_leaves(X: np.ndarray, labels: Labels) -> tuple[Leaves, np.ndarray] | None:
    """Also return the training cases' columns, none of which holds its own case's target."""
    n_cases, n_inputs = X.shape
    if n_cases < RULES.fewest_cases or n_inputs > RULES.most_inputs or labels.n_classes > RULES.most_classes:
        return None
    rng = np.random.default_rng(0)
    embedding = _learn_embedding(X, labels, rng)
    if embedding is None:
        return None
    n_trees = _N_PARTS * int(np.clip(RULES.cases_in_all_rounds // n_cases, *RULES.n_rounds))
    bags = [rng.permutation(np.flatnonzero(~is_out))[: RULES.most_tree_cases] for is_out in _is_left_out(X, n_trees)]
    if min(map(len, bags)) < RULES.leaf_cases:  # the cases have only a few distinct inputs
        return None
    coordinates = _coordinates(X, embedding)
    n_candidates = int(np.clip(round(RULES.column_share * coordinates.shape[1]), 1, RULES.most_columns))
    leaf_cases = max(RULES.leaf_cases, len(bags[0]) // RULES.most_leaves)
    grower = Grower(coordinates, _leaf_targets(labels), labels.weights, n_candidates, leaf_cases)
    forest = Forest.of([grower.grow(np.sort(bag), rng) for bag in bags])
    columns = Leaves(embedding, forest, labels.n_classes > 0)(X, cases=X)
    centres, scales = columns.mean(0, dtype=float), columns.std(0, dtype=float).clip(0.1)
    leaves = Leaves(embedding, forest, labels.n_classes > 0, centres, scales)
    return leaves, ((columns - centres) / scales).astype(np.float32)


@dataclass(frozen=True)
class LeafTerm(ColumnTerm):
    prior: GroupPrior
    name = "leaves"
