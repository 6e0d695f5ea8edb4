"""Memory that threads share. What a thread wrote before it changed a counter is seen by whoever sees that change."""

import ctypes
import sys

from llvmlite import binding
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from esl11bench.kernels.simd.emit import Builder, Value
from esl11bench.kernels.simd.pointers import Intrinsic
from esl11bench.kernels.simd.vectors import primitive

_COUNTER = types.CPointer(types.int64)

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("esl11bench_yield", ctypes.cast(_yield, ctypes.c_void_p).value)
yield_core = types.ExternalFunction("esl11bench_yield", types.int32())  # to any thread that is waiting for one


@primitive(types.int64(_COUNTER))
def atomic_load(builder: Builder, counter: Value) -> Value:
    return builder.load_atomic(counter, "acquire", 8)


@primitive(types.void(_COUNTER, types.int64))
def atomic_store(builder: Builder, counter: Value, value: Value) -> None:
    builder.store_atomic(value, counter, "release", 8)


@primitive(types.int64(_COUNTER, types.int64))
def fetch_and_add(builder: Builder, counter: Value, amount: Value) -> Value:
    return builder.atomic_rmw("add", counter, amount, "acq_rel")


@intrinsic
def write_record(_: Context, place: types.CPointer, record: types.BaseTuple) -> Intrinsic:
    """Store a tuple of numbers and pointers, in at most 8 bytes for each."""

    def build(context: BaseContext, builder: Builder, signature: Signature, arguments: list[Value]) -> None:
        pointer, value = arguments
        builder.store(value, builder.bitcast(pointer, value.type.as_pointer()))

    return types.void(place, record), build


@intrinsic
def read_record(_: Context, place: types.CPointer, like: types.BaseTuple) -> Intrinsic:
    """What `write_record` stored, which was a tuple of the same type as `like`."""

    def build(context: BaseContext, builder: Builder, signature: Signature, arguments: list[Value]) -> Value:
        pointer, example = arguments
        return builder.load(builder.bitcast(pointer, example.type.as_pointer()))

    return like(place, like), build
