"""The coordinator's handle on a worker process, which can hang or die without harm to any other."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TypeAlias, TypeVar, cast

import cloudpickle

from esl11bench.harness.execution import worker
from esl11bench.harness.execution.watching import Journal, Kind

Result = TypeVar("Result")
# Is called now and then during a call, which it may end by raising an exception. TimeoutError becomes `Died`.
Check: TypeAlias = Callable[["Process"], None]

_POLL_SECONDS = 0.2
_ENDING_SECONDS = 1.0
_LONGEST_LOG = 8000
_PIPE_BYTES = 1 << 20  # no pipe holds more
_START = """
import gc, sys
if {parent!r} not in sys.path:
    sys.path.insert(0, {parent!r})
from esl11bench.harness.execution.worker import main
gc.disable()  # until the libraries are imported, which makes many objects and little garbage
main({channel}, {journal})
"""


@dataclass
class Died(Exception):
    """The process ended before it replied."""

    code: int | None  # negative for a signal; None if its parent died too
    log: str
    timed_out: bool = False

    def __str__(self) -> str:
        if self.timed_out:
            return "The worker was stopped long after the timeout"
        if self.code is None:
            return "The worker died, as did the process that started it"
        if self.code >= 0:
            return f"The worker exited with code {self.code}"
        hint = ", as happens when memory runs out" if -self.code == signal.SIGKILL else ""
        return f"The worker died of signal {-self.code} ({signal.strsignal(-self.code)}){hint}"


class Process:
    """A worker, in a process group of its own that the terminal's Ctrl-C does not reach.

    Parameters
    ----------
    origin : Process or mapping
        The worker to fork, or the environment for a new interpreter.

    Attributes
    ----------
    journal : dict
        What it has imported and read, before it was forked and since.
    """

    def __init__(self, origin: "Process | Mapping[str, str]") -> None:
        self.journal: Journal = {kind: {} for kind in Kind}
        self._log = b""
        self._unfinished_line = b""
        self._lock = threading.RLock()  # many threads fork one template
        self._parent: Process | subprocess.Popen[bytes]
        near, far = socket.socketpair()
        for end in near, far:
            end.setblocking(True)  # whatever the default timeout of sockets
        self._channel = Connection(near.detach())
        self._log_pipe, log = os.pipe()
        self._journal_pipe, journal = os.pipe()
        far_ends = far.detach(), log, journal
        try:
            if isinstance(origin, Process):
                self._parent = origin
                self._pid = origin.call(worker.fork, descriptors=far_ends)
                self.journal = {kind: dict(facts) for kind, facts in origin.journal.items()}
            else:
                self._parent = _start_interpreter(origin, *far_ends)
                self._pid = self._parent.pid
        except BaseException:
            self._close_pipes()
            raise
        finally:
            for descriptor in far_ends:
                os.close(descriptor)

    def can_fork(self) -> bool:
        """Whether this worker may serve as a template. A new interpreter always may."""
        return isinstance(self._parent, subprocess.Popen) or self.call(worker.can_fork)

    def call(
        self,
        function: Callable[..., Result],
        *arguments: object,
        check: Check = lambda _: None,
        descriptors: Sequence[int] = (),
    ) -> Result:
        """Call a function in the worker. On `Raised`, `Died` or any other exception, the worker is closed."""
        request = cloudpickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        with self._lock:
            try:
                self._channel.send_bytes(request)
                if descriptors:
                    with socket.socket(fileno=os.dup(self._channel.fileno())) as carrier:
                        carrier.setblocking(True)
                        socket.send_fds(carrier, [b"\0"], descriptors)
                return cast(Result, self._reply(check))
            except (OSError, EOFError) as error:
                timed_out = isinstance(error, TimeoutError)
                if timed_out:
                    with suppress(ProcessLookupError):
                        os.kill(self._pid, signal.SIGUSR1)
                    self._channel.poll(_ENDING_SECONDS)
                raise Died(self.close(), self._log.decode(errors="replace"), timed_out) from None
            except BaseException:
                self.close()
                raise

    def _reply(self, check: Check) -> object:
        pipes = [self._log_pipe, self._journal_pipe]
        while not self._channel.poll():
            wait([self._channel, *pipes], _POLL_SECONDS)
            pipes = self._read(pipes)
            if not self._channel.poll():
                check(self)
        self._read(pipes)
        reply = pickle.loads(self._channel.recv_bytes())
        if isinstance(reply, worker.Raised):
            raise reply
        return reply

    def _read(self, pipes: list[int]) -> list[int]:
        """Take what the log and the journal hold, and return those of the pipes that are still open."""
        ready = wait(pipes, timeout=0)
        contents = {pipe: os.read(pipe, _PIPE_BYTES) for pipe in pipes if pipe in ready}
        self._log = (self._log + contents.get(self._log_pipe, b""))[-_LONGEST_LOG:]
        *lines, self._unfinished_line = (self._unfinished_line + contents.get(self._journal_pipe, b"")).split(b"\n")
        for line in lines:
            with suppress(ValueError, TypeError):  # two long lines from an estimator's forks can mix
                kind, name, detail = json.loads(line)
                self.journal[Kind(kind)][name] = detail
        return [pipe for pipe in pipes if contents.get(pipe) != b""]

    def close(self) -> int | None:
        """End the worker, and every process that it started. Returns its exit code, if that can still be told."""
        with self._lock:
            if self._channel.closed:
                return None
            try:
                return self._end()
            finally:
                self._read([self._log_pipe, self._journal_pipe])
                self._close_pipes()

    def _end(self) -> int | None:
        if isinstance(self._parent, subprocess.Popen):
            self._channel.close()  # so that it ends its forks first
            with suppress(subprocess.TimeoutExpired):
                self._parent.wait(_ENDING_SECONDS)
            self._parent.kill()
            return self._parent.wait()
        with suppress(Died, worker.Raised):
            return self._parent.call(worker.end_fork, self._pid)
        if not self._channel.poll():  # it has outlived its parent
            worker.kill(self._pid)
        return None

    def _close_pipes(self) -> None:
        self._channel.close()
        os.close(self._log_pipe)
        os.close(self._journal_pipe)


def _start_interpreter(environment: Mapping[str, str], channel: int, log: int, journal: int) -> subprocess.Popen[bytes]:
    code = _START.format(parent=str(Path(__file__).parents[3]), channel=channel, journal=journal)
    return subprocess.Popen(
        [sys.executable, "-P", "-u", "-c", code],
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=[channel, journal],
        env=environment,
        start_new_session=True,
    )
