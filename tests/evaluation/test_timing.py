"""A stopwatch leaves out our kernels' compiling and loading. The clocks here move only when a test moves them."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numba
import pytest
from numba.core.caching import NullCache

from esl11bench.harness.evaluation import timing
from esl11bench.kernels.jit import clock as compiling
from esl11bench.kernels.jit.compiler import kernel


class Clocks(NullCache):
    """Also a kernel's cache, which takes 100 seconds to find nothing and 1,000 to save."""

    now = 0.0

    def load_overload(self, *_):
        self.now += 100

    def save_overload(self, *_):
        self.now += 1000

    def attach(self, dispatcher):
        dispatcher._cache = self
        return dispatcher


@pytest.fixture
def clocks(monkeypatch):
    clocks = Clocks()
    time = SimpleNamespace(**dict.fromkeys(["perf_counter", "process_time", "thread_time"], lambda: clocks.now))
    for module in compiling, timing:
        monkeypatch.setattr(module, "time", time)
    for total in "seconds", "cpu_seconds":
        monkeypatch.setattr(compiling.compile_clock, total, 0.0)
    return clocks


def test_our_kernels_are_left_out_once_though_nested_and_called_from_threads(clocks):
    inner = clocks.attach(kernel(lambda x: x + 1))
    outer = clocks.attach(kernel(lambda x: 2 * inner(x)))
    stopwatch = timing.Stopwatch()
    with stopwatch, ThreadPoolExecutor(3) as pool:
        clocks.now += 3
        assert list(pool.map(outer, [1, 2, 3])) == [4, 6, 8]
        clocks.now += 4
    assert clocks.now == 2207
    assert (stopwatch.seconds, stopwatch.cpu_seconds) == pytest.approx((7, 7))


def test_what_a_user_compiles_is_timed(clocks):
    stopwatch = timing.Stopwatch()
    with stopwatch:
        clocks.attach(numba.njit(lambda x: x))(1)
    assert (stopwatch.seconds, stopwatch.cpu_seconds) == pytest.approx((1100, 1100))
