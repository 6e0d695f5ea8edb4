"""Kernel functions, on float32 points that have been scaled so that gamma is 1."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.errors import InputError
from esl11bench.kernels.digits.similarity import to_gaussian, to_polynomial
from esl11bench.pickling import stored

_BLOCK = 2048


def squared_lengths(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


class Similarity:
    """A function of two points' dot product and squared lengths."""

    def of_dots(self, dots: np.ndarray, row_squares: np.ndarray, column_squares: np.ndarray) -> np.ndarray:
        """Overwrites `dots`."""
        raise NotImplementedError

    def diagonal(self, squares: np.ndarray) -> np.ndarray:
        """Each point's similarity to itself."""
        raise NotImplementedError

    def with_slopes(self, points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and their derivatives in the dot products."""
        raise NotImplementedError

    def gradient(self, points: np.ndarray, others: np.ndarray, weighted_slopes: np.ndarray) -> np.ndarray:
        """Of a weighted sum of the values, in `points`."""
        return weighted_slopes @ others

    def between(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        return self.of_dots(points @ others.T, squared_lengths(points), squared_lengths(others))

    def expansion(self, points: np.ndarray, vectors: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """At each point, the sums of its similarities to the vectors, weighted by (score, vector) coefficients."""
        sums = np.zeros((len(points), len(coefficients)))
        for start in range(0, len(vectors), _BLOCK):
            some = slice(start, start + _BLOCK)
            weights = coefficients[:, some].T.astype(np.float32)
            for rows in gen_batches(len(points), _BLOCK):
                with np.errstate(over="ignore", invalid="ignore"):
                    sums[rows] += self.between(points[rows], vectors[some]) @ weights
        if not np.isfinite(sums).all():
            raise InputError("X is so far beyond the training rows that the kernel overflows")
        return sums


@stored("gaussian-kernel")
@dataclass(frozen=True)
class Gaussian(Similarity):
    def of_dots(self, dots: np.ndarray, row_squares: np.ndarray, column_squares: np.ndarray) -> np.ndarray:
        to_gaussian(dots, row_squares, column_squares)
        return dots

    def diagonal(self, squares: np.ndarray) -> np.ndarray:
        return np.ones(len(squares))

    def with_slopes(self, points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.between(points, others)
        return values, 2 * values

    def gradient(self, points: np.ndarray, others: np.ndarray, weighted_slopes: np.ndarray) -> np.ndarray:
        return weighted_slopes @ others - weighted_slopes.sum(axis=1, keepdims=True) * points


@stored("polynomial-kernel")
@dataclass(frozen=True)
class Polynomial(Similarity):
    constant: float
    degree: int

    def of_dots(self, dots: np.ndarray, row_squares: np.ndarray, column_squares: np.ndarray) -> np.ndarray:
        to_polynomial(dots, self.constant, self.degree)
        return dots

    def diagonal(self, squares: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (squares.astype(float) + self.constant) ** self.degree

    def with_slopes(self, points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = points @ others.T
        values = slopes + self.constant
        to_polynomial(slopes, self.constant, self.degree - 1)
        values *= slopes
        slopes *= self.degree
        return values, slopes
