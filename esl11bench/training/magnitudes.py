"""Values near the ends of floating point's range: bringing them in where that is harmless, or refusing them."""

import numpy as np
from scipy import sparse

from esl11bench.aliases import Matrix
from esl11bench.errors import InputError

LARGEST_IN_KERNELS = 1e15  # its square, summed over many cases, is finite in float32
LARGEST_DOUBLE = 1e305  # leaves room for differences, and for predictions beyond the training range
_SMALLEST_IN_KERNELS = 1e-30
_MODERATE_EXPONENT = 16
_WILD_RATIO = 1e6


def dense(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()


def _largest(X: Matrix) -> float:
    values = X if isinstance(X, np.ndarray) else X.data
    return max(-float(values.min(initial=0)), float(values.max(initial=0)))


def column_sizes(X: Matrix) -> np.ndarray:
    """The largest magnitude in each column."""
    if not sparse.issparse(X):
        return np.maximum(-X.min(0).astype(float), X.max(0))
    rows = sparse.csr_array(X)
    sizes = np.zeros(X.shape[1])
    np.maximum.at(sizes, rows.indices, np.abs(rows.data.astype(float)))
    return sizes


def binary_units(sizes: np.ndarray) -> np.ndarray:
    """A power of two near each size, or 1 for a moderate size. Dividing by it rounds nothing."""
    _, exponents = np.frexp(sizes)
    return np.where(np.abs(exponents) > _MODERATE_EXPONENT, np.ldexp(0.5, exponents), 1.0)


def wild_limits(X: Matrix) -> np.ndarray | None:
    """For each column, the magnitude at which to clip it; None if no column needs that.

    A value beyond 1e15 that is also a million times its column's median, such as a code for "missing", would round
    all the others to one number.
    """
    if _largest(X) <= LARGEST_IN_KERNELS:
        return None
    limits = np.full(X.shape[1], np.inf)
    columns = sparse.csc_array(X, dtype=float)
    for column in np.flatnonzero(column_sizes(X) > LARGEST_IN_KERNELS):
        magnitudes = np.abs(columns.data[columns.indptr[column] : columns.indptr[column + 1]])
        median = np.quantile(magnitudes[magnitudes > 0], 0.5, method="lower")
        is_wild = (magnitudes > LARGEST_IN_KERNELS) & (magnitudes / _WILD_RATIO > median)
        if is_wild.any():
            limits[column] = magnitudes[~is_wild].max()
    return limits if np.isfinite(limits).any() else None


def clipped(X: Matrix, limits: np.ndarray | None) -> Matrix:
    if limits is None:
        return X
    if not sparse.issparse(X):
        return np.clip(X, -limits, limits)
    rows = sparse.csr_array(X, dtype=float, copy=True)
    rows.data = rows.data.clip(-limits[rows.indices], limits[rows.indices])
    return rows


def in_moderate_units(X: Matrix) -> Matrix:
    """X, with each column in units in which its squares neither overflow nor vanish."""
    X = clipped(X, wild_limits(X))
    units = binary_units(column_sizes(X))
    return X if (units == 1).all() else divided(X, units)


def divided(X: Matrix, units: np.ndarray) -> Matrix:
    """A copy of X, with each column divided by its unit."""
    if not sparse.issparse(X):
        return X / units
    rows = sparse.csr_array(X, dtype=float, copy=True)
    rows.sum_duplicates()
    rows.data /= units[rows.indices]
    return rows


def refuse_huge(values: Matrix, name: str, limit: float, cure: str) -> float:
    """Return the largest magnitude."""
    largest = _largest(values)
    if largest > limit:
        raise InputError(f"{name} holds a value of size {largest:.3g}, and the limit is {limit:.3g}. {cure}")
    return largest


def refuse_beyond_float32(values: Matrix, name: str, cure: str, limit: float = LARGEST_IN_KERNELS) -> None:
    largest = refuse_huge(values, name, limit, cure)
    if 0 < largest < _SMALLEST_IN_KERNELS:
        raise InputError(f"No value of {name} exceeds {largest:.3g}, which is too small for float32. {cure}")
