"""Did the head commit get slower, less efficient or less accurate than a base commit?

Exit codes: 0 passed; 1 slower or worse; 2 a benchmark is broken on the head; 3 nothing was measured.
Example: python -m benchmarks.gate main --only Gradient
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from benchmarks.gate.cases import Case, all_cases
from benchmarks.gate.comparing import Verdict, compare_cases, conclude
from benchmarks.gate.instructions import compare_instructions
from benchmarks.gate.probe import ROOT

# Too slow for every commit. `--only` and asv run them.
_LEFT_OUT = [
    "timeraw_cold",
    "OneChain",
    "Report",
    "xlsx",
    "Commands",
    "Screening.*dorothea",
    "(Relevance|Efficiency|DefaultFit).*madelon",
    "(boosted-trees|random-forest), (arcene|dorothea)",
]


def _give_up(reason: str) -> NoReturn:
    print(f"NOTHING MEASURED: {reason}")
    sys.exit(Verdict.NOTHING_MEASURED)


def _git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", "-C", str(ROOT), *arguments], capture_output=True)


def _export(revision: str, folder: Path) -> Path:
    archive = _git("archive", "--end-of-options", revision, "esl11bench")
    if archive.returncode:
        _give_up(f"git cannot export the package at {revision}: {archive.stderr.decode().strip()}")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", str(folder)], input=archive.stdout, check=True)
    return folder


def _chosen(only: str | None, instructions: bool) -> list[Case]:
    cases = list(all_cases().values())
    if instructions:
        cases = [case for case in cases if case.owner.__module__.endswith("kernels") and case.scale == 1]
    if only is not None:
        return [case for case in cases if only in case.name]
    return [case for case in cases if case.scale == 1 and not re.search("|".join(_LEFT_OUT), case.name)]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.gate", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("base", nargs="?", default="HEAD~1")
    parser.add_argument("head", nargs="?", default="HEAD")
    parser.add_argument("--only", metavar="TEXT", help="run the benchmarks whose names hold this, at every scale")
    parser.add_argument("--instructions", action="store_true", help="count the kernels' instructions under valgrind")
    parser.error = _give_up  # argparse's own exit code would read as "broken"
    options = parser.parse_args()
    if options.instructions and not shutil.which("valgrind"):
        _give_up("instruction counts need valgrind.")
    if _git("status", "--porcelain", "esl11bench").stdout:
        print("The package has uncommitted changes, which are not measured.", file=sys.stderr)
    cases = _chosen(options.only, options.instructions)
    with tempfile.TemporaryDirectory() as scratch:
        base = _export(options.base, Path(scratch).resolve() / "base")
        head = _export(options.head, Path(scratch).resolve() / "head")
        if options.instructions and cases:
            outcomes = compare_instructions(cases, base, head)
        else:
            outcomes = compare_cases(cases, base, head)
    verdict, table = conclude(outcomes)
    print(table)
    sys.exit(verdict)


main()
