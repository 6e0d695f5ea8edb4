"""A predictive distribution with point masses is scored as its exact formulas say, on the scale of a Gaussian."""

import numpy as np
import pytest
from scipy import stats

from esl11bench.harness.evaluation.distribution import with_distribution
from esl11bench.harness.stats.metrics import METRICS, Predictions
from esl11bench.harness.stats.predictive import with_gaussian


class Counts:
    """Poisson counts of a unit, whose only input is the mean count."""

    def __init__(self, unit):
        self.unit = unit

    def predict(self, X):
        return self.unit * X[:, 0]

    def predict_quantiles(self, X, levels):
        return self.unit * stats.poisson.ppf(levels, X)

    def log_predictive_density(self, X, y):
        return stats.poisson.logpmf(np.round(y / self.unit), X[:, 0]) - np.log(self.unit)


def scored(unit, means, counts):
    model, X = Counts(unit), means[:, None]
    return with_distribution(model, X, Predictions(unit * counts, model.predict(X)))


def test_crps_and_coverage_of_counts_that_are_mostly_zero():
    rng = np.random.default_rng(0)
    means = rng.uniform(0.02, 1, 2000)
    counts = rng.poisson(means)
    predictions = scored(0.5, means, counts)
    values = np.arange(30)
    exact = 0.5 * np.square(stats.poisson.cdf(values, means[:, None]) - (values >= counts[:, None])).sum(1)
    assert METRICS["crps"](predictions) == pytest.approx(exact.mean(), rel=0.003)
    # Every interval starts at zero, and the zeros count as covered.
    assert METRICS["coverage"](predictions) == pytest.approx(np.mean(counts <= stats.poisson.ppf(0.95, means)))


@pytest.mark.parametrize("unit", [0.001, 1, 50])
def test_large_counts_score_as_the_gaussian_that_they_resemble_in_any_unit(unit):
    means = np.full(2000, 400.0)
    masses = scored(unit, means, np.random.default_rng(0).poisson(means))
    gaussian = with_gaussian(masses, unit * np.sqrt(means))
    assert METRICS["nll"](masses) == pytest.approx(METRICS["nll"](gaussian), abs=0.005)
    assert METRICS["crps"](masses) == pytest.approx(METRICS["crps"](gaussian), rel=0.005)


def test_a_target_below_the_floor_is_a_poor_score_and_not_a_missing_one():
    predictions = scored(1, np.ones(2), np.array([-1, 1]))
    assert 300 < METRICS["nll"](predictions) < np.inf and METRICS["coverage"](predictions) == 0.5
