"""The loss of counts with a Poisson distribution."""

from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.simd.functions import exp, log
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import Vector, load, maximum, store


@helper
def loss(
    deltas: Pointer, outputs: Pointer, targets: Pointer, weight: Vector, constants: Pointer, n_outputs: int, stride: int
) -> Vector:
    """Return half the deviance of a vector of cases, and store its weighted derivative in `deltas`.

    The rate is `constants[0]` times the exponential of the output. Unlike the log likelihood, the deviance keeps
    its digits in float32 when counts are large.
    """
    count = load(targets, 0)
    rate = exp(load(outputs, 0)) * constants[0]
    store(deltas, 0, (rate - count) * weight)
    return rate - count - count * log(rate / maximum(count, 1.0))
