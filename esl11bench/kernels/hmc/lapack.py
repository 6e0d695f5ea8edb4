"""The LAPACK routines that Numba does not offer, from SciPy's library."""

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from esl11bench.kernels.jit.compiler import Compiled, helper
from esl11bench.kernels.simd.pointers import address

_FLAG = types.CPointer(types.uint8)
_COUNT = types.CPointer(types.int32)
_MATRIX = types.CPointer(types.float64)
# LAPACK sees the transpose of a C array, so our upper triangle is its lower.
_LOWER = np.frombuffer(b"L", np.uint8)
_NOT_UNIT = np.frombuffer(b"N", np.uint8)


def _routine(name: str, *arguments: types.Type) -> Compiled:
    """Linked by name, since machine code that held its address could not be cached."""
    symbol = f"esl11bench_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_lapack", name))
    return types.ExternalFunction(symbol, types.void(*arguments))


_factorise = _routine("dpotrf", _FLAG, _COUNT, _MATRIX, _COUNT, _COUNT)
_invert = _routine("dtrtri", _FLAG, _FLAG, _COUNT, _MATRIX, _COUNT, _COUNT)


@helper
def invert_cholesky_factor(matrix: np.ndarray) -> bool:
    """Overwrite the upper triangle of U'U with the inverse of U. Return whether it was positive definite."""
    counts = np.empty(2, np.int32)  # the size, and LAPACK's status
    counts[0] = len(matrix)
    size = address(counts)
    _factorise(address(_LOWER), size, address(matrix), size, size + 1)
    if counts[1] == 0:
        _invert(address(_LOWER), address(_NOT_UNIT), size, address(matrix), size, size + 1)
    return counts[1] == 0
