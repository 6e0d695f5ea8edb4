"""Printing text that may hold a user's names."""

import re

from rich.console import Console

_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: object) -> str:
    """Without the control characters by which a name could drive a terminal."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", str(text))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Fall silent when the reader has left, where rich would end the program in the middle of a run."""
        self.quiet = True


def plain_console(*, stderr: bool = False, quiet: bool = False) -> Console:
    return _Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


def say(console: Console, text: object) -> None:
    console.print(printable(text), soft_wrap=True)
