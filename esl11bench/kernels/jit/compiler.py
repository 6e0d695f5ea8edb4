"""The compiler's options, decided once."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from numba import njit, types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from esl11bench.kernels.jit.cache import KernelCache
from esl11bench.kernels.jit.clock import compile_clock
from esl11bench.kernels.jit.linking import deferring
from esl11bench.kernels.jit.pipeline import EntryCompiler, InnerCompiler
from esl11bench.kernels.jit.progress import compile_progress

Compiled: TypeAlias = Callable[..., Any]  # Numba checks the types, when it compiles

# No fast-math: it would let the compiler assume away the NaNs that signal divergence.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}


class _ProgressListener(event.Listener):
    """Numba calls this around each function that it compiles, and not for one that it loads from the cache."""

    def on_start(self, compilation: event.Event) -> None:
        compile_progress.begin(compilation.data["dispatcher"].py_func)

    def on_end(self, compilation: event.Event) -> None:
        compile_progress.end(compilation.data["dispatcher"].py_func)


event.register("numba:compile", _ProgressListener())


@contextmanager
def _without_collection() -> Iterator[None]:
    """Numba makes millions of objects that stay alive, and the garbage collector would search them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _cached(function: Compiled, compiler: type[InnerCompiler], *, unrolls_loops: bool = False) -> Compiled:
    compile_progress.functions.add(function)
    name = f"{function.__module__}.{function.__qualname__}"
    dispatcher = njit(**_OPTIONS, pipeline_class=compiler)(function)
    dispatcher._cache = KernelCache(name, dispatcher)
    compile_or_load = dispatcher.compile
    resolve_call = dispatcher.get_call_template

    def on_the_clock(signature: object) -> Compiled:
        with (
            global_compiler_lock,
            compile_clock.running(),
            _without_collection(),
            deferring(unrolls_loops=unrolls_loops),
        ):
            return compile_or_load(signature)

    def without_literals(arguments: tuple[types.Type, ...], keywords: dict[str, types.Type]) -> object:
        """Numba would compile the kernel again for each constant that another kernel passes to it."""
        return resolve_call(tuple(map(types.unliteral, arguments)), keywords)

    dispatcher.compile = on_the_clock
    dispatcher.get_call_template = without_literals
    return dispatcher


def kernel(function: Compiled) -> Compiled:
    """Compile an entry point that Python or another kernel calls, and keep its machine code on disk."""
    return _cached(function, EntryCompiler)


def unrolled_kernel(function: Compiled) -> Compiled:
    """A kernel whose loops LLVM may unroll. That is slower to compile, and explicit vectors gain nothing."""
    return _cached(function, EntryCompiler, unrolls_loops=True)


def subroutine(function: Compiled) -> Compiled:
    """A long function that only kernels call. They share one copy of its machine code, so it is never inlined."""
    return _cached(function, InnerCompiler)


def helper(function: Compiled) -> Compiled:
    """A function that only kernels call. It is compiled and cached as a part of each of them."""
    compile_progress.functions.add(function)
    return register_jitable(**_OPTIONS, pipeline_class=InnerCompiler)(function)
