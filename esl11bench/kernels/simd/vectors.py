"""An explicit vector of LANES float32 values for Numba. A scalar operand is spread over the lanes."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typeconv import Conversion
from numba.core.typing import Context, Signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd import emit
from esl11bench.kernels.simd.emit import Builder, Value, integers

# A vector exists only in compiled code, and an emitter is called without its builder, so mypy can follow neither.
Vector: TypeAlias = Any
Emitter: TypeAlias = Callable[..., Vector]

_ROOT_HALF_BITS = 0x3F3504F3  # of sqrt(1/2), as a float32


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")

    def can_convert_from(self, context: Context, other: types.Type) -> Conversion | None:
        return Conversion.unsafe if isinstance(other, types.Float) else None


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, emit.VECTOR)


@lower_cast(types.Float, _VectorType)
def _spread(context: BaseContext, builder: Builder, source: types.Type, target: types.Type, value: Value) -> Value:
    return emit.splat(builder, context.cast(builder, value, source, types.float32))


_vector = _VectorType()
FLOATS = types.CPointer(types.float32)
INDICES = types.CPointer(types.int32)


def primitive(signature: Signature, overloads: Callable[..., object] | None = None) -> Callable[[Emitter], Emitter]:
    """Let kernels call an emitter of IR, written as f(builder, *operands), as f(*operands).

    The IR is emitted in place, so Numba compiles no function for it. With `overloads`, the emitter
    serves that operator wherever an operand is a vector.
    """

    def declare(emitter: Emitter) -> Emitter:
        name = overloads or emitter

        class Template(AbstractTemplate):
            key = name

            def generic(self, operands: tuple[types.Type, ...], keywords: object) -> Signature | None:
                if len(operands) != len(signature.args):
                    return None
                if overloads and _vector not in operands:
                    return None
                return signature

        def lower(context: BaseContext, builder: Builder, _: Signature, operands: list[Value]) -> Value:
            result = emitter(builder, *operands)
            return context.get_dummy_value() if result is None else result

        infer_global(name, types.Function(Template))
        lower_builtin(name, *signature.args)(lower)
        return emitter

    return declare


_unary = _vector(_vector)
_binary = _vector(_vector, _vector)
for _operators, _instruction in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv,), ir.IRBuilder.fdiv),
):
    for _operator in _operators:
        primitive(_binary, _operator)(_instruction)
primitive(_unary, operator.neg)(ir.IRBuilder.fneg)


@primitive(_unary)
def splat(builder: Builder, scalar: Value) -> Value:
    return scalar  # Numba has spread it on the way in


@primitive(_vector(FLOATS, types.int64))
def load(builder: Builder, pointer: Value, offset: Value) -> Value:
    return emit.load(builder, emit.advance(builder, pointer, offset))


@primitive(types.void(FLOATS, types.int64, _vector))
def store(builder: Builder, pointer: Value, offset: Value, value: Value) -> None:
    emit.store(builder, emit.advance(builder, pointer, offset), value)


@primitive(types.void(FLOATS, types.int64))
def prefetch(builder: Builder, pointer: Value, offset: Value) -> None:
    emit.prefetch(builder, emit.advance(builder, pointer, offset))


@primitive(_vector(FLOATS, types.int64, types.int64))
def load_until(builder: Builder, pointer: Value, offset: Value, end: Value) -> Value:
    """Like load, with zeros in place of the values from `end` on."""
    mask = emit.first_lanes(builder, builder.sub(end, offset))
    return emit.load(builder, emit.advance(builder, pointer, offset), mask)


@primitive(types.void(FLOATS, types.int64, types.int64, _vector))
def store_until(builder: Builder, pointer: Value, offset: Value, end: Value, value: Value) -> None:
    emit.store_first(builder, emit.advance(builder, pointer, offset), value, builder.sub(end, offset))


@primitive(types.void(FLOATS, types.int64, types.int64, _vector))
def store_part(builder: Builder, pointer: Value, offset: Value, end: Value, value: Value) -> None:
    """A quicker store_until, for fewer values than a whole vector."""
    emit.store_part(builder, emit.advance(builder, pointer, offset), value, builder.sub(end, offset))


@primitive(_vector(_vector, _vector, _vector))
def fma(builder: Builder, x: Value, y: Value, z: Value) -> Value:
    return emit.fma(builder, x, y, z)


@primitive(_vector(_vector, _vector, _vector, _vector))
def if_less(builder: Builder, x: Value, y: Value, then: Value, otherwise: Value) -> Value:
    """`then` in the lanes where x < y, which never holds for a NaN."""
    return builder.select(builder.fcmp_ordered("<", x, y), then, otherwise)


@primitive(_vector(_vector, INDICES, _vector))
def permute(builder: Builder, x: Value, picks: Value, otherwise: Value) -> Value:
    """The lanes of x that LANES bytes at `picks` name; `otherwise` where a byte is negative."""
    lanes = builder.sext(emit.load(builder, picks, kind=ir.VectorType(ir.IntType(8), LANES)), emit.INTEGERS)
    return builder.select(builder.icmp_signed("<", lanes, integers(0)), otherwise, emit.permute(builder, x, lanes))


@primitive(_binary)
def maximum(builder: Builder, x: Value, y: Value) -> Value:
    """The larger of x and y, or NaN if either is."""
    takes_x = builder.or_(builder.fcmp_ordered(">", x, y), builder.fcmp_unordered("uno", x, x))
    return builder.select(takes_x, x, y)


@primitive(_unary)
def absolute(builder: Builder, x: Value) -> Value:
    return emit.call(builder, f"fabs.v{LANES}f32", emit.VECTOR, [x])


@primitive(_unary)
def square_root(builder: Builder, x: Value) -> Value:
    return emit.call(builder, f"sqrt.v{LANES}f32", emit.VECTOR, [x])


@primitive(types.float32(_vector))
def total(builder: Builder, x: Value) -> Value:
    return emit.call(builder, f"vector.reduce.fadd.v{LANES}f32", emit.FLOAT, [emit.FLOAT(-0.0), x], ["reassoc"])


@primitive(types.float64(_vector))
def precise_total(builder: Builder, x: Value) -> Value:
    double = ir.DoubleType()
    widened = builder.fpext(x, ir.VectorType(double, LANES))
    return emit.call(builder, f"vector.reduce.fadd.v{LANES}f64", double, [double(-0.0), widened], ["reassoc"])


@primitive(_unary)
def power_of_two(builder: Builder, exponent: Value) -> Value:
    """2 ** exponent, for whole numbers from -126 to 127."""
    # Adding 2**23 leaves the biased exponent in the low bits, and is defined for NaN, unlike a conversion.
    shifted = builder.fadd(exponent, ir.Constant(emit.VECTOR, [2.0**23 + 127] * LANES))
    return builder.bitcast(builder.shl(builder.bitcast(shifted, emit.INTEGERS), integers(23)), emit.VECTOR)


def _nearest_exponent(builder: Builder, x: Value) -> Value:
    return builder.ashr(builder.sub(builder.bitcast(x, emit.INTEGERS), integers(_ROOT_HALF_BITS)), integers(23))


@primitive(_unary)
def binary_exponent(builder: Builder, x: Value) -> Value:
    """round(log2(x)), for positive x."""
    return builder.sitofp(_nearest_exponent(builder, x), emit.VECTOR)


@primitive(_unary)
def significand(builder: Builder, x: Value) -> Value:
    """x / 2 ** binary_exponent(x). It is found by a product, which passes NaN on."""
    biased = builder.sub(integers(127), _nearest_exponent(builder, x))
    return builder.fmul(x, builder.bitcast(builder.shl(biased, integers(23)), emit.VECTOR))
