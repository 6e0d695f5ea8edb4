"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys

from esl11bench.errors import InputError


def main() -> None:
    """Exit with 0 when done, 1 after failed cells or a regression, 2 on bad input and 130 when interrupted."""
    gc.set_threshold(100_000)  # importing and reading make many objects and little garbage
    atexit.register(gc.freeze)  # so that Python does not search them all for garbage as it ends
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
