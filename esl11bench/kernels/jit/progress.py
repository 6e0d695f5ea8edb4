"""Telling a person that kernels are being compiled, and how far that is. Importing this does not import Numba."""

import sys
import time
from collections.abc import Callable

HEADLINE = "Compiling kernels, once for this machine. It can take half a minute."


class TerminalLine:
    """Prints the headline once, and below it a line that is rewritten. It prints nothing unless to a terminal."""

    def __init__(self) -> None:
        self._start: float | None = None
        self._width = 0

    def __call__(self, text: str) -> None:
        try:
            if sys.stderr.isatty():
                self._rewrite(text)
        except (AttributeError, OSError, ValueError):  # a program may have no stderr, or have closed it
            return

    def _rewrite(self, text: str) -> None:
        if self._start is None:
            self._start = time.monotonic()
            print(HEADLINE, file=sys.stderr)
        line = f"{text}, {time.monotonic() - self._start:.0f} s" if text else ""
        print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
        self._width = len(line)


class CompileProgress:
    """Counts the functions that have been compiled, out of all that are imported. A fit seldom needs them all.

    Attributes
    ----------
    functions : set
        The kernels and helpers that have been imported.
    show : callable
        Is given the count in words, and an empty text whenever a kernel is finished.
    """

    def __init__(self) -> None:
        self.functions: set[object] = set()
        self.show: Callable[[str], None] = TerminalLine()
        self._compiled: set[object] = set()
        self._depth = 0  # a function's callees are compiled in the course of its own compilation

    def begin(self, function: object) -> None:
        if function in self.functions:
            self._depth += 1
            self._update()

    def end(self, function: object) -> None:
        if function in self.functions:
            self._depth -= 1
            self._compiled.add(function)
            self._update()

    def _update(self) -> None:
        count = f"{len(self._compiled)} of at most {len(self.functions)} functions compiled"
        self.show(count if self._depth else "")


compile_progress = CompileProgress()
