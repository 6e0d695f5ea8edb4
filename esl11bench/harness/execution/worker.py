"""A worker process's own side: it calls the functions that it is sent, one of which forks it.

Only the standard library is imported here, so that the first worker is safe to fork on any system.
"""

import ctypes
import faulthandler
import json
import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn, Self

from esl11bench.errors import InputError

HAS_PROC = sys.platform == "linux"  # where a process's threads, files and children can be listed

_PR_SET_CHILD_SUBREAPER = 36
_IDLE_SECONDS = 120  # after which a worker with no forks left ends, to free its memory
_LONGEST_MESSAGE = 500
_LONGEST_TRACEBACK = 20_000


@dataclass
class Raised(Exception):
    """An exception in a worker, as text. The original could not be unpickled without importing its module."""

    message: str
    traceback: str
    is_input_error: bool
    is_exit: bool
    importing: list[str]  # the modules that were being imported, or were not found

    @classmethod
    def of(cls, error: BaseException) -> Self:
        is_input_error = isinstance(error, InputError)
        message = str(error) if is_input_error else f"{type(error).__name__}: {str(error).strip()[:_LONGEST_MESSAGE]}"
        text = "".join(traceback.format_exception(error))[-_LONGEST_TRACEBACK:]
        return cls(message, text, is_input_error, isinstance(error, SystemExit), list(_importing(error)))

    def __str__(self) -> str:
        return self.message


def _importing(error: BaseException) -> Iterator[str]:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "<module>":
            yield frame.f_globals.get("__name__", "")
    if isinstance(error, ModuleNotFoundError) and error.name:
        yield error.name
    if cause := error.__cause__ or error.__context__:
        yield from _importing(cause)


@dataclass
class _State:
    channel: Connection
    journal: int
    n_files: int  # that were open before any call
    forks: set[int] = field(default_factory=set)


_this: _State


def write_journal(kind: str, name: str = "", detail: str = "") -> None:
    """Tell the coordinator a fact at once, so that it outlasts a crash. An estimator's own forks write here too."""
    with suppress(OSError):
        os.write(_this.journal, json.dumps([kind, name, detail]).encode() + b"\n")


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


def fork() -> int:
    """Start a copy of this worker on the channel, log and journal that follow the call. Returns its process id."""
    with socket.socket(fileno=os.dup(_this.channel.fileno())) as carrier:
        _, (channel, log, journal), _, _ = socket.recv_fds(carrier, 1, 3)
    pid = os.fork()
    if pid == 0:
        for output in 1, 2:
            os.dup2(log, output)
        os.close(log)
        os.close(_this.journal)
        _serve(channel, journal)
    _this.forks.add(pid)
    _give_own_group(pid)
    for descriptor in channel, log, journal:
        os.close(descriptor)
    return pid


def _give_own_group(pid: int) -> None:
    """Put a worker in a new process group, so that what it signals to its group reaches no other.

    A group's leader may not call `setsid`, so where orphans can be found without the group, another process founds it.
    """
    leader = os.posix_spawn("/bin/sh", ["sh", "-c", ":"], {}, setpgroup=0) if HAS_PROC else pid
    os.setpgid(pid, leader)
    if leader != pid:
        os.waitpid(leader, 0)


def end_fork(pid: int) -> int | None:
    """Kill a fork of this worker, and all that it started. Returns its exit code, unless it ended long ago."""
    if pid not in _this.forks:
        return None
    _this.forks.remove(pid)
    kill(pid)
    _, status = os.waitpid(pid, 0)
    while orphans := _children() - _this.forks:  # each one's death hands us the next generation
        for orphan in orphans:
            kill(orphan)
            os.waitpid(orphan, 0)
    return os.waitstatus_to_exitcode(status)


def kill(pid: int) -> None:
    """Kill a process, and any group that it leads."""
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


def _answer() -> bytes:
    """Make the next call, and return its result or exception, pickled."""
    pid = os.getpid()
    request = _this.channel.recv_bytes()
    try:
        function, arguments = pickle.loads(request)
        del request  # it may hold a large data set
        reply = pickle.dumps(function(*arguments), pickle.HIGHEST_PROTOCOL)
        code = 0
    except BaseException as error:
        reply = pickle.dumps(Raised.of(error))
        code = (error.code or 0) if isinstance(error, SystemExit) and isinstance(error.code, int | None) else 1
    if os.getpid() != pid:  # an estimator's own fork ends as it would in a script, before it can take a request
        os._exit(code)
    return reply


def _serve(channel: int, journal: int) -> NoReturn:
    """Answer calls until the channel closes, as it does even when the coordinator is killed."""
    global _this
    for descriptor in channel, journal:
        os.set_inheritable(descriptor, False)
    if HAS_PROC:  # adopt the processes that a fork leaves behind, so as to end them
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _this = _State(Connection(channel), journal, _count("fd") if HAS_PROC else 0)
    try:
        while True:
            while _this.channel.poll(_IDLE_SECONDS):
                _this.channel.send_bytes(_answer())
            _this.forks = {pid for pid in _this.forks if not os.waitpid(pid, os.WNOHANG)[0]}
            if not _this.forks:
                break
    except (EOFError, ConnectionError):
        for pid in list(_this.forks):
            end_fork(pid)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def main(channel: int, journal: int) -> NoReturn:
    """Turn a new interpreter into the first worker."""
    os.register_at_fork(after_in_child=lambda: _this.channel.close())
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # some estimators swallow KeyboardInterrupt, half trained
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    faulthandler.enable()
    for timeout_signal in signal.SIGUSR1, signal.SIGPROF:  # log where it is, and die
        faulthandler.register(timeout_signal, chain=True)
    _serve(channel, journal)
