"""Gibbs updates of a hierarchical prior's precisions. G(a, m) is a Gamma with shape a/2 and mean m."""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.hmc.slicing import slice_sample
from esl11bench.kernels.jit.compiler import helper, kernel


class Hierarchy(NamedTuple):
    """A `Prior` as arrays. The precisions are those of the groups, and then those of the split groups' inputs."""

    widths_squared: np.ndarray  # of each group
    least_precisions: np.ndarray  # of each group
    input_bounds: np.ndarray  # where each group's inputs start among the precisions, and where the last one's end
    shapes: np.ndarray  # of each precision
    counts: np.ndarray  # how many parameters have each precision
    owners: np.ndarray  # the group of each precision
    group_labels: np.ndarray  # of each parameter
    precision_labels: np.ndarray  # of each parameter


@helper
def _gamma_given(rng: np.random.Generator, shape: float, width_squared: float, count: float, squares: float) -> float:
    """Draw a precision that is G(shape, 1/W^2) a priori, given `count` values with that sum of squares."""
    return 2 * rng.standard_gamma((shape + count) / 2) / (shape * width_squared + squares)


@helper
def sums_of_squares(values: np.ndarray, labels: np.ndarray, n_labels: int) -> np.ndarray:
    sums = np.zeros(n_labels)
    label = labels[0]
    run = 0.0  # of neighbours with one label, which are summed in a register
    for i in range(len(labels)):
        if labels[i] != label:
            sums[label] += run
            label = labels[i]
            run = 0.0
        run += values[i] * values[i]
    sums[label] += run
    return sums


@helper
def _log_density_given_inputs(log_precision: float, given: tuple[float, float, float]) -> float:
    """A split group's precision t is the mean of its inputs' precisions, not their rate.

    So given them it is not Gamma but generalised inverse Gaussian, with density t^(order - 1) exp(-(a t + b / t) / 2).
    """
    order, a, b = given
    return order * log_precision - (a * math.exp(log_precision) + b * math.exp(-log_precision)) / 2


@kernel
def draw_precisions(precisions: np.ndarray, parameters: np.ndarray, prior: Hierarchy, rng: np.random.Generator) -> None:
    """In place, given the parameters."""
    squares = sums_of_squares(parameters, prior.precision_labels, len(precisions))
    for group in range(len(prior.widths_squared)):
        shape = prior.shapes[group]
        width_squared = prior.widths_squared[group]
        first = prior.input_bounds[group]
        last = prior.input_bounds[group + 1]
        if first == last:
            drawn = _gamma_given(rng, shape, width_squared, prior.counts[group], squares[group])
        else:
            order = shape / 2
            from_inputs = 0.0
            for i in range(first, last):
                precisions[i] = _gamma_given(rng, prior.shapes[i], 1 / precisions[group], prior.counts[i], squares[i])
                order -= prior.shapes[i] / 2
                from_inputs += prior.shapes[i] * precisions[i]
            given = order, shape * width_squared, from_inputs
            drawn = math.exp(slice_sample(_log_density_given_inputs, given, math.log(precisions[group]), 1.0, rng))
        # That was a proposal which is right but for the cut-off, so Metropolis refuses only those beyond it.
        if drawn >= prior.least_precisions[group]:
            precisions[group] = drawn
