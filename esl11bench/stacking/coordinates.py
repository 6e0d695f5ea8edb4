"""A table's rows as points, between which the Gaussian process measures distances."""

from dataclasses import dataclass, replace

import numpy as np

from esl11bench.construction.combinations import Levels
from esl11bench.construction.ranks import Ranks
from esl11bench.pickling import stored

_MOST_DOUBLED = 64  # numbers that enter by their value, as well as by their rank
_DIMENSIONS = 32, 16, 8, 4  # of one category: the most with which all of them together fit within the next
_CATEGORIES_WIDTH = 256
_LEAST_VARIANCE = 0.1  # by which a column is standardised, so that a rare value does not lie far from all the others


@stored("coordinates")
@dataclass(frozen=True)
class Coordinates:
    """Each number's rank, its value with the tails drawn in, and whether it is blank. Then each category's level."""

    numbers: np.ndarray  # among the table's columns, like the next two
    doubled: np.ndarray
    with_blanks: np.ndarray
    ranks: Ranks
    medians: np.ndarray  # of the doubled numbers, like the next
    spreads: np.ndarray
    levels: Levels
    directions: list[np.ndarray]  # for each category (level, dimension), and zeros for an unseen level
    centres: np.ndarray | float = 0.0
    deviations: np.ndarray | float = 1.0

    @property
    def n_numeric(self) -> int:
        """How many of the first coordinates are ranks and values."""
        return len(self.numbers) + len(self.doubled)

    @property
    def sources(self) -> np.ndarray:
        """Numbers the coordinates, but gives those of one category the same number."""
        widths = [1] * (self.n_numeric + len(self.with_blanks)) + [levels.shape[1] for levels in self.directions]
        return np.arange(len(widths)).repeat(widths)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        ranks = 2 * np.nan_to_num(self.ranks(table[:, self.numbers]), nan=0.5)  # two values then differ by one
        with np.errstate(over="ignore"):
            values = np.arcsinh(np.nan_to_num((table[:, self.doubled] - self.medians) / self.spreads))
        levels = [known[rows] for known, rows in zip(self.directions, self.levels(table).values(), strict=True)]
        points = np.hstack([ranks, values, np.isnan(table[:, self.with_blanks]), *levels])
        return (points - self.centres) / self.deviations


def _directions(n_levels: list[int], rng: np.random.Generator) -> list[np.ndarray]:
    """An indicator for each level. Where those would be too many, random signs, which are nearly as far apart."""
    most = next(
        (size for size in _DIMENSIONS if np.minimum(n_levels, size).sum() <= _CATEGORIES_WIDTH), _DIMENSIONS[-1]
    )
    known = (np.eye(n) if n <= most else rng.choice([-1, 1], (n, most)) / np.sqrt(most) for n in n_levels)
    return [np.pad(levels, ((0, 1), (0, 0))).astype(np.float32) for levels in known]


def learn_coordinates(table: np.ndarray, is_category: np.ndarray, rng: np.random.Generator) -> Coordinates:
    numbers = np.flatnonzero(~is_category)
    ranks = Ranks.learn(table[:, numbers])
    is_doubled = np.array([knots.shape[1] > 2 for knots in ranks.knots], bool) & (len(numbers) <= _MOST_DOUBLED)
    quantiles = [np.interp([0.05, 0.5, 0.95], shares, values) for values, shares in ranks.knots]
    lows, medians, highs = np.reshape(quantiles, (-1, 3))[is_doubled].T
    spreads = np.where(highs > lows, (highs - lows) / 2, 1)
    with_blanks = numbers[np.isnan(table[:, numbers]).any(0)]
    levels = Levels.learn(table, np.flatnonzero(is_category))
    directions = _directions([len(values) for values in levels.values.values()], rng)
    unscaled = Coordinates(numbers, numbers[is_doubled], with_blanks, ranks, medians, spreads, levels, directions)
    points, sources = unscaled(table), unscaled.sources
    variances = np.bincount(sources, points.var(0)).clip(_LEAST_VARIANCE)
    return replace(unscaled, centres=points.mean(0), deviations=np.sqrt(variances)[sources])
