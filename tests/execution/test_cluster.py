"""A real scheduler and workers on loopback: in this process, and for the long tests in processes of their own."""

import json
import logging
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from sklearn.naive_bayes import GaussianNB

import esl11bench
from esl11bench.harness.execution import cluster as backend
from tests.project import PATIENCE, is_running, small_table, wait_until

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Its scheduler gives up on a task as soon as one worker is lost with it."""
    with dask.config.set({"distributed.scheduler.allowed-failures": 0, "distributed.worker.profile.enabled": False}):
        cluster = distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, processes=False, protocol="tcp", host="127.0.0.1",
            dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"), silence_logs=logging.CRITICAL,
        )  # fmt: skip
        with cluster, distributed.Client(cluster, set_as_default=False) as client:
            yield client


def on(client):
    return "--scheduler", client.scheduler.address


def test_faults_act_as_they_do_locally(project, client):
    models = "Segfaults", "Hangs", "Raises", "Centroids"
    project.run(*project.comparing(*models, folds=None), "--timeout", 3, *on(client), code=1, report=False)
    assert project.scores().status.tolist() == ["crashed", "timeout", "error", "ok"]
    assert not any(map(is_running, project.marked_processes()))
    assert project.take_marks().count("Segfaults") == 1  # Dask tried nothing twice


def test_cells_lost_with_a_worker_run_again_and_give_the_local_scores(project, client):
    project.write("waiting.py", WAITING)
    arguments = project.comparing("waiting:Waits", folds=4)
    scheduler = client.cluster.scheduler

    def lose_the_worker():
        wait_until(lambda: list(project.marks.iterdir()))
        [address] = scheduler.workers
        client.sync(scheduler.remove_worker, address, stimulus_id="lost", expected=False)
        (project.folder / "go").touch()
        client.cluster.scale(2)

    with ThreadPoolExecutor(1) as pool:
        losing = pool.submit(lose_the_worker)
        project.run(*arguments, *on(client), report=False)
    losing.result()
    assert len(project.take_marks()) > 4
    assert "0 to run" in project.run(*arguments, report=False)
    project.run(*project.comparing("waiting:Waits", folds=4, out="local"), report=False)
    assert project.outcomes() == project.outcomes("local")


WAITING = """
import importlib, os, time
Centroids = importlib.import_module("mod" + "els").Centroids  # which a worker has only if it is sent

class Waits(Centroids):
    def misbehave(self):
        while not os.path.exists("go"):
            time.sleep(0.02)
"""


def test_a_client_from_python_is_sent_the_data_once(client, monkeypatch):
    sizes, submit = [], client.submit

    def measured(function, *arguments, **options):
        sizes.append(sum(len(argument) for argument in arguments if isinstance(argument, bytes)))
        return submit(function, *arguments, **options)

    monkeypatch.setattr(client, "submit", measured)
    wide = small_table(200)[["a", "b"] * 50].to_numpy()
    results = esl11bench.compare(wide, small_table(200).y, estimators=GaussianNB, methods=[], folds=2, client=client)
    assert set(results.scores.status) == {"ok"} and sum(size > wide.nbytes / 10 for size in sizes) == 1


def test_a_worker_without_a_methods_library_is_refused(project, client, monkeypatch):
    open_backend = backend.ClusterBackend.__init__

    def with_another_xgboost(self, *arguments):
        open_backend(self, *arguments)
        versions = self._run.versions
        self._run = replace(self._run, versions=versions | {name: "0.1" for name in versions if "xgboost" in name})

    monkeypatch.setattr(backend.ClusterBackend, "__init__", with_another_xgboost)
    output = project.run(*project.comparing(), "--methods", "boosted-trees", *on(client), code=2)
    assert "has xgboost" in output and "this machine has version 0.1" in output


def test_an_unreachable_scheduler(project, monkeypatch):
    monkeypatch.setattr(backend, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "Cannot reach" in project.run(*project.comparing("Centroids"), "--scheduler", address, code=2)


class Cluster:
    """In a folder without the user's files."""

    def __init__(self, project):
        self.folder, self.environment, self.processes = project.folder / "elsewhere", project.environment, []
        self.folder.mkdir()
        card = self.folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", card)
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        self.address = json.loads(card.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def _start(self, kind, *arguments, **variables):
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *arguments, *local]
        self.processes.append(
            subprocess.Popen(command, cwd=self.folder, env=self.environment | variables, stderr=subprocess.DEVNULL)
        )
        return self.processes[-1]

    def add_workers(self, count, **variables):
        before = len(self.client.nthreads())
        workers = [
            self._start("worker", self.address, "--nthreads", "1", "--no-nanny", **variables) for _ in range(count)
        ]
        self.client.wait_for_workers(before + count, timeout=PATIENCE)
        return workers


@pytest.fixture
def cluster(project):
    cluster = Cluster(project)
    yield cluster
    cluster.client.close()
    for process in cluster.processes:
        process.kill()
        process.wait()


@pytest.mark.long
def test_a_killed_worker_and_an_interrupt_leave_no_process(project, cluster):
    doomed, _ = cluster.add_workers(2)
    project.run(*project.comparing("slow", out="local", folds=10), "--repeats", 4, report=False)
    run = project.start(*project.comparing("slow", folds=10), "--repeats", 4, "--scheduler", cluster.address)
    wait_until(lambda: len(project.cell_files()) >= 6)
    doomed.kill()
    assert len(project.cell_files()) < 40
    output = run.communicate(timeout=PATIENCE)[0]
    assert run.returncode == 0, output
    assert project.outcomes() == project.outcomes("local")

    run = project.start(*project.comparing("Hangs", out="stopped"), "--scheduler", cluster.address)
    wait_until(lambda: list(project.marks.glob("child*")))
    run.send_signal(signal.SIGINT)
    assert run.wait(PATIENCE) == 130 and not project.cell_files("stopped")
    wait_until(lambda: not any(map(is_running, project.marked_processes())))


@pytest.mark.long
def test_a_worker_with_another_version_is_refused(project, cluster):
    other = shutil.copytree(Path(esl11bench.__file__).parent, cluster.folder / "old" / "esl11bench") / "__init__.py"
    other.write_text(other.read_text().replace(esl11bench.__version__, "0.0.1"))
    cluster.add_workers(1, PYTHONPATH=str(cluster.folder / "old"))
    output = project.run(*project.comparing("Centroids"), "--scheduler", cluster.address, code=2)
    assert "has esl11bench 0.0.1" in output
