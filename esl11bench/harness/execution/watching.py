"""In a worker: noting what a method imports, through an import finder, and what it reads, through audit events."""

import hashlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum, auto
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FrameType, ModuleType
from typing import TypeAlias

from esl11bench.harness.execution.worker import write_journal
from esl11bench.harness.study.shipping import PACKAGE, Locator, SourceFile, place_of, top_name

ABSENT = "absent"
NOT_A_FILE = "not a file"

_STANDARD_LIBRARY = Path(os.__file__).parent
# Not data: the system's state, or code whose version is noted instead.
_NOT_DATA = Path("/proc"), Path("/sys"), _STANDARD_LIBRARY, Path(__file__).parents[2], Path(sys.executable)
# Their own settings, and the packages that they try to import, are not the user's doing.
_WELL_KNOWN = {PACKAGE, "numpy", "scipy", "pandas", "sklearn", "numba", "xgboost", "lightgbm", "catboost"}
_IMPORT_SYSTEM = "importlib._", "importlib.metadata", "linecache"  # which look at files for their own ends
# The audit events that matter, and which of their arguments names the file, folder or command.
_EVENTS = {"open": 0, "sqlite3.connect": 0, "os.listdir": 0, "os.scandir": 0, "os.mkdir": 0, "os.rename": 1}
_COMMANDS = {"ctypes.dlopen": 0, "os.system": 0, "subprocess.Popen": 1}
# These raise no audit event. PyArrow and XGBoost open files in compiled code, but pass each path through the first.
_PATH_FUNCTIONS = os.path.expanduser, os.path.exists, os.path.isfile, os.path.isdir, os.path.getsize, Path.stat
_PATH_CODE = {function.__name__: function.__code__ for function in _PATH_FUNCTIONS}


class Kind(StrEnum):
    """The kinds of fact in a worker's journal. Each fact has a name, and may have a detail."""

    MODULE = auto()  # ours or the user's; the digest of its source, or ABSENT
    PLACE = auto()  # one of the user's modules; its file
    PACKAGE = auto()  # an installed one
    PRELOADED = auto()  # a package that every worker has imported, whether or not its method uses it
    FILE = auto()  # that was read; its signature at the time
    WORD = auto()  # of a command or a parameter, which may name a file that is read unseen
    LISTING = auto()  # a folder; the digest of its names
    VARIABLE = auto()  # of the environment
    WRITTEN = auto()  # a file, or a new folder with all that is in it
    STARTED = auto()  # the imports are over, and the timeout runs; when, by `time.monotonic`
    KERNELS = auto()  # it has called one; how far it is with compiling, if it is


Journal: TypeAlias = dict[Kind, dict[str, str]]


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def signature(path: Path) -> str:
    """A file's size and time, which unlike a digest are cheap enough to take in the middle of a timed fit."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ABSENT
    return f"{status.st_size} {status.st_mtime_ns}" if stat.S_ISREG(status.st_mode) else NOT_A_FILE


def listing_digest(folder: Path, ending: str = "") -> str:
    """A digest of the names in a folder, or of those with some ending."""
    try:
        names = {path.name for path in folder.iterdir() if path.name.endswith(ending)} - {"__pycache__"}
    except (OSError, ValueError):
        return ABSENT
    return short_digest(repr(sorted(names)).encode())


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _caller(frame: FrameType, stop_at: tuple[str, ...] = ()) -> FrameType:
    """The nearest frame outside the standard library, or in a module whose name starts with one of `stop_at`."""
    while frame.f_back and top_name(name := _module_of(frame)) in sys.stdlib_module_names:
        if name.startswith(stop_at):
            break
        frame = frame.f_back
    return frame


class Watcher(MetaPathFinder):
    """Writes the journal of this process, and of any that it forks."""

    def __init__(self) -> None:
        self._locator = Locator((), {})
        self._sources: Mapping[str, SourceFile] = {}
        self._named: set[str] = set()
        self._noted: set[tuple[Kind, str]] = set()

    def watch_imports(self) -> None:
        """Note what has been imported so far, and from now on each new module."""
        for name, module in list(sys.modules.items()):
            if top_name(name) == PACKAGE and module.__file__:
                self.note(Kind.MODULE, name, short_digest(Path(module.__file__).read_bytes()))
            elif top_name(name) not in sys.stdlib_module_names:
                self.note(Kind.PRELOADED, top_name(name))
        sys.meta_path.insert(0, self)

    def watch_method(self, locator: Locator, sources: Mapping[str, SourceFile], modules: Sequence[str]) -> None:
        """From now on, import the user's modules from `sources`, and note files and environment variables too."""
        self._locator = locator
        self._sources = sources
        self._named = {top_name(module) for module in modules} - _WELL_KNOWN
        sys.addaudithook(self._audit)
        os.environ.__class__ = _WatchedEnvironment

    @contextmanager
    def tracing_paths(self) -> Iterator[None]:
        """Note the paths that a method of the user's asks about. Tracing is slow, so it is not for a timed fit."""
        earlier = sys.gettrace()
        if self._named:
            sys.settrace(self._trace)
        try:
            yield
        finally:
            sys.settrace(earlier)

    def _trace(self, frame: FrameType, _event: str, _argument: object) -> None:
        code = frame.f_code
        if _PATH_CODE.get(code.co_name) is code and (path := self._data_path(frame.f_locals[code.co_varnames[0]])):
            if code.co_name == "expanduser":
                self.note(Kind.WORD, str(path))
            elif signature(path) == ABSENT and self.is_users(_caller(frame, stop_at=_IMPORT_SYSTEM)):
                self.note(Kind.FILE, str(path), ABSENT)

    def note(self, kind: Kind, name: str, detail: str = "") -> None:
        if (kind, name) not in self._noted:
            self._noted.add((kind, name))
            write_journal(kind, name, detail)

    def note_words(self, values: Iterable[object]) -> None:
        """Note those of the values that are texts or paths, whole and word by word."""
        for value in values:
            if isinstance(value, str | bytes | os.PathLike):
                text = os.fsdecode(value)
                for word in text, *text.split():
                    self.note(Kind.WORD, word)

    def is_users(self, frame: FrameType) -> bool:
        """Whether the code is in the user's own files, or in an installed package that the method names."""
        top = top_name(_module_of(frame))
        if top in _WELL_KNOWN or top in sys.stdlib_module_names:
            return False
        return top in self._named or not self._locator.is_in_library(Path(frame.f_code.co_filename))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if source := self._sources.get(name):
            self._note_module(name, source.path, source.content)
            return source.spec(name)
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        expected = self._locator.find(name)
        if spec is None and expected is None and self.is_users(_caller(sys._getframe(1))):
            self.note(Kind.MODULE, name, ABSENT)
        place = place_of(spec) if spec else None
        if place is None or (place.is_relative_to(_STANDARD_LIBRARY) and not self._locator.is_in_library(place)):
            return spec
        if top_name(name) != PACKAGE and (expected is None or place_of(expected) != place):
            self.note(Kind.FILE, str(place.absolute()), signature(place))  # its name would not find it again
        elif top_name(name) != PACKAGE and self._locator.is_in_library(place):
            self.note(Kind.PACKAGE, top_name(name))
        elif expected and place.is_file():
            self._note_module(name, str(place), place.read_bytes())
        return spec

    def _note_module(self, name: str, path: str | None, content: bytes) -> None:
        self.note(Kind.MODULE, name, short_digest(content))
        if path and top_name(name) != PACKAGE:
            self.note(Kind.PLACE, name, path)

    def _audit(self, event: str, arguments: tuple[object, ...]) -> None:
        """Python calls this millions of times, such as for each call of `id`, so most events must leave at once."""
        if event in _EVENTS:
            is_writing = event == "open" and isinstance(arguments[2], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if path := self._data_path(arguments[_EVENTS[event]] or "."):
                self._note_path("write" if is_writing else event, path, sys._getframe(1))
        elif event in _COMMANDS and self.is_users(_caller(sys._getframe(1))):
            command = arguments[_COMMANDS[event]]
            self.note_words(command if isinstance(command, list | tuple) else [command])

    def _data_path(self, given: object) -> Path | None:
        """The absolute path, unless `given` is a descriptor or names no data."""
        if not isinstance(given, str | bytes | os.PathLike):
            return None
        try:
            path = Path(os.path.abspath(os.fsdecode(given)))  # noqa: PTH100
        except OSError:  # the current folder is gone
            return None
        return None if any(map(path.is_relative_to, _NOT_DATA)) or self._locator.is_in_library(path) else path

    def _note_path(self, event: str, path: Path, frame: FrameType) -> None:
        if "__pycache__" in path.parts:
            if event == "open" and path.suffix == ".pyc":  # so that Python reads the source, which is then noted
                raise FileNotFoundError(path)
        elif event in ("write", "os.rename") or (event == "os.mkdir" and signature(path) == ABSENT):
            self.note(Kind.WRITTEN, str(path))
        elif event in ("open", "sqlite3.connect"):
            own_readers = __name__, "linecache", "importlib.metadata"  # of source and metadata, whoever called them
            reader = _module_of(_caller(frame, stop_at=own_readers))
            if reader.startswith(f"{PACKAGE}.kernels"):  # which is looking in its cache
                self.note(Kind.KERNELS, "")
            elif not reader.startswith(own_readers):
                self.note(Kind.FILE, str(path), signature(path))
        elif event != "os.mkdir" and self.is_users(_caller(frame, stop_at=_IMPORT_SYSTEM)):
            self.note(Kind.LISTING, str(path), listing_digest(path))


class _WatchedEnvironment(os._Environ):
    """Python has no audit event for reading an environment variable, so `os.environ` itself must tell."""

    def __getitem__(self, key: str) -> str:
        # Only a variable that is asked for by name counts: not a copy of them all, nor the standard library's own.
        frame = sys._getframe(1)
        while frame.f_back and _is_look_up(frame):
            frame = frame.f_back
        if watcher.is_users(frame):
            watcher.note(Kind.VARIABLE, str(key))
        return super().__getitem__(key)


def _is_look_up(frame: FrameType) -> bool:
    is_standard = top_name(_module_of(frame)) in sys.stdlib_module_names
    return is_standard and frame.f_code.co_name in ("get", "getenv", "__contains__", "setdefault", "expandvars")


watcher = Watcher()
