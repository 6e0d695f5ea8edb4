import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

from esl11bench.rivals.trees import TunedRegressionTrees, TunedTrees

X = np.random.default_rng(0).uniform(size=(3000, 4))
TRAIN, TEST = slice(2000), slice(2000, None)
ONE_THREAD = {"n_jobs": 1, "random_state": 0}


def loss_over_the_defaults(y, train=TRAIN):
    models = [kind(**ONE_THREAD).fit(X[train], y[train]) for kind in (TunedTrees, XGBClassifier)]
    tuned, bare = (log_loss(y[TEST], model.predict_proba(X[TEST])) for model in models)
    return tuned / bare


@pytest.mark.parametrize(
    "y", [(25 * X[:, 0]).astype(int) % 2, (4 * X[:, :2]).astype(int).sum(1) % 3], ids=["bands", "chequerboard"]
)
def test_on_sharp_rules_they_keep_up_with_xgboosts_defaults(y):
    assert loss_over_the_defaults(y) < 1.15


def test_on_noisy_labels_they_are_far_better_than_the_defaults():
    assert loss_over_the_defaults((X[:, 0] > np.random.default_rng(1).uniform(size=3000)) * 1, slice(300)) < 0.8


def test_given_settings_are_kept_and_the_chosen_ones_do_not_outlive_a_fit():
    model = TunedRegressionTrees(max_depth=2, n_estimators=12, **ONE_THREAD)
    before = model.get_params()
    model.fit(X[:200], X[:200, 0])
    trees = model.get_booster().get_dump()
    assert len(trees) == model.chosen_["n_estimators"] <= 12 and max(tree.count("leaf") for tree in trees) == 4
    assert model.get_params() == before
    assert model.score(X[TEST], X[TEST, 0]) > 0.95
    again = model.fit(X[:200], X[:200, 1]).predict(X[TEST])
    np.testing.assert_array_equal(again, clone(model).fit(X[:200], X[:200, 1]).predict(X[TEST]))
    np.testing.assert_array_equal(again, pickle.loads(pickle.dumps(model)).predict(X[TEST]))


def test_they_take_sparse_matrices_frames_and_too_few_rows_to_divide():
    y = (X[:100, 0] > 0.5).astype(int)
    model = TunedTrees(n_estimators=20, enable_categorical=True, **ONE_THREAD)
    for inputs in sparse.csr_array(X[:100]), pd.DataFrame({"kind": pd.Categorical(np.array(["a", "b"])[y])}):
        assert model.fit(inputs, y).score(inputs, y) > 0.95
    assert model.fit(X[:2], [0, 1]).predict_proba(X[:2]).shape == (2, 2)
