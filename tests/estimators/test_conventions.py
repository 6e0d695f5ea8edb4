import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

import esl11bench as eb
from esl11bench.kernels.net.batch import run_batch
from esl11bench.kernels.sgd import minibatch_steps

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = {"n_warmup": 20, "n_draws": 20}
CLASSIFIERS = [
    eb.NeuralNetClassifier(4, max_epochs=20, learning_rate=0.03),
    eb.NeuralNetClassifier(4, solver="lbfgs", max_epochs=10),
    eb.BayesianNetClassifier(3, n_chains=1, max_steps=16, **SHORT),
    eb.BaggedNetClassifier(4, n_estimators=2, max_epochs=20, learning_rate=0.05),
    eb.BoostedNetClassifier(n_estimators=4, learning_rate=0.5),
]
OTHERS = [
    eb.NeuralNetRegressor(4, max_epochs=20, learning_rate=0.03),
    eb.BayesianNetRegressor(3, n_chains=1, max_steps=16, **SHORT),
    eb.ProjectionPursuitRegressor(1),
    eb.UnivariateScreen(2),
    eb.ARDSelector(2, hidden_layer_sizes=2, n_warmup=4, n_draws=4, n_chains=1),
]
SLOW_CLASSIFIERS = [eb.BayesianNetClassifier(**SHORT), eb.BayesianNetClassifier(ard=True, **SHORT)]
SLOW_OTHERS = [
    eb.ProjectionPursuitRegressor(max_terms=2),
    eb.ProjectionPursuitRegressor(1, smoother="local_linear"),
    eb.UnivariateScreen(),
    eb.ARDSelector(n_warmup=8, n_draws=8, n_chains=1),
]


def differences(estimator):
    if not isinstance(estimator, eb.BayesianNetRegressor):
        return {}
    reason = "a copy of a row counts once, or it would shrink the noise"
    return {f"check_sample_weight_equivalence_on_{storage}_data": reason for storage in ("dense", "sparse")}


@parametrize_with_checks(CLASSIFIERS + OTHERS, expected_failed_checks=differences)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.long
@parametrize_with_checks(SLOW_CLASSIFIERS + SLOW_OTHERS)
def test_scikit_learn_checks_with_slower_settings(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:The noise is skewed")
@pytest.mark.parametrize("estimator", CLASSIFIERS + OTHERS[:3], ids=repr)
def test_a_whole_number_does_for_a_real_one(estimator):
    X = np.random.default_rng(0).normal(size=(30, 3))
    y = (X[:, 0] > 0).astype(int)
    names = sorted(set(estimator.get_params()) - {"time_limit"})
    allowed = estimator.allowed_settings()
    settings = [(name, value) for name in names for value in (0, 1) if allowed[name].includes(float(value))]
    assert settings
    for name, value in settings:
        whole, real = (clone(estimator).set_params(random_state=0, **{name: kind(value)}) for kind in (int, float))
        np.testing.assert_array_equal(whole.fit(X, y).predict(X), real.fit(X, y).predict(X), err_msg=name)


@pytest.fixture(
    params=[*CLASSIFIERS, *(pytest.param(slow, marks=pytest.mark.long) for slow in SLOW_CLASSIFIERS)], ids=repr
)
def classifier(request):
    return clone(request.param).set_params(random_state=0)


def test_the_layout_of_inputs_changes_nothing_and_compiles_nothing(classifier):
    X, y = load_wine(return_X_y=True)
    X = np.rint(100 * X)
    expected = clone(classifier).fit(X, y).predict_proba(X)
    compiled = len(run_batch.signatures), len(minibatch_steps.signatures)
    frozen = X.copy()
    frozen.flags.writeable = False
    for form in frozen, np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X.astype(int), sparse.csr_array(X):
        np.testing.assert_array_equal(clone(classifier).fit(form, y).predict_proba(form), expected)
        np.testing.assert_array_equal(form.toarray() if sparse.issparse(form) else form, X)
    assert (len(run_batch.signatures), len(minibatch_steps.signatures)) == compiled


@pytest.mark.parametrize("labels", [(-1, 1), ("no", "yes")])
def test_a_tiny_useful_column_beside_a_constant_one(classifier, labels):
    useful = np.random.default_rng(0).normal(size=200)
    X, y = np.c_[np.full(200, 7.3), 1e-12 * useful], np.array(labels)[(useful > 0).astype(int)]
    model = pickle.loads(pickle.dumps(classifier.fit(X, y)))
    assert model.score(X, y) > 0.93
    np.testing.assert_array_equal(model.predict_proba(X + [100, 0]), model.predict_proba(X))  # noqa: RUF005
