"""Steps and whiteners for a trajectory, from the estimate of the energy's curvature that `Curvature` sets up."""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.hmc.lapack import invert_cholesky_factor
from esl11bench.kernels.hmc.leapfrog import Metric
from esl11bench.kernels.hmc.precisions import sums_of_squares
from esl11bench.kernels.hmc.walker import Walker
from esl11bench.kernels.jit.compiler import helper, kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.pointers import address
from esl11bench.kernels.simd.vectors import fma, load_until, square_root, store_until

FEEDS_NOISE = -1  # in place of the layer that a group feeds
_HARMLESS_BIAS_SHARE = 0.4
_LOG_SCALE_CURVATURE = 2.0  # Fisher's information on the log of a Gaussian's deviation
_RIDGE = 1e-7  # of each input's own curvature, so that collinear inputs factorise
_MOST_RISE = 10  # of a measured factor over the present one, as squared gradients have heavy tails


class Geometry(NamedTuple):
    """All that the estimate knows of the net and its inputs."""

    input_squares: np.ndarray  # of each parameter: the sum over cases and uses of the square of what it multiplies
    group_labels: np.ndarray  # of each parameter
    precision_labels: np.ndarray  # of each parameter
    fixed: np.ndarray  # the parameters that do not move
    group_squares: np.ndarray  # of each group: the sum of its input squares
    feeds: np.ndarray  # of each group: a layer
    fan_outs: np.ndarray  # of each layer
    layer_weights: np.ndarray  # of each layer: the group of its weights
    first_biases: int  # a group
    mean_squares: np.ndarray  # of each input to a dense hidden layer; empty if the first layer is another kind
    input_labels: np.ndarray  # of each such input: the precision of its weights
    gram: np.ndarray  # of the inputs and the 1 that a bias multiplies; empty unless they are whitened


@helper
def _sensitivities(geometry: Geometry, precisions: np.ndarray, output_curvature: float) -> np.ndarray:
    """The energy's curvature with respect to a unit that each group feeds."""
    by_layer = np.zeros(len(geometry.fan_outs))
    curvature = output_curvature
    for layer in range(len(by_layer) - 1, -1, -1):
        by_layer[layer] = curvature
        curvature *= geometry.fan_outs[layer] / precisions[geometry.layer_weights[layer]]
    by_group = np.zeros(len(geometry.feeds))
    for group, layer in enumerate(geometry.feeds):
        by_group[group] = _LOG_SCALE_CURVATURE if layer == FEEDS_NOISE else by_layer[layer]
    return by_group


@helper
def _slowing(geometry: Geometry, precisions: np.ndarray) -> float:
    """What to divide every step by.

    Where the first layer's biases outweigh its inputs, its units look alike to all cases, and many weights
    move every output together. No single weight's curvature shows that. The form was fitted to the largest
    eigenvalue of the Hessian along chains.
    """
    if not len(geometry.mean_squares):
        return 1.0
    from_inputs = 0.0
    for i in range(len(geometry.mean_squares)):
        from_inputs += geometry.mean_squares[i] / precisions[geometry.input_labels[i]]
    bias_share = 1 / (1 + from_inputs * precisions[geometry.first_biases])
    return math.sqrt(1 + (bias_share / _HARMLESS_BIAS_SHARE) ** 2)


@helper
def _fill_whiteners(metric: Metric, geometry: Geometry, curvatures: np.ndarray) -> None:
    """Over one unit's weights the curvature is c X'X + diag(precisions) = U'U, and the inverse of U whitens it."""
    gram = geometry.gram
    n_rows = len(gram)
    n_units = metric.unit_bounds[-1]
    hessian = np.empty((n_rows, n_rows))
    for block in range(len(metric.whiteners)):
        unit = metric.unit_bounds[block]
        weighted = trace = 0.0
        for row in range(n_rows):
            weighted += curvatures[geometry.group_labels[row * n_units + unit]] * gram[row, row]
            trace += gram[row, row]
        curvature = weighted / trace
        for row in range(n_rows):
            for column in range(row, n_rows):
                hessian[row, column] = curvature * gram[row, column]
            hessian[row, row] += metric.precisions[row * n_units + unit] + _RIDGE * hessian[row, row]
        is_factorised = invert_cholesky_factor(hessian)
        for row in range(n_rows):
            for column in range(row, n_rows):
                # A NaN makes the trajectory count as divergent.
                metric.whiteners[block, row, column] = hessian[row, column] if is_factorised else math.nan


@kernel
def fill_metric(
    metric: Metric,
    geometry: Geometry,
    precisions: np.ndarray,
    output_curvature: float,
    factors: np.ndarray,
    step_size: float,
) -> None:
    """Give each parameter its prior precision, and a step that suits the energy's curvature along it."""
    step_size /= _slowing(geometry, precisions)
    curvatures = _sensitivities(geometry, precisions, output_curvature)
    for group in range(len(curvatures)):
        curvatures[group] *= factors[group]
    steps = metric.steps
    size = len(steps)
    for i in range(size):
        metric.precisions[i] = precisions[geometry.precision_labels[i]]
        steps[i] = curvatures[geometry.group_labels[i]]
    for i in range(0, size, LANES):
        curvature = load_until(address(steps), i, size)
        precision = load_until(address(metric.precisions), i, size)
        stiffness = fma(load_until(address(geometry.input_squares), i, size), curvature, precision)
        store_until(address(steps), i, size, step_size / square_root(stiffness))
    for i in geometry.fixed:
        steps[i] = 0
    for i in range(len(geometry.gram) * metric.unit_bounds[-1]):
        steps[i] = step_size
    _fill_whiteners(metric, geometry, curvatures)


@helper
def adapt_factors(walker: Walker, gain: float, geometry: Geometry) -> None:
    """Move each group's factor towards that of one draw. A squared gradient averages to the curvature."""
    factors = walker.curvature_factors
    squares = sums_of_squares(walker.particle.gradient, geometry.group_labels, len(factors))
    sensitivities = _sensitivities(geometry, walker.precisions, walker.now.output_curvature)
    for group in range(len(factors)):
        measured = squares[group] / geometry.group_squares[group] / sensitivities[group]
        factors[group] += gain * (min(measured, _MOST_RISE * factors[group]) - factors[group])
