"""In a worker: one cell, after which the worker ends."""

import pickle
import signal
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.evaluation.cell import perform
from esl11bench.harness.execution.machine import forget_peak, machine, peak_mb
from esl11bench.harness.execution.processes import serving
from esl11bench.harness.execution.usage.reads import note_named_file, watching_missing_files
from esl11bench.harness.results.records import Cell, Selection
from esl11bench.harness.study.building import Method, build, parameters
from esl11bench.harness.study.task import Task

_MOST_WARNINGS = 5
_LONGEST_WARNING = 500
_LONGEST_TIMER = 1e8


def warm_up() -> None:
    """Do once, in a template, what would otherwise be timed in every cell's first fit."""
    import sklearn.ensemble  # noqa: F401
    from sklearn.tree import DecisionTreeClassifier

    machine()
    for X in np.eye(2), pd.DataFrame(np.eye(2), columns=["a", "b"]):
        DecisionTreeClassifier().fit(X, [0, 1]).predict_proba(X)


def finish_imports(method: Method) -> None:
    """Make the estimator once, since a factory may import more than its module does."""
    with watching_missing_files():
        estimator = build(method, method.spec.first_choices())
    for value in parameters(estimator).values():
        note_named_file(value)  # compiled code may read it unseen


@dataclass(frozen=True)
class Pickled:
    """A data set that is pickled once for many cells, and arrives as itself."""

    content: bytes

    def __reduce__(self) -> tuple[object, ...]:
        return pickle.loads, (self.content,)


def attempt(task: Task, data: Dataset, cpu_timeout: float | None) -> Cell | Selection:
    with suppress(OSError):  # when memory runs out, the system should end this process and no other
        Path("/proc/self/oom_score_adj").write_text("1000")
    forget_peak()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        warnings.filterwarnings("ignore", "'n_jobs' has no effect")  # it was we who set it
        finish_imports(task.method)
        serving.notify(serving.Notice.STARTED)
        if cpu_timeout:
            signal.setitimer(signal.ITIMER_PROF, min(cpu_timeout, _LONGEST_TIMER))
        record = perform(task, data)
        signal.setitimer(signal.ITIMER_PROF, 0)
    messages = dict.fromkeys(f"{item.category.__name__}: {item.message}"[:_LONGEST_WARNING] for item in caught)
    record.warnings = list(messages)[:_MOST_WARNINGS]
    record.machine = machine()
    record.peak_mb = peak_mb()
    return record
