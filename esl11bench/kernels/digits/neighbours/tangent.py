"""The two-sided tangent distance.

An image is stored as three fields: its smoothed pixels, and their slopes across and down. The seven tangents are made
from those as they are needed, which is quicker than fetching them from memory.
"""

import numpy as np

from esl11bench.kernels.jit.compiler import helper, unrolled_kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.frame import LINE, aligned_zeros
from esl11bench.kernels.simd.matrices import add_dots, fill
from esl11bench.kernels.simd.pointers import Pointer, address
from esl11bench.kernels.simd.vectors import fma, load, prefetch, square_root, store

_TANGENTS = 7
# The least-squares problem's vectors: the prototype's tangents, the image's, the two images' difference, and zeros.
_DIFFERENCE = 2 * _TANGENTS
_VECTORS = 16
_PROTOTYPE_ROWS = np.array([*range(_TANGENTS), _DIFFERENCE], np.int32)
_IMAGE_ROWS = np.arange(_TANGENTS, _DIFFERENCE, dtype=np.int32)
_LEAST_PIVOT = 1e-12  # for a blank image, whose tangents are zero


@helper
def _fill_tangents(out: Pointer, fields: Pointer, grid: Pointer, length: int) -> None:
    for i in range(0, length, LANES):
        across = load(fields, length + i)
        down = load(fields, 2 * length + i)
        x = load(grid, i)
        y = load(grid, length + i)
        store(out, i, across)
        store(out, length + i, down)
        store(out, 2 * length + i, y * across - x * down)  # rotation
        store(out, 3 * length + i, x * across + y * down)  # scale
        store(out, 4 * length + i, x * across - y * down)  # squeeze along the axes
        store(out, 5 * length + i, y * across + x * down)  # squeeze along the diagonals
        store(out, 6 * length + i, square_root(across * across + down * down))  # thickness


@helper
def _fill_dots(out: Pointer, vectors: Pointer, rows: Pointer, n_rows: int, length: int) -> None:
    """Of the given rows of `vectors` with all of them."""
    fill(out, n_rows * _VECTORS, 0.0)
    add_dots(n_rows, _VECTORS, 1, length, out, _VECTORS, vectors, rows, vectors, length, length)


@helper
def _residual(gram: Pointer, stiffness: float) -> float:
    """The penalised sum of squares, which is the last pivot of an elimination. Only the upper triangle counts."""
    for k in range(_DIFFERENCE):
        gram[k * _VECTORS + k] = gram[k * _VECTORS + k] * (1 + stiffness) + _LEAST_PIVOT
    for k in range(_DIFFERENCE):
        pivot_row = gram + k * _VECTORS
        scale = np.float32(-1) / pivot_row[k]
        for i in range(k + 1, _DIFFERENCE + 1):
            row = gram + i * _VECTORS
            for j in range(0, _VECTORS, LANES):
                store(row, j, fma(pivot_row[i] * scale, load(pivot_row, j), load(row, j)))
    return max(gram[_DIFFERENCE * _VECTORS + _DIFFERENCE], 0.0)


@unrolled_kernel
def _fill_distances(
    out: np.ndarray, image: np.ndarray, prototypes: np.ndarray, candidates: np.ndarray, grid: np.ndarray,
    stiffness: float, scratch: np.ndarray,
) -> None:  # fmt: skip
    length = image.shape[1]
    vectors = address(scratch)
    gram = vectors + _VECTORS * length
    image_dots = gram + _VECTORS * _VECTORS
    _fill_tangents(vectors + _TANGENTS * length, address(image), address(grid), length)
    _fill_dots(image_dots, vectors, address(_IMAGE_ROWS), len(_IMAGE_ROWS), length)
    for c in range(len(candidates)):
        prototype = address(prototypes) + candidates[c] * image.size
        _fill_tangents(vectors, prototype, address(grid), length)
        for i in range(0, length, LANES):
            store(vectors, _DIFFERENCE * length + i, load(address(image), i) - load(prototype, i))
        following = candidates[min(c + 1, len(candidates) - 1)]
        for i in range(0, image.size, LINE):
            prefetch(address(prototypes), following * image.size + i)

        _fill_dots(gram, vectors, address(_PROTOTYPE_ROWS), len(_PROTOTYPE_ROWS), length)
        # The difference's dots came right after the prototype's, where those of the image belong.
        image_rows = gram + _TANGENTS * _VECTORS
        difference_row = gram + _DIFFERENCE * _VECTORS
        for i in range(0, _VECTORS, LANES):
            store(difference_row, i, load(image_rows, i))
        for i in range(0, _TANGENTS * _VECTORS, LANES):
            store(image_rows, i, load(image_dots, i))
        for k in range(_TANGENTS):
            image_rows[k * _VECTORS + _DIFFERENCE] = difference_row[_TANGENTS + k]
        out[c] = _residual(gram, stiffness)


def squared_tangent_distances(
    image: np.ndarray, prototypes: np.ndarray, candidates: np.ndarray, grid: np.ndarray, stiffness: float
) -> np.ndarray:
    """`image` is (field, pixel), `prototypes` (prototype, field, pixel) and `grid` (x or y, pixel), in whole lines."""
    out = np.empty(len(candidates), np.float32)
    scratch = aligned_zeros(_VECTORS * (image.shape[1] + 2 * _VECTORS))
    _fill_distances(out, image, prototypes, candidates, grid, stiffness, scratch)
    return out
