import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LogisticRegression

import esl11bench as eb

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 12))
SIGNAL = X[:, 7] + 0.7 * X[:, 3] + rng.normal(0, 0.2, 300)
AMOUNTS = {
    "prices": np.round(200_000 + 30_000 * SIGNAL),
    "ages": np.round(45 + 10 * SIGNAL).astype(int),
    "counts": rng.poisson(np.exp(1.5 + 0.6 * SIGNAL)),
    "huge": 1e300 * SIGNAL,
}
CLASSIFIERS = [
    eb.NeuralNetClassifier(6, max_epochs=30, learning_rate=0.02, random_state=0),
    eb.NeuralNetClassifier(6, batch_size=1, max_epochs=20, early_stopping=True, random_state=0),
    eb.BaggedNetClassifier(6, n_estimators=3, max_epochs=40, random_state=0),
    eb.BoostedNetClassifier(n_estimators=20, random_state=0),
]


@pytest.mark.parametrize("name", AMOUNTS)
def test_whole_amounts_are_screened_as_numbers(name):
    y = AMOUNTS[name]
    for inputs in X, sparse.csr_array(X):
        screen = eb.UnivariateScreen(2).fit(inputs, y)
        assert screen.get_support(indices=True).tolist() == [3, 7]
        np.testing.assert_allclose(screen.scores_, f_regression(X, y / y.max())[0])


def test_the_ard_selector_takes_prices_for_numbers():
    selector = eb.ARDSelector(2, hidden_layer_sizes=3, n_chains=1, n_warmup=30, n_draws=30, random_state=0)
    assert selector.fit(X, AMOUNTS["prices"]).get_support(indices=True).tolist() == [3, 7]


@pytest.mark.parametrize("n_classes", [3, 30, 100])
def test_the_codes_of_many_classes_are_still_classes(n_classes):
    y = np.arange(300) % n_classes
    inputs = X.copy()
    inputs[:, 5] += 2 * np.random.default_rng(1).normal(size=n_classes)[y]
    np.testing.assert_allclose(eb.UnivariateScreen(1).fit(inputs, y).scores_, f_classif(inputs, y)[0])


def test_a_declared_category_is_believed():
    ages = AMOUNTS["ages"]
    scores = eb.UnivariateScreen(2).fit(X, pd.Series(ages, dtype="category")).scores_
    np.testing.assert_allclose(scores, f_classif(X, ages)[0])


@pytest.mark.parametrize("value", [5, -1e-4, 1e-9, 0])
def test_a_constant_target_is_predicted_exactly(value):
    constant = np.full(100, value)
    for model in eb.NeuralNetRegressor(max_epochs=2), eb.ProjectionPursuitRegressor(1):
        np.testing.assert_allclose(model.fit(X[:100], constant).predict(X[100:]), value, rtol=1e-12)
    beside = eb.NeuralNetRegressor(max_epochs=2).fit(X[:100], np.c_[constant, SIGNAL[:100]]).predict(X[100:])
    assert (beside[:, 0] == value).all() and beside[:, 1].std() > 0


def test_a_target_that_varies_after_the_first_partial_fit_is_learned():
    model = eb.NeuralNetRegressor(learning_rate=0.02, random_state=0).partial_fit(X[:20], np.zeros(20))
    for _ in range(15):
        model.partial_fit(X, SIGNAL)
    assert model.score(X, SIGNAL) > 0.8


def test_a_weighted_linear_net_is_weighted_logistic_regression():
    weights = np.random.default_rng(1).exponential(size=300)
    y = X[:, 0] + X[:, 1] > 0.5
    net = eb.NeuralNetClassifier((), solver="lbfgs", weight_decay=0.5, scaling="none", random_state=0)
    theirs = LogisticRegression(C=1, tol=1e-8).fit(X, y, weights / weights.mean())
    ours = net.fit(X, y, row_weights=weights / weights.sum())
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_nets_follow_the_heavier_rows_in_any_unit(model):
    twice, y = np.vstack([X, X]), np.r_[SIGNAL > 0, SIGNAL <= 0]
    weights = np.repeat([1.0, 0.05], 300)
    assert model.fit(twice, y, row_weights=weights).score(X, y[:300]) > 0.85
    tiny = clone(model).fit(twice, y, row_weights=weights * 2.0**-40)
    np.testing.assert_array_equal(tiny.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_a_class_without_weight_keeps_its_column(model):
    y = np.digitize(SIGNAL, [-0.5, 0.5])
    model.fit(X, y, row_weights=y != 0)
    assert model.classes_.tolist() == [0, 1, 2] and model.predict_proba(X).shape == (300, 3)
    assert model.score(X[y != 0], y[y != 0]) > 0.85


@pytest.mark.parametrize("unit", [1 / 900, 1, 500])
def test_projection_pursuit_takes_weights_in_any_unit(unit):
    weights = 2 + np.arange(300) % 3
    model = eb.ProjectionPursuitRegressor("gain", max_terms=2, random_state=0)
    expected = clone(model).fit(X[:, 3:8], SIGNAL, weights / 3).predict(X[:, 3:8])
    np.testing.assert_allclose(model.fit(X[:, 3:8], SIGNAL, unit * weights).predict(X[:, 3:8]), expected, atol=1e-5)
