"""In a worker: the steps that make it ready for a cell. Nothing heavy is imported until imports are watched."""

import gc
import importlib
import os
import pickle
import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from esl11bench.harness.execution.processes.serving import can_fork
from esl11bench.harness.execution.usage.imports import watcher
from esl11bench.harness.execution.usage.reads import watch_reads, watching_missing_files
from esl11bench.harness.study.shipping import Locator, SourceFile


@dataclass(frozen=True)
class Surroundings:
    """Those of the run, which need not be those in which its templates were started."""

    folder: str
    own_folders: Sequence[str]
    search_path: Sequence[str]
    environment: Mapping[str, str]
    sources: Mapping[str, SourceFile]
    threads: int


def import_libraries(folder: str) -> None:
    os.chdir(folder)
    watcher.install()
    gc.disable()  # importing makes many objects and little garbage
    from esl11bench.harness.execution.performing import warm_up

    warm_up()
    gc.freeze()  # or a collection in each fork would copy every page
    gc.enable()


def import_kernels(folder: str) -> None:
    os.chdir(folder)
    importlib.import_module("esl11bench.harness.execution.rehearsal")


def load_kernels(folder: str) -> None:
    os.chdir(folder)
    from esl11bench.harness.execution.rehearsal import rehearse

    rehearse(may_fork=can_fork())
    gc.freeze()


def import_method(surroundings: Surroundings, modules: Sequence[str], pickled: bytes | None) -> None:
    """The first step that runs anything of a user's."""
    import numpy as np
    from threadpoolctl import threadpool_limits

    os.chdir(surroundings.folder)
    os.environ.clear()
    os.environ.update(surroundings.environment)
    sys.path[:] = dict.fromkeys([*surroundings.search_path, *sys.path])
    importlib.invalidate_caches()
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002

    watcher.follow_method(Locator(surroundings.own_folders, {}), surroundings.sources, modules)
    watch_reads()
    n_modules = len(sys.modules)
    with watching_missing_files():
        for module in modules:
            importlib.import_module(module)
        if pickled:
            pickle.loads(pickled)
    if len(sys.modules) > n_modules:  # each library may bring a pool of its own
        threadpool_limits(surroundings.threads)
    gc.freeze()
