"""Slice updates of Student noise and of the warp of the targets, given the net's outputs.

The warp is piecewise linear. The logs of its slopes are a basis times its coefficients, and its values at the knots
are then standardised.
"""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.families.student import standard_loss
from esl11bench.kernels.hmc.slicing import slice_sample
from esl11bench.kernels.jit.compiler import helper, kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.pointers import address
from esl11bench.kernels.simd.vectors import fma, if_less, load_until, precise_total, splat, square_root

PRECISION, FREEDOM, SKEW, FIRST_COEFFICIENT = range(4)  # the order of the parameters
START, EXTENT, CENTRE = range(3)  # the rows of `Observations.scores`
_LARGEST_LOG_PRECISION = 60.0


class NoisePrior(NamedTuple):
    """The precision is Gamma, the log of the freedom is uniform, and each other parameter is Student's, cut off."""

    shape: float
    rate: float
    least_variance: float
    least_freedom: float
    most_freedom: float  # infinite for Gaussian noise
    # Of the skew, and then of each of the warp's coefficients:
    scales: np.ndarray
    freedoms: np.ndarray
    limits: np.ndarray


class Knots(NamedTuple):
    widths: np.ndarray  # of the segments between them
    basis: np.ndarray  # (segment, coefficient)
    shares: np.ndarray  # the weight of each knot when the scores are standardised
    exact_weights: np.ndarray  # for each segment, the weight of the cases in it that are observed exactly
    scores: np.ndarray  # a buffer


class Observations(NamedTuple):
    """The cases, as places on the warp: a segment, and a fraction of the way along it.

    The rows of `segments` and `fractions` are the two ends of a case's interval. A third row makes the net's
    centres places on the warp too, so that they move with it.
    """

    segments: np.ndarray
    fractions: np.ndarray
    weights: np.ndarray
    factors: np.ndarray  # a case's squared scale is  its factor / precision + least_variance
    scores: np.ndarray  # (START, EXTENT or CENTRE; case)


Given = tuple[np.ndarray, int, Observations, Knots, NoisePrior]


@helper
def log_peak(freedom: float) -> float:
    """The log of Student's density at zero."""
    if math.isinf(freedom):
        return -math.log(2 * math.pi) / 2
    return math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(math.pi * freedom) / 2


@helper
def _score_at(observed: Observations, row: int, case: int, at_knots: np.ndarray) -> float:
    segment = observed.segments[row, case]
    return at_knots[segment] + observed.fractions[row, case] * (at_knots[segment + 1] - at_knots[segment])


@kernel
def apply_warp(parameters: np.ndarray, observed: Observations, knots: Knots) -> float:
    """Fill the cases' scores. Return the log of the Jacobian, but for a term that does not depend on the warp."""
    at_knots = knots.scores
    n_segments, n_coefficients = knots.basis.shape
    at_knots[0] = 0
    for segment in range(n_segments):
        log_slope = 0.0
        for i in range(n_coefficients):
            log_slope += knots.basis[segment, i] * parameters[FIRST_COEFFICIENT + i]
        at_knots[segment + 1] = at_knots[segment] + knots.widths[segment] * math.exp(log_slope)
    mean = variance = log_jacobian = 0.0
    for knot in range(n_segments + 1):
        mean += knots.shares[knot] * at_knots[knot]
    for knot in range(n_segments + 1):
        variance += knots.shares[knot] * (at_knots[knot] - mean) ** 2
    for knot in range(n_segments + 1):
        at_knots[knot] = (at_knots[knot] - mean) / math.sqrt(variance)
    for segment in range(n_segments):
        log_jacobian += knots.exact_weights[segment] * math.log(at_knots[segment + 1] - at_knots[segment])

    for case in range(len(observed.weights)):
        start = _score_at(observed, START, case, at_knots)
        observed.scores[START, case] = start
        observed.scores[EXTENT, case] = _score_at(observed, EXTENT, case, at_knots) - start
        if len(observed.segments) > CENTRE:
            observed.scores[CENTRE, case] = _score_at(observed, CENTRE, case, at_knots)
    return log_jacobian


@helper
def _log_posterior(value: float, given: Given) -> float:
    """With one coordinate set to `value`, and up to terms that do not depend on it. See `draw_noise`."""
    coordinates, which, observed, knots, prior = given
    coordinates[which] = value
    freedom = math.exp(coordinates[FREEDOM])
    log_precision = coordinates[PRECISION] + 2 / freedom
    if abs(log_precision) > _LARGEST_LOG_PRECISION:
        return -math.inf
    if which == FREEDOM and not prior.least_freedom <= freedom <= prior.most_freedom:
        return -math.inf
    log_density = prior.shape * log_precision - prior.rate * math.exp(log_precision)
    if which >= SKEW:
        if abs(value) > prior.limits[which - SKEW]:
            return -math.inf
        its_freedom = prior.freedoms[which - SKEW]
        log_density -= (its_freedom + 1) / 2 * math.log1p((value / prior.scales[which - SKEW]) ** 2 / its_freedom)
    if which >= FIRST_COEFFICIENT:
        log_density += apply_warp(coordinates, observed, knots)

    n_cases = len(observed.weights)
    scores = address(observed.scores)
    unit = math.exp(-log_precision)
    inverse_freedom = splat(1 / freedom)
    peak = splat(log_peak(freedom))
    for i in range(0, n_cases, LANES):
        scale = square_root(fma(load_until(address(observed.factors), i, n_cases), unit, prior.least_variance))
        error = load_until(scores, i, n_cases) - load_until(scores + CENTRE * n_cases, i, n_cases)
        extent = load_until(scores + EXTENT * n_cases, i, n_cases)
        loss, _, _ = standard_loss(error, extent, scale, inverse_freedom, splat(coordinates[SKEW]), peak)
        weight = load_until(address(observed.weights), i, n_cases)
        log_density -= precise_total(if_less(0.0, weight, loss * weight, 0.0))
    return log_density


@kernel
def draw_noise(
    parameters: np.ndarray, widths: np.ndarray, observed: Observations, knots: Knots, prior: NoisePrior,
    rng: np.random.Generator,
) -> None:  # fmt: skip
    """Update in place each parameter whose slice has a width above zero.

    Heavier tails go with a smaller scale. So the coordinates are log(precision) - 2 / freedom and log(freedom), in
    which the two move together along that ridge.
    """
    apply_warp(parameters, observed, knots)
    parameters[PRECISION] = math.log(parameters[PRECISION]) - 2 / parameters[FREEDOM]
    parameters[FREEDOM] = math.log(parameters[FREEDOM])
    for which in range(len(parameters)):
        if widths[which] > 0:
            given = parameters, which, observed, knots, prior
            parameters[which] = slice_sample(_log_posterior, given, parameters[which], widths[which], rng)
    parameters[FREEDOM] = math.exp(parameters[FREEDOM])
    parameters[PRECISION] = math.exp(parameters[PRECISION] + 2 / parameters[FREEDOM])
