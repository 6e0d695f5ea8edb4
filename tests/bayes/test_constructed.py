"""Constructed columns are made where they help, give no target away, and count towards their sources."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import log_loss

from esl11bench import BayesianNetClassifier, BayesianNetRegressor, NetPrior
from esl11bench.bayes.terms.base import Labels
from esl11bench.bayes.terms.constructed import construct

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = {"n_warmup": 25, "n_draws": 25, "max_steps": 16, "random_state": 0}


def constructed(codes, y, n_categories=0):
    is_category = np.arange(codes.shape[1]) < n_categories
    return construct(codes, ~is_category, is_category, Labels(y, np.ones(len(y)), 0))


@pytest.mark.parametrize("seed", range(3))
def test_noise_gets_no_formula(seed):
    rng = np.random.default_rng(seed)
    assert constructed(rng.normal(size=(1500, 25)), rng.normal(size=1500)) is None


def test_a_cases_target_means_know_neither_its_target_nor_a_later_one():
    rng = np.random.default_rng(0)
    codes = rng.integers(40, size=(1200, 1)).astype(float)
    y = np.sin(codes[:, 0]) + rng.normal(size=1200)
    made, own = constructed(codes, y, 1)
    scores = stats.norm.ppf(stats.rankdata(y) / 1201)
    earlier = [scores[:case][codes[:case, 0] == codes[case, 0]] for case in range(1200)]
    expected = [values.sum() / (len(values) + 3) for values in earlier]
    np.testing.assert_allclose(own[:, 2], made.ranks(np.c_[np.zeros(1200), expected])[:, 1], atol=0.05)


def test_a_balanced_design_is_not_decoded():
    """Means from other folds would here let the levels' own weights recover each training target."""
    rng = np.random.default_rng(0)
    effects = rng.normal(size=300)
    table = pd.DataFrame({"plot": pd.Categorical(np.arange(1500) % 300), "x": rng.normal(size=1500)})
    truth = effects[np.arange(1500) % 300] + table["x"]
    model = BayesianNetRegressor(random_state=0).fit(table, truth + rng.normal(0, 0.3, 1500))
    assert model._net.features.constructed.target_means
    assert np.mean((model.predict(table) - truth) ** 2) < 2 * 0.3**2 / 5


def accounts(n_rows, seed):
    """The class is told by whether two amounts, of any size, are nearly equal."""
    rng = np.random.default_rng(seed)
    owed = rng.lognormal(0, 2, n_rows)
    is_short = rng.random(n_rows) < 0.5
    paid = owed * (1 - rng.uniform(1e-5, 1e-4, n_rows) * np.where(is_short, 1, -1))
    return pd.DataFrame({"owed": owed, "paid": paid, "other": rng.normal(size=n_rows)}), is_short


def test_a_formula_is_found_and_counts_towards_its_columns():
    table, y = accounts(1500, 0)
    new, truth = accounts(500, 1)
    model = BayesianNetClassifier(**SHORT).fit(table, y)
    plain = BayesianNetClassifier(prior=NetPrior(constructed=False), **SHORT).fit(table, y)
    assert log_loss(truth, model.predict_proba(new)) < 0.1 < log_loss(truth, plain.predict_proba(new))
    assert list(model.relevances_.index) == ["owed", "paid", "other"]
    assert model.relevances_[["owed", "paid"]].min() > 0.5 > 0.1 > model.relevances_["other"]
    alone = pickle.loads(pickle.dumps(model)).predict_proba(new[:1])
    np.testing.assert_allclose(alone, model.predict_proba(new)[:1], atol=1e-5)


def test_a_thinned_model_forgets_levels_that_one_row_has_together():
    rng = np.random.default_rng(0)
    pairs = rng.integers(30, size=(2500, 2))
    y = rng.normal(size=(30, 30))[tuple(pairs.T)] + rng.normal(0, 0.3, 2500)
    table = pd.DataFrame(pairs, columns=["who", "what"]).astype("category")
    model = BayesianNetRegressor(**SHORT).fit(table, y)
    thinned = model.thin(10)
    whole, kept = (net._net.features.constructed.target_means[-1] for net in (model, thinned))
    assert whole.subset == (0, 1)
    assert (whole.summaries[:, 0] == 1).any() and not (kept.summaries[:, 0] == 1).any()
    assert model.score(table, y) > thinned.score(table, y) > 0.5
