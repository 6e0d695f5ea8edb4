"""Weighted scores, scikit-learn's scorers, predictive distributions and ratings, each against something independent."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from esl11bench import InputError
from esl11bench.harness.stats import elo, ranks
from esl11bench.harness.stats.comparison import Performance, contrast, corrected_t
from esl11bench.harness.stats.intervals import Estimate, StandardError
from esl11bench.harness.stats.metrics import METRICS, Predictions, metrics_for, take
from esl11bench.harness.stats.predictive import QUANTILE_LEVELS, gaussian_crps, quantile_crps, with_gaussian
from esl11bench.harness.stats.scorers import check_metric, find_metric, from_other_scores, rehearsal, scorer_metric

SEEDS = st.integers(0, 10_000)
OF_ANY_CLASSES = {
    "accuracy", "f1_micro", "precision_micro", "recall_micro", "recall_weighted", "jaccard_micro", "roc_auc_ovr",
    "neg_log_loss", "neg_brier_score",
}  # fmt: skip
# By the number of classes, the scorers that must be had from our own scores, with no predictions.
FOLLOW_FROM_OURS = {
    0: {"neg_mean_squared_error", "neg_root_mean_squared_error"},
    2: OF_ANY_CLASSES | {"roc_auc"},
    3: OF_ANY_CLASSES,
}


def random_predictions(rng, task, n_rows=30):
    if task == "regression":
        return with_gaussian(Predictions(*rng.normal(size=(2, n_rows))), rng.uniform(0.5, 2, n_rows))
    counts = rng.integers(1, 4, (n_rows, rng.integers(2, 4)))
    chances = counts / counts.sum(1, keepdims=True)
    return Predictions(np.arange(n_rows) % counts.shape[1], chances.argmax(1), None, chances)


@settings(max_examples=20)
@given(SEEDS, st.sampled_from(["classification", "regression"]))
def test_a_whole_weight_is_that_many_copies_of_a_row(seed, task):
    rng = np.random.default_rng(seed)
    predictions, copies = random_predictions(rng, task), rng.integers(0, 4, 30)
    weighted, repeated = predictions._replace(weights=copies / 7), take(predictions, np.arange(30).repeat(copies))
    for name in metrics_for(task):
        assert METRICS[name](weighted) == pytest.approx(METRICS[name](repeated)), name


def test_a_weighted_mean_has_the_standard_error_of_a_ratio():
    rng = np.random.default_rng(0)
    truth, weights = rng.normal(size=400), rng.exponential(size=400)
    predictions = Predictions(truth, truth + 3 + rng.normal(size=400), weights=weights)
    found = Performance(METRICS["mse"], np.zeros(1), [(np.arange(400), predictions)]).estimate
    resampled = [METRICS["mse"](take(predictions, rng.integers(400, size=400))) for _ in range(1500)]
    assert found.value == pytest.approx(METRICS["mse"](predictions))
    assert found.errors[0].size == pytest.approx(np.std(resampled), rel=0.07)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labels", [[], [0, 1], [1, 2], ["b", "C", "a"]])
def test_every_scorer_gives_from_stored_predictions_what_it_gives_from_the_model(labels):
    rng = np.random.default_rng(0)
    X, weights, labels = rng.normal(size=(60, 2)), rng.uniform(1, 2, 60), np.array(labels)
    if len(labels):
        codes = np.argsort(np.argsort(X[:, 0] + rng.normal(size=60))) * len(labels) // 60
        y, task = labels[codes], "classification"
        model = GaussianNB().fit(X, y)
        chances = model.predict_proba(X)[:, np.argsort(np.argsort(labels))]
        stored = Predictions(codes, chances.argmax(1), None, chances, labels=labels)
    else:
        y, task = np.exp(X[:, 0] + rng.normal(size=60)), "regression"
        model = PoissonRegressor().fit(X, y)
        stored = Predictions(y, model.predict(X))
    n_checked, followed = 0, set()
    for name in metrics.get_scorer_names():
        try:
            check_metric(name, task, rehearsal(list(labels), None, is_weighted=False), "data")
        except InputError:
            continue
        try:
            expected = metrics.get_scorer(name)(model, X, y)
        except ValueError:  # it wants to be told the positive class, which for us is the second
            expected = metrics.get_scorer(name)(GaussianNB().fit(X, codes), X, codes)
        assert find_metric(name)(stored) == pytest.approx(expected) and find_metric(name).sign == -1, name
        ours = {own: METRICS[own](stored) for own in metrics_for(task)}
        if not np.isnan(derived := from_other_scores(name, ours)):
            assert derived == pytest.approx(expected), name
            followed.add(name)
        n_checked += 1
    assert followed == FOLLOW_FROM_OURS[len(labels)]
    name = "f1_macro" if len(labels) else "r2"
    expected = metrics.get_scorer(name)(model, X, y, sample_weight=weights)
    assert n_checked >= {0: 12, 2: 38, 3: 30}[len(labels)] and find_metric(name)(
        stored._replace(weights=weights)
    ) == pytest.approx(expected)


def test_a_scorer_that_sums_the_weights_does_not_see_their_unit():
    def cost(truth, said, sample_weight):
        return np.sum(sample_weight * (truth != said))

    own = scorer_metric("m:cost", metrics.make_scorer(cost, greater_is_better=False))
    predictions = Predictions(np.array([0, 1, 1, 0]), np.array([1, 1, 1, 1]))
    found = [own(predictions._replace(weights=unit * np.array([3.0, 2, 1, 0]))) for unit in (1e-3, 1, 1e3, 0)]
    np.testing.assert_allclose(found, [1.5, 1.5, 1.5, np.nan])


def test_scorers_use_decisions_and_are_empty_without_what_they_need():
    X = np.random.default_rng(0).normal(size=(40, 1))
    codes = (X[:, 0] + np.tile([-1, 1], 20) > 0).astype(int)
    model, labels = LinearSVC().fit(X, codes), np.array(["no", "Yes"])
    stored = Predictions(codes, model.predict(X), decisions=model.decision_function(X), labels=labels)
    assert find_metric("roc_auc")(stored) == pytest.approx(metrics.roc_auc_score(codes, stored.decisions))
    assert np.isnan(find_metric("neg_log_loss")(stored))
    own = scorer_metric("m:recall", metrics.make_scorer(metrics.recall_score, pos_label="no"))
    assert own(stored) == metrics.recall_score(codes, stored.predicted, pos_label=0) and own.loss(0.5) == -0.5


@pytest.mark.parametrize(("truth", "mean", "sd"), [(0, 0, 1), (3, 1, 0.5), (-40, 2, 7)])
def test_gaussian_scores_against_their_definitions(truth, mean, sd):
    law, (y, m, s) = stats.norm(mean, sd), np.array([[truth], [mean], [sd]], float)
    below, above = (
        integrate.quad(lambda x: law.cdf(x) ** 2, -99, truth),
        integrate.quad(lambda x: law.sf(x) ** 2, truth, 99),
    )
    found = with_gaussian(Predictions(y, m), s)
    assert found.crps == pytest.approx(below[0] + above[0]) and found.log_density == pytest.approx(law.logpdf(y))
    assert np.r_[found.lower, found.upper] == pytest.approx(law.interval(0.9))


def test_crps_from_quantiles_is_near_the_closed_form():
    truth = np.linspace(-8, 8, 81)
    quantiles = np.tile(stats.norm(1, 2).ppf(QUANTILE_LEVELS), (81, 1))
    np.testing.assert_allclose(quantile_crps(truth, quantiles), gaussian_crps(truth, 1, np.full(81, 2)), rtol=1e-3)
    certain = with_gaussian(Predictions(np.array([0.0, 3.0]), np.zeros(2)), np.zeros(2))
    assert certain.crps.tolist() == [0, 3] and np.isfinite(certain.log_density).all()


def test_elo_is_a_logistic_regression_on_wins():
    losses = np.random.default_rng(0).normal(size=(9, 4, 3)) + np.array([0, 1, 3])
    shares = np.array([elo.win_shares(by_split) for by_split in losses])
    assert shares[0, 0, 1] == np.mean(losses[0, :, 0] < losses[0, :, 1])
    pairs = [(a, b) for a in range(3) for b in range(3) if a != b]
    games = np.array([np.eye(3)[a] - np.eye(3)[b] for a, b in pairs])
    wins = np.array([shares[:, a, b].sum() + 0.25 for a, b in pairs])  # with each method's one drawn game
    model = LogisticRegression(C=1e12, fit_intercept=False, tol=1e-10)
    [strengths] = model.fit(np.r_[games, -games], np.repeat([1, 0], 6), np.r_[wins, wins]).coef_
    rating, low, high = elo.elo(shares)
    np.testing.assert_allclose(rating, 1000 + 400 / np.log(10) * (strengths - strengths.mean()), atol=0.01)
    assert (low < rating).all() and (rating < high).all()
    assert np.isfinite(elo.elo(np.array([elo.win_shares(np.arange(12.0)[None])] * 48))).all()
    assert elo.win_shares(np.array([[1, 1, np.nan]]))[0].tolist() == [0.5, 0.5, 1]


def test_what_the_figures_draw():
    assert ranks.pareto_front(np.array([1, 2, 3, 4, 1]), np.array([5, 6, 2, 2, 7])) == [0, 2]
    assert ranks.nemenyi_groups(np.array([1, 2, 2.5, 4, 9]), 2.1) == [(1, 2.5), (2, 4)]
    losses = np.array([[1, 2, 5, np.nan], [3, 3, 3, 3]])
    assert ranks.normalised_scores(losses).tolist() == [[1, 0.75, 0, 0], [1, 1, 1, 1]]


def test_a_p_value_is_the_level_at_which_the_interval_reaches_zero():
    for errors in [StandardError(1, 5)], [StandardError(1, 50), StandardError(0.5, 3)]:
        estimate = Estimate(3, 3, tuple(errors))
        assert estimate.interval(1 - estimate.p_value()).low == pytest.approx(0, abs=1e-6)
    gaps = np.array([1, 3, 2, 5, 4.0])
    widened = stats.ttest_1samp(gaps, 0).statistic / np.sqrt(1 + 5 * 0.25)
    assert corrected_t(gaps, 0.2).p_value() == pytest.approx(2 * stats.t.sf(widened, 4))


def performance(metric, predictions):
    return Performance(metric, np.array([metric(predictions)]), [(np.arange(len(predictions.truth)), predictions)])


def test_a_scorers_bootstrap_agrees_with_the_terms_of_the_same_score():
    pair = [random_predictions(np.random.default_rng(seed), "regression", 300) for seed in (0, 1)]
    by_terms, by_bootstrap = (
        contrast(*(performance(find_metric(name), side) for side in pair)).gap
        for name in ("mse", "neg_mean_squared_error")
    )
    assert by_bootstrap.estimate == pytest.approx(by_terms.estimate)
    assert by_bootstrap.high - by_bootstrap.low == pytest.approx(by_terms.high - by_terms.low, rel=0.2)


def test_coverage_is_compared_by_its_distance_from_the_aim():
    truth = np.arange(1000.0)
    over, under = (Predictions(truth, truth, lower=truth * 0, upper=truth * 0 + top) for top in (949, 849))
    found = contrast(performance(METRICS["coverage"], over), performance(METRICS["coverage"], under))
    assert found.gap.estimate == pytest.approx(0, abs=1e-9) and found.p_value > 0.99
