"""The loss of a score with Student noise, which is observed exactly or only within an interval.

The degrees of freedom are given by their inverse, so that zero stands for Gaussian noise. With a skew g, the density
is stretched by 1 + g above its mode and by 1 - g below it (Mudholkar and Hutson 2000).
"""

import math

from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.simd.functions import clip, exp, log
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import Vector, absolute, fma, if_less, load, splat, square_root, store, total

# The entries of `constants`. LOG_PEAK is the log of the density at zero, for a scale of one.
SCALE, INVERSE_FREEDOM, SKEW, LOG_PEAK, LEAST_VARIANCE, LINEAR_FROM = range(6)

# The mode lies this many scales, times the skew, below the net's output. The output then stays near the mean, so that
# the skew can change while the weights do not.
MODE_SHIFT = 1.6
LARGEST_LOG_FACTOR = 30.0  # keeps the noise of wild rows finite
FARTHEST = 1e4  # in scales. No probability that matters lies beyond, and its powers are finite
_NARROW = 0.02  # in scales. The probability of a narrower interval is its width times the density at its middle
_LARGEST_IN_LOG = 1e37
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@helper
def _log1p_ratio(x: Vector) -> Vector:
    """log(1 + x) / x, which is accurate for tiny x because the rounding of 1 + x cancels."""
    rounded = clip(x + 1.0, _LARGEST_IN_LOG)
    return if_less(1.0, rounded, log(rounded) * (1.0 / (rounded - 1.0)), 1.0)  # the division need not wait for the log


@helper
def normal_score(t: Vector, inverse_freedom: Vector) -> tuple[Vector, Vector]:
    """The normal deviate with the same tail probability as Student's t, and its derivative (Hill 1970)."""
    t = clip(t, FARTHEST)
    excess = t * t * inverse_freedom
    shrinkage = fma(inverse_freedom, -0.5, 1.0)
    ratio = _log1p_ratio(excess)
    y = t * t * ratio * shrinkage
    order = inverse_freedom * inverse_freedom / (shrinkage * shrinkage * 48.0)
    below = fma(fma(y * y, 0.8, 100.0), order, 1.0)
    second = fma(fma(fma(y, 0.4, 3.3), y, 24.0), y, 85.5) * order / below
    second_slope = (fma(fma(y, 1.2, 6.6), y, 24.0) - second * y * 1.6) * order / below
    factor = fma(y + 3.0 - second, order, 1.0)
    factor_slope = (1.0 - second_slope) * order
    slope = square_root(shrinkage / ratio) / (excess + 1.0) * fma(y * 2.0, factor_slope, factor)
    return t * square_root(shrinkage * ratio) * factor, slope


@helper
def mills_ratio(z: Vector) -> Vector:
    """The normal tail beyond z >= 0 over the density there. A least-squares fit, with a relative error of 1e-7."""
    u = 3.0 / (z + 3.0)
    x = fma(u, 2.0, -1.0)
    series = fma(
        fma(fma(fma(-0.000102912548, x, -0.000106685745), x, 0.000858714762), x, 0.000780189556), x, -0.00582561187
    )
    series = fma(fma(fma(series, x, -0.00871733181), x, 0.0394916775), x, 0.192186849)
    return fma(fma(series, x, 0.425568483), x, 0.609180647) * u


@helper
def normal_density(z: Vector, reference: Vector) -> Vector:
    """The normal density at z, times exp(reference^2 / 2), which keeps it from vanishing far in a tail."""
    return exp((reference - z) * (reference + z) * 0.5) * _NORMAL_PEAK


@helper
def stretch(t: Vector, skew: Vector) -> Vector:
    """Of the side of the mode on which t lies."""
    return if_less(t, 0.0, 1.0 - skew, skew + 1.0)


@helper
def _interval_loss(start: Vector, end: Vector, inverse_freedom: Vector, skew: Vector) -> tuple[Vector, Vector, Vector]:
    """As `standard_loss`, for the interval between two ends, which may come in either order."""
    z_start, slope_start = normal_score(start / stretch(start, skew), inverse_freedom)
    z_end, slope_end = normal_score(end / stretch(end, skew), inverse_freedom)
    # By symmetry, the interval may be taken to lie mostly above zero.
    side = if_less(z_start + z_end, 0.0, -1.0, 1.0)
    near = if_less(z_start * side, z_end * side, z_start * side, z_end * side)
    far = if_less(z_start * side, z_end * side, z_end * side, z_start * side)
    reference = if_less(near, 0.0, 0.0, near)
    near_tail = normal_density(near, reference) * mills_ratio(absolute(near)) * stretch(near, skew * side)
    far_tail = normal_density(far, reference) * mills_ratio(far) * stretch(far, skew * side)
    mass = if_less(near, 0.0, 1.0 - near_tail, near_tail) - far_tail
    mass = if_less(mass, 1e-30, 1e-30, mass)
    share = if_less(start, end, 1.0, -1.0) / mass
    at_start = normal_density(z_start, reference) * slope_start * share
    at_end = normal_density(z_end, reference) * slope_end * share
    by_log_scale = clip(end, FARTHEST) * at_end - clip(start, FARTHEST) * at_start
    return reference * reference * 0.5 - log(mass), at_end - at_start, by_log_scale


@helper
def standard_loss(
    error: Vector, extent: Vector, scale: Vector, inverse_freedom: Vector, skew: Vector, log_peak: Vector
) -> tuple[Vector, Vector, Vector]:
    """Minus the log of the probability that the noise lies between `error` and `error + extent`.

    Where the extent is zero, it is minus the log density. Also return the derivatives with respect to the centre
    of the noise, in units of its scale, and with respect to the log of that scale.
    """
    start = fma(skew, MODE_SHIFT, error / scale)
    width = extent / scale
    middle = fma(width, 0.5, start)
    side_precision = if_less(middle, 0.0, 1.0 / ((1.0 - skew) * (1.0 - skew)), 1.0 / ((skew + 1.0) * (skew + 1.0)))
    square = middle * middle * side_precision
    influence = (inverse_freedom + 1.0) / fma(square, inverse_freedom, 1.0)
    misfit = (inverse_freedom + 1.0) * 0.5 * square * _log1p_ratio(square * inverse_freedom)
    spread = if_less(0.0, absolute(extent), scale / absolute(extent), scale)
    loss = misfit + log(clip(spread, _LARGEST_IN_LOG)) - log_peak
    by_centre = -influence * (middle * side_precision)
    by_log_scale = 1.0 - influence * square
    is_wide = if_less(_NARROW, absolute(width), 1.0, 0.0)
    if total(is_wide) > 0:
        wide_loss, wide_by_centre, wide_by_log_scale = _interval_loss(start, start + width, inverse_freedom, skew)
        loss = if_less(0.0, is_wide, wide_loss, loss)
        by_centre = if_less(0.0, is_wide, wide_by_centre, by_centre)
        by_log_scale = if_less(0.0, is_wide, wide_by_log_scale, by_log_scale)
    return loss, by_centre, by_log_scale - by_centre * skew * MODE_SHIFT


@helper
def loss(
    deltas: Pointer, outputs: Pointer, targets: Pointer, weight: Vector, constants: Pointer, n_outputs: int, stride: int
) -> Vector:
    """Return minus the log likelihood of a vector of cases, and store its weighted derivatives in `deltas`.

    The two targets are one end of the score's interval, and its signed extent. A second output multiplies the
    noise's scale by its exponential, which goes on as a straight line from LINEAR_FROM.
    """
    free_scale = splat(constants[SCALE])
    growth = splat(1.0)
    if n_outputs == 2:
        log_factor = load(outputs, stride)
        beyond = if_less(log_factor, constants[LINEAR_FROM], 0.0, log_factor - constants[LINEAR_FROM])
        growth = beyond + 1.0
        free_scale = free_scale * exp(clip(log_factor - beyond, LARGEST_LOG_FACTOR)) * growth
    variance = fma(free_scale, free_scale, constants[LEAST_VARIANCE])
    scale = square_root(variance)
    error = load(targets, 0) - load(outputs, 0)
    case_loss, by_centre, by_log_scale = standard_loss(
        error, load(targets, stride), scale,
        splat(constants[INVERSE_FREEDOM]), splat(constants[SKEW]), splat(constants[LOG_PEAK]),
    )  # fmt: skip
    store(deltas, 0, by_centre / scale * weight)
    if n_outputs == 2:
        store(deltas, stride, by_log_scale * free_scale * free_scale / (variance * growth) * weight)
    return case_loss
