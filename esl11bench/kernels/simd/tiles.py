"""Register tiles: the innermost loops of the matrix routines, generated for each shape."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from esl11bench.kernels.jit.processor import HAS_32_REGISTERS, LANES
from esl11bench.kernels.simd import emit
from esl11bench.kernels.simd.emit import INT64, Builder, Value, advance, look_up
from esl11bench.kernels.simd.vectors import FLOATS, INDICES, primitive

WIDEST = 4 if HAS_32_REGISTERS else 2
# The inputs in a tile of dot products that has four maps, and in one that has one or two.
BROAD_DOT_ROWS = 4 if HAS_32_REGISTERS else 3
NARROW_DOT_ROWS = 6
# Rows by vectors. The sums, a row of b and one value of a must fit the registers.
_HEIGHTS = 1, 2, 4, 5, 6
_SHAPES = [(rows, vectors) for rows in _HEIGHTS for vectors in sorted({1, 2, WIDEST})]
if not HAS_32_REGISTERS:
    _SHAPES += [(1, 3), (2, 3), (4, 3)]
_MOST_VECTORS = max(vectors for _, vectors in _SHAPES)
_DEEP = 48  # a shallower product's operands stay in the cache
_int = types.int64
LINE = 16  # floats in a cache line


def _for_each_case(builder: Builder, selector: Value, values: list[int]) -> Iterator[int]:
    """Emit a switch, with whatever the caller emits for each yielded value as that case."""
    after = builder.append_basic_block()
    switch = builder.switch(selector, after)
    for value in values:
        block = builder.append_basic_block()
        switch.add_case(INT64(value), block)
        builder.position_at_end(block)
        yield value
        builder.branch(after)
    builder.position_at_end(after)


def add_product(builder: Builder, accumulator: Value, x: Value, y: Value) -> None:
    builder.store(emit.fma(builder, x, y, builder.load(accumulator)), accumulator)


class _Product(NamedTuple):
    """The operands of `product_tiles`, most of them as in `matrices.multiply`."""

    rows: Value
    vectors: Value
    n_tiles: Value
    width: Value  # of all that is left of c; only a lone tile may end in a part of a vector
    depth: Value
    c: Value
    c_index: Value
    c_step: Value
    a: Value
    a_row: Value
    a_depth: Value
    b: Value
    b_index: Value
    b_step: Value
    start: Value
    start_step: Value

    def last_column(self, builder: Builder) -> Value:
        return builder.mul(builder.sub(self.vectors, INT64(1)), INT64(LANES))

    def n_last(self, builder: Builder) -> Value:
        """The columns from the first tile's last vector on."""
        return builder.sub(self.width, self.last_column(builder))

    def c_row(self, builder: Builder, row: Value | int) -> Value:
        return advance(builder, self.c, look_up(builder, self.c_index, row), self.c_step)


def begin_sums(
    builder: Builder, start: Value, start_step: Value, sums: list[list[Value]], outputs: list[list[Value]]
) -> None:
    with builder.if_else(builder.icmp_signed("<", start_step, INT64(0))) as (adding, starting):
        with adding:
            for accumulator, output in zip(chain(*sums), chain(*outputs), strict=True):
                builder.store(emit.load(builder, output), accumulator)
        with starting:
            for i, row_sums in enumerate(sums):
                first = emit.splat(builder, builder.load(advance(builder, start, i, start_step)))
                for accumulator in row_sums:
                    builder.store(first, accumulator)


def _add_products(
    builder: Builder,
    product: _Product,
    sums: list[list[Value]],
    a_rows: list[Value],
    b_strip: Value,
    *,
    prefetching: bool,
) -> None:
    """The innermost loop. Unrolled, it would spill its sums."""
    n_rows = len(sums)
    n_vectors = len(sums[0])
    masks: list[Value | None] = [None] * n_vectors
    if n_rows == 1:
        masks[-1] = emit.first_lanes(builder, product.n_last(builder))
    with emit.rolled_loop(builder, product.depth) as step:
        b_row = advance(builder, b_strip, look_up(builder, product.b_index, step), product.b_step)
        b_values = [emit.load(builder, advance(builder, b_row, v * LANES), mask) for v, mask in enumerate(masks)]
        a_column = [advance(builder, row, step, product.a_depth) for row in a_rows]
        if prefetching:  # both are walked with strides that the hardware won't follow
            emit.prefetch(builder, advance(builder, a_column[0], LINE))
            emit.prefetch(builder, advance(builder, b_row, n_vectors * LANES))
        for a_value, row_sums in zip(a_column, sums, strict=True):
            factor = emit.splat(builder, builder.load(a_value))
            for accumulator, b_value in zip(row_sums, b_values, strict=True):
                add_product(builder, accumulator, factor, b_value)


def _product_run(builder: Builder, product: _Product, n_rows: int, n_vectors: int) -> None:
    c_rows = [product.c_row(builder, i) for i in range(n_rows)]
    # Left to itself, LLVM reaches each row of a from the last, by a chain of additions as slow as the arithmetic.
    a_rows = [emit.opaque(builder, advance(builder, product.a, i, product.a_row)) for i in range(n_rows)]
    sums = [[cgutils.alloca_once(builder, emit.VECTOR) for _ in range(n_vectors)] for _ in range(n_rows)]
    with emit.rolled_loop(builder, product.n_tiles if n_vectors == WIDEST else INT64(1)) as tile:
        column = builder.mul(tile, INT64(n_vectors * LANES))
        starts = [advance(builder, c_row, column) for c_row in c_rows]
        outputs = [[advance(builder, start, v * LANES) for v in range(n_vectors)] for start in starts]
        begin_sums(builder, product.start, product.start_step, sums, outputs)
        b_strip = advance(builder, product.b, column)
        if n_rows > 2 and n_vectors == WIDEST:
            with builder.if_else(builder.icmp_signed(">=", product.depth, INT64(_DEEP))) as (deep, shallow):
                with deep:
                    _add_products(builder, product, sums, a_rows, b_strip, prefetching=True)
                with shallow:
                    _add_products(builder, product, sums, a_rows, b_strip, prefetching=False)
        else:
            _add_products(builder, product, sums, a_rows, b_strip, prefetching=n_rows > 2)
        for accumulator, output in zip(chain(*sums), chain(*outputs), strict=True):
            emit.store(builder, output, builder.load(accumulator))


def _with_stand_in(builder: Builder, product: _Product, is_short: Value) -> _Product:
    """If `is_short`, the product with a tile on the stack in place of c."""
    most_rows = max(_HEIGHTS)
    step = _MOST_VECTORS * LANES
    stand_in = cgutils.alloca_once(builder, emit.FLOAT, size=most_rows * step)
    in_order = ir.Constant(ir.ArrayType(emit.INT32, most_rows), list(range(most_rows)))
    index = builder.bitcast(cgutils.global_constant(builder, "rows_in_order", in_order), product.c_index.type)
    return product._replace(
        c=builder.select(is_short, stand_in, product.c),
        c_index=builder.select(is_short, index, product.c_index),
        c_step=builder.select(is_short, INT64(step), product.c_step),
    )


def _copy_tile(builder: Builder, target: _Product, source: _Product, *, exactly: bool) -> None:
    """Of a tile that ends in a part of a vector. Unless `exactly`, zeros fill the rest of that vector."""
    n_last = source.n_last(builder)
    mask = emit.first_lanes(builder, n_last)
    last_column = source.last_column(builder)
    with emit.rolled_loop(builder, source.rows) as row:
        to_row = target.c_row(builder, row)
        from_row = source.c_row(builder, row)
        for column in range(0, (_MOST_VECTORS - 1) * LANES, LANES):
            with builder.if_then(builder.icmp_signed("<", INT64(column), last_column)):
                values = emit.load(builder, advance(builder, from_row, column))
                emit.store(builder, advance(builder, to_row, column), values)
        values = emit.load(builder, advance(builder, from_row, last_column), mask)
        if exactly:
            emit.store_part(builder, advance(builder, to_row, last_column), values, n_last)
        else:
            emit.store(builder, advance(builder, to_row, last_column), values)


@primitive(
    types.void(
        *(_int, _int, _int, _int, _int),
        *(FLOATS, INDICES, _int),
        *(FLOATS, _int, _int),
        *(FLOATS, INDICES, _int),
        *(FLOATS, _int),
    )
)
def product_tiles(builder: Builder, *operands: Value) -> None:
    """A run of tiles of `matrices.multiply`, side by side, of one of the _SHAPES."""
    product = _Product(*operands)
    is_short = builder.icmp_signed("<", product.n_last(builder), INT64(LANES))
    padded = _with_stand_in(builder, product, is_short)
    with builder.if_then(is_short):
        _copy_tile(builder, padded, product, exactly=False)
    shapes = {8 * rows + vectors: (rows, vectors) for rows, vectors in _SHAPES}
    selector = builder.add(builder.mul(product.rows, INT64(8)), product.vectors)
    for code in _for_each_case(builder, selector, list(shapes)):
        _product_run(builder, padded, *shapes[code])
    with builder.if_then(is_short):
        _copy_tile(builder, product, padded, exactly=True)


def _totals(builder: Builder, vectors: list[Value]) -> list[Value]:
    """Vectors whose lanes, read in order, are the totals of the given ones: cheaper than one at a time."""
    # Shuffles within a group of four lanes are the cheap ones, so they come first.
    lanes = range(LANES)
    singles = [[lane // 4 * 4 + lane % 2 * LANES + lane // 2 % 2 + 2 * odd for lane in lanes] for odd in (0, 1)]
    doubles = [[lane // 4 * 4 + lane // 2 % 2 * LANES + lane % 2 + 2 * odd for lane in lanes] for odd in (0, 1)]
    across = [[(lane // 4 * 2 + odd) * 4 + lane % 4 for lane in lanes] for odd in (0, 1)]
    for halves in [singles, doubles, across, across][: LANES.bit_length() - 1]:
        pairs = zip_longest(vectors[::2], vectors[1::2], fillvalue=vectors[-1])
        vectors = [builder.fadd(*(emit.shuffle(builder, x, y, picks) for picks in halves)) for x, y in pairs]
    return vectors


def _add_all_products(builder: Builder, sums: list[list[Value]], rows: list[Value], columns: list[Value]) -> None:
    """Of the vectors at two lists of addresses. Only the shorter list is held in registers."""
    if len(rows) < len(columns):
        sums, rows, columns = [list(column) for column in zip(*sums, strict=True)], columns, rows
    held = [emit.load(builder, column) for column in columns]
    for row_sums, row in zip(sums, rows, strict=True):
        factor = emit.load(builder, row)
        for accumulator, other in zip(row_sums, held, strict=True):
            add_product(builder, accumulator, factor, other)


@primitive(types.void(*(_int, _int, _int, _int), *(FLOATS, _int), *(FLOATS, INDICES, _int), *(FLOATS, _int), _int))
def dot_tile(builder: Builder, *operands: Value) -> None:
    """One tile of `matrices.add_dots`: some inputs by 1, 2 or 4 maps."""
    rows, columns, positions, width, out, out_step, x, index, index_step, delta, map_step, stride = operands
    last_row = builder.sub(rows, INT64(1))
    n_steps = builder.udiv(builder.add(width, INT64(LANES - 1)), INT64(LANES))
    for n_columns in _for_each_case(builder, columns, [1, 2, 4]):
        n_rows = BROAD_DOT_ROWS if n_columns == 4 else NARROW_DOT_ROWS
        sums = [[cgutils.alloca_once_value(builder, emit.ZEROS) for _ in range(n_columns)] for _ in range(n_rows)]
        with emit.rolled_loop(builder, positions) as position:
            patch = advance(builder, index, position, index_step)
            # Rows past the last repeat it, and are not stored.
            units = [look_up(builder, patch, emit.smaller(builder, INT64(k), last_row)) for k in range(n_rows)]
            x_rows = [emit.opaque(builder, advance(builder, x, unit, stride)) for unit in units]
            first_map = advance(builder, delta, position, stride)
            delta_rows = [emit.opaque(builder, advance(builder, first_map, m, map_step)) for m in range(n_columns)]
            with emit.rolled_loop(builder, n_steps) as step:
                inputs = [advance(builder, row, step, INT64(LANES)) for row in x_rows]
                deltas = [advance(builder, row, step, INT64(LANES)) for row in delta_rows]
                _add_all_products(builder, sums, inputs, deltas)
        totals = _totals(builder, [builder.load(accumulator) for accumulator in chain(*sums)])
        for k in range(n_rows):
            with builder.if_then(builder.icmp_signed("<", INT64(k), rows), likely=True):
                which, lane = divmod(k * n_columns, LANES)
                piece = emit.shuffle(builder, totals[which], totals[which], range(lane, lane + n_columns))
                target = advance(builder, out, k, out_step)
                emit.store(builder, target, builder.fadd(emit.load(builder, target, kind=piece.type), piece))


@primitive(types.void(_int, _int, FLOATS, _int, FLOATS, INDICES, _int))
def transpose_tile(builder: Builder, *operands: Value) -> None:
    """One square of `matrices.transpose`."""
    n_rows, n_columns, out, out_step, source, index, source_step = operands
    mask = emit.first_lanes(builder, n_columns)
    last_row = builder.sub(n_rows, INT64(1))
    rows = [look_up(builder, index, emit.smaller(builder, INT64(i), last_row)) for i in range(LANES)]
    square = [emit.load(builder, advance(builder, source, row, source_step), mask) for row in rows]
    half = LANES // 2
    zips = [[lane + side * LANES for lane in range(at, at + half) for side in (0, 1)] for at in (0, half)]
    for _ in range(LANES.bit_length() - 1):
        square = [emit.shuffle(builder, square[i], square[i + half], picks) for i in range(half) for picks in zips]
    for column, values in enumerate(square):
        with builder.if_then(builder.icmp_signed("<", INT64(column), n_columns), likely=True):
            emit.store(builder, advance(builder, out, column, out_step), values)
