"""Starting a new process: importing, compiling from nothing, and loading compiled kernels."""

import subprocess
import sys

from .common import on_any_commit

_FIRST_FIT = """
import warnings, numpy, esl11bench
warnings.simplefilter("ignore")
model = esl11bench.BayesianNetClassifier(n_warmup=1, n_draws=8)
if "prior" in model.get_params():
    model.set_params(prior="classic")
model.fit(numpy.eye(4), [0, 1, 0, 1])
"""
_EMPTY_CACHE = """
import os, tempfile
cache = tempfile.TemporaryDirectory()
os.environ["ESL11BENCH_KERNEL_CACHE"] = cache.name
"""


def default_fit(estimator: str) -> str:
    """A script that fits that estimator to a small table, with each commit's own defaults, and predicts."""
    return f"""
import numpy, esl11bench
X = numpy.random.default_rng(0).normal(size=(200, 6))
y = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 5]
esl11bench.{estimator}(random_state=0).fit(X[:, :5], y > 0 if {"Classifier" in estimator} else y).predict(X[:, :5])
"""


class Startup:
    repeat = 3
    rounds = 1
    warmup_time = 0

    @on_any_commit
    def setup(self) -> None:
        from esl11bench import BayesianNetClassifier, cli  # noqa: F401

        subprocess.run([sys.executable, "-P", "-c", _FIRST_FIT], check=True)

    def timeraw_import_command_line(self) -> str:
        return "import esl11bench.cli.app"

    def timeraw_import_estimator(self) -> str:
        return "from esl11bench import BayesianNetClassifier"

    def timeraw_warm_start(self) -> str:
        return _FIRST_FIT

    def timeraw_cold_compilation(self) -> tuple[str, str]:
        return _FIRST_FIT, _EMPTY_CACHE

    def timeraw_cold_default_classifier(self) -> tuple[str, str]:
        return default_fit("BayesianNetClassifier"), _EMPTY_CACHE

    def timeraw_cold_default_regressor(self) -> tuple[str, str]:
        return default_fit("BayesianNetRegressor"), _EMPTY_CACHE
