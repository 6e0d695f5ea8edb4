"""Running tasks on Dask distributed. Each Dask worker keeps a sandbox, so faults act as they do locally."""

import hashlib
import pickle
import threading
import uuid
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

import cloudpickle

import esl11bench
from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.execution.local import Finished
from esl11bench.harness.execution.processes.worker import Cancelled
from esl11bench.harness.execution.sandbox import Sandbox, Setup, failure
from esl11bench.harness.execution.usage.observer import Observer
from esl11bench.harness.results.records import Cell, Selection
from esl11bench.harness.study.task import Task

if TYPE_CHECKING:
    from distributed import Client, Future

_CONNECT_SECONDS = 5
_TIDYING_SECONDS = 1.5
_IDLE_SECONDS = 120  # after which a sandbox is closed, in case its run has vanished
_MOST_SUBMISSIONS = 5  # of one task while no other finishes. Dask itself tries each on several workers


@cache
def _our_version() -> str:
    package = Path(esl11bench.__file__).parent
    source = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.rglob("*.py"))))
    return f"{esl11bench.__version__} (source {source.hexdigest()[:8]})"


def installation(packages: Iterable[str], observer: Observer | None = None) -> dict[str, str]:
    """The versions, by distribution, of this package and of those."""
    observer = observer or Observer((), {})
    versions = {"esl11bench": _our_version()}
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

    name: str
    setup: Setup
    packages: list[str]
    versions: dict[str, str]


@dataclass
class _Lease:
    """A run's sandbox on a Dask worker."""

    sandbox: Sandbox
    n_users: int = 0
    is_over: bool = False
    expiry: threading.Timer | None = None


_leases: dict[str, _Lease] = {}
_leases_lock = threading.RLock()


@contextmanager
def _sandbox_of(run: _Run) -> Iterator[Sandbox]:
    with _leases_lock:
        if run.name not in _leases:
            _leases[run.name] = _Lease(Sandbox(run.setup))
        lease = _leases[run.name]
        lease.n_users += 1
        if lease.expiry:
            lease.expiry.cancel()
    try:
        yield lease.sandbox
    finally:
        with _leases_lock:
            lease.n_users -= 1
            if lease.n_users == 0:
                lease.expiry = threading.Timer(0 if lease.is_over else _IDLE_SECONDS, _end_lease, [run.name])
                lease.expiry.daemon = True
                lease.expiry.start()


def _end_lease(name: str) -> None:
    with _leases_lock:
        if lease := _leases.get(name):
            lease.is_over = True
            if lease.n_users == 0:
                del _leases[name]
                lease.sandbox.close()


def _run_on_worker(pickled_run: bytes, pickled_task: bytes, pickled_data: bytes) -> Cell | Selection:
    from distributed import Reschedule, get_worker

    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def is_cancelled() -> bool:
        # Dask cannot stop a running task; it only marks one that nobody wants any more.
        return state.state == "cancelled" or worker.status.name.startswith("clos")

    run = pickle.loads(pickled_run)
    with _sandbox_of(run) as sandbox:
        _require_same(run.versions, installation(run.packages, sandbox.observer), worker.address)
        try:
            return sandbox.run(pickle.loads(pickled_task), pickled_data, is_cancelled)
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
    """`packages` are those whose versions must be the same on every worker."""

    def __init__(self, client: "Client", setup: Setup, datasets: Mapping[str, Dataset], packages: list[str]) -> None:
        self.finished: SimpleQueue[Finished] = SimpleQueue()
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
        """Once, and as a task rather than scattered: the scheduler can then supply it again when a worker is lost."""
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
        """None if the task was lost with its workers, and has been submitted again.

        Dask blames every task that a lost worker held. But a cell runs in a sandbox, so the fault is seldom its own.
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
                self._client.run(_end_lease, self._run.name, on_error="ignore")

        tidying = threading.Thread(target=tidy, daemon=True)
        tidying.start()
        tidying.join(_TIDYING_SECONDS)
