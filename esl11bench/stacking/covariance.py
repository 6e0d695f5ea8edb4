"""The Gaussian process's covariance, and its fit by the marginal likelihood of small batches of rows.

It is the sum of a rough and a smooth Matérn kernel, of orders 1/2 and 3/2, each with a metric of its own.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from esl11bench.aliases import Selection
from esl11bench.pickling import stored
from esl11bench.training.jobs import Tick


class CovarianceRules(NamedTuple):
    batch_rows: tuple[int, int] = (256, 384)  # drawn at random from few rows, or in clusters from more than the next
    few_rows: int = 1700
    n_clusters: int = 2  # of near rows, in a batch. A large table's random rows lie too far apart to show its detail
    learning_rate: float = 0.2
    mixing_rate: float = 0.02
    scale_precision: float = 2.0  # of the prior on a log scale, about the mean of its kernel's
    mixing_precision: float = 30.0
    rows_to_mix: int = 100  # for each coordinate that is mixed


RULES = CovarianceRules()
_FIRST_SCALES = 0.5, 0.3  # of the two kernels, over the root of the number of sources
_FIRST_VARIANCES = 0.5, 0.5, 0.3
_LOG_LIMITS = -12, 6
_SOFTENING = 1e-5  # added to a squared distance, whose root would magnify its rounding near zero
_FARTHEST = 20.0  # tinier floats than exp(-20) make slow products
_JITTER = 2e-4  # of the whole variance, which single precision needs as noise
_BATCHES_AT_ONCE = 10


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In double precision, as near points' would be lost in single."""
    left_norms, right_norms = (np.einsum("ij,ij->i", points, points, dtype=float) for points in (left, right))
    left = np.column_stack([-2 * left, left_norms + _SOFTENING, np.ones(len(left))])
    return left @ np.column_stack([right, np.ones(len(right)), right_norms]).T


def _matern(squares: np.ndarray, is_smooth: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The correlations; and the distances and their decay, from which the slope follows. It overwrites `squares`."""
    if is_smooth:
        squares *= 3
    distances = np.sqrt(squares.clip(_SOFTENING, _FARTHEST**2, out=squares), out=squares)
    decay = np.exp(-distances)
    return distances * decay + decay if is_smooth else decay, distances, decay


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The upper triangular U for which U U' is the inverse. Only the matrix's lower triangle is read."""
    jitter = _JITTER * matrix.diagonal().min()
    while True:
        factor, has_failed = lapack.get_lapack_funcs("potrf", [matrix])(matrix.T)
        if not has_failed:
            return lapack.get_lapack_funcs("trtri", [factor])(factor, overwrite_c=True)[0]
        jitter *= 4
        matrix = matrix + jitter * np.eye(len(matrix), dtype=matrix.dtype)


@stored("covariance")
class Covariance(NamedTuple):
    """A kernel's metric scales each coordinate, and then mixes the first few."""

    log_scales: np.ndarray  # (kernel, source)
    mixing: np.ndarray  # (kernel, coordinate, coordinate), less the identity
    log_variances: np.ndarray  # of each kernel, and of the noise

    def mapped(self, points: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """Shaped (kernel, row, coordinate)."""
        mapped = points * np.exp(self.log_scales)[:, None, sources].astype(points.dtype)
        mixed = mapped[..., : self.mixing.shape[1]]
        mixed += mixed @ self.mixing
        return mapped

    def between(self, left: np.ndarray, right: np.ndarray, precision: type = float) -> np.ndarray:
        """Of mapped points, without the noise."""
        rough, smooth = (
            float(np.exp(self.log_variances[kernel]))
            * _matern(squared_distances(left[kernel], right[kernel]).astype(precision, copy=False), bool(kernel))[0]
            for kernel in range(2)
        )
        return rough + smooth

    def noise(self, weights: np.ndarray) -> np.ndarray:
        variances = np.exp(self.log_variances)
        return variances[-1] / weights + _JITTER * variances.sum()


class Points(NamedTuple):
    values: np.ndarray  # (row, coordinate)
    targets: np.ndarray  # (row, output), centred, with a mean variance of one
    weights: np.ndarray

    def take(self, rows: Selection) -> "Points":
        return Points(self.values[rows], self.targets[rows], self.weights[rows])


def gradient(covariance: Covariance, batch: Points, sources: np.ndarray) -> Covariance:
    """Of the negative log marginal likelihood, averaged over the outputs, in the precision of the points."""
    precision = batch.values.dtype
    mapped = covariance.mapped(batch.values, sources)
    variances = np.exp(covariance.log_variances).tolist()
    kernels = [
        _matern(squared_distances(points, points).astype(precision), bool(kernel))
        for kernel, points in enumerate(mapped)
    ]
    matrix = variances[0] * kernels[0][0] + variances[1] * kernels[1][0]
    matrix[np.diag_indices_from(matrix)] += covariance.noise(batch.weights)
    root = inverse_root(matrix)
    by_entry = root @ root.T
    coefficients = by_entry @ batch.targets.astype(precision)
    by_entry -= np.dot(coefficients / coefficients.shape[1], coefficients.T)  # twice the slope by the matrix's entry

    by_variance = [*(np.vdot(by_entry, kernel[0]) for kernel in kernels), by_entry.diagonal() @ (1 / batch.weights)]
    by_log_variance = np.multiply(variances, np.add(by_variance, _JITTER * by_entry.trace())) / 2
    np.fill_diagonal(by_entry, 0)
    by_point = np.empty_like(mapped)
    for kernel, (_, distances, decay) in enumerate(kernels):
        pulls = by_entry * (3 * decay if kernel else decay / distances)
        by_point[kernel] = variances[kernel] * (pulls @ mapped[kernel] - pulls.sum(1)[:, None] * mapped[kernel])
    scaled = batch.values * np.exp(covariance.log_scales)[:, None, sources].astype(precision)
    mixed = slice(covariance.mixing.shape[1])
    by_mixing = scaled[..., mixed].swapaxes(1, 2) @ by_point[..., mixed]
    by_point[..., mixed] += by_point[..., mixed] @ covariance.mixing.swapaxes(1, 2)
    by_log_scale = np.array([np.bincount(sources, sums) for sums in (by_point * scaled).sum(1)])
    return Covariance(by_log_scale, by_mixing, by_log_variance)


def _batches(
    points: np.ndarray, covariance: Covariance, sources: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """The clusters are found under the rough kernel's metric as it stands, since its arrays change in place."""
    n_rows, size = len(points), RULES.batch_rows[1] // RULES.n_clusters
    while n_rows <= RULES.few_rows:
        yield rng.permutation(n_rows)[: RULES.batch_rows[0]]
    while True:
        mapped = covariance.mapped(points, sources)[0]
        centres = mapped[rng.choice(n_rows, _BATCHES_AT_ONCE * RULES.n_clusters)]
        nearest = np.argpartition((mapped**2).sum(1) - 2 * centres @ mapped.T, size, axis=1)[:, :size]
        yield from map(np.unique, nearest.reshape(_BATCHES_AT_ONCE, -1))


def learn_covariance(
    points: Points,
    sources: np.ndarray,
    n_numeric: int,
    *,
    n_steps: int,
    rng: np.random.Generator,
    deadline: float,
    tick: Tick,
) -> tuple[Covariance, float]:
    """By Adam, whose rate falls to zero by the last step or the deadline. Also give the seconds for a pair of rows."""
    n_rows, n_sources = len(points.values), sources[-1] + 1
    n_mixed = n_numeric if n_numeric * RULES.rows_to_mix <= n_rows else 0
    first_scales = np.outer(_FIRST_SCALES, np.full(n_sources, n_sources**-0.5))
    covariance = Covariance(np.log(first_scales), np.zeros((2, n_mixed, n_mixed)), np.log(_FIRST_VARIANCES))
    points = points._replace(values=points.values.astype(np.float32))
    momenta, mean_squares = ([np.zeros_like(part) for part in covariance] for _ in range(2))
    rates = RULES.learning_rate, RULES.mixing_rate, RULES.learning_rate
    started, n_pairs = time.perf_counter(), 0
    for step, rows in enumerate(_batches(points.values, covariance, sources, rng)):
        slopes = gradient(covariance, points.take(rows), sources)
        share, log_scales = len(rows) / n_rows, covariance.log_scales
        slopes.log_scales[:] += share * RULES.scale_precision * (log_scales - log_scales.mean(1, keepdims=True))
        slopes.mixing[:] += share * RULES.mixing_precision * covariance.mixing
        n_pairs += len(rows) ** 2
        seconds = time.perf_counter() - started
        progress = max(step / n_steps, seconds / max(deadline - started, 1e-9))
        if progress >= 1:
            break
        for part, slope, momentum, mean_square, rate in zip(
            covariance, slopes, momenta, mean_squares, rates, strict=True
        ):
            # A mixing matrix has one step size, so that entries with little gradient stay near zero.
            squares = (slope**2).mean((1, 2), keepdims=True) if part is covariance.mixing and n_mixed else slope**2
            momentum += 0.3 * (slope - momentum)
            mean_square += 0.05 * (squares - mean_square)
            part -= (
                rate * min(1, 2 * (1 - progress)) * momentum / np.sqrt(mean_square / (1 - 0.95 ** (step + 1)) + 1e-8)
            )
            part.clip(*_LOG_LIMITS, out=part)
        tick(0)
    return covariance, seconds / n_pairs
