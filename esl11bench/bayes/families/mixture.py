"""A regressor's predictive distribution: for each row, an even mixture of one Student or Gaussian for each draw."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtri, stdtr

from esl11bench.kernels.hmc.draws import TABLE_BEND, refine_quantiles

_HALF_TABLE = 1024


def student_log_density(squares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """At values with these squares, for a scale of one. Infinite freedom gives the Gaussian."""
    if np.isinf(freedom).all():
        return -(squares + math.log(2 * math.pi)) / 2
    constant = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(math.pi * freedom) / 2
    return constant - (freedom + 1) / 2 * np.log1p(squares / freedom)


def _distribution_tables(freedoms: np.ndarray) -> np.ndarray:
    """Student's distribution function is too slow to call for each draw, row, level and step of a search."""
    places = np.arange(1, _HALF_TABLE + 1) / _HALF_TABLE - 1
    distinct, which = np.unique(freedoms, return_inverse=True)
    lower = np.zeros((len(distinct), _HALF_TABLE + 1))
    lower[:, 1:] = stdtr(distinct[:, None], TABLE_BEND * places / (1 + places))
    return np.hstack([lower, 1 - lower[:, -2::-1]])[which]


class Mixture(NamedTuple):
    locations: np.ndarray  # (draw, row)
    scales: np.ndarray  # (draw, row)
    freedoms: np.ndarray  # (draw, 1)

    def mean(self) -> np.ndarray:
        return self.locations.mean(0)

    def deviation(self) -> np.ndarray:
        noise_variances = self.scales**2 / (1 - 2 / self.freedoms)
        return np.sqrt(self.locations.var(0) + noise_variances.mean(0))

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """Of each row's value under each draw, shaped (draw, row)."""
        squares = np.square((values - self.locations) / self.scales)
        return student_log_density(squares, self.freedoms) - np.log(self.scales)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Shaped (row, level)."""
        spread = np.sqrt(self.locations.var(0) + np.median(self.scales, axis=0) ** 2)
        quantiles = self.mean()[:, None] + spread[:, None] * ndtri(levels)
        by_row = [np.array(values.T, float, order="C") for values in (self.locations, self.scales)]
        refine_quantiles(quantiles, np.array(levels, float), *by_row, _distribution_tables(self.freedoms.ravel()))
        return quantiles
