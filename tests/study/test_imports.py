"""A command that fits nothing does not pay for importing scikit-learn."""

import subprocess
import sys


def test_a_study_of_shipped_scores_imports_no_scikit_learn(tmp_path):
    script = """
import sys, esl11bench
results = esl11bench.run_study("tabular", data_dir=".", verbose=False)
assert len(results.ranks) > 1 and "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
