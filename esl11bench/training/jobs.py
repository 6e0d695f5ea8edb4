"""Running chains or ensemble members on threads, with progress and a prompt end on Ctrl-C."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

import numpy as np
from joblib import effective_n_jobs
from rich.console import Console
from rich.progress import Progress
from sklearn.utils import check_random_state

from esl11bench.aliases import Seed

Item = TypeVar("Item")
Result = TypeVar("Result")
Tick = Callable[[float], None]  # reports that much more work done; raises if the job should end


def spawn_generators(random_state: Seed, count: int) -> list[np.random.Generator]:
    """Independent streams, so that results do not depend on which thread runs what."""
    entropy = check_random_state(random_state).randint(2**31, size=4)
    return np.random.default_rng(entropy).spawn(count)


@contextmanager
def progress(title: str | None, total: float) -> Iterator[Tick]:
    """A function that reports work done. It advances a progress bar if there is a `title`."""
    if not title:
        yield lambda _: None
        return
    with Progress(console=Console(stderr=True)) as display:
        yield partial(display.advance, display.add_task(title, total=total))


def run_jobs(
    job: Callable[[Item, Tick], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    *,
    title: str | None = None,
    work_each: float = 1,
) -> list[Result]:
    """Call the job on each item, on up to `n_jobs` threads. A `title` asks for a progress bar."""
    stopping = threading.Event()
    with ExitStack() as stack:
        advance = stack.enter_context(progress(title, work_each * len(items)))

        def tick(done: float) -> None:
            if stopping.is_set():
                raise CancelledError
            advance(done)

        n_threads = min(effective_n_jobs(n_jobs), len(items))
        if n_threads == 1:
            return [job(item, tick) for item in items]
        pool = ThreadPoolExecutor(n_threads)
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(stopping.set)
        futures = [pool.submit(job, item, tick) for item in items]
        for finished in wait(futures, return_when=FIRST_EXCEPTION).done:
            finished.result()
        return [future.result() for future in futures]
