"""Counts with a Poisson distribution, whose log rate the net gives."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtri, pdtr, xlogy
from scipy.stats import poisson

from esl11bench.bayes.families.base import Likelihood, Loss, NumericFamily, NumericPredictive, Targets
from esl11bench.errors import InputError
from esl11bench.kernels.families import KINDS
from esl11bench.pickling import stored

_LARGEST_COUNT = 1e9  # beyond it, float32 cannot tell a rate to within its Poisson noise
_LARGEST_LOG_RATE = math.log(1e15)  # keeps the quantiles of wild rows among the whole numbers of a float


@dataclass(frozen=True)
class PoissonMixture(NumericPredictive):
    rates: np.ndarray  # (draw, row)

    def means(self) -> np.ndarray:
        return self.rates[..., None]

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        return poisson.logpmf(y, self.rates)

    def standardised(self) -> np.ndarray:
        return self.rates / self.deviation()

    def deviation(self) -> np.ndarray:
        return np.sqrt(self.rates.mean(0) + self.rates.var(0))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return np.column_stack([self._quantile(level) for level in levels])

    def _quantile(self, level: float) -> np.ndarray:
        """By bisection, between the bounds that Cantelli's inequality gives."""
        mean, deviation = self.rates.mean(0), self.deviation()
        too_low = np.floor(mean - deviation * math.sqrt((1 - level) / level) - 1).clip(-1)
        enough = np.ceil(mean + deviation * math.sqrt(level / (1 - level))).clip(0, 2.0**52)
        while (enough - too_low > 1).any():
            middle = np.ceil((too_low + enough) / 2)
            is_enough = pdtr(middle, self.rates).mean(0) >= level
            enough = np.where(is_enough, middle, enough)
            too_low = np.where(is_enough, too_low, middle)
        return np.abs(enough)  # rounding up gives minus zero


@stored("poisson")
@dataclass(frozen=True)
class Poisson(NumericFamily):
    """The rate is `typical_rate` times the exponential of the output."""

    typical_rate: float

    @property
    def loss_kind(self) -> int:
        return KINDS["poisson"]

    def likelihood(self, y: np.ndarray, weights: np.ndarray) -> Likelihood:
        saturated = xlogy(y, y) - y - gammaln(y + 1)  # what the deviance leaves out
        return Likelihood(Loss(y[:, None], self.typical_rate, (self.typical_rate,), float(weights @ saturated)))

    def scores(self, y: np.ndarray, parameters: np.ndarray, centres: np.ndarray | None = None) -> np.ndarray:
        return np.log((y + 0.5) / (self.typical_rate + 0.5))

    def predictive(self, outputs: np.ndarray, parameters: np.ndarray, added_variance: np.ndarray) -> PoissonMixture:
        """Evenly spaced normal deviates, one for each draw, stand for the added variance. They keep the mean."""
        n_draws = len(outputs)
        deviates = ndtri((np.arange(n_draws) + 0.5) / n_draws)
        factors = np.exp(np.outer(deviates - deviates.max(), np.sqrt(added_variance)))
        log_rates = outputs[..., 0].astype(float) + math.log(self.typical_rate)
        rates = np.exp(log_rates.clip(-_LARGEST_LOG_RATE, _LARGEST_LOG_RATE))
        return PoissonMixture(rates * factors / factors.mean(0))


def family_for(targets: Targets) -> Poisson:
    y = targets.y
    is_count = (y >= 0) & (y <= _LARGEST_COUNT) & (y == y.round())
    if not is_count.all():
        raise InputError(
            f'noise="poisson" needs counts, which are whole numbers from 0 to {_LARGEST_COUNT:g}, but y holds '
            f'{y[~is_count][0]:g}. The default noise="auto" takes any numbers.'
        )
    if targets.bounds not in (None, (None, None), (0, None)):
        raise InputError('noise="poisson" has a floor of 0 and no ceiling. For other bounds, use noise="auto".')
    return Poisson(float((targets.weights @ y + 0.5) / targets.weights.sum()))
