"""Points on the edges of images. An image has a border of background, and x runs along its rows."""

import math

import numpy as np

from esl11bench.kernels.jit.compiler import helper, unrolled_kernel
from esl11bench.kernels.net.frame import whole_lines
from esl11bench.kernels.simd.pointers import Pointer, address

X, Y, COSINE, SINE = range(4)  # an outline's rows: each point's place, and the direction of the edge there
_LINES = 3  # to a pixel, along which edges are sought
_SLOPE_STEP = 0.75  # pixels


@helper
def brightness(image: Pointer, height: int, width: int, x: float, y: float) -> float:
    """Interpolated bilinearly. Any place outside the image, or NaN, falls on its border."""
    x = min(x, width - 1.0) if x > 0 else 0.0
    y = min(y, height - 1.0) if y > 0 else 0.0
    left = min(int(x), width - 2)
    top = min(int(y), height - 2)
    corner = image + (top * width + left)
    upper = corner[0] + (x - left) * (corner[1] - corner[0])
    lower = corner[width] + (x - left) * (corner[width + 1] - corner[width])
    return upper + (y - top) * (lower - upper)


@helper
def _add_crossings(
    along: Pointer, aside: Pointer, count: int, image: Pointer, level: float,
    length: int, step: int, breadth: int, side_step: int,
) -> int:  # fmt: skip
    """Add the places where lines in one direction cross the level, to the `count` that are known."""
    for line in range(_LINES * (breadth - 1)):
        near = image + line // _LINES * side_step
        share = line % _LINES / _LINES
        before = -level
        for i in range(1, length):
            here = (1 - share) * near[i * step] + share * near[i * step + side_step] - level
            if (before > 0) != (here > 0):
                along[count] = i - here / (here - before)
                aside[count] = line / _LINES
                count += 1
            before = here
    return count


@helper
def _take_farthest(
    out_x: Pointer, out_y: Pointer, n_points: int, x: Pointer, y: Pointer, gaps: Pointer, count: int
) -> None:
    """Each point taken is the farthest from those before it, so that they are spread evenly."""
    for k in range(count):
        gaps[k] = np.inf
    farthest = 0
    for i in range(n_points):
        out_x[i] = taken_x = x[farthest]
        out_y[i] = taken_y = y[farthest]
        for k in range(count):
            gap = (x[k] - taken_x) * (x[k] - taken_x) + (y[k] - taken_y) * (y[k] - taken_y)
            gaps[k] = gap if gap < gaps[k] else gaps[k]
        widest = np.float32(0)
        for k in range(count):
            if gaps[k] > widest:
                widest = gaps[k]
                farthest = k


@unrolled_kernel
def _fill_outline(out: np.ndarray, image: np.ndarray, level: float, n_points: int, scratch: np.ndarray) -> None:
    height, width = image.shape
    pixels = address(image)
    x = address(scratch)
    y = x + scratch.shape[1]
    gaps = y + scratch.shape[1]
    count = _add_crossings(x, y, np.int64(0), pixels, level, width, np.int64(1), height, width)
    count = _add_crossings(y, x, count, pixels, level, height, width, width, np.int64(1))
    if count == 0:  # a blank image has all its points in a corner
        return
    _take_farthest(address(out) + X * out.shape[1], address(out) + Y * out.shape[1], n_points, x, y, gaps, count)
    for i in range(n_points):
        at_x = np.float64(out[X, i])
        at_y = np.float64(out[Y, i])
        across = brightness(pixels, height, width, at_x + _SLOPE_STEP, at_y)
        across -= brightness(pixels, height, width, at_x - _SLOPE_STEP, at_y)
        down = brightness(pixels, height, width, at_x, at_y + _SLOPE_STEP)
        down -= brightness(pixels, height, width, at_x, at_y - _SLOPE_STEP)
        slope = math.sqrt(across * across + down * down)
        if slope > 0:
            out[COSINE, i] = -down / slope
            out[SINE, i] = across / slope


def outline(image: np.ndarray, n_points: int) -> np.ndarray:
    """Points where the image crosses half its greatest value, padded to whole lines. A short edge repeats some."""
    out = np.zeros((4, whole_lines(n_points)), np.float32)
    scratch = np.empty((3, 2 * _LINES * image.size), np.float32)
    _fill_outline(out, image, float(image.max()) / 2, n_points, scratch)
    return out
