"""Fresh workers at the price of a fork.

A worker is made ready by steps: import the libraries, perhaps load the kernels, import a method's modules. A worker
that has just done a step is kept as a template, and does nothing more than fork. If it cannot safely be forked, as on
macOS or after a module has started threads, it is used once instead, and the next worker does that step again.
"""

import atexit
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from esl11bench.harness.execution.processes import serving
from esl11bench.harness.execution.processes.worker import Died, Worker

_MOST_TEMPLATES = 24
_IDLE_SECONDS = 120


@dataclass(frozen=True)
class Step:
    """`key` tells a worker that has done this step, and those before it, from any other."""

    key: Hashable
    perform: Callable[[Worker], None]


class Templates:
    """The templates that descend from one source of workers. Any thread may ask for a worker."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Worker] = {}
        self._unforkable: set[Hashable] = set()
        self._locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()

    @property
    def workers(self) -> list[Worker]:
        return list(self._kept.values())

    def fresh(self, steps: Sequence[Step], source: Callable[[], Worker]) -> Worker:
        """A worker of the caller's own, as if it had come from `source` and then done the steps."""
        if not steps:
            return source()
        *earlier, step = steps

        def prepared() -> Worker:
            worker = self.fresh(earlier, source)
            step.perform(worker)
            return worker

        with self._lock:
            lock = self._locks[step.key]
        with lock:
            if template := self._kept.get(step.key):
                with suppress(Died):  # while idle, which is no fault of the caller's
                    return template.fork()
                del self._kept[step.key]
            if step.key not in self._unforkable and len(self._kept) < _MOST_TEMPLATES:
                worker = prepared()
                if worker.call(serving.can_fork):
                    self._kept[step.key] = worker
                    return worker.fork()
                self._unforkable.add(step.key)
                return worker
        return prepared()  # outside the lock, so that several can be made at once

    def close(self) -> None:
        while self._kept:
            _, template = self._kept.popitem()  # the latest first, and so before its parent
            template.close()


class SharedTemplates:
    """Templates that have imported nothing of a user's, kept a little while for the next run of this process."""

    def __init__(self, key: Hashable, environment: Mapping[str, str]) -> None:
        self._key = key
        self._environment = environment
        self._templates = Templates()
        self._interpreter: Worker | None = None
        self._lock = threading.Lock()
        self._n_users = 0
        self._expiry: threading.Timer | None = None

    @classmethod
    def borrow(
        cls, key: Hashable, environment: Mapping[str, str], is_current: Callable[[Worker], bool]
    ) -> "SharedTemplates":
        """The last ones made, if their `key` is the same and each `is_current`. Give them back with `release`."""
        global _latest
        with _latest_lock:
            if _latest is None or _latest._key != key or not all(map(is_current, _latest._templates.workers)):
                if _latest and not _latest._n_users:
                    _latest._close()
                _latest = cls(key, environment)
            if _latest._expiry:
                _latest._expiry.cancel()
            _latest._n_users += 1
            return _latest

    def release(self) -> None:
        with _latest_lock:
            self._n_users -= 1
            if self._n_users == 0 and self is not _latest:
                self._close()
            elif self._n_users == 0:
                self._expiry = threading.Timer(_IDLE_SECONDS, close_idle_templates)
                self._expiry.daemon = True
                self._expiry.start()

    def source(self, steps: Sequence[Step]) -> Callable[[], Worker]:
        return partial(self._templates.fresh, steps, self._fork_interpreter)

    def _fork_interpreter(self) -> Worker:
        with self._lock:
            if self._interpreter and not self._interpreter.is_alive:
                self._interpreter.close()
                self._interpreter = None
            if self._interpreter is None:
                self._interpreter = Worker.start(self._environment)
            return self._interpreter.fork()

    def _close(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._templates.close()
        if self._interpreter:
            self._interpreter.close()


_latest: SharedTemplates | None = None
_latest_lock = threading.Lock()


@atexit.register
def close_idle_templates() -> None:
    global _latest
    with _latest_lock:
        if _latest and not _latest._n_users:
            _latest._close()
            _latest = None


def _disown() -> None:
    """A forked copy of the coordinator must start workers of its own."""
    global _latest, _latest_lock
    _latest = None
    _latest_lock = threading.Lock()


os.register_at_fork(after_in_child=_disown)
