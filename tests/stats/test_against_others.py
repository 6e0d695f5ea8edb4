"""Statistics against SciPy, scikit-learn, scikit-posthocs and baycomp."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from esl11bench.harness.stats import bayes, intervals, ranks
from esl11bench.harness.stats.comparison import Performance
from esl11bench.harness.stats.metrics import METRICS, Predictions, balanced_choices

SEEDS = st.integers(0, 10_000)


@settings(max_examples=30)
@given(SEEDS, st.integers(2, 4))
def test_metrics(seed, n_classes):
    rng = np.random.default_rng(seed)
    truth = np.r_[np.arange(n_classes), rng.integers(n_classes, size=40)]
    counts = rng.integers(1, 5, (len(truth), n_classes))  # so that probabilities tie
    chances = counts / counts.sum(1, keepdims=True)
    given, chosen = Predictions(truth, chances.argmax(1), None, chances), chances.argmax(1)
    binary_or_all = chances[:, 1] if n_classes == 2 else chances
    expected = {
        "error": 1 - metrics.accuracy_score(truth, chosen),
        "ber": 1 - metrics.balanced_accuracy_score(truth, chosen),
        "log_loss": metrics.log_loss(truth, chances),
        "auc": metrics.roc_auc_score(truth, binary_or_all, multi_class="ovr"),
        "brier": metrics.brier_score_loss(truth, binary_or_all),
        "mse": metrics.mean_squared_error(truth, chosen),
    }
    assert {name: METRICS[name](given) for name in expected} == pytest.approx(expected)


def test_the_balanced_threshold_is_the_training_share():
    chances = np.array([[0.91, 0.09, 0], [0.89, 0.11, 0]])
    assert balanced_choices(chances, np.array([0.9, 0.1, 0])).tolist() == [0, 1]


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=12))
def test_ranks(values):
    np.testing.assert_array_equal(ranks.tied_ranks(np.array(values) / 10), stats.rankdata(values))


def test_rounding_ties_and_failures_come_last():
    assert ranks.tied_ranks(np.array([np.nan, 0.3 - 0.2, 0.2 - 0.1, 5, np.nan])).tolist() == [4.5, 1.5, 1.5, 3, 4.5]
    assert ranks.tied_ranks(np.array([2e-15, 1e-15])).tolist() == [2, 1]
    first, second = np.array([0.3, 0.1, 0.9, 0.7]), np.array([0.2, 0.2, 0.5, 0.1])
    assert ranks.wilcoxon(first, second) == ranks.wilcoxon(np.rint(10 * first), np.rint(10 * second)) == 0.375
    assert ranks.differences(np.array([np.nan, np.nan, 1]), np.array([1, np.nan, np.nan])).tolist() == [
        np.inf,
        0,
        -np.inf,
    ]


@settings(max_examples=25)
@given(SEEDS)
def test_wilcoxon_with_ties_and_zeros(seed):
    first, second = np.random.default_rng(seed).integers(0, 7, (2, 7)).astype(float)
    if np.count_nonzero(gaps := first - second) > 1:
        expected = stats.wilcoxon(gaps[gaps != 0], method=stats.PermutationMethod()).pvalue
        assert ranks.wilcoxon(first, second) == pytest.approx(expected)


def test_friedman_has_scipys_statistic_and_the_enumerated_p_value():
    losses = np.array([[1, 2, 3], [1, 3, 2], [1, 2, 2], [2, 1, 3]], float)
    found, rows = ranks.friedman(ranks.rank_rows(losses)), stats.rankdata(losses, axis=1)
    assert found.statistic == pytest.approx(stats.friedmanchisquare(*losses.T).statistic)
    spreads = np.square(np.sum(list(itertools.product(*map(itertools.permutations, rows))), axis=1)).sum(1)
    assert found.p_value == pytest.approx(np.mean(spreads >= np.square(rows.sum(0)).sum()), abs=0.01)
    assert ranks.friedman(rows[::-1, ::-1]) == found


def test_post_hoc_tests():
    posthocs = pytest.importorskip("scikit_posthocs")
    losses = np.random.default_rng(0).normal(size=(14, 4)) + np.array([0, 0.3, 1, 2])
    means, nemenyi = ranks.rank_rows(losses).mean(0), posthocs.posthoc_nemenyi_friedman(losses).to_numpy()
    separated = np.abs(means[:, None] - means) >= ranks.critical_difference(14, 4)
    assert separated.any() and (separated == (nemenyi < 0.05)).all()
    holm = posthocs.posthoc_wilcoxon(losses.T, p_adjust="holm").to_numpy()
    assert ranks.wilcoxon_holm(losses) == pytest.approx(
        {pair: holm[pair] for pair in itertools.combinations(range(4), 2)}
    )


def test_what_five_sets_cannot_show():
    assert ranks.critical_difference(5, 5) == pytest.approx(2.73, abs=0.005)
    assert ranks.wilcoxon(np.arange(5.0) + 1, np.zeros(5)) == 0.0625
    assert (ranks.sets_for_wilcoxon_holm(5), ranks.sets_for_wilcoxon_holm(2), ranks.sets_for_nemenyi(5)) == (9, 6, 3)
    for n_sets, passes in (8, False), (9, True):
        assert (min(ranks.wilcoxon_holm(np.outer(1 + np.arange(n_sets), np.arange(5.0))).values()) < 0.05) == passes
    assert [ranks.friedman(np.tile([1.0, 2.0], (n_sets, 1))).testable for n_sets in (5, 6)] == [False, True]
    assert ranks.friedman(np.full((4, 3), 2.0)).p_value == 1


def test_bayesian_tests():
    baycomp = pytest.importorskip("baycomp")
    first, second = np.random.default_rng(0).normal([[0.80], [0.79]], 0.02, (2, 10))  # accuracies
    assert bayes.correlated_t(second - first, 1 / 5, 0.01) == pytest.approx(
        baycomp.two_on_single(first, second, 0.01, runs=2)
    )
    odds = bayes.signed_rank(second - first, 0.01)
    assert odds == pytest.approx(
        baycomp.two_on_multiple(first, second, 0.01, nsamples=10_000, random_state=0), abs=0.025
    )
    assert bayes.signed_rank(first - second, 0.01) == odds[::-1]
    assert bayes.signed_rank(np.zeros(5), 0.01) == bayes.correlated_t(np.zeros(5), 0.2, 0.01) == (0, 1, 0)


def evidence(metric, predictions, repeats=1, groups=None):
    return intervals.gather(METRICS[metric], [(np.arange(len(predictions.truth)), predictions)] * repeats, groups)


def test_continuous_losses_get_the_paired_t_interval_however_often_a_row_is_tested():
    truth, first, second = np.random.default_rng(0).normal(size=(3, 30))
    expected = stats.ttest_rel((first - truth) ** 2, (second - truth) ** 2).confidence_interval()
    for repeats in 1, 5:
        pair = [evidence("mse", Predictions(truth, guess), repeats) for guess in (first, second)]
        assert intervals.paired_estimate(*pair).interval()[1:] == pytest.approx(expected)
    copies = [
        evidence("mse", Predictions(truth.repeat(4), guess.repeat(4)), 1, np.arange(30).repeat(4))
        for guess in (first, second)
    ]
    assert intervals.paired_estimate(*copies).interval()[1:] == pytest.approx(expected)


@pytest.mark.parametrize("n_wrong", [0, 3, 15])
def test_error_intervals_are_close_to_wilsons(n_wrong):
    tested = [(np.arange(100), Predictions(np.zeros(100, int), np.arange(100) < n_wrong))]
    found = Performance(METRICS["error"], np.array([n_wrong / 100]), tested).interval()
    assert found[1:] == pytest.approx(stats.binomtest(n_wrong, 100).proportion_ci(method="wilson"), abs=0.011)


@pytest.mark.parametrize("n_methods", [2, 3, 12, 100, 10_000])
def test_the_critical_difference_has_scipys_quantile(n_methods):
    expected = stats.studentized_range.ppf(0.95, n_methods, np.inf) * np.sqrt(n_methods * (n_methods + 1) / 60)
    assert ranks.critical_difference(5, n_methods) == pytest.approx(expected, rel=1e-8)
