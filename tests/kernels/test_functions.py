"""The vector functions, against NumPy's in double precision."""

import numpy as np
import pytest
from numba import njit

from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd import functions
from esl11bench.kernels.simd.pointers import address
from esl11bench.kernels.simd.vectors import load_until, store_until

UNIFORM = np.random.default_rng(0).uniform(-1, 1, 100_000)
POINTS = {
    "exp": np.r_[80 * UNIFORM, UNIFORM, 0],
    "log": np.r_[1e37**UNIFORM, 2**UNIFORM, 1 + 1e-5 * UNIFORM, 1, np.sqrt([0.5, 2])],
    "tanh": np.r_[12 * UNIFORM, 1e30**UNIFORM, 0],
}


@pytest.mark.parametrize("name", POINTS)
def test_it_is_right_to_a_few_roundings_and_passes_nan_on(name):
    function = getattr(functions, name)

    @njit
    def apply(out, x):
        for i in range(0, len(x), LANES):
            store_until(address(out), i, len(x), function(load_until(address(x), i, len(x))))

    x = np.r_[POINTS[name], np.nan, -np.nan].astype(np.float32)
    values = np.empty_like(x)
    apply(values, x)
    np.testing.assert_allclose(values, getattr(np, name)(x.astype(float)), rtol=4e-7)
