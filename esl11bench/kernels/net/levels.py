"""Categories as inputs to a dense first layer: each level has a row of weights, which a case looks up."""

from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.matrices import add_multiple
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import load, load_until, prefetch, splat, store

_AHEAD = 12  # rows. Thousands of levels do not fit the cache


@helper
def sum_levels(
    sums: Pointer, step: int, weights: Pointer, levels: Pointer, n_cases: int, n_categories: int, n_units: int
) -> None:
    """sums[case, :n_units] = the sum over categories of weights[levels[case, category], :n_units]."""
    last = max(n_units - LANES, 0)  # the last vectors overlap, which is quicker than a mask
    for first in range(0, n_units, 3 * LANES):
        low = min(first, last)
        middle = min(first + LANES, last)
        high = min(first + 2 * LANES, last)
        for case in range(n_cases):
            sum_low = sum_middle = sum_high = splat(0.0)
            for entry in range(case * n_categories, (case + 1) * n_categories):
                row = weights + levels[entry] * n_units
                if n_units < LANES:
                    sum_low += load_until(row, 0, n_units)
                else:
                    sum_low += load(row, low)
                    sum_middle += load(row, middle)
                    sum_high += load(row, high)
            store(sums, case * step + high, sum_high)
            store(sums, case * step + middle, sum_middle)
            store(sums, case * step + low, sum_low)


@helper
def add_level_gradient(
    gradient: Pointer, deltas: Pointer, step: int, levels: Pointer, n_cases: int, n_categories: int, n_units: int
) -> None:
    """Add each case's row of deltas to the row of each of its levels."""
    last_entry = n_cases * n_categories - 1
    for case in range(n_cases):
        for entry in range(case * n_categories, (case + 1) * n_categories):
            later = gradient + levels[min(entry + _AHEAD, last_entry)] * n_units
            prefetch(later, 0)
            prefetch(later, n_units // 2)
            prefetch(later, n_units - 1)
            add_multiple(gradient + levels[entry] * n_units, deltas + case * step, 1.0, n_units)
