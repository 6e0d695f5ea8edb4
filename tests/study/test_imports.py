"""A command pays only for the imports that it needs."""

import subprocess
import sys

import pytest

from tests.project import small_table

SCRIPT = """
import sys
from contextlib import nullcontext
from unittest.mock import patch
from esl11bench.cli import main

no_worker = patch("esl11bench.harness.execution.process.Process.__init__", side_effect=AssertionError("a worker"))
with nullcontext() if {fits} else no_worker:
    try:
        main()
    except SystemExit as ending:
        assert not ending.code
needless = {needless} & set(sys.modules)
assert not needless, needless
"""
METHODS = {"sklearn", "numba", "xgboost", "esl11bench.estimators", "esl11bench.rivals"}
SLOW = {"matplotlib", "fontTools", "scipy.stats", "scipy.interpolate", "scipy.io", "pooch", "bs4"}


def run(folder, command, needless, fits):
    small_table().to_csv(folder / "table.csv", index=False)
    script = SCRIPT.format(needless=needless, fits=fits)
    subprocess.run([sys.executable, "-c", script, *command.split()], cwd=folder, check=True)


@pytest.mark.parametrize(
    "command", ["run tabular --datasets ilpd,car,diabetes --methods svm,logistic", "compare table.csv --dry-run"]
)
def test_a_command_that_fits_nothing_starts_no_worker_and_imports_no_method(tmp_path, command):
    run(tmp_path, command, METHODS | SLOW | {"joblib"}, fits=False)


def test_a_comparison_leaves_the_methods_to_its_workers_and_needs_no_matplotlib(tmp_path):
    run(tmp_path, "compare table.csv --methods logistic --folds 2 --out out", METHODS | SLOW, fits=True)
    assert (tmp_path / "out/figures/calibration-all.pdf").exists()
