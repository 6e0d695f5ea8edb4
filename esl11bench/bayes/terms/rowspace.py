"""Turning the inputs to their principal axes, which changes nothing under one isotropic Gaussian prior.

It pays twice. Correlated inputs become uncorrelated, which suits a step size for each weight. And the
likelihood sees only the row space of X, so with more inputs than cases the rest drops out of the sampler.
A new row's part outside that space meets weights that still follow the prior; its effect on a unit is
normal with a deviation proportional to the part's length. So that length becomes one more input, zero
in training, which gives each row exactly the predictive distribution of the full model. It does not give
several rows their joint distribution, for which the weights outside must really be drawn.
"""

import copy
import time
from functools import reduce

import numpy as np
from scipy import linalg, sparse

from esl11bench.pickling import stored
from esl11bench.training.scaling import SPARSE_BELOW, Inputs

_LARGEST_RANK = 2500  # beyond this the eigendecomposition costs more than it saves
_SMALLEST_VARIANCE = 1e-11  # relative to the largest; below it lies float32's rounding
_CHUNK = 1 << 22
_TRIAL_RANK = 200  # of the corner of a table on which the work is timed


def is_worthwhile(inputs: Inputs) -> bool:
    n_cases, rank = inputs.X.shape[0], min(inputs.X.shape)
    return rank <= _LARGEST_RANK and (inputs.offsets is None or inputs.X.nnz > SPARSE_BELOW * n_cases * rank)


def expected_seconds(inputs: Inputs) -> float:
    """What finding and using the row space will take, from a trial on a corner of the table. The cost is cubic."""
    share = _TRIAL_RANK / min(inputs.X.shape)
    if share >= 1:
        return 0.0
    n_rows, n_columns = (round(share * size) for size in inputs.X.shape)
    offsets = None if inputs.offsets is None else inputs.offsets[:n_columns]
    corner = Inputs(inputs.X[:n_rows, :n_columns], offsets)
    started = time.thread_time()
    RowSpace(corner)(corner)
    return (time.thread_time() - started) / share**3


def _inner_products(left: Inputs, right: Inputs) -> np.ndarray:
    """Of each left row with each right row, without making sparse rows dense."""
    a, b = left.X.astype(float), right.X.astype(float)
    if left.offsets is None:
        return a @ b.T
    offsets = left.offsets
    return (a @ b.T).toarray() + (a @ offsets)[:, None] + b @ offsets + offsets @ offsets


def _squared_lengths(rows: Inputs) -> np.ndarray:
    X, offsets = rows.X.astype(float), rows.offsets
    return (X * X).sum(1) + (0 if offsets is None else 2 * (X @ offsets) + offsets @ offsets)


@stored("row space")
class RowSpace:
    """An orthonormal basis of the training rows' span.

    With more inputs than cases it is held as combinations of the rows themselves, which may be sparse.
    """

    def __init__(self, inputs: Inputs) -> None:
        n_cases, self.n_inputs = inputs.X.shape
        self.is_wide = n_cases < self.n_inputs
        self.anchors = inputs if self.is_wide else None
        if self.anchors:
            products = _inner_products(inputs, inputs)
        else:
            chunks = (inputs.take(rows).dense().astype(float) for rows in self._chunks(n_cases))
            products = reduce(np.add, (chunk.T @ chunk for chunk in chunks))
        variances, axes = linalg.eigh(products)
        kept = variances > _SMALLEST_VARIANCE * variances[-1]
        self.axes = axes[:, kept] / (np.sqrt(variances[kept]) if self.anchors else 1)
        self.rank = int(kept.sum())
        self.n_columns = min(self.rank + 1, self.n_inputs)  # at full rank, nothing lies outside

    def _chunks(self, n_rows: int) -> list[slice]:
        step = max(64, _CHUNK // self.n_inputs)
        return [slice(first, first + step) for first in range(0, n_rows, step)]

    def __call__(self, inputs: Inputs) -> Inputs:
        """Each row's coordinates, then the length of what they leave out."""
        reduced = np.zeros((inputs.X.shape[0], self.rank + 1), np.float32)
        for rows in self._chunks(len(reduced)):
            some = inputs.take(rows)
            coordinates = (_inner_products(some, self.anchors) if self.anchors else some.dense()) @ self.axes
            reduced[rows, :-1] = coordinates
            whole = _squared_lengths(some)
            outside = whole - np.square(coordinates).sum(1)
            reduced[rows, -1] = np.sqrt(np.where(outside > 1e-9 * whole, outside, 0))
        return Inputs(np.ascontiguousarray(reduced[:, : self.n_columns]))

    def without_rows(self) -> "RowSpace":
        """The same basis, held as directions among the inputs, so that it keeps no training row."""
        held = copy.copy(self)
        if self.anchors:
            held.axes = self._in_inputs(np.eye(self.rank)).T
            held.anchors = None
        return held

    @property
    def has_outside(self) -> bool:
        return self.n_columns > self.rank

    def _in_inputs(self, coordinates: np.ndarray) -> np.ndarray:
        """The scaled rows that have those coordinates, and nothing outside them."""
        shares = coordinates.astype(float) @ self.axes.T
        if not self.anchors:
            return shares
        anchors, offsets, _ = self.anchors
        rows = shares @ anchors.astype(float)
        return rows if offsets is None else rows + np.outer(shares.sum(1), offsets)

    def outside(self, inputs: Inputs, coordinates: np.ndarray) -> np.ndarray:
        """What each row's coordinates leave out of it, shaped (row, input)."""
        return inputs.dense() - self._in_inputs(coordinates)

    def input_variances(self, moments: np.ndarray) -> np.ndarray:
        """The mean square of each original input's weights, from the second moments of the reduced ones."""
        inside, outside = moments[: self.rank, : self.rank], moments[self.rank :, self.rank :].sum()
        excess = inside - outside * np.eye(self.rank)
        variances = np.empty(self.n_inputs)
        step = max(1, _CHUNK // len(self.axes))
        columns = self.anchors.X.T if self.anchors else sparse.eye_array(self.n_inputs)
        columns = columns.tocsr() if sparse.issparse(columns) else columns
        for first in range(0, self.n_inputs, step):
            some = slice(first, first + step)
            basis = columns[some] @ self.axes
            if self.anchors and self.anchors.offsets is not None:
                basis += np.outer(self.anchors.offsets[some], self.axes.sum(0))
            variances[some] = outside + ((basis @ excess) * basis).sum(1)
        return variances.clip(0)
