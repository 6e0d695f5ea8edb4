"""Putting inputs on the scale that a network's starting weights and priors assume."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from esl11bench.aliases import Matrix, Selection
from esl11bench.network import Dense, LocallyConnected, Network, SharedWeight
from esl11bench.pickling import stored
from esl11bench.training.magnitudes import (
    LARGEST_IN_KERNELS,
    binary_units,
    clipped,
    column_sizes,
    dense,
    refuse_beyond_float32,
    wild_limits,
)

SPARSE_BELOW = 0.12  # the share of non-zeros under which the sparse kernels are faster
_ROOTS = (1 / 2, 1 / 3)
_SKEWED = 1.0
_FAR_OFFSET = 10
_CHUNK = 1 << 21
_CACHED_CHUNK = 1 << 16
_LARGEST = np.finfo(float).max


@stored("inputs")
class Inputs(NamedTuple):
    """Scaled rows: a dense `X`, or a sparse `X` with `offsets` to be added to every row."""

    X: Any  # a Matrix, whose kind `offsets` tells and mypy cannot
    offsets: np.ndarray | None = None
    levels: np.ndarray | None = None  # (row, category): further inputs, for which a Bayesian net looks up weights

    @property
    def density(self) -> float:
        """The share of the values that are stored."""
        return self.X.size / (self.X.shape[0] * self.X.shape[1])

    def take(self, rows: Selection) -> "Inputs":
        return Inputs(self.X[rows], self.offsets, None if self.levels is None else self.levels[rows])

    def dense(self) -> np.ndarray:
        return self.X if self.offsets is None else dense(self.X) + self.offsets


def _dense_chunks(X: Matrix, n_values: int = _CHUNK) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(1, n_values // X.shape[1])
    for first in range(0, X.shape[0], step):
        rows = slice(first, first + step)
        yield rows, np.asarray(dense(X[rows]), np.float64, order="C")


def _canonical(X: Matrix) -> sparse.csr_array:
    rows = sparse.csr_array(X, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def _column_means(X: Matrix, function: Callable[[np.ndarray, Selection], np.ndarray]) -> np.ndarray:
    """The mean of function(values, their columns) down each column."""
    n_rows, n_columns = X.shape
    if isinstance(X, np.ndarray):
        return sum(function(chunk, slice(None)).sum(0) for _, chunk in _dense_chunks(X)) / n_rows
    n_zeros = n_rows - np.bincount(X.indices, minlength=n_columns)
    of_non_zeros = np.bincount(X.indices, function(X.data, X.indices), n_columns)
    return (of_non_zeros + n_zeros * function(np.zeros(n_columns), slice(None))) / n_rows


def _root(values: np.ndarray, power: np.ndarray | float) -> np.ndarray:
    return values if np.all(power == 1) else np.sign(values) * np.abs(values) ** power


def _moments(
    X: Matrix, size: np.ndarray, power: float, *, with_skewness: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean, standard deviation and skewness of (X / size) ** power. The last is zero if it is not wanted."""

    def reshaped(values: np.ndarray, columns: Selection) -> np.ndarray:
        return _root(values / size[columns], power)

    mean = _column_means(X, reshaped)

    def squared_gaps(values: np.ndarray, columns: Selection) -> np.ndarray:
        return np.square(reshaped(values, columns) - mean[columns])

    def cubed_gaps(values: np.ndarray, columns: Selection) -> np.ndarray:
        gaps = reshaped(values, columns) - mean[columns]
        return gaps * gaps * gaps

    deviation = np.sqrt(_column_means(X, squared_gaps))
    if not with_skewness:
        return mean, deviation, np.zeros(len(mean))
    skewness = _column_means(X, cubed_gaps) / np.maximum(deviation, 1e-30) ** 3
    return mean, deviation, skewness


@stored("scaler")
@dataclass(frozen=True)
class Scaler:
    """Maps each column to ((x / size) ** power - centre) * gain, after clipping it to any limit."""

    size: np.ndarray
    power: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    is_sparse: bool
    limits: np.ndarray | None = None

    def __call__(self, X: Matrix) -> Inputs:
        X = clipped(X, self.limits)
        with np.errstate(over="ignore"):  # a new row may lie any distance beyond the training rows, and is clipped
            return self._scale_sparse(X) if self.is_sparse else self._scale_dense(X)

    def _reshaped(self, values: np.ndarray, columns: Selection) -> np.ndarray:
        ratios = values / self.size[columns]
        ratios.clip(-_LARGEST, _LARGEST, out=ratios)  # infinity times a constant column's gain of zero would be NaN
        return _root(ratios, self.power[columns])

    def _scale_dense(self, X: Matrix) -> Inputs:
        scaled = np.empty(X.shape, np.float32)
        for rows, chunk in _dense_chunks(X, _CACHED_CHUNK):
            values = self._reshaped(chunk, slice(None))
            values -= self.centre
            values *= self.gain
            scaled[rows] = values.clip(-LARGEST_IN_KERNELS, LARGEST_IN_KERNELS, out=values)
        return Inputs(scaled)

    def _scale_sparse(self, X: Matrix) -> Inputs:
        rows = _canonical(X)
        rows.data = self._reshaped(rows.data, rows.indices) * self.gain[rows.indices]
        offsets = -self.centre * self.gain
        # A column far from zero is full anyway, and would lose its digits if centred later in float32.
        is_far = np.abs(offsets) > _FAR_OFFSET
        if is_far.any():
            ones = sparse.csr_array(np.ones((rows.shape[0], 1)))
            rows = rows + ones @ sparse.csr_array(np.where(is_far, offsets, 0)[None])
        rows.data = rows.data.clip(-LARGEST_IN_KERNELS, LARGEST_IN_KERNELS)
        return Inputs(rows.astype(np.float32), np.where(is_far, 0, offsets))


def fit_scaler(X: Matrix, network: Network, scaling: str, *, reshape: bool) -> Scaler:
    """Learn the scaling that docs/nets.md describes. `reshape` allows roots of skewed columns."""
    n_rows, n_columns = X.shape
    is_image = network.input_shape[1:] != (1, 1)
    n_nonzero = np.count_nonzero(X) if isinstance(X, np.ndarray) else X.count_nonzero()
    is_sparse = isinstance(network.layers[0], Dense) and not is_image and n_nonzero < SPARSE_BELOW * n_rows * n_columns
    if scaling == "none":
        refuse_beyond_float32(X, "X", 'Rescale it, or use scaling="auto".')
        ones = np.ones(n_columns)
        return Scaler(ones, ones, np.zeros(n_columns), ones, is_sparse)
    if is_image and scaling == "auto":
        return _image_scaler(dense(X), network)

    X = _canonical(X) if is_sparse else dense(X)
    limits = wild_limits(X)
    scaler = _column_scaler(clipped(X, limits), take_roots=reshape and scaling == "auto", spare_rare=scaling == "auto")
    return replace(scaler, limits=limits)


def _column_scaler(X: Matrix, *, take_roots: bool, spare_rare: bool) -> Scaler:
    n_rows, n_columns = X.shape
    low = dense(X.min(0)).ravel().astype(float)
    high = dense(X.max(0)).ravel().astype(float)
    size = np.maximum(-low, high)
    varies = high / 2 - low / 2 > 2 * np.finfo(float).eps * size
    size[size == 0] = 1
    power = np.ones(n_columns)
    centre, spread, skewness = _moments(X, size, 1, with_skewness=take_roots)
    if take_roots:
        for root in _ROOTS:
            wanted = (skewness > _SKEWED) & (low >= 0) & varies
            if wanted.any():
                power[wanted] = root
                centre, spread, skewness = np.where(wanted, _moments(X, size, root), (centre, spread, skewness))
    if spare_rare:
        # Standardising would give a rare word or category huge values; its non-zeros get a size near 2.
        share = _column_means(X, lambda values, _: values != 0)
        typical = np.sqrt((spread**2 + centre**2) / np.maximum(share, 1 / n_rows))
        spread = np.where(share < 0.5, np.maximum(spread, typical / 2), spread)
    gain = np.divide(1, spread, out=np.zeros(n_columns), where=varies)
    return Scaler(size, power, centre, gain, is_sparse=sparse.issparse(X))


def _image_scaler(X: np.ndarray, network: Network) -> Scaler:
    """One map for all pixels, so that shared weights and distortions see a uniform background."""
    ones = np.ones(X.shape[1])
    pixels = X.reshape(-1, 1)
    limit = wild_limits(pixels)
    pixels = clipped(pixels, limit)
    [unit] = binary_units(column_sizes(pixels))
    if unit != 1:
        pixels = pixels / unit
    low = float(pixels.min())
    extent = float(pixels.max()) - low or 1.0
    first = network.layers[0]
    if isinstance(first, LocallyConnected | SharedWeight) and first.padding:
        gain = max(1 - first.pad_value, 1) / extent
        centre = low - first.pad_value / gain
    else:
        gain = 1 / extent
        centre = float(pixels.mean(dtype=np.float64))
    return Scaler(unit * ones, ones, centre * ones, gain * ones, False, None if limit is None else limit * ones)
