"""A user's folder, with a table and a file of estimators, and the command line run in it."""

import io
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from esl11bench import load_results
from esl11bench.cli import main

COMMAND = [sys.executable, "-P", "-m", "esl11bench"]
PATIENCE = 120  # seconds after which something is taken to have hung


def small_table(n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    columns = {"a": y + rng.normal(size=n_rows), "b": rng.normal(size=n_rows), "y": np.array(["no", "yes"])[y]}
    return pd.DataFrame(columns).round(2)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def _parents():
    """Of every living process, by its id."""
    if sys.platform == "linux":
        rows = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            try:
                state, parent = path.read_bytes().rpartition(b")")[2].split()[:2]
            except (OSError, ValueError):
                continue
            rows.append((path.parent.name, parent, state))
    else:
        rows = map(bytes.split, subprocess.check_output(["ps", "-Ao", "pid=,ppid=,stat="]).splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith(b"Z")}


def is_running(pid):
    return pid in _parents()


def descendants(pid):
    parents, family = _parents(), [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


class Project:
    def __init__(self, folder):
        self.folder, self.marks, self.started = folder, folder / "marks", []
        self.marks.mkdir()
        shutil.copy(Path(__file__).parent / "models.py", folder)
        small_table().to_csv(folder / "data.csv", index=False)
        self.environment = os.environ | {"MARKS": str(self.marks)}

    def start(self, *arguments, **options):
        """The command in a process of its own, which costs some seconds."""
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], cwd=self.folder, env=self.environment,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options,
        )  # fmt: skip
        self.started.append(process)
        return process

    def run(self, *arguments, code=0, report=True):
        """The command in this process, whose workers' templates serve every test. Returns what it printed.

        Without `report`, the tables and figures, which take most of the time, are not written.
        """
        output = io.StringIO()
        with ExitStack() as stack:
            for context in self.inside(), redirect_stdout(output), redirect_stderr(output):
                stack.enter_context(context)
            stack.enter_context(patch("sys.argv", ["esl11bench", *map(str, arguments)]))
            if not report:
                stack.enter_context(patch("esl11bench.harness.report.build.write_report"))
            try:
                main()
                found = 0
            except SystemExit as ending:
                found = ending.code or 0
        assert found == code and "Traceback" not in output.getvalue(), output.getvalue()
        return output.getvalue()

    def inside(self):
        """A context with the project's folder and environment."""
        stack = ExitStack()
        stack.enter_context(chdir(self.folder))
        stack.enter_context(patch.dict(os.environ, self.environment, clear=True))
        return stack

    @staticmethod
    def comparing(*models, out="out", folds=2):
        """With `folds=None`, each model has one cell."""
        estimators = [
            word for model in models for word in ("--estimator", model if ":" in model else f"models:{model}")
        ]
        protocol = ("--holdout", 0.3) if folds is None else ("--folds", folds)
        return "compare", "data.csv", "--methods", "none", *protocol, "--out", out, *estimators

    def scores(self, out="out"):
        return load_results(self.folder / out).scores

    def outcomes(self, out="out"):
        """The scores, without what may vary between runs."""
        columns = ["method", "split", "status", "error", "log_loss"]
        return self.scores(out)[columns].sort_values(columns[:2]).to_numpy().tolist()

    def take_marks(self):
        """The estimators fitted since the last call."""
        marks = list(self.marks.iterdir())
        for mark in marks:
            mark.unlink()
        return sorted(mark.name.partition("-")[0] for mark in marks)

    def marked_processes(self):
        return [int(text) for mark in self.marks.iterdir() if (text := mark.read_text())]

    def cell_files(self, out="out"):
        return sorted((self.folder / out / "cells").glob("*.npz"))

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new, 1))

    def close(self):
        for process in self.started:
            process.kill()
            process.communicate()
