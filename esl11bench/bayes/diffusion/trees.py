"""Making trees, and one draw of the model."""

from typing import NamedTuple

import numpy as np

from esl11bench.kernels.diffusion.tree import Messages, Tree, gather
from esl11bench.pickling import stored

_POWER_STEPS = 2
_SHRINKAGE = 0.2, 0.9  # the least and the most that a starting node's height is of its parent's


def linked_tree(parents: np.ndarray, depths: np.ndarray) -> Tree:
    """With copies of both arrays. The counts of the branch points are left for `gathered`."""
    n_rows = len(parents) // 2
    by_parent = np.argsort(parents[:-1], kind="stable")
    children = np.full((len(parents), 2), -1)
    children[n_rows:-1] = by_parent[:-1].reshape(-1, 2)
    children[-1, 0] = by_parent[-1]
    depths = np.array(depths)
    return Tree(np.array(parents, np.int64), children, depths, np.exp(-depths), np.ones(len(parents), np.int64))


def downwards(tree: Tree) -> np.ndarray:
    """All nodes but the origin, parents first, and the leaves last."""
    return np.argsort(tree.depths[:-1], kind="stable")


def blank_messages(X: np.ndarray) -> Messages:
    shape = 2 * len(X), X.shape[1]
    return Messages(np.zeros(shape), np.zeros(shape))


def gathered(tree: Tree, X: np.ndarray, diffusion: np.ndarray, noise: np.ndarray) -> tuple[Messages, np.ndarray]:
    """What the rows below each node say of its location, and each column's log likelihood."""
    inside = blank_messages(X)
    inside.means[: len(X)] = X
    inside.variances[: len(X)] = noise
    upwards = downwards(tree)[: len(X) - 1][::-1].copy()
    log_likelihoods = np.empty(X.shape[1])
    gather(log_likelihoods, upwards, tree, inside, diffusion)
    return inside, log_likelihoods


@stored("diffusion tree")
class Draw(NamedTuple):
    parents: np.ndarray
    depths: np.ndarray
    diffusion: np.ndarray  # variances, by column
    noise: np.ndarray
    divergence: float


def _far_side(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which rows lie beyond the mean, in a random direction that leans to the principal axis."""
    scores = centred @ rng.standard_normal(centred.shape[1])
    for _ in range(_POWER_STEPS):
        scores = centred @ (scores @ centred)
    is_far = scores > 0
    if 0 < np.count_nonzero(is_far) < len(is_far):
        return is_far
    return np.arange(len(is_far)) % 2 == 0  # the rows are all alike


def bisecting_tree(X: np.ndarray, rng: np.random.Generator) -> Tree:
    """A start for a chain: rows are divided again and again, and a node's height follows its rows' variance."""
    n_rows = len(X)
    origin = 2 * n_rows - 1
    parents = np.full(2 * n_rows, origin)
    depths = np.full(2 * n_rows, np.inf)
    depths[origin] = 0
    node = n_rows
    waiting = [(np.arange(n_rows), origin, float(X.var(0).sum()))]
    while waiting:
        rows, parent, parent_variance = waiting.pop()
        if len(rows) == 1:
            parents[rows[0]] = parent
            continue
        centred = X[rows]
        centred -= centred.sum(0) / len(rows)
        variance = float(np.vdot(centred, centred)) / (len(rows) - 1)
        ratio = variance / parent_variance if parent_variance else 1.0
        parents[node] = parent
        depths[node] = depths[parent] - np.log(min(max(ratio, _SHRINKAGE[0]), _SHRINKAGE[1]))
        is_far = _far_side(centred, rng)
        waiting += [(rows[is_far], node, variance), (rows[~is_far], node, variance)]
        node += 1
    return linked_tree(parents, depths)
