"""With no true difference, how often each test finds one."""

import numpy as np
import pytest
from scipy.special import expit

from esl11bench.harness.stats import bayes, intervals, ranks
from esl11bench.harness.stats.metrics import METRICS, Predictions


def rate(trial, n_trials):
    rng = np.random.default_rng(0)
    return np.mean([trial(rng) for _ in range(n_trials)])


def test_friedman(monkeypatch):
    monkeypatch.setattr(ranks, "_PERMUTATIONS", 999)  # a permutation test holds its level with any number
    assert 0.025 < rate(lambda rng: ranks.friedman(ranks.rank_rows(rng.random((5, 5)))).p_value < 0.05, 500) < 0.075


def test_nemenyi():
    difference = ranks.critical_difference(5, 5)
    assert 0.02 < rate(lambda rng: np.ptp(ranks.rank_rows(rng.random((5, 5))).mean(0)) >= difference, 2000) < 0.06


def test_wilcoxon_holm():
    assert 0.015 < rate(lambda rng: min(ranks.wilcoxon_holm(rng.random((12, 4))).values()) < 0.05, 1000) < 0.06


def test_correlated_t():
    def trial(rng):
        gaps = rng.multivariate_normal(np.zeros(10), 0.2 + 0.8 * np.eye(10))
        return max(bayes.correlated_t(gaps, 0.2, 0)) > 0.975

    assert 0.035 < rate(trial, 2000) < 0.065


def test_the_signed_rank_test_needs_its_region_of_equivalence(monkeypatch):
    monkeypatch.setattr(bayes, "_DRAWS", 1000)

    def sure_of_a_winner(rope):
        return rate(lambda rng: max(bayes.signed_rank(rng.normal(0, 0.01, 5), rope)[::2]) > 0.95, 300)

    assert sure_of_a_winner(0.01) < 0.03 < 0.1 < sure_of_a_winner(0)


@pytest.mark.parametrize("metric", ["error", "ber", "log_loss", "auc", "brier"])
def test_paired_intervals(metric):
    def trial(rng):
        truth = (np.arange(150) < 30).astype(int)
        shared, pair = 2 * truth - 1.5 + rng.normal(size=150), []
        for chance in expit(shared + rng.normal(size=(2, 150))):
            given = Predictions(truth, (chance > 0.5).astype(int), None, np.c_[1 - chance, chance])
            pair.append(intervals.gather(METRICS[metric], [(np.arange(150), given)]))
        _, low, high = intervals.paired_estimate(*pair).interval()
        return not low < 0 < high

    assert 0.025 < rate(trial, 1500) < 0.07
