"""Random trees are grown rightly, and their leaves help the net on rough targets without giving a target away."""

import pickle

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from esl11bench import BayesianNetClassifier, BayesianNetRegressor, NetPrior
from esl11bench.bayes.terms.base import Labels
from esl11bench.bayes.terms.leaves import find_leaves
from esl11bench.construction.forest import Forest, Grower

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = {"n_warmup": 20, "n_draws": 20, "max_steps": 16, "random_state": 0}


def naive_leaf(tree, row):
    node = 0 if len(tree.columns) else -1
    while node >= 0:
        node = tree.children[node, int(row[tree.columns[node]] > tree.thresholds[node])]
    return ~node


@pytest.mark.parametrize("seed", range(12))
def test_a_leaf_holds_the_weighted_mean_of_the_rows_that_reach_it(seed):
    rng = np.random.default_rng(seed)
    n_rows, leaf_rows, n_outputs = rng.integers(4, 200), rng.integers(1, 5), rng.choice([1, 4])
    X = rng.normal(size=(n_rows, 4)).round(seed % 3).astype(np.float32)
    X[:, 0] = 1
    targets = rng.normal(size=(n_rows, 1)) if n_outputs == 1 else np.eye(4)[rng.integers(4, size=n_rows)]
    weights = rng.lognormal(0, 2, n_rows)
    grower = Grower(X, targets, weights, 2, leaf_rows)
    trees = [grower.grow(np.arange(n_rows), rng) for _ in range(3)]
    for tree, predicted in zip(trees, Forest.of(trees).by_tree(X), strict=True):
        leaves = np.array([naive_leaf(tree, row) for row in X])
        assert np.bincount(leaves).min() >= leaf_rows
        expected = [np.average(targets[leaves == leaf], 0, weights[leaves == leaf]) for leaf in leaves]
        np.testing.assert_allclose(predicted, expected, atol=1e-6)


def test_a_forest_is_as_accurate_as_scikit_learns():
    rng = np.random.default_rng(0)
    X, new = rng.random((2, 800, 5))
    y, truth = (np.sin(6 * table[:, 0]) + 2 * table[:, 1] * table[:, 2] for table in (X, new))
    grower = Grower(X, y[:, None], np.ones(800), 3, 2)
    ours = Forest.of([grower.grow(np.arange(800), rng) for _ in range(1000)])(new)[:, 0]
    theirs = ExtraTreesRegressor(1000, max_features=3, min_samples_leaf=2, random_state=0).fit(X, y).predict(new)
    assert np.std(ours - truth) == pytest.approx(np.std(theirs - truth), rel=0.04)


def patches(n_rows, seed):
    """Three hundred small clusters in four columns, each with a level of its own. The last column is idle."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    centres, levels = fixed.normal(size=(300, 4)), fixed.normal(size=300)
    cluster = rng.integers(300, size=n_rows)
    X = np.c_[centres[cluster] + rng.normal(0, 0.08, (n_rows, 4)), rng.normal(size=n_rows)]
    return X, levels[cluster] + rng.normal(0, 0.3, n_rows)


@pytest.fixture(scope="module")
def fitted():
    """Its chains have their default length, since the intervals and `loo` of unconverged ones are too good."""
    return BayesianNetRegressor(random_state=0).fit(*patches(3000, 0))


def test_leaves_lower_the_error_of_a_rough_target_and_intervals_hold(fitted):
    new, truth = patches(2000, 1)
    without = BayesianNetRegressor(prior=NetPrior(leaves=None), random_state=0).fit(*patches(3000, 0))
    assert np.std(fitted.predict(new) - truth) < 0.9 * np.std(without.predict(new) - truth)
    low, high = fitted.predict_interval(new, 0.9).T
    assert 0.86 < np.mean((low <= truth) & (truth <= high)) < 0.95


def test_held_out_predictions_are_as_far_off_as_those_of_new_rows(fitted):
    (_, y), (new, truth) = patches(3000, 0), patches(2000, 1)
    assert np.std(fitted.loo_predict() - y) == pytest.approx(np.std(fitted.predict(new) - truth), rel=0.12)


def test_an_idle_column_has_little_relevance(fitted):
    assert fitted.relevances_[4] < 0.35 * fitted.relevances_[:4].min()


def test_a_thinned_model_predicts_alike_and_holds_no_row(fitted):
    X, _ = patches(3000, 0)
    stored = pickle.dumps(fitted.thin(fitted._net.n_draws))
    np.testing.assert_allclose(pickle.loads(stored).predict(X[:50] + 0.01), fitted.predict(X[:50] + 0.01), atol=1e-5)
    rows = fitted._net.training.inputs.X[:, :5]
    assert not any(row.tobytes() in stored for row in rows[:200])


def test_a_row_is_predicted_alike_in_any_batch(fitted):
    new, _ = patches(30, 1)
    np.testing.assert_allclose([fitted.predict(row[None])[0] for row in new], fitted.predict(new), atol=1e-4)


def test_a_cases_columns_know_neither_its_target_nor_its_replicates():
    X, y = patches(3000, 0)
    own = np.random.default_rng(5).normal(0, 0.5, 3000)
    rows = np.r_[:3000, :60]
    X, y = X[rows].astype(np.float32), (y + own)[rows]
    leaves, columns = find_leaves(X, Labels(y, np.ones(3060), 0))
    np.testing.assert_array_equal(columns[:60], columns[3000:])
    assert abs(np.corrcoef(columns[:3000, 0], own)[0, 1]) < 0.06
    assert np.corrcoef(leaves(X[:3000])[:, 0], own)[0, 1] > 0.12


def test_inputs_that_often_repeat_get_no_leaves():
    X, y = patches(2000, 0)
    X, weights = X.astype(np.float32), np.where(np.arange(2000) % 10, 1, 8)
    assert find_leaves(X, Labels(y, np.ones(2000), 0))
    assert find_leaves(X, Labels(y, weights, 0)) is None
    assert find_leaves(np.tile(X, (3, 1)), Labels(np.tile(y, 3), np.ones(6000), 0)) is None


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_get_a_column_each_or_one_between_two(n_classes):
    X, y = patches(2000, 0)
    classes = np.digitize(y, [0] if n_classes == 2 else [-0.5, 0.5])
    model = BayesianNetClassifier(**SHORT).fit(X, classes)
    assert model._net.features.leaves(model._net.training.inputs.X[:3, :5]).shape == (3, 1 if n_classes == 2 else 3)


@pytest.mark.parametrize("noise", [0.05, 3.0])
def test_a_smooth_target_gets_no_leaves(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5)).astype(np.float32)
    assert find_leaves(X, Labels(X[:, 0] + np.sin(X[:, 1]) + rng.normal(0, noise, 2000), np.ones(2000), 0)) is None


def test_classes_get_leaves_if_trees_separate_them_and_a_line_does_not():
    X = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
    in_corner, over_line = (X[:, :2] > -0.5).all(1), X @ [1, 1, 1, 0] > 0
    assert find_leaves(X, Labels(in_corner.astype(int), np.ones(500), 2))
    assert find_leaves(X, Labels(over_line.astype(int), np.ones(500), 2)) is None


def test_no_tree_is_grown_after_the_deadline():
    X = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
    assert find_leaves(X, Labels((X[:, :2] > -0.5).all(1).astype(int), np.ones(500), 2), deadline=0) is None
