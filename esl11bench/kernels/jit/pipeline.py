"""Numba's passes over one of our functions, with less to do than usual."""

from collections import Counter

from numba import types
from numba.core import ir
from numba.core.base import BaseContext
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.typing import Signature
from numba.core.untyped_passes import InlineClosureLikes, WithLifting

# These serve `with`, comprehensions and the fusing of arithmetic on whole arrays, which no kernel uses.
_NEEDLESS = WithLifting, InlineClosureLikes, NopythonRewrites
# Expressions that only pass on what they are given, or a part or view of it.
_BORROWING = "getattr", "static_getitem", "build_tuple", "exhaust_iter", "getiter", "iternext", "pair_first"


class _Typing:
    """Numba's typing context, but it remembers a call's signature. Numba tries dozens of them for each `i + 1`."""

    def __init__(self) -> None:
        self._signatures: dict[object, Signature | None] = {}

    def __getattr__(self, name: str) -> object:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(
        self, function: object, arguments: tuple[types.Type, ...], keywords: dict[str, types.Type]
    ) -> Signature | None:
        call = function, tuple(arguments), tuple(dict(keywords).items())
        if self._signatures.get(call) is None:
            self._signatures[call] = cpu_target.typing_context.resolve_function_type(function, arguments, keywords)
        return self._signatures[call]


_typing = _Typing()


class _Lower(Lower):
    """Counts no references to what a function only borrows from its caller, and keeps that off the stack.

    Each use of a tuple of arrays would otherwise copy and count each array in it, which is most of a kernel's IR.
    """

    context: BaseContext

    def _is_counted(self, variable: ir.Var) -> bool:
        return self.context.data_model_manager[self.typeof(variable.name)].contains_nrt_meminfo()

    def _may_own(self, assignment: ir.Assign) -> bool:
        if not isinstance(assignment.value, ir.Expr) or not self._is_counted(assignment.target):
            return False
        if assignment.value.op == "getitem":
            return self._is_counted(assignment.value.index)  # an array of indices makes a copy
        return assignment.value.op not in _BORROWING

    def init(self) -> None:
        super().init()
        self._uncounted = self.context.subtarget(enable_nrt=False)
        assignments = [each for block in self.blocks.values() for each in block.find_insts(ir.Assign)]
        counts = Counter(each.target.name for each in assignments)
        lasting = [each for each in self.blocks[self.firstblk].find_insts(ir.Assign) if counts[each.target.name] == 1]
        self._owns_nothing = not any(map(self._may_own, assignments))
        self._borrowed = {each.target.name for each in lasting if self._owns_nothing or isinstance(each.value, ir.Arg)}
        self._singly_assigned_vars |= self._borrowed

    def delvar(self, name: str) -> None:
        if not self._owns_nothing and name not in self._borrowed:
            super().delvar(name)

    def lower_inst(self, statement: ir.Stmt) -> None:
        counting = self.context
        if self._owns_nothing or (isinstance(statement, ir.Assign) and statement.target.name in self._borrowed):
            self.context = self._uncounted
        super().lower_inst(statement)
        self.context = counting


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "esl11bench_lowering"
    lowering_class = _Lower


class InnerCompiler(Compiler):
    """For a function that only compiled code calls."""

    def define_pipelines(self) -> list[PassManager]:
        self.state.typingctx = _typing
        [manager] = super().define_pipelines()
        kept = [(each, title) for each, title in manager.passes if each not in _NEEDLESS]
        manager.passes = [(_Lowering if each is NativeLowering else each, title) for each, title in kept]
        manager.finalize()
        return [manager]


class EntryCompiler(InnerCompiler):
    """For a function that Python calls too."""

    def define_pipelines(self) -> list[PassManager]:
        # Numba compiles a callee afresh for each set of its callers' options. It has noted ours by now.
        self.state.flags.no_cpython_wrapper = False
        return super().define_pipelines()
