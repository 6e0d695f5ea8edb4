"""The rivals that scale their inputs and choose their own settings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from sklearn.gaussian_process import GaussianProcessRegressor as LibraryProcess
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from esl11bench.rivals.base import TrainingRows
from esl11bench.rivals.calibration import Calibration
from esl11bench.rivals.deep_ensemble import DeepEnsembleRegressor, Members
from esl11bench.rivals.gaussian_process import (
    GaussianProcessClassifier,
    GaussianProcessRegressor,
    negative_log_posterior,
)
from esl11bench.rivals.linear import Logistic, Ridge
from esl11bench.rivals.neighbours import NeighboursClassifier, NeighboursRegressor
from esl11bench.rivals.scaling import Standardiser
from esl11bench.rivals.svm import Setting, SupportVectorClassifier, SupportVectorRegressor, descend

rng = np.random.default_rng(0)
X = rng.normal(size=(1150, 3))
TRUTH = softmax(X[:, :2] @ [[2, -2, 0], [0, 0, 2]], axis=1)
CLASSES = (rng.random((len(X), 1)) > TRUTH.cumsum(1)).sum(1)
NUMBERS = X[:, 0] + 0.3 * rng.normal(size=len(X))
TRAIN, TEST = slice(150), slice(150, None)
UNITS = np.array([2.0**-700, 2.0**900, 1024])  # powers of two, so that rounding cannot differ

CLASSIFIERS = [
    Logistic(n_folds=3, random_state=0),
    SupportVectorClassifier(n_folds=3, random_state=0),
    GaussianProcessClassifier(random_state=0),
]
REGRESSORS = [Ridge(), GaussianProcessRegressor(random_state=0), DeepEnsembleRegressor(min_steps=300, random_state=0)]


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("model", CLASSIFIERS, ids=name)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_close_to_the_true_ones(model, n_classes):
    labels = np.array(["a", "b", "c"])[np.minimum(CLASSES, n_classes - 1)]
    truth = TRUTH if n_classes == 3 else np.column_stack([TRUTH[:, 0], 1 - TRUTH[:, 0]])
    found = model.fit(X[TRAIN], labels[TRAIN]).predict_proba(X[TEST])
    assert np.mean(np.sum(truth[TEST] * np.log(truth[TEST] / found), axis=1)) < 0.1  # the shares alone give over 0.3
    assert np.mean(model.predict(X[TEST]) == labels[TEST]) > 0.7


@pytest.mark.parametrize("model", CLASSIFIERS, ids=name)
def test_a_class_of_one_row_and_a_constant_column_do_no_harm(model):
    inputs = np.column_stack([X[:30, 0], np.ones(30)])
    labels = np.r_[0, 1 + (X[1:30, 0] > 0)]
    found = model.fit(inputs, labels).predict_proba([[2.0, 7.0], [-2.0, 1.0]])
    assert found.argmax(1).tolist() == [2, 1] and found.min() > 0


@pytest.mark.parametrize("model", REGRESSORS, ids=name)
def test_predictive_intervals_cover_in_the_targets_own_unit(model):
    mean, deviation = model.fit(X[TRAIN] * UNITS, NUMBERS[TRAIN] * 1e200).predict(X[TEST] * UNITS, return_std=True)
    assert np.median(deviation) == pytest.approx(0.3e200, rel=0.25)
    assert 0.8 < np.mean(np.abs(NUMBERS[TEST] * 1e200 - mean) < 1.645 * deviation) < 0.97


@pytest.mark.parametrize(
    "model",
    [*CLASSIFIERS, NeighboursClassifier(), NeighboursRegressor(), SupportVectorRegressor(n_folds=2, random_state=0)],
    ids=name,
)
def test_units_change_nothing(model):
    plain, scaled = (model.fit(inputs[:60], CLASSES[:60]).predict(inputs[TEST]) for inputs in (X, X * UNITS))
    np.testing.assert_allclose(plain, scaled)
    assert np.corrcoef(plain, CLASSES[TEST])[0, 1] > 0.3


def test_neighbours_leave_pixels_as_they_are():
    pixels = np.float32(X * [1, 30, 1000])
    ours = NeighboursClassifier(image_shape=(1, 3)).fit(pixels[TRAIN], CLASSES[TRAIN])
    theirs = KNeighborsClassifier().fit(pixels[TRAIN], CLASSES[TRAIN])
    assert np.array_equal(ours.predict_proba(pixels[TEST]), theirs.predict_proba(pixels[TEST]))


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_standardising_agrees_with_scikit_learn_but_for_two_valued_columns(seed):
    numbers = np.random.default_rng(seed).normal(size=(40, 2)).clip(0)
    table = np.column_stack([numbers, 7.0 * (np.arange(40) < 2)])
    expected = np.column_stack([StandardScaler(with_mean=False).fit_transform(numbers), table[:, 2] / 7])
    np.testing.assert_allclose(Standardiser.learn(table).apply(table), expected - expected.mean(0), atol=1e-12)
    rows = sparse.csr_array(table)
    np.testing.assert_allclose(Standardiser.learn(rows).apply(rows).toarray(), expected, atol=1e-12)


def test_logistic_regression_in_the_row_space_is_the_full_one():
    wide = np.random.default_rng(1).normal(size=(60, 200))
    wide[:, :30] += CLASSES[:60, None]
    ours = Logistic(n_folds=3, random_state=0).fit(wide[:40], CLASSES[:40])
    scaled = StandardScaler().fit(wide[:40]).transform(wide)
    theirs = LogisticRegression(C=1 / ours.penalty_, tol=1e-10, max_iter=2000).fit(scaled[:40], CLASSES[:40])
    np.testing.assert_allclose(ours.predict_proba(wide[40:]), theirs.predict_proba(scaled[40:]), atol=0.01)


def test_groups_keep_repeated_rows_from_choosing_too_weak_a_penalty():
    noise = np.random.default_rng(2).normal(size=(60, 120)).repeat(4, axis=0)
    groups = np.arange(60).repeat(4)
    for model in Logistic(n_folds=3, random_state=0), Ridge(random_state=0):
        assert model.fit(noise, groups % 2).penalty_ < 0.1 < 10 < model.fit(noise, groups % 2, groups=groups).penalty_


@pytest.mark.parametrize("model", CLASSIFIERS[:2], ids=name)
def test_rows_without_weight_teach_nothing(model):
    labels = (X[:120, 0] > 0) ^ (np.arange(120) >= 50)
    model.fit(sparse.csr_array(X[:120]), labels, sample_weight=np.arange(120) < 50)
    assert model.score(sparse.csr_array(X[TEST]), X[TEST, 0] > 0) > 0.85


def test_tuning_folds_stop_once_enough_rows_are_held_out():
    def sizes(y, enough):
        folds = TrainingRows(np.ones(len(y))).folds(y, stratified=True, n_folds=5, enough_rows=enough, seed=0)
        return [len(held) for _, held in folds]

    assert sizes(np.arange(100) % 2, 30) == [20, 20]
    assert sizes(np.arange(3), 30) == []


@pytest.mark.parametrize("model", [Logistic(random_state=0), Ridge()], ids=name)
def test_given_splits_are_the_ones_tuned_on(model):
    labels = (X[:100, 0] > 0) ^ (np.arange(100) >= 80)  # the rule turns round in the last rows
    forward = [(np.arange(80), np.arange(80, 100))]
    assert model.fit(X[:100], labels).penalty_ < 1000 < model.fit(X[:100], labels, inner_splits=forward).penalty_


def test_the_search_of_the_grid_follows_a_diagonal_valley():
    assert descend(lambda s: 1 + 100 * (s.gamma_power + s.cost_power - 1) ** 2 + (s.cost_power - 4) ** 2) == Setting(
        -3, 4
    )


def test_calibration_of_two_classes_is_a_logistic_regression_on_the_margin():
    margin = X[:, 0]
    codes = (np.random.default_rng(3).random(len(X)) < expit(2 * margin + 1)).astype(int)
    margins = margin[:, None, None] * np.array([[0, -1], [1, 0]])
    expected = LogisticRegression(C=1e6).fit(margin[:, None], codes).predict_proba(margin[:, None])
    found = Calibration.learn(margins, codes, np.ones(len(X))).probabilities(margins)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_the_gaussian_process_agrees_with_scikit_learns():
    ours = GaussianProcessRegressor(random_state=0).fit(X[:50], np.sin(2 * NUMBERS[:50]))
    kernel = ours.kernel_.signal * Matern(ours.kernel_.lengths, nu=2.5) + WhiteKernel(ours.kernel_.noise)
    scaled = StandardScaler().fit(X[:50]).transform(X)
    theirs = LibraryProcess(kernel, optimizer=None, normalize_y=True).fit(scaled[:50], np.sin(2 * NUMBERS[:50]))
    np.testing.assert_allclose(ours.predict(X[TEST], True), theirs.predict(scaled[TEST], True), atol=1e-6)
    assert ours.kernel_.lengths.argmin() == 0


def test_the_marginal_likelihood_and_its_gradient_are_right():
    logs, inputs, outputs = np.array([0.3, -1, 0.2, 0.5, -0.4, 0.1]), X[:20], X[20:40, :2]
    value, gradient = negative_log_posterior(logs, inputs, outputs, 0.5)
    kernel = np.exp(0.3) * Matern(np.exp(0.2 + logs[3:]), nu=2.5) + WhiteKernel(np.exp(-1))
    likelihood = LibraryProcess(kernel, optimizer=None).fit(inputs, outputs).log_marginal_likelihood_value_
    assert value == pytest.approx(-likelihood - 20 * np.log(2 * np.pi) + 2 * logs[3:] @ logs[3:])
    differences = approx_fprime(logs, lambda at: negative_log_posterior(at, inputs, outputs, 0.5)[0], 1e-7)
    np.testing.assert_allclose(gradient, differences, atol=1e-4)


def test_the_gaussian_process_keeps_to_its_cap_on_rows():
    model = GaussianProcessRegressor(kernel_rows=30, max_rows=80, random_state=0).fit(X, NUMBERS)
    assert model.factor_.shape == (80, 80) and model.score(X, NUMBERS) > 0.85


def test_the_ensembles_gradient_agrees_with_finite_differences():
    start = Members.start([3, 4, 4, 2], 2, np.random.RandomState(0)).parameters.astype(float)
    inputs, targets = X[:20].reshape(2, 10, 3), NUMBERS[:20].reshape(2, 10)

    def loss(flat):
        return Members([3, 4, 4, 2], flat.reshape(2, -1)).losses(inputs, targets).sum()

    gradient = Members([3, 4, 4, 2], start).gradient(inputs, targets)
    np.testing.assert_allclose(gradient.ravel(), approx_fprime(start.ravel(), loss, 1e-7), atol=1e-5)


def test_the_ensemble_learns_noise_that_varies():
    targets = X[:, 1] * np.where(X[:, 0] > 0, 1.0, 0.1)
    model = DeepEnsembleRegressor(n_epochs=1, min_steps=400, random_state=0).fit(X[:, :1], targets)
    assert model.predict([[-1.0], [1.0]], return_std=True)[1] == pytest.approx([0.1, 1.0], rel=0.3)
