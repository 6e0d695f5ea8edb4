"""The memory that one thread's passes through a network use."""

from typing import NamedTuple

import numpy as np

from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.tables import (
    DENSE,
    KIND,
    LARGEST_BLOCK,
    LINE,
    MOST_LOSS_CONSTANTS,
    N_COLUMNS,
    N_IN,
    N_OUT,
    PATCH,
    Tables,
    check_kinds,
)
from esl11bench.kernels.simd.packed import PACKING_FLOATS
from esl11bench.kernels.simd.pointers import Pointer, address
from esl11bench.kernels.team import new_board

_CACHE_FLOATS = 160_000  # a block's units should fit the second-level cache
_WIDE = 192  # a dense layer with as many inputs and units gains by packing
_HEAVY = 1_000_000  # so many weights are fetched from memory for each block, so its units may take as much room


def aligned_zeros(size: int) -> np.ndarray:
    """float32 zeros that start on a cache line."""
    room = np.zeros(size + LINE, np.float32)
    skip = -room.ctypes.data // 4 % LINE
    return room[skip : skip + size]


@helper
def whole_lines(count: int) -> int:
    return (count + LINE - 1) // LINE * LINE


@helper
def row_stride(width: int) -> int:
    """An odd number of cache lines, so that rows do not compete for the same cache sets."""
    n_lines = (width + LINE - 1) // LINE
    return (n_lines | 1) * LINE


@helper
def is_wide(layer: Pointer) -> bool:
    return layer[KIND] == DENSE and layer[PATCH] >= _WIDE and layer[N_OUT] >= _WIDE


def block_size(tables: Tables, n_cases: int, n_inputs: int) -> int:
    """How many cases pass through the network together."""
    room = tables.n_parameters if tables.n_parameters > _HEAVY else _CACHE_FLOATS
    block = LARGEST_BLOCK
    while block > 2 * LANES and block * (n_inputs + 2 * tables.n_unit_rows) > room:
        block //= 2
    return min(block, whole_lines(n_cases))


class Workspace(NamedTuple):
    """Buffers laid out (unit, case), so that a vector holds one unit's value for LANES cases."""

    units: np.ndarray
    deltas: np.ndarray
    slopes: np.ndarray
    scratch: np.ndarray
    panels: np.ndarray  # for the products of wide layers
    loss_constants: np.ndarray  # which a likelihood's loss reads
    block: int
    stride: int
    # For a batch that is cut into parts, which threads may share:
    board: np.ndarray
    part_losses: np.ndarray
    part_gradients: np.ndarray
    least_part: int  # in blocks


def allocate_workspace(tables: Tables, block: int, stride: int, n_scratch: int) -> Workspace:
    check_kinds(tables)
    size = tables.n_unit_rows * stride
    return Workspace(
        units=aligned_zeros(size),
        deltas=aligned_zeros(size),
        slopes=aligned_zeros(size),
        scratch=aligned_zeros(int(n_scratch)),
        panels=aligned_zeros(PACKING_FLOATS if any(map(is_wide, tables.layers)) else 0),
        loss_constants=aligned_zeros(MOST_LOSS_CONSTANTS),
        block=int(block),
        stride=int(stride),
        board=new_board(),
        part_losses=np.zeros(1),
        part_gradients=aligned_zeros(0),
        least_part=1,
    )


def make_workspace(tables: Tables, block: int, extra_scratch: int = 0) -> Workspace:
    """For blocks of cases. The scratch begins with room for a dense layer's deltas, laid out (case, unit)."""
    is_dense = tables.layers[:, KIND] == DENSE
    widest = tables.layers[is_dense, N_OUT].max(initial=0)
    return allocate_workspace(tables, block, row_stride(block), block * row_stride(widest) + extra_scratch)


def n_inputs(tables: Tables) -> int:
    return int(tables.layers[0, N_IN])


class Frame(NamedTuple):
    """Tables and a workspace as bare pointers."""

    layers: Pointer
    last_layer: Pointer
    n_layers: int
    index: Pointer
    pad_values: Pointer
    units: Pointer
    deltas: Pointer
    slopes: Pointer
    scratch: Pointer
    panels: Pointer
    loss_constants: Pointer
    stride: int


@helper
def open_frame(tables: Tables, work: Workspace) -> Frame:
    layers = address(tables.layers)
    n_layers = len(tables.layers)
    return Frame(
        layers, layers + (n_layers - 1) * N_COLUMNS, n_layers, address(tables.patches), address(tables.pad_values),
        address(work.units), address(work.deltas), address(work.slopes), address(work.scratch), address(work.panels),
        address(work.loss_constants), work.stride,
    )  # fmt: skip
