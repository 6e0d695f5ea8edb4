"""In a worker: noting the files, folders and environment variables that a method reads, by Python's audit events."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from esl11bench.harness.execution.usage.imports import KERNELS, STANDARD_LIBRARY, caller, module_of, note, watcher
from esl11bench.harness.execution.usage.journal import ABSENT, NOT_A_FILE, Kind, signature
from esl11bench.harness.study.shipping import top_name

# Not data: the system's state, or code whose version is noted instead.
_IGNORED = Path("/proc"), Path("/sys"), STANDARD_LIBRARY, Path(__file__).parents[3], Path(sys.executable)
_EVENTS = {
    *("open", "sqlite3.connect", "os.listdir", "os.scandir"),
    *("os.remove", "os.rename", "os.mkdir", "shutil.rmtree"),
    *("ctypes.dlopen", "os.system", "subprocess.Popen"),
}
_WRITING = os.O_WRONLY | os.O_RDWR
_NO_DESCRIPTOR = -1
# These look at folders and source files on their own behalf, whoever called them.
_MACHINERY = {"importlib._bootstrap", "importlib._bootstrap_external", "importlib.metadata", "linecache"}


def _data_path(given: object) -> Path | None:
    """The absolute path, unless it is a descriptor or is ignored."""
    if not isinstance(given, str | bytes | os.PathLike) or watcher.locator is None:
        return None
    try:
        path = Path(os.path.abspath(os.fsdecode(given)))  # noqa: PTH100
    except OSError:  # the current folder is gone
        return None
    if any(map(path.is_relative_to, _IGNORED)) or watcher.locator.is_in_library(path):
        return None
    return path


def _frames_below(outer: FrameType) -> Iterator[FrameType]:
    frame = sys._getframe()
    while frame is not outer and frame.f_back:
        yield frame
        frame = frame.f_back


def _is_machinery(outer: FrameType) -> bool:
    return any(module_of(frame) in _MACHINERY for frame in _frames_below(outer))


def _is_users_doing() -> bool:
    outer = caller()
    return watcher.is_users(outer) and not _is_machinery(outer)


def _note_file(given: object) -> None:
    if path := _data_path(given):
        note(Kind.FILE, str(path), signature(str(path)))


def note_named_file(value: object) -> None:
    """If the value is the path of a file, which code that cannot be watched may be about to read."""
    if (path := _data_path(value)) and (found := signature(str(path))) not in (ABSENT, NOT_A_FILE):
        note(Kind.NAMED, str(path), found)


def _note_change(kind: Kind, given: object, descriptor: object = None) -> None:
    path = _data_path(given)
    if path and descriptor in (None, _NO_DESCRIPTOR) and "__pycache__" not in path.parts:
        note(kind, str(path))


def _opened(given: object, flags: object) -> None:
    path = _data_path(given)
    if path is None:
        return
    if isinstance(flags, int) and flags & _WRITING:
        _note_change(Kind.WRITTEN, path)
    elif "__pycache__" in path.parts:
        if path.suffix == ".pyc":  # of a module loaded by its path, whose source is then opened instead
            raise FileNotFoundError(path)
    elif not module_of(outer := caller()).startswith(KERNELS) and not _is_about_code(outer):
        _note_file(path)


def _is_about_code(outer: FrameType) -> bool:
    """Whether a file is opened by our finder, for a traceback, or for a package's metadata."""
    for frame in _frames_below(outer):
        name = module_of(frame)
        if name in ("linecache", "importlib.metadata") or frame.f_code.co_name == "find_spec":
            return True
    return False


def _note_command(words: object) -> None:
    """A program that the estimator runs cannot be watched, but the files in its command line can."""
    for word in words if isinstance(words, list | tuple) else [words]:
        text = os.fsdecode(word) if isinstance(word, str | bytes | os.PathLike) else ""
        for part in text, *text.split():
            note_named_file(part)


def _audit(event: str, arguments: tuple[object, ...]) -> None:
    if event not in _EVENTS:  # others come by the million, such as one for each call of `id`
        return
    if event == "open":
        _opened(arguments[0], arguments[2])
    elif event == "sqlite3.connect":
        _note_file(arguments[0])
    elif event in ("os.listdir", "os.scandir"):
        if (path := _data_path(arguments[0] or ".")) and _is_users_doing():
            note(Kind.LISTING, str(path))
    elif event == "os.remove":
        _note_change(Kind.WRITTEN, arguments[0], arguments[1])
    elif event == "os.rename":
        _note_change(Kind.MADE, arguments[0], arguments[2])
        _note_change(Kind.MADE, arguments[1], arguments[3])
    elif event == "shutil.rmtree":
        _note_change(Kind.MADE, arguments[0], arguments[1])
    elif event == "os.mkdir":
        if (path := _data_path(arguments[0])) and signature(str(path)) == ABSENT:
            _note_change(Kind.MADE, path, arguments[2])
    elif event in ("ctypes.dlopen", "os.system") and _is_users_doing():
        _note_command(arguments[0])
    elif event == "subprocess.Popen" and _is_users_doing():
        _note_command(arguments[1])


class _WatchedEnvironment(os._Environ):
    def __getitem__(self, key: str) -> str:
        # Asked for by name: not in a copy of them all, nor by the standard library for its own ends.
        frame = sys._getframe(1)
        while frame.f_back and _is_look_up(frame):
            frame = frame.f_back
        if watcher.is_users(frame):
            note(Kind.VARIABLE, str(key))
        return super().__getitem__(key)


def _is_look_up(frame: FrameType) -> bool:
    is_standard = top_name(module_of(frame)) in sys.stdlib_module_names
    return is_standard and frame.f_code.co_name in ("get", "getenv", "__contains__", "setdefault", "expandvars")


def watch_reads() -> None:
    """For the rest of this process's life, and in any that it forks."""
    sys.addaudithook(_audit)
    os.environ.__class__ = _WatchedEnvironment
    plain_expanduser = os.path.expanduser

    def expanduser(path: str) -> str:
        """PyArrow and XGBoost open files in compiled code, but pass each path through here first."""
        expanded = plain_expanduser(path)
        note_named_file(expanded)
        return expanded

    os.path.expanduser = expanduser  # type: ignore[assignment]


@contextmanager
def watching_missing_files() -> Iterator[None]:
    """Note the files that are looked for in vain, such as optional settings. No audit event tells of that.

    Only while a method is imported and made: what a fit looks for is more often its own checkpoint.
    """
    plain_stat = os.stat

    def stat(path: str, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> os.stat_result:
        try:
            return plain_stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
        except FileNotFoundError:
            missing = _data_path(path)
            is_ours = sys._getframe(1).f_code is signature.__code__
            if missing and dir_fd is None and not is_ours and _is_users_doing():
                note(Kind.FILE, str(missing), ABSENT)
            raise

    for abilities in os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks:
        if plain_stat in abilities:
            abilities.add(stat)
    os.stat = stat  # type: ignore[assignment]
    try:
        yield
    finally:
        os.stat = plain_stat
