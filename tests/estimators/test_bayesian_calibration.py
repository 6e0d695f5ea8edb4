"""The corrections to a Bayesian classifier's draws."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.datasets import load_digits

from esl11bench import BayesianNetClassifier, NetPrior
from esl11bench.bayes.calibration import averaged_logits

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = {"n_warmup": 30, "n_draws": 30, "max_steps": 16, "random_state": 0}


def calibrated_and_plain(X, y):
    priors = NetPrior(leaves=None), NetPrior(leaves=None, calibrated=False)
    return [BayesianNetClassifier(prior=prior, **SHORT).fit(X, y) for prior in priors]


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return *calibrated_and_plain(X[:1200:3], y[:1200:3]), X[1:1200:3], y[1:1200:3]


def test_on_separable_classes_the_errors_expected_come_nearer_to_those_made(digits):
    *models, X, y = digits
    expected_errors = [1 - model.predict_proba(X).max(1).mean() for model in models]
    losses = [-model.log_predictive_density(X, y).mean() for model in models]
    assert 1 - models[0].score(X, y) < expected_errors[0] < 0.85 * expected_errors[1]
    assert losses[0] < 0.9 * losses[1]


def test_every_kind_of_prediction_has_the_same_corrections(digits):
    model, _, X, y = digits
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(model.predict_proba_draws(X).mean((0, 1)), probabilities, rtol=1e-5)
    np.testing.assert_allclose(np.exp(model.log_predictive_density(X, y)), probabilities[range(len(y)), y], rtol=1e-5)
    np.testing.assert_allclose(model.predict_proba(X[:1]), probabilities[:1], rtol=1e-4)
    np.testing.assert_array_equal(model.thin(4).predict_proba_draws(X), model.predict_proba_draws(X)[:, [0, -1]])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), probabilities)


@pytest.mark.filterwarnings("ignore:The leave-one-out")
def test_loo_scores_the_corrected_predictions(digits):
    model, plain, *_ = digits
    X, y = (values[:1200:3] for values in load_digits(return_X_y=True))
    held_out = model.loo()
    assert held_out.elpd + held_out.p == pytest.approx(model.log_predictive_density(X, y).sum(), rel=1e-4)
    assert held_out.elpd > plain.loo().elpd


def test_where_the_labels_are_noisy_the_draws_keep_their_spread():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = rng.random(1000) < expit(X[:, 0])
    calibrated, plain = (logit(model.predict_proba_draws(X)[..., 1]) for model in calibrated_and_plain(X, y))
    assert calibrated.std((0, 1)).mean() == pytest.approx(plain.std((0, 1)).mean(), rel=0.02)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 4), st.floats(0, 0.5))
def test_averaging_keeps_each_iterations_mean_and_has_the_variance_of_a_weighted_pair(seed, n_chains, share):
    outputs = np.random.default_rng(seed).normal(size=(n_chains, 2, 5000, 2))
    mixed = averaged_logits(outputs.reshape(-1, 5000, 2), np.array([share, 0])).reshape(outputs.shape)
    np.testing.assert_allclose(mixed.mean(0), outputs.mean(0), atol=1e-12)
    np.testing.assert_allclose(mixed.var((0, 2, 3)), [share**2 + (1 - share) ** 2, 1], rtol=0.05)


def test_a_lone_chain_is_not_averaged():
    outputs = np.random.default_rng(0).normal(size=(3, 4, 2))
    np.testing.assert_array_equal(averaged_logits(outputs, np.full(3, 0.4)), outputs)
