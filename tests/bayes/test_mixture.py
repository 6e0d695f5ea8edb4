"""The predictive distribution, against SciPy's Student."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from esl11bench.bayes.families.mixture import Mixture


@settings(max_examples=30)
@given(st.integers(0, 2**31), st.integers(1, 12), st.booleans(), st.floats(-6, 6), st.floats(0, 3))
def test_quantiles_densities_and_moments(seed, n_draws, is_gaussian, log_spread, unevenness):
    rng = np.random.default_rng(seed)
    locations = rng.normal(size=(n_draws, 3)) * np.exp(log_spread)
    scales = np.exp(unevenness * rng.normal(size=(n_draws, 3)))
    freedoms = np.full((n_draws, 1), np.inf) if is_gaussian else rng.uniform(3, 64, (n_draws, 1))
    mixture, parts = Mixture(locations, scales, freedoms), stats.t(freedoms, locations, scales)
    levels = np.array([0.001, 0.05, 0.37, 0.5, 0.95, 0.999])
    for level, quantiles in zip(levels, mixture.quantiles(levels).T, strict=True):
        np.testing.assert_allclose(parts.cdf(quantiles).mean(0), level, atol=5e-6)
        np.testing.assert_allclose(mixture.log_densities(quantiles), parts.logpdf(quantiles), rtol=1e-9, atol=1e-9)
    variance = (parts.var() + locations**2).mean(0) - locations.mean(0) ** 2
    np.testing.assert_allclose(mixture.deviation() ** 2, variance, rtol=1e-5)
