"""The time that this process has spent compiling or loading our kernels. Reading it does not import Numba."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class CompileClock:
    """For one thread at a time."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.cpu_seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        # Each total is set, not added to, so that a kernel compiled within another's compilation counts once.
        origin = time.perf_counter() - self.seconds
        cpu_origin = time.thread_time() - self.cpu_seconds
        try:
            yield
        finally:
            self.seconds = time.perf_counter() - origin
            self.cpu_seconds = time.thread_time() - cpu_origin


compile_clock = CompileClock()
