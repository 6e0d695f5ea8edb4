"""In a worker: the steps that make it ready for a cell, and the cell itself.

Each step imports what it needs, so that the coordinator can name the steps without importing any method.
"""

import gc
import importlib
import os
import pickle
import random
import signal
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.execution import worker
from esl11bench.harness.execution.machine import forget_peak, machine, peak_mb
from esl11bench.harness.execution.watching import Kind, watcher
from esl11bench.harness.results.records import Cell, Selection
from esl11bench.harness.study.building import Method, addresses, build, parameters
from esl11bench.harness.study.shipping import Locator, SourceFile
from esl11bench.harness.study.task import Task
from esl11bench.kernels.jit.progress import compile_progress

_MOST_WARNINGS = 5
_LONGEST_WARNING = 500
_LONGEST_TIMER = 1e8


@dataclass(frozen=True)
class Setup:
    """What every worker of one run shares."""

    threads: int
    timeout: float | None = None
    cpu_timeout: float | None = None
    folders: tuple[str, ...] = ()  # the user's own, searched for modules first
    sources: dict[str, SourceFile] = field(default_factory=dict)


@dataclass(frozen=True)
class Imports:
    """What a worker must import for a method: modules, and perhaps a pickled object."""

    modules: tuple[str, ...]
    pickled: bytes | None = None

    @classmethod
    def named(cls, *names: str, pickled: bytes | None = None) -> Self:
        """The modules of those names that have the form `module:name`."""
        modules = (name.partition(":")[0] for name in names if ":" in name)
        return cls(tuple(dict.fromkeys(filter(None, modules))), pickled)

    @classmethod
    def of(cls, method: Method, *others: str) -> Self:
        spec = method.spec
        made = addresses([spec.params, spec.before, spec.search, spec.while_tuning])
        return cls.named(spec.estimator or "", *made, *others, pickled=method.pickled)


def import_libraries() -> None:
    """Do once what would otherwise be timed in every cell's first fit."""
    for module in "sklearn.ensemble", "esl11bench.harness.evaluation.cell":
        importlib.import_module(module)
    from sklearn.tree import DecisionTreeClassifier

    for X in np.eye(2), pd.DataFrame(np.eye(2), columns=["a", "b"]):
        DecisionTreeClassifier().fit(X, [0, 1]).predict_proba(X)
    machine()
    compile_progress.show = partial(worker.write_journal, Kind.KERNELS, "")
    watcher.watch_imports()
    gc.freeze()  # or the first collection would search all that has been imported
    gc.enable()


def load_kernels() -> None:
    """Load the kernels that most nets use. A cell loads any other itself, and leaves that out of its times."""
    from esl11bench.harness.compiling import COMMON_FITS, compile_kernels

    compile_kernels(COMMON_FITS, may_fork=worker.can_fork())


def import_method(imports: Imports, setup: Setup, search_path: Sequence[str], environment: Mapping[str, str]) -> None:
    """Import a method's modules. This is the first step that runs anything of a user's."""
    os.environ.clear()  # the template may have been started for an earlier run
    os.environ.update(environment)
    sys.path[:] = dict.fromkeys([*search_path, *sys.path])
    importlib.invalidate_caches()
    named = (*imports.modules, "__main__") if imports.pickled else imports.modules
    watcher.watch_method(Locator(setup.folders, {}), setup.sources, named)
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    n_modules = len(sys.modules)
    with watcher.tracing_paths():
        for module in imports.modules:
            importlib.import_module(module)
        if imports.pickled:
            pickle.loads(imports.pickled)
    if len(sys.modules) > n_modules:  # each library may bring a pool of its own
        threadpool_limits(setup.threads)


def finish_imports(method: Method) -> None:
    """Make the estimator once, since a factory may import more than its module does."""
    with watcher.tracing_paths():
        estimator = build(method, method.spec.first_choices())
    watcher.note_words(parameters(estimator).values())


def run_task(task: Task, data: Dataset, cpu_timeout: float | None) -> Cell | Selection:
    """Run one cell or selection, after which the worker is ended."""
    from esl11bench.harness.evaluation.cell import perform

    with suppress(OSError):  # when memory runs out, the system should end this process and no other
        Path("/proc/self/oom_score_adj").write_text("1000")
    forget_peak()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        warnings.filterwarnings("ignore", "'n_jobs' has no effect")  # it was we who set it
        finish_imports(task.method)
        watcher.note(Kind.STARTED, "", str(time.monotonic()))
        if cpu_timeout:
            signal.setitimer(signal.ITIMER_PROF, min(cpu_timeout, _LONGEST_TIMER))
        record = perform(task, data)
        signal.setitimer(signal.ITIMER_PROF, 0)
    messages = dict.fromkeys(f"{item.category.__name__}: {item.message}"[:_LONGEST_WARNING] for item in caught)
    record.warnings = list(messages)[:_MOST_WARNINGS]
    record.machine = machine()
    record.peak_mb = peak_mb()
    return record
