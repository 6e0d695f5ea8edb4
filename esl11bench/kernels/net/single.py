"""Backprop for one case, as online learning needs it. Vectors run along units or positions instead of cases.

Every place and size is read from the tables that blocks of cases use, as `single_plan` extends them.
"""

from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.activations import activation_backward, activation_forward
from esl11bench.kernels.net.backprop import activated_units
from esl11bench.kernels.net.frame import Frame, whole_lines
from esl11bench.kernels.net.losses import loss_backward
from esl11bench.kernels.net.patches import gather, scatter
from esl11bench.kernels.net.pool import is_pool
from esl11bench.kernels.net.tables import (
    ACTIVATION,
    BIAS_PER_UNIT,
    BIASES_AT,
    DENSE,
    GATHER_AT,
    IN_AT,
    INDEX_AT,
    KIND,
    LOCAL,
    MAPS,
    MAX_POOL,
    N_COLUMNS,
    N_DIRECT,
    N_IN,
    N_OUT,
    OUT_AT,
    PATCH,
    POSITIONS,
    SCATTER_AT,
    SCRATCH_AT,
    SHARED,
    WEIGHTS_AT,
)
from esl11bench.kernels.simd.matrices import ADD, add_dots, multiply
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import fma, load, load_until, splat, store, store_part, total


@helper
def _copy(out: Pointer, source: Pointer, count: int) -> None:
    """Zeros follow to the end of the vector, since a masked store would stall the next load."""
    for i in range(0, count, LANES):
        store(out, i, load_until(source, i, count))


@helper
def _add(out: Pointer, source: Pointer, count: int) -> None:
    whole = count - count % LANES
    for i in range(0, whole, LANES):
        store(out, i, load(out, i) + load(source, i))
    if whole < count:
        store_part(out, whole, count, load_until(out, whole, count) + load(source, whole))


@helper
def _dense_forward(out: Pointer, x: Pointer, w: Pointer, layer: Pointer, index: Pointer) -> None:
    n_inputs = layer[N_IN]
    n_units = layer[N_OUT]
    if n_units > LANES:
        multiply(1, n_units, n_inputs, out, index, 0, x, 0, 1, w, index, n_units, w, ADD)
        return
    a = load(out, 0)
    b = c = d = splat(0.0)  # four chains, so that none waits for the last sum
    for k in range(0, n_inputs - 3, 4):
        a = fma(splat(x[k]), load_until(w + k * n_units, 0, n_units), a)
        b = fma(splat(x[k + 1]), load_until(w + (k + 1) * n_units, 0, n_units), b)
        c = fma(splat(x[k + 2]), load_until(w + (k + 2) * n_units, 0, n_units), c)
        d = fma(splat(x[k + 3]), load_until(w + (k + 3) * n_units, 0, n_units), d)
    for k in range(n_inputs - n_inputs % 4, n_inputs):
        a = fma(splat(x[k]), load_until(w + k * n_units, 0, n_units), a)
    store(out, 0, (a + b) + (c + d))


@helper
def _dense_backward(
    g: Pointer, x_delta: Pointer, delta: Pointer, x: Pointer, w: Pointer, scratch: Pointer,
    layer: Pointer, propagate: bool,
) -> None:  # fmt: skip
    n_inputs = layer[N_IN]
    n_units = layer[N_OUT]
    whole = (n_units - 1) // LANES * LANES  # the units before the last vector
    last_deltas = load_until(delta, whole, n_units)
    if propagate:
        for k in range(n_inputs):
            summed = splat(0.0)
            for m in range(0, whole, LANES):
                summed = fma(load(w + k * n_units, m), load(delta, m), summed)
            x_delta[k] = total(fma(load_until(w + k * n_units, whole, n_units), last_deltas, summed))
    if n_units <= LANES:
        # Rows shorter than a vector overlap, so adding in place would stall each load on the last store.
        for k in range(n_inputs):
            store(scratch, k * n_units, last_deltas * splat(x[k]))
        _add(g, scratch, n_inputs * n_units)
        return
    for k in range(n_inputs):
        row = g + k * n_units
        value = splat(x[k])
        last = fma(value, last_deltas, load_until(row, whole, n_units))
        for m in range(0, whole, LANES):
            store(row, m, fma(value, load(delta, m), load(row, m)))
        if n_units % LANES:
            store_part(row, whole, n_units, last)
        else:
            store(row, whole, last)


@helper
def _local_forward(out: Pointer, x: Pointer, w: Pointer, layer: Pointer, index: Pointer) -> None:
    positions = layer[POSITIONS]
    maps = layer[MAPS]
    patch = layer[PATCH]
    sources = index + layer[INDEX_AT]
    for m in range(maps):
        for p in range(positions):
            summed = out[m * positions + p]
            for link in range(p * patch, (p + 1) * patch):
                summed += x[sources[link]] * w[link * maps + m]
            out[m * positions + p] = summed


@helper
def _local_backward(
    g: Pointer, x_delta: Pointer, delta: Pointer, x: Pointer, w: Pointer,
    layer: Pointer, index: Pointer, propagate: bool,
) -> None:  # fmt: skip
    positions = layer[POSITIONS]
    maps = layer[MAPS]
    patch = layer[PATCH]
    sources = index + layer[INDEX_AT]
    for m in range(maps):
        for p in range(positions):
            error = delta[m * positions + p]
            for link in range(p * patch, (p + 1) * patch):
                g[link * maps + m] += error * x[sources[link]]
                if propagate:
                    x_delta[sources[link]] += error * w[link * maps + m]


@helper
def _shared_forward(
    out: Pointer, x: Pointer, w: Pointer, biases: Pointer, patches: Pointer, layer: Pointer, index: Pointer
) -> None:
    positions = layer[POSITIONS]
    maps = layer[MAPS]
    patch = layer[PATCH]
    step = whole_lines(positions)
    gather(patches, patch * step, x, index + layer[GATHER_AT], x[layer[N_IN]])
    bias_step = ADD if layer[BIAS_PER_UNIT] else 1
    multiply(maps, positions, patch, out, index, positions, w, 1, maps, patches, index, step, biases, bias_step)


@helper
def _shared_backward(
    g: Pointer, x_delta: Pointer, delta: Pointer, w: Pointer, patches: Pointer,
    layer: Pointer, index: Pointer, propagate: bool,
) -> None:  # fmt: skip
    positions = layer[POSITIONS]
    maps = layer[MAPS]
    patch = layer[PATCH]
    step = whole_lines(positions)
    patch_deltas = patches + patch * step
    spaced_deltas = patches + 2 * patch * step
    for m in range(maps):
        _copy(spaced_deltas + m * step, delta + m * positions, positions)
    add_dots(patch, maps, 1, step, g, maps, patches, index, spaced_deltas, step, step)
    if propagate:
        zero = x_delta  # cleared by the caller
        multiply(patch, step, maps, patch_deltas, index, step, w, maps, 1, spaced_deltas, index, step, zero, 0)
        scatter(x_delta, layer[N_IN], patch_deltas, index + layer[SCATTER_AT])


@helper
def _pool_forward(out: Pointer, x: Pointer, layer: Pointer, index: Pointer) -> None:
    patch = layer[PATCH]
    is_max = layer[KIND] == MAX_POOL
    for p in range(layer[POSITIONS]):
        sources = index + (layer[INDEX_AT] + p * patch)
        pooled = x[sources[0]]
        for k in range(1, patch):
            value = x[sources[k]]
            if not is_max:
                pooled += value
            elif value > pooled or value != value:
                pooled = value
        out[p] = pooled if is_max else pooled / patch


@helper
def _pool_backward(x_delta: Pointer, delta: Pointer, x: Pointer, out: Pointer, layer: Pointer, index: Pointer) -> None:
    patch = layer[PATCH]
    is_max = layer[KIND] == MAX_POOL
    for p in range(layer[POSITIONS]):
        sources = index + (layer[INDEX_AT] + p * patch)
        for k in range(patch):
            if not is_max:
                x_delta[sources[k]] += delta[p] / patch
            elif x[sources[k]] == out[p]:
                x_delta[sources[k]] += delta[p]
                break


@helper
def _add_bias_gradient(out: Pointer, delta: Pointer, layer: Pointer) -> None:
    if layer[BIAS_PER_UNIT]:
        _add(out, delta, layer[N_OUT])
        return
    for m in range(layer[MAPS]):
        for p in range(layer[POSITIONS]):
            out[m] += delta[m * layer[POSITIONS] + p]


@helper
def _forward(frame: Frame, parameters: Pointer, inputs: Pointer) -> None:
    for depth in range(frame.n_layers):
        layer = frame.layers + depth * N_COLUMNS
        x = frame.units + layer[IN_AT] if depth > 0 else inputs
        x[layer[N_IN]] = frame.pad_values[depth]
        out = frame.units + layer[OUT_AT]
        w = parameters + layer[WEIGHTS_AT]
        biases = parameters + layer[BIASES_AT]
        if layer[BIAS_PER_UNIT]:
            _copy(out, biases, layer[N_OUT])
        if layer[KIND] == DENSE:
            _dense_forward(out, x, w, layer, frame.index)
        elif layer[KIND] == LOCAL:
            _local_forward(out, x, w, layer, frame.index)
        elif layer[KIND] == SHARED:
            _shared_forward(out, x, w, biases, frame.scratch + layer[SCRATCH_AT], layer, frame.index)
        elif is_pool(layer):
            _pool_forward(out, x, layer, frame.index)
        at, count = activated_units(layer)
        activation_forward(frame.units + at, frame.slopes + at, layer[ACTIVATION], 1, count, 0)
    for unit in range(frame.layers[N_DIRECT]):
        frame.units[frame.last_layer[OUT_AT] + unit] += frame.units[unit]


@helper
def _loss(frame: Frame, targets: Pointer, loss_kind: int) -> float:
    """Also sets the outputs' deltas. The loss wants a vector for each output; only its first lane is used."""
    n_outputs = frame.last_layer[N_OUT]
    at = frame.last_layer[OUT_AT]
    spread_deltas = frame.scratch
    spread_outputs = frame.scratch + n_outputs * LANES
    spread_targets = frame.scratch + 2 * n_outputs * LANES
    for k in range(n_outputs):
        store(spread_outputs, k * LANES, splat(frame.units[at + k]))
    for k in range(n_outputs + 1):
        store(spread_targets, k * LANES, splat(targets[k]))
    weights = spread_targets + n_outputs * LANES
    loss = loss_backward(
        spread_deltas, spread_outputs, spread_targets, weights, frame.loss_constants, loss_kind, n_outputs, 1, LANES
    )
    for k in range(n_outputs):
        frame.deltas[at + k] = spread_deltas[k * LANES]
    for unit in range(frame.layers[N_DIRECT]):
        frame.deltas[unit] = spread_deltas[unit * LANES]
    return loss


@helper
def _backward(frame: Frame, gradient: Pointer, parameters: Pointer, inputs: Pointer) -> None:
    for depth in range(frame.n_layers - 1, -1, -1):
        layer = frame.layers + depth * N_COLUMNS
        at, count = activated_units(layer)
        activation_backward(frame.deltas + at, frame.units + at, frame.slopes + at, layer[ACTIVATION], 1, count, 0)
        propagate = depth > 0
        x = frame.units + layer[IN_AT] if propagate else inputs
        x_delta = frame.deltas + layer[IN_AT]
        delta = frame.deltas + layer[OUT_AT]
        if propagate:
            for i in range(0, layer[N_IN], LANES):
                store(x_delta, i, 0.0)
        if is_pool(layer):
            if propagate:
                _pool_backward(x_delta, delta, x, frame.units + layer[OUT_AT], layer, frame.index)
            continue

        _add_bias_gradient(gradient + layer[BIASES_AT], delta, layer)
        w = parameters + layer[WEIGHTS_AT]
        g = gradient + layer[WEIGHTS_AT]
        scratch = frame.scratch + layer[SCRATCH_AT]
        if layer[KIND] == DENSE:
            _dense_backward(g, x_delta, delta, x, w, scratch, layer, propagate)
        elif layer[KIND] == LOCAL:
            _local_backward(g, x_delta, delta, x, w, layer, frame.index, propagate)
        elif layer[KIND] == SHARED:
            _shared_backward(g, x_delta, delta, w, scratch, layer, frame.index, propagate)


@helper
def single_gradient(
    frame: Frame, gradient: Pointer, parameters: Pointer, inputs: Pointer, targets: Pointer, loss_kind: int
) -> float:
    """Add one case's gradient and return its loss. `inputs` ends in the padding, `targets` in the weight."""
    _forward(frame, parameters, inputs)
    loss = _loss(frame, targets, loss_kind)
    _backward(frame, gradient, parameters, inputs)
    return loss
