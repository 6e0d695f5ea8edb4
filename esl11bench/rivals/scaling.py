"""Removing the units from inputs and targets, by rules learned from the training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from esl11bench.aliases import Matrix
from esl11bench.estimators.settings import checked_weights
from esl11bench.training.magnitudes import dense, divided

_SPREAD_OF_A_CONSTANT = 1e-12  # times its size
_FARTHEST = 1e6  # a new row's scaled value is cut to this, so that its square cannot overflow


@dataclass(frozen=True)
class Standardiser:
    """Gives a column variance one. A column of two values, such as a category's indicator, gets range one instead,
    lest a rare level outweigh everything else. Sparse columns are not centred."""

    largest: np.ndarray  # divided out first, so that no sum of squares overflows or vanishes
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def learn(cls, X: Matrix) -> Self:
        lowest = _flat(X.min(axis=0))
        highest = _flat(X.max(axis=0))
        largest = np.maximum(np.abs(lowest), np.abs(highest))
        largest[largest == 0] = 1
        X = divided(X, largest)
        lowest = lowest / largest
        highest = highest / largest
        mean = _flat(X.mean(axis=0))
        variance = column_variances(X)
        # Only a column with all its values at its two ends has the greatest variance that its mean allows.
        is_two_valued = variance >= (1 - 1e-9) * (mean - lowest) * (highest - mean)
        spread = np.where(is_two_valued, highest - lowest, np.sqrt(variance))
        spread[(highest == lowest) | (spread == 0)] = np.inf  # what never varied in training counts for nothing
        return cls(largest, np.zeros_like(mean) if sparse.issparse(X) else mean, spread)

    def apply(self, X: Matrix) -> Matrix:
        with np.errstate(over="ignore"):
            X = divided(X, self.largest)
            if isinstance(X, np.ndarray) or self.centre.any():
                return np.clip((np.nan_to_num(dense(X)) - self.centre) / self.spread, -_FARTHEST, _FARTHEST)
            X.data = np.clip(np.nan_to_num(X.data) / self.spread[X.indices], -_FARTHEST, _FARTHEST)
            return X


@dataclass(frozen=True)
class TargetScale:
    """The mean and standard deviation of a continuous target."""

    centre: float
    spread: float

    @classmethod
    def learn(cls, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Rows of weight zero play no part. A constant gets a spread so small that any model predicts it."""
        y = np.asarray(y, float)
        y = y[checked_weights(sample_weight, len(y)) > 0]
        if y.min() == y.max():
            return cls(float(y[0]), _SPREAD_OF_A_CONSTANT * abs(y[0]) or _SPREAD_OF_A_CONSTANT)
        _, exponent = np.frexp(np.abs(y).max())  # a power of two is divided out exactly
        shrunk = np.ldexp(y, -exponent)
        return cls(float(np.ldexp(shrunk.mean(), exponent)), float(np.ldexp(shrunk.std(), exponent)) or 1.0)

    def apply(self, y: ArrayLike) -> np.ndarray:
        return (np.asarray(y, float) - self.centre) / self.spread

    def restore(self, standardised: np.ndarray) -> np.ndarray:
        return self.centre + self.spread * standardised.astype(float)


def column_variances(X: Matrix) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return X.var(axis=0)
    return np.maximum(_flat(X.power(2).mean(axis=0)) - _flat(X.mean(axis=0)) ** 2, 0)


def _flat(by_column: Matrix) -> np.ndarray:
    return np.asarray(dense(by_column), float).ravel()
