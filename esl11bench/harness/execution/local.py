"""Running tasks on this machine."""

import pickle
import threading
from collections.abc import Mapping
from functools import lru_cache
from queue import PriorityQueue, SimpleQueue
from typing import Protocol, TypeAlias

from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.execution.sandbox import Sandbox
from esl11bench.harness.results.records import Cell, Selection
from esl11bench.harness.study.task import Task

# A task's number, and its record or an error that ends the run.
Finished: TypeAlias = tuple[int, Cell | Selection | BaseException]

_STOP = -1  # which comes before any task


class Backend(Protocol):
    """Takes numbered tasks, lowest first."""

    finished: SimpleQueue[Finished]

    def submit(self, number: int, task: Task) -> None: ...

    def close(self) -> None: ...


class LocalBackend:
    def __init__(self, sandbox: Sandbox, datasets: Mapping[str, Dataset], n_workers: int) -> None:
        self.finished: SimpleQueue[Finished] = SimpleQueue()
        self._sandbox = sandbox
        self._pickled = lru_cache(maxsize=2)(lambda name: pickle.dumps(datasets[name], pickle.HIGHEST_PROTOCOL))
        self._tasks: dict[int, Task] = {}
        self._waiting: PriorityQueue[int] = PriorityQueue()
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(n_workers)]
        for thread in self._threads:
            thread.start()

    def submit(self, number: int, task: Task) -> None:
        self._tasks[number] = task
        self._waiting.put(number)

    def _serve(self) -> None:
        while (number := self._waiting.get()) != _STOP:
            task = self._tasks.pop(number)
            try:
                record = self._sandbox.run(task, self._pickled(task.identity.dataset), self._stopping.is_set)
                self.finished.put((number, record))
            except BaseException as error:
                self.finished.put((number, error))

    def close(self) -> None:
        for _ in self._threads:
            self._waiting.put(_STOP)
        self._stopping.set()
        for thread in self._threads:
            thread.join()
