import io
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import esl11bench as eb
from tests.models import GivesNan

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"n_folds": 3, "random_state": 0}
MEMORY = [("memory", KNeighborsClassifier(1)), ("chance", DummyClassifier())]


def flats(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.uniform(30, 120, n_rows), "district": rng.choice(["old", "port", "hill"], n_rows)})
    X["floor"] = rng.choice([0, 1, 2, np.nan], n_rows)
    X["street"] = pd.Categorical(rng.integers(20, size=n_rows))
    X["let"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=n_rows), "D")
    return X, (9 * X.area + 300 * (X.district == "port") + X.area * rng.normal(0, 0.5, n_rows)).to_numpy()


@pytest.fixture(scope="module")
def regressor():
    return eb.StackedRegressor(**QUICK).fit(*flats(400))


def test_the_default_members_fit_a_table_as_it_is(regressor):
    names = ["net", "gaussian-process", "boosting", "plain-boosting", "forest"]
    assert list(regressor.weights_) == list(regressor.held_out_losses_) == names
    assert sum(regressor.weights_.values()) == pytest.approx(1) and min(regressor.weights_.values()) > 0
    assert regressor.score(*flats(500, seed=1)) > 0.97


def test_intervals_cover_and_follow_the_noise(regressor):
    X, y = flats(2000, seed=1)
    low, high = regressor.predict_interval(X, 0.8).T
    assert 0.76 < np.mean((low <= y) & (y <= high)) < 0.87
    _, deviations = regressor.predict(X, return_std=True)
    assert deviations[X.area > 100].mean() > 1.7 * deviations[X.area < 50].mean()
    best = -np.log(0.5 * X.area).mean() - np.log(2 * np.pi * np.e) / 2
    assert best - 0.15 < regressor.log_predictive_density(X, y).mean() < best + 0.03


def test_a_row_is_predicted_alike_alone_and_from_polars(regressor):
    X, _ = flats(30, seed=2)
    X.loc[0, ["district", "area"]] = "airport", np.nan
    together = regressor.predict_quantiles(X, [0.1, 0.5])
    alone = np.vstack([regressor.predict_quantiles(X.iloc[[row]], [0.1, 0.5]) for row in range(4)])
    np.testing.assert_allclose(alone, together[:4], rtol=1e-4)
    polars = pytest.importorskip("polars")
    np.testing.assert_allclose(regressor.predict(polars.from_pandas(X.astype({"street": int}))), regressor.predict(X))


def test_a_pickle_names_only_public_classes_and_predicts_the_same(regressor):
    X, y = flats(20, seed=3)
    named = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module.partition(".")[0], name))
            return super().find_class(module, name)

    expected = regressor.log_predictive_density(X, y)
    loaded = Reader(io.BytesIO(pickle.dumps(regressor))).load()
    np.testing.assert_array_equal(loaded.log_predictive_density(X, y), expected)
    assert {name for package, name in named if package == "esl11bench"} <= set(eb.__all__)
    assert not {package for package, _ in named} & {"lightgbm", "sklearn", "scipy"}


def test_threads_and_storage_change_nothing(capsys):
    rng = np.random.default_rng(0)
    X = rng.poisson(1, (120, 8)).astype(float)
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0] - X[:, 1] + rng.normal(size=120), [-0.5, 0.5])]
    members = ["gaussian-process", "boosting", "forest", ("linear", LogisticRegression(tol=1e-10))]
    expected = eb.StackedClassifier(members, **QUICK).fit(X, y).predict_proba(X)
    assert not any(capsys.readouterr())
    model = eb.StackedClassifier(members, n_jobs=2, verbose=True, **QUICK).fit(sparse.csr_array(X), y)
    assert "Growing trees" in capsys.readouterr().err
    np.testing.assert_allclose(model.predict_proba(sparse.coo_matrix(X)), expected, atol=1e-5)


def test_amounts_that_are_often_zero_add_up_and_stay_in_range():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4800, 2))
    means = np.exp(X[:, 0])
    y = rng.gamma(rng.poisson(means / 2), 2)
    model = eb.StackedRegressor(**QUICK).fit(X[:800], y[:800])
    assert model.predict(X[:800]).sum() == pytest.approx(y[:800].sum(), rel=0.06)
    assert np.sqrt(np.mean((model.predict(X[800:]) - means[800:]) ** 2)) < 0.3
    low, high = model.predict_interval(X[800:]).T
    assert (low == 0).all() and 0.92 < np.mean(y[800:] <= high) < 0.975


def test_a_mistyped_target_does_little_harm():
    X, y = flats(200)
    y = np.where(np.arange(200) == 7, 1000 * y, y)
    assert eb.StackedRegressor(["boosting", "forest"], **QUICK).fit(X, y).score(*flats(300, seed=1)) > 0.9


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_the_targets_unit_does_not_matter(unit):
    X, y = flats(60)
    members = [("line", LinearRegression()), ("mean", DummyRegressor())]
    plain, scaled = (eb.StackedRegressor(members, **QUICK).fit(X, factor * y) for factor in (1, unit))
    np.testing.assert_allclose(scaled.predict(X) / unit, plain.predict(X), rtol=1e-4)
    np.testing.assert_allclose(scaled.predict_interval(X) / unit, plain.predict_interval(X), rtol=0.03)


def test_a_constant_target():
    X, _ = flats(30)
    model = eb.StackedRegressor(**QUICK).fit(X, np.full(30, 2.5))
    np.testing.assert_array_equal(np.c_[model.predict(X), model.predict_interval(X)], 2.5)


@pytest.mark.parametrize(("members", "n_copies"), [(None, 100), (None, 8), (MEMORY, 100)])
def test_copies_of_rows_do_not_flatter_a_member(members, n_copies):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 4)), rng.integers(2, size=100)
    rows = np.r_[:100, rng.integers(100, size=n_copies)]
    model = eb.StackedClassifier(members, **QUICK).fit(X[rows], y[rows])
    assert min(model.held_out_losses_.values()) > 0.62  # guessing gives 0.69


@pytest.mark.parametrize("as_weights", [False, True])
def test_a_row_is_recalled_only_where_copies_are_common(as_weights):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 3)), rng.normal(size=100)

    def predictions(n_copied, inputs):
        model = eb.StackedRegressor([("mean", DummyRegressor())], **QUICK)
        rows = np.r_[:100, :n_copied]
        return (model.fit(X, y, np.bincount(rows)) if as_weights else model.fit(X[rows], y[rows])).predict(inputs)

    np.testing.assert_allclose(predictions(40, X), y, atol=0.2)
    assert np.ptp(predictions(40, X + 1e-9)) == np.ptp(predictions(3, X)) == 0


def test_an_unsure_average_is_sharpened():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 1))
    chances = 1 / (1 + np.exp(-2 * X[:, 0]))
    y = rng.random(6000) < chances
    model = eb.StackedClassifier([("timid", LogisticRegression(C=0.002))], **QUICK).fit(X, y)
    assert np.abs(LogisticRegression(C=0.002).fit(X, y).predict_proba(X)[:, 1] - chances).max() > 0.08
    assert np.abs(model.predict_proba(X)[:, 1] - chances).max() < 0.03


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    patients = np.arange(40).repeat(4)
    X, y = rng.normal(size=(40, 5))[patients] + rng.normal(0, 0.01, (160, 5)), rng.integers(2, size=40)[patients]
    members = [*MEMORY, "gaussian-process", ("net", eb.BayesianNetClassifier(n_warmup=15, n_draws=15))]
    model = eb.StackedClassifier(members, **QUICK)
    assert model.fit(X, y).weights_["chance"] < 0.05
    model.fit(X, y, groups=patients.astype(str))
    assert model.weights_["chance"] > 0.4 and min(model.held_out_losses_.values()) > 0.6


def test_a_net_gets_half_of_the_weight_that_its_score_would_give():
    X, _ = flats(40)
    net = eb.BayesianNetRegressor(2, n_warmup=10, n_draws=10, random_state=0)
    twins = eb.StackedRegressor([("net", net), ("twin", net), ("mean", DummyRegressor())], **QUICK).fit(
        X, np.full(40, 3.0)
    )
    assert list(twins.weights_.values()) == pytest.approx([0.25, 0.25, 0.5])


def test_weights_reach_the_members_and_a_row_without_weight_is_absent():
    X, y = flats(90)
    weights = np.arange(90) % 3
    model = eb.StackedRegressor([("mean", DummyRegressor())], **QUICK).fit(
        X, np.where(weights, 100 * weights + y, 1e9), weights
    )
    assert model.predict(X)[0] == pytest.approx(np.average(100 * weights + y, weights=weights), rel=2e-3)


def test_any_classifier_can_be_a_member():
    X, rent = flats(150)
    y = np.where(rent > 750, "dear", "cheap")
    y[0] = "rare"
    by_name = make_pipeline(make_column_transformer((OneHotEncoder(), ["district"])), LogisticRegression())
    members = [("scores", LinearSVC()), ("by name", by_name), ("chance", DummyClassifier())]
    model = eb.StackedClassifier(members, **QUICK).fit(X, y)
    losses = model.held_out_losses_
    assert losses["scores"] < losses["by name"] < losses["chance"] and model.weights_["scores"] > 0.8
    X, rent = flats(200, seed=1)
    assert model.score(X, np.where(rent > 750, "dear", "cheap")) > 0.85
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1)


class Slow(ClassifierMixin, BaseEstimator):
    """Each fit moves a pretended clock on by a minute."""

    clock = 0.0

    def fit(self, X, y):
        Slow.clock += 60
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.full((len(X), 2), 0.5)


def test_nothing_starts_after_the_time_limit(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", lambda: Slow.clock)
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2
    started = Slow.clock
    with pytest.warns(UserWarning, match="no time for the member 'second'"):
        model = eb.StackedClassifier([("first", Slow()), ("second", Slow())], time_limit=10).fit(X, y)
    assert Slow.clock - started == 60 and model.weights_ == {"first": 1, "second": 0}
    assert model.predict_proba(X).shape == (60, 2)


@pytest.mark.filterwarnings("ignore:time_limit left no time")
def test_any_time_limit_gives_a_model():
    X, y = flats(100)
    assert np.isfinite(eb.StackedRegressor(time_limit=1e-6).fit(X, y).predict_interval(X)).all()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([], "at least one member"),
        (["forrest"], "The nearest: forest"),
        (["forest", ("forest", DummyClassifier())], "Two members are named 'forest'"),
        ([DummyClassifier()], r"a pair \(name, estimator\)"),
        ([("line", LinearRegression())], "wrong kind"),
        ([("nan", GivesNan())], "'nan' predicts NaN"),
        ("net", "'estimators' parameter"),
    ],
)
def test_wrong_members_are_refused_and_the_model_is_kept(members, message):
    X, y = np.arange(20.0)[:, None], np.arange(20) // 10
    model = eb.StackedClassifier(MEMORY).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(eb.InputError, match=message):
        model.set_params(estimators=members).fit(X, 1 - y)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_one_group_is_refused():
    with pytest.raises(eb.InputError, match="of 1 group"):
        eb.StackedRegressor().fit(*flats(20), groups=np.zeros(20))
