"""Trees that scikit-learn has grown, kept as plain arrays, which are smaller and outlast its versions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from esl11bench.pickling import stored

if TYPE_CHECKING:
    from sklearn.tree import ExtraTreeRegressor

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

    def __call__(self, ranks: np.ndarray) -> np.ndarray:
        return self.by_tree(ranks).mean(0, dtype=float)

    def by_tree(self, ranks: np.ndarray) -> np.ndarray:
        """Shaped (tree, row, output)."""
        values = without_blanks(ranks)
        n_rows, n_columns = values.shape
        nodes = self.roots.repeat(n_rows)
        moving = np.flatnonzero(nodes >= 0)
        starts = np.tile(np.arange(n_rows) * n_columns, len(self.roots))
        while len(moving):
            splits = nodes[moving]
            goes_right = values.take(starts[moving] + self.columns[splits]) > self.thresholds[splits]
            nodes[moving] = reached = self.children.take(2 * splits + goes_right)
            moving = moving[reached >= 0]
        return self.leaves[~nodes].reshape(len(self.roots), n_rows, -1)


def without_blanks(ranks: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.nan_to_num(ranks, nan=_BLANK), np.float32)


def as_arrays(trees: list["ExtraTreeRegressor"]) -> Forest:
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
