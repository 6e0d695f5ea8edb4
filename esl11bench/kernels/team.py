"""Sharing the parts of a job between the thread that owns it and any that assist.

The owner posts the job on a board, and then claims parts like anyone else. So it waits only for parts that others are
working on, and never for a thread to start or to wake. Each part has its own place for results, which the owner adds up
in order. So they do not depend on who helped.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from esl11bench.kernels.jit.compiler import helper
from esl11bench.kernels.simd.atomics import atomic_load, atomic_store, fetch_and_add, yield_core
from esl11bench.kernels.simd.pointers import Pointer

# Places on the board, a cache line or more apart.
_UNCLAIMED, _UNFINISHED, _DISMISSED, JOB = 0, 16, 32, 48
_LARGEST_JOB = 32  # fields
PATIENCE = 20_000  # tries for a part before an assistant goes to sleep: some milliseconds
_NAP_SECONDS = 0.001


def new_board() -> np.ndarray:
    board = np.zeros(JOB + _LARGEST_JOB, np.int64)
    board[_DISMISSED] = True
    return board


@helper
def post(board: Pointer, n_parts: int) -> None:
    """Offer the parts of the job that has been written on the board."""
    atomic_store(board + _UNFINISHED, n_parts)
    atomic_store(board + _UNCLAIMED, n_parts)


@helper
def claim(board: Pointer, patience: int) -> int:
    """How many parts were unclaimed, the first of which is now the caller's. The job stays posted until it is finished.

    It is zero if there was none in that many more tries, or if the assistants are dismissed meanwhile.
    """
    while True:
        if atomic_load(board + _UNCLAIMED) > 0:
            n_unclaimed = fetch_and_add(board + _UNCLAIMED, -1)
            if n_unclaimed > 0:
                return n_unclaimed
        if patience == 0 or atomic_load(board + _DISMISSED):
            return 0
        patience -= 1
        yield_core()


@helper
def finish(board: Pointer) -> None:
    fetch_and_add(board + _UNFINISHED, -1)


@helper
def await_all(board: Pointer) -> None:
    while atomic_load(board + _UNFINISHED) > 0:
        yield_core()


@contextmanager
def assisted_by(assistants: Sequence[Callable[[], None]], board: np.ndarray) -> Iterator[None]:
    """Meanwhile, a thread calls each assistant whenever it finds parts on the board."""
    is_over = threading.Event()

    def stand_by(assist: Callable[[], None]) -> None:
        while not is_over.wait(_NAP_SECONDS):
            if board[_UNCLAIMED] > 0:
                assist()

    board[_DISMISSED] = False
    threads = []
    try:
        for assist in assistants:
            thread = threading.Thread(target=stand_by, args=[assist], daemon=True)
            thread.start()
            threads.append(thread)
        yield
    finally:
        is_over.set()
        board[_DISMISSED] = True
        for thread in threads:
            thread.join()
