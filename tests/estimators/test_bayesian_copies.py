"""Copies of rows are no evidence, but rows that repeat by nature are."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from esl11bench import BayesianNetClassifier, BayesianNetRegressor, NetPrior
from esl11bench.bayes.cases import class_cases

pytestmark = pytest.mark.filterwarnings("ignore:The leave-one-out figures", "ignore:The predictions have not settled")
SHORT = {"n_warmup": 10, "n_draws": 20, "random_state": 0}


def noisy(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    return X, (rng.random(n_rows) < expit(X[:, 0] - 1)).astype(int)


@pytest.mark.parametrize("few_valued", [False, True])
def test_a_table_given_several_times_gives_the_same_model(few_valued):
    X, y = noisy(200, 0)
    table = pd.DataFrame(X[:, :4].round() if few_valued else X)
    once = BayesianNetClassifier(**SHORT).fit(table, y)
    copied = BayesianNetClassifier(**SHORT).fit(pd.concat([table] * 3), np.tile(y, 3))
    weighted = BayesianNetClassifier(**SHORT).fit(table, y, np.full(200, 1e6))
    for model in (copied, weighted):
        np.testing.assert_array_equal(model.predict_proba(table), once.predict_proba(table))


@pytest.mark.parametrize("kind", [BayesianNetClassifier, BayesianNetRegressor])
def test_a_row_is_left_out_with_its_copies(kind):
    X, y = noisy(100, 0)
    once, twice = kind(**SHORT).fit(X, y), kind(**SHORT).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    np.testing.assert_allclose(twice.loo_predict()[:100], once.loo_predict())
    np.testing.assert_allclose(twice.loo().elpd_i[:100], once.loo().elpd_i)


def test_a_bootstrap_sample_teaches_about_as_much_as_its_distinct_rows():
    (X, y), (new, truth) = noisy(400, 0), noisy(4000, 1)
    rows = np.random.default_rng(0).integers(400, size=400)
    drawn, distinct = (
        log_loss(truth, BayesianNetClassifier(random_state=0).fit(X[kept], y[kept]).predict_proba(new))
        for kept in (rows, np.unique(rows))
    )
    assert drawn < 1.08 * distinct


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("prior", ["auto", "classic"])
def test_a_class_weight_multiplies_the_odds_of_each_draw(prior, n_classes):
    X, y = noisy(150, 0)
    y[: 30 * (n_classes - 2)] = 2
    class_weights = np.array([2, 40, 6])[:n_classes]
    settings = SHORT | {"prior": NetPrior(calibrated=False) if prior == "auto" else prior}
    plain = BayesianNetClassifier(**settings).fit(X, y)
    expected = plain.predict_proba_draws(X) * class_weights
    expected /= expected.sum(-1, keepdims=True)
    rows = np.repeat(np.arange(150), class_weights[y])
    copied = BayesianNetClassifier(**settings).fit(X[rows], y[rows])
    weighted = BayesianNetClassifier(**settings).fit(X, y, class_weights[y] / 7)
    for model in (copied, weighted, pickle.loads(pickle.dumps(weighted))):
        np.testing.assert_allclose(model.predict_proba_draws(X), expected, atol=1e-5)


def test_balanced_weights_do_not_make_it_memorise_a_rare_class():
    (X, y), (new, truth) = noisy(400, 0), noisy(4000, 1)
    is_kept = (y == 0) | (np.arange(400) % 5 == 0)
    X, y = X[is_kept], y[is_kept]
    weights, test_weights = compute_sample_weight("balanced", y), compute_sample_weight("balanced", truth)
    net = BayesianNetClassifier(random_state=0).fit(X, y, weights)
    found, linear = (
        log_loss(truth, model.predict_proba(new), sample_weight=test_weights)
        for model in (net, LogisticRegression().fit(X, y, weights))
    )
    assert found < 1.1 * linear
    assert log_loss(y, net.loo_predict(), sample_weight=weights) == pytest.approx(found, abs=0.15)


def test_one_much_copied_row_leaves_the_others_their_weight():
    X, y = noisy(100, 0)
    counts = np.r_[10_000.0, np.ones(99)]
    cases = class_cases(X, y, counts)
    np.testing.assert_array_equal(cases.weights, counts[cases.rows])


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_table_of_frequencies_keeps_its_counts(storage):
    rng = np.random.default_rng(0)
    doses = np.repeat(rng.normal(size=(30, 3)), 2, axis=0)
    corners = np.array(list(product([0.0, 1.0], repeat=3)))
    for X, y in ((doses, np.tile([0, 1], 30)), (corners, corners.sum(1).astype(int) % 2)):
        counts = rng.integers(1, 10**9, len(y))
        cases = class_cases(storage(X), y, counts.astype(float))
        np.testing.assert_array_equal(cases.weights, counts[cases.rows])


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 0.1, 1e30]), st.sampled_from([np.asarray, sparse.csr_array]))
def test_copies_keep_their_shares_but_are_no_observations(seed, unit, storage):
    X, y = noisy(50, seed)
    rows = np.random.default_rng(seed).integers(50, size=120)
    cases = class_cases(storage(X[rows]), y[rows], np.full(120, unit, float))
    counts = np.bincount(rows)[rows[cases.rows]]
    shares = cases.weights * cases.units
    np.testing.assert_allclose(shares / shares.sum(), counts / counts.sum())
    assert 1 - 1e-9 < cases.weights.mean() < 1.5
    assert (cases.n_observations == 1).all()


def test_a_class_whose_weight_underflows_beside_the_other_is_never_predicted():
    X, y = noisy(50, 0)
    assert BayesianNetClassifier(**SHORT).fit(X, y, np.where(y, 1e300, 1e-300)).predict(X).all()
