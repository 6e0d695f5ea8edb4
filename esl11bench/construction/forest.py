"""Forests of extremely randomised trees, kept as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from esl11bench.kernels.trees.growing import Cases, Tree, find_leaves, grow_tree
from esl11bench.pickling import stored

_BLANK = -0.2  # below every rank, by enough that a random threshold often falls between


@stored("forest")
@dataclass(frozen=True)
class Forest:
    """A node is the number of a split or, if negative, the complement of the number of a leaf."""

    roots: np.ndarray
    columns: np.ndarray  # of each split
    thresholds: np.ndarray
    children: np.ndarray  # (split, side)
    leaves: np.ndarray  # (leaf, output)

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> Self:
        roots, children = [], []
        n_splits = n_leaves = 0
        for tree in trees:
            roots.append(n_splits if len(tree.columns) else ~n_leaves)
            children.append(np.where(tree.children >= 0, tree.children + n_splits, tree.children - n_leaves))
            n_splits += len(tree.columns)
            n_leaves += len(tree.leaves)
        columns, thresholds, _, leaves = map(np.concatenate, zip(*trees, strict=True))
        return cls(np.array(roots, np.int32), columns, thresholds, np.concatenate(children), leaves)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return self.by_tree(table).mean(0, dtype=float)

    def by_tree(self, table: np.ndarray) -> np.ndarray:
        """Shaped (tree, row, output)."""
        reached = np.empty((len(self.roots), len(table)), np.int32)
        arrays = self.roots, self.columns, self.thresholds, self.children, self.leaves[:0]
        # A memory-mapped model's arrays are read-only, and would compile afresh.
        roots, *trees = (np.require(array, requirements=["C", "W"]) for array in arrays)
        find_leaves(reached, _without_blanks(table), roots, Tree(*trees))
        return self.leaves[reached]


def _without_blanks(table: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.nan_to_num(table, nan=_BLANK), np.float32)


class Grower:
    """Grows trees on one table. The targets are a column of numbers, or the indicators of classes."""

    def __init__(
        self, table: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_candidates: int, leaf_rows: int
    ) -> None:
        outputs = targets.argmax(1).astype(np.int32)
        self._cases = Cases(_without_blanks(table.T), outputs, targets.max(1).astype(float), weights.astype(float))
        self._n_outputs = targets.shape[1]
        self._n_candidates = n_candidates
        self._leaf_rows = leaf_rows

    def grow(self, rows: np.ndarray, rng: np.random.Generator) -> Tree:
        most = max(len(rows) // self._leaf_rows, 1)  # leaves
        tree = Tree(
            columns=np.empty(most, np.int16),
            thresholds=np.empty(most, np.float32),
            children=np.empty((most, 2), np.int32),
            leaves=np.empty((most, self._n_outputs), np.float32),
        )
        n_splits = grow_tree(tree, rows.astype(np.int32), self._cases, self._n_candidates, self._leaf_rows, rng)
        return Tree(
            columns=tree.columns[:n_splits].copy(),
            thresholds=tree.thresholds[:n_splits].copy(),
            children=tree.children[:n_splits].copy(),
            leaves=tree.leaves[: n_splits + 1].copy(),
        )
