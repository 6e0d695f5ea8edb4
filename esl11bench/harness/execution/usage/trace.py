"""From a worker's journal to what its cell depends on."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from esl11bench.harness.execution.usage.journal import ABSENT, NOT_A_FILE, Event, Kind, signature
from esl11bench.harness.execution.usage.observer import Observer
from esl11bench.harness.results.records import Usage
from esl11bench.harness.study.shipping import PACKAGE, top_name

_CELL = f"{PACKAGE}.harness.evaluation.cell"
ALWAYS_USED = "numpy", "scipy", "pandas", "sklearn"
# These parts of ours, and these libraries that it imports, cannot change a number.
_IDLE_PARTS = {"", "aliases", "console", "errors", "execution", "harness", "migrations", "results"}
_IDLE_LIBRARIES = {"cloudpickle", "filelock", "joblib", "platformdirs", "pydantic", "rich", "threadpoolctl"}
_UNSETTLED = "changed while it ran"


class Trace:
    """The events of one worker, after those of the templates that it was forked from."""

    def __init__(self) -> None:
        self._events: dict[Event, None] = {}  # an ordered set
        self._unfinished = b""
        self._states: dict[Event, str] = {}  # of files and listings

    def copy(self) -> "Trace":
        copied = Trace()
        copied._events = dict(self._events)
        copied._states = dict(self._states)
        return copied

    def read(self, content: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + content).split(b"\n")
        for line in lines:
            with suppress(ValueError, TypeError):  # two long lines from forked children can mix
                self._events[Event.from_line(line)] = None

    def details(self, kind: Kind) -> dict[str, str]:
        return {event.name: event.detail for event in self._events if event.kind is kind}

    def settle(self, observer: Observer) -> None:
        """Take the digests of what has been read, soon after it was."""
        written = {Path(name) for name in self.details(Kind.WRITTEN)}
        made = {Path(name) for name in self.details(Kind.MADE)}
        written_in = {path.parent for path in written | made}
        for event in [event for event in self._events if event.kind in (Kind.FILE, Kind.NAMED, Kind.LISTING)]:
            path = Path(event.name)
            is_output = path in written or not made.isdisjoint([path, *path.parents])
            if is_output or (event.kind is Kind.LISTING and path in written_in):
                self._states.pop(event, None)
            elif event not in self._states and (state := _state(event, observer)):
                self._states[event] = state

    def usage(self, observer: Observer, is_ok: bool = True) -> Usage:
        """A failure is not put down to the environment, which is how a run is often made to fail."""
        self.settle(observer)
        ours, packages = self._reached()
        digests = self.details(Kind.MODULE)
        used = Usage(modules={name: digests[name] for name in sorted(digests) if name in ours or not _is_ours(name)})
        for name in sorted(packages):
            if package := observer.package(name):
                used.packages[name] = package.digest
                used.libraries |= package.versions
        for event, state in self._states.items():
            states = used.listings if event.kind is Kind.LISTING else used.files
            states.setdefault(observer.name_of(event.name), state)
        if used.files or used.listings:  # which may have been found from a module's own path
            used.places = {name: observer.name_of(path) for name, path in self.details(Kind.PLACE).items()}
        if is_ok:
            used.variables = {name: observer.variable(name) for name in self.details(Kind.VARIABLE)}
        return used

    def _reached(self) -> tuple[set[str], set[str]]:
        """Our modules and the other packages that the cell and its method imported, directly or not.

        A template holds more than that, since it serves other methods too.
        """
        imports = defaultdict(list)
        for event in self._events:
            if event.kind is Kind.IMPORT:
                imports[event.detail].append(event.name)
        ours: set[str] = set()
        packages = {*ALWAYS_USED, *(name for name in imports[""] if not _is_ours(name))}
        waiting = [_CELL, *filter(_is_ours, imports[""])]
        while waiting:
            name = waiting.pop()
            if not _is_ours(name):
                packages |= {name} - _IDLE_LIBRARIES
            elif name not in ours and top_name(name.partition(".")[2].removeprefix("harness.")) not in _IDLE_PARTS:
                ours.add(name)
                waiting += [name.rpartition(".")[0], *imports[name]]
        return ours, packages


def _is_ours(module: str) -> bool:
    return top_name(module) == PACKAGE


def _state(event: Event, observer: Observer) -> str | None:
    """None for what is no input: a device, or a file that code that cannot be watched has written or removed."""
    if event.kind is Kind.LISTING:
        return observer.listing(event.name)
    now = signature(event.name)
    if event.detail == NOT_A_FILE or (now == ABSENT and event.detail != ABSENT):
        return None
    if now == event.detail:
        return observer.file(event.name)
    return None if event.kind is Kind.NAMED else _UNSETTLED


def combined(first: Usage | None, second: Usage | None) -> Usage | None:
    """What two pieces of work used between them, if both are known."""
    if first is None or second is None:
        return None
    return Usage(**{name: getattr(first, name) | getattr(second, name) for name in Usage.model_fields})
