"""Where each layer's parameters and units lie in the kernels' flat arrays."""

import math
from dataclasses import dataclass, replace

import numpy as np

from esl11bench.kernels.net import tables as t
from esl11bench.kernels.net.frame import whole_lines
from esl11bench.network.layers import (
    AveragePool,
    Dense,
    Layer,
    LocallyConnected,
    MaxPool,
    Shape,
    SharedWeight,
    fan_in,
    not_a_layer,
    output_shape,
    patch_table,
)
from esl11bench.network.network import Network, count
from esl11bench.pickling import register

_KINDS = {
    Dense: t.DENSE,
    LocallyConnected: t.LOCAL,
    SharedWeight: t.SHARED,
    MaxPool: t.MAX_POOL,
    AveragePool: t.AVERAGE_POOL,
}


@dataclass(frozen=True)
class Span:
    """The parameters of one layer: weights shaped ([position,] input, map), then biases."""

    weights: slice
    biases: slice
    weight_shape: tuple[int, ...]
    activation: str

    @property
    def fan_in(self) -> int:
        return self.weight_shape[-2]


@dataclass(frozen=True)
class Layout:
    network: Network
    tables: t.Tables
    spans: tuple[Span, ...]  # for the layers that have weights

    @property
    def size(self) -> int:
        return self.tables.n_parameters

    @property
    def n_direct(self) -> int:
        return int(self.tables.layers[0, t.N_DIRECT])

    @property
    def level_weights(self) -> slice:
        """The rows that categories look up, shaped (level, unit of the first layer)."""
        return slice(self.spans[-1].biases.stop, self.size)

    @property
    def n_levels(self) -> int:
        return (self.size - self.level_weights.start) // self.spans[0].weight_shape[-1]

    @property
    def n_decayed(self) -> int:
        """Weight decay applies to this many leading parameters: all but the output biases."""
        return self.spans[-1].biases.start


def _kind(layer: Layer) -> int:
    for layer_class, kind in _KINDS.items():
        if isinstance(layer, layer_class):
            return kind
    raise not_a_layer(layer)


def _describe(row: np.ndarray, layer: Layer, below: Shape, weights_at: int) -> None:
    """Fill in the layer's kind, its sizes and the places of its parameters."""
    shape = output_shape(layer, below)
    counts = count(layer, below)
    row[t.KIND] = _kind(layer)
    row[t.N_IN] = math.prod(below)
    row[t.N_OUT] = math.prod(shape)
    row[t.PATCH] = fan_in(layer, below)
    row[t.WEIGHTS_AT] = weights_at
    row[t.BIASES_AT] = weights_at + counts.weights
    if isinstance(layer, MaxPool | AveragePool):
        row[t.MAPS] = 1  # every unit has a patch of its own
        row[t.QUADS] = layer.size == 2 and layer.stride != 1
    else:
        row[t.MAPS] = shape[0]
        row[t.ACTIVATION] = t.ACTIVATIONS.index(layer.activation)
        row[t.BIAS_PER_UNIT] = counts.biases == row[t.N_OUT]
    row[t.POSITIONS] = row[t.N_OUT] // row[t.MAPS]
    if isinstance(layer, LocallyConnected):
        row[t.WEIGHT_STEP] = row[t.PATCH] * row[t.MAPS]


def _span(row: list[int], n_biases: int) -> Span:
    weight_shape: tuple[int, ...] = row[t.PATCH], row[t.MAPS]
    if row[t.KIND] == t.LOCAL:
        weight_shape = row[t.POSITIONS], *weight_shape
    weights = slice(row[t.WEIGHTS_AT], row[t.BIASES_AT])
    biases = slice(weights.stop, weights.stop + n_biases)
    return Span(weights, biases, weight_shape, t.ACTIVATIONS[row[t.ACTIVATION]])


def _layers_with_direct_units(network: Network, n_direct: int) -> tuple[Layer, ...]:
    first, *later = network.layers
    if not isinstance(first, Dense) or not later:
        raise ValueError("Direct units need a dense hidden layer on the inputs")
    if not 0 < n_direct <= network.n_outputs:
        raise ValueError(f"There cannot be {n_direct} direct units for {network.n_outputs} outputs")
    return replace(first, units=first.units + n_direct), *later


def lay_out(network: Network, n_direct: int = 0, n_levels: int = 0) -> Layout:
    """With `n_direct`, that many more units lead a dense first layer. They are linear, and add to the first outputs.

    With `n_levels`, that layer also has so many rows of weights for the levels of categories.
    """
    layers = _layers_with_direct_units(network, n_direct) if n_direct else network.layers
    shapes = network.shapes
    rows = np.zeros((len(layers), t.N_COLUMNS), np.int64)
    rows[0, t.N_DIRECT] = n_direct
    spans = []
    n_parameters = 0
    n_unit_rows = 0
    for depth, (row, layer) in enumerate(zip(rows, layers, strict=True)):
        _describe(row, layer, shapes[depth], n_parameters)
        if depth == len(layers) - 1:
            row[t.ACTIVATION] = t.IDENTITY
        counts = count(layer, shapes[depth])
        if counts.weights:
            spans.append(_span(row.tolist(), counts.biases))
        n_parameters += counts.weights + counts.biases
        row[t.OUT_AT] = n_unit_rows
        # One more row holds the padding; whole lines let a single case be stored a vector at a time.
        n_unit_rows += whole_lines(row[t.N_DIRECT]) + whole_lines(row[t.N_OUT] - row[t.N_DIRECT] + 1)
    rows[1:, t.IN_AT] = rows[:-1, t.OUT_AT] + rows[:-1, t.N_DIRECT]
    rows[0, t.LEVELS_AT] = n_parameters
    n_parameters += n_levels * rows[0, t.N_OUT]

    index = [t.plain_rows(rows)]
    for row, layer, below in zip(rows, layers, shapes, strict=False):
        if not isinstance(layer, Dense):
            row[t.INDEX_AT] = sum(map(len, index))
            index.append(patch_table(layer, below).ravel())
    pad_values = np.array([getattr(layer, "pad_value", 1) for layer in layers], np.float32)
    tables = t.Tables(rows, np.concatenate(index), pad_values, int(n_parameters), int(n_unit_rows))
    return Layout(network, tables, tuple(spans))


# The tables belong to the kernels of the day, so a pickle keeps only the network.
register(
    "layout",
    Layout,
    lambda layout: {"network": layout.network, "n_direct": layout.n_direct, "n_levels": layout.n_levels},
    lay_out,
)
