"""Resampling images, for distortions and deskewing."""

import math

import numpy as np

from esl11bench.kernels.jit.compiler import unrolled_kernel


@unrolled_kernel
def warp(out: np.ndarray, images: np.ndarray, sources: np.ndarray, background: float) -> None:
    """out[i, r, c] is image i, interpolated bilinearly at the (row, column) sources[i, :, r, c]."""
    count, height, width = images.shape
    for i in range(count):
        for r in range(height):
            for c in range(width):
                y = sources[i, 0, r, c]
                x = sources[i, 1, r, c]
                total = background
                if -1 < y < height and -1 < x < width:
                    top = math.floor(y)
                    left = math.floor(x)
                    for row in range(max(top, 0), min(top + 2, height)):
                        for column in range(max(left, 0), min(left + 2, width)):
                            share = (1 - abs(y - row)) * (1 - abs(x - column))
                            total += share * (images[i, row, column] - background)
                out[i, r, c] = total
