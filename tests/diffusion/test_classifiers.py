import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_wine, make_blobs, make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks

from esl11bench import DiffusionTreeClassifier, InputError
from esl11bench.rivals.neal_zhang import NealZhangClassifier
from esl11bench.rivals.neal_zhang.pooling import contenders, evidence_of, fit_pool
from tests.evaluation.inline import compare

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = {"n_chains": 2, "n_warmup": 10, "n_draws": 3, "thinning": 1, "random_state": 0}


@parametrize_with_checks([DiffusionTreeClassifier(n_chains=1, n_warmup=2, n_draws=2, thinning=1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.long
@parametrize_with_checks([NealZhangClassifier(n_folds=2, n_draws=16)])
def test_scikit_learn_checks_of_the_pool(estimator, check):
    check(estimator)


def test_a_prediction_depends_on_neither_other_rows_nor_threads_nor_units():
    X, y = load_wine(return_X_y=True)
    model = DiffusionTreeClassifier(**SHORT).fit(X[::2], y[::2])
    together = model.predict_proba(np.vstack([X[1::2], np.full(13, 1e308)]))
    assert np.isfinite(together).all()
    np.testing.assert_allclose(model.predict_proba(X[5:6]), together[2:3], atol=1e-10)
    twin = DiffusionTreeClassifier(**SHORT, n_jobs=2).fit(2.0**600 * X[::2], y[::2])
    twin = pickle.loads(pickle.dumps(twin))
    np.testing.assert_allclose(twin.predict_proba(2.0**600 * X[1::2]), together[:-1], atol=1e-10)


def test_columns_of_noise_are_told_from_those_that_cluster():
    X, y = make_blobs(200, 6, centers=8, random_state=0)
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(200, 3)), np.ones(200)])
    model = DiffusionTreeClassifier(**SHORT | {"n_warmup": 60}).fit(X[:150], y[:150] % 2)
    assert model.noise_shares_[:6].max() < 0.2 < 0.5 < model.noise_shares_[6:].min()
    assert model.score(X[150:], y[150:] % 2) > 0.95


def test_leaving_one_out_finds_nothing_in_random_labels():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    model = DiffusionTreeClassifier(**SHORT).fit(rng.normal(size=(300, 2)), y)
    assert 0.4 < np.mean(model.loo_probabilities_.argmax(1) == y) < 0.6
    assert model.sharpness_ == 1


def test_unlabelled_rows_shape_the_trees_but_do_not_vote():
    X, y = make_moons(300, noise=0.05, random_state=0)
    alone = DiffusionTreeClassifier(**SHORT).fit(X[:30], y[:30])
    helped = DiffusionTreeClassifier(**SHORT).fit(X[:30], y[:30], unlabelled=X[30:])
    assert helped.loo_probabilities_.shape == (30, 2)
    assert not np.allclose(helped.predict_proba(X), alone.predict_proba(X), atol=0.05)
    assert helped.score(X[30:], y[30:]) > 0.85
    with pytest.raises(ValueError, match="features"):
        alone.fit(X, y, unlabelled=X[:, :1])


def test_identical_rows_are_refused():
    with pytest.raises(InputError, match="rows are the same"):
        DiffusionTreeClassifier().fit(np.ones((4, 2)), [0, 1, 0, 1])


def test_the_pool_drops_a_guesser_and_mends_a_threshold():
    rng = np.random.default_rng(0)
    codes = (rng.random(4000) < 0.1).astype(int)
    log_odds = 2 * rng.normal(2 * codes - 1)  # the true log likelihood ratio
    shares = np.bincount(codes) / len(codes)

    def evidence(logits):
        return evidence_of(np.column_stack([1 / (1 + np.exp(logits)), 1 / (1 + np.exp(-logits))]), shares)

    models = {"timid": evidence(log_odds / 2 - 3), "guesser": evidence(rng.normal(size=4000) - 2.2)}
    pool = fit_pool(models, codes)
    assert pool.weights == {"timid": pytest.approx(2, abs=0.25)}
    assert (
        np.mean(pool(models).argmax(1) == (log_odds > 0)) > 0.97 > np.mean(models["timid"].argmax(1) == (log_odds > 0))
    )
    assert contenders(models, codes) == ["timid"]


def test_screening_does_not_flatter_the_held_out_errors():
    rng = np.random.default_rng(0)
    X = sparse.random_array((80, 1500), density=0.1, format="csr", rng=rng)
    y = np.array(["no", "yes"])[np.arange(80) % 2]
    model = NealZhangClassifier(n_folds=2, n_draws=24, random_state=0).fit(X, y)
    assert len(model.held_out_errors_) == 4 and min(model.held_out_errors_.values()) > 0.3
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_fold_whose_training_rows_are_all_the_same_is_passed_over(form):
    X = np.zeros((12, 3))
    X[0] = 2
    model = NealZhangClassifier(n_folds=2, n_draws=12, random_state=0).fit(form(X), np.arange(12) % 2)
    assert model.predict_proba(form(X))[1, 0] == pytest.approx(0.5, abs=0.25)


def test_compare_runs_it_with_groups_and_a_rare_class():
    X, y = make_blobs([100, 30, 8], 4, cluster_std=2.0, random_state=0)
    results = compare(
        X, y, methods="neal-zhang", metric="ber", groups=np.arange(138) // 2, folds=2,
        settings={"method": {"neal-zhang": {"params": {"n_draws": 40, "n_folds": 2}}}},
    )  # fmt: skip
    assert results.scores.ber.mean() < 0.2
