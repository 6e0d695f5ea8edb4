"""A cell sees nothing of any other, has one thread, and costs no more than a fork."""

import os
import sys
import time
from dataclasses import replace

import cloudpickle
import pytest
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline

from esl11bench.harness.execution import worker
from esl11bench.harness.execution.process import Died, Process
from esl11bench.harness.study.building import Method, build
from esl11bench.harness.study.spec import MethodSpec
from tests.project import is_running, wait_until

MEDDLERS = """
import os, random, warnings
import numpy as np, sklearn
from sklearn.preprocessing import StandardScaler
import models

FITS = []

class Meddles(models.Centroids):
    def misbehave(self):
        sklearn.set_config(transform_output="pandas")
        StandardScaler.transform = lambda self, X, copy=None: X * 0
        np.seterr(all="raise")
        warnings.simplefilter("error")
        os.environ["MEDDLED"] = "yes"
        os.chdir("/")

class Innocent(models.Centroids):
    def misbehave(self):
        FITS.append(self)
        assert len(FITS) == 1 and "MEDDLED" not in os.environ and os.path.exists("data.csv")
        assert np.geterr()["under"] == "ignore" and sklearn.get_config()["transform_output"] == "default"
        assert StandardScaler().fit([[0], [2]]).transform([[2]]) == 1
"""
AT_IMPORT = "import sklearn\nfrom models import Centroids as Early\nsklearn.set_config(transform_output='pandas')"
COUNTED = """
import models
models.leave_mark("import")
{line}

class Counted(models.Centroids):
    def misbehave(self):
        {check}
"""


def test_no_cell_sees_what_another_did(project):
    project.write("meddlers.py", MEDDLERS)
    project.write("early.py", AT_IMPORT)
    methods = "early:Early", "meddlers:Meddles", "meddlers:Innocent"
    project.run(*project.comparing(*methods), "--jobs", 1, report=False)
    project.run(*project.comparing("meddlers:Innocent", out="alone"), "--jobs", 2, report=False)
    assert [row for row in project.outcomes() if row[0] == "Innocent"] == project.outcomes("alone")
    assert not {"early", "meddlers", "models"} & set(sys.modules)


@pytest.mark.skipif(not worker.HAS_PROC, reason="elsewhere every cell imports for itself")
@pytest.mark.parametrize(
    ("line", "check", "n_imports"),
    [
        ("", "pass", 1),
        ("file = open('data.csv')", "assert file.read()", 4),
        (
            "import concurrent.futures as futures; pool = futures.ThreadPoolExecutor(1); pool.submit(int).result()",
            "pool.submit(int).result(timeout=60)",
            4,
        ),
        ("import subprocess; server = subprocess.Popen(['sleep', '600'])", "assert server.poll() is None", 4),
    ],
    ids=["nothing", "a file", "a thread", "a child"],
)
def test_a_module_is_imported_once_unless_it_holds_what_a_fork_cannot_copy(project, line, check, n_imports):
    project.write("counted.py", COUNTED.format(line=line, check=check))
    project.run(*project.comparing("counted:Counted", folds=3), "--jobs", 2, report=False)
    assert project.take_marks().count("import") == n_imports


@pytest.mark.long
def test_scores_are_the_same_where_no_template_can_be_forked(project, monkeypatch):
    arguments = "--methods", "bayesian-net", "--jobs", 2
    project.run(*project.comparing("Centroids"), *arguments, report=False)
    project.environment["PYTHONNOUSERSITE"] = "1"  # any new variable of the interpreter's calls for new templates
    monkeypatch.setattr(Process, "can_fork", lambda process: not isinstance(process._parent, Process))
    project.run(*project.comparing("Centroids", out="unforked"), *arguments, report=False)
    assert project.outcomes() == project.outcomes("unforked")


def test_a_template_ends_once_it_is_idle_and_has_no_forks():
    first = Process(os.environ)
    template = Process(first)
    pid = template.call(os.getpid)
    fork = Process(template)
    template.call(setattr, worker, "_IDLE_SECONDS", 0.05)
    fork.call(time.sleep, 0.3)
    assert is_running(pid)
    fork.close()
    wait_until(lambda: not is_running(pid))
    with pytest.raises(Died):
        Process(template)
    first.close()


def test_every_pool_has_one_thread(project):
    project.environment |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "2")
    project.write(
        "apple.py", COUNTED.format(line="import os", check="assert os.getenv('VECLIB_MAXIMUM_THREADS') == '1'")
    )
    project.run(*project.comparing("CountsThreads", "apple:Counted", folds=None), report=False)


class Plain:
    n_jobs = random_state = 0

    def __init__(self):
        self.n_jobs = self.random_state = None

    def fit(self, X, y): ...


def built(estimator, threads=1, **params):
    method = Method("any", MethodSpec(params=params), "any")
    return build(replace(method, pickled=cloudpickle.dumps(estimator)), {}, 5, threads)


@pytest.mark.parametrize("n_jobs", [None, -1, 4])
@pytest.mark.parametrize("threads", [1, 2])
def test_n_jobs_is_set_at_every_depth(n_jobs, threads):
    estimator = make_pipeline(BaggingClassifier(RandomForestClassifier(n_jobs=n_jobs), n_jobs=n_jobs))
    counts = [value for key, value in built(estimator, threads).get_params().items() if key.endswith("n_jobs")]
    assert counts == [threads, threads]


def test_an_object_without_get_params_is_seeded_and_given_one_thread():
    assert vars(built(Plain())) == {"n_jobs": 1, "random_state": 5}


def test_catboost_lists_no_default_yet_gets_one_thread():
    catboost = pytest.importorskip("catboost")
    assert built(catboost.CatBoostClassifier(), depth=3).get_params() == {"depth": 3, "thread_count": 1}
    assert built(make_pipeline(catboost.CatBoostClassifier()))[-1].get_params() == {"thread_count": 1}


PRELOADED = """
import importlib, pkgutil, sys
from numba.core.dispatcher import Dispatcher
from esl11bench import BayesianNetClassifier, kernels
import models

class Preloaded(models.Centroids):
    def fit(self, X, y):
        before = set(sys.modules)
        BayesianNetClassifier(2, n_warmup=20, n_draws=8).fit(X, y).predict_proba(X)
        assert set(sys.modules) == before, set(sys.modules) - before
        found = pkgutil.walk_packages(kernels.__path__, "esl11bench.kernels.")
        names = [module.name for module in found if module.name.split(".")[2] not in ("digits", "diffusion")]
        modules = [importlib.import_module(name) for name in names]
        entries = {item for module in modules for item in vars(module).values() if isinstance(item, Dispatcher)}
        # A fit reaches these only as parts of `iterate`. Tests and benchmarks call them alone.
        inner = {"fill_metric", "prior_and_kinetic_energy", "take_steps", "distance_growth"}
        entries = {entry for entry in entries if entry.__name__ not in inner}
        assert entries and not (cold := [entry.__name__ for entry in entries if len(entry.signatures) != 1]), cold
        return super().fit(X, y)
"""


def test_a_study_that_calls_no_kernel_compiles_none(project):
    project.write("both.py", "from esl11bench import NeuralNetClassifier\nfrom models import Centroids")
    project.environment["ESL11BENCH_KERNEL_CACHE"] = str(project.folder / "cache")
    options = "--methods", "logistic", "--features", "screened,pca"
    project.run(*project.comparing("both:Centroids", folds=None), *options, report=False)
    assert not (project.folder / "cache").exists()


def test_the_common_kernels_are_loaded_before_a_cell_begins(project):
    project.write("preloaded.py", PRELOADED)
    project.run(*project.comparing("preloaded:Preloaded", folds=None), report=False)
