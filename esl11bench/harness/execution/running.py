"""Bringing a results folder up to date with a plan."""

import os
import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from queue import Empty, PriorityQueue, SimpleQueue
from typing import TYPE_CHECKING, Self, TypeAlias, TypeVar

from rich.console import Console

from esl11bench import __version__
from esl11bench.errors import InputError
from esl11bench.harness.console import say
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.execution.cluster import ClusterBackend, Finished, connect
from esl11bench.harness.execution.pool import Pool, failure, worker_environment
from esl11bench.harness.execution.process import Died
from esl11bench.harness.execution.progress import RunProgress
from esl11bench.harness.execution.schedule import Schedule, make_schedule
from esl11bench.harness.execution.steps import Imports, Setup, finish_imports
from esl11bench.harness.execution.usage import ALWAYS_USED, Observer, combined
from esl11bench.harness.execution.watching import Kind
from esl11bench.harness.execution.worker import Raised
from esl11bench.harness.results.manifest import MANIFEST
from esl11bench.harness.results.records import Cell, Record, Selection
from esl11bench.harness.results.store import Store
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.keys import Job
from esl11bench.harness.study.plan import Plan
from esl11bench.harness.study.shipping import PACKAGE, gather_sources, modules_in_pickle, top_name
from esl11bench.harness.study.task import Task

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")

_MOST_JOBS = 1024
_SELECTION_FAILED = "Selecting features failed: "


@dataclass(frozen=True)
class RunOptions:
    """How a study is run. None of this changes a score."""

    jobs: int | None = None
    timeout: float | None = None
    retry_failed: bool = False
    scheduler: "str | Client | None" = None
    _: KW_ONLY
    cpu_timeout: float | None = None  # of the cell's own process, which a busy machine does not use up

    def __post_init__(self) -> None:
        if self.jobs is not None and not (1 <= self.jobs <= _MOST_JOBS or self.jobs == -1):
            raise InputError(f"jobs must be from 1 to {_MOST_JOBS}, or -1 for every core, not {self.jobs}")
        for name, seconds in ("timeout", self.timeout), ("cpu_timeout", self.cpu_timeout):
            if seconds is not None and not seconds > 0:
                raise InputError(f"{name} must be a number of seconds above zero, not {seconds}")


class LocalBackend:
    """Runs numbered tasks on this machine, lowest first, and puts each outcome in `finished`."""

    def __init__(self, pool: Pool, datasets: Mapping[str, Dataset], n_workers: int) -> None:
        self.finished: SimpleQueue[Finished] = SimpleQueue()
        self.compiling = pool.compiling
        self._pool = pool
        self._pickled = lru_cache(maxsize=2)(lambda name: pickle.dumps(datasets[name], pickle.HIGHEST_PROTOCOL))
        self._waiting: PriorityQueue[tuple[int, Task]] = PriorityQueue()
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(n_workers)

    def submit(self, number: int, task: Task) -> None:
        self._waiting.put((number, task))
        self._threads.submit(self._run_lowest)

    def _run_lowest(self) -> None:
        number, task = self._waiting.get()
        try:
            record = self._pool.run(task, self._pickled(task.identity.dataset), self._stopping.is_set)
            self.finished.put((number, record))
        except BaseException as error:
            self.finished.put((number, error))

    def close(self) -> None:
        self._stopping.set()
        self._threads.shutdown(cancel_futures=True)


Backend: TypeAlias = LocalBackend | ClusterBackend


class Runner:
    """One run, as a context manager. Nothing of the user's is imported in this process.

    Parameters
    ----------
    options : RunOptions
    console : rich.console.Console
        For progress.
    threads : int
        For each cell.
    folders : sequence of Path
        Where the user's modules are.
    meanwhile : callable, optional
        Work for this process to do while the first cells run.
    """

    def __init__(
        self,
        options: RunOptions,
        console: Console,
        *,
        threads: int,
        folders: Sequence[Path],
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        self._meanwhile = meanwhile
        self._options = options
        self._console = console
        own_folders = tuple(dict.fromkeys(str(folder.absolute()) for folder in folders))
        self._setup = Setup(threads, options.timeout, options.cpu_timeout, own_folders)
        self._observer = Observer(own_folders, worker_environment(threads))
        self._packages: dict[Imports, set[str]] = {}  # that each method was seen to import
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @cached_property
    def _pool(self) -> Pool:
        _require_fork()
        return self._stack.enter_context(closing(Pool(self._setup, self._observer)))

    def schedule(self, plan: Plan, folder: Path) -> Schedule:
        """Find what is stored and what would run. Nothing is written or started."""
        schedule = make_schedule(plan, folder, self._observer, self._options.retry_failed)
        if schedule.due:
            _require_fork()
        return schedule

    def inspect(self, method: Method, function: Callable[..., Result], *arguments: object) -> Result | None:
        """Call a function in a worker that has imported a method.

        A fault in the method's own code or description raises InputError. If a library that it needs cannot be
        loaded, that is said and None is returned: its cells will fail, and the other methods go on.
        """
        try:
            return self._call(Imports.of(method), function, arguments)
        except (Raised, Died) as error:
            if self._is_library_fault(method, error):
                say(self._console, f"{method.name} will fail, as a library that it needs cannot be loaded. {error}")
                return None
            origin = method.spec.estimator or "an object"
            raise _as_input_error(error, f"The method {method.name} ({origin}) cannot be made") from None

    def call(self, label: str, addresses: Sequence[str], function: Callable[..., Result], *arguments: object) -> Result:
        """Call a function in a worker that has imported each `module:name`. Any fault raises InputError."""
        try:
            return self._call(Imports.named(*addresses), function, arguments)
        except (Raised, Died) as error:
            raise _as_input_error(error, f"{label} cannot be loaded") from None

    def run(self, plan: Plan, schedule: Schedule, store: Store) -> dict[str, Record]:
        """Run what is due, storing each record as it comes. Returns all the plan's records, by file."""
        schedule.announce(self._console)
        records = dict(schedule.stored)
        with ExitStack() as stack:
            backend = self._open_backend(plan, schedule, stack) if schedule.due else None
            schedule.arrange(store)
            for file, targets in plan.dataset_records.items():
                store.write(file, targets.to_bytes())
            store.write(MANIFEST, plan.manifest.to_bytes())
            if backend:
                progress = stack.enter_context(RunProgress(self._console, sum(job.is_cell for job in schedule.due)))
                _work_through(list(schedule.due), records, store, backend, progress, self._meanwhile)
        return {**records, **plan.dataset_records}

    def _ship(self, imports: Imports) -> None:
        named = modules_in_pickle(imports.pickled) if imports.pickled else ()
        gather_sources([*imports.modules, *named], self._observer.locator, self._setup.sources)

    def _call(self, imports: Imports, function: Callable[..., Result], arguments: Sequence[object]) -> Result:
        self._ship(imports)
        result, journal = self._pool.call(imports, function, *arguments)
        gather_sources(journal[Kind.PLACE], self._observer.locator, self._setup.sources)
        self._packages[imports] = set(self._observer.usage(journal, imports.pickled, time.time_ns()).packages)
        return result

    def _is_library_fault(self, method: Method, error: Raised | Died) -> bool:
        if isinstance(error, Died):
            return method.is_builtin
        foreign = [name for name in error.importing if top_name(name) != PACKAGE]
        if method.is_builtin:
            return bool(foreign)
        locator = self._observer.locator
        return any(spec and locator.is_installed(spec) for spec in map(locator.find, foreign))

    def _open_backend(self, plan: Plan, schedule: Schedule, stack: ExitStack) -> Backend:
        task = next(iter(schedule.due)).task
        self._ship(Imports.named(task.metric, pickled=task.scorer.pickled if task.scorer else None))
        for method in schedule.due_methods:
            self._ship(Imports.of(method))
        jobs, client = self._options.jobs, self._options.scheduler
        if client is None:
            if jobs is None or jobs == -1:
                from joblib import cpu_count  # slow to import

                jobs = max(1, cpu_count() // self._setup.threads)
            return stack.enter_context(closing(LocalBackend(self._pool, plan.datasets, jobs)))
        if isinstance(client, str):
            client = connect(client)
            stack.callback(client.close, timeout=1)
        for method in schedule.due_methods:
            if Imports.of(method) not in self._packages:
                self.inspect(method, finish_imports, method)
        packages = sorted(ALWAYS_USED.union(*self._packages.values()))
        cluster = ClusterBackend(client, replace(self._setup, folders=()), plan.datasets, packages)
        waiting = "" if cluster.n_workers else "; waiting for some"
        say(self._console, f"The cluster has {cluster.n_workers} workers{waiting}.")
        return stack.enter_context(closing(cluster))


def _require_fork() -> None:
    if not hasattr(os, "fork"):
        raise InputError(
            "A study runs each cell in a forked process, which Windows does not offer. Run it under WSL, "
            "the Windows Subsystem for Linux, or on Linux or macOS."
        )


def _as_input_error(error: Raised | Died, subject: str) -> InputError:
    if isinstance(error, Raised) and error.is_input_error:
        return InputError(str(error))
    return InputError(f"{subject}. {error}")


def _work_through(
    due: list[Job],
    records: dict[str, Cell | Selection],
    store: Store,
    backend: Backend,
    progress: RunProgress,
    meanwhile: Callable[[], None],
) -> None:
    blocked: dict[Job, list[int]] = defaultdict(list)  # by the selection that they wait for
    unfinished = set(due)

    def start(number: int) -> None:
        job = due[number]
        if job.needs is None:
            backend.submit(number, job.task)
        elif job.needs in unfinished:
            blocked[job.needs].append(number)
        elif isinstance(selection := records[job.needs.file], Selection) and selection.is_ok:
            backend.submit(number, job.task.after(selection))
        else:
            message = _SELECTION_FAILED + selection.message.removeprefix(_SELECTION_FAILED)
            record = failure(job.task, selection.status, message, selection.traceback)
            record.used = selection.used
            backend.finished.put((number, record))

    for number in range(len(due)):
        start(number)
    meanwhile()
    while unfinished:
        number, record = _next_finished(backend, progress)
        job = due[number]
        _sign(record, job)
        if job.needs:  # a cell goes stale with its selection
            record.used = combined(records[job.needs.file].used, record.used)
        store.write(job.file, record.to_bytes())
        records[job.file] = record
        unfinished.remove(job)
        progress.finished(job.task.identity, record)
        for waiting in blocked.pop(job, ()):
            start(waiting)


def _sign(record: Cell | Selection, job: Job) -> None:
    record.identity = job.task.identity
    record.ingredients = job.ingredients
    record.n_train = len(job.task.split.train)
    record.n_test = len(job.task.split.test)
    record.version = __version__
    record.finished = datetime.now(UTC).isoformat(timespec="seconds")


def _next_finished(backend: Backend, progress: RunProgress) -> tuple[int, Cell | Selection]:
    while True:
        try:
            number, outcome = backend.finished.get(timeout=0.5)
        except Empty:
            progress.waiting(compiling=max(backend.compiling.copy().values(), default=""))
            continue
        if isinstance(outcome, BaseException):
            raise outcome
        return number, outcome
