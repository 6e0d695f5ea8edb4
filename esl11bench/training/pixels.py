"""What flat rows say of the images that they hold: their shape, their background and their contrast."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from esl11bench.errors import InputError
from esl11bench.pickling import stored
from esl11bench.training.magnitudes import LARGEST_IN_KERNELS, refuse_beyond_float32

MOST_INK = 1e6  # kernels sum its cube in float32
_BLOCK = 1024


def shape_of_images(n_pixels: int, given: tuple[int, int] | None, cure: str = "set image_shape") -> tuple[int, int]:
    """Images are square unless a shape is given."""
    shape = (math.isqrt(n_pixels),) * 2 if given is None else given
    sides = list(shape) if np.iterable(shape) else []
    are_counts = all(isinstance(side, Integral) and side > 0 for side in sides)
    if len(sides) != 2 or not are_counts or math.prod(map(int, sides)) != n_pixels:
        wanted = "square images" if given is None else f"images of {given}"
        raise InputError(f"Rows of {n_pixels} pixels are not {wanted}; {cure}")
    return int(sides[0]), int(sides[1])


def square_side(n_pixels: int) -> int:
    """For estimators that have no `image_shape`."""
    side, _ = shape_of_images(n_pixels, None, "pad or crop them")
    return side


@stored("pixel range")
@dataclass(frozen=True)
class PixelRange:
    """Turns pixels into ink, which is 0 at the least training value and 1 at the greatest."""

    background: float
    contrast: float

    @classmethod
    def of(cls, X: np.ndarray, limit: float = LARGEST_IN_KERNELS) -> Self:
        refuse_beyond_float32(X, "X", "Rescale the pixels.", limit)
        background = float(X.min())
        return cls(background, float(X.max()) - background or 1.0)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Contiguous float32. The background comes off first, since it may dwarf the contrast."""
        ink = np.empty(X.shape, np.float32)
        for first in range(0, len(X), _BLOCK):
            rows = slice(first, first + _BLOCK)
            ink[rows] = (np.subtract(X[rows], self.background, dtype=float) / self.contrast).clip(-MOST_INK, MOST_INK)
        return ink
