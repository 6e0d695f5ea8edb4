"""A fixed small fit, whose processor time says how fast one machine is beside another."""

import time
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

_TRIALS = 3


def _fit(X: np.ndarray, y: np.ndarray) -> None:
    """Branches and matrix products, as the methods' fits are. To change it is to outdate every shipped time."""
    from sklearn.ensemble import RandomForestClassifier  # slow to import, and a report of shipped scores needs none

    RandomForestClassifier(12, random_state=0).fit(X, y)
    for _ in range(4):
        np.linalg.cholesky(X[:800] @ X[:800].T + np.eye(800))


@cache
def calibration_seconds() -> float:
    """The least of three trials, on one thread."""
    X = np.random.RandomState(0).normal(size=(2000, 20))
    y = X[:, 0] * X[:, 1] > 0
    trials = []
    with threadpool_limits(1):
        for _ in range(_TRIALS):
            start = time.thread_time()
            _fit(X, y)
            trials.append(time.thread_time() - start)
    return min(trials)
