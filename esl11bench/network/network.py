"""A network: an input shape and a stack of layers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from esl11bench.errors import InputError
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
)
from esl11bench.pickling import stored

MAX_LINKS = 500_000_000


class Counts(NamedTuple):
    links: int
    weights: int
    biases: int


def count(layer: Layer, below: Shape) -> Counts:
    if isinstance(layer, MaxPool | AveragePool):
        return Counts(0, 0, 0)
    patch = fan_in(layer, below)
    units = math.prod(output_shape(layer, below))
    links = units * (patch + 1)
    if isinstance(layer, Dense | LocallyConnected):
        return Counts(links, units * patch, units)
    if isinstance(layer, SharedWeight):
        biases = units if layer.bias == "unit" else layer.maps
        return Counts(links, layer.maps * patch, biases)
    raise not_a_layer(layer)


def _text(shape: Sequence[int]) -> str:
    return str(shape[0]) if tuple(shape[1:]) == (1, 1) else " x ".join(map(str, shape))


def _table(rows: Sequence[Sequence[str]]) -> str:
    """Two columns of text, then two of numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>>", widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


@stored("network")
@dataclass(frozen=True, init=False)
class Network:
    """A feed-forward architecture, without weights.

    Parameters
    ----------
    input_shape : int or tuple of int
        A number of inputs, (height, width), or (maps, height, width). Rows of data are flattened in that order.
    layers : sequence of layers
        The last is the output layer, with a unit for each class or target. Two classes may share one.

    Examples
    --------
    >>> net = Network((16, 16), [SharedWeight(4, 5), MaxPool(2), Dense(10)])
    >>> net.n_weights
    1554
    """

    input_shape: Shape
    layers: tuple[Layer, ...]

    def __init__(self, input_shape: int | Sequence[int], layers: Sequence[Layer]) -> None:
        sides = np.ravel(input_shape).tolist()
        if not 1 <= len(sides) <= 3 or not all(isinstance(side, int) and side > 0 for side in sides):
            raise InputError(f"input_shape must be one to three positive whole numbers, not {input_shape!r}")
        if len(sides) == 1:
            sides = [*sides, 1, 1]
        elif len(sides) == 2:
            sides = [1, *sides]
        object.__setattr__(self, "input_shape", tuple(sides))
        object.__setattr__(self, "layers", tuple(layers))
        self._check()

    def _check(self) -> None:
        below = self.input_shape
        for number, layer in enumerate(self.layers, start=1):
            if not isinstance(layer, Layer):
                raise InputError(f"Layer {number} is {layer!r}, which is not a layer")
            shape = output_shape(layer, below)
            if min(shape) < 1 and not isinstance(layer, Dense):
                raise InputError(
                    f"Layer {number}, {type(layer).__name__}, does not fit: its {layer.size} x {layer.size} "
                    f"window is larger than its {below[1]} x {below[2]} input, padding included"
                )
            below = shape
        if not self.layers or isinstance(self.layers[-1], MaxPool | AveragePool):
            raise InputError("A network must end in a layer with weights, such as Dense(n_classes)")
        if self.n_links > MAX_LINKS:
            raise InputError(f"This network has {self.n_links:,} links; the limit is {MAX_LINKS:,}")

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """(maps, height, width) of the input, then of each layer's output."""
        shapes = [self.input_shape]
        for layer in self.layers:
            shapes.append(output_shape(layer, shapes[-1]))
        return tuple(shapes)

    @property
    def n_inputs(self) -> int:
        """The length of a row of data."""
        return math.prod(self.input_shape)

    @property
    def n_outputs(self) -> int:
        """The units of the last layer."""
        return math.prod(self.shapes[-1])

    @property
    def n_links(self) -> int:
        """Connections as the book counts them: biases and links onto padding included."""
        return sum(counts.links for counts in map(count, self.layers, self.shapes))

    @property
    def n_weights(self) -> int:
        """Free parameters, biases included."""
        return sum(counts.weights + counts.biases for counts in map(count, self.layers, self.shapes))

    def __str__(self) -> str:
        rows = [("Layer", "Output", "Links", "Weights"), ("input", _text(self.input_shape), "", "")]
        for number, (layer, below) in enumerate(zip(self.layers, self.shapes, strict=False), start=1):
            name = type(layer).__name__
            if not isinstance(layer, Dense):
                name += f" {layer.size} x {layer.size}, stride {layer.stride or layer.size}"
            if isinstance(layer, Dense | LocallyConnected | SharedWeight) and number < len(self.layers):
                name += f", {layer.activation}"
            links, weights, biases = count(layer, below)
            rows.append((name, _text(output_shape(layer, below)), f"{links:,}", f"{weights + biases:,}"))
        rows.append(("total", "", f"{self.n_links:,}", f"{self.n_weights:,}"))
        return _table(rows)
