import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from xgboost import XGBClassifier

from esl11bench import InputError
from esl11bench.rivals import trees
from esl11bench.rivals.forest import RandomForest, RandomRegressionForest
from esl11bench.rivals.precision import RankedColumns
from esl11bench.rivals.trees import BoostedRegressionTrees, BoostedTrees

X = np.random.default_rng(0).normal(size=(300, 3))
y = (X[:, 0] > 0.3).astype(int)
SMALL = {"n_estimators": 10, "random_state": 0, "n_jobs": 1}


def small(name):
    if not name.startswith("CatBoost"):
        return globals()[name](**SMALL)
    pytest.importorskip("catboost")
    from esl11bench.rivals import catboost

    return getattr(catboost, name)(settings={"iterations": 20, "learning_rate": 0.3}, random_state=0)


def with_one_huge_value(X):
    X = X.copy()
    X[3, 1], X[250, 0] = 1e39, np.sign(X[250, 0]) * 1e300
    return X


SPOILED = {
    "tiny": X * 1e-45,
    "small": X * 1e-9,
    "huge": X * 1e200,
    "far from zero": X + 1e12,
    "one huge": with_one_huge_value(X),
    "sparse and tiny": sparse.csr_array(X.clip(0) * 1e-45),
    "sparse and huge": sparse.csr_array(X.clip(0) * 1e45),
}


@pytest.mark.parametrize("name", ["RandomForest", "BoostedTrees", "CatBoostClassifier"])
def test_inputs_beyond_float32_are_learned_as_well_as_any(name):
    for case, inputs in SPOILED.items():
        assert small(name).fit(inputs[:200], y[:200]).score(inputs[200:], y[200:]) > 0.95, case


@pytest.mark.parametrize("name", ["RandomRegressionForest", "BoostedRegressionTrees", "CatBoostRegressor"])
def test_targets_may_be_in_any_unit(name):
    for unit in 1e-200, 1e-9, 1e300:
        predicted = small(name).fit(X[:200], X[:200, 0] * unit).predict(X[200:])
        assert np.mean((predicted / unit - X[200:, 0]) ** 2) < 0.05, unit


def test_ordinary_inputs_give_the_libraries_own_predictions():
    for ours, theirs in (RandomForest, RandomForestClassifier), (BoostedTrees, XGBClassifier):
        assert np.array_equal(*(kind(**SMALL).fit(X, y).predict_proba(X + 0.1) for kind in (ours, theirs)))
    forests = RandomRegressionForest, RandomForestRegressor
    assert np.array_equal(*(kind(**SMALL).fit(X, X[:, 0]).predict(X + 0.1) for kind in forests))


@settings(max_examples=40)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=12))
def test_ranking_keeps_the_order_and_zero_and_fits_float32(values):
    column = np.array([*sorted([*values, 0.0]), np.nan])[:, None]
    ranked = RankedColumns.learn(column).apply(column).astype(np.float32)
    assert (np.diff(ranked[:-1, 0]) >= 0).all() and np.isfinite(ranked[:-1]).all() and np.isnan(ranked[-1])
    assert not ranked[column == 0].any()


def with_stored_zeros(dense):
    rows, columns = np.indices(dense.shape).reshape(2, -1)
    return sparse.csr_array((dense.ravel(), (rows, columns)))


@pytest.mark.parametrize("limit", [trees.MOST_DENSE_VALUES, 10])
def test_an_absent_entry_is_zero_to_xgboost(monkeypatch, limit):
    monkeypatch.setattr(trees, "MOST_DENSE_VALUES", limit)
    train = np.column_stack([X[:, 0], (X[:, 1] > 1.3) * 1.0])  # the first column is never absent in training
    test = np.array([[0.0, 0.0], [0.0, 1.0], [2.0, 0.0]])
    for threshold in -0.5, 0.5:  # so that neither default direction can be right by luck
        target = (train[:, 0] > threshold) + 0.5 * train[:, 1]
        expected = BoostedRegressionTrees(**SMALL).fit(train, target).predict(test)
        for form in sparse.csr_array, with_stored_zeros:
            found = BoostedRegressionTrees(**SMALL).fit(form(train), target).predict(form(test))
            np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_missing_openmp_runtime_is_named_with_its_cure(tmp_path, monkeypatch):
    (tmp_path / "xgboost.py").write_text("class XGBoostError(ValueError): ...\nraise XGBoostError('not loaded')")
    monkeypatch.syspath_prepend(tmp_path)
    for module in "xgboost", "esl11bench.rivals.trees":
        monkeypatch.delitem(sys.modules, module)
    with pytest.raises(InputError, match="brew install libomp"):
        importlib.import_module("esl11bench.rivals.trees")


def test_catboost_at_its_defaults_is_the_library_with_native_categories_and_writes_nothing(tmp_path, monkeypatch):
    library = pytest.importorskip("catboost")
    monkeypatch.chdir(tmp_path)
    codes = np.digitize(X[:, 0], [-1, 0, 1])
    numbers = np.where(X[:, 2] > 1, np.nan, X[:, 1])
    frame = pd.DataFrame({"kind": pd.Categorical.from_codes(codes - 1, list("abc")), "size": numbers})
    ours = small("CatBoostClassifier").fit(frame, y)
    assert not list(tmp_path.iterdir())
    assert ours.model_.get_params()["thread_count"] == 1
    seed, plain = ours.model_.random_seed_, pd.DataFrame({0: codes - 1, 1: numbers})
    theirs = library.CatBoostClassifier(iterations=20, learning_rate=0.3, random_seed=seed, thread_count=1, verbose=0)
    np.testing.assert_allclose(ours.predict_proba(frame), theirs.fit(plain, y, [0]).predict_proba(plain))
    reordered = frame.assign(kind=frame["kind"].cat.set_categories(list("zcba")))
    np.testing.assert_array_equal(ours.predict_proba(reordered), ours.predict_proba(frame))


def test_tuned_catboost_stops_early_on_noise_and_not_on_signal():
    pytest.importorskip("catboost")
    from esl11bench.rivals.catboost import CatBoostRegressor

    def rounds(target):
        model = CatBoostRegressor(tuned=True, settings={"border_count": 8}, random_state=0)
        return model.fit(X[:80, :1], target[:80]).model_.tree_count_

    assert rounds(X[:, 1]) < 20 < rounds(X[:, 0])


def test_tuned_catboost_keeps_the_librarys_borders_on_a_tall_table():
    pytest.importorskip("catboost")
    from esl11bench.rivals.catboost import CatBoostClassifier

    tall = np.random.default_rng(0).uniform(size=(1000, 1))
    model = CatBoostClassifier(tuned=True, settings={"iterations": 3}).fit(tall, (25 * tall[:, 0]).astype(int) % 2)
    assert model.model_.get_all_params()["border_count"] == 254
