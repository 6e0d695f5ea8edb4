"""The compiler's options, decided once."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numba import njit
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from esl11bench.kernels.jit.cache import KernelCache
from esl11bench.kernels.jit.clock import compile_clock
from esl11bench.kernels.jit.progress import compile_progress

Compiled: TypeAlias = Callable[..., Any]  # Numba checks the types, when it compiles

# No fast-math: it would let the compiler assume away the NaNs that signal divergence.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _ProgressListener(event.Listener):
    """Numba calls this around each function that it compiles, and not for one that it loads from the cache."""

    def on_start(self, compilation: event.Event) -> None:
        compile_progress.begin(compilation.data["dispatcher"].py_func)

    def on_end(self, compilation: event.Event) -> None:
        compile_progress.end(compilation.data["dispatcher"].py_func)


event.register("numba:compile", _ProgressListener())


def kernel(function: Compiled) -> Compiled:
    """Compile an entry point that Python calls, and keep its machine code on disk."""
    compile_progress.functions.add(function)
    dispatcher = njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    compile_or_load = dispatcher.compile

    def on_the_clock(signature: object) -> Compiled:
        with global_compiler_lock, compile_clock.running():
            return compile_or_load(signature)

    dispatcher.compile = on_the_clock
    return dispatcher


def helper(function: Compiled) -> Compiled:
    """Compile a function that only kernels call. It is cached as a part of them."""
    compile_progress.functions.add(function)
    return register_jitable(**_OPTIONS, no_cpython_wrapper=True)(function)


def inlined(function: Compiled) -> Compiled:
    """A helper that is compiled only as a part of its caller.

    Each compiled function optimises afresh all that it calls, so a short one around a long one is costly.
    """
    return register_jitable(**_OPTIONS, inline="always")(function)
