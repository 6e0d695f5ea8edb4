"""The coordinator's handle on a process that can be timed out, and can die, without harm to anyone else."""

import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TypeVar, cast

import cloudpickle

from esl11bench.harness.execution.processes import serving
from esl11bench.harness.execution.processes.serving import Fault, Notice
from esl11bench.harness.execution.usage.trace import Trace

Result = TypeVar("Result")

_POLL_SECONDS = 0.2
_LAST_WORDS_SECONDS = 1.0
_LONGEST_LOG = 8000
_PIPE_BYTES = 1 << 20  # no pipe holds more
_START = """
import sys
if {parent!r} not in sys.path:
    sys.path.insert(0, {parent!r})
from esl11bench.harness.execution.processes.serving import main
main({channel}, {journal})
"""


@dataclass
class Raised(Exception):
    """The function raised an exception."""

    fault: Fault

    def __str__(self) -> str:
        return self.fault.message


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


class Cancelled(Exception):
    """Nobody wants the reply any more."""


class NeedsKernels(Exception):
    """The function asked for the kernels, which this worker has not loaded."""


@dataclass(frozen=True)
class Patience:
    """How long to wait for a reply."""

    before_start: float = math.inf
    after_start: float = math.inf
    is_cancelled: Callable[[], bool] = lambda: False


class _Pipes:
    """Our ends of a worker's channel, log and journal, and its ends until it has them."""

    def __init__(self) -> None:
        near, far = socket.socketpair()
        for end in near, far:
            end.setblocking(True)  # whatever the default timeout of sockets
        self.channel = Connection(near.detach())
        self.log, far_log = os.pipe()
        self.journal, far_journal = os.pipe()
        self.far_ends = [far.detach(), far_log, far_journal]
        for pipe in self.log, self.journal:
            os.set_blocking(pipe, False)

    def close_far_ends(self) -> None:
        while self.far_ends:
            os.close(self.far_ends.pop())

    def close(self) -> None:
        self.close_far_ends()
        self.channel.close()
        os.close(self.log)
        os.close(self.journal)


class Worker:
    """A process with a group of its own, which the terminal's Ctrl-C does not reach.

    Attributes
    ----------
    trace : Trace
        What it has imported and read, before it was forked and since.
    has_started : bool
        Whether it has said that its imports are over.
    """

    def __init__(self, pid: int, pipes: _Pipes, parent: "Worker | subprocess.Popen[bytes]", trace: Trace) -> None:
        self.pid = pid
        self.trace = trace
        self.has_started = False
        self._pipes = pipes
        self._parent = parent
        self._log = b""
        self._code: int | None = None
        self._is_closed = False
        self._lock = threading.RLock()  # many threads fork from one template

    @classmethod
    def start(cls, environment: Mapping[str, str]) -> "Worker":
        """A new interpreter. When we end, however we end, it ends all that was forked from it."""
        pipes = _Pipes()
        channel, log, journal = pipes.far_ends
        code = _START.format(parent=str(Path(__file__).parents[4]), channel=channel, journal=journal)
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", code],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[channel, journal],
            env=environment,
            start_new_session=True,
        )
        pipes.close_far_ends()
        return cls(process.pid, pipes, process, Trace())

    @property
    def is_alive(self) -> bool:
        """Of an idle worker, whose channel has something to read only once it has closed."""
        with self._lock:
            return not self._is_closed and not self._pipes.channel.poll()

    def fork(self) -> "Worker":
        pipes = _Pipes()

        def send() -> None:
            self._pipes.channel.send_bytes(serving.FORK)
            with socket.socket(fileno=os.dup(self._pipes.channel.fileno())) as carrier:
                carrier.setblocking(True)
                socket.send_fds(carrier, [b"\0"], pipes.far_ends)

        try:
            pid = cast(int, self._exchange(send, Patience()))
        except BaseException:
            pipes.close()
            raise
        pipes.close_far_ends()
        return Worker(pid, pipes, self, self.trace.copy())

    def call(self, function: Callable[..., Result], *arguments: object, patience: Patience | None = None) -> Result:
        """Raises `Raised`, `Died`, `Cancelled` or `NeedsKernels`, after any of which the worker is closed."""
        request = cloudpickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)

        def send() -> None:
            self._pipes.channel.send_bytes(serving.CALL)
            self._pipes.channel.send_bytes(request)

        return cast(Result, self._exchange(send, patience or Patience()))

    def close(self) -> None:
        """End it, and every process that it started."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            try:
                self._code = self._end()
                self._drain()
            finally:
                self._pipes.close()

    def _end(self) -> int | None:
        if isinstance(self._parent, subprocess.Popen):
            self._pipes.channel.close()  # so that it ends its workers first
            with suppress(subprocess.TimeoutExpired):
                self._parent.wait(_LAST_WORDS_SECONDS)
            self._parent.kill()
            return self._parent.wait()
        serving.kill(self.pid)
        try:
            return self._parent.call(serving.reap, self.pid)
        except (Died, Raised):
            return None

    def _exchange(self, send: Callable[[], None], patience: Patience) -> object:
        with self._lock:
            if self._is_closed:
                raise self._death()
            try:
                send()
                return self._reply(patience)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGUSR1)
                self._pipes.channel.poll(_LAST_WORDS_SECONDS)
                raise self._death(timed_out=True) from None
            except (OSError, EOFError):
                raise self._death() from None
            except BaseException:
                self.close()
                raise

    def _death(self, timed_out: bool = False) -> Died:
        self.close()
        return Died(self._code, self._log.decode(errors="replace"), timed_out)

    def _reply(self, patience: Patience) -> object:
        channel = self._pipes.channel
        watched: list[Connection | int] = [channel, self._pipes.log, self._pipes.journal]
        deadline = time.monotonic() + patience.before_start
        while True:
            ready = wait(watched, min(_POLL_SECONDS, max(deadline - time.monotonic(), 0)))
            closed = self._drain()
            watched = [pipe for pipe in watched if pipe not in closed]
            if channel in ready:
                reply = pickle.loads(channel.recv_bytes())
                if reply is Notice.NEEDS_KERNELS:
                    raise NeedsKernels
                if isinstance(reply, Fault):
                    raise Raised(reply)
                if reply is not Notice.STARTED:
                    return reply
                self.has_started = True
                deadline = time.monotonic() + patience.after_start
            elif patience.is_cancelled():
                raise Cancelled
            elif time.monotonic() >= deadline:
                raise TimeoutError

    def _drain(self) -> list[int]:
        """Take a pipeful of the log and of the journal, and return those that have closed."""
        closed = []
        for pipe in self._pipes.log, self._pipes.journal:
            try:
                content = os.read(pipe, _PIPE_BYTES)
            except BlockingIOError:
                continue
            if not content:
                closed.append(pipe)
            elif pipe == self._pipes.log:
                self._log = (self._log + content)[-_LONGEST_LOG:]
            else:
                self.trace.read(content)
        return closed
