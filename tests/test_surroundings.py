"""The command line in surroundings that are less than ideal, and the first minute on a new machine."""

import io
import os
import subprocess
import sys

import pytest
from rich.console import Console

from esl11bench.harness.execution.progress import RunProgress
from esl11bench.kernels.jit.progress import HEADLINE
from tests.kernels.test_first_use import NO_ACCOUNT, shown_on_a_terminal
from tests.project import COMMAND

EVERY_KERNEL = """
import importlib, pkgutil
from numba.core.dispatcher import Dispatcher
from esl11bench import kernels
from esl11bench.cli.compiling import compile_now

compile_now()
found = pkgutil.walk_packages(kernels.__path__, "esl11bench.kernels.")
modules = [importlib.import_module(module.name) for module in found]
entries = {item for module in modules for item in vars(module).values() if isinstance(item, Dispatcher)}
print(*(entry.__name__ for entry in entries if not entry.signatures))
"""
# A fit reaches these only as parts of other kernels. Tests and benchmarks call them alone.
INNER_KERNELS = {"fill_metric", "prior_and_kinetic_energy", "take_steps", "distance_growth"}


def into_a_closed_pipe(command, project):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        return subprocess.run(command, cwd=project.folder, env=project.environment, stdout=pipe, stderr=subprocess.PIPE)


def test_a_run_whose_reader_has_left_stores_its_cells_and_keeps_its_exit_code(project):
    for models, code in (["Centroids"], 0), (["Centroids", "Raises"], 1):
        done = into_a_closed_pipe([*COMMAND, *map(str, project.comparing(*models, folds=None))], project)
        assert (done.returncode, done.stderr) == (code, b"") and len(project.cell_files()) == len(models)


def test_help_into_a_closed_pipe_is_quiet(project):
    done = into_a_closed_pipe([*COMMAND, "--help"], project)
    assert (done.returncode, done.stderr) == (0, b"")


def test_without_fork_a_study_is_refused_in_words_but_its_results_are_read(project, monkeypatch):
    project.run(*project.comparing("Centroids"), report=False)
    monkeypatch.delattr(os, "fork")
    assert "WSL" in project.run(*project.comparing("Centroids", out="new"), code=2)
    assert not (project.folder / "new").exists()
    assert "0 to run" in project.run(*project.comparing("Centroids"), report=False)


def test_a_study_and_its_figures_need_no_home(project):
    unset = "HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR", "ESL11BENCH_DATA"
    environment = {name: value for name, value in project.environment.items() if name not in unset}
    project.write("site/sitecustomize.py", NO_ACCOUNT)  # so that the workers have no account either
    environment["PYTHONPATH"] = os.pathsep.join([str(project.folder / "site"), *sys.path[1:]])
    before = set(project.folder.iterdir())
    for arguments in project.comparing("Centroids", "Bare"), ("datasets", "list"):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)], cwd=project.folder, env=environment, capture_output=True
        )
        assert done.returncode == 0 and b"Traceback" not in done.stderr
    assert list((project.folder / "out/figures").iterdir())
    assert set(project.folder.iterdir()) - before == {project.folder / "out"}


def test_compile_leaves_no_kernel_for_a_later_fit():
    *told, left = subprocess.check_output([sys.executable, "-c", EVERY_KERNEL], text=True).splitlines()
    assert told[0].startswith("[1/") and "are compiled" in told[-1]
    assert set(left.split()) <= INNER_KERNELS


def test_compile_refuses_a_cache_that_cannot_be_written(project, monkeypatch):
    monkeypatch.setattr("esl11bench.kernels.jit.cache.ROOT", project.folder / "data.csv" / "cache")
    assert "ESL11BENCH_KERNEL_CACHE" in project.run("compile", code=2)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_run_tells_of_compiling_once_and_only_to_a_terminal(monkeypatch, is_terminal):
    screen = io.StringIO()
    monkeypatch.setattr(screen, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", screen)
    with RunProgress(Console(file=screen, width=200), n_cells=1) as progress:
        for text in "", "3 of at most 9 functions", "", "4 of at most 9 functions":
            progress.waiting(text)
    assert screen.getvalue().count(HEADLINE) == int(is_terminal)


@pytest.mark.long
def test_a_run_on_a_cold_cache_shows_a_terminal_how_far_its_worker_is(project):
    environment = project.environment | {"ESL11BENCH_KERNEL_CACHE": str(project.folder / "cache")}
    command = [*COMMAND, *map(str, project.comparing(folds=None)), "--methods", "bayesian-net", "--timeout", "30"]
    shown = shown_on_a_terminal(command, cwd=project.folder, env=environment | {"COLUMNS": "120"})
    assert shown.count(HEADLINE) == 1 and "functions compiled" in shown
