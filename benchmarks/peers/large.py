"""The default net on large tables: how it grows with the rows, and what large categories cost beside a revision's net.

The revision is the one that PEER_REVISION names, or else 7007bd7. It is stopped at twelve times our time.
"""

import os
import pickle
import signal
import subprocess
import sys
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.peers.measure import duration, timed
from benchmarks.peers.revision import ROOT, base_revision, exported
from esl11bench import BayesianNetRegressor, load_dataset
from esl11bench.harness.report.text import number

HEADER = ["Table", "Beside", "Ours", "The other", "Ours over the other"]
_GROWTH = 10
_JITTER = 0.01  # of each column's deviation. Exact copies of a row would be merged
_PATIENCE = 12
_TIMED_FIT = """
import pickle, signal, sys, time, warnings
from esl11bench import BayesianNetClassifier
warnings.simplefilter("ignore")
X, y = pickle.load(open(sys.argv[1], "rb"))
BayesianNetClassifier(n_warmup=6, n_draws=20).fit(X[:300], y[:300]).predict_proba(X[:5])  # compiles the kernels
signal.alarm(int(sys.argv[2]))
started = time.perf_counter()
BayesianNetClassifier(random_state=0).fit(X, y)
print(time.perf_counter() - started)
"""


def _seconds_and_megabytes(X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    tracemalloc.start()
    seconds, _ = timed(lambda: BayesianNetRegressor(random_state=0).fit(X, y))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak / 2**20


def _growth_rows(smoke: bool) -> Iterator[list[str]]:
    data = load_dataset("protein")
    train = data.fixed_splits[0][0][: 100 if smoke else None]
    table = np.column_stack([np.asarray(data.X)[train], data.y[train]])
    copies = np.tile(table, (_GROWTH, 1))
    copies[:, :-1] += _JITTER * table[:, :-1].std(0) * np.random.default_rng(0).standard_normal(copies[:, :-1].shape)
    BayesianNetRegressor(sampler="minibatch").fit(table[:1000, :-1], table[:1000, -1])  # loads the kernels
    seconds, megabytes = _seconds_and_megabytes(table[:, :-1], table[:, -1])
    more_seconds, more_megabytes = _seconds_and_megabytes(copies[:, :-1], copies[:, -1])
    name = f"{_GROWTH} jittered copies of protein"
    yield [f"{name}: time", "protein", duration(more_seconds), duration(seconds), number(more_seconds / seconds, 2)]
    sizes = [f"{size:,.0f} MB" for size in (more_megabytes, megabytes)]
    yield [f"{name}: memory", "protein", *sizes, number(more_megabytes / megabytes, 2)]


def _fit_seconds(package_folder: Path, table: Path, limit: int = 0) -> float | None:
    """None if the limit, in seconds, stopped it."""
    command = [sys.executable, "-P", "-c", _TIMED_FIT, str(table), str(limit)]
    finished = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(package_folder)}, stdout=subprocess.PIPE)
    if finished.returncode == -signal.SIGALRM:
        return None
    finished.check_returncode()
    return float(finished.stdout)


def _category_row(smoke: bool) -> list[str]:
    data = load_dataset("tabarena/Amazon_employee_access")
    train = data.fixed_splits[0][0][: 300 if smoke else None]
    revision = base_revision(smoke)
    with TemporaryDirectory() as folder, exported(revision) as base:
        table = Path(folder, "table")
        table.write_bytes(pickle.dumps((data.to_frame().iloc[train], data.y[train])))
        ours = _fit_seconds(ROOT, table)
        assert ours is not None
        limit = 1 + int(_PATIENCE * ours)
        theirs = _fit_seconds(base, table, limit)
    if theirs is None:
        return [data.name, revision, duration(ours), f"over {duration(limit)}", f"under {number(ours / limit, 2)}"]
    return [data.name, revision, duration(ours), duration(theirs), number(ours / theirs, 2)]


def rows(smoke: bool) -> Iterator[list[str]]:
    yield from _growth_rows(smoke)
    yield _category_row(smoke)
