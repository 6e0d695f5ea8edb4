"""The losses of the Bayesian net's likelihoods, beyond those that descent also uses.

Each module here has a function `loss`, like that of `poisson`, and gets a kind of loss by being here.
"""

import math
import pkgutil
from importlib import import_module

from esl11bench.kernels.jit.compiler import Compiled, helper
from esl11bench.kernels.net.tables import LOSSES
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.vectors import Vector, splat

_NAMES = sorted(module.name for module in pkgutil.iter_modules(__path__))
# A kind changes when a module is added, so it is never stored.
KINDS = {name: len(LOSSES) + position for position, name in enumerate(_NAMES)}

Arguments = tuple[Pointer, Pointer, Pointer, Vector, Pointer, int, int]  # of a `loss`


@helper
def _unknown_loss(kind: int, arguments: Arguments) -> Vector:
    return splat(math.nan)  # a kernel cannot raise an error cheaply


def _with_branch(its_kind: int, loss: Compiled, otherwise: Compiled) -> Compiled:
    @helper
    def branch(kind: int, arguments: Arguments) -> Vector:
        return loss(*arguments) if kind == its_kind else otherwise(kind, arguments)

    return branch


# Numba cannot index a list of functions, so the choice is a chain of branches.
family_loss = _unknown_loss
for _name, _kind in KINDS.items():
    family_loss = _with_branch(_kind, import_module(f"{__name__}.{_name}").loss, family_loss)
