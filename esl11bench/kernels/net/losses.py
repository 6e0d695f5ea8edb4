"""Summed losses of a block of cases, and their derivatives with respect to the linear outputs."""

from esl11bench.kernels.families import family_loss
from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.tables import BERNOULLI, MULTINOMIAL, SQUARED, SQUARED_SIGMOID, SQUARED_SOFTMAX
from esl11bench.kernels.simd.functions import exp, log, sigmoid
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import (
    Vector,
    absolute,
    fma,
    if_less,
    load,
    load_until,
    maximum,
    precise_total,
    splat,
    store,
)


@helper
def _softmax_loss(
    deltas: Pointer, outputs: Pointer, targets: Pointer, weight: Vector, kind: int, end: int, stride: int
) -> Vector:
    top = load(outputs, 0)
    for i in range(stride, end, stride):
        top = maximum(load(outputs, i), top)
    mass = shortfall = splat(0.0)
    for i in range(0, end, stride):
        gap = load(outputs, i) - top
        odds = exp(gap)
        store(deltas, i, odds)
        mass = mass + odds
        shortfall = fma(-gap, load(targets, i), shortfall)
    share = 1.0 / mass
    if kind == MULTINOMIAL:
        for i in range(0, end, stride):
            store(deltas, i, (load(deltas, i) * share - load(targets, i)) * weight)
        return log(mass) + shortfall
    loss = mean_error = splat(0.0)
    for i in range(0, end, stride):
        probability = load(deltas, i) * share
        error = probability - load(targets, i)
        loss = fma(error, error, loss)
        mean_error = fma(error, probability, mean_error)
    for i in range(0, end, stride):
        probability = load(deltas, i) * share
        store(deltas, i, (probability - load(targets, i) - mean_error) * probability * weight * 2.0)
    return loss


@helper
def _bernoulli_loss(
    deltas: Pointer, outputs: Pointer, targets: Pointer, weight: Vector, end: int, stride: int
) -> Vector:
    loss = splat(0.0)
    for i in range(0, end, stride):
        output = load(outputs, i)
        target = load(targets, i)
        odds = exp(-absolute(output))
        loss = loss + log(odds + 1.0) + output * if_less(output, 0.0, -target, 1.0 - target)
        delta = if_less(output, 0.0, odds, 1.0) / (odds + 1.0) - target
        store(deltas, i, delta * weight)
    return loss


@helper
def _squared_loss(
    deltas: Pointer, outputs: Pointer, targets: Pointer, weight: Vector, kind: int, end: int, stride: int
) -> Vector:
    loss = splat(0.0)
    for i in range(0, end, stride):
        output = load(outputs, i)
        slope = splat(2.0)
        if kind == SQUARED_SIGMOID:
            output = sigmoid(output)
            slope = slope * fma(-output, output, output)
        error = output - load(targets, i)
        loss = fma(error, error, loss)
        store(deltas, i, error * slope * weight)
    return loss


@helper
def loss_backward(
    deltas: Pointer, outputs: Pointer, targets: Pointer, weights: Pointer, constants: Pointer,
    kind: int, n_outputs: int, n_cases: int, stride: int,
) -> float:  # fmt: skip
    """Fill `deltas`, and return the weighted sum of the cases' losses. The matrices are (output or target, case)."""
    summed = 0.0
    end = n_outputs * stride
    for case in range(0, n_cases, LANES):
        weight = load_until(weights, case, n_cases)
        if kind == BERNOULLI:
            loss = _bernoulli_loss(deltas + case, outputs + case, targets + case, weight, end, stride)
        elif kind == MULTINOMIAL or kind == SQUARED_SOFTMAX:  # noqa: SIM109 (a tuple compiles slowly)
            loss = _softmax_loss(deltas + case, outputs + case, targets + case, weight, kind, end, stride)
        elif kind == SQUARED or kind == SQUARED_SIGMOID:  # noqa: SIM109
            loss = _squared_loss(deltas + case, outputs + case, targets + case, weight, kind, end, stride)
        else:
            arguments = deltas + case, outputs + case, targets + case, weight, constants, n_outputs, stride
            loss = family_loss(kind, arguments)
        summed += precise_total(loss * weight)
    return summed
