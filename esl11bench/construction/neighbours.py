"""Columns that hold the mean target of a row's nearest training rows, and their distance.

The metric is learned by neighbourhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov 2004), with
squared error as its loss.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from esl11bench.construction.pilot import Pilot
from esl11bench.pickling import stored


class NeighbourRules(NamedTuple):
    most_columns: int = 16  # the most important
    counts: tuple[int, ...] = (3, 24)  # of the neighbours in each mean
    slack: float = 1.0  # a neighbour that is found may be this much farther, in proportion, than the true one
    n_tested: int = 3000  # rows, whose residuals must agree with their neighbours'
    least_z: float = 0.5  # which is low, as a fit makes near rows' residuals disagree
    n_steps: int = 60
    learning_rate: float = 0.15
    n_judged: int = 128  # rows in each step,
    n_consulted: int = 2048  # and the rows among which they find neighbours


RULES = NeighbourRules()
_LEAST_VARIANCE = 0.02  # of a direction that is whitened


@stored("embedding")
@dataclass(frozen=True)
class Embedding:
    """Some columns, with their tails drawn in, under a linear map."""

    columns: np.ndarray
    medians: np.ndarray
    spreads: np.ndarray
    matrix: np.ndarray

    def __call__(self, table: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = np.nan_to_num((table[:, self.columns] - self.medians) / self.spreads)
        # Unlike a matrix product, this rounds a row alike in any batch.
        return np.einsum("ij,jk->ik", np.ascontiguousarray(np.arcsinh(scaled)), self.matrix)


@stored("neighbours")
@dataclass(frozen=True)
class Neighbours:
    embedding: Embedding
    points: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def _nearest(self, points: np.ndarray, ranks: range) -> tuple[np.ndarray, np.ndarray]:
        return self._tree.query(points, list(ranks), eps=RULES.slack)

    def _summaries(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weights = self.weights[rows] / (distances + 0.1 * distances[:, -1:] + 1e-6) ** 2
        sums = np.cumsum(weights[..., None] * self.targets[rows], axis=1)
        means = [sums[:, count - 1] / weights[:, :count].sum(1, keepdims=True) for count in RULES.counts]
        return np.column_stack([*means, distances[:, 0]])

    def __call__(self, table: np.ndarray) -> np.ndarray:
        points = self.embedding(table).astype(np.float32)
        return self._summaries(*self._nearest(points, range(1, RULES.counts[-1] + 1)))

    def of_training_rows(self, parts: np.ndarray) -> np.ndarray:
        """A row's neighbours come from the other parts, so that they hide its target."""
        most = RULES.counts[-1]
        distances, rows = self._nearest(self.points, range(1, 2 * most + 1))
        kept = np.argsort(parts[rows] == parts[:, None], axis=1, kind="stable")[:, :most]
        return self._summaries(np.take_along_axis(distances, kept, 1), np.take_along_axis(rows, kept, 1))


def metric_gradient(points: np.ndarray, targets: np.ndarray, matrix: np.ndarray, n_judged: int) -> np.ndarray:
    """Of half the squared error of the first rows, when the others predict them with weights exp(-distance)."""
    mapped = points @ matrix
    judged = mapped[:n_judged]
    squares = (mapped**2).sum(1)
    distances = np.sqrt(np.maximum(squares[:n_judged, None] + squares - 2 * judged @ mapped.T, 1e-4))
    np.fill_diagonal(distances, np.inf)
    shares = np.exp(np.maximum(distances.min(1, keepdims=True) - distances, -40))  # tinier floats are slow
    shares /= shares.sum(1, keepdims=True)
    predicted = shares @ targets
    errors = predicted - targets[:n_judged]
    pulls = shares * ((errors * predicted).sum(1, keepdims=True) - errors @ targets.T) / distances
    by_point = pulls.sum(0)[:, None] * mapped - pulls.T @ judged
    by_point[:n_judged] += pulls.sum(1)[:, None] * judged - pulls @ mapped
    return points.T @ by_point


def _learn_metric(points: np.ndarray, targets: np.ndarray, first: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By Adam, with one scale for all the entries, so that those with little gradient stay where they began."""
    points, targets, matrix = (values.astype(np.float32) for values in (points, targets, first))
    momentum, mean_square = np.zeros_like(matrix), 0.0
    for step in range(RULES.n_steps):
        rows = rng.choice(len(points), min(len(points), RULES.n_consulted), replace=False)
        gradient = metric_gradient(points[rows], targets[rows], matrix, min(len(points), RULES.n_judged))
        momentum += 0.2 * (gradient - momentum)
        mean_square += 0.05 * (float(np.mean(gradient**2)) - mean_square)
        scale = (mean_square / (1 - 0.95 ** (step + 1)) + 1e-20) ** 0.5
        matrix -= RULES.learning_rate * (1 - step / RULES.n_steps) / scale * momentum
    return matrix


def _agreement(points: np.ndarray, residuals: np.ndarray) -> float:
    """How far the residuals of near rows agree, in standard errors."""
    judged = slice(RULES.n_tested)
    _, near = KDTree(points).query(points[judged], 4, eps=2 * RULES.slack)
    is_other = near != np.arange(len(near))[:, None]
    products = np.einsum("rn,rno,ro->r", is_other, residuals[near], residuals[judged])
    return float(products.sum() / np.sqrt(2 * (products**2).sum() + 1e-300))


def learn_neighbours(
    table: np.ndarray, targets: np.ndarray, weights: np.ndarray, pilot: Pilot, rng: np.random.Generator
) -> Neighbours | None:
    """From the columns that matter to the pilot. None unless it leaves residuals that near rows share."""
    importances = pilot.importances
    columns = np.argsort(-importances, kind="stable")[: min(RULES.most_columns, np.count_nonzero(importances))]
    if not len(columns) or len(table) <= 2 * RULES.counts[-1]:
        return None
    lowest, low, medians, high, highest = np.nanquantile(table[:, columns], [0, 0.25, 0.5, 0.75, 1], axis=0)
    spreads = np.select([high > low, highest > lowest], [high - low, highest - lowest], 1)
    points = Embedding(columns, medians, spreads, np.eye(len(columns)))(table)
    points -= points.mean(0)
    deviations = points.std(0).clip(1e-6)
    points /= deviations
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    whitening = axes / np.sqrt(variances + _LEAST_VARIANCE) @ axes.T
    points = points @ whitening
    first = 2 * np.diag((importances[columns] / importances.max()) ** 0.25)
    if _agreement(points[pilot.rows] @ first, pilot.residuals) < RULES.least_z:
        return None
    metric = _learn_metric(points, targets, first, rng)
    embedding = Embedding(columns, medians, spreads, whitening @ metric / deviations[:, None])
    return Neighbours(embedding, *(values.astype(np.float32) for values in (embedding(table), targets, weights)))
