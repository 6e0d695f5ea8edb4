"""Forward and backward passes over one block of cases: the routine that all training shares."""

import numpy as np

from esl11bench.kernels.jit.compiler import helper, subroutine
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.activations import activation_backward, activation_forward
from esl11bench.kernels.net.frame import Frame
from esl11bench.kernels.net.losses import loss_backward
from esl11bench.kernels.net.pool import is_pool, pool_backward, pool_forward
from esl11bench.kernels.net.tables import (
    ACTIVATION,
    DENSE,
    IN_AT,
    KIND,
    N_COLUMNS,
    N_DIRECT,
    N_IN,
    N_OUT,
    OUT_AT,
    QUADS,
)
from esl11bench.kernels.net.weighted import add_bias_gradient, add_weight_gradient, weighted_backward, weighted_forward
from esl11bench.kernels.simd.matrices import fill, padded
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import load, store


@helper
def activated_units(layer: Pointer) -> tuple[int, int]:
    """Where those of a layer's units start that pass through its activation function, and how many they are."""
    return layer[OUT_AT] + layer[N_DIRECT], layer[N_OUT] - layer[N_DIRECT]


@subroutine
def block_forward(frame: Frame, parameters: Pointer, inputs: Pointer, n_cases: int, sparse: bool) -> Pointer:
    """Return the linear outputs. If `sparse`, the caller has put the first layer's sums in place."""
    width = padded(n_cases)
    stride = frame.stride
    x = inputs
    for depth in range(frame.n_layers):
        layer = frame.layers + depth * N_COLUMNS
        out = frame.units + layer[OUT_AT] * stride
        if depth > 0:
            x = frame.units + layer[IN_AT] * stride
            fill(x + layer[N_IN] * stride, width, np.float64(frame.pad_values[depth]))
        if is_pool(layer):
            pool_forward(out, x, layer, frame.index, width, stride)
        elif depth > 0 or not sparse:
            weighted_forward(out, x, parameters, frame.panels, layer, frame.index, width, stride)
        first, count = activated_units(layer)
        at = first * stride
        activation_forward(frame.units + at, frame.slopes + at, layer[ACTIVATION], count, width, stride)

    outputs = frame.units + frame.last_layer[OUT_AT] * stride
    for unit in range(frame.layers[N_DIRECT]):
        for i in range(unit * stride, unit * stride + width, LANES):
            store(outputs, i, load(outputs, i) + load(frame.units, i))
    return outputs


@subroutine
def block_backward(
    frame: Frame, gradient: Pointer, parameters: Pointer, inputs: Pointer, targets: Pointer, weights: Pointer,
    loss_kind: int, n_cases: int, sparse: bool,
) -> float:  # fmt: skip
    """After block_forward, add the gradient of the summed loss and return that loss.

    If `sparse`, the first layer's weights are left to the caller.
    """
    width = padded(n_cases)
    stride = frame.stride
    n_outputs = frame.last_layer[N_OUT]
    outputs = frame.units + frame.last_layer[OUT_AT] * stride
    output_deltas = frame.deltas + frame.last_layer[OUT_AT] * stride
    loss = loss_backward(
        output_deltas, outputs, targets, weights, frame.loss_constants, loss_kind, n_outputs, n_cases, stride
    )
    for unit in range(frame.layers[N_DIRECT]):
        for i in range(unit * stride, unit * stride + width, LANES):
            store(frame.deltas, i, load(output_deltas, i))

    for depth in range(frame.n_layers - 1, -1, -1):
        layer = frame.layers + depth * N_COLUMNS
        first, count = activated_units(layer)
        at = first * stride
        activation_backward(
            frame.deltas + at, frame.units + at, frame.slopes + at, layer[ACTIVATION], count, width, stride
        )
        delta = frame.deltas + layer[OUT_AT] * stride
        x = frame.units + layer[IN_AT] * stride if depth > 0 else inputs
        if not is_pool(layer):
            has_inputs = depth > 0 or not sparse
            if has_inputs:
                add_weight_gradient(gradient, x, delta, frame.scratch, frame.panels, layer, frame.index, width, stride)
            if layer[KIND] != DENSE or not has_inputs:
                add_bias_gradient(gradient, delta, layer, width, stride)
        if depth == 0:
            break

        x_delta = frame.deltas + layer[IN_AT] * stride
        is_overwritten = layer[KIND] == DENSE or (layer[QUADS] and 4 * layer[N_OUT] == layer[N_IN])
        if not is_overwritten:
            for row in range(layer[N_IN]):
                fill(x_delta + row * stride, width, 0.0)
        if is_pool(layer):
            pool_backward(x_delta, delta, x, frame.units + layer[OUT_AT] * stride, layer, frame.index, width, stride)
        else:
            weighted_backward(x_delta, delta, parameters, frame.panels, layer, frame.index, width, stride)
    return loss
