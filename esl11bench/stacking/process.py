"""The member that is a Gaussian process, with its exact leave-one-out predictions.

A large table is halved again and again, into overlapping blocks of near rows that each have a process of their own.
Classes are fitted by least squares, and the held-out fits then show how to turn those into probabilities.
"""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

from esl11bench.aliases import Matrix
from esl11bench.pickling import stored
from esl11bench.stacking.construction import as_table, screened_columns
from esl11bench.stacking.coordinates import Coordinates, learn_coordinates
from esl11bench.stacking.covariance import Covariance, Points, inverse_root, learn_covariance
from esl11bench.stacking.sample import Fold, Sample, Scale
from esl11bench.stacking.trees import share_of_time
from esl11bench.training.jobs import Tick, run_jobs

PROCESS_MEMBER = "gaussian-process"


class ProcessRules(NamedTuple):
    most_rows: int = 50_000
    block_rows: tuple[int, int] = (256, 4000)  # fewer for a deadline, or to keep within the next
    most_pairs: float = 8e7  # the table's rows times a block's
    overlap: float = 0.05  # of a block's rows, that each half takes from the other
    few_rows: int = 2500  # up to which a covariance would remember rows, so that each of several leaves some out
    n_covariances: int = 3
    n_steps_each: int = 60
    n_steps: int = 200  # of an only covariance
    calibrating_rows: int = 5000


RULES = ProcessRules()
_ROWS_AT_ONCE = 128  # whose covariances stay in the processor's cache
_NEW_ROWS_AT_ONCE = 16_384
_LEAST_WEIGHT = 1e-6
_TIE = 1e-9  # rounding must not decide the side of a row that equals the median
_LINK_PRIOR = np.array([[0, 1, -2.5, 0], [0.05, 1, 1, 1]])  # the mean of each parameter, and half its precision


@stored("process block")
class Block(NamedTuple):
    rows: np.ndarray
    coefficients: np.ndarray  # (row, output)


@stored("process split")
class Split(NamedTuple):
    direction: np.ndarray  # under the rough kernel's metric
    threshold: float
    below: "Split | Block"
    above: "Split | Block"


@stored("gaussian process")
@dataclass(frozen=True)
class Process:
    columns: np.ndarray
    table: np.ndarray  # of the training rows
    coordinates: Coordinates
    covariance: Covariance
    root: Split | Block

    def _mapped(self, table: np.ndarray) -> np.ndarray:
        return self.covariance.mapped(self.coordinates(table), self.coordinates.sources)

    @cached_property
    def _training_points(self) -> np.ndarray:
        return self._mapped(self.table)

    def _means(self, node: Split | Block, points: np.ndarray) -> np.ndarray:
        if isinstance(node, Block):
            known = self._training_points[:, node.rows]
            batches = gen_batches(points.shape[1], _ROWS_AT_ONCE)
            return np.vstack([self.covariance.between(points[:, rows], known) @ node.coefficients for rows in batches])
        is_above = points[0] @ node.direction > node.threshold
        sides = [(node.below, ~is_above), (node.above, is_above)]
        means = np.vstack([self._means(side, points[:, rows]) for side, rows in sides if rows.any()])
        return means[np.argsort(is_above, kind="stable").argsort()]

    def __call__(self, codes: Matrix) -> np.ndarray:
        batches = gen_batches(codes.shape[0], _NEW_ROWS_AT_ONCE)
        return np.vstack(
            [self._means(self.root, self._mapped(as_table(codes[rows], self.columns))) for rows in batches]
        )


@stored("process member")
@dataclass(frozen=True)
class ProcessMember:
    processes: list[Process]
    centres: np.ndarray  # of each output
    spread: float
    link: np.ndarray | None = None  # for classes

    def predictions(self, standardised: np.ndarray) -> np.ndarray:
        means = self.centres + self.spread * standardised
        if self.link is None:
            return means
        slope, power, log_softness, prior_power = self.link
        shares = self.centres + 1e-4
        softness = np.exp(log_softness) * np.sqrt(shares)
        positive = softness * np.logaddexp(0, means / softness) + 1e-9
        return softmax(slope * means + power * np.log(positive) + prior_power * np.log(shares), axis=1)

    def __call__(self, codes: Matrix) -> np.ndarray:
        return self.predictions(np.mean([process(codes) for process in self.processes], axis=0))


def solve(covariance: Covariance, points: Points, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and each row's mean without its group. The values are mapped: (row, kernel, coordinate)."""
    mapped, n_rows = np.ascontiguousarray(points.values.swapaxes(0, 1)), len(groups)
    matrix = np.zeros((n_rows, n_rows), np.float32)
    for rows in gen_batches(n_rows, _ROWS_AT_ONCE):
        matrix[rows, : rows.stop] = covariance.between(mapped[:, rows], mapped[:, : rows.stop], np.float32)
    matrix[np.diag_indices(n_rows)] += covariance.noise(points.weights)
    root = inverse_root(matrix)
    coefficients = (root @ (root.T @ points.targets.astype(np.float32))).astype(float)
    residuals = coefficients / np.einsum("ij,ij->i", root, root)[:, None]
    labels, sizes = np.unique(groups, return_counts=True)
    for label in labels[sizes > 1]:
        is_in_group = groups == label
        part = root[is_in_group].astype(float)
        residuals[is_in_group] = np.linalg.solve(part @ part.T, coefficients[is_in_group])
    return coefficients, points.targets - residuals


def solve_in_blocks(
    covariance: Covariance, points: Points, groups: np.ndarray, block_rows: float, tick: Tick
) -> tuple[Split | Block, np.ndarray]:
    """Like `solve`. A block that is too large is halved across its longest axis."""
    held_out = np.empty_like(points.targets)

    def grown(rows: np.ndarray, is_own: np.ndarray) -> Split | Block:
        if len(rows) <= block_rows:
            coefficients, means = solve(covariance, points.take(rows), groups[rows])
            held_out[rows[is_own]] = means[is_own]
            tick(0)
            return Block(rows.astype(np.int32), coefficients)
        rough = points.values[rows, 0]
        direction = np.linalg.eigh(np.atleast_2d(np.cov(rough.T)))[1][:, -1]
        positions = rough @ direction
        order = np.argsort(positions, kind="stable")
        rows, is_own = rows[order], is_own[order]
        middle, margin = len(rows) // 2, int(RULES.overlap * len(rows))
        is_below = np.arange(len(rows)) < middle
        below = grown(rows[: middle + margin], (is_own & is_below)[: middle + margin])
        above = grown(rows[middle - margin :], (is_own & ~is_below)[middle - margin :])
        return Split(direction, float(positions[order[middle]]) + _TIE, below, above)

    return grown(np.arange(len(groups)), np.ones(len(groups), bool)), held_out


def _fit_one(
    sample: Sample,
    targets: np.ndarray,
    groups: np.ndarray,
    fold: Fold,
    rng: np.random.Generator,
    deadline: float,
    tick: Tick,
) -> tuple[Process, np.ndarray]:
    """The fold's training rows choose the columns and the covariance. The process then has all the rows."""
    columns = screened_columns(sample.take(fold.train))
    table = as_table(sample.codes, columns)
    coordinates = learn_coordinates(table, sample.is_category[columns], rng)
    points = Points(coordinates(table), targets, sample.relative_weights.clip(_LEAST_WEIGHT))
    covariance, pair_seconds = learn_covariance(
        points.take(fold.train),
        coordinates.sources,
        coordinates.n_numeric,
        n_steps=RULES.n_steps if len(fold.train) == len(sample) else RULES.n_steps_each,
        rng=rng,
        deadline=share_of_time(deadline, 2),
        tick=tick,
    )
    n_pairs = min(RULES.most_pairs, max(deadline - time.perf_counter(), 0) / pair_seconds)
    fewest = RULES.block_rows[0]
    rows = slice(int(max(n_pairs / fewest, fewest)))
    points = points.take(rows)
    points = points._replace(values=covariance.mapped(points.values, coordinates.sources).swapaxes(0, 1))
    block_rows = np.clip(n_pairs / len(points.values), *RULES.block_rows)
    held_out = np.full_like(targets, np.nan)
    root, held_out[rows] = solve_in_blocks(covariance, points, groups[rows], block_rows, tick)
    return Process(columns, table[rows], coordinates, covariance, root), held_out


def _calibrated(member: ProcessMember, sample: Sample, standardised: np.ndarray) -> ProcessMember:
    def loss(link: np.ndarray) -> float:
        penalty = (link - _LINK_PRIOR[0]) ** 2 @ _LINK_PRIOR[1]
        return sample.loss(replace(member, link=link).predictions(standardised)) + penalty / len(sample)

    # With a negative slope it would learn that a row which is left out makes its own class rarer.
    return replace(member, link=minimize(loss, _LINK_PRIOR[0], bounds=[(0, 50), (0, 10), (-10, 5), (-10, 10)]).x)


def fit_process(
    sample: Sample,
    folds: list[Fold],
    groups: np.ndarray | None,
    rng: np.random.Generator,
    *,
    deadline: float,
    n_jobs: int | None,
    verbose: bool,
) -> tuple[ProcessMember, np.ndarray]:
    """Also give the held-out predictions, which are NaN for the rows that it had no time or room for."""
    # The first folds' rows come first, since those are the ones that the other members are sure to predict.
    fold_of_row = np.full(len(sample), len(folds))
    for number, fold in enumerate(folds):
        fold_of_row[fold.held_out] = number
    rows = np.lexsort((rng.random(len(sample)), fold_of_row))[: RULES.most_rows]
    used, labels = sample.take(rows), rows if groups is None else groups[rows]
    scale = Scale.of(used)
    targets = scale.apply(used.targets)
    centres = np.average(targets, axis=0, weights=used.weights)
    spread = float(np.sqrt(targets.var(0).mean())) or 1.0
    standardised = (targets - centres) / spread

    n_parts = min(RULES.n_covariances, len(folds)) if len(rows) <= RULES.few_rows else 1
    parts, every = fold_of_row[rows] % n_parts, np.arange(len(rows))
    splits = [Fold(every[parts != part] if n_parts > 1 else every, every[parts == part]) for part in range(n_parts)]
    generators = rng.spawn(n_parts)

    def fit_part(part: int, tick: Tick) -> tuple[Process, np.ndarray] | None:
        if part and time.perf_counter() > deadline:
            return None
        until = share_of_time(deadline, n_parts - part)
        fitted = _fit_one(used, standardised, labels, splits[part], generators[part], until, tick)
        tick(1)
        return fitted

    with threadpool_limits(1):  # the matrices are small, and NumPy's threads would fight SciPy's
        fits = run_jobs(fit_part, range(n_parts), n_jobs, title="Fitting the Gaussian process" if verbose else None)
    means = np.full_like(standardised, np.nan)
    for split, fit in zip(splits, fits, strict=True):
        if fit:
            means[split.held_out] = fit[1][split.held_out]
    judged = np.flatnonzero(~np.isnan(means[:, 0]))
    member = ProcessMember([fit[0] for fit in fits if fit], scale.restore(centres), scale.spread * spread)
    if sample.n_classes:
        calibrating = judged[: RULES.calibrating_rows]
        member = _calibrated(member, used.take(calibrating), means[calibrating])
    held_out = np.full((len(sample), targets.shape[1]), np.nan)
    held_out[rows[judged]] = member.predictions(means[judged])
    return member, held_out
