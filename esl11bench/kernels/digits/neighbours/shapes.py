"""Matching two shapes: pair their points by shape context, warp the first towards the second, and repeat."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from esl11bench.kernels.digits.neighbours.assignment import Assignment, assign
from esl11bench.kernels.digits.neighbours.contexts import CONTEXT_ROWS, fill_contexts, fill_pairing_costs
from esl11bench.kernels.digits.neighbours.outlines import COSINE, SINE, X, Y, brightness, outline
from esl11bench.kernels.digits.neighbours.thin_plate import Spline, fit_spline, spline_on
from esl11bench.kernels.jit.compiler import helper, unrolled_kernel
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.frame import aligned_zeros, whole_lines
from esl11bench.kernels.simd.matrices import fill
from esl11bench.kernels.simd.pointers import Pointer, address
from esl11bench.kernels.simd.vectors import load, square_root, store

_POINTS_PER_DUMMY = 4
_DUMMY_COST = 0.25
_FIRST_STIFFNESS = 1000.0  # the first warp is as good as affine
_STIFFNESS = 1.0
_WINDOW_REACH = 2  # samples on each side of a point
_WINDOW_DEVIATION = 1.25  # samples
_SAMPLES_PER_SIDE = 35  # of the image


class _Query(NamedTuple):
    image: np.ndarray
    outline: np.ndarray
    window: np.ndarray  # (sample, x or y or weight)
    patches: np.ndarray  # (point, sample): the image's brightness


class _Scratch(NamedTuple):
    warped: np.ndarray  # the query's outline
    contexts: np.ndarray  # (query or prototype, bin, point)
    inliers: np.ndarray  # (query or prototype, point)
    occupied: np.ndarray  # int32
    costs: np.ndarray  # (query's point, prototype's point or dummy)


@helper
def _pair_points(assignment: Assignment, scratch: _Scratch, target: Pointer) -> None:
    """Points that go with dummies are outliers, and the next contexts leave them out."""
    n_points, step = scratch.costs.shape
    n_dummies = n_points // _POINTS_PER_DUMMY
    length = scratch.inliers.shape[1]
    warped = address(scratch.warped)
    contexts = address(scratch.contexts)
    target_contexts = contexts + CONTEXT_ROWS * length
    inliers = address(scratch.inliers)
    fill_contexts(contexts, warped, inliers, n_points, length)
    fill_contexts(target_contexts, target, inliers + length, n_points, length)
    for i in range(n_points):
        costs = address(scratch.costs) + i * step
        occupied = address(scratch.occupied)
        fill_pairing_costs(costs, i, contexts, warped, target_contexts, target, occupied, n_points, length)
        fill(costs + n_points, n_dummies, _DUMMY_COST)
    # The query's own dummies cost the same with any column, so they need no rows: they take what is left.
    assign(assignment, address(scratch.costs), n_points, n_points + n_dummies)
    for i in range(n_points):
        inliers[i] = 1.0 if assignment.column_of[i] < n_points else 0.0
        inliers[length + i] = 1.0 if assignment.row_of[i] >= 0 else 0.0


@helper
def _warp(out: Pointer, points: Pointer, moves: Pointer, length: int) -> None:
    x_moves = moves
    y_moves = moves + 3 * length
    for i in range(0, length, LANES):
        store(out, X * length + i, load(points, X * length + i) + load(x_moves, i))
        store(out, Y * length + i, load(points, Y * length + i) + load(y_moves, i))
        cosine = load(points, COSINE * length + i)
        sine = load(points, SINE * length + i)
        dx = cosine + cosine * load(x_moves, length + i) + sine * load(x_moves, 2 * length + i)
        dy = sine + cosine * load(y_moves, length + i) + sine * load(y_moves, 2 * length + i)
        norm = square_root(dx * dx + dy * dy + 1e-12)
        store(out, COSINE * length + i, dx / norm)
        store(out, SINE * length + i, dy / norm)


@helper
def _window_mismatch(query: _Query, moves: np.ndarray, i: int, image: Pointer, x: float, y: float) -> float:
    """Between the window on the query's point i, and that window on (x, y) of the image, as the warp distorts it."""
    height, width = query.image.shape
    patch = address(query.patches) + i * len(query.window)
    mismatch = 0.0
    for k in range(len(query.window)):
        dx = query.window[k, 0]
        dy = query.window[k, 1]
        at_x = x + dx + dx * moves[X, 1, i] + dy * moves[X, 2, i]
        at_y = y + dy + dx * moves[Y, 1, i] + dy * moves[Y, 2, i]
        difference = patch[k] - brightness(image, height, width, np.float64(at_x), np.float64(at_y))
        mismatch += query.window[k, 2] * difference * difference
    return mismatch


@helper
def _cheapest(costs: Pointer, count: int, step: int) -> int:
    cheapest = 0
    least = costs[0]
    for k in range(1, count):
        if costs[k * step] < least:
            least = costs[k * step]
            cheapest = k
    return cheapest


@helper
def _judge(query: _Query, moves: np.ndarray, costs: np.ndarray, image: Pointer, target: Pointer) -> tuple[float, float]:
    """The mean appearance and context costs between each point and its likest, for the shape that fares worse."""
    n_points, step = costs.shape
    x = target + X * moves.shape[2]
    y = target + Y * moves.shape[2]
    appearance = context = target_appearance = target_context = 0.0
    for k in range(n_points):
        j = _cheapest(address(costs) + k * step, n_points, np.int64(1))
        context += costs[k, j]
        appearance += _window_mismatch(query, moves, k, image, x[j], y[j])
        i = _cheapest(address(costs) + k, n_points, step)
        target_context += costs[i, k]
        target_appearance += _window_mismatch(query, moves, i, image, x[k], y[k])
    return max(appearance, target_appearance) / n_points, max(context, target_context) / n_points


@unrolled_kernel
def _fill_terms(
    out: np.ndarray, query: _Query, images: np.ndarray, outlines: np.ndarray, candidates: np.ndarray, n_rounds: int,
    spline: Spline, assignment: Assignment, scratch: _Scratch,
) -> None:  # fmt: skip
    n_points = len(scratch.costs)
    length = query.outline.shape[1]
    points = address(query.outline)
    for c in range(len(candidates)):
        target = address(outlines) + candidates[c] * query.outline.size
        for i in range(0, query.outline.size, LANES):
            store(address(scratch.warped), i, load(points, i))
        fill(address(scratch.inliers), n_points, 1.0)
        fill(address(scratch.inliers) + length, n_points, 1.0)
        for round_number in range(n_rounds):
            _pair_points(assignment, scratch, target)
            stiffness = _FIRST_STIFFNESS if round_number == 0 else _STIFFNESS
            out[c, 2] = fit_spline(spline, points, target, address(assignment.column_of), stiffness)
            _warp(address(scratch.warped), points, address(spline.moves), length)
        image = address(images) + candidates[c] * query.image.size
        out[c, 0], out[c, 1] = _judge(query, spline.moves, scratch.costs, image, target)


def _query(image: np.ndarray, n_points: int) -> _Query:
    steps = np.indices((2 * _WINDOW_REACH + 1,) * 2).reshape(2, -1) - _WINDOW_REACH
    weights = np.exp(-np.square(steps).sum(0) / (2 * _WINDOW_DEVIATION**2))
    dx, dy = steps * max(image.shape) / _SAMPLES_PER_SIDE
    points = outline(image, n_points)
    places = points[Y, :n_points, None] + dy, points[X, :n_points, None] + dx
    patches = ndimage.map_coordinates(image, places, order=1)
    return _Query(image, points, np.column_stack([dx, dy, weights / weights.sum()]), patches)


def matching_terms(
    image: np.ndarray, images: np.ndarray, outlines: np.ndarray, candidates: np.ndarray, n_points: int, n_rounds: int
) -> np.ndarray:
    """For each candidate, the appearance cost, the shape context cost and the bending energy."""
    query = _query(image, n_points)
    length = whole_lines(n_points)
    n_columns = whole_lines(n_points + n_points // _POINTS_PER_DUMMY)
    assignment = Assignment(*np.zeros((3, n_columns), np.int32), *aligned_zeros(6 * n_columns).reshape(6, -1))
    scratch = _Scratch(
        warped=aligned_zeros(query.outline.size),
        contexts=aligned_zeros(2 * CONTEXT_ROWS * length),
        inliers=aligned_zeros(2 * length).reshape(2, length),
        occupied=np.zeros(CONTEXT_ROWS, np.int32),
        costs=aligned_zeros(n_points * n_columns).reshape(n_points, n_columns),
    )
    out = np.empty((len(candidates), 3), np.float32)
    spline = spline_on(query.outline, n_points)
    _fill_terms(out, query, images, outlines, candidates, n_rounds, spline, assignment, scratch)
    return out
