"""A new process that imports the package, fits a default net and predicts, with no kernel compiled beforehand.

The peer is an earlier revision of the package: the one that COLD_BASE names, or else the last release.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.peers.measure import duration, timed
from benchmarks.suite.startup import default_fit
from esl11bench.harness.report.text import number

HEADER = ["Estimator", "Peer", "Ours", "Peer's", "Ours over its", "Ours, when compiled"]
_ROOT = Path(__file__).parents[2]


def _cold_and_warm(package_folder: Path, script: str) -> tuple[float, float]:
    with TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(package_folder), "ESL11BENCH_KERNEL_CACHE": cache}
        run = partial(subprocess.run, [sys.executable, "-P", "-c", script], env=environment, check=True)
        return timed(run)[0], timed(run)[0]


def rows(smoke: bool) -> Iterator[list[str]]:
    revision = "HEAD" if smoke else os.environ.get("COLD_BASE", "7007bd7")
    archive = subprocess.run(
        ["git", "archive", "--end-of-options", revision, "esl11bench"], cwd=_ROOT, capture_output=True
    )
    if archive.returncode:
        sys.exit(f"git cannot export the package at {revision}: {archive.stderr.decode().strip()}")
    with TemporaryDirectory() as base:
        subprocess.run(["tar", "-x", "-C", base], input=archive.stdout, check=True)
        for estimator in "BayesianNetClassifier", "BayesianNetRegressor":
            script = f"from esl11bench import {estimator}" if smoke else default_fit(estimator)
            ours, warm = _cold_and_warm(_ROOT, script)
            theirs, _ = _cold_and_warm(Path(base), script)
            yield [f"`{estimator}`", revision, duration(ours), duration(theirs), number(ours / theirs), duration(warm)]
