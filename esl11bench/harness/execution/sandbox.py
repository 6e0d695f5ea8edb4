"""Running anything of a user's in a process of its own, which serves that one call and then ends.

So no cell can see what another did to a module, a class or a global setting.
"""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import sklearn

from esl11bench.harness.execution import performing, preparing
from esl11bench.harness.execution.processes.templates import SharedTemplates, Step, Templates
from esl11bench.harness.execution.processes.worker import Died, NeedsKernels, Patience, Raised, Worker
from esl11bench.harness.execution.usage.journal import Kind
from esl11bench.harness.execution.usage.observer import Observer
from esl11bench.harness.execution.usage.trace import Trace
from esl11bench.harness.results.records import Cell, Selection, Status
from esl11bench.harness.study.building import Method, addresses
from esl11bench.harness.study.shipping import SourceFile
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
_IMPORT_SECONDS = 600  # that a method's imports may take beyond the timeout
_ENDING_SIGNALS = signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP


@dataclass(frozen=True)
class Setup:
    """What every worker of one run shares."""

    threads: int
    timeout: float | None = None
    cpu_timeout: float | None = None
    folders: tuple[str, ...] = ()  # the user's own, searched for modules first
    sources: dict[str, SourceFile] = field(default_factory=dict)


@dataclass(frozen=True)
class Imports:
    """What a worker must import for a method: names as `module:name`, and perhaps an object."""

    addresses: tuple[str, ...]
    pickled: bytes | None = None

    @classmethod
    def of(cls, method: Method, *others: str) -> Self:
        spec = method.spec
        named = [spec.estimator or "", *addresses([spec.params, spec.before, spec.search, spec.while_tuning]), *others]
        return cls(tuple(dict.fromkeys(address for address in named if ":" in address)), method.pickled)

    @property
    def modules(self) -> tuple[str, ...]:
        names = (address.partition(":")[0] for address in self.addresses)
        return tuple(dict.fromkeys(filter(None, names)))


def worker_environment(threads: int) -> dict[str, str]:
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
    environment["PYTHONHASHSEED"] = "0"
    environment["JE_ARROW_MALLOC_CONF"] = "background_thread:false"  # a template must have no threads
    return environment


def failure(task: Task, status: Status, message: str, traceback: str = "") -> Cell | Selection:
    kind = Cell if task.identity.method else Selection
    return kind.failure(status, message, traceback)


def _startup_key(environment: Mapping[str, str]) -> object:
    """What a shared template depends on, beside our own source."""
    variables = sorted(item for item in environment.items() if item[0].startswith(_STARTUP_PREFIXES))
    last_install = Path(sklearn.__file__).parents[1].stat().st_mtime_ns
    return sys.executable, variables, last_install


class Sandbox:
    """Any number of threads may use it at once. Close it once they have finished."""

    def __init__(self, setup: Setup, observer: Observer | None = None) -> None:
        self._setup = setup
        self.observer = observer or Observer(setup.folders, worker_environment(setup.threads))
        environment = self.observer.environment
        self._shared = SharedTemplates.borrow(_startup_key(environment), environment, self._is_current)
        self._templates = Templates()
        self._with_kernels: set[Imports] = set()

    def close(self) -> None:
        self._templates.close()
        self._shared.release()

    def call(self, imports: Imports, function: Callable[..., Result], *arguments: object) -> tuple[Result, Trace]:
        """What the function returns, and what was imported for it. Raises `Raised` or `Died`."""
        patience = self._patience(lambda: False)
        while True:
            try:
                with closing(self._worker(imports, patience, is_timed=False)) as worker:
                    return worker.call(function, *arguments, patience=patience), worker.trace
            except NeedsKernels:
                self._with_kernels.add(imports)

    def run(self, task: Task, pickled_data: bytes, is_cancelled: Callable[[], bool]) -> Cell | Selection:
        """The task's record, whatever becomes of its worker. Raises `Cancelled`."""
        imports = Imports.of(task.method, task.metric if task.identity.method else "")
        patience = self._patience(is_cancelled)
        data = performing.Pickled(pickled_data)
        while True:
            worker = None
            try:
                worker = self._worker(imports, patience, is_timed=True)
                with closing(worker):
                    record = worker.call(performing.attempt, task, data, self._setup.cpu_timeout, patience=patience)
            except NeedsKernels:
                self._with_kernels.add(imports)
                continue
            except Raised as error:
                fault = error.fault
                record = failure(task, "crashed" if fault.is_exit else "error", fault.message, fault.traceback)
            except Died as death:
                record = self._post_mortem(task, death, is_cancelled)
            # A method that could not even be imported is left with no usage, and so is tried again by the next run.
            if worker and worker.has_started:
                record.used = worker.trace.usage(self.observer, record.is_ok)
            return record

    def _patience(self, is_cancelled: Callable[[], bool]) -> Patience:
        timeout = self._setup.timeout or math.inf
        return Patience(timeout + _IMPORT_SECONDS, timeout, is_cancelled)

    def _is_current(self, template: Worker) -> bool:
        digests = template.trace.details(Kind.MODULE)
        return template.is_alive and all(self.observer.module(name) == digests[name] for name in digests)

    def _worker(self, imports: Imports, patience: Patience, is_timed: bool) -> Worker:
        shared = [preparing.import_libraries]
        if imports in self._with_kernels:
            shared.append(preparing.import_kernels)
            if is_timed:
                shared.append(preparing.load_kernels)

        def prepare(function: Callable[[str], None], worker: Worker) -> None:
            worker.call(function, str(self.observer.folder), patience=Patience(is_cancelled=patience.is_cancelled))

        source = self._shared.source([Step(function, partial(prepare, function)) for function in shared])
        step = Step((shared[-1], imports.modules, imports.pickled), partial(self._import_method, imports, patience))
        return self._templates.fresh([step], source)

    def _import_method(self, imports: Imports, patience: Patience, worker: Worker) -> None:
        surroundings = preparing.Surroundings(
            folder=str(self.observer.folder),
            own_folders=self._setup.folders,
            search_path=self.observer.locator.search_path,
            environment=self.observer.environment,
            sources=self._setup.sources,
            threads=self._setup.threads,
        )
        worker.call(preparing.import_method, surroundings, imports.modules, imports.pickled, patience=patience)
        worker.trace.settle(self.observer)

    def _post_mortem(self, task: Task, death: Died, is_cancelled: Callable[[], bool]) -> Cell | Selection:
        if death.timed_out:
            return failure(task, "timeout", f"Stopped at the timeout of {self._setup.timeout:g} s", death.log)
        if death.code == -signal.SIGPROF and self._setup.cpu_timeout:
            message = f"Stopped at the limit of {self._setup.cpu_timeout:g} s of processor time"
            return failure(task, "timeout", message, death.log)
        if (death.code is None or -death.code in _ENDING_SIGNALS) and not is_cancelled():
            time.sleep(1)  # if the whole run is being killed, our turn comes before the cell is blamed
        return failure(task, "crashed", str(death), death.log)
