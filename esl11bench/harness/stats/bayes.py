"""Bayesian comparisons of two methods (Benavoli, Corani, Demsar and Zaffalon, 2017).

`gaps` are the first method's losses minus the second's. Gaps within `rope`, the region of practical
equivalence, do not matter.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

_DRAWS = 10_000
_PRIOR_STRENGTH = 0.5


class Odds(NamedTuple):
    first_better: float
    equivalent: float
    second_better: float


def correlated_t(gaps: np.ndarray, test_share: float, rope: float) -> Odds:
    """Over the folds of one set. Their training rows overlap, which widens the usual t distribution."""
    mean = gaps.mean()
    scale = np.sqrt(gaps.var(ddof=1) * (1 / len(gaps) + test_share / (1 - test_share)))
    if scale == 0:
        return Odds(float(mean < -rope), float(abs(mean) <= rope), float(mean > rope))
    below, not_above = stdtr(len(gaps) - 1, (np.array([-rope, rope]) - mean) / scale)
    return Odds(float(below), float(not_above - below), float(1 - not_above))


@lru_cache(1)
def _posterior_weights(n_sets: int, n_draws: int) -> np.ndarray:
    """Draw weights for the prior's pseudo-observation and each set. Every pair of a study takes the same ones."""
    return np.random.default_rng(0).dirichlet([_PRIOR_STRENGTH, *np.ones(n_sets)], n_draws)


def signed_rank(gaps: np.ndarray, rope: float) -> Odds:
    """Over data sets: the chance that each outcome is the likeliest on further sets like these."""
    flip = np.sort(gaps).tolist() > np.sort(-gaps).tolist()  # either order of the pair takes the same draws
    values = np.r_[0, np.sort(-gaps if flip else gaps)].clip(-1e300, 1e300)
    sums = values[:, None] + values
    weights = _posterior_weights(len(gaps), _DRAWS)
    below, above = (
        np.vecdot(weights @ np.heaviside(side * sums - 2 * rope, 0.5 if rope else 0), weights) for side in (-1, 1)
    )
    shares = np.bincount(np.argmax([below, 1 - below - above, above], axis=0), minlength=3) / _DRAWS
    return Odds(*(shares[::-1] if flip else shares).tolist())
