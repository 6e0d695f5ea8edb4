"""Point masses in a numeric target: values that many rows share, and floors and ceilings.

A tied value stands for a cell, which reaches halfway to the neighbouring values. The likelihood is the probability of
that cell, so it is bounded, and gains nothing by shrinking the noise onto the ties. A bound's cell also takes all that
would have fallen beyond it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from esl11bench.errors import InputError
from esl11bench.pickling import stored


class TieRules(NamedTuple):
    least_count: int = 3  # two equal values are common by chance
    least_share: float = 0.005  # rarer ties cannot pull the noise down, and each costs time in every prediction
    bound_count: int = 5  # so many rows at the very end of the range, with none beyond, make it a bound
    limits: tuple[float, ...] = (1.0, 100.0)  # the ceilings of shares and of percentages
    crowding: float = 0.1  # such a limit is a bound if this share of the rows lie within this share of it
    lone_width: float = 1e-3  # of the cell of a constant target, as a share of its size


RULES = TieRules()


class Cells(NamedTuple):
    """How some targets are observed. One that is in no cell has both ends at its own value."""

    starts: np.ndarray
    ends: np.ndarray  # infinite at a bound
    widths: np.ndarray  # over which a cell's probability is spread when it is scored as a density; 1 outside the cells


@stored("ties")
@dataclass(frozen=True)
class Ties:
    values: np.ndarray  # in order
    lows: np.ndarray  # the ends of each value's cell
    highs: np.ndarray
    floor: float = -math.inf
    ceiling: float = math.inf
    chance_beyond: float = 0.0  # that the bounds, if they were only inferred, are none
    are_counts: bool = False  # whether every training target is a whole number, and some are tied

    @classmethod
    def none(cls) -> "Ties":
        return cls(np.empty(0), np.empty(0), np.empty(0))

    def _cell_of(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which targets lie in a cell, and the cells of those."""
        cells = np.searchsorted(self.highs, y, side="right")
        is_tied = cells < len(self.values)
        is_tied[is_tied] = y[is_tied] >= self.lows[cells[is_tied]]
        return is_tied, cells[is_tied]

    def cells(self, y: np.ndarray) -> Cells:
        is_tied, which = self._cell_of(y)
        values, lows, highs = self.values[which], self.lows[which], self.highs[which]
        cells = Cells(y.copy(), y.copy(), np.ones(len(y)))
        cells.starts[is_tied] = lows
        cells.ends[is_tied] = highs
        cells.widths[is_tied] = highs - lows
        if self.floor < self.ceiling:
            cells.starts[is_tied] = np.where(values == self.floor, highs, lows)
            cells.ends[is_tied] = np.select([values == self.floor, values == self.ceiling], [-np.inf, np.inf], highs)
        return cells

    def observed(self, y: np.ndarray) -> np.ndarray:
        """What would be recorded for these underlying values: within the bounds, and rounded to any tied value."""
        y = y.clip(self.floor, self.ceiling)
        is_tied, which = self._cell_of(y)
        y[is_tied] = self.values[which]
        return y

    def log_chance_of_range(self, y: np.ndarray) -> np.ndarray:
        """Zero for a target within the bounds or their cells, and for others the log of `chance_beyond`."""
        is_tied, _ = self._cell_of(y)
        is_within = is_tied | ((self.floor <= y) & (y <= self.ceiling))
        return np.where(is_within, 0.0, math.log(self.chance_beyond) if self.chance_beyond else -math.inf)

    def uncensored_range(self) -> tuple[float, float]:
        """Beyond these, every underlying value is recorded as a bound."""
        low = self.highs[self.values == self.floor].max(initial=self.floor)
        high = self.lows[self.values == self.ceiling].min(initial=self.ceiling)
        return float(low), float(high)


def _inferred_floor(values: np.ndarray, counts: np.ndarray) -> float:
    """From the distinct values, in order. Given their negatives, it finds the negative of the ceiling."""
    lowest, highest = values[0], values[-1]
    if counts[0] >= max(RULES.bound_count, RULES.least_share * counts.sum()) or len(values) == 1:
        return float(lowest)
    if 0 <= lowest <= highest - lowest:  # never negative, and near enough to zero for that to be no accident
        return 0.0
    for limit in RULES.limits:
        is_near = values < -limit * (1 - RULES.crowding)
        if -limit <= lowest and highest <= 0 and counts[is_near].sum() >= RULES.crowding * counts.sum() > 0:
            return -limit
    return -math.inf


def find_ties(y: np.ndarray, counts: np.ndarray, bounds: tuple[float | None, float | None] | None) -> Ties:
    """`counts` says how many measurements each target stands for. Without `bounds`, they are inferred."""
    values, which = np.unique(y, return_inverse=True)
    counts = np.bincount(which, counts)
    if bounds is None:
        floor, ceiling = _inferred_floor(values, counts), 0.0 - _inferred_floor(-values[::-1], counts[::-1])
        chance_beyond = 1 / (counts.sum() + 1)  # Laplace's rule of succession
    else:
        floor = -math.inf if bounds[0] is None else float(bounds[0])
        ceiling = math.inf if bounds[1] is None else float(bounds[1])
        chance_beyond = 0.0
        if values[0] < floor or values[-1] > ceiling:
            raise InputError(f"y runs from {values[0]:g} to {values[-1]:g}, which is outside bounds={bounds}")

    gaps = np.diff(values) if len(values) > 1 else np.array([RULES.lone_width * (abs(values[0]) or 1)])
    middles = values[:-1] + gaps[: len(values) - 1] / 2
    edges = np.concatenate([values[:1] - gaps[0] / 2, middles, values[-1:] + gaps[-1] / 2])
    is_tied = (counts >= max(RULES.least_count, RULES.least_share * counts.sum())) | np.isin(values, [floor, ceiling])
    is_tied &= (edges[:-1] < values) & (values < edges[1:])  # neighbouring floats leave no room for a cell
    are_counts = bool(is_tied.any() and (values == values.round()).all())
    lows, highs = edges[:-1][is_tied], edges[1:][is_tied]
    return Ties(values[is_tied], lows, highs, floor, ceiling, float(chance_beyond), are_counts)
