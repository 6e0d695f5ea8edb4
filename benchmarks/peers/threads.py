"""Bayesian fits of two chains and of one, on one core and on two, beside what the machine gives bare arithmetic."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from benchmarks.peers.classic import N_FEATURES, challenge_set, classic_net, fixed_lengths
from benchmarks.peers.measure import duration, multiply_and_add, seconds_each
from benchmarks.suite.common import Matrix, generated
from benchmarks.suite.kernels import one_exact_chain
from esl11bench import BayesianNetClassifier, BayesianNetRegressor
from esl11bench.harness.report.text import number

HEADER = ["Set", "Chains", "One core", "Two cores", "Ratio", "Ratio for bare arithmetic"]
_ROUNDS = 3


def _fit(model: BaseEstimator, X: Matrix, y: np.ndarray, n_jobs: int) -> int:
    model.set_params(n_jobs=n_jobs, random_state=0).fit(X, y)
    return 1


def _arithmetic(n_jobs: int, smoke: bool) -> int:
    n_rounds = 1000 if smoke else 5 * 10**7
    with ThreadPoolExecutor(n_jobs) as pool:
        for _ in range(2):
            pool.submit(multiply_and_add, n_rounds, 0.5)
    return 1


def _compare(title: str, model: BaseEstimator, X: Matrix, y: np.ndarray, smoke: bool) -> list[str]:
    contenders = {
        "fit on one": partial(_fit, model, X, y, 1),
        "fit on two": partial(_fit, model, X, y, 2),
        "arithmetic on one": partial(_arithmetic, 1, smoke),
        "arithmetic on two": partial(_arithmetic, 2, smoke),
    }
    seconds = seconds_each(contenders, _ROUNDS)
    times = [duration(seconds["fit on one"]), duration(seconds["fit on two"])]
    gain = seconds["fit on one"] / seconds["fit on two"]
    bare_gain = seconds["arithmetic on one"] / seconds["arithmetic on two"]
    return [title, str(model.n_chains), *times, number(gain), number(bare_gain)]


def one_chain_rows(smoke: bool) -> Iterator[list[str]]:
    lengths = fixed_lengths(smoke) if smoke else {"n_warmup": 40, "n_draws": 45, "max_steps": 64}
    X, y = generated(100 if smoke else 10_000, 20, n_classes=1000)
    for title, model, targets in (
        ("classic prior", classic_net(), y >= 500),
        ("default classifier", BayesianNetClassifier(), y >= 500),
        ("default regressor", BayesianNetRegressor(), y),
    ):
        title = f"Generated, {len(X):,} x {X.shape[1]}, {title}"
        yield _compare(title, one_exact_chain(model).set_params(**lengths), X, targets, smoke)


def rows(smoke: bool) -> Iterator[list[str]]:
    for name in ["dexter"] if smoke else N_FEATURES:
        split = challenge_set(name)
        yield _compare(name.title(), classic_net(n_chains=2, **fixed_lengths(smoke)), split.X, split.y, smoke)
    yield from one_chain_rows(smoke)
