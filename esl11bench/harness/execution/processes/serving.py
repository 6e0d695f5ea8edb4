"""A worker's side of its channel: it calls the functions that it is sent, and forks when asked.

Only the standard library is imported here, so that the first worker is safe to fork on any system.
"""

import ctypes
import faulthandler
import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from esl11bench.errors import InputError

# The two requests.
CALL = b"call"  # followed by a pickle of a function and its arguments
FORK = b"fork"  # followed by the new worker's channel, log and journal
HAS_PROC = sys.platform == "linux"  # where a process's threads, files and children can be listed

_PR_SET_CHILD_SUBREAPER = 36
_LONGEST_MESSAGE = 500
_LONGEST_TRACEBACK = 20_000


class Notice(Enum):
    """What a worker may say before its reply."""

    STARTED = auto()  # the imports are over, and the timeout runs from here
    NEEDS_KERNELS = auto()  # the call should be made again, in a worker that has loaded them


@dataclass(frozen=True)
class Fault:
    """An exception, as text. The exception itself could not be unpickled without importing its module."""

    message: str
    traceback: str
    is_input_error: bool
    is_exit: bool
    importing: list[str]  # the modules that were being imported, or were not found

    @classmethod
    def of(cls, error: BaseException) -> "Fault":
        is_input_error = isinstance(error, InputError)
        message = str(error) if is_input_error else f"{type(error).__name__}: {str(error).strip()[:_LONGEST_MESSAGE]}"
        text = "".join(traceback.format_exception(error))[-_LONGEST_TRACEBACK:]
        return cls(message, text, is_input_error, isinstance(error, SystemExit), list(_importing(error)))


def _importing(error: BaseException) -> Iterator[str]:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "<module>":
            yield frame.f_globals.get("__name__", "")
    if isinstance(error, ModuleNotFoundError) and error.name:
        yield error.name
    if cause := error.__cause__ or error.__context__:
        yield from _importing(cause)


@dataclass
class _Worker:
    channel: Connection
    journal: int
    pid: int = field(default_factory=os.getpid)
    forked: set[int] = field(default_factory=set)  # workers that have not been reaped
    n_files: int = 0  # that were open before any call


_this: _Worker


def is_worker() -> bool:
    """False in a process that an estimator forked."""
    return os.getpid() == _this.pid


def notify(notice: Notice) -> None:
    if is_worker():
        _this.channel.send_bytes(pickle.dumps(notice))


def write_journal(line: bytes) -> None:
    """The estimator's forked children write here too, and what is written outlasts a crash."""
    with suppress(OSError):
        os.write(_this.journal, line)


def can_fork() -> bool:
    """Whether copies of this process would work, and share nothing: it has no threads, children or open files."""
    if not HAS_PROC or _children() or _count("fd") != _this.n_files:
        return False
    if _count("task") > 1:  # OpenBLAS ends its threads before a fork, and starts them again when it needs them
        pid = os.fork()
        if pid == 0:
            os._exit(0)
        os.waitpid(pid, 0)
    return _count("task") == 1


def reap(pid: int) -> int:
    """The exit code of a worker that was forked here and has been killed. All that it started ends too."""
    _, status = os.waitpid(pid, 0)
    _this.forked.discard(pid)
    _end_orphans()
    return os.waitstatus_to_exitcode(status)


def kill(pid: int) -> None:
    """A process, and any group that it leads."""
    for send in os.killpg, os.kill:
        with suppress(ProcessLookupError, PermissionError):
            send(pid, signal.SIGKILL)


def _count(kind: str) -> int:
    return len(list(Path("/proc/self", kind).iterdir()))


def _children() -> set[int]:
    children = set()
    for pid in filter(str.isdigit, os.listdir("/proc") if HAS_PROC else ()):  # noqa: PTH208
        with suppress(OSError, IndexError):  # it has just ended
            _, _, after_name = Path("/proc", pid, "stat").read_bytes().rpartition(b")")
            if int(after_name.split()[1]) == os.getpid():
                children.add(int(pid))
    return children


def _end_orphans() -> None:
    """Those of a worker that has died, which this process adopts. Each one's death brings it the next generation."""
    while orphans := _children() - _this.forked:
        for pid in orphans:
            kill(pid)
            os.waitpid(pid, 0)


def _begin(channel: int, journal: int) -> None:
    global _this
    for descriptor in channel, journal:
        os.set_inheritable(descriptor, False)
    _this = _Worker(Connection(channel), journal)
    if HAS_PROC:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        _this.n_files = _count("fd")


def _give_own_group(pid: int) -> None:
    """So that what a worker signals to its group reaches no other.

    A group's leader may not call `setsid`, so where orphans can be found without the group, another process founds it.
    """
    if not HAS_PROC:
        os.setpgid(pid, pid)
        return
    founder = os.posix_spawn("/bin/sh", ["sh", "-c", ":"], {}, setpgroup=0)
    os.setpgid(pid, founder)
    os.waitpid(founder, 0)


def _fork() -> None:
    with socket.socket(fileno=os.dup(_this.channel.fileno())) as carrier:
        _, (channel, log, journal), _, _ = socket.recv_fds(carrier, 1, 3)
    pid = os.fork()
    if pid == 0:
        for output in 1, 2:
            os.dup2(log, output)
        os.close(log)
        os.close(_this.journal)
        _begin(channel, journal)
        return
    _this.forked.add(pid)
    _give_own_group(pid)
    for descriptor in channel, log, journal:
        os.close(descriptor)
    _this.channel.send_bytes(pickle.dumps(pid))


def _answer() -> bytes:
    """The reply to a call, whose pickle is let go first, as it may hold a large data set."""
    request = _this.channel.recv_bytes()
    try:
        function, arguments = pickle.loads(request)
        del request
        reply = pickle.dumps(function(*arguments), pickle.HIGHEST_PROTOCOL)
    except BaseException as error:
        if not is_worker():
            _end_stray(error)
        return pickle.dumps(Fault.of(error))
    if not is_worker():
        os._exit(0)
    return reply


def _end_stray(error: BaseException) -> NoReturn:
    """End an estimator's forked child as the interpreter would, before it can take a request."""
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        os._exit(error.code or 0)
    traceback.print_exception(error)
    os._exit(1)


def main(channel: int, journal: int) -> NoReturn:
    """Serve until the channel closes, as it does even when the coordinator is killed."""
    _begin(channel, journal)
    os.register_at_fork(after_in_child=lambda: _this.channel.close())
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # some estimators swallow KeyboardInterrupt, half trained
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    faulthandler.enable()
    for timeout_signal in signal.SIGUSR1, signal.SIGPROF:  # log where it is, and die
        faulthandler.register(timeout_signal, chain=True)
    try:
        while True:
            if _this.channel.recv_bytes() == FORK:
                _fork()
            else:
                _this.channel.send_bytes(_answer())
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        for pid in _this.forked:
            kill(pid)
        _this.forked.clear()
        with suppress(OSError):
            _end_orphans()
        os._exit(1)
