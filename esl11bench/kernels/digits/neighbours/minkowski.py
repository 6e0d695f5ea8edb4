"""Minkowski distances, at the best of several shifts."""

import numpy as np

from esl11bench.kernels.jit.compiler import helper, unrolled_kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.pointers import address
from esl11bench.kernels.simd.vectors import Vector, absolute, fma, load, splat, total

ROW_MULTIPLE = 32  # two vectors, on any processor


@helper
def _add_power(sums: Vector, difference: Vector, p: int) -> Vector:
    if p == 1:
        return sums + absolute(difference)
    if p == 2:
        return fma(difference, difference, sums)
    return fma(difference * difference, absolute(difference), sums)


@unrolled_kernel
def least_power_sums(
    out: np.ndarray, versions: np.ndarray, prototypes: np.ndarray, candidates: np.ndarray, p: int
) -> None:
    """out[c] = the least over v of sum(|versions[v] - prototypes[candidates[c]]| ** p), for p of 1, 2 or 3.

    The length of a row is a multiple of ROW_MULTIPLE.
    """
    n_versions, length = versions.shape
    for c in range(len(candidates)):
        prototype = address(prototypes) + candidates[c] * length
        least = np.float32(np.inf)
        for v in range(n_versions):
            version = address(versions) + v * length
            even = splat(0.0)
            odd = splat(0.0)
            for i in range(0, length, 2 * LANES):
                even = _add_power(even, load(version, i) - load(prototype, i), p)
                odd = _add_power(odd, load(version, i + LANES) - load(prototype, i + LANES), p)
            least = min(least, total(even + odd))
        out[c] = least
