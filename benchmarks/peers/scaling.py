"""How a classic Bayesian fit's time for each gradient, and its memory, grow with the data."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.peers.classic import classic_net, fixed_lengths
from benchmarks.peers.measure import Contender, duration, seconds_each
from benchmarks.suite.common import SHAPES, Matrix, generated
from esl11bench.harness.report.text import number

HEADER = ["Shape", "Ten times the", "Time a gradient", "Growth in time", "Memory, MB", "Growth in memory"]


def _fit(X: Matrix, y: np.ndarray, smoke: bool) -> int:
    lengths = fixed_lengths(smoke) if smoke else {"n_warmup": 60, "n_draws": 100, "max_steps": 32}
    return classic_net(random_state=0, **lengths).fit(X, y).n_gradients_


def _peak_megabytes(work: Contender) -> float:
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 2**20


def rows(smoke: bool) -> Iterator[list[str]]:
    for name in ["dexter-shaped"] if smoke else SHAPES:
        n_rows, n_columns, density = SHAPES[name]
        sizes = {"base": (n_rows, n_columns), "rows": (10 * n_rows, n_columns), "columns": (n_rows, 10 * n_columns)}
        fits = {grown: partial(_fit, *generated(*size, density), smoke) for grown, size in sizes.items()}
        seconds = seconds_each(fits, rounds=2)
        megabytes = {grown: _peak_megabytes(fit) for grown, fit in fits.items()}
        for grown in "rows", "columns":
            time = [duration(seconds[grown]), number(seconds[grown] / seconds["base"], 2)]
            memory = [number(megabytes[grown], 2), number(megabytes[grown] / megabytes["base"], 2)]
            yield [name, grown, *time, *memory]
