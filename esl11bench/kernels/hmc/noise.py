"""Slice updates of the precision and the degrees of freedom of Student noise, given a net's errors."""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.hmc.slicing import slice_sample
from esl11bench.kernels.jit.compiler import helper, kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.functions import clip, log
from esl11bench.kernels.simd.pointers import address
from esl11bench.kernels.simd.vectors import fma, if_less, load_until, precise_total

LARGEST_LOG_SCALE = 30.0  # keeps the noise of wild rows finite
_LARGEST_IN_LOG = 1e37


class Errors(NamedTuple):
    """A case's squared scale is  its factor / precision + least_variance."""

    squares: np.ndarray
    factors: np.ndarray
    case_weights: np.ndarray
    total_weight: float


class NoisePrior(NamedTuple):
    """The precision is Gamma. The log of the freedom is uniform on its range, which for a Gaussian is infinite."""

    shape: float
    rate: float
    least_variance: float
    least_freedom: float
    most_freedom: float


@helper
def log_peak(freedom: float) -> float:
    """The constant of the log density, which the net's loss leaves out."""
    if math.isinf(freedom):
        return -math.log(2 * math.pi) / 2
    return math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(math.pi * freedom) / 2


@helper
def _log_posterior(log_precision: float, given: tuple[Errors, NoisePrior, float]) -> float:
    errors, prior, freedom = given
    if abs(log_precision) > 2 * LARGEST_LOG_SCALE:
        return -math.inf
    n_cases = len(errors.squares)
    variance_unit = math.exp(-log_precision)
    energy = 0.0
    for i in range(0, n_cases, LANES):
        factor = load_until(address(errors.factors), i, n_cases)
        variance = clip(fma(factor, variance_unit, prior.least_variance), _LARGEST_IN_LOG)
        misfit = load_until(address(errors.squares), i, n_cases) / variance
        if math.isfinite(freedom):
            misfit = log(clip(fma(misfit, 1 / freedom, 1.0), _LARGEST_IN_LOG)) * (freedom + 1)
        weight = load_until(address(errors.case_weights), i, n_cases)
        energy += precise_total(if_less(0.0, weight, (misfit + log(variance)) * weight, 0.0))
    log_prior = prior.shape * log_precision - prior.rate * math.exp(log_precision)
    return errors.total_weight * log_peak(freedom) - energy / 2 + log_prior


@helper
def _log_posterior_along_ridge(log_freedom: float, given: tuple[Errors, NoisePrior, float]) -> float:
    errors, prior, ridge = given
    if not math.log(prior.least_freedom) <= log_freedom <= math.log(prior.most_freedom):
        return -math.inf
    freedom = math.exp(log_freedom)
    return _log_posterior(ridge + 2 / freedom, (errors, prior, freedom))


@kernel
def draw_noise(
    precision: float, freedom: float, errors: Errors, prior: NoisePrior, rng: np.random.Generator
) -> tuple[float, float]:
    """The next precision and freedom."""
    freedom = min(freedom, prior.most_freedom)  # a chain starts from a Gaussian
    width = 6 / math.sqrt(errors.total_weight)
    log_precision = slice_sample(_log_posterior, (errors, prior, freedom), math.log(precision), width, rng)
    if math.isfinite(freedom):
        # Heavier tails go with a smaller scale, so the two move together along that ridge.
        ridge = log_precision - 2 / freedom
        given = errors, prior, ridge
        freedom = math.exp(slice_sample(_log_posterior_along_ridge, given, math.log(freedom), min(10 * width, 3), rng))
        log_precision = ridge + 2 / freedom
    return math.exp(log_precision), freedom
