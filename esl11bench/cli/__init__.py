"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys
from typing import Any, TextIO

from esl11bench.errors import InputError


class _Output(io.FileIO):
    """An output whose reader may leave early, as `head` does. The command then goes on, and the rest is dropped."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)


def _outlasting_its_reader(stream: TextIO) -> TextIO:
    if stream is None or stream not in (sys.__stdout__, sys.__stderr__) or stream.isatty():
        return stream
    output = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(output, stream.encoding, stream.errors, line_buffering=True)


def main() -> None:
    """Exit with 0 when done, 1 after failed cells or a regression, 2 on bad input and 130 when interrupted."""
    gc.set_threshold(1_000_000)  # importing and reading make many objects and little garbage
    atexit.register(gc.freeze)  # so that Python does not search them all for garbage as it ends
    sys.stdout = _outlasting_its_reader(sys.stdout)
    sys.stderr = _outlasting_its_reader(sys.stderr)
    try:
        from esl11bench.cli.app import app

        app()
    except InputError as error:
        from esl11bench.harness.console import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
    except (KeyboardInterrupt, SystemExit) as ending:
        if getattr(ending, "code", 130) != 130:
            raise
        print(
            "Interrupted. Finished cells are stored, and the same command goes on from there.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(130)  # the workers are gone, and libraries' threads must not delay the end
