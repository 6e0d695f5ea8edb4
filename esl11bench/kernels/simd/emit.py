"""Pieces of LLVM IR from which the vector intrinsics and register tiles are built."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from llvmlite import binding, ir
from numba.core import cgutils

from esl11bench.kernels.jit.processor import LANES

binding.initialize_native_asmparser()  # for `opaque`

Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value

FLOAT = ir.FloatType()
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
VECTOR = ir.VectorType(FLOAT, LANES)
INTEGERS = ir.VectorType(INT32, LANES)
ZEROS = ir.Constant(VECTOR, None)


def integers(value: int) -> Value:
    return ir.Constant(INTEGERS, [value] * LANES)


def call(builder: Builder, name: str, result: ir.Type, arguments: Sequence[Value], flags: Sequence[str] = ()) -> Value:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}")
    return builder.call(function, arguments, fastmath=flags)


def shuffle(builder: Builder, first: Value, second: Value, picks: Sequence[int]) -> Value:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(picks)), list(picks)))


def permute(builder: Builder, vector: Value, lanes: Value) -> Value:
    """A shuffle whose picks are known only when it runs. They count modulo LANES. LLVM makes it one instruction."""
    lanes = builder.and_(lanes, integers(LANES - 1))
    result = ZEROS
    for lane in map(INT32, range(LANES)):
        picked = builder.extract_element(vector, builder.extract_element(lanes, lane))
        result = builder.insert_element(result, picked, lane)
    return result


def splat(builder: Builder, scalar: Value) -> Value:
    seed = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, INT32(0))
    return shuffle(builder, seed, seed, [0] * LANES)


def fma(builder: Builder, x: Value, y: Value, z: Value) -> Value:
    return call(builder, f"fmuladd.v{LANES}f32", VECTOR, [x, y, z])


def first_lanes(builder: Builder, count: Value) -> Value:
    """A mask that is true in the first `count` lanes."""
    lane_numbers = ir.Constant(INTEGERS, list(range(LANES)))
    return builder.icmp_signed("<", lane_numbers, splat(builder, builder.trunc(count, INT32)))


def load(builder: Builder, address: Value, mask: Value | None = None, kind: ir.Type = VECTOR) -> Value:
    """Lanes outside the mask are not read, and come back as zero."""
    address = builder.bitcast(address, kind.as_pointer())
    if mask is None:
        return builder.load(address, align=4)
    return call(builder, f"masked.load.v{LANES}f32.p0", VECTOR, [address, INT32(4), mask, ZEROS])


def store(builder: Builder, address: Value, value: Value, mask: Value | None = None) -> None:
    address = builder.bitcast(address, value.type.as_pointer())
    if mask is None:
        builder.store(value, address, align=4)
    else:
        call(builder, f"masked.store.v{LANES}f32.p0", ir.VoidType(), [value, address, INT32(4), mask])


def prefetch(builder: Builder, pointer: Value, level: int = 1) -> None:
    """Into the cache of that level."""
    to_read, locality, as_data = INT32(0), INT32(4 - level), INT32(1)
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    call(builder, "prefetch.p0", ir.VoidType(), [address, to_read, locality, as_data])


def advance(builder: Builder, pointer: Value, count: Value | int, step: Value | None = None) -> Value:
    """pointer + count * step."""
    offset = INT64(count) if isinstance(count, int) else count
    if step is not None:
        offset = builder.mul(offset, step)
    return builder.gep(pointer, [offset])


def look_up(builder: Builder, table: Value, position: Value) -> Value:
    return builder.sext(builder.load(advance(builder, table, position)), INT64)


def smaller(builder: Builder, x: Value, y: Value) -> Value:
    return builder.select(builder.icmp_signed("<", x, y), x, y)


@contextmanager
def rolled_loop(builder: Builder, count: Value) -> Iterator[Value]:
    """A loop that LLVM may not unroll, which yields its index."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        last_block = builder.block
    module = builder.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    node = ir.MDValue(module, [hint], name=str(len(module.metadata)))
    node.operands = node, hint  # a loop's node begins with itself
    last_block.terminator.set_metadata("llvm.loop", node)


def opaque(builder: Builder, pointer: Value) -> Value:
    """The same pointer, whose origin the optimiser cannot see."""
    return builder.asm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], side_effect=False)


def store_part(builder: Builder, pointer: Value, value: Value, count: Value) -> None:
    """Store the first `count` lanes, from 1 to LANES - 1. Without AVX-512, halves and quarters beat a masked store."""
    if LANES == 16:
        store(builder, pointer, value, first_lanes(builder, count))
        return
    size = LANES // 2
    while size:
        low = shuffle(builder, value, value, range(size))
        high = shuffle(builder, value, value, range(size, 2 * size))
        taken = builder.and_(count, INT64(size))
        is_taken = builder.icmp_signed("!=", taken, INT64(0))
        with builder.if_then(is_taken):
            store(builder, pointer, low)
        pointer = advance(builder, pointer, taken)
        value = builder.select(is_taken, high, low)
        size //= 2


def store_first(builder: Builder, pointer: Value, value: Value, count: Value) -> None:
    """Store the first `count` lanes, for any count. It compiles faster than `store_part`, but masks odd counts."""
    if LANES == 16:
        store(builder, pointer, value, first_lanes(builder, count))
        return
    with builder.if_else(builder.icmp_signed(">=", count, INT64(LANES)), likely=True) as (whole, part):
        with whole:
            store(builder, pointer, value)
        with part:
            is_half = builder.icmp_signed("==", count, INT64(LANES // 2))
            with builder.if_else(is_half) as (half, other):
                with half:
                    store(builder, pointer, shuffle(builder, value, value, range(LANES // 2)))
                with other, builder.if_then(builder.icmp_signed(">", count, INT64(0))):
                    store(builder, pointer, value, first_lanes(builder, count))
