import numpy as np
import pytest
from sklearn.base import clone, is_classifier

from esl11bench.rivals import forest, linear, svm, trees
from esl11bench.rivals.base import SelfTuning, TrainingRows
from esl11bench.rivals.deep_ensemble import DeepEnsembleRegressor
from esl11bench.rivals.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
TARGET = X[:, 0] + rng.normal(0, 0.1, 120)
CLASSES = np.digitize(TARGET, [-0.5, 0.5])
TREES = {"n_estimators": 20, "n_jobs": 1}
RIVALS = [
    forest.RandomForest(**TREES),
    forest.RandomRegressionForest(**TREES),
    trees.BoostedTrees(**TREES),
    trees.BoostedRegressionTrees(**TREES),
    trees.TunedTrees(**TREES),
    trees.TunedRegressionTrees(**TREES),
    linear.Logistic(),
    linear.Ridge(),
    svm.SupportVectorClassifier(n_folds=2),
    svm.SupportVectorRegressor(n_folds=2),
    GaussianProcessClassifier(),
    GaussianProcessRegressor(),
    DeepEnsembleRegressor(n_members=2, min_steps=150),
    "CatBoostClassifier",
    "CatBoostRegressor",
]


@pytest.fixture(params=RIVALS, ids=lambda rival: rival if isinstance(rival, str) else type(rival).__name__)
def rival(request):
    if not isinstance(request.param, str):
        return clone(request.param).set_params(random_state=0)
    pytest.importorskip("catboost")
    from esl11bench.rivals import catboost

    return getattr(catboost, request.param)(tuned=True, settings={"iterations": 30, "border_count": 16}, random_state=0)


def test_the_unit_of_the_weights_changes_nothing(rival):
    weights = 1.0 + np.arange(120) % 3
    y, method = (CLASSES, "predict_proba") if is_classifier(rival) else (TARGET, "predict")
    plain, tiny = (getattr(clone(rival).fit(X, y, unit * weights), method)(X) for unit in (1, 2.0**-40))
    np.testing.assert_allclose(tiny, plain, atol=1e-6)


@pytest.mark.parametrize("weightless", [0, 2])
def test_rows_without_weight_teach_nothing_but_their_class_keeps_its_column(rival, weightless):
    counts = weightless != CLASSES
    if is_classifier(rival):
        probabilities = rival.fit(X, CLASSES, counts * 1.0).predict_proba(X)
        assert probabilities.shape == (120, 3) and (probabilities.argmax(1) != weightless).all()
        assert rival.score(X[counts], CLASSES[counts]) > 0.85
    else:
        wild = np.where(counts, TARGET, 1e9)
        assert rival.fit(X, wild, counts * 1.0).score(X[counts], TARGET[counts]) > 0.85


def test_the_heavier_of_two_conflicting_halves_is_followed(rival):
    twice = np.vstack([X, X + 1e-3])
    signs, weights = np.repeat([1, -1], 120), np.repeat([1.0, 0.02], 120)
    y = signs * twice[:, 0]
    y = (y > 0).astype(int) if is_classifier(rival) else y
    options = {"groups": np.tile(np.arange(120), 2)} if isinstance(rival, SelfTuning) else {}
    assert rival.fit(twice, y, weights, **options).score(X, y[:120]) > 0.75


def test_folds_keep_groups_whole_and_share_out_a_rare_class():
    groups = np.arange(600) // 2
    y = (groups % 60 == 0).astype(int)
    folds = TrainingRows(np.ones(600), groups).folds(y, stratified=True, n_folds=5, enough_rows=600, seed=0)
    assert [y[held].sum() for _, held in folds] == [2] * 5
    assert not any(np.isin(groups[held], groups[train]).any() for train, held in folds)


@pytest.mark.parametrize("value", [5, 1e-9, -0.1, 0])
def test_a_constant_target_is_predicted_in_any_unit(value):
    y = np.full(30, value)
    for model in forest.RandomRegressionForest(3), trees.TunedRegressionTrees(**TREES), svm.SupportVectorRegressor():
        np.testing.assert_allclose(model.fit(X[:30], y).predict(X[30:]), value, rtol=1e-9)
    for model in linear.Ridge(), GaussianProcessRegressor(), DeepEnsembleRegressor(min_steps=20):
        mean, deviation = model.fit(X[:30], y).predict(X[30:], return_std=True)
        assert (abs(mean - value) + deviation < 1e-9 * (abs(value) or 1)).all()
