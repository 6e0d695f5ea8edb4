"""Commands that fit little or nothing, beside the same commands of an earlier revision."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers.measure import Contender, duration, seconds_each
from benchmarks.peers.revision import ROOT, base_revision, exported
from benchmarks.suite.commands import FROM_SHIPPED_SCORES, SMALL_COMPARISON, run_command
from esl11bench.harness.report.text import number

HEADER = ["Command", "Peer", "Ours", "Peer's", "Ours over its"]
_COMMANDS = {"`run tabular`, from shipped scores": FROM_SHIPPED_SCORES, "`compare`, with `logistic`": SMALL_COMPARISON}


def _contender(words: list[str], package_folder: Path) -> Contender:
    # The untimed turn leaves the bytecode that an installed package has.
    environment = os.environ | {"PYTHONPATH": str(package_folder), "PYTHONDONTWRITEBYTECODE": ""}

    def work() -> int:
        run_command(words, environment)
        return 1

    return work


def rows(smoke: bool) -> Iterator[list[str]]:
    revision = base_revision(smoke)
    with exported(revision) as base:
        for title, words in _COMMANDS.items():
            contenders = {"ours": _contender(words, ROOT), "theirs": _contender(words, base)}
            ours, theirs = seconds_each(contenders, 1 if smoke else 5).values()
            yield [title, revision, duration(ours), duration(theirs), number(ours / theirs)]
