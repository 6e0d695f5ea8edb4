"""Sequential minimal optimisation of a support vector machine's dual, with second-order choice of pairs.

A variable is a point at one of its shifts, and the arrays of variables are shaped (shift, padded point). Its
coefficient carries its label's sign, and its residual is its label less the machine's output without the intercept.
At the optimum, no variable that may rise has a larger residual than one that may fall.
"""

from typing import NamedTuple

import numpy as np

from esl11bench.kernels.jit.compiler import helper, unrolled_kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.pointers import Pointer, address, flush_denormals, restore_denormals
from esl11bench.kernels.simd.vectors import Vector, fma, if_less, load, splat, store

_LEAST_CURVATURE = 1e-12  # twin points have none


class Dual(NamedTuple):
    coefficients: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    residuals: np.ndarray
    rise_bars: np.ndarray  # infinite where a variable may not rise, or its row is not in the cache; otherwise 0
    fall_bars: np.ndarray


class Cache(NamedTuple):
    table: np.ndarray  # (slot, offset, padded point)
    slots: np.ndarray  # of each point, or -1
    last_used: np.ndarray  # of each slot
    offsets: np.ndarray  # (shift, shift): where in a slot to find the values between two shifts
    diagonal: np.ndarray  # (padded point,)


@helper
def _segment(cache: Cache, variable: int, other_shift: int) -> Pointer:
    """The kernel between a variable and every point at another shift."""
    _, n_offsets, stride = cache.table.shape
    offset = cache.offsets[variable // stride, other_shift]
    return address(cache.table) + (cache.slots[variable % stride] * n_offsets + offset) * stride


@helper
def _winner(values: Vector, places: Vector, scratch: Pointer) -> tuple[float, int]:
    """The largest lane's value and variable. `places` counts whole vectors, so that float32 holds it exactly."""
    store(scratch, 0, values)
    store(scratch, LANES, places)
    best = 0
    for lane in range(1, LANES):
        if scratch[lane] > scratch[best]:
            best = lane
    return scratch[best], int(scratch[LANES + best]) * LANES + best


@helper
def _update_residuals(
    dual: Dual, cache: Cache, riser: int, faller: int, step: float, scratch: Pointer
) -> tuple[float, int]:
    """Return the largest residual that may then rise, and its variable."""
    n_shifts, stride = dual.residuals.shape
    minus_step = splat(-step)
    best = splat(-np.inf)
    best_place = splat(0.0)
    place = splat(0.0)
    for shift in range(n_shifts):
        residuals = address(dual.residuals) + shift * stride
        bars = address(dual.rise_bars) + shift * stride
        risen = _segment(cache, riser, shift)
        fallen = _segment(cache, faller, shift)
        for at in range(0, stride, LANES):
            residual = fma(load(risen, at) - load(fallen, at), minus_step, load(residuals, at))
            store(residuals, at, residual)
            candidate = residual - load(bars, at)
            best_place = if_less(best, candidate, place, best_place)
            best = if_less(best, candidate, candidate, best)
            place += 1.0
    return _winner(best, best_place, scratch)


@helper
def _choose_faller(dual: Dual, cache: Cache, riser: int, top: float, scratch: Pointer) -> tuple[float, int]:
    """Return the widest gap below the riser's residual, and the partner that promises the largest gain."""
    n_shifts, stride = dual.residuals.shape
    diagonal = address(cache.diagonal)
    own_diagonal = splat(diagonal[riser % stride])
    widest = splat(0.0)
    best = splat(0.0)
    best_place = splat(0.0)
    place = splat(0.0)
    for shift in range(n_shifts):
        residuals = address(dual.residuals) + shift * stride
        bars = address(dual.fall_bars) + shift * stride
        row = _segment(cache, riser, shift)
        for at in range(0, stride, LANES):
            gap = top - load(residuals, at) - load(bars, at)
            gap = if_less(0.0, gap, gap, 0.0)
            widest = if_less(widest, gap, gap, widest)
            curvature = fma(load(row, at), -2.0, load(diagonal, at) + own_diagonal)
            gain = gap * gap / if_less(_LEAST_CURVATURE, curvature, curvature, _LEAST_CURVATURE)
            best_place = if_less(best, gain, place, best_place)
            best = if_less(best, gain, gain, best)
            place += 1.0
    largest_gain, faller = _winner(best, best_place, scratch)
    if largest_gain == 0:  # there is no partner, or float32 cannot tell them apart
        return 0.0, faller
    return _winner(widest, best_place, scratch)[0], faller


@helper
def _between(cache: Cache, first: int, second: int) -> float:
    stride = cache.table.shape[2]
    return np.float64(_segment(cache, first, second // stride)[second % stride])


@helper
def _move(dual: Dual, variable: int, change: float) -> None:
    """A change that takes up all the room lands on the bound exactly."""
    coefficients = address(dual.coefficients)
    lower = address(dual.lower)[variable]
    upper = address(dual.upper)[variable]
    if change >= upper - coefficients[variable]:
        coefficients[variable] = upper
    elif change <= lower - coefficients[variable]:
        coefficients[variable] = lower
    else:
        coefficients[variable] += change
    address(dual.rise_bars)[variable] = 0.0 if coefficients[variable] < upper else np.inf
    address(dual.fall_bars)[variable] = 0.0 if coefficients[variable] > lower else np.inf


@unrolled_kernel
def optimise_pairs(
    dual: Dual, cache: Cache, riser: int, tolerance: float, most_steps: int, now: int, scratch: np.ndarray
) -> int:
    """Step until the cached variables' gap is within the tolerance, and return the number of steps.

    `riser` is the cached variable with the largest residual that may rise. `scratch` holds two vectors.
    """
    mode = flush_denormals()
    stride = cache.table.shape[2]
    coefficients = address(dual.coefficients)
    residuals = address(dual.residuals)
    top = residuals[riser]
    n_steps = 0
    while n_steps < most_steps:
        gap, faller = _choose_faller(dual, cache, riser, top, address(scratch))
        if gap <= tolerance:
            break
        curvature = _between(cache, riser, riser) - _between(cache, riser, faller)
        curvature += _between(cache, faller, faller) - _between(cache, faller, riser)
        step = (top - residuals[faller]) / max(curvature, _LEAST_CURVATURE)
        step = min(step, address(dual.upper)[riser] - coefficients[riser])
        step = min(step, coefficients[faller] - address(dual.lower)[faller])
        _move(dual, riser, step)
        _move(dual, faller, -step)
        cache.last_used[cache.slots[riser % stride]] = now
        cache.last_used[cache.slots[faller % stride]] = now
        top, riser = _update_residuals(dual, cache, riser, faller, step, address(scratch))
        n_steps += 1
        if top == -np.inf:
            break
    restore_denormals(mode)
    return n_steps
