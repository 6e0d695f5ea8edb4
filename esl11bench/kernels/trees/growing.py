"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), for the squared error of one or more outputs.

A case has a value for one output, and zero for the others. With a one for its class, that error is Gini's index.
"""

from typing import NamedTuple

import numpy as np

from esl11bench.kernels.jit.compiler import helper, kernel

_LEAST_GAIN = 1e-12  # of a node's sum of squares. A node whose targets are all equal gains only rounding


class Cases(NamedTuple):
    columns: np.ndarray  # (column, case)
    outputs: np.ndarray  # for which each case has its value
    values: np.ndarray
    weights: np.ndarray


class Tree(NamedTuple):
    """A node is the number of a split or, if negative, the complement of the number of a leaf."""

    columns: np.ndarray  # of each split
    thresholds: np.ndarray
    children: np.ndarray  # (split, side)
    leaves: np.ndarray  # (leaf, output): the mean targets


@helper
def _gain(left: np.ndarray, left_weight: float, sums: np.ndarray, weight: float) -> float:
    """By how much the split lowers the squared error."""
    squares = 0.0
    for output in range(len(sums)):
        surplus = left[output] - left_weight / weight * sums[output]
        squares += surplus * surplus
    return squares * weight / (left_weight * (weight - left_weight))


@helper
def _partition(rows: np.ndarray, first: int, last: int, column: np.ndarray, threshold: float) -> int:
    """Bring the rows that go left to the front. Return where the others begin."""
    middle = first
    for i in range(first, last):
        row = rows[i]
        rows[i] = rows[middle]
        rows[middle] = row
        middle += column[row] <= threshold
    return middle


@kernel
def grow_tree(
    tree: Tree, rows: np.ndarray, cases: Cases, n_candidates: int, leaf_rows: int, rng: np.random.Generator
) -> int:
    """Fill the tree from those rows, which are reordered, and return its number of splits. Its root is the first.

    Each split is the best of `n_candidates`, each of which cuts another column at a random place.
    """
    n_columns, n_outputs = len(cases.columns), tree.leaves.shape[1]
    order = np.empty(n_columns, np.int64)
    for column in range(n_columns):
        order[column] = column
    x = np.empty(len(rows), np.float32)
    sums, left = np.empty(n_outputs), np.empty(n_outputs)
    waiting = np.empty((len(rows) + 1, 3), np.int64)  # a node's first and last rows, and its place in `children`
    waiting[0, 0], waiting[0, 1], waiting[0, 2] = 0, len(rows), -1
    n_waiting = 1
    n_splits = n_leaves = 0
    while n_waiting:
        n_waiting -= 1
        first, last, place = waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2]
        weight = squares = 0.0
        for output in range(n_outputs):
            sums[output] = 0
        for row in rows[first:last]:
            weight += cases.weights[row]
            sums[cases.outputs[row]] += cases.weights[row] * cases.values[row]
            squares += cases.weights[row] * cases.values[row] ** 2
        error = squares
        for output in range(n_outputs):
            error -= sums[output] ** 2 / weight

        best_gain, best_column, best_threshold = -1.0, -1, np.float32(0)
        n_tried = 0
        can_split = last - first >= 2 * leaf_rows and error > _LEAST_GAIN * squares
        for turn in range(n_columns if can_split else 0):
            other = turn + int(rng.random() * (n_columns - turn))
            order[turn], order[other] = order[other], order[turn]
            values = cases.columns[order[turn]]
            low = high = values[rows[first]]
            for i in range(first, last):
                x[i] = values[rows[i]]
                low = x[i] if x[i] < low else low
                high = x[i] if x[i] > high else high
            if low == high:
                continue
            threshold = np.float32(low + rng.random() * (high - low))
            n_left, left_weight = 0, 0.0
            for output in range(n_outputs):
                left[output] = 0
            for i in range(first, last):
                row, goes_left = rows[i], x[i] <= threshold
                n_left += goes_left
                left_weight += goes_left * cases.weights[row]
                left[cases.outputs[row]] += goes_left * cases.weights[row] * cases.values[row]
            if leaf_rows <= n_left <= last - first - leaf_rows and left_weight < weight:
                gain = _gain(left, left_weight, sums, weight)
                if gain > best_gain:
                    best_gain, best_column, best_threshold = gain, order[turn], threshold
            n_tried += 1
            if n_tried == n_candidates:
                break

        if best_column < 0:
            node = ~n_leaves
            for output in range(n_outputs):
                tree.leaves[n_leaves, output] = sums[output] / weight
            n_leaves += 1
        else:
            node = n_splits
            tree.columns[node], tree.thresholds[node] = best_column, best_threshold
            middle = _partition(rows, first, last, cases.columns[best_column], best_threshold)
            waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2] = middle, last, 2 * node + 1
            waiting[n_waiting + 1, 0], waiting[n_waiting + 1, 1], waiting[n_waiting + 1, 2] = first, middle, 2 * node
            n_waiting += 2
            n_splits += 1
        if place >= 0:
            tree.children[place // 2, place % 2] = node
    return n_splits


@kernel
def find_leaves(leaves: np.ndarray, values: np.ndarray, roots: np.ndarray, trees: Tree) -> None:
    """Fill (tree, row) with the leaf that each row of (row, column) values reaches from each root."""
    for tree in range(len(roots)):
        for row in range(len(values)):
            node = roots[tree]
            while node >= 0:
                node = trees.children[node, np.int64(values[row, trees.columns[node]] > trees.thresholds[node])]
            leaves[tree, row] = ~node
