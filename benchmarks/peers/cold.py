"""A new process that imports the package, fits a default net and predicts, with no kernel compiled beforehand.

The peer is an earlier revision of the package: the one that PEER_REVISION names, or else the last release.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.peers.measure import duration, timed
from benchmarks.peers.revision import ROOT, base_revision, exported
from benchmarks.suite.startup import default_fit
from esl11bench.harness.report.text import number

HEADER = ["Estimator", "Peer", "Ours", "Peer's", "Ours over its", "Ours, when compiled"]


def _cold_and_warm(package_folder: Path, script: str) -> tuple[float, float]:
    with TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(package_folder), "ESL11BENCH_KERNEL_CACHE": cache}
        environment["PYTHONDONTWRITEBYTECODE"] = ""

        def seconds(code: str) -> float:
            return timed(lambda: subprocess.run([sys.executable, "-P", "-c", code], env=environment, check=True))[0]

        seconds("from esl11bench import BayesianNetRegressor")  # leaves the bytecode that an installed package has
        return seconds(script), seconds(script)


def rows(smoke: bool) -> Iterator[list[str]]:
    revision = base_revision(smoke)
    with exported(revision) as base:
        for estimator in "BayesianNetClassifier", "BayesianNetRegressor":
            script = f"from esl11bench import {estimator}" if smoke else default_fit(estimator)
            ours, warm = _cold_and_warm(ROOT, script)
            theirs, _ = _cold_and_warm(base, script)
            yield [f"`{estimator}`", revision, duration(ours), duration(theirs), number(ours / theirs), duration(warm)]
