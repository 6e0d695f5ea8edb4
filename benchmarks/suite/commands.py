"""Whole commands that fit little or nothing, each in a new process and into a new folder, report included."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from .common import generated, on_any_commit

# Not the Bayesian net, whose shipped scores are absent between a change to it and their refit.
_SHIPPED = [
    "catboost", "catboost-tuned", "boosted-trees", "random-forest", "logistic", "svm", "gaussian-process",
    "deep-ensemble", "bagged-nets", "boosted-nets", "nearest-neighbours",
]  # fmt: skip
FROM_SHIPPED_SCORES = ["run", "tabular", f"--methods={','.join(_SHIPPED)}"]
SMALL_COMPARISON = ["compare", "table.csv", "--methods=logistic"]


def run_command(words: list[str], environment: Mapping[str, str] | None = None) -> None:
    with TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "table.csv"), np.column_stack(generated(200, 5)), delimiter=",", fmt="%.4g")
        command = [sys.executable, "-P", "-m", "esl11bench", *words]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)


class Commands:
    number = 1
    repeat = 3
    rounds = 1
    warmup_time = 0

    @on_any_commit
    def setup(self) -> None:
        from esl11bench import run_study  # noqa: F401 (the first release has neither the suites nor `logistic`)

    def time_report_from_shipped_scores(self) -> None:
        run_command(FROM_SHIPPED_SCORES)

    def time_small_comparison(self) -> None:
        run_command(SMALL_COMPARISON)
