"""Threads that share the rows of a gradient."""

import threading
import time

import numpy as np
import pytest

from esl11bench import BayesianNetClassifier, BayesianNetRegressor
from esl11bench.kernels.net import batch as batches
from esl11bench.kernels.net import tables as t
from esl11bench.kernels.net.batch import assisted, batch_workspace, part_of, run_batch
from esl11bench.network import Dense, Network, lecun_net
from tests.kernels.test_backprop import assert_close, random_problem, twin

SMALL = Network(9, [Dense(21), Dense(8), Dense(2)])


def results(problem, parameters, batch, work):
    gradient = np.full_like(parameters, np.nan)
    outputs = np.full(batch.n_cases * problem.layout.network.n_outputs, np.nan, np.float32)
    loss = run_batch(gradient, outputs, parameters, problem.layout.tables, batch, work)
    return loss, gradient, outputs


@pytest.fixture
def assistants(monkeypatch):
    """The workspaces of the other threads that have been called to assist."""
    called = []
    assist = batches.assist

    def noted(tables, batch, work):
        if threading.current_thread() is not threading.main_thread():
            called.append(work)
        assist(tables, batch, work)

    monkeypatch.setattr(batches, "assist", noted)
    return called


@pytest.mark.parametrize(("network", "n_cases"), [(SMALL, 12_345), (lecun_net(5), 1111)])
@pytest.mark.parametrize("n_threads", [1, 5])
def test_assistants_change_no_bit(network, n_cases, n_threads, assistants):
    problem, parameters = random_problem(network, n_cases, t.MULTINOMIAL)
    tables, batch = problem.layout.tables, problem.batch
    work = batch_workspace(tables, batch)
    assert len(work.part_losses) >= 4
    cases = [(parameters, batch), (parameters / 2, part_of(batch, 1, 3 * work.least_part))]
    alone = [results(problem, *case, work) for case in cases]
    expected_loss, expected = twin(problem, parameters)
    assert_close(alone[0][0], expected_loss)
    assert_close(alone[0][1], expected)

    deadline = time.monotonic() + 120
    n_shared = 0
    with assisted(n_threads, tables, batch, work):
        while n_shared < 20 and time.monotonic() < deadline:
            for case, lone in zip(cases, alone, strict=True):
                np.testing.assert_equal(results(problem, *case, work), lone)
            n_shared += any(own.deltas.any() for own in assistants)
    assert n_shared == 20


def test_an_interruption_leaves_no_thread_and_a_workspace_that_still_serves():
    problem, parameters = random_problem(SMALL, 12_345, t.SQUARED)
    tables, batch = problem.layout.tables, problem.batch
    work = batch_workspace(tables, batch)
    alone = results(problem, parameters, batch, work)
    before = threading.enumerate()
    with pytest.raises(KeyboardInterrupt), assisted(3, tables, batch, work):
        for _ in range(20):
            results(problem, parameters, batch, work)
        assert threading.active_count() == len(before) + 3
        raise KeyboardInterrupt
    assert threading.enumerate() == before
    np.testing.assert_equal(results(problem, parameters, batch, work), alone)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [BayesianNetClassifier, BayesianNetRegressor])
def test_a_chain_does_not_depend_on_its_threads(estimator, assistants):
    X = np.random.default_rng(0).normal(size=(6000, 4))
    y = X[:, 0] * X[:, 1] + X[:, 3]
    settings = {"n_chains": 1, "n_warmup": 12, "n_draws": 20, "max_steps": 16, "random_state": 0}
    if estimator is BayesianNetClassifier:
        y = y > 0
    models = [estimator((20, 8), n_jobs=n_jobs, **settings).fit(X[:, :3], y) for n_jobs in (1, 3)]
    predictions = [getattr(model, "predict_proba", model.predict)(X[:50, :3]) for model in models]
    np.testing.assert_array_equal(*predictions)
    assert assistants
