"""Telling the user how a run is going."""

import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from esl11bench.harness.console import printable, say
from esl11bench.harness.results.records import Identity, Outcome
from esl11bench.kernels.jit.progress import HEADLINE, compile_progress

_LINE_SECONDS = 2
_HEARTBEAT_SECONDS = 60


class RunProgress:
    """Shows a bar on a terminal, and writes a line now and then to a log."""

    def __init__(self, console: Console, n_cells: int) -> None:
        self._console = console
        self._n_cells = n_cells
        self._n_done = 0
        self._is_live = console.is_terminal and not console.quiet
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=console, disable=not self._is_live, transient=True)
        self._task = self._bar.add_task("", total=n_cells)
        self._start = time.monotonic()
        self._last_line = self._start
        self._tells_of_compiling = not console.quiet and sys.stderr is not None and sys.stderr.isatty()
        self._has_compiled = False

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_live:
            self._bar.stop()

    def finished(self, identity: Identity, record: Outcome) -> None:
        if identity.method:
            self._n_done += 1
        self._bar.update(self._task, completed=self._n_done, description=printable(identity))
        if not record.is_ok:
            say(self._console, f"{identity}: {record.status}. {record.message}")
        self._line(str(identity), 0 if self._n_done == self._n_cells else _LINE_SECONDS)

    def waiting(self, compiling: str) -> None:
        """Show that the run is alive. `compiling` is how far a worker is with the kernels, if one is compiling."""
        if self._tells_of_compiling and (compiling or self._has_compiled):
            if not self._is_live:
                compile_progress.show(compiling)
            elif not self._has_compiled:
                say(self._console, HEADLINE)
            self._has_compiled = True
            self._bar.update(self._task, description=compiling)
        self._line("working", _HEARTBEAT_SECONDS)

    def _line(self, text: str, pause: float) -> None:
        now = time.monotonic()
        if not self._is_live and now - self._last_line >= pause:
            self._last_line = now
            say(self._console, f"[{self._n_done}/{self._n_cells}, {now - self._start:.0f} s] {text}")
