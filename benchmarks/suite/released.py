"""Letting today's benchmarks measure earlier releases, whose inner modules had other names and calls."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

# Today's name, and the release's.
_NAMES_IN_970B5DD = {
    "bayes.mcmc.adaptation": "fitting.adaptation",
    "kernels.hmc.leapfrog": "kernels.leapfrog",
    "kernels.net.tables": "kernels.tables",
    "training.descent": "fitting.descent",
    "training.objective": "fitting.objective",
    "training.scaling": "fitting.scaling",
}
_NAMES_IN_7007BD7 = {"bayes.mcmc.adaptation": "sampling.adaptation"}
_NOW_IN_HARNESS = "data.nips", "data.tables.options", "data.tables.table", "study.building", "study.spec"


class _Renamed(ModuleType):
    """Stands for a module under its older name, which is imported on first use."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(self.__name__), name)


def _package() -> Path:
    return Path(import_module("esl11bench").__file__).parent


def is_first_release() -> bool:
    """Whether the package under test is laid out as commit 970b5dd was."""
    return (_package() / "fitting" / "chain.py").exists()


def give_modules_todays_names() -> None:
    if (_package() / "harness").exists():
        return
    names = {f"harness.{name}": name for name in _NOW_IN_HARNESS}
    names |= _NAMES_IN_970B5DD if is_first_release() else _NAMES_IN_7007BD7
    for today, released in names.items():
        module = _Renamed(f"esl11bench.{released}")
        module.__file__ = str(_package() / "__init__.py")
        sys.modules[f"esl11bench.{today}"] = module


def metric_arguments(steps: np.ndarray, precisions: np.ndarray) -> tuple[object, ...]:
    """What `leapfrog` takes between the particle and the number of steps. The releases also took the loss's scale."""
    if is_first_release():
        return steps, precisions, 1.0
    from esl11bench.kernels.hmc.leapfrog import diagonal_metric

    metric = diagonal_metric(steps, precisions)
    return (metric,) if (_package() / "harness").exists() else (metric, 1.0)
