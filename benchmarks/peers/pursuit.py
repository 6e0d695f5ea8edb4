"""Projection pursuit on the two-term example, against R's `ppr` with `gcvspline`. Medians over ten draws."""

import subprocess
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.peers.measure import duration, lead, timed
from esl11bench import ProjectionPursuitRegressor, load_dataset
from esl11bench.harness.report.text import number

HEADER = ["Case", "Peer", "Ours", "Peer's", "Ratio", "Our test MSE", "Peer's test MSE"]
_REPEATS = 10
_SCRIPT = f"""
train <- as.matrix(read.table("train")); test <- as.matrix(read.table("test"))
fit <- function(method) ppr(train[, 1:2], train[, 3], nterms = 2, sm.method = method)
for (method in c("gcvspline", "supsmu")) {{
    error <- mean((predict(fit(method), test[, 1:2]) - test[, 3])^2)
    cat(system.time(for (i in 1:{_REPEATS}) fit(method))[["elapsed"]] / {_REPEATS}, error, "")
}}
"""


class Run(NamedTuple):
    seconds: float
    test_error: float


def _ours(train: np.ndarray, test: np.ndarray) -> Run:
    """Each table's last column is the target."""
    X = train[:, :-1]
    y = train[:, -1]
    model = ProjectionPursuitRegressor(2, random_state=0).fit(X, y)
    error = np.mean((model.predict(test[:, :-1]) - test[:, -1]) ** 2)
    seconds = np.mean([timed(lambda: model.fit(X, y))[0] for _ in range(_REPEATS)])
    return Run(seconds, error)


def _in_r(train: np.ndarray, test: np.ndarray) -> list[Run]:
    """One for each smoother."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/train", train)
        np.savetxt(f"{folder}/test", test)
        printed = subprocess.check_output(["Rscript", "-"], input=_SCRIPT, text=True, cwd=folder)
    return [Run(*figures) for figures in np.array(printed.split(), float).reshape(-1, 2)]


def rows(smoke: bool) -> Iterator[list[str]]:
    data = load_dataset("two-ridges")
    table = np.column_stack([data.X, data.y])
    runs = []
    for train, test in data.draws[:1] if smoke else data.draws:
        runs.append([_ours(table[train], table[test]), *_in_r(table[train], table[test])])
    ours, *others = (Run(*medians) for medians in np.median(runs, axis=0))
    for peer, theirs in zip(["R, gcvspline", "R, default smoother"], others, strict=True):
        times = [duration(ours.seconds), duration(theirs.seconds), lead(theirs.seconds / ours.seconds)]
        yield ["1,000 cases, 2 terms", peer, *times, number(ours.test_error), number(theirs.test_error)]
