"""Each family's loss, gradient and predictive distribution, against SciPy's."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.interpolate import BSpline

from esl11bench import GroupPrior, NetPrior
from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.design import assemble
from esl11bench.bayes.families.poisson import Poisson
from esl11bench.bayes.families.student import Student
from esl11bench.bayes.families.ties import Ties
from esl11bench.bayes.families.warp import Warp
from esl11bench.bayes.mcmc.state import State
from esl11bench.bayes.posterior import Posterior, training_batch
from esl11bench.bayes.terms import table_terms
from esl11bench.bayes.terms.base import InputBlock
from esl11bench.kernels.hmc.leapfrog import new_particle
from esl11bench.network import Dense, Network
from esl11bench.training.scaling import Inputs

WARP = Warp(
    knots=np.array([0.0, 1, 2, 4, 8]),
    basis=np.array([[1.0, 0], [0.3, 1], [-0.3, 0], [-1, -0.5]]),
    scales=np.array([1.0, 0.6]),
    shares=np.array([0.3, 0.3, 0.2, 0.1, 0.1]),
)
# A floor at 0, a wide cell, a narrow one, and a ceiling at 7.
TIES = Ties(np.array([0.0, 2, 3, 7]), np.array([-0.25, 1.5, 2.999, 6.5]), np.array([0.25, 2.5, 3.001, 7.5]), 0.0, 7.0)
FAMILY = Student(
    GroupPrior(0.8, 7),
    WARP,
    TIES,
    True,
    True,
    0.01,
    warp_prior=GroupPrior(0.4, 8),
    skew_prior=GroupPrior(0.3, 5),
    linear_from=0.1,
)


def line_through(x, y):
    return BSpline(np.r_[x[0], x, x[-1]], y, k=1)


class TwoPiece(NamedTuple):
    """SciPy's Student, stretched by 1 + skew above its mode and by 1 - skew below."""

    freedom: float
    skew: float
    modes: np.ndarray = 0
    scales: np.ndarray = 1

    def _standard(self, x):
        stretch = 1 + np.sign(x - self.modes) * self.skew
        return (x - self.modes) / self.scales / stretch, stretch

    def pdf(self, x):
        return stats.t.pdf(self._standard(x)[0], self.freedom) / self.scales

    def cdf(self, x):
        t, stretch = self._standard(x)
        return np.where(t < 0, stretch * stats.t.cdf(t, self.freedom), 1 - stretch * stats.t.sf(t, self.freedom))

    def sf(self, x):
        return self._replace(skew=-self.skew, modes=-self.modes).cdf(-x)


class Twin:
    """One draw's distribution at some rows, written from docs/sampler.md."""

    def __init__(self, family, outputs, parameters):
        precision, freedom, self.skew, *coefficients = parameters
        warp, self.ties = family.warp, family.ties
        heights = np.r_[0, np.cumsum(np.diff(warp.knots) * np.exp(warp.basis @ coefficients))]
        heights -= np.average(heights, weights=warp.shares)
        heights /= math.sqrt(np.average(heights**2, weights=warp.shares))
        slopes = np.maximum(np.diff(heights) / np.diff(warp.knots), np.ptp(heights) / np.ptp(warp.knots) / 2)
        knots = np.r_[warp.knots[0] - 1, warp.knots, warp.knots[-1] + 1]
        heights = np.r_[heights[0] - slopes[0], heights, heights[-1] + slopes[-1]]
        self.score, self.target = line_through(knots, heights), line_through(heights, knots)
        log_factors, knee = outputs[:, 1:].sum(1), family.linear_from
        factors = np.where(log_factors > knee, np.exp(knee) * (1 + log_factors - knee), np.exp(log_factors))
        self.scales = np.sqrt((factors if family.is_varying else 1) ** 2 / precision + family.least_variance)
        self.modes, self.freedom = outputs[:, 0] - 1.6 * self.skew * self.scales, freedom

    @cached_property
    def law(self):
        return TwoPiece(self.freedom, self.skew, self.modes, self.scales)

    def log_densities(self, y):
        densities = self.law.pdf(self.score(y)) * self.score(y, nu=1)
        for value, low, high in zip(self.ties.values, self.ties.lows, self.ties.highs, strict=True):
            above_low = 1 if value == self.ties.floor else self.law.sf(self.score(low))
            above_high = 0 if value == self.ties.ceiling else self.law.sf(self.score(high))
            mass = self.law.cdf(self.score(high)) if value == self.ties.floor else above_low - above_high
            densities = np.where(y == value, mass / (high - low), densities)
        return np.log(densities)

    def recorded(self, scores):
        y = self.target(scores).clip(self.ties.floor, self.ties.ceiling)
        for value, low, high in zip(self.ties.values, self.ties.lows, self.ties.highs, strict=True):
            y[(low <= y) & (y < high)] = value
        return y


def assert_the_kernel_matches(family, y, parameters, log_densities):
    """Through a net without a hidden layer, on inputs that make its outputs its own weights."""
    rng = np.random.default_rng(0)
    n_cases, n_outputs = len(y), family.n_outputs
    inputs = InputBlock(slice(None), np.arange(n_cases), n_cases)
    model = assemble(
        Network(n_cases, [Dense(n_outputs)]), 0, [(term, inputs) for term in table_terms(NetPrior())], family
    )
    training = TrainingSet(Inputs(np.eye(n_cases, dtype=np.float32)), y, rng.uniform(0.5, 2, n_cases))
    state = State(new_particle(model.layout.size), math.nan, None, parameters)
    outputs = rng.normal(0, 0.5, (n_cases, n_outputs))
    state.particle.position[: outputs.size] = outputs.ravel()
    posterior = Posterior(model, training, training_batch(model, training))
    posterior.evaluate(state)
    assert posterior.loss.log_constant - state.loss == pytest.approx(
        training.weights @ log_densities(outputs), rel=1e-4
    )
    slopes = [
        (log_densities(outputs - step) - log_densities(outputs + step)) / 2e-5 for step in 1e-5 * np.eye(n_outputs)
    ]
    expected = np.column_stack(slopes) * training.weights[:, None]
    np.testing.assert_allclose(state.particle.gradient[: outputs.size], expected.ravel(), rtol=2e-3, atol=2e-3)
    state.particle.position[3] = math.nan
    posterior.evaluate(state)
    assert math.isnan(state.loss)


@pytest.mark.parametrize(("freedom", "skew"), [(4.0, 0), (4.0, 0.6), (11.0, -0.3), (math.inf, 0)])
@pytest.mark.parametrize("is_varying", [False, True])
@pytest.mark.parametrize("ties", [TIES, Ties.none()], ids=["ties", "no ties"])
def test_the_student_loss_and_its_gradient(ties, is_varying, freedom, skew):
    family = replace(FAMILY, ties=ties, is_varying=is_varying)
    y = np.resize([0, 0.7, 2, 1.2, 3, 5.5, 7], 45).astype(float)
    parameters = np.array([0.7, freedom, skew, 0.5, -0.3])
    assert_the_kernel_matches(family, y, parameters, lambda outputs: Twin(family, outputs, parameters).log_densities(y))


def test_the_poisson_loss_and_its_gradient():
    y = np.resize([0.0, 1, 2, 5, 40], 37)
    assert_the_kernel_matches(Poisson(3.0), y, np.empty(0), lambda out: stats.poisson.logpmf(y, 3 * np.exp(out[:, 0])))


def test_a_bound_far_in_a_gaussian_tail_keeps_its_log_probability():
    family = replace(FAMILY, is_varying=False, least_variance=0.0)
    outputs, parameters = np.array([[3.0], [30.0]]), np.array([1.0, math.inf, 0, 0, 0])
    twin = Twin(family, outputs, parameters)
    [found] = family.predictive(outputs[None], parameters[None], np.zeros(2)).log_densities(np.zeros(2))
    np.testing.assert_allclose(found, stats.norm.logcdf(twin.score(0.25) - outputs[:, 0]) - math.log(0.5), rtol=1e-5)


@settings(max_examples=20)
@given(st.integers(0, 2**31), st.integers(1, 20), st.booleans(), st.booleans(), st.floats(-2, 2))
def test_moments_quantiles_and_densities_are_those_of_one_distribution(seed, n_draws, is_gaussian, has_ties, log_size):
    rng = np.random.default_rng(seed)
    family = replace(FAMILY, ties=TIES if has_ties else Ties.none())
    outputs = rng.normal(0, 0.7, (n_draws, 3, 2))
    freedoms = np.full(n_draws, np.inf) if is_gaussian else rng.uniform(4, 64, n_draws)
    parameters = np.column_stack([np.full(n_draws, np.exp(log_size)), freedoms, rng.uniform(-0.8, 0.8, (n_draws, 3))])
    mixture = family.predictive(outputs, parameters, np.zeros(3))
    twins = [Twin(family, *draw) for draw in zip(outputs, parameters, strict=True)]

    # Quadrature over the noise, on a grid that reaches far into Student's tails.
    noise = np.sinh(np.linspace(-9, 9, 20_001))[:, None]
    moments = []
    for twin in twins:
        shares = TwoPiece(twin.freedom, twin.skew).pdf(noise) * np.hypot(noise, 1)
        values = twin.recorded(twin.modes + twin.scales * noise)
        moments.append([(shares * values**power).sum(0) / shares.sum() for power in (1, 2)])
    means, squares = np.moveaxis(moments, 1, 0)
    np.testing.assert_allclose(mixture.means()[..., 0], means, rtol=1e-3, atol=2e-3)
    np.testing.assert_allclose(mixture.deviation(), np.sqrt(squares.mean(0) - means.mean(0) ** 2), rtol=3e-3, atol=1e-3)

    levels = np.array([0.001, 0.05, 0.37, 0.5, 0.95, 0.999])
    for level, quantiles in zip(levels, mixture.quantiles(levels).T, strict=True):
        cells = family.ties.cells(quantiles)
        ends = np.sort([cells.starts, cells.ends], axis=0).clip(-1e9, 1e9)
        below, within = (np.mean([twin.law.cdf(twin.score(end)) for twin in twins], axis=0) for end in ends)
        assert (below < level + 2e-5).all() and (within > level - 2e-5).all()
        expected = np.array([twin.log_densities(quantiles) for twin in twins])
        is_likely = expected > -12
        np.testing.assert_allclose(mixture.log_densities(quantiles)[is_likely], expected[is_likely], atol=5e-3)


def test_the_density_with_point_masses_integrates_to_one():
    y = np.linspace(-0.25, 7.5, 31_000, endpoint=False) + 1e-4
    outputs = np.tile([0.2, 0.1], (1, len(y), 1))
    log_densities = FAMILY.predictive(outputs, np.array([[1.0, 5, -0.3, 0.4, 0.2]]), np.zeros(1)).log_densities(y)
    assert np.exp(log_densities).mean() * 7.75 == pytest.approx(1, abs=1e-3)


def test_the_poisson_mixture_has_scipys_quantiles_and_moments():
    log_rates = np.random.default_rng(0).normal([-3, 0, 2, 7], 0.3, (9, 4))
    mixture, parts = (
        Poisson(2.0).predictive(log_rates[..., None], None, np.zeros(4)),
        stats.poisson(2 * np.exp(log_rates)),
    )
    levels = np.array([0.01, 0.5, 0.95])
    for level, quantiles in zip(levels, mixture.quantiles(levels).T, strict=True):
        assert (parts.cdf(quantiles - 1).mean(0) < level).all() and (parts.cdf(quantiles).mean(0) >= level).all()
    np.testing.assert_allclose(mixture.deviation() ** 2, parts.var().mean(0) + parts.mean().var(0))
