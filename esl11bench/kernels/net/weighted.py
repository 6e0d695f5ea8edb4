"""Dense, locally connected and shared-weight layers on a block of cases."""

from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.frame import is_wide, row_stride
from esl11bench.kernels.net.tables import (
    BIAS_PER_UNIT,
    BIASES_AT,
    DENSE,
    INDEX_AT,
    KIND,
    LOCAL,
    MAPS,
    N_OUT,
    PATCH,
    POSITIONS,
    WEIGHT_STEP,
    WEIGHTS_AT,
)
from esl11bench.kernels.simd.matrices import ADD, add_dots, multiply, transpose
from esl11bench.kernels.simd.packed import multiply_packed
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import load, splat, total

# Costs in multiply-adds: to transpose a vector, to total its lanes, and the overhead of one that runs along units.
_TRANSPOSING = 4
_TOTALLING = 4
_ALONG_UNITS = 0.15


@helper
def weighted_forward(
    out: Pointer, x: Pointer, parameters: Pointer, panels: Pointer,
    layer: Pointer, index: Pointer, width: int, stride: int,
) -> None:  # fmt: skip
    positions = layer[POSITIONS]
    maps = layer[MAPS]
    patch = layer[PATCH]
    if is_wide(layer):
        weights = parameters + layer[WEIGHTS_AT]
        biases = parameters + layer[BIASES_AT]
        multiply_packed(maps, width, patch, out, stride, weights, 1, maps, x, stride, biases, 1, index, panels)
        return
    if layer[BIAS_PER_UNIT]:
        bias_by_position, bias_by_map = 1, positions
    else:
        bias_by_position, bias_by_map = 0, 1
    for p in range(positions):
        multiply(
            maps, width, patch,
            out + p * stride, index, positions * stride,
            parameters + (layer[WEIGHTS_AT] + p * layer[WEIGHT_STEP]), 1, maps,
            x, index + (layer[INDEX_AT] + p * patch), stride,
            parameters + (layer[BIASES_AT] + p * bias_by_position), bias_by_map,
        )  # fmt: skip


@helper
def weighted_backward(
    x_delta: Pointer, delta: Pointer, parameters: Pointer, panels: Pointer,
    layer: Pointer, index: Pointer, width: int, stride: int,
) -> None:  # fmt: skip
    """Patches overlap, so this adds to x_delta; a dense layer overwrites it, and keeps a zero after it."""
    positions = layer[POSITIONS]
    maps = layer[MAPS]
    patch = layer[PATCH]
    zero = x_delta + patch * stride
    if is_wide(layer):
        weights = parameters + layer[WEIGHTS_AT]
        multiply_packed(patch, width, maps, x_delta, stride, weights, maps, 1, delta, stride, zero, 0, index, panels)
        return
    for p in range(positions):
        multiply(
            patch, width, maps,
            x_delta, index + (layer[INDEX_AT] + p * patch), stride,
            parameters + (layer[WEIGHTS_AT] + p * layer[WEIGHT_STEP]), maps, 1,
            delta + p * stride, index, positions * stride,
            zero, 0 if layer[KIND] == DENSE else ADD,
        )  # fmt: skip


@helper
def add_bias_gradient(gradient: Pointer, delta: Pointer, layer: Pointer, width: int, stride: int) -> None:
    sharing = 1 if layer[BIAS_PER_UNIT] else layer[POSITIONS]
    for bias in range(layer[N_OUT] // sharing):
        summed = splat(0.0)
        for row in range(bias * sharing, (bias + 1) * sharing):
            for i in range(row * stride, row * stride + width, LANES):
                summed = summed + load(delta, i)
        gradient[layer[BIASES_AT] + bias] += total(summed)


@helper
def _n_along_units(layer: Pointer, width: int) -> int:
    """How many of a dense layer's units get their gradient from vectors that run along units, and not along cases.

    The first way costs a transpose, and wastes the lanes past the last unit. The second totals each weight's lanes.
    """
    maps = layer[MAPS]
    n_steps = width // LANES
    if not is_wide(layer) and n_steps * (_ALONG_UNITS + _TRANSPOSING / layer[PATCH]) > _TOTALLING:
        return 0
    rest = maps % LANES
    return maps if LANES * n_steps < rest * (n_steps + _TOTALLING) else maps - rest


@helper
def add_weight_gradient(
    gradient: Pointer, x: Pointer, delta: Pointer, scratch: Pointer, panels: Pointer,
    layer: Pointer, index: Pointer, width: int, stride: int,
) -> None:  # fmt: skip
    """A dense layer's biases are one more row of weights, so this adds their gradient too."""
    positions = layer[POSITIONS]
    maps = layer[MAPS]
    patch = layer[PATCH]
    out = gradient + layer[WEIGHTS_AT]
    n_done = 0
    if layer[KIND] == DENSE:
        patch += 1
        n_done = _n_along_units(layer, width)
        step = row_stride(maps)
        transpose(n_done, width, scratch, step, delta, index, stride)
        if is_wide(layer):
            multiply_packed(patch, n_done, width, out, maps, x, stride, 1, scratch, step, out, ADD, index, panels)
        else:
            multiply(patch, n_done, width, out, index, maps, x, stride, 1, scratch, index, step, out, ADD)
    together = 1 if layer[KIND] == LOCAL else positions
    for p in range(0, positions, together):
        add_dots(
            patch, maps - n_done, together, width,
            out + (p * layer[WEIGHT_STEP] + n_done), maps, x, index + (layer[INDEX_AT] + p * patch),
            delta + (p + n_done) * stride, positions * stride, stride,
        )  # fmt: skip
