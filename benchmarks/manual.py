"""Writing measured figures into the manual. Each stands between `<!-- NAME -->` and `<!-- end -->` on its page."""

import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from esl11bench.harness.results.manifest import Commit

ROOT = Path(__file__).parents[1]
# What can change a figure. Stored scores and pages cannot, and a run writes them as it goes.
_CODE = "esl11bench", "benchmarks", ":!esl11bench/harness/reference/scores", ":!benchmarks/book/scores"


def with_table(page: str, name: str, table: str) -> str:
    """The page, with this text between the two marks of that name."""
    mark = f"<!-- {name} -->\n"
    start = page.index(mark) + len(mark)
    end = page.index("<!-- end -->", start)
    return f"{page[:start]}{table}\n{page[end:]}"


def write_table(page: Path, name: str, table: str) -> None:
    page.write_text(with_table(page.read_text("utf-8"), name, table), "utf-8")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]], n_left: int = 1) -> str:
    """The first `n_left` columns hold words, and the rest numbers."""
    head, *body = (f"| {' | '.join(row)} |" for row in [header, *rows])
    return "\n".join([head, "|" + "---|" * n_left + "--:|" * (len(header) - n_left), *body])


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()


def current_commit() -> "Commit | None":
    """That of this checkout. Ask before a run, since the checkout may move while it lasts."""
    from esl11bench.harness.results.manifest import Commit

    with suppress(OSError, subprocess.CalledProcessError):  # there may be no git, or no repository
        name, time = git("log", "-1", "--no-show-signature", "--format=%H %ct").split()
        n_ancestors = int(git("rev-list", "--count", "HEAD")) - 1
        is_dirty = bool(git("status", "--porcelain", "--", *_CODE))
        return Commit(hash=name, time=int(time), n_ancestors=n_ancestors, is_dirty=is_dirty)
    return None


def made_at(commit: str, processor: str) -> str:
    """The end of a sentence. A commit that ends in a plus sign had changes on top of it."""
    named = f"commit {commit}".replace("+", " with uncommitted changes") if commit else "an unrecorded commit"
    return f"at {named}, on {processor}"


def measured_here() -> str:
    """The words that go under a table which is about to be measured."""
    from esl11bench.harness.execution.machine import machine
    from esl11bench.harness.results.study import processor

    return f"Measured {made_at(str(current_commit() or ''), processor(machine()))}"
