"""The distribution of a number about the stack's mean, fitted to the held-out errors.

It is a mixture of three logistic distributions, which can be skewed and heavy-tailed. Its size varies from row to row.
As in the Bayesian net, what would fall beyond a floor or a ceiling is recorded there, and a tied value stands for a
cell. Each component is placed so that the mixture's mean, within the bounds, is the stack's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit, softmax

from esl11bench.bayes.families.ties import Cells, Ties
from esl11bench.pickling import stored

_FIRST_LOG_SIZES = np.log([0.25, 0.5, 1.0])  # of the components, in units of the mean absolute error
_N_COMPONENTS = len(_FIRST_LOG_SIZES)
_PRIOR_PRECISION = 2.0  # of each parameter, about its first value
_MOST_ROWS = 4000
_LEAST_ROOM = 1e-3  # between a component's mean and a bound, in its own size
_N_HALVINGS = 44
_NODES = np.linspace(-24, 24, 385)  # of a standard logistic distribution


def _log_one_less_exp(values: np.ndarray) -> np.ndarray:
    return np.log(-np.expm1(-values))


class Mixture(NamedTuple):
    """Of some rows."""

    shares: np.ndarray  # (component,)
    locations: np.ndarray  # (row, component), like the next
    sizes: np.ndarray
    ties: Ties

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        """A tied value's probability is spread evenly over its cell."""
        return self.log_densities_of_cells(self.ties.cells(y)) + self.ties.log_chance_of_range(y)

    def log_densities_of_cells(self, cells: Cells) -> np.ndarray:
        lows, highs = np.minimum(cells.starts, cells.ends)[:, None], np.maximum(cells.starts, cells.ends)[:, None]
        logs = log_expit((highs - self.locations) / self.sizes) + log_expit((self.locations - lows) / self.sizes)
        is_cell = (lows < highs)[:, 0]
        logs[is_cell] += _log_one_less_exp((highs - lows)[is_cell] / self.sizes[is_cell])
        logs -= np.log(np.where(is_cell[:, None], cells.widths[:, None], self.sizes))
        return np.logaddexp.reduce(logs + np.log(self.shares), axis=1)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Shaped (row, level). Each lies among the components' own, and is found by bisection."""
        locations, sizes = self.locations.T[..., None], self.sizes.T[..., None]
        own = locations + sizes * logit(levels)
        lows, highs = own.min(0), own.max(0)
        for _ in range(_N_HALVINGS):
            middles = (lows + highs) / 2
            is_above = np.tensordot(self.shares, expit((middles - locations) / sizes), 1) > levels
            lows, highs = np.where(is_above, lows, middles), np.where(is_above, middles, highs)
        quantiles = self.ties.observed(highs)
        return self.ties.observed(quantiles.round()) if self.ties.are_counts else quantiles

    def deviation(self) -> np.ndarray:
        chances = np.outer(self.shares, softmax(log_expit(_NODES) + log_expit(-_NODES)))
        values = (self.locations[..., None] + self.sizes[..., None] * _NODES).clip(self.ties.floor, self.ties.ceiling)
        units = self.sizes.max(1)
        errors = (values - np.tensordot(values, chances)[:, None, None]) / units[:, None, None]
        return units * np.sqrt(np.tensordot(errors**2, chances))


@stored("stack noise")
@dataclass(frozen=True)
class Noise:
    """The log of its size is linear in some clues, each of which is standardised."""

    ties: Ties
    unit: float
    parameters: np.ndarray  # for each component its share's logit, log size and offset; then a slope for each clue

    def mixture(self, means: np.ndarray, clues: np.ndarray) -> Mixture:
        logits, log_sizes, offsets = self.parameters[: 3 * _N_COMPONENTS].reshape(3, -1)
        shares = softmax(logits)
        offsets = offsets - shares @ offsets
        size = self.unit * np.exp(clues @ self.parameters[3 * _N_COMPONENTS :])[:, None]
        sizes = size * np.exp(_FIRST_LOG_SIZES + log_sizes)
        floor, ceiling = self.ties.floor, self.ties.ceiling
        room = np.minimum(means - floor, ceiling - means)[:, None] / size
        # The offsets shrink near a bound, so that no component's mean passes it.
        centres = means[:, None] + size * offsets / (1 + np.abs(offsets).max() / room.clip(_LEAST_ROOM))
        below, above = ((distances / sizes).clip(_LEAST_ROOM) for distances in (centres - floor, ceiling - centres))
        # The mean of a logistic that is stopped at its bounds is a difference of softplus functions. This inverts it.
        return Mixture(
            shares, centres + sizes * (_log_one_less_exp(below) - _log_one_less_exp(above)), sizes, self.ties
        )


def fit_noise(y: np.ndarray, weights: np.ndarray, means: np.ndarray, clues: np.ndarray, ties: Ties) -> Noise:
    """By the likelihood of held-out rows, under a weak prior."""
    rows = slice(None, None, 1 + len(y) // _MOST_ROWS)
    y, weights, means, clues = y[rows], weights[rows] / weights[rows].mean(), means[rows], clues[rows]
    unit = float(np.average(np.abs(y - means), weights=weights) + 1e-12 * (np.abs(y).max() or 1))
    cells = ties.cells(y)

    def loss(parameters: np.ndarray) -> float:
        logs = Noise(ties, unit, parameters).mixture(means, clues).log_densities_of_cells(cells) + np.log(unit)
        return float(_PRIOR_PRECISION / 2 * parameters @ parameters - weights @ logs) / len(y)

    first = np.zeros(3 * _N_COMPONENTS + clues.shape[1])
    found = minimize(loss, first, bounds=[(-8, 8)] * len(first), options={"maxiter": 40, "ftol": 1e-5})
    return Noise(ties, unit, found.x)
