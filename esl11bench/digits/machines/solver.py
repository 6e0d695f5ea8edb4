"""Fitting support vector machines, by optimising among the cached rows and then fetching the worst violators."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from esl11bench.digits.machines.jitter import Jitter
from esl11bench.digits.machines.rows import KernelRows, set_aside
from esl11bench.digits.machines.similarity import Similarity
from esl11bench.kernels.digits.smo import Dual, optimise_pairs
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.net.frame import aligned_zeros
from esl11bench.training.jobs import progress

_MOST_STEPS = 10_000_000
_VARIABLES_IN_A_CALL = 200_000_000  # visited between chances for Ctrl-C
_SHARE_OF_GAP = 0.1  # while rows are missing, it is no use to be more exact than this
_SHARE_OF_TOLERANCE = 0.9  # so that rounding cannot leave the kernel content with a gap that this module is not


class Solution(NamedTuple):
    coefficients: np.ndarray  # (shift, point), with the labels' signs
    intercept: float


def _at_zero(labels: np.ndarray, C: float, shape: tuple[int, int]) -> Dual:
    """The dual problem with every coefficient at zero. Those of the padding are held there by their bounds."""
    residuals, rise_bars, fall_bars = aligned_zeros(3 * shape[0] * shape[1]).reshape(3, *shape)
    residuals[:, : len(labels)] = labels
    lower = np.where(residuals < 0, -C, 0.0)
    upper = np.where(residuals > 0, C, 0.0)
    return Dual(np.zeros(shape), lower, upper, residuals, rise_bars, fall_bars)


def _worst_missing(violations: np.ndarray, rows: KernelRows) -> np.ndarray:
    """Half a batch of the points that have no row yet, given (shift, point) violations."""
    of_points = violations.max(axis=0)
    missing = np.flatnonzero((of_points >= 0) & (rows.cache.slots < 0))
    worst_first = np.argsort(-of_points[missing], kind="stable")
    return missing[worst_first[: rows.batch_size // 2]]


def solve(rows: KernelRows, labels: np.ndarray, C: float, tolerance: float) -> Solution:
    """Fit one machine to labels of 1 and -1, both of which occur. The stopping rule is libsvm's."""
    stride = len(rows.cache.slots)
    dual = _at_zero(labels, C, (len(rows.cache.offsets), stride))
    steps_in_a_call = max(_VARIABLES_IN_A_CALL // dual.residuals.size, 1)
    scratch = aligned_zeros(2 * LANES)
    steps_left = _MOST_STEPS
    while True:
        may_rise = dual.coefficients < dual.upper
        may_fall = dual.coefficients > dual.lower
        rising = np.where(may_rise, dual.residuals, -np.inf)
        falling = np.where(may_fall, dual.residuals, np.inf)
        top = float(rising.max())
        bottom = float(falling.min())
        on_margin = dual.residuals[may_rise & may_fall]
        intercept = float(on_margin.mean(dtype=float)) if len(on_margin) else (top + bottom) / 2
        gap = top - bottom
        if gap <= tolerance:
            break
        if steps_left <= 0:
            message = f"The machine stopped at a gap of {gap:.3g}, above tol. Scale X, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
            break

        riser = int(rising.argmax())
        worst_pair = np.array([riser, falling.argmin()]) % stride
        wanted = [worst_pair, _worst_missing(rising - intercept, rows), _worst_missing(intercept - falling, rows)]
        rows.fetch(np.unique(np.concatenate(wanted)))
        is_cached = rows.cache.slots >= 0
        dual.rise_bars[:] = np.where(may_rise & is_cached, 0, np.inf)
        dual.fall_bars[:] = np.where(may_fall & is_cached, 0, np.inf)
        aim = max(_SHARE_OF_TOLERANCE * tolerance, _SHARE_OF_GAP * gap)
        n_steps = optimise_pairs(dual, rows.cache, riser, aim, min(steps_in_a_call, steps_left), rows.now, scratch)
        steps_left = steps_left - n_steps if n_steps else 0
    return Solution(dual.coefficients[:, : rows.n_points], intercept)


def solve_each(
    points: np.ndarray, labels: np.ndarray, similarity: Similarity, *, C: float, tol: float, cache_size: float,
    verbose: bool,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """A machine for each row of `labels`, with one cache. Return (machine, point) coefficients, and the intercepts."""
    unmoved = Jitter((1, points.shape[1]), radius=0)
    rows = KernelRows(points, similarity, unmoved, set_aside(len(points), unmoved, cache_size))
    solutions = []
    with progress("Fitting machines" if verbose else None, len(labels)) as tick:
        for own_labels in labels:
            solutions.append(solve(rows, own_labels, C, tol))
            tick(1)
    coefficients = np.vstack([solution.coefficients for solution in solutions])
    return coefficients, np.array([solution.intercept for solution in solutions])
