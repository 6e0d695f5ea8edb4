"""A command pays only for the imports that it needs."""

import subprocess
import sys

import pytest

from tests.project import small_table

SCRIPT = """
import sys
from unittest.mock import patch
from esl11bench.cli import main

with patch("esl11bench.harness.execution.process.Process.__init__", side_effect=AssertionError("a worker")):
    try:
        main()
    except SystemExit as ending:
        assert not ending.code
needless = {"sklearn", "numba", "xgboost", "scipy.stats", "scipy.interpolate", "pooch", "bs4", "esl11bench.estimators"}
assert not needless & set(sys.modules), needless & set(sys.modules)
"""


@pytest.mark.parametrize(
    "command", ["run tabular --datasets ilpd,car,diabetes --methods svm,logistic", "compare table.csv --dry-run"]
)
def test_a_command_that_fits_nothing_starts_no_worker_and_imports_no_method(tmp_path, command):
    small_table().to_csv(tmp_path / "table.csv", index=False)
    subprocess.run([sys.executable, "-c", SCRIPT, *command.split()], cwd=tmp_path, check=True)
