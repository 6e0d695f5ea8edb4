"""The matrix routines from which every layer is made. Rows are reached through index tables."""

from esl11bench.kernels.jit.compiler import helper, subroutine
from esl11bench.kernels.jit.processor import HAS_32_REGISTERS, LANES
from esl11bench.kernels.simd.pointers import Pointer
from esl11bench.kernels.simd.tiles import (
    BROAD_DOT_ROWS,
    NARROW_DOT_ROWS,
    WIDEST,
    dot_tile,
    product_tiles,
    transpose_tile,
)
from esl11bench.kernels.simd.vectors import fma, load, load_until, store, store_until

ADD = -1  # as a start_step: add to what the output holds
_DEPTH_BLOCK = 96  # rows of b that stay in the first-level cache
_RUN_FLOATS = 4096  # of b, under a run of tiles that share their set-up
_LARGE = 200_000  # floats, of an a that the second-level cache cannot hold
_RUN_FLOATS_IF_LARGE = 32_768
_DOT_STEPS = 32  # vectors summed before a tile's totals are taken


@helper
def padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@subroutine
def fill(out: Pointer, count: int, value: float) -> None:
    whole = count - count % LANES
    for i in range(0, whole, LANES):
        store(out, i, value)
    store_until(out, whole, count, value)


@helper
def add_multiple(out: Pointer, source: Pointer, factor: float, count: int) -> None:
    """out[:count] += factor * source[:count]. The last vector overlaps, as masked stores are slow on AMD cores."""
    last = count - LANES
    if last < 0:
        store_until(out, 0, count, fma(load_until(source, 0, count), factor, load_until(out, 0, count)))
        return
    tail = fma(load(source, last), factor, load(out, last))
    for i in range(0, last, LANES):
        store(out, i, fma(load(source, i), factor, load(out, i)))
    store(out, last, tail)


@helper
def _height(rows: int, vectors: int) -> int:
    """Of the next tile, such that the last ones are not too low to hide the multiply-adds' latency."""
    if rows == 1:
        return 1
    if rows < 4:
        return 2
    if rows == 4 or rows == 8 or vectors == 3:
        return 4
    if rows == 9 or rows == 13 or (rows <= 20 and rows % 5 == 0):
        return 5
    return 6


@helper
def _breadth(n_left: int) -> int:
    """Of the next tile, with that many whole vectors left."""
    if n_left >= WIDEST:
        return WIDEST
    return 2 if n_left >= 2 else 1


@subroutine
def multiply(
    rows: int, width: int, depth: int,
    c: Pointer, c_index: Pointer, c_step: int,
    a: Pointer, a_row: int, a_depth: int,
    b: Pointer, b_index: Pointer, b_step: int,
    start: Pointer, start_step: int,
) -> None:  # fmt: skip
    """c[c_index[i], :width] = start[i * start_step] + sum over j of a[i, j] * b[b_index[j], :width].

    Unless `rows` is 1, the rows of b are read to the end of their last vector.
    """
    if rows * max(depth, width) > _LARGE:
        run = _RUN_FLOATS_IF_LARGE // min(depth, 2 * _DEPTH_BLOCK)
    else:
        run = _RUN_FLOATS // max(depth, 1)
    column = 0
    while column < width:
        left = width - column
        vectors = padded(left) // LANES
        if HAS_32_REGISTERS or vectors != 3:
            vectors = _breadth(vectors)
        n_tiles = max(1, min(left, run) // (WIDEST * LANES))
        j = 0
        while j < depth:
            span = depth - j if depth - j < 2 * _DEPTH_BLOCK else _DEPTH_BLOCK
            i = 0
            while i < rows:
                height = _height(rows - i, vectors)
                product_tiles(
                    height, vectors, n_tiles, left, span,
                    c + column, c_index + i, c_step,
                    a + (i * a_row + j * a_depth), a_row, a_depth,
                    b + column, b_index + j, b_step,
                    start + i * start_step, start_step if j == 0 else ADD,
                )  # fmt: skip
                i += height
            j += span
        column += n_tiles * vectors * LANES


@helper
def add_dots(
    patch: int, maps: int, positions: int, width: int,
    out: Pointer, out_step: int, x: Pointer, index: Pointer, delta: Pointer, map_step: int, stride: int,
) -> None:  # fmt: skip
    """out[k, m] += sum over p of x[index[p, k], :width] . delta[m, p, :width], in whole vectors."""
    chunk = 1 + _DOT_STEPS * LANES // (width + 1)
    for p in range(0, positions, chunk):
        span = min(chunk, positions - p)
        m = 0
        while m < maps:
            columns = 4 if maps - m >= 4 else min(maps - m, 2)
            for k in range(0, patch, BROAD_DOT_ROWS if columns == 4 else NARROW_DOT_ROWS):
                dot_tile(
                    patch - k, columns, span, width,
                    out + (k * out_step + m), out_step,
                    x, index + (p * patch + k), patch,
                    delta + (m * map_step + p * stride), map_step, stride,
                )  # fmt: skip
            m += columns


@subroutine
def transpose(
    rows: int, columns: int, out: Pointer, out_step: int, source: Pointer, index: Pointer, source_step: int
) -> None:
    """out[j, i] = source[index[i], j]. The last value of each row of out repeats up to a whole vector."""
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            transpose_tile(
                rows - i, columns - j, out + (j * out_step + i), out_step, source + j, index + i, source_step
            )
