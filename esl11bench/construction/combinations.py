"""Columns that hold the count and the mean target of the rows which share a level, or a combination of levels."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from esl11bench.pickling import stored

Subset = tuple[int, ...]  # of the columns


class CombinationRules(NamedTuple):
    prior_rows: float = 3.0  # of the overall mean, that are added to each combination's rows
    n_paired_columns: int = 20  # the most important
    n_extended: int = 4  # the best subsets of each size, to which one more column is added
    most_kept: int = 24  # target means: a subset has one for each class that is summarised
    least_z: float = 2.5


RULES = CombinationRules()
_RADIX = np.uint64(0x9E3779B97F4A7C15)  # large and odd, so that keys which wrap round hardly ever collide


def _positions(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Among sorted values. One that is not among them gets the position after the last."""
    if not len(known):
        return np.zeros(len(values), int)
    positions = known.searchsorted(values)
    return np.where(known[positions.clip(max=len(known) - 1)] == values, positions, len(known))


@stored("levels")
@dataclass(frozen=True)
class Levels:
    """The training values of some columns. A blank is a level too."""

    values: dict[int, np.ndarray]

    @classmethod
    def learn(cls, table: np.ndarray, columns: np.ndarray) -> "Levels":
        return cls({int(column): np.unique(np.fmin(table[:, column], np.inf)) for column in columns})

    def __call__(self, table: np.ndarray) -> dict[int, np.ndarray]:
        return {
            column: _positions(values, np.fmin(table[:, column], np.inf)).astype(np.uint64)
            for column, values in self.values.items()
        }


def _keys(levels: dict[int, np.ndarray], subset: Subset) -> np.ndarray:
    keys = levels[subset[0]]
    for column in subset[1:]:
        keys = keys * _RADIX + levels[column]
    return keys


def _sums(cells: np.ndarray, values: np.ndarray, n_cells: int) -> np.ndarray:
    return np.column_stack([np.bincount(cells, column, n_cells) for column in values.T])


@stored("target means")
@dataclass(frozen=True)
class TargetMeans:
    """For each combination of a subset's levels: how many rows have it, and their centred targets' shrunken mean."""

    subset: Subset
    keys: np.ndarray
    summaries: np.ndarray  # (key, summary), and zeros for an unseen key

    def __call__(self, levels: dict[int, np.ndarray]) -> np.ndarray:
        return self.summaries[_positions(self.keys, _keys(levels, self.subset))]


def learn_target_means(
    levels: dict[int, np.ndarray], subset: Subset, centred: np.ndarray, weights: np.ndarray, parts: np.ndarray
) -> tuple[TargetMeans, np.ndarray]:
    """Also give the training rows' own summaries. A row's mean comes from the other parts, so it hides its target."""
    cells, keys = pd.factorize(_keys(levels, subset), sort=True)
    weighted = np.column_stack([weights, centred * weights[:, None]])
    totals = _sums(cells, weighted, len(keys) + 1)
    counts = np.bincount(cells, minlength=len(keys) + 1)
    cells_in_parts, distinct = pd.factorize(cells * (parts.max() + 1) + parts)
    outside = totals[cells] - _sums(cells_in_parts, weighted, len(distinct))[cells_in_parts]

    def summarised(n_rows: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return np.column_stack([n_rows, sums[:, 1:] / (sums[:, :1] + RULES.prior_rows)]).astype(np.float32)

    return TargetMeans(subset, keys, summarised(counts, totals)), summarised(counts[cells] - 1, outside)


def _agreement(keys: np.ndarray, residuals: np.ndarray, centred: np.ndarray) -> float:
    """In standard errors, how well a row's residual is foretold by the others with its key.

    It takes the better of their residuals and their targets. The residuals alone would miss what is left to learn from
    levels whose means have already been used.
    """
    cells, distinct = pd.factorize(keys)
    values = np.hstack([residuals, centred])
    others = (_sums(cells, values, len(distinct))[cells] - values) / (np.bincount(cells) + RULES.prior_rows)[
        cells, None
    ]
    products = np.einsum("rko,ro->kr", others.reshape(len(keys), 2, -1), residuals)
    return float(np.max(products.sum(1) / np.sqrt(2 * (products**2).sum(1) + 1e-300)))


def choose_subsets(
    levels: dict[int, np.ndarray],
    by_importance: list[int],
    residuals: np.ndarray,
    centred: np.ndarray,
    least_z: float = RULES.least_z,
) -> list[Subset]:
    """Those of one to three columns, or of them all, within whose combinations the residuals agree."""
    paired = by_importance[: RULES.n_paired_columns]
    scores: dict[Subset, float] = {}

    def best_of(subsets: list[Subset]) -> list[Subset]:
        scores.update({subset: _agreement(_keys(levels, subset), residuals, centred) for subset in subsets})
        return sorted(subsets, key=lambda subset: -scores[subset])

    best_of([(column,) for column in paired] + [tuple(sorted(by_importance))] if paired else [])
    pairs = best_of(list(combinations(sorted(paired), 2)))[: RULES.n_extended]
    best_of(sorted({tuple(sorted({*pair, column})) for pair in pairs for column in paired} - set(scores)))
    ranked = sorted(scores, key=lambda subset: -scores[subset])
    return [subset for subset in ranked[: RULES.most_kept // centred.shape[1]] if scores[subset] > least_z]
