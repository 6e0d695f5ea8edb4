"""Whatever goes wrong, in real processes, costs as little as it can."""

import os
import random
import resource
import signal
import sys
import time
from contextlib import suppress

import pytest

from esl11bench import load_results
from esl11bench.harness import running
from esl11bench.harness.execution.running import RunOptions
from esl11bench.harness.results.records import Cell
from tests.project import PATIENCE, descendants, is_running, wait_until

FAULTS = {
    "Raises": ("error", "planted fault"),
    "Exits": ("crashed", "SystemExit"),
    "Vanishes": ("crashed", "code 3"),
    "Segfaults": ("crashed", "Segmentation fault"),
    "Killed": ("crashed", "memory runs out"),
    "Hoards": ("error", "MemoryError"),
    "Hangs": ("timeout", "timeout of 3 s"),
    "GivesNan": ("error", "not probabilities"),
}
PARENTS = """
import multiprocessing, os, signal, subprocess, sys, time
from models import Centroids, leave_mark

class ChildExits(Centroids):
    def misbehave(self):
        if (pid := os.fork()) == 0:
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7

class ChildRaises(Centroids):
    def misbehave(self):
        if (pid := os.fork()) == 0:
            raise RuntimeError
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1

class ChildReturns(Centroids):
    def misbehave(self):
        if pid := os.fork():
            os.waitpid(pid, 0)

class HasPool(Centroids):
    def misbehave(self):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map(abs, [-1]) == [1]

class LeavesDaemon(Centroids):
    def misbehave(self):
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                leave_mark("daemon")
                os.write(writing, b"!")
                time.sleep(600)
            os._exit(0)
        os.read(reading, 1)

class LeavesDaemonAndDies(LeavesDaemon):
    def misbehave(self):
        super().misbehave()
        os._exit(1)

class LeavesDaemonAndHangs(LeavesDaemon):
    def misbehave(self):
        super().misbehave()
        time.sleep(600)

class KillsTemplate(Centroids):
    def misbehave(self):
        os.kill(os.getppid(), signal.SIGKILL)

class LeavesGroup(Centroids):
    def misbehave(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.kill(0, signal.SIGTERM)
        if sys.platform == "linux":
            os.setsid()

class Spins(Centroids):
    def misbehave(self):
        while True:
            pass
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")


def test_each_fault_costs_only_its_own_cell(project):
    arguments = project.comparing(*FAULTS, "Chatters", "Centroids", folds=None)
    output = project.run(*arguments, "--jobs", 2, "--timeout", 3, code=1, report=False)
    results = load_results(project.folder / "out")
    scores, ranks = results.scores.set_index("method"), results.ranks.set_index("method")
    for method, (status, cause) in FAULTS.items():
        assert scores.status[method] == status and cause in scores.message[method]
        assert f"{method} *" in output
    assert all("misbehave" in scores.traceback[method] for method in ("Raises", "Segfaults", "Hangs"))
    assert scores.status["Chatters"] == scores.status["Centroids"] == "ok"
    assert set(ranks.mean_rank[list(FAULTS)]) == {6.5} and set(ranks.failed_sets[list(FAULTS)]) == {1}
    wait_until(lambda: not any(map(is_running, project.marked_processes())))


def test_an_estimators_forked_child_ends_as_it_would_in_a_script(project):
    project.write("parents.py", PARENTS)
    names = "ChildExits", "ChildRaises", "ChildReturns", "HasPool", "LeavesGroup", "KillsTemplate"
    project.run(*project.comparing(*(f"parents:{name}" for name in names)), "--jobs", 1, report=False)
    assert project.take_marks() == sorted(names * 2)


@linux_only
def test_a_process_that_leaves_the_group_ends_with_its_cell(project):
    project.write("parents.py", PARENTS)
    names = [f"parents:LeavesDaemon{ending}" for ending in ("", "AndDies", "AndHangs")]
    project.run(*project.comparing(*names, folds=None), "--jobs", 3, "--timeout", 3, code=1, report=False)
    assert project.scores().status.tolist() == ["ok", "crashed", "timeout"]
    assert not any(map(is_running, project.marked_processes()))
    assert project.take_marks().count("daemon") == 3


def test_a_limit_on_processor_time_spares_a_cell_that_waits(project, monkeypatch):
    project.write("parents.py", PARENTS + "\nwaits = Centroids(pause=0.5)")
    runner = running.Runner
    monkeypatch.setattr(
        running, "Runner", lambda _, *rest, **named: runner(RunOptions(cpu_timeout=0.3), *rest, **named)
    )
    output = project.run(*project.comparing("parents:Spins", "parents:waits", folds=None), code=1, report=False)
    assert project.scores().status.tolist() == ["timeout", "ok"] and "0.3 s of processor time" in output


def test_failed_cells_run_again_only_when_asked(project):
    arguments = project.comparing("Raises", "Centroids")
    project.run(*arguments, code=1, report=False)
    project.take_marks()
    (project.folder / "mended").touch()
    assert "--retry-failed" in project.run(*arguments, code=1, report=False) and not project.take_marks()
    project.run(*arguments, "--retry-failed", report=False)
    assert project.take_marks() == ["Raises"] * 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); ctypes.string_at(0)", "signal 11"),
        ("import os; os._exit(0)", "exited with code 0"),
        ("raise SystemExit(0)", "SystemExit"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("from sklearn import nothing", "ImportError"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_module_that_fails_as_it_is_imported_is_named_before_anything_is_written(project, line, cause):
    project.write("broken.py", line)
    for options in (), ("--dry-run",):
        output = project.run(*project.comparing("broken:Model"), *options, code=2)
        assert "broken:Model" in output and cause in output
    assert not (project.folder / "out").exists() and "broken" not in sys.modules


def test_a_library_that_cannot_load_fails_only_its_methods_and_is_tried_again(project, monkeypatch):
    project.write("site-packages/xgboost/__init__.py", "raise OSError('libomp.dylib was not found')")
    project.write("mine.py", "import xgboost\nfrom models import Centroids as Mine")
    arguments = *project.comparing("mine:Mine", "Centroids", folds=None), "--set", "tuning.candidates=1"
    with monkeypatch.context() as broken:
        broken.syspath_prepend(project.folder / "site-packages")
        broken.delitem(sys.modules, "xgboost", raising=False)
        assert "libomp" in project.run(*arguments, "--methods", "boosted-trees", code=1, report=False)
    statuses = project.scores().set_index("method").status.to_dict()
    assert statuses == {"boosted-trees": "error", "Mine": "error", "Centroids": "ok"}
    assert "1 of Mine: it could not be started before" in project.run(*arguments, report=False)


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_ended_run_leaves_no_process_and_nothing_half_trained(project, sent, code):
    run = project.start(*project.comparing("Centroids", "Hangs", "SwallowsInterrupts"), "--jobs", 2)
    wait_until(lambda: len(list(project.marks.glob("[cS]*"))) == 2 and project.cell_files())
    family = descendants(run.pid)
    assert len(family) >= 3
    assert "Another run is using" in project.run(*project.comparing("Centroids"), code=2)
    run.send_signal(sent)
    assert "Traceback" not in run.communicate(timeout=PATIENCE)[0] and run.returncode == code
    wait_until(lambda: not any(map(is_running, family)))
    assert project.scores().method.tolist() == ["Centroids"]
    assert "1 already stored, 1 to run" in project.run(*project.comparing("Centroids"), report=False)
    project.run(*project.comparing("Centroids", out="unbroken"), report=False)
    assert project.outcomes() == project.outcomes("unbroken")


@pytest.mark.long
def test_kills_at_random_moments_lose_no_finished_cell(project):
    def arguments(out):
        return *project.comparing("slow", out=out, folds=5), "--repeats", 40

    project.run(*arguments("unbroken"), "--jobs", 2, report=False)
    rng, kept = random.Random(0), {}
    for kill in range(20):
        run = project.start(*arguments("out"), "--jobs", 1 + kill % 2)
        if kill % 3 != 1:  # else during start-up
            wait_until(lambda run=run, kept=kept: len(project.cell_files()) > len(kept) or run.poll() is not None)
        time.sleep(rng.uniform(0, 0.5 if kill % 3 != 1 else 3))
        for pid in descendants(run.pid) if kill % 2 else ():  # the workers first, every other time
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        run.kill()
        run.wait()
        now = {path: path.stat().st_mtime_ns for path in project.cell_files()}
        assert kept.items() <= now.items() and all(Cell.read(path).is_ok for path in now)
        kept = now
    assert f"{len(kept)} already stored" in project.run(*arguments("out"), report=False)
    assert project.outcomes() == project.outcomes("unbroken")


def test_a_full_disk_and_damaged_files_are_mended_by_the_same_command(project, monkeypatch):
    arguments = project.comparing("Centroids", folds=4)
    write_bytes, limits = type(project.folder).write_bytes, resource.getrlimit(resource.RLIMIT_FSIZE)

    def write_only_small_files(path, content):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1200, limits[1]))
        try:
            write_bytes(path, content)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as full:
        full.setattr(type(project.folder), "write_bytes", write_only_small_files)
        assert "Cannot write" in project.run(*arguments, code=2)
    project.run(*arguments, report=False)
    expected, (emptied, cut, flipped, _) = project.outcomes(), project.cell_files()
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-40])
    flipped.write_bytes(flipped.read_bytes()[:100] + b"\xff\0" + flipped.read_bytes()[102:])
    assert "unfinished: 3 cells" in " ".join(project.run("report", "out").split())
    (project.folder / "out/study.json").write_text('{"prod')
    project.take_marks()
    assert "damaged" in project.run(*arguments, report=False)
    assert len(project.take_marks()) == 3 and project.outcomes() == expected


@pytest.mark.parametrize("name", ["scores.csv", "study.json"])
def test_someone_elses_folder_is_left_alone(project, name):
    project.write(f"out/{name}", "{}")
    assert "holds other files" in project.run(*project.comparing("Centroids"), code=2)
    assert "not a results folder" in project.run("report", "out", code=2)
    assert [(path.name, path.read_text()) for path in (project.folder / "out").iterdir()] == [(name, "{}")]
