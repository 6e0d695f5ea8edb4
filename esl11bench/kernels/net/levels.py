"""Categories as inputs to a dense first layer: each level has a row of weights, which a case looks up."""

from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import load, load_until, splat, store, store_until


@helper
def sum_levels(
    sums: Pointer, step: int, weights: Pointer, levels: Pointer, n_cases: int, n_categories: int, n_units: int
) -> None:
    """sums[case, :n_units] = the sum over categories of weights[levels[case, category], :n_units]."""
    for case in range(n_cases):
        for unit in range(0, n_units, LANES):
            summed = splat(0.0)
            for entry in range(case * n_categories, (case + 1) * n_categories):
                summed += load_until(weights + levels[entry] * n_units, unit, n_units)
            store(sums, case * step + unit, summed)


@helper
def add_level_gradient(
    gradient: Pointer, deltas: Pointer, step: int, levels: Pointer, n_cases: int, n_categories: int, n_units: int
) -> None:
    """Add each case's row of deltas to the row of each of its levels."""
    for case in range(n_cases):
        for unit in range(0, n_units, LANES):
            delta = load(deltas, case * step + unit)
            for entry in range(case * n_categories, (case + 1) * n_categories):
                row = gradient + levels[entry] * n_units
                store_until(row, unit, n_units, load_until(row, unit, n_units) + delta)
