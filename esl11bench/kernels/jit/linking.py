"""Optimising each kernel once, as a whole.

Left to itself, Numba optimises every function together with all that it calls, and makes machine code of it. A helper
five calls deep is then compiled six times. Here a helper stays unoptimised IR until a kernel takes it in, and a kernel
calls another kernel's machine code by name.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple

from llvmlite import binding, ir
from numba import config
from numba.core.codegen import Codegen, CodeLibrary, JITCodeLibrary
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target


class Export(NamedTuple):
    """A kernel's machine code for some types of arguments, as any process can name it."""

    kernel: str
    signature: object

    @property
    def symbol(self) -> str:
        return f"{self.kernel}-{hashlib.sha256(str(self.signature).encode()).hexdigest()[:12]}"


_published: set[CodeLibrary] = set()
_exports: dict[str, Export] = {}  # by Numba's name for the function, which differs between processes


def publish(compiled: CompileResult, export: Export) -> None:
    """Let other kernels call this one."""
    name = compiled.fndesc.mangled_name
    _exports[name] = export
    _published.add(compiled.library)
    binding.add_symbol(export.symbol, compiled.library.get_pointer_to_function(name))


class _Library(JITCodeLibrary):
    """A function's IR, which is compiled only if its address is asked for.

    Attributes
    ----------
    called : list of Export
        The kernels that must be loaded before this one.
    """

    unrolls_loops = False

    def __init__(self, codegen: Codegen, name: str) -> None:
        super().__init__(codegen, name)
        self.called: list[Export] = []
        self._environments: dict[str, object] = {}

    @property
    def codegen(self) -> object:
        # Numba writes each function's environment into its machine code, so that has to wait too.
        return self._codegen if self._finalized else SimpleNamespace(set_env=self._environments.__setitem__)

    def add_linking_library(self, library: CodeLibrary) -> None:
        self._linking_libraries.append(library)

    def add_ir_module(self, module: ir.Module) -> None:
        if module.name == "wrapper":  # it unpacks Python's arguments: long code that optimising cannot speed up
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.update(["noinline", "optnone"])
        super().add_ir_module(module)

    def get_pointer_to_function(self, name: str) -> int:
        if self._finalized or name in self._functions(defined=True):
            return super().get_pointer_to_function(name)
        return 0

    def _functions(self, *, defined: bool) -> dict[str, binding.ValueRef]:
        return {each.name: each for each in self._final_module.functions if each.is_declaration != defined}

    def _take_in(self, library: CodeLibrary, seen: set[CodeLibrary]) -> Iterator[CodeLibrary]:
        """Link in the IR of all that it calls, once each, and yield the libraries that are compiled already."""
        for callee in library._linking_libraries:
            if callee in seen:
                continue
            seen.add(callee)
            if isinstance(callee, _Library) and not callee._finalized:
                self._final_module.link_in(callee._final_module, preserve=True)
                yield from self._take_in(callee, seen)
            else:
                yield callee

    def finalize(self) -> None:
        own = self._functions(defined=True)
        self._linking_libraries = [each for each in self._take_in(self, set()) if each not in _published]
        for name, function in self._functions(defined=True).items():
            if name not in own:
                function.linkage = "internal"
        for name, function in self._functions(defined=False).items():
            if name in _exports:
                self.called.append(_exports[name])
                function.name = _exports[name].symbol
        super().finalize()
        for name, environment in self._environments.items():
            self._codegen.set_env(name, environment)

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=int(config.OPT))
        options.loop_vectorization = bool(config.LOOP_VECTORIZE)
        options.slp_vectorization = False
        options.loop_unrolling = self.unrolls_loops
        builder = binding.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _UnrolledLibrary(_Library):
    unrolls_loops = True


@contextmanager
def deferring(*, unrolls_loops: bool) -> Iterator[None]:
    """Whatever Numba compiles meanwhile waits for a kernel, its own `min` or `np.zeros` too. Hold its lock."""
    cpu_target.target_context.refresh()  # the first time, this compiles Numba's runtime
    codegen = cpu_target.target_context.codegen()
    usual = codegen._library_class
    codegen._library_class = _UnrolledLibrary if unrolls_loops else _Library
    try:
        yield
    finally:
        codegen._library_class = usual
