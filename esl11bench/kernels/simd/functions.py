"""Elementary functions of vectors, to about float32's precision. All of them pass NaN on.

The ratios of polynomials are minimax fits of the relative error, which is under 3e-8 before rounding.
A loss waits for each step of `exp` and `log` in turn, so their series are summed in halves (Estrin's scheme).
"""

import math

from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.simd.vectors import Vector, absolute, binary_exponent, fma, if_less, power_of_two, significand

_LOG_2_HIGH = 355 / 512  # few enough bits that its multiples are exact
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
_ROUNDER = 1.5 * 2**23


@helper
def clip(x: Vector, limit: float) -> Vector:
    x = if_less(x, -limit, -limit, x)
    return if_less(limit, x, limit, x)


@helper
def tanh(x: Vector) -> Vector:
    x = clip(x, 8.5)
    s = x * x
    # Written as a constant and a proper fraction, it has two plain additions, for which some cores have spare units.
    above = fma(fma(fma(18.8660366, s, 3769.59393), s, 154138.3158), s, 1202254.658)
    below = fma(fma(fma(s + 410.4056909, s, 31858.83975), s, 572078.076), s, 1223717.888)
    return x * (above / below + 0.01753936149)


@helper
def arctan(x: Vector) -> Vector:
    size = absolute(x)
    t = if_less(1.0, size, 1.0 / size, size)
    s = t * t
    above = fma(fma(0.1385439438, s, 0.9007165384), s, 1.0)
    below = fma(fma(fma(0.01249673433, s, 0.3499219927), s, 1.234048419), s, 1.0)
    angle = t * above / below
    angle = if_less(1.0, size, math.pi / 2 - angle, angle)
    return if_less(x, 0.0, -angle, angle)


@helper
def exp(x: Vector) -> Vector:
    """Constant beyond +-80."""
    x = clip(x, 80.0)
    twos = fma(x, 1 / math.log(2), _ROUNDER) - _ROUNDER
    r = fma(twos, -_LOG_2_LOW, fma(twos, -_LOG_2_HIGH, x))
    s = r * r
    series = fma(fma(fma(1 / 5040, r, 1 / 720), s, fma(1 / 120, r, 1 / 24)), s, fma(1 / 6, r, 0.5))
    return (fma(series, s, r) + 1.0) * power_of_two(twos)


@helper
def log(x: Vector) -> Vector:
    """For x from 1e-37 to 1e37."""
    near_one = significand(x)
    z = (near_one - 1.0) / (near_one + 1.0)
    s = z * z
    series = fma(fma(2 / 9, s, 2 / 7), s * s, fma(2 / 5, s, 2 / 3))
    return fma(series, z * s, fma(z, 2.0, binary_exponent(x) * math.log(2)))


@helper
def sigmoid(x: Vector) -> Vector:
    return fma(tanh(x * 0.5), 0.5, 0.5)
