"""`Results.refit` gives the model that the study scored, fitted on every row."""

import json
import pickle
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.metrics import make_scorer, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder
from sklearn.svm import LinearSVC

from esl11bench import InputError, compare, load_results, make_report, run_study
from esl11bench.harness.study.building import made
from esl11bench.harness.study.origins import _as_json

pytestmark = pytest.mark.usefixtures("in_empty_folder")
QUIET = {"methods": [], "folds": 2, "jobs": 1, "verbose": False}
MINE = (
    "from sklearn.naive_bayes import GaussianNB\n\nopen('imported', 'w').close()\n\nclass Mine(GaussianNB):\n    pass\n"
)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    """No report is written, since its figures take most of the time."""
    monkeypatch.chdir(tmp_path)
    with patch("esl11bench.harness.report.build.write_report"), patch("esl11bench.harness.report.api.write_report"):
        yield


def numbers(n_rows=120, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (X[:, 0] + 0.5 * rng.normal(size=n_rows) > 0).astype(int)


def patients(seed=0):
    """The class follows from the ward and the dose. Its labels sort one way with letter case and another without."""
    rng = np.random.default_rng(seed)
    ward, dose = rng.choice(["east", "north", "west"], 120), rng.normal(size=120).round(3)
    outcome = np.where((ward == "north") * 2 + dose + 0.3 * rng.normal(size=120) > 0.7, "Well", "ill")
    table = pd.DataFrame({"note": rng.normal(size=120), "outcome": outcome, "ward": ward, "dose": dose})
    table.loc[::15, "dose"] = np.nan
    return table


def test_the_winner_is_what_scikit_learn_fits_on_every_row():
    X, y = numbers()
    labels = np.array([7, -1])[y]
    model = compare(X, labels, estimators=[DummyClassifier(), LogisticRegression(C=0.1)], **QUIET).refit()
    direct, new = LogisticRegression(C=0.1).fit(X, labels), numbers(seed=1)[0]
    assert model.method_ == "LogisticRegression" and is_classifier(model) and model.n_features_in_ == 4
    np.testing.assert_array_equal(model.classes_, [-1, 7], strict=True)
    for call in "predict", "predict_proba", "decision_function":
        np.testing.assert_allclose(getattr(model, call)(new), getattr(direct, call)(new))
    assert model.score(X, labels) == direct.score(X, labels)
    again = clone(model).fit(X[:60], labels[:60])
    np.testing.assert_allclose(again.predict_proba(new), direct.fit(X[:60], labels[:60]).predict_proba(new))


@pytest.mark.parametrize("features", ["all", "screened", "pca"])
@pytest.mark.parametrize("inputs", ["matrix", "frame"])
def test_on_a_studys_training_rows_it_repeats_that_cell(features, inputs):
    train, test = patients(), patients(seed=1)
    test.loc[0, "ward"] = "south"
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), lambda frame: list(frame.select_dtypes("category"))),
        remainder=FunctionTransformer(np.nan_to_num),
    )
    estimator = make_pipeline(steps if inputs == "frame" else None, LogisticRegression())
    options = {"target": "outcome", "test": "test.csv", "features": features, "inputs": inputs, "folds": None}
    search = {"Pipeline": {"logisticregression__C": [1e-4, 3.0]}}
    results = compare("train.csv", estimators=estimator, search=search, metric="log_loss", **QUIET | options)
    model = results.refit(X=train)
    assert model.best_params_ == {"logisticregression__C": 3.0} and model.classes_.tolist() == ["Well", "ill"]
    scored = results.predictions[["probability_Well", "probability_ill"]]
    for table in "test.csv", test, test[["dose", "ward", "note"]]:
        np.testing.assert_allclose(model.predict_proba(table), scored, atol=1e-6)
    assert model.predict(test[:1]).tolist() == results.predictions.predicted[:1].tolist()


def test_a_file_is_found_again_and_checked(tmp_path, monkeypatch):
    table = patients().assign(cost=np.linspace(1, 3, 120) ** 2)
    table.to_csv("patients.csv", index=False, sep=";")
    options = {"target": "outcome", "drop": "note", "weights": "cost", "separator": ";"}
    fresh = compare("patients.csv", estimators=GaussianNB(var_smoothing=0.3), out="out", **QUIET | options).refit()
    monkeypatch.chdir(tmp_path / "out")
    stored = load_results(".")
    expected = fresh.predict_proba(table)
    np.testing.assert_allclose(stored.refit().predict_proba(table), expected)
    np.testing.assert_allclose(stored.refit(X=table[["ward", "dose"]], y=table.outcome).predict_proba(table), expected)
    np.testing.assert_allclose(stored.refit(X=table, y=table.outcome).predict_proba(table), expected)
    with pytest.warns(UserWarning, match="had weights"):
        stored.refit(X=table[["ward", "dose"]][:90], y=table.outcome[:90])
    table[1:].to_csv("../patients.csv", index=False, sep=";")
    with pytest.raises(InputError, match=r"have changed .* refit\(X=X, y=y\)"):
        stored.refit()
    Path("../patients.csv").unlink()
    with pytest.raises(InputError, match=r"cannot be read again.* refit\(X=X, y=y\)"):
        stored.refit()


def test_opening_imports_nothing_and_the_model_loads_in_a_new_process():
    Path("refit_mine.py").write_text(MINE)
    X, y = numbers()

    class Local(GaussianNB):
        pass

    results = compare(X, y, estimators=["refit_mine:Mine", Local()], out="out", **QUIET)
    Path("imported").unlink()
    stored = load_results("out")
    assert len(stored.ranks) == 2 and not Path("imported").exists()
    with pytest.raises(InputError, match="do not keep the inputs"):
        stored.refit("mine")
    with pytest.raises(InputError, match="Local was given as an object"):
        stored.refit("Local", X=X, y=y)
    Path("models.pickle").write_bytes(pickle.dumps([X, stored.refit("Mine", X=X, y=y), results.refit("Local")]))
    code = "import pickle; X, *fits = pickle.load(open('models.pickle', 'rb'))\n"
    code += "print([model.predict(X).tolist() for model in fits])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert json.loads(printed) == [GaussianNB().fit(X, y).predict(X).tolist()] * 2
    X[0, 0] += 1
    with pytest.raises(InputError, match="have changed"):
        results.refit()


def test_each_data_set_has_its_own_winner():
    X, y = numbers()
    sets = {"line": (X, y), "rings": (X[:, :2], (np.hypot(X[:, 0], X[:, 1]) > 1.1).astype(int))}
    results = compare(sets, estimators={"linear": LinearSVC(), "near": KNeighborsClassifier()}, **QUIET)
    assert [results.refit(dataset=name).method_ for name in sets] == ["linear", "near"]
    assert not hasattr(results.refit("linear", dataset="rings"), "predict_proba")
    for options, reason in [
        ({}, "Say which data set.*line, rings"),
        ({"dataset": "ring"}, "The nearest: rings"),
        ({"method": "nearr", "dataset": "line"}, "The nearest: near"),
        ({"y": y}, "Give X as well"),
    ]:
        with pytest.raises(InputError, match=reason):
            results.refit(**options)


def test_regression_on_sparse_rows():
    X = sparse.random_array((80, 6), density=0.3, rng=0, format="csr")
    y = X @ np.arange(6) + np.random.default_rng(0).normal(0, 0.1, 80)
    results = compare(X, y, estimators=[BayesianRidge(), Ridge(1e4)], **QUIET)
    direct = BayesianRidge().fit(X.toarray(), y)
    np.testing.assert_allclose(
        results.refit().predict(X, return_std=True), direct.predict(X.toarray(), return_std=True)
    )
    np.testing.assert_allclose(results.refit().predict(X.toarray()), direct.predict(X.toarray()))


def test_under_the_balanced_error_rate_it_makes_the_balanced_choices():
    X, _ = numbers(200)
    y = X[:, 0] + X[:, 3] > 2
    model = compare(X[:, :3], y, estimators=LogisticRegression(), metric="ber", **QUIET).refit()
    np.testing.assert_array_equal(model.predict(X[:, :3]), model.predict_proba(X[:, :3])[:, 1] > y.mean(), strict=True)


def test_a_built_in_method_on_a_set_from_the_catalogue_after_a_merge():
    study = {"datasets": ["hypercube"], "methods": ["nearest-neighbours"], "tuning": {"candidates": 3}}
    fresh = run_study(study, out="one", jobs=1, verbose=False).refit()
    run_study(study | {"methods": []}, estimators=DummyClassifier(), out="two", jobs=1, verbose=False)
    stored = make_report(["two", "one"]).refit()
    assert (stored.method_, stored.best_params_) == ("nearest-neighbours", fresh.best_params_)


def test_a_scorer_that_was_an_object_tunes_only_straight_after_the_study():
    X, y = numbers()
    options = {"metric": make_scorer(recall_score), "search": {"DummyClassifier": {"constant": [0, 1]}}, "out": "out"}
    results = compare(X, y, estimators=DummyClassifier(strategy="constant"), **QUIET | options)
    assert results.refit().best_params_ == {"constant": 1}
    with pytest.raises(InputError, match="Run the study again"):
        load_results("out").refit(X=X, y=y)


def test_results_of_the_last_release_refit():
    stored = load_results(next((Path(__file__).parents[1] / "released" / "7007bd7").rglob("study.json")).parent)
    X, y = numbers()
    for method in stored.study.methods:
        assert stored.refit(method, X=X, y=y).score(X, y) > 0.6


def test_an_object_is_stored_as_the_calls_that_make_it():
    pipeline = make_pipeline(MinMaxScaler((-1, 1)), SelectKBest(f_classif, k=np.int64(2)), PCA(), Ridge(alpha=3.0))
    again = made(json.loads(json.dumps(_as_json(pipeline))))
    assert repr(again) == repr(pipeline.set_params(selectkbest__k=2))
    with pytest.raises(ValueError, match="settings beside its parameters"):
        _as_json(MinMaxScaler().set_output(transform="pandas"))


class Remote(GaussianNB):
    def __init__(self, api_key=None):
        super().__init__()
        self.api_key = api_key


def test_a_parameter_that_may_be_a_password_is_not_stored():
    results = compare(*numbers(), estimators={"open": Remote(), "shut": Remote("hunter2")}, dry_run=True, **QUIET)
    assert b"hunter2" not in results.study.manifest.to_bytes()
    assert results.study.manifest.methods["open"].recipe.table["params"] == {"api_key": None}
