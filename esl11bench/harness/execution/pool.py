"""Running each cell in a process of its own, so that none sees what another did, at the price of one fork.

A worker is made ready in steps: import the libraries, perhaps load the kernels, import a method's modules. One that
has just done a step is kept as a template, and does nothing more than fork. If it cannot safely be forked, as on macOS
or after a module has started threads, it is used once instead, and the next worker does that step again.
"""

import gc
import math
import os
import pickle
import signal
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from esl11bench.harness.execution import steps
from esl11bench.harness.execution.process import Died, Process
from esl11bench.harness.execution.steps import Imports, Setup
from esl11bench.harness.execution.usage import Observer
from esl11bench.harness.execution.watching import Journal, Kind
from esl11bench.harness.execution.worker import Raised
from esl11bench.harness.results.records import Cell, Selection, Status
from esl11bench.harness.study.task import Task

Result = TypeVar("Result")

_THREAD_VARIABLES = [
    *(f"{pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR", "RAYON")),
    "VECLIB_MAXIMUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "POLARS_MAX_THREADS",
    "TF_NUM_INTRAOP_THREADS",
]
# The variables that the interpreter and our libraries read as they start.
_STARTUP_PREFIXES = (
    *("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "HOME", "XDG_", "OMP_", "OPENBLAS_", "MKL_", "NPY_", "NUMPY_"),
    *("SCIPY_", "SKLEARN_", "PANDAS_", "JOBLIB_", "NUMBA_", "ESL11BENCH_LANES", "ESL11BENCH_KERNEL"),
)
_COMPILER = "esl11bench.kernels.jit.compiler"  # which every kernel's module imports
_MOST_TEMPLATES = 24
_IMPORT_SECONDS = 600  # that a method's imports may take beyond the timeout


class Cancelled(Exception):
    """Nobody wants the cell any more."""


class _NeedsKernels(Exception):
    """The method uses the kernels, so it should start again from the template that has loaded them."""


def worker_environment(threads: int) -> dict[str, str]:
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
    environment["PYTHONHASHSEED"] = "0"
    environment["JE_ARROW_MALLOC_CONF"] = "background_thread:false"  # a template must have no threads
    return environment


@dataclass(frozen=True)
class _Pickled:
    """A data set that is pickled once for many cells, and arrives as itself."""

    content: bytes

    def __reduce__(self) -> tuple[object, ...]:
        return pickle.loads, (self.content,)


class _Templates:
    """Workers that are kept to be forked, by any thread. They end when this is closed or no longer referred to."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Process] = {}
        self._unforkable: set[Hashable] = set()
        self._locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self.close = weakref.finalize(self, _close_templates, self._kept, os.getpid())

    def fresh(self, key: Hashable, prepare: Callable[[], Process]) -> Process:
        """Return a worker like the one that `prepare` makes, by forking the template of this key if possible."""
        with self._locks[key]:
            if key in self._kept:
                with suppress(Died):  # while idle, which is no fault of the caller's
                    return Process(self._kept[key])
                del self._kept[key]
            if key not in self._unforkable and len(self._kept) < _MOST_TEMPLATES:
                process = prepare()
                if process.can_fork():
                    self._kept[key] = process
                    return Process(process)
                self._unforkable.add(key)
                return process
        return prepare()  # outside the lock, so that several can be made at once


def _close_templates(kept: dict[Hashable, Process], owner: int) -> None:
    while kept and os.getpid() == owner:  # a fork of the coordinator must leave the original's workers alone
        _, template = kept.popitem()  # the latest first, and so before its parent
        template.close()


@lru_cache(maxsize=1)
def _shared_templates(*_all_that_they_depend_on: Hashable) -> _Templates:
    """The templates that have imported nothing of a user's, which also serve this process's next run."""
    return _Templates()


def _uses_kernels(task: Task, journal: Journal) -> bool:
    """Whether a worker has called a kernel, or is about to: a built-in method imports them only to call them."""
    is_builtin_cell = task.method.is_builtin and bool(task.identity.method)
    return bool(journal[Kind.KERNELS]) or (is_builtin_cell and _COMPILER in journal[Kind.MODULE])


def failure(task: Task, status: Status, message: str, traceback: str = "") -> Cell | Selection:
    kind = Cell if task.identity.method else Selection
    return kind.failure(status, message, traceback)


class Pool:
    """The workers of one run on one machine. Any number of threads may use it at once.

    Attributes
    ----------
    compiling : dict
        By thread, how far its worker is with compiling kernels, or an empty text.
    """

    def __init__(self, setup: Setup, observer: Observer) -> None:
        self.observer = observer
        self.compiling: dict[int, str] = {}
        self._setup = setup
        variables = frozenset(item for item in observer.environment.items() if item[0].startswith(_STARTUP_PREFIXES))
        last_install = Path(np.__file__).parents[1].stat().st_mtime_ns
        self._shared = _shared_templates(os.getpid(), variables, last_install, observer.own_version())
        self._own = _Templates()
        self._with_kernels: set[Imports] = set()

    def close(self) -> None:
        self._own.close()

    def call(self, imports: Imports, function: Callable[..., Result], *arguments: object) -> tuple[Result, Journal]:
        """Call a function in a new worker, and return its result and journal. Raises `Raised` or `Died`."""
        check = partial(self._check, is_cancelled=lambda: False)
        with closing(self._worker(imports, False, check)) as process:
            return process.call(function, *arguments, check=partial(check, since=time.monotonic())), process.journal

    def run(self, task: Task, pickled_data: bytes, is_cancelled: Callable[[], bool]) -> Cell | Selection:
        """Return the task's record, whatever becomes of its worker. Raises `Cancelled`."""
        imports = Imports.of(task.method, task.metric if task.identity.method else "")
        has_kernels = imports in self._with_kernels

        def check(process: Process, since: float = math.inf) -> None:
            if not has_kernels and _uses_kernels(task, process.journal):
                raise _NeedsKernels
            self._check(process, is_cancelled, since)

        began = time.time_ns()
        journal = None
        try:
            with closing(self._worker(imports, has_kernels, check)) as process:
                journal = process.journal
                arguments = task, _Pickled(pickled_data), self._setup.cpu_timeout
                record = process.call(steps.run_task, *arguments, check=partial(check, since=time.monotonic()))
                if not has_kernels and _uses_kernels(task, journal):  # it was too quick to be stopped
                    raise _NeedsKernels
        except _NeedsKernels:
            self._with_kernels.add(imports)
            return self.run(task, pickled_data, is_cancelled)
        except Raised as error:
            record = failure(task, "crashed" if error.is_exit else "error", error.message, error.traceback)
        except Died as death:
            record = self._record_of_death(task, death, is_cancelled)
            if death.code is None:  # its template died first, so the fault may well be another's
                return record
        finally:
            self.compiling[threading.get_ident()] = ""
        # A record that is left with no usage, as when its method cannot be imported, is tried again by the next run.
        if journal and journal[Kind.STARTED]:
            record.used = self.observer.usage(journal, imports.pickled, began, record.is_ok)
        return record

    def _check(self, process: Process, is_cancelled: Callable[[], bool], since: float = math.inf) -> None:
        """Raise if a busy worker should be stopped. `since` is when it began to run anything of the user's."""
        journal = process.journal
        if is_cancelled():
            raise Cancelled
        self.compiling[threading.get_ident()] = journal[Kind.KERNELS].get("", "")
        start = float(journal[Kind.STARTED].get("", since + _IMPORT_SECONDS))
        if time.monotonic() >= start + (self._setup.timeout or math.inf):
            raise TimeoutError

    def _worker(self, imports: Imports, has_kernels: bool, check: Callable[..., None]) -> Process:
        """Return a new worker that has imported a method, making whichever templates are lacking."""
        observer = self.observer

        def after(step: Callable[[], None], earlier: Callable[[], Process], is_timed: bool = False) -> Process:
            process = earlier()
            process.call(os.chdir, observer.folder)
            process.call(step, check=partial(check, since=time.monotonic() if is_timed else math.inf))
            process.call(gc.freeze)  # or a collection in each fork would copy every page
            return process

        source = partial(self._shared.fresh, "interpreter", partial(Process, observer.environment))
        for step in [steps.import_libraries, steps.load_kernels] if has_kernels else [steps.import_libraries]:
            source = partial(self._shared.fresh, step, partial(after, step, source))
        last = partial(steps.import_method, imports, self._setup, observer.locator.search_path, observer.environment)
        return self._own.fresh((imports, has_kernels), partial(after, last, source, is_timed=True))

    def _record_of_death(self, task: Task, death: Died, is_cancelled: Callable[[], bool]) -> Cell | Selection:
        if death.timed_out:
            return failure(task, "timeout", f"Stopped at the timeout of {self._setup.timeout:g} s", death.log)
        if death.code == -signal.SIGPROF and self._setup.cpu_timeout:
            message = f"Stopped at the limit of {self._setup.cpu_timeout:g} s of processor time"
            return failure(task, "timeout", message, death.log)
        from_outside = signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP
        if (death.code is None or -death.code in from_outside) and not is_cancelled():
            time.sleep(1)  # if the whole run is being killed, our turn comes before the cell is blamed
        return failure(task, "crashed", str(death), death.log)
