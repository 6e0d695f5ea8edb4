"""A dense first layer on sparse inputs. Vectors run along its units, since the cases differ in pattern."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from esl11bench.kernels.jit.compiler import helper, subroutine
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.matrices import add_multiple
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import fma, load_until, splat, store_until

_VECTORS = 2 if LANES == 16 else 3  # enough for the usual 20 units in one pass over the non-zeros


class Compressed(NamedTuple):
    """A matrix in compressed rows."""

    starts: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def compress(matrix: sparse.sparray) -> Compressed:
    rows = sparse.csr_array(matrix)
    return Compressed(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data.astype(np.float32))


NOT_SPARSE = compress(sparse.csr_array((0, 0)))


@subroutine
def sparse_multiply(
    rows: int, width: int, out: Pointer, out_step: int,
    starts: Pointer, indices: Pointer, values: Pointer, b: Pointer, b_step: int,
    first: Pointer, first_scales: Pointer, scale_step: int,
) -> None:  # fmt: skip
    """out[i, :width] = first * first_scales[i * scale_step] + sum over j of a[i, j] * b[j, :width].

    The first term is how centring enters without making the matrix dense.
    """
    for low in range(0, width, _VECTORS * LANES):
        middle = low + LANES
        high = low + 2 * LANES
        first_low = load_until(first, low, width)
        first_middle = load_until(first, middle, width)
        first_high = load_until(first, high, width)
        for i in range(rows):
            scale = splat(first_scales[i * scale_step])
            sum_low = first_low * scale
            sum_middle = first_middle * scale
            sum_high = first_high * scale
            for entry in range(starts[i], starts[i + 1]):
                row = b + indices[entry] * b_step
                value = splat(values[entry])
                sum_low = fma(value, load_until(row, low, width), sum_low)
                sum_middle = fma(value, load_until(row, middle, width), sum_middle)
                if _VECTORS == 3:
                    sum_high = fma(value, load_until(row, high, width), sum_high)
            store_until(out + i * out_step, low, width, sum_low)
            store_until(out + i * out_step, middle, width, sum_middle)
            if _VECTORS == 3:
                store_until(out + i * out_step, high, width, sum_high)


@helper
def add_sparse_transposed(
    rows: int, width: int, out: Pointer, starts: Pointer, indices: Pointer, values: Pointer, b: Pointer, b_step: int
) -> None:
    """out[j, :width] += sum over i of a[i, j] * b[i, :width]. It is slower than a product with a stored transpose."""
    for i in range(rows):
        for entry in range(starts[i], starts[i + 1]):
            add_multiple(out + indices[entry] * width, b + i * b_step, values[entry], width)
