"""Tiny fits that compile or load the common kernels, and the libraries around them, once for all of a run's cells.

A cell loads any other kernel for itself, and its `Stopwatch` leaves that time out.
"""

import os
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from scipy import sparse

from esl11bench.estimators.bayesian import BayesianNetRegressor
from esl11bench.estimators.deskew import Deskewer
from esl11bench.estimators.neural import NeuralNetClassifier
from esl11bench.estimators.pursuit import ProjectionPursuitRegressor

_LOADING_SECONDS = 4  # a rehearsal that takes longer is compiling


def _rehearsals() -> list[Callable[[], object]]:
    X = np.eye(4)
    y = np.arange(4) % 2
    wide = sparse.eye_array(4, 1001, format="csr")
    return [
        lambda: BayesianNetRegressor(2, n_warmup=12, n_draws=20, random_state=0).fit(X, y).predict_interval(X),
        lambda: NeuralNetClassifier(2, batch_size=1, max_epochs=1, random_state=0).fit(X, y).predict(X),
        lambda: NeuralNetClassifier(2, max_epochs=1, random_state=0).fit(wide, y).predict(wide),
        lambda: Deskewer().fit_transform(X, y),
        lambda: ProjectionPursuitRegressor(1, random_state=0).fit(X, y).predict(X),
    ]


@contextmanager
def _compiling_from_the_other_end(may_fork: bool) -> Iterator[None]:
    """A second process shares the work through the kernels' cache."""
    if (os.cpu_count() or 1) == 1 or not may_fork:
        yield
        return
    pid = os.fork()
    if pid == 0:
        try:
            time.sleep(_LOADING_SECONDS)
            for rehearsal in reversed(_rehearsals()):
                rehearsal()
        finally:
            os._exit(0)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def rehearse(*, may_fork: bool) -> None:
    with warnings.catch_warnings(action="ignore"), _compiling_from_the_other_end(may_fork):
        for rehearsal in _rehearsals():
            rehearsal()
