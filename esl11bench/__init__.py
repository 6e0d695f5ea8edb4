"""Fast Bayesian neural nets, and a harness that ranks them against trees and ensembles."""

from importlib import import_module
from typing import Any

from esl11bench.migrations.modules import find_old_modules

__version__ = "0.2.0"

# Imported on first use, so that `--help` and `report` start without Numba.
_HOMES = {
    "ARDSelector": "estimators.ard",
    "BaggedNetClassifier": "estimators.bagging",
    "BayesianNetClassifier": "estimators.bayesian",
    "BayesianNetRegressor": "estimators.bayesian",
    "BoostedNetClassifier": "estimators.boosting",
    "Deskewer": "estimators.deskew",
    "DiffusionTreeClassifier": "estimators.diffusion",
    "Distortion": "training.distortion",
    "GroupPrior": "bayes.priors",
    "InputError": "errors",
    "NetPrior": "bayes.priors",
    "NeuralNetClassifier": "estimators.neural",
    "NeuralNetRegressor": "estimators.neural",
    "PrincipalComponents": "estimators.components",
    "ProjectionPursuitRegressor": "estimators.pursuit",
    "StackedClassifier": "estimators.stacked",
    "StackedRegressor": "estimators.stacked",
    "UnivariateScreen": "estimators.screen",
    "add_probes": "harness.data.probes",
    "compare": "harness.comparing",
    "diff": "harness.report.api",
    "history": "harness.report.api",
    "load_dataset": "harness.data.load",
    "load_results": "harness.results.stored",
    "make_report": "harness.report.api",
    "run_study": "harness.studies",
}
__all__ = list(_HOMES)

find_old_modules()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
