"""Densities, moments and quantiles of a regressor's predictions. Modes and scales are shaped (row, draw)."""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.families.student import (
    FARTHEST,
    mills_ratio,
    normal_density,
    normal_score,
    standard_loss,
    stretch,
)
from esl11bench.kernels.jit.compiler import helper, kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.functions import clip
from esl11bench.kernels.simd.pointers import address
from esl11bench.kernels.simd.vectors import (
    Vector,
    absolute,
    fma,
    if_less,
    load_until,
    precise_total,
    splat,
    store_until,
)

_TOLERANCE = 1e-6  # of a quantile's tail probability, and of its bracket: about what float32 can tell
_MOST_STEPS = 200


class Students(NamedTuple):
    """The distribution of the score, for each row and draw."""

    modes: np.ndarray
    scales: np.ndarray
    inverse_freedoms: np.ndarray  # of each draw
    skews: np.ndarray  # of each draw


@helper
def _row(matrix: np.ndarray, row: int, draw: int) -> Vector:
    n_draws = matrix.shape[1]
    return load_until(address(matrix) + row * n_draws, draw, n_draws)


@helper
def _tail_and_density(t: Vector, inverse_freedom: Vector, skew: Vector) -> tuple[Vector, Vector]:
    """The noise's probability beyond t, on the side away from its mode at zero, and its density at t."""
    side = stretch(t, skew)
    z, slope = normal_score(t / side, inverse_freedom)
    density = if_less(absolute(z), 12.0, normal_density(z, splat(0.0)), 0.0)
    return density * mills_ratio(absolute(z)) * side, density * slope


@kernel
def fill_log_probabilities(
    out: np.ndarray, errors: np.ndarray, extents: np.ndarray, students: Students, log_peaks: np.ndarray
) -> None:
    """The log probability of each interval of the noise or, where its extent is zero, the log density."""
    n_rows, n_draws = out.shape
    for row in range(n_rows):
        for draw in range(0, n_draws, LANES):
            loss, _, _ = standard_loss(
                _row(errors, row, draw), _row(extents, row, draw), _row(students.scales, row, draw),
                load_until(address(students.inverse_freedoms), draw, n_draws),
                load_until(address(students.skews), draw, n_draws),
                load_until(address(log_peaks), draw, n_draws),
            )  # fmt: skip
            store_until(address(out) + row * n_draws, draw, n_draws, -loss)


@kernel
def fill_moments(
    means: np.ndarray, variances: np.ndarray, students: Students, edges: np.ndarray, values: np.ndarray,
    slopes: np.ndarray,
) -> None:  # fmt: skip
    """The mean and variance of a piecewise linear function of each score, in closed form.

    Piece i ends at `edges[i]`, shaped (edge, draw). It has the slope `slopes[i]`, and the value `values[i]` at the
    edge before it or, for the first piece, at its end.
    """
    n_rows, n_draws = means.shape
    n_edges = len(edges)
    for row in range(n_rows):
        for draw in range(0, n_draws, LANES):
            mode = _row(students.modes, row, draw)
            scale = _row(students.scales, row, draw)
            inverse_freedom = load_until(address(students.inverse_freedoms), draw, n_draws)
            skew = load_until(address(students.skews), draw, n_draws)
            _, peak = _tail_and_density(splat(0.0), inverse_freedom, skew)
            # The moments are taken about the function's value at the mode, which keeps their digits.
            origin = fma(_row(slopes, 0, draw), mode - _row(edges, 0, draw), values[0])
            for edge in range(n_edges):
                gap = mode - _row(edges, edge, draw)
                origin = if_less(gap, 0.0, origin, fma(_row(slopes, edge + 1, draw), gap, values[edge + 1]))

            # The noise's partial moments above an edge. What they gain at zero is kept apart, for the same reason.
            is_below = splat(1.0)
            zeroth = first = second = shift = square = splat(0.0)
            for piece in range(n_edges + 1):
                next_is_below = next_zeroth = next_first = next_second = splat(0.0)
                if piece < n_edges:
                    t = clip((_row(edges, piece, draw) - mode) / scale, FARTHEST)
                    tail, density = _tail_and_density(t, inverse_freedom, skew)
                    side_squared = stretch(t, skew) * stretch(t, skew)
                    next_is_below = if_less(t, 0.0, 1.0, 0.0)
                    next_zeroth = if_less(t, 0.0, -tail, tail)
                    next_first = fma(t * t, inverse_freedom, side_squared) * density
                    next_second = fma(t, next_first, side_squared * next_zeroth)
                holds_zero = is_below - next_is_below
                mass = holds_zero + (zeroth - next_zeroth)
                linear = fma(holds_zero * skew * 4.0, peak, first - next_first) / (1.0 - inverse_freedom)
                quadratic = fma(holds_zero, fma(skew * skew, 3.0, 1.0), second - next_second)
                quadratic = quadratic / fma(inverse_freedom, -2.0, 1.0)
                slope = _row(slopes, piece, draw)
                offset = fma(slope, mode - _row(edges, max(piece - 1, 0), draw), values[piece]) - origin
                gain = slope * scale
                piece_shift = fma(offset, mass, gain * linear)
                shift += piece_shift
                square += fma(offset, piece_shift, gain * fma(offset, linear, gain * quadratic))
                is_below, zeroth, first, second = next_is_below, next_zeroth, next_first, next_second
            store_until(address(means) + row * n_draws, draw, n_draws, origin + shift)
            store_until(address(variances) + row * n_draws, draw, n_draws, square - shift * shift)


@helper
def _mixture_at(
    value: float, side: float, row: int, students: Students, knots: np.ndarray, scores: np.ndarray
) -> tuple[float, float]:
    """The mixture's probability above the value, or below it if `side` is -1, and its density."""
    segment = 0
    while segment < len(knots) - 2 and value > knots[segment + 1]:
        segment += 1
    width = knots[segment + 1] - knots[segment]
    n_draws = len(students.inverse_freedoms)
    probability = density = 0.0
    for draw in range(0, n_draws, LANES):
        start = _row(scores, segment, draw)
        rise = _row(scores, segment + 1, draw) - start
        scale = _row(students.scales, row, draw)
        t = fma(rise, (value - knots[segment]) / width, start - _row(students.modes, row, draw)) / scale * side
        skew = load_until(address(students.skews), draw, n_draws) * side
        tail, height = _tail_and_density(t, load_until(address(students.inverse_freedoms), draw, n_draws), skew)
        probability += precise_total(if_less(0.0, scale, if_less(t, 0.0, 1.0 - tail, tail), 0.0))
        density += precise_total(if_less(0.0, scale, height * rise / scale, 0.0))
    return probability / n_draws, density / n_draws / width


@kernel
def refine_quantiles(
    quantiles: np.ndarray, levels: np.ndarray, students: Students, knots: np.ndarray, scores: np.ndarray
) -> None:
    """From guesses shaped (row, level), solve for the quantiles of each row's mixture over draws.

    Each draw's score is linear between the `knots`, where it has the values `scores`, shaped (knot, draw). The method
    is Newton's, with bisection whenever a step would leave the bracket found so far.
    """
    for row in range(len(quantiles)):
        for column in range(len(levels)):
            side = 1.0 if levels[column] > 0.5 else -1.0
            wanted = min(levels[column], 1 - levels[column])
            value = quantiles[row, column]
            low = -math.inf
            high = math.inf
            reach = float(students.scales[row, 0])
            for _ in range(_MOST_STEPS):
                probability, density = _mixture_at(value, side, row, students, knots, scores)
                excess = side * (wanted - probability)
                if not abs(excess) > _TOLERANCE * wanted or high - low < _TOLERANCE * students.scales[row, 0]:
                    break
                if excess > 0:
                    high = value
                else:
                    low = value
                value -= min(max(excess / density, -reach), reach)
                reach *= 4
                if not low < value < high and math.isfinite(high - low):
                    value = (low + high) / 2
            quantiles[row, column] = value
