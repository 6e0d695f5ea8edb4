"""What the comparisons share: timing in turn, the core's peak, and the rows of a table of speeds."""

import statistics
import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from numba import njit

from esl11bench.harness.report.text import number
from esl11bench.kernels.jit.processor import LANES
from esl11bench.kernels.simd.vectors import fma, splat, total
from esl11bench.network import Network

SPEED_HEADER = ["Case", "Peer", "Ours", "Peer's", "Ratio", "Share of peak"]

Result = TypeVar("Result")
Contender = Callable[[], int]  # does some units of work, and returns how many


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def seconds_each(contenders: dict[str, Contender], rounds: int) -> dict[str, float]:
    """The median time for a unit of each contender's work. They take turns, after one untimed turn."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + rounds):
        for name, work in contenders.items():
            seconds, n_units = timed(work)
            samples[name].append(seconds / n_units)
    return {name: statistics.median(values[1:]) for name, values in samples.items()}


def fastest(contenders: dict[str, Contender], rounds: int = 3) -> str:
    """Which of a peer's ways to do one job is its best."""
    seconds = seconds_each(contenders, rounds)
    return min(seconds, key=seconds.get)


@njit(nogil=True)
def multiply_and_add(n_rounds: int, x: float) -> float:
    """Twelve independent chains, which keep both of a core's multiply-add units full."""
    v = splat(x)
    a, b, c, d, e, f = v, v + 1.0, v + 2.0, v + 3.0, v + 4.0, v + 5.0
    g, h, i, j, k, m = v + 6.0, v + 7.0, v + 8.0, v + 9.0, v + 10.0, v + 11.0
    for _ in range(n_rounds):
        a, b, c, d, e, f = fma(a, v, v), fma(b, v, v), fma(c, v, v), fma(d, v, v), fma(e, v, v), fma(f, v, v)
        g, h, i, j, k, m = fma(g, v, v), fma(h, v, v), fma(i, v, v), fma(j, v, v), fma(k, v, v), fma(m, v, v)
    return total(a + b + c + d + e + f + g + h + i + j + k + m)


@cache
def peak_flops() -> float:
    """The best of many short runs of float32 multiply-adds in registers."""
    n_rounds = 10**6
    seconds = min(timed(lambda: multiply_and_add(n_rounds, 0.5))[0] for _ in range(500))
    return 2 * 12 * LANES * n_rounds / seconds


def gradient_flops(network: Network) -> float:
    """For one case: each link is used forwards, for its own gradient and, above the first layer, backwards."""
    return 6 * network.n_links - 2 * Network(network.input_shape, network.layers[:1]).n_links


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{number(seconds * 1e6)} \N{MICRO SIGN}s"
    if seconds < 1:
        return f"{number(seconds * 1e3)} ms"
    return f"{number(seconds)} s"


def lead(ratio: float, digits: int = 2) -> str:
    """How many times faster we are."""
    shown = number(ratio, digits)
    return f"{shown} (we lose)" if ratio < 1 else shown


def speed_rows(case: str, seconds: dict[str, float], flops: float | None = None) -> list[list[str]]:
    """A row for each contender but "ours". `flops` is the arithmetic in a unit of work."""
    ours = seconds["ours"]
    share = f"{flops / ours / peak_flops():.0%}" if flops else ""
    return [
        [case, peer, duration(ours), duration(theirs), lead(theirs / ours), share]
        for peer, theirs in seconds.items()
        if peer != "ours"
    ]
