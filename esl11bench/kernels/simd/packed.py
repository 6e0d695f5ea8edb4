"""Matrix products too large for the cache, blocked after Goto and van de Geijn (2008).

A block of b is copied into panels that stay in the second-level cache, and each strip of a meets them all in turn.
The sums run in the same order as in `matrices.multiply`, so the results are the same to the bit.
"""

from typing import NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from esl11bench.kernels.jit.compiler import helper, subroutine
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd import emit
from esl11bench.kernels.simd.emit import INT64, Builder, Value, advance
from esl11bench.kernels.simd.matrices import ADD, multiply
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.tiles import LINE, WIDEST, add_product, begin_sums
from esl11bench.kernels.simd.vectors import FLOATS, load, primitive, store

_ROWS = 6  # of a tile
_COLUMNS = WIDEST * LANES
_MOST_DEPTH = 336
_PANEL_FLOATS = _MOST_DEPTH * 256
_LONE_PANEL_DEPTH = 132  # so that it stays in the first-level cache
_STRIP_STEP = 8
PACKING_FLOATS = _PANEL_FLOATS + _MOST_DEPTH * _STRIP_STEP
_int = types.int64


class _Tile(NamedTuple):
    """The operands of `_packed_tile`. While it works, it fetches what later tiles will need."""

    depth: Value
    c: Value
    c_step: Value
    a: Value
    a_row: Value
    a_depth: Value
    panel: Value
    start: Value
    start_step: Value
    next_c: Value
    next_a: Value
    next_a_step: Value


def _add_outer_product(
    builder: Builder, tile: _Tile, sums: list[list[Value]], a_rows: list[Value], step: Value
) -> None:
    b_row = advance(builder, tile.panel, step, INT64(_COLUMNS))
    b_values = [emit.load(builder, advance(builder, b_row, column)) for column in range(0, _COLUMNS, LANES)]
    emit.prefetch(builder, advance(builder, tile.next_a, step, tile.next_a_step), level=2)
    for a_row, row_sums in zip(a_rows, sums, strict=True):
        factor = emit.splat(builder, builder.load(advance(builder, a_row, step, tile.a_depth)))
        for accumulator, b_value in zip(row_sums, b_values, strict=True):
            add_product(builder, accumulator, factor, b_value)


@primitive(types.void(_int, *(FLOATS, _int), *(FLOATS, _int, _int), FLOATS, *(FLOATS, _int), *(FLOATS, FLOATS, _int)))
def _packed_tile(builder: Builder, *operands: Value) -> None:
    tile = _Tile(*operands)
    columns = range(0, _COLUMNS, LANES)
    c_rows = [advance(builder, tile.c, i, tile.c_step) for i in range(_ROWS)]
    outputs = [[advance(builder, c_row, column) for column in columns] for c_row in c_rows]
    a_rows = [emit.opaque(builder, advance(builder, tile.a, i, tile.a_row)) for i in range(_ROWS)]
    sums = [[cgutils.alloca_once(builder, emit.VECTOR) for _ in columns] for _ in range(_ROWS)]
    begin_sums(builder, tile.start, tile.start_step, sums, outputs)
    # The depth is taken in parts, with a row of the next tile fetched before each. A burst of them would stall.
    with emit.rolled_loop(builder, INT64(_ROWS)) as part:
        next_row = advance(builder, tile.next_c, part, tile.c_step)
        for column in range(0, _COLUMNS + 1, LINE):
            emit.prefetch(builder, advance(builder, next_row, column), level=2)
        passed = builder.mul(part, tile.depth)
        first = builder.udiv(passed, INT64(_ROWS))
        end = builder.udiv(builder.add(passed, tile.depth), INT64(_ROWS))
        with emit.rolled_loop(builder, builder.sub(end, first)) as step:
            _add_outer_product(builder, tile, sums, a_rows, builder.add(first, step))
    for row_sums, row_outputs in zip(sums, outputs, strict=True):
        for accumulator, output in zip(row_sums, row_outputs, strict=True):
            emit.store(builder, output, builder.load(accumulator))


@primitive(types.void(FLOATS, FLOATS))
def _copy_column(builder: Builder, out: Value, source: Value) -> None:
    """Of a strip."""
    emit.store(builder, out, emit.load(builder, source, kind=ir.VectorType(emit.FLOAT, _ROWS)))


@helper
def _multiply_block(
    rows: int, width: int, depth: int,
    c: Pointer, c_step: int, a: Pointer, a_row: int, a_depth: int, b: Pointer, b_step: int,
    start: Pointer, start_step: int, panels: Pointer,
) -> None:  # fmt: skip
    """Of whole tiles, with a b that fits the panels."""
    for j in range(depth):
        for column in range(0, width, _COLUMNS):
            for i in range(0, _COLUMNS, LANES):
                store(panels, column * depth + j * _COLUMNS + i, load(b, j * b_step + column + i))
    packed_strip = panels + _PANEL_FLOATS
    is_transposed = a_row == 1  # then each step of the depth is on another cache line, and often another page
    for i in range(0, rows, _ROWS):
        strip = a + i * a_row
        strip_depth = a_depth
        if is_transposed and width > _COLUMNS:
            for j in range(depth):
                _copy_column(packed_strip + j * _STRIP_STEP, strip + j * a_depth)
            strip = packed_strip
            strip_depth = _STRIP_STEP
        for column in range(0, width, _COLUMNS):
            tile = c + (i * c_step + column)
            next_tile = tile + _COLUMNS if column + _COLUMNS < width else c + (i + _ROWS) * c_step
            if not is_transposed:
                next_a, next_a_step = a + (i + _ROWS + column // _COLUMNS % _ROWS) * a_row, 1
            elif column == 0:
                next_a, next_a_step = a + (i + _ROWS + LINE), a_depth
            else:
                next_a, next_a_step = strip, 0
            _packed_tile(
                depth, tile, c_step, strip, a_row, strip_depth, panels + column * depth,
                start + i * start_step, start_step, next_tile, next_a, next_a_step,
            )  # fmt: skip


@subroutine
def multiply_packed(
    rows: int, width: int, depth: int,
    c: Pointer, c_step: int, a: Pointer, a_row: int, a_depth: int, b: Pointer, b_step: int,
    start: Pointer, start_step: int, in_order: Pointer, panels: Pointer,
) -> None:  # fmt: skip
    """`matrices.multiply`, where the index of both b and c is `in_order`. `panels` has PACKING_FLOATS of room."""
    tiled_rows = rows - rows % _ROWS
    tiled_width = width - width % _COLUMNS
    most_depth = _MOST_DEPTH if tiled_width > _COLUMNS else _LONE_PANEL_DEPTH
    n_blocks = (depth + most_depth - 1) // most_depth
    block_depth = (depth + n_blocks - 1) // n_blocks
    block_width = _PANEL_FLOATS // block_depth // _COLUMNS * _COLUMNS
    for column in range(0, tiled_width, block_width):
        for j in range(0, depth, block_depth):
            _multiply_block(
                tiled_rows, min(block_width, tiled_width - column), min(block_depth, depth - j),
                c + column, c_step, a + j * a_depth, a_row, a_depth, b + (j * b_step + column), b_step,
                start, start_step if j == 0 else ADD, panels,
            )  # fmt: skip
    multiply(
        rows - tiled_rows, tiled_width, depth,
        c + tiled_rows * c_step, in_order, c_step, a + tiled_rows * a_row, a_row, a_depth, b, in_order, b_step,
        start + tiled_rows * start_step, start_step,
    )  # fmt: skip
    multiply(
        rows, width - tiled_width, depth,
        c + tiled_width, in_order, c_step, a, a_row, a_depth, b + tiled_width, in_order, b_step,
        start, start_step,
    )  # fmt: skip
