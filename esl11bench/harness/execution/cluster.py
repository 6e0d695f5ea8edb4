"""Running tasks on Dask distributed. Each Dask worker keeps a pool of processes, so faults act as they do locally."""

import pickle
import threading
import uuid
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeAlias

import cloudpickle

from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.execution.pool import Cancelled, Pool, failure, worker_environment
from esl11bench.harness.execution.steps import Setup
from esl11bench.harness.execution.usage import Observer
from esl11bench.harness.results.records import Cell, Selection
from esl11bench.harness.study.task import Task

if TYPE_CHECKING:
    from distributed import Client, Future

# A task's number, and its record or an error that ends the run.
Finished: TypeAlias = tuple[int, Cell | Selection | BaseException]

_CONNECT_SECONDS = 5
_TIDYING_SECONDS = 1.5
_MOST_SUBMISSIONS = 5  # of one task while no other finishes. Dask itself tries each on several workers


def installation(packages: Iterable[str], observer: Observer | None = None) -> dict[str, str]:
    """Return the versions of this package and of the given ones, by distribution."""
    observer = observer or Observer((), {})
    versions = {"esl11bench": observer.own_version()}
    for name in packages:
        if (package := observer.package(name)) and package.is_installed:
            versions |= package.versions
    return versions


def _require_same(ours: Mapping[str, str], theirs: Mapping[str, str], address: str) -> None:
    for name, version in ours.items():
        if theirs.get(name) != version:
            has = f"{name} {theirs[name]}" if name in theirs else f"no {name}"
            raise InputError(
                f"The worker at {address} has {has}, but this machine has version {version}. Install the same on both."
            )


@dataclass(frozen=True)
class _Run:
    """What a Dask worker needs to know of a run."""

    name: str  # so that no later run is given its pool
    setup: Setup
    packages: list[str]
    versions: dict[str, str]


@lru_cache(maxsize=2)
def _pool_of(pickled_run: bytes, address: str) -> Pool:
    """A run's pool on the Dask worker at this address. Its processes end by themselves once they are idle."""
    run = pickle.loads(pickled_run)
    observer = Observer(run.setup.folders, worker_environment(run.setup.threads))
    _require_same(run.versions, installation(run.packages, observer), address)
    return Pool(run.setup, observer)


def _run_on_worker(pickled_run: bytes, pickled_task: bytes, pickled_data: bytes) -> Cell | Selection:
    from distributed import Reschedule, get_worker

    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def is_cancelled() -> bool:
        # Dask cannot stop a running task; it only marks one that nobody wants any more.
        return state.state == "cancelled" or worker.status.name.startswith("clos")

    try:
        return _pool_of(pickled_run, worker.address).run(pickle.loads(pickled_task), pickled_data, is_cancelled)
    except Cancelled:
        raise Reschedule from None


def connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask distributed, which the package's `cluster` extra installs") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # versions are checked with more care below
            return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None


class ClusterBackend:
    """Runs numbered tasks on a cluster. `packages` are those whose versions must be the same on every worker."""

    def __init__(self, client: "Client", setup: Setup, datasets: Mapping[str, Dataset], packages: list[str]) -> None:
        self.finished: SimpleQueue[Finished] = SimpleQueue()
        self.compiling: dict[int, str] = {}  # which stays empty, as Dask's workers do not tell of it
        self._client = client
        self._datasets = datasets
        self._run = _Run(uuid.uuid4().hex, setup, packages, installation(packages))
        self._futures: dict[int, Future] = {}
        self._sent: dict[str | None, Future] = {}  # data sets by name, and the run itself
        self._losses: Counter[int] = Counter()
        self._lock = threading.RLock()
        self._is_closed = False

        def look() -> dict[str, str]:  # local, so that it travels by value to a worker that lacks this module
            try:
                from esl11bench.harness.execution.cluster import installation
            except ImportError:
                return {}
            return installation(packages)

        workers = client.run(look)
        self.n_workers = len(workers)
        for address, theirs in workers.items():
            _require_same(self._run.versions, theirs, address)

    def _send(self, name: str | None, value: object) -> "Future":
        """Send a value once, as a task, so that the scheduler can supply it again when a worker is lost."""
        if name not in self._sent or self._sent[name].status == "error":
            with warnings.catch_warnings(action="ignore"):  # of a large graph
                pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
                self._sent[name] = self._client.submit(bytes, pickled, key=f"esl11bench-data-{uuid.uuid4().hex}")
        return self._sent[name]

    def submit(self, number: int, task: Task) -> None:
        name = task.identity.dataset
        with self._lock:
            if self._is_closed:
                return
            future = self._client.submit(
                _run_on_worker,
                self._send(None, self._run),
                cloudpickle.dumps(task),
                self._send(name, self._datasets[name]),
                key=f"esl11bench-cell-{uuid.uuid4().hex}",
                priority=-number,
                retries=0,
            )
            self._futures[number] = future
        future.add_done_callback(partial(self._collect, number, task))

    def _collect(self, number: int, task: Task, future: "Future") -> None:
        try:
            record = self._record(number, task, future)
            if record:
                self.finished.put((number, record))
        except InputError as error:
            self.finished.put((number, error))
        except BaseException as error:
            message = f"The cluster failed ({error!r}). Finished cells are safe; give the same command again."
            self.finished.put((number, InputError(message)))

    def _record(self, number: int, task: Task, future: "Future") -> Cell | Selection | None:
        """Return a finished task's record, or None if it was lost with its workers and has been submitted again.

        Dask blames every task that a lost worker held. But a cell has its own process, so the fault is seldom its own.
        """
        from distributed import KilledWorker

        with self._lock:
            del self._futures[number]
        try:
            record = future.result()
        except KilledWorker:
            self._losses[number] += 1
            if self._losses[number] == _MOST_SUBMISSIONS:  # with no usage, so the next run tries it again
                return failure(task, "crashed", "Every Dask worker that took this cell was lost")
            self.submit(number, task)
            return None
        self._losses.clear()
        return record

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            futures = [*self._futures.values(), *self._sent.values()]

        def tidy() -> None:
            with suppress(Exception):  # the scheduler may be gone
                self._client.cancel(futures)

        tidying = threading.Thread(target=tidy, daemon=True)
        tidying.start()
        tidying.join(_TIDYING_SECONDS)
