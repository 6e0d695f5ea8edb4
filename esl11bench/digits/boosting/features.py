"""What a stump may look at: a feature is a short weighted sum of the lines of a table made from the inputs."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.kernels.digits.stumps import Features
from esl11bench.kernels.net.frame import aligned_zeros
from esl11bench.kernels.simd.matrices import padded
from esl11bench.pickling import stored

_BLOCK = 256

# Each is a grid of equal rectangles, whose sums are added with these signs.
HAAR_PATTERNS = ([[-1, 1]], [[-1], [1]], [[-1, 1, -1]], [[-1], [1], [-1]], [[-1, 1], [1, -1]])
_MOST_CORNERS = 9


class Family:
    def _lines(self, X: np.ndarray) -> np.ndarray:
        """Shaped (row, line)."""
        raise NotImplementedError

    def draw(self, count: int, rng: np.random.Generator) -> Features:
        """At most so many features, in random order."""
        raise NotImplementedError

    def table(self, X: np.ndarray) -> np.ndarray:
        """Shaped (line, padded row), so that a feature is computed for many rows at once."""
        n_lines = self._lines(X[:1]).shape[1]
        table = aligned_zeros(n_lines * padded(len(X))).reshape(n_lines, -1)
        for rows in gen_batches(len(X), _BLOCK):
            table[:, rows] = self._lines(X[rows]).T
        return table


@stored("pixel-features")
@dataclass(frozen=True)
class Pixels(Family):
    n_pixels: int

    def _lines(self, X: np.ndarray) -> np.ndarray:
        return X

    def draw(self, count: int, rng: np.random.Generator) -> Features:
        lines = rng.permutation(self.n_pixels)[:count, None]
        return Features(lines, np.ones(lines.shape, np.float32))


def _placements(n_cells: int, size: int) -> np.ndarray:
    """Every way to lay equal cells side by side along an axis, as the positions of their edges."""
    widths = range(1, size // n_cells + 1)
    starts_and_widths = [(start, width) for width in widths for start in range(size - n_cells * width + 1)]
    starts, cell_widths = np.array(starts_and_widths).T
    return starts[:, None] + cell_widths[:, None] * np.arange(n_cells + 1)


@stored("haar-features")
@dataclass(frozen=True)
class Haar(Family):
    """Contrasts of two, three or four rectangles, from the corners of the integral image.

    Each pattern that fits in the image is as likely as another, and so is each of a pattern's places and sizes.
    """

    height: int
    width: int
    background: float  # taken off the pixels, so that the sums lose less to rounding

    def _lines(self, X: np.ndarray) -> np.ndarray:
        integrals = np.zeros((len(X), self.height + 1, self.width + 1))
        integrals[:, 1:, 1:] = X.reshape(-1, self.height, self.width)
        integrals[:, 1:, 1:] -= self.background
        return integrals.cumsum(axis=1).cumsum(axis=2).reshape(len(X), -1)

    def draw(self, count: int, rng: np.random.Generator) -> Features:
        patterns = [np.array(each) for each in HAAR_PATTERNS if len(each) <= self.height and len(each[0]) <= self.width]
        kinds = rng.integers(len(patterns), size=count)
        features = Features(np.zeros((count, _MOST_CORNERS), int), np.zeros((count, _MOST_CORNERS), np.float32))
        for kind, pattern in enumerate(patterns):
            chosen = np.flatnonzero(kinds == kind)
            down = rng.choice(_placements(pattern.shape[0], self.height), len(chosen))
            across = rng.choice(_placements(pattern.shape[1], self.width), len(chosen))
            corners = down[:, :, None] * (self.width + 1) + across[:, None, :]
            # Summing by parts moves the differences from the integral image onto the pattern.
            weights = np.diff(np.diff(np.pad(pattern, 1), axis=0), axis=1).ravel()
            features.lines[chosen, : len(weights)] = corners.reshape(len(chosen), len(weights))
            features.weights[chosen, : len(weights)] = weights
        return features
