"""Timing the parts of a cell, less the time that our kernels take to compile or load."""

import os
import time

from esl11bench.kernels.jit.clock import compile_clock


def _wall_seconds() -> float:
    return time.perf_counter() - compile_clock.seconds


def _processor_seconds() -> float:
    """Of all this process's threads, and of the children that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system - compile_clock.cpu_seconds


class Stopwatch:
    """Adds up the time spent in its `with` blocks."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.cpu_seconds = 0.0

    def __enter__(self) -> None:
        self._cpu_start = _processor_seconds()
        self._start = _wall_seconds()

    def __exit__(self, *_: object) -> None:
        self.seconds += _wall_seconds() - self._start
        self.cpu_seconds += _processor_seconds() - self._cpu_start
