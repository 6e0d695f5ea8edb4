"""The Bayesian nets on wild or useless inputs, far from the data, with odd weights, and in service."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logsumexp

from esl11bench import BayesianNetClassifier, BayesianNetRegressor
from esl11bench.bayes.tails import find_tails

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:The leave-one-out"),
]
SHORT = {"n_warmup": 30, "n_draws": 30, "max_steps": 16, "random_state": 0}
KINDS = pytest.mark.parametrize("kind", [BayesianNetClassifier, BayesianNetRegressor])


def target_for(kind, score):
    return score > 0 if kind is BayesianNetClassifier else score


@KINDS
@pytest.mark.parametrize("wild", [-9999, 1e30])
def test_a_wild_cell_does_not_erase_its_column(kind, wild):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1250, 3))
    y = target_for(kind, X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 1250))
    X[7, 0] = wild
    assert kind(random_state=0).fit(X[:250], y[:250]).score(X[250:], y[250:]) > 0.85


def test_compression_keeps_the_order_and_the_usual_values_however_they_are_stored():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=900), rng.lognormal(0, 2, 900), rng.random(900) < 0.5] * (rng.random((900, 3)) < 0.1)
    compression = find_tails(X)
    assert compression.columns.tolist() == [1]
    np.testing.assert_array_equal(np.argsort(compression(X), 0, kind="stable"), np.argsort(X, 0, kind="stable"))
    rows = sparse.csr_array(X)
    np.testing.assert_allclose(find_tails(rows)(rows).toarray(), compression(X))


@pytest.mark.parametrize("is_linear", [False, True])
def test_a_long_tailed_input_is_followed_only_if_its_effect_is_straight(is_linear):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(0, 1.5, 300), rng.normal(size=300)]
    effect = (lambda x: x) if is_linear else np.log
    model = BayesianNetRegressor(random_state=0).fit(X, effect(X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, 300))
    far = 5 * X[:, 0].max()
    assert model.predict([[far, 0]])[0] == pytest.approx(effect(far), rel=0.1 if is_linear else 0.5)


def test_far_from_the_data_the_spread_grows_about_as_the_distance():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 2))
    model = BayesianNetRegressor(random_state=0).fit(X, X[:, 0] + np.exp(X[:, 1] / 2) * rng.normal(0, 0.3, 300))
    _, deviations = model.predict([[0, 20], [0, 200], [20, 0], [200, 0]], return_std=True)
    assert (deviations[1::2] / deviations[::2] > 4).all() and (deviations[1::2] / deviations[::2] < 40).all()
    ends = model.predict_interval([[1e300, -1e300]])
    assert np.isfinite(ends).all() and ends[0, 0] < ends[0, 1]


def test_a_forecast_allows_for_a_trend_that_stops():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=260)})
    y = np.minimum(np.arange(260), 200) / 20 + rng.normal(0, 0.3, 260)
    low, high = BayesianNetRegressor(random_state=0).fit(frame[:200], y[:200]).predict_interval(frame).T
    assert np.mean((low < y) & (y < high), where=np.arange(260) >= 200) > 0.6
    assert np.median((high - low)[:200]) < 1.2


@KINDS
def test_useless_columns_teach_nothing_and_loo_says_so(kind):
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(2200, 80)), target_for(kind, rng.normal(size=2200))
    model = kind(random_state=0).fit(X[:200], y[:200])
    of_new_rows = model.log_predictive_density(X[200:], y[200:]).mean()
    of_the_truth = -np.log(2) if kind is BayesianNetClassifier else -np.log(2 * np.pi * np.e) / 2
    assert of_new_rows > of_the_truth - 0.06
    assert model.loo().elpd / 200 < of_new_rows + 0.15


def test_weights_that_are_not_counts_mean_the_same_in_any_unit():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(60, 2)), rng.uniform(0.5, 2, 60)
    small, large = (BayesianNetClassifier(**SHORT).fit(X, X[:, 0] > 0, unit * weights) for unit in (2.0**-10, 2.0**10))
    np.testing.assert_array_equal(small.predict_proba(X), large.predict_proba(X))
    assert small.score(X, X[:, 0] > 0) > 0.9


@pytest.mark.parametrize("n_inputs", [2, 200])
def test_a_class_without_weight_keeps_its_column(n_inputs):
    y = np.arange(60) % 3
    X = np.random.default_rng(0).normal(size=(60, n_inputs)) + 3 * y[:, None]
    model = BayesianNetClassifier(**SHORT).fit(X, y, y > 0)
    assert model.classes_.tolist() == [0, 1, 2] and model.predict_proba(X)[:, 0].max() < 0.2
    assert model.score(X[y > 0], y[y > 0]) > 0.9


def test_arviz_gets_each_rows_log_likelihood_under_the_rows_own_position():
    pytest.importorskip("arviz_base")
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(50, 2)), np.arange(50) % 5 > 0
    y = 300 * np.exp(X[:, 0] + rng.normal(0, 0.3, 50))
    model = BayesianNetRegressor(**SHORT).fit(X, y, weights)
    tree = model.to_arviz()
    logs, predictions = tree["log_likelihood"]["y"], tree["posterior"]["prediction"]
    assert logs["observation"].to_numpy().tolist() == np.flatnonzero(weights).tolist()
    expected = model.log_predictive_density(X[weights], y[weights])
    np.testing.assert_allclose(logsumexp(logs, axis=(0, 1)) - np.log(60), expected, atol=1e-4)
    np.testing.assert_allclose(predictions.mean(["chain", "draw"]), model.predict(X[predictions["row"]]), rtol=1e-4)


def test_prediction_takes_no_more_memory_for_more_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=40_000), "shop": pd.Categorical(rng.integers(200, size=40_000))})
    model = BayesianNetRegressor(2, n_warmup=2, n_draws=80, max_steps=2, random_state=0).fit(table[:900], table.x[:900])
    peaks = []
    for n_rows in 10_000, 40_000:
        tracemalloc.start()
        model.predict(table[:n_rows])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("shape", [(120, 6), (30, 400)], ids=["tall", "wide"])
def test_a_thinned_model_holds_no_training_row(shape):
    X = np.random.default_rng(0).normal(size=shape)
    model = BayesianNetClassifier(**SHORT).fit(X, X[:, 0] > 0)
    rows = [row[:6].tobytes() for row in (*model._net.features.scaled(X).X, *model._net.training.inputs.X)]
    whole, thinned = pickle.dumps(model), pickle.dumps(model.thin(60))
    assert all(row in whole for row in rows) and not any(row in thinned for row in rows)
    np.testing.assert_allclose(pickle.loads(thinned).predict_proba(X + 0.1), model.predict_proba(X + 0.1), atol=1e-4)
    np.testing.assert_allclose(pickle.loads(thinned).relevances_, model.relevances_, rtol=1e-3)


def test_a_time_limit_that_allows_the_preparation_does_not_change_the_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 40))
    y = (X[:, 0] > 0.5) + np.sin(3 * X[:, 1]) + rng.normal(0, 0.1, 1500)
    brief = {"n_warmup": 0, "n_draws": 1, "max_steps": 2, "random_state": 0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("time.perf_counter", iter(np.arange(1e6) / 1e6).__next__)
        limited = BayesianNetRegressor(time_limit=0.01, **brief).fit(X, y)
    unlimited = BayesianNetRegressor(**brief).fit(X, y)
    np.testing.assert_array_equal(limited._net.training.inputs.X, unlimited._net.training.inputs.X)


def test_a_row_space_that_would_outlast_the_time_limit_is_not_begun(monkeypatch):
    X = np.random.default_rng(0).normal(size=(30, 120))
    monkeypatch.setattr("esl11bench.bayes.terms.rowspace.expected_seconds", lambda _: 1e4)
    hurried, patient = (BayesianNetRegressor(time_limit=limit, **SHORT).fit(X, X[:, 0]) for limit in (1e3, 1e5))
    assert hurried._net.features.row_space is None and hurried.diagnostics_["cut_short"]
    assert patient._net.features.row_space and not patient.diagnostics_["cut_short"]
    np.testing.assert_array_equal(hurried._net.model.prior.widths_squared, patient._net.model.prior.widths_squared)
