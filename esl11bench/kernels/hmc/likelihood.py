"""What the moves need of a likelihood, which they know by the kind of its loss."""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.hmc.noise import LARGEST_LOG_SCALE, Errors, NoisePrior, draw_noise, log_peak
from esl11bench.kernels.hmc.walker import Walker
from esl11bench.kernels.jit.compiler import helper, inlined, kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.batch import Batch, run_batch
from esl11bench.kernels.net.frame import Workspace
from esl11bench.kernels.net.tables import FREEDOM, LEAST_VARIANCE, LOG_SCALE, SQUARED, STUDENT, Tables
from esl11bench.kernels.simd.functions import clip, exp
from esl11bench.kernels.simd.pointers import address
from esl11bench.kernels.simd.vectors import load_until, store_until

_LOGISTIC_CURVATURE = 0.25


class Observations(NamedTuple):
    """The training targets. Only Student noise reads `targets` and `is_varying`, and writes the buffers."""

    loss_kind: int
    prior: NoisePrior
    is_varying: bool  # whether a second output adds to the log of the noise's scale
    targets: np.ndarray  # of each case
    outputs: np.ndarray  # (case, output)
    errors: Errors


@helper
def loss_scale(observed: Observations, now: np.record) -> float:
    """The energy is this times the loss."""
    return now.noise_precision / 2 if observed.loss_kind == SQUARED else 1.0


@helper
def output_curvature(observed: Observations, now: np.record) -> float:
    """Roughly the energy's second derivative with respect to one case's output."""
    if observed.loss_kind == SQUARED:
        return now.noise_precision
    if observed.loss_kind == STUDENT:
        return 1 / (1 / now.noise_precision + observed.prior.least_variance)
    return _LOGISTIC_CURVATURE


@helper
def log_likelihood(observed: Observations, now: np.record) -> float:
    total_weight = observed.errors.total_weight
    if observed.loss_kind == SQUARED:
        return total_weight / 2 * math.log(now.noise_precision / (2 * math.pi)) - now.noise_precision / 2 * now.loss
    if observed.loss_kind == STUDENT:
        return total_weight * log_peak(now.freedom) - now.loss
    return -now.loss


@helper
def adopt_noise(noise: np.ndarray, precision: float, freedom: float, prior: NoisePrior) -> None:
    """Fill a workspace's `noise`, which the loss reads."""
    noise[LOG_SCALE] = -math.log(precision) / 2
    noise[FREEDOM] = 0 if math.isinf(freedom) else freedom
    noise[LEAST_VARIANCE] = prior.least_variance


@kernel
def measure_errors(observed: Observations) -> None:
    """From the outputs."""
    squares = observed.errors.squares
    factors = observed.errors.factors
    n_cases = len(squares)
    for case in range(n_cases):
        error = observed.outputs[case, 0] - observed.targets[case]
        squares[case] = error * error
        factors[case] = observed.outputs[case, 1] if observed.is_varying else 0
    for case in range(0, n_cases, LANES):
        log_scale = clip(load_until(address(factors), case, n_cases), LARGEST_LOG_SCALE)
        store_until(address(factors), case, n_cases, exp(log_scale * 2.0))


@inlined
def update_noise(
    walker: Walker, observed: Observations, rng: np.random.Generator, tables: Tables, batch: Batch, work: Workspace
) -> None:
    """Draw the likelihood's own parameters, if it has any, given the weights."""
    now = walker.now
    prior = observed.prior
    if observed.loss_kind == SQUARED:
        shape = prior.shape + observed.errors.total_weight / 2
        now.noise_precision = rng.standard_gamma(shape) / (prior.rate + now.loss / 2)
    elif observed.loss_kind == STUDENT:
        particle = walker.particle
        nothing = particle.gradient[:0]
        run_batch(nothing, observed.outputs.ravel(), particle.position, tables, batch, work)
        measure_errors(observed)
        now.noise_precision, now.freedom = draw_noise(now.noise_precision, now.freedom, observed.errors, prior, rng)
        adopt_noise(work.noise, now.noise_precision, now.freedom, prior)
        now.loss = run_batch(particle.gradient, nothing, particle.position, tables, batch, work)
        now.n_gradients += 1
