"""Turning blocks of dot products into kernel values, in place."""

import numpy as np

from esl11bench.kernels.jit.compiler import unrolled_kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.functions import exp
from esl11bench.kernels.simd.pointers import address
from esl11bench.kernels.simd.vectors import fma, if_less, load_until, splat, store_until


@unrolled_kernel
def to_polynomial(dots: np.ndarray, constant: float, degree: int) -> None:
    """(dots + constant) ** degree."""
    values = address(dots)
    size = dots.size
    for at in range(0, size, LANES):
        square = load_until(values, at, size) + constant
        power = splat(1.0)
        bits = degree
        while bits:
            if bits & 1:
                power *= square
            square *= square
            bits >>= 1
        store_until(values, at, size, power)


@unrolled_kernel
def to_gaussian(dots: np.ndarray, row_squares: np.ndarray, column_squares: np.ndarray) -> None:
    """exp(-squared distance), given the squared lengths of the rows' points and of the columns'."""
    n_rows, n_columns = dots.shape
    squares = address(column_squares)
    for row in range(n_rows):
        values = address(dots) + row * n_columns
        own_square = row_squares[row]
        for at in range(0, n_columns, LANES):
            both_squares = load_until(squares, at, n_columns) + own_square
            exponent = fma(load_until(values, at, n_columns), 2.0, -both_squares)
            store_until(values, at, n_columns, exp(if_less(0.0, exponent, 0.0, exponent)))
