"""The kinds of layer, and the geometry of each."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Literal

import numpy as np

from esl11bench.errors import InputError
from esl11bench.kernels.net.tables import ACTIVATIONS
from esl11bench.pickling import stored

Shape = tuple[int, int, int]  # maps, height, width


def _require_count(layer: object, name: str, least: int = 1) -> None:
    value = getattr(layer, name)
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{type(layer).__name__}: {name} must be a whole number from {least} up, not {value!r}")


def _require_choice(layer: object, name: str, choices: tuple[str, ...]) -> None:
    value = getattr(layer, name)
    if value not in choices:
        raise InputError(f"{type(layer).__name__}: {name} must be one of {', '.join(choices)}, not {value!r}")


@stored("dense")
@dataclass(frozen=True)
class Dense:
    """Every unit sees every input.

    Parameters
    ----------
    units : int
        How many.
    activation : {"tanh", "scaled_tanh", "sigmoid", "relu", "arctan", "gaussian", "identity"}
        `scaled_tanh` is 1.7159 tanh(2a/3) and `gaussian` is exp(-a^2/2). On a network's last layer it
        is not used: the estimator chooses the output function.
    """

    units: int
    activation: str = "tanh"

    def __post_init__(self) -> None:
        _require_count(self, "units")
        _require_choice(self, "activation", ACTIVATIONS)


@dataclass(frozen=True)
class _Patches:
    maps: int
    size: int
    stride: int = 1
    padding: int = 0
    pad_value: float = 0.0
    activation: str = field(default="tanh", kw_only=True)

    def __post_init__(self) -> None:
        for name in "maps", "size", "stride":
            _require_count(self, name)
        _require_count(self, "padding", least=0)
        _require_choice(self, "activation", ACTIVATIONS)
        if not isinstance(self.pad_value, Real) or not math.isfinite(self.pad_value):
            raise InputError(f"{type(self).__name__}: pad_value must be a finite number, not {self.pad_value!r}")


@stored("locally connected")
@dataclass(frozen=True)
class LocallyConnected(_Patches):
    """Each unit has its own weights on a square patch of all the maps below.

    Parameters
    ----------
    maps, size, stride : int
        The number of output maps, the side of a patch, and the distance between patches.
    padding : int
        Pixels added on every side.
    pad_value : float
        Their value. On a first layer, it is on the scale of the inputs after the estimator's scaling.
    activation : str
        As for `Dense`.
    """


@stored("shared weight")
@dataclass(frozen=True)
class SharedWeight(_Patches):
    """A convolution: the units of a map share their weights.

    Parameters
    ----------
    maps, size, stride, padding, pad_value, activation
        As for `LocallyConnected`.
    bias : {"map", "unit"}
        One bias for each map, as is usual now, or for each unit, as in Le Cun's nets of 1989.
    """

    bias: Literal["map", "unit"] = "map"

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_choice(self, "bias", ("map", "unit"))


@dataclass(frozen=True)
class _Pool:
    size: int = 2
    stride: int | None = None

    def __post_init__(self) -> None:
        _require_count(self, "size")
        if self.stride is not None:
            _require_count(self, "stride")


@stored("max pool")
@dataclass(frozen=True)
class MaxPool(_Pool):
    """The largest value in each window of each map.

    Parameters
    ----------
    size : int
        The side of a window.
    stride : int, optional
        The distance between windows; by default, `size`.
    """


@stored("average pool")
@dataclass(frozen=True)
class AveragePool(_Pool):
    """The mean of each window of each map.

    Parameters
    ----------
    size, stride
        As for `MaxPool`.
    """


Layer = Dense | LocallyConnected | SharedWeight | MaxPool | AveragePool


def not_a_layer(value: object) -> InputError:
    return InputError(f"{value!r} is not a known kind of layer")


def _window(layer: _Patches | _Pool) -> tuple[int, int, int]:
    """Its size, stride and padding."""
    if isinstance(layer, _Patches):
        return layer.size, layer.stride, layer.padding
    if isinstance(layer, _Pool):
        return layer.size, layer.stride or layer.size, 0
    raise not_a_layer(layer)


def output_shape(layer: Layer, below: Shape) -> Shape:
    """Sides that are not positive mean that the layer does not fit."""
    if isinstance(layer, Dense):
        return layer.units, 1, 1
    size, stride, padding = _window(layer)
    height, width = ((side + 2 * padding - size) // stride + 1 for side in below[1:])
    maps = below[0] if isinstance(layer, _Pool) else layer.maps
    return maps, height, width


def fan_in(layer: Layer, below: Shape) -> int:
    if isinstance(layer, Dense):
        return math.prod(below)
    if isinstance(layer, _Patches):
        return layer.size**2 * below[0]
    if isinstance(layer, _Pool):
        return layer.size**2
    raise not_a_layer(layer)


def patch_table(layer: _Patches | _Pool, below: Shape) -> np.ndarray:
    """For each position, the inputs that it sees. One past the last input stands for padding."""
    size, stride, padding = _window(layer)
    n_inputs = math.prod(below)
    margins = (0, 0), (padding, padding), (padding, padding)
    numbered = np.pad(np.arange(n_inputs, dtype=np.int32).reshape(below), margins, constant_values=n_inputs)
    windows = np.lib.stride_tricks.sliding_window_view(numbered, (size, size), axis=(1, 2))[:, ::stride, ::stride]
    if isinstance(layer, _Pool):
        return windows.reshape(-1, size * size)
    return windows.transpose(1, 2, 0, 3, 4).reshape(-1, below[0] * size * size)
