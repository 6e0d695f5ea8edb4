"""The image distortion model and its ordered relative, P2DHMDM.

Each lane holds another prototype, so a pixel is a vector, and neither shifts nor dynamic programming cross lanes.
Images are stored column by column. A move takes a pixel by up to `reach` pixels across and down.
"""

from typing import NamedTuple

import numpy as np

from esl11bench.kernels.digits.neighbours.lanes import minimum
from esl11bench.kernels.jit.compiler import helper, unrolled_kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.frame import aligned_zeros
from esl11bench.kernels.simd.matrices import fill, transpose
from esl11bench.kernels.simd.pointers import Pointer, address
from esl11bench.kernels.simd.vectors import Vector, fma, load, splat, store, store_until

_RIM = 2  # of background: a pixel for the patches, and one for the Sobel filter
_FIRST = np.zeros(1, np.int32)


class _Scratch(NamedTuple):
    pixels: np.ndarray  # (column, row, lane), with a margin of background
    image_slopes: np.ndarray  # (column, row, across or down, lane), with the same margin
    prototype_slopes: np.ndarray
    column_sums: np.ndarray  # (2, move across, move down, row, lane): over three rows, in the last two columns
    costs: np.ndarray  # (move across, move down, row, lane): of the patches of one column
    row_paths: np.ndarray  # (move down, lane): the cheapest path down a column that ends in each move
    column_paths: np.ndarray  # (move across, lane): likewise, across the image


@helper
def _fill_slopes(
    out: Pointer, pixels: Pointer, images: Pointer, which: Pointer, count: int, width: int, height: int, margin: int
) -> None:
    """The Sobel gradients of `count` images, the last of which also fills the lanes that are left."""
    step = (height + 2 * margin) * LANES
    for column in range(width):
        start = pixels + ((column + margin) * step + margin * LANES)
        transpose(count, height, start, LANES, images + column * height, which, width * height)
    for column in range(margin - 1, margin + width + 1):
        for row in range(margin - 1, margin + height + 1):
            at = column * step + row * LANES
            falling = load(pixels, at + step + LANES) - load(pixels, at - step - LANES)
            rising = load(pixels, at + step - LANES) - load(pixels, at - step + LANES)
            across = load(pixels, at + step) - load(pixels, at - step)
            down = load(pixels, at + LANES) - load(pixels, at - LANES)
            store(out, 2 * at, fma(across, 2.0, falling + rising))
            store(out, 2 * at + LANES, fma(down, 2.0, falling - rising))


@helper
def _mismatch(image: Pointer, prototype: Pointer, at: int) -> Vector:
    across = load(image, 2 * at) - load(prototype, 2 * at)
    down = load(image, 2 * at + LANES) - load(prototype, 2 * at + LANES)
    return fma(across, across, down * down)


@helper
def _slide_patches(
    costs: Pointer, older: Pointer, newer: Pointer, image: Pointer, prototype: Pointer, length: int
) -> None:
    """Take in one more column, which completes the 3 x 3 patches of the one before. Its sums replace the `older`."""
    middle = _mismatch(image, prototype, 0)
    upper_two = _mismatch(image, prototype, -LANES) + middle
    for at in range(0, length, LANES):
        below = _mismatch(image, prototype, at + LANES)
        newest = upper_two + below
        store(costs, at, load(older, at) + load(newer, at) + newest)
        store(older, at, newest)
        upper_two = middle + below
        middle = below


@helper
def _least(values: Pointer, count: int, step: int) -> Vector:
    least = load(values, 0)
    for i in range(1, count):
        least = minimum(least, load(values, i * step))
    return least


@helper
def _free_cost(costs: Pointer, n_moves: int, length: int) -> Vector:
    """Of a column whose pixels each take their best move. The first move's costs are overwritten."""
    for move in range(1, n_moves):
        for at in range(0, length, LANES):
            store(costs, at, minimum(load(costs, at), load(costs, move * length + at)))
    cost = splat(0.0)
    for at in range(0, length, LANES):
        cost += load(costs, at)
    return cost


@helper
def _extend_path(paths: Pointer, move: int, span: int, previous: Vector, cost: Vector) -> Vector:
    """Add a step that ends in this move, from a move within one of it. Return what the next move has as `previous`."""
    own = load(paths, move * LANES)
    following = load(paths, min(move + 1, span - 1) * LANES)
    store(paths, move * LANES, cost + minimum(minimum(previous, following), own))
    return own


@helper
def _ordered_cost(costs: Pointer, paths: Pointer, across: int, span: int, length: int) -> Vector:
    """Of a column that moves `across`, whose rows stay in order, though each may stray by one column."""
    left = costs + max(across - 1, 0) * span * length
    middle = costs + across * span * length
    right = costs + min(across + 1, span - 1) * span * length
    fill(paths, span * LANES, 0.0)
    for row in range(0, length, LANES):
        previous = splat(np.inf)
        for down in range(span):
            at = down * length + row
            cost = minimum(minimum(load(left, at), load(right, at)), load(middle, at))
            previous = _extend_path(paths, down, span, previous, cost)
    return _least(paths, span, LANES)


@helper
def _match(scratch: _Scratch, width: int, height: int, reach: int, is_ordered: bool) -> Vector:
    span = 2 * reach + 1
    margin = reach + _RIM
    length = height * LANES
    step = (height + 2 * margin) * LANES
    costs = address(scratch.costs)
    older = address(scratch.column_sums)
    newer = older + len(scratch.costs)
    paths = address(scratch.column_paths)
    fill(paths, span * LANES, 0.0)
    free_total = splat(0.0)
    for column in range(-1, width + 1):
        start = (column + margin) * step + margin * LANES
        image = address(scratch.image_slopes) + 2 * start
        for across in range(span):
            for down in range(span):
                moved = start + (across - reach) * step + (down - reach) * LANES
                prototype = address(scratch.prototype_slopes) + 2 * moved
                at = (across * span + down) * length
                _slide_patches(costs + at, older + at, newer + at, image, prototype, length)
        older, newer = newer, older
        if column < 1:  # no patch is complete yet
            continue
        if is_ordered:
            previous = splat(np.inf)
            for across in range(span):
                cost = _ordered_cost(costs, address(scratch.row_paths), across, span, length)
                previous = _extend_path(paths, across, span, previous, cost)
        else:
            free_total += _free_cost(costs, span * span, length)
    return _least(paths, span, LANES) if is_ordered else free_total


@unrolled_kernel
def _fill_distances(
    out: np.ndarray, image: np.ndarray, prototypes: np.ndarray, candidates: np.ndarray, reach: int, is_ordered: bool,
    scratch: _Scratch,
) -> None:  # fmt: skip
    width, height = image.shape
    margin = reach + _RIM
    pixels = address(scratch.pixels)
    _fill_slopes(
        address(scratch.image_slopes), pixels, address(image), address(_FIRST), len(_FIRST), width, height, margin
    )
    for first in range(0, len(candidates), LANES):
        which = address(candidates) + first
        count = min(LANES, len(candidates) - first)
        _fill_slopes(
            address(scratch.prototype_slopes), pixels, address(prototypes), which, count, width, height, margin
        )
        store_until(address(out), first, len(out), _match(scratch, width, height, reach, is_ordered))


def distortion_costs(
    image: np.ndarray, prototypes: np.ndarray, candidates: np.ndarray, reach: int, is_ordered: bool
) -> np.ndarray:
    """`image` is (column, row), and `prototypes` (prototype, column, row)."""
    width, height = image.shape
    span = 2 * reach + 1
    area = (width + 2 * (reach + _RIM)) * (height + 2 * (reach + _RIM))
    n_costs = span * span * height
    sizes = area, 2 * area, 2 * area, 2 * n_costs, n_costs, span, span
    scratch = _Scratch(*(aligned_zeros(size * LANES) for size in sizes))
    out = np.empty(len(candidates), np.float32)
    _fill_distances(out, image, prototypes, candidates, reach, is_ordered, scratch)
    return out
