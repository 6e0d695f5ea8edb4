import signal
import threading

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from esl11bench import (
    BaggedNetClassifier,
    BayesianNetClassifier,
    BoostedNetClassifier,
    Distortion,
    NeuralNetClassifier,
    NeuralNetRegressor,
)
from esl11bench.network import Dense, LocallyConnected, MaxPool, Network, SharedWeight
from esl11bench.training.descent import DescentSettings

X, y = load_wine(return_X_y=True)
X = scale(X)


@pytest.mark.parametrize("solver", ["lbfgs", "cg", "sgd", "adam"])
def test_without_hidden_units_it_is_ridge_or_logistic_regression(solver):
    settings = {"solver": solver, "weight_decay": 3.0, "scaling": "none", "max_epochs": 600, "schedule": "cosine"}
    settings |= {"learning_rate": 0.02, "batch_size": None, "random_state": 0}
    net = NeuralNetRegressor((), **settings).fit(X, y)
    np.testing.assert_allclose(net.predict(X), Ridge(3.0).fit(X, y).predict(X), atol=0.01)
    net = NeuralNetClassifier((), **settings | {"max_epochs": 2000}).fit(X, y)
    np.testing.assert_allclose(net.predict_proba(X), LogisticRegression(C=1 / 6).fit(X, y).predict_proba(X), atol=0.01)


@pytest.mark.parametrize("batch_size", [1, 16, None])
@pytest.mark.parametrize(
    ("loss", "output"),
    [
        ("cross_entropy", "softmax"),
        ("cross_entropy", "sigmoid"),
        ("squared_error", "sigmoid"),
        ("squared_error", "identity"),
        ("squared_error", "softmax"),
    ],
)
def test_every_loss_and_batch_size_learns(loss, output, batch_size):
    net = NeuralNetClassifier(
        8, loss=loss, output=output, batch_size=batch_size, learning_rate=0.01, max_epochs=80, random_state=0
    )
    assert net.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    assert net.n_epochs_ == 80 and net.loss_curve_[-1] < net.loss_curve_[0]


@pytest.mark.parametrize("solver", ["sgd", "adam", "lbfgs"])
def test_image_nets_learn_with_every_kind_of_solver(solver):
    images, digits = load_digits(return_X_y=True)
    network = Network((8, 8), [SharedWeight(6, 3, padding=1), MaxPool(2), LocallyConnected(6, 2), Dense(10)])
    distortion = None if solver == "lbfgs" else Distortion(rotation=5, shift=0.3, elastic=1, smoothness=2)
    net = NeuralNetClassifier(network=network, solver=solver, max_epochs=40, distortion=distortion, random_state=0)
    assert net.fit(images[::2], digits[::2]).score(images[1::2], digits[1::2]) > 0.93


def test_schedules():
    assert DescentSettings(learning_rate=0.6, schedule="inverse").rates(2, 2) == pytest.approx([0.2, 0.2])
    cosine = DescentSettings(learning_rate=1, schedule="cosine", max_epochs=2)
    assert np.r_[cosine.rates(0, 1), cosine.rates(1, 1)] == pytest.approx([1, 0.5])


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("kind", [NeuralNetClassifier, NeuralNetRegressor])
def test_a_huge_learning_rate_is_blamed(kind, solver):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        kind(solver=solver, learning_rate=1e6, random_state=0).fit(X, y)


def test_partial_fits_equal_one_fit():
    whole, parts = NeuralNetClassifier(max_epochs=5, random_state=0).fit(X, y), NeuralNetClassifier(random_state=0)
    for _ in range(5):
        parts.partial_fit(X, y)
    np.testing.assert_array_equal(parts.predict_proba(X), whole.predict_proba(X))


def test_early_stopping_keeps_the_best_epoch():
    noise, seen = np.random.default_rng(0).permutation(y), []
    net = NeuralNetClassifier(early_stopping=True, patience=7, weight_decay=0, random_state=0)
    net.fit(X, noise, callback=lambda net: seen.append(net.predict_proba(X)))
    best = int(np.argmin(net.validation_curve_))
    assert net.n_epochs_ == best + 8 < 200
    np.testing.assert_array_equal(net.predict_proba(X), seen[best])


def test_more_starts_find_a_lower_loss_and_may_be_averaged():
    def fit(**settings):
        return (
            NeuralNetClassifier(2, max_epochs=3, weight_decay=0, random_state=0, **settings).fit(X, y).predict_proba(X)
        )

    best = fit(n_starts=8)
    assert log_loss(y, best) < log_loss(y, fit())
    assert not np.allclose(fit(n_starts=8, combine="average"), best)
    np.testing.assert_array_equal(fit(n_starts=8, n_jobs=2), best)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ensembles_learn_what_no_line_can(n_classes):
    points = np.random.default_rng(0).normal(size=(900, 2))
    radius = np.hypot(*points.T)
    rings = np.digitize(radius, np.quantile(radius, np.arange(1, n_classes) / n_classes))
    for model in BaggedNetClassifier(n_estimators=5, random_state=0), BoostedNetClassifier(2, random_state=0):
        assert model.fit(points[:600], rings[:600]).score(points[600:], rings[600:]) > 0.9


def test_boosting_stages_are_shorter_fits():
    stages = list(BoostedNetClassifier(n_estimators=40, random_state=0).fit(X, y).staged_predict_proba(X))
    np.testing.assert_allclose(
        stages[4], BoostedNetClassifier(n_estimators=5, random_state=0).fit(X, y).predict_proba(X)
    )
    assert len(stages) == 40 and log_loss(y, stages[-1]) < log_loss(y, stages[4])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "length"),
    [
        (NeuralNetClassifier(), "max_epochs"),
        (BaggedNetClassifier(n_estimators=3, n_jobs=2), "max_epochs"),
        (BayesianNetClassifier(n_warmup=1, n_jobs=2), "n_draws"),
    ],
)
def test_ctrl_c_ends_an_endless_fit_and_its_threads(model, length):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore it
    model.set_params(**{length: 1}).fit(X, y)  # so that it is not compilation that is interrupted
    threads = set(threading.enumerate())
    ctrl_c = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        model.set_params(**{length: 10**8}).fit(X, y)
    ctrl_c.join()
    assert set(threading.enumerate()) <= threads


def test_a_partial_fit_uses_the_solver_that_is_now_set():
    model = NeuralNetRegressor((), scaling="none", momentum=0, weight_decay=0, batch_size=None, random_state=0)
    before = model.partial_fit(X, y).coefs_[0].ravel()
    slope = 2 * X.T @ (model.predict(X) - y) / len(y)
    model.set_params(solver="sgd", learning_rate=0.1).partial_fit(X, y)
    np.testing.assert_allclose(model.coefs_[0].ravel(), before - 0.1 * slope, atol=1e-5)


def test_sigmoid_outputs_under_squared_error_start_near_their_mean():
    X, y = load_digits(return_X_y=True)
    model = NeuralNetClassifier(loss="squared_error", solver="sgd", learning_rate=1e-9, max_epochs=1, random_state=0)
    # Outputs of a tenth lose 0.9 a case; outputs of a half lose 2.5, and their first steps can saturate them for good.
    assert model.fit(X, y).loss_curve_[0] == pytest.approx(0.9, abs=0.15)
