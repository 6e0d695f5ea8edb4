"""Dense layers and Adam on BLAS, for the losses that the kernels do not have."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from esl11bench.kernels.sgd import ADAM_FLOOR, SQUARE_MEMORY
from esl11bench.pickling import stored

_MOMENTUM = 0.9


@stored("affine")
class Affine(NamedTuple):
    """A layer's parameters, or a gradient with respect to them."""

    weights: np.ndarray  # (input, unit)
    biases: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weights + self.biases


def affine_gradient(inputs: np.ndarray, deltas: np.ndarray) -> Affine:
    return Affine(inputs.T @ deltas, deltas.sum(axis=0))


def sigmoid(sums: np.ndarray) -> np.ndarray:
    """NumPy's tanh uses vectors, and SciPy's expit does not."""
    return 0.5 + 0.5 * np.tanh(0.5 * sums)


class Adam:
    """Changes the layers in place, at a rate that falls to zero along a cosine."""

    def __init__(self, layers: Sequence[Affine], rate: float, n_steps: int) -> None:
        self._arrays = [array for layer in layers for array in layer]
        self._means = [np.zeros_like(array) for array in self._arrays]
        self._squares = [np.zeros_like(array) for array in self._arrays]
        self._rate = rate
        self._n_steps = n_steps
        self._n_taken = 0

    def step(self, gradients: Sequence[Affine]) -> None:
        rate = self._rate * math.cos(math.pi / 2 * self._n_taken / self._n_steps) ** 2
        self._n_taken += 1
        rate *= math.sqrt(1 - SQUARE_MEMORY**self._n_taken) / (1 - _MOMENTUM**self._n_taken)
        slopes = [array for gradient in gradients for array in gradient]
        for array, slope, mean, square in zip(self._arrays, slopes, self._means, self._squares, strict=True):
            mean += (1 - _MOMENTUM) * (slope - mean)
            square += (1 - SQUARE_MEMORY) * (slope * slope - square)
            array -= rate * mean / (np.sqrt(square) + ADAM_FLOOR)
