"""Slice sampling of one number (Neal 2003). It needs no tuning, and soon crosses a long way."""

import math

import numpy as np

from esl11bench.kernels.jit.compiler import Compiled, helper


@helper
def slice_sample(log_density: Compiled, given: object, start: float, width: float, rng: np.random.Generator) -> float:
    """One update under `log_density(value, given)`, by stepping out and shrinking. `width` may not follow `start`."""
    height = log_density(start, given) - rng.standard_exponential()
    if not math.isfinite(height):
        return start
    low = start - width * rng.random()
    high = low + width
    while log_density(low, given) > height:
        low -= width
    while log_density(high, given) > height:
        high += width
    while True:
        trial = low + (high - low) * rng.random()
        if log_density(trial, given) >= height:
            return trial
        if trial < start:
            low = trial
        else:
            high = trial
