"""The approximate sampler is near the exact one, and categories that are looked up pool their levels."""

import pickle

import numpy as np
import pandas as pd
import pytest

from esl11bench import BayesianNetClassifier, BayesianNetRegressor, GroupPrior, InputError, NetPrior
from esl11bench.bayes.mcmc import langevin
from tests.bayes.test_posterior import KNOWN_SCALES, exact_linear_posterior

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def curved(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    truth = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2
    return X, truth + rng.normal(0, 0.5, n_rows), truth


def linear_draws(X, y, new):
    settings = {"prior": KNOWN_SCALES, "noise": "gaussian", "scaling": "none", "sampler": "minibatch"}
    return BayesianNetRegressor((), n_draws=250, random_state=0, **settings).fit(X, y).predict_draws(new)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_linear_regression_is_near_its_exact_posterior(is_sparse):
    """The last input is zero in training, so only the prior holds its weight."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 12)) * (rng.random((3000, 12)) < (0.08 if is_sparse else 1))
    X[:, -1] = 0
    y = X @ rng.normal(0, 0.5, 12) + rng.normal(1, 0.5, 3000)
    draws = linear_draws(X, y, np.eye(12)).reshape(-1, 12)
    mean, covariance = exact_linear_posterior(X, y)
    at = np.c_[np.eye(12), np.ones(12)]
    deviations = np.sqrt(np.diag(at @ covariance @ at.T))
    assert np.abs((draws.mean(0) - at @ mean) / deviations).max() < 0.35
    np.testing.assert_allclose(draws.std(0), deviations, rtol=0.25)


def test_weights_that_only_the_prior_holds_keep_its_scale(monkeypatch):
    """A temperature that is a few percent off would make a learned scale drift without end."""
    monkeypatch.setattr("esl11bench.bayes.terms.rowspace.is_worthwhile", lambda _: False)
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=640), np.zeros((640, 2600))]
    prior = NetPrior(inputs=GroupPrior(2.0, 1e9), direct=None, steps=None, curves=None, ridge=False)
    model = BayesianNetClassifier((), prior=prior, scaling="none", sampler="minibatch", n_draws=30, random_state=0)
    net = model.fit(X, X[:, 0] + rng.normal(size=640) > 0)._net
    assert net.features.row_space is None
    idle = np.array([chain.draws.parameters[:, 1:2601] for chain in net.chains])
    assert idle.var() == pytest.approx(4 / 2601, rel=0.02)


def test_a_net_predicts_as_under_the_exact_sampler():
    X, y, _ = curved(3000)
    new, _, truth = curved(500, seed=1)
    exact, approximate = (
        BayesianNetRegressor(sampler=sampler, random_state=0).fit(X, y) for sampler in ("exact", "minibatch")
    )
    assert (exact.diagnostics_["sampler"], exact.diagnostics_["exact"]) == ("exact", True)
    assert (approximate.diagnostics_["sampler"], approximate.diagnostics_["exact"]) == ("minibatch", False)
    errors = [np.mean((model.predict(new) - truth) ** 2) for model in (exact, approximate)]
    assert max(errors) < 0.2 * 0.5**2
    draws = [model.predict_draws(new) for model in (exact, approximate)]
    exact_spread, spread = (np.median(values.std((0, 1))) for values in draws)
    assert 0.55 * exact_spread < spread < 1.2 * exact_spread
    is_covered = np.abs(draws[1].mean((0, 1)) - truth) < 1.645 * draws[1].std((0, 1))
    assert is_covered.mean() > 0.72  # of a nominal 0.9
    assert np.abs(approximate.predict_interval(new) - exact.predict_interval(new)).mean() < 0.1


@pytest.mark.parametrize(
    ("kind", "n_rows", "settings", "expected"),
    [
        (BayesianNetRegressor, 4999, {}, "exact"),
        (BayesianNetRegressor, 5000, {}, "minibatch"),
        (BayesianNetRegressor, 5000, {"max_steps": 2}, "exact"),
        (BayesianNetRegressor, 5000, {"until": "posterior"}, "exact"),
        (BayesianNetClassifier, 9999, {}, "exact"),
        (BayesianNetClassifier, 10_000, {}, "minibatch"),
    ],
)
def test_the_sampler_is_chosen_by_size(kind, n_rows, settings, expected):
    X, y, _ = curved(n_rows)
    model = kind(2, n_warmup=0, n_draws=1, n_chains=1, **settings).fit(X, y if kind is BayesianNetRegressor else y > 0)
    assert model.diagnostics_["sampler"] == expected


@pytest.mark.parametrize("settings", [{"step_size": 0.1}, {"max_steps": 8}, {"until": "posterior"}])
def test_the_exact_samplers_settings_are_refused(settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))}.* is for the exact sampler"):
        BayesianNetRegressor(sampler="minibatch", **settings).fit(*curved(100)[:2])


@pytest.mark.parametrize("n_rows", [3, 700])
def test_a_seed_gives_one_result_on_any_threads_and_in_any_parts(n_rows):
    X, y, _ = curved(n_rows)
    settings = {"sampler": "minibatch", "n_warmup": 4, "random_state": 0}
    whole = BayesianNetRegressor(n_draws=7, n_jobs=2, **settings).fit(X, y)
    resumed = pickle.loads(pickle.dumps(BayesianNetRegressor(n_draws=4, **settings).fit(X, y))).sample_more(3)
    np.testing.assert_array_equal(resumed.predict_draws(X), whole.predict_draws(X))
    assert resumed.n_gradients_ == whole.n_gradients_


def test_a_minibatch_counts_as_its_share_of_a_gradient(monkeypatch):
    X, y, _ = curved(640)
    model = BayesianNetClassifier(sampler="minibatch", n_warmup=0, n_draws=1, n_chains=1).fit(X, y > 0)
    before, n_steps, take = model.n_gradients_, [], langevin.take_minibatch_steps
    monkeypatch.setattr(langevin, "take_minibatch_steps", lambda *given: n_steps.append(len(given[3])) or take(*given))
    assert model.sample_more(5).n_gradients_ - before == pytest.approx(sum(n_steps) * 64 / 640 + 5, abs=1)


def shops(n_rows, seed):
    """Each of 400 shops has its own level, and 30 colours mean nothing."""
    levels = np.random.default_rng(99).normal(size=400)
    rng = np.random.default_rng(seed)
    shop = rng.integers(400, size=n_rows)
    table = pd.DataFrame({"x": rng.normal(size=n_rows), "shop": [f"shop {number}" for number in shop]})
    table["colour"] = pd.Categorical(rng.integers(30, size=n_rows))
    truth = table["x"].to_numpy() + levels[shop]
    return table, truth + rng.normal(0, 0.5, n_rows), truth


@pytest.mark.parametrize("sampler", ["exact", "minibatch"])
def test_every_level_of_a_large_category_is_learnt(sampler):
    table, y, _ = shops(3000, 0)
    new, _, truth = shops(1000, 1)
    model = BayesianNetRegressor(sampler=sampler, random_state=0).fit(table, y)
    # With about 7.5 rows to a shop, the best error is 0.04. The 256 commonest levels alone would give 0.37.
    assert np.mean((model.predict(new) - truth) ** 2) < 0.07
    for fitted in model, pickle.loads(pickle.dumps(model.thin(10))):
        assert fitted.relevances_["shop"] > 0.9 > 0.2 > fitted.relevances_["colour"]
    _, known = model.predict(new, return_std=True)
    mean, unknown = model.predict(new.assign(shop="a new shop"), return_std=True)
    assert np.median(unknown) > 1.1 * np.median(known)
    assert np.abs(np.mean(mean - new["x"])) < 0.8
