"""A change runs exactly the cells that it affects, and says why."""

import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import esl11bench
from esl11bench.harness.execution.mentions import Mentions, find_suspects
from esl11bench.harness.execution.usage import Observer
from esl11bench.harness.results.records import Cell, Selection
from tests.project import Project

STUDY = """
datasets = [{ path = "data.csv" }, { path = "other.csv" }]
methods = ["first", "second"]
protocol.holdout = 0.3
method.first = { estimator = "models:Centroids", params.sharpness = 1.0 }
method.second = { estimator = "package.second:Second" }
"""
SECOND = "import shelf\nfrom models import Centroids\nfrom . import helper\n\nclass Second(Centroids): ...\n"
READER = """
import glob, importlib, importlib.util, os, pathlib, runpy, sqlite3, subprocess, sys
import numpy as np, pandas as pd
import models
{at_import}

class {name}(models.Centroids):
    def misbehave(self):
        {in_fit}
"""
BY_PATH = "spec = importlib.util.spec_from_file_location('x', 'far/by_path.py'); "
BY_PATH += "spec.loader.exec_module(importlib.util.module_from_spec(spec))"
IN_CHILD = "os.waitpid(pid, 0) if (pid := os.fork()) else (open('child.txt'), os._exit(0))"
ARROW = "from pyarrow.csv import read_csv as read"
# What each method does as it is imported and as it fits, and the file whose change it must notice.
READERS = {
    "Star": ("from parts import *", "pass", "parts/starred.py"),
    "Computed": ("importlib.import_module('comp' + 'uted_part')", "pass", "computed_part.py"),
    "Late": ("", "__import__('la' + 'te_part')", "late_part.py"),
    "OffPath": ("sys.path.append('far'); import off_path", "pass", "far/off_path.py"),
    "ByPath": (BY_PATH, "pass", "far/by_path.py"),
    "Script": ("", "runpy.run_path('far/script.py')", "far/script.py"),
    "Settings": ("pathlib.Path(__file__).with_name('settings.toml').read_text()", "pass", "settings.toml"),
    "Table": ("", "pd.read_csv('table.csv')", "table.csv"),
    "Compiled": ("import pyarrow.csv", "pyarrow.csv.read_csv('arrow.csv')", "arrow.csv"),
    "Joined": (
        "import pyarrow.csv; n = 7",
        "pyarrow.csv.read_csv(os.path.join('far', 'in', f'{n}.tsv'))",
        "far/in/7.tsv",
    ),
    "Indirect": ("import pyarrow.csv", "pyarrow.csv.read_csv(open('which.ini').read().split()[1])", "chosen.dat"),
    "Bare": (ARROW, "read('weights')", "weights"),
    "Numbered": (ARROW, "read(f'far/shard_{3 + 4}')", "far/shard_7"),
    "Pieces": (ARROW, "read('.'.join(['lookup', 'psv']))", "lookup.psv"),
    "Listed": (ARROW, "[read(name) for name in glob.glob('heap/*')]", "heap/f3a9"),
    "Manifest": (ARROW, "read(open('manifest.csv').read())", "far/in/chosen"),
    "Derived": (f"{ARROW}; read('devired'[::-1])", "pass", "derived"),
    "FailsToRead": (ARROW, "read('spoilt.bin'); 1 / 0", "spoilt.bin"),
    "NewDerived": ("os.path.exists('edirrevo'[::-1])", "pass", "override"),
    "NewFolder": ("pathlib.Path('plugins').is_dir()", "pass", "plugins/one"),
    "Forked": ("", IN_CHILD, "child.txt"),
    "Shell": ("", "subprocess.run('cat command.txt', shell=True)", "command.txt"),
    "Crashes": ("", "open('crash.txt'); os._exit(1)", "crash.txt"),
    "NewFile": ("pathlib.Path('new.toml').exists()", "pass", "new.toml"),
    "NewInFit": ("", "os.path.isfile('late.toml')", "late.toml"),
    "NewBeside": ("pathlib.Path(__file__).with_suffix('.cfg').exists()", "pass", "m_NewBeside.cfg"),
    "NewModule": ("try: import new_module\nexcept ImportError: pass", "pass", "new_module.py"),
    "NewEntry": ("", "glob.glob('listed/*')", "listed/new.txt"),
}
BYSTANDERS = {
    "Unreached": ("", "0 and __import__('late_part')"),
    "Logs": ("", "open('log.txt', 'a').write('fit'); open('log.txt').read()"),
    "Scratch": (
        "import tempfile",
        "with tempfile.TemporaryDirectory() as f: os.system(f'date >{f}/x'); open(f + '/x')",
    ),
    "Saves": ("", "os.system('date >> saved.txt')"),
    "Checkpoints": ("", "os.path.exists('state.bin'); open('state.bin', 'w').write(str(os.getpid()))"),
    "Warns": ("import warnings", "warnings.warn('mind'); os.environ.copy()"),
}


def add_reader(project, name, at_import="", in_fit="pass"):
    project.write(f"m_{name}.py", READER.format(name=name, at_import=at_import, in_fit=in_fit))
    return f"m_{name}:{name}"


def test_each_kind_of_change(project, monkeypatch):
    files = {
        "study.toml": STUDY,
        "other.csv": (project.folder / "data.csv").read_text().replace("0.", "1."),
        "package/second.py": SECOND,
        "package/helper.py": "GAIN = 1\n",
        "site-packages/shelf/__init__.py": "DEPTH = 1\n",
        "site-packages/shelf-1.dist-info/METADATA": "Name: shelf\nVersion: 1.0\n",
        "site-packages/shelf-1.dist-info/top_level.txt": "shelf\n",
    }
    for name, text in files.items():
        project.write(name, text)
    monkeypatch.syspath_prepend(project.folder / "site-packages")

    def rerun(*options):
        output = project.run("run", "study.toml", "--out", "out", "--jobs", 1, *options, report=False)
        return output, project.take_marks()

    assert len(rerun()[1]) == 4
    assert rerun("--methods", "second,first", "--estimator", "models:Chatters")[1] == ["Chatters"] * 2
    for name, old, new, reason, fitted in [
        ("other.csv", "no", "yes", "the data changed", ["Centroids", "Second"]),
        ("study.toml", "1.0", "2.0", "settings changed", ["Centroids"] * 2),
        ("package/helper.py", "1", "2", "source code changed (package.helper)", ["Second"] * 2),
        ("package/helper.py", "2", "1", "0 to run", []),
        ("site-packages/shelf-1.dist-info/METADATA", "1.0", "1.1", "shelf changed from 1.0 to 1.1", ["Second"] * 2),
        ("site-packages/shelf/__init__.py", "1", "2", "source code changed (shelf)", ["Second"] * 2),
    ]:
        project.edit(name, old, new)
        output, marks = rerun()
        assert reason in output and marks == fitted


def test_whatever_was_really_imported_or_read_counts_and_nothing_else(project):
    methods = [add_reader(project, name, *lines[:2]) for name, lines in (READERS | BYSTANDERS).items()]
    methods.append(add_reader(project, "Variable", in_fit="os.getenv('GAIN')"))
    project.write("parts/__init__.py", "__all__ = ['starred']")
    project.write("listed/old.txt", "")
    project.write("saved.txt", "")
    project.write("which.ini", "table= chosen.dat")
    project.write("manifest.csv", "far/in/chosen")
    for name, (_, _, file) in READERS.items():
        if not name.startswith("New"):
            project.write(file, "x = 1\n")

    def rerun():
        return project.run(*project.comparing(*methods, folds=None), code=1, report=False), project.take_marks()

    rerun()
    assert project.scores().query("status != 'ok'").method.tolist() == ["FailsToRead", "Crashes"]
    project.write("unrelated.py", "")
    assert rerun()[1] == []
    for _, _, file in READERS.values():
        project.write(file, "x = 2\n")
    project.environment["GAIN"] = "secret"
    output, marks = rerun()
    assert marks == sorted([*READERS, "Variable"])
    assert "1 of Table: a file that it read changed (table.csv)" in output and "(GAIN)" in output
    assert not any("secret" in Cell.read(path).model_dump_json() for path in project.cell_files())


def test_a_file_that_a_parameter_names_counts_though_no_read_of_it_is_seen(project):
    project.write(
        "named.py", "from sklearn.dummy import DummyClassifier\nmodel = DummyClassifier(constant='model.bin')"
    )
    for content in "old", "new":
        project.write("model.bin", content)
        output = project.run(*project.comparing("named:model", folds=None), report=False)
    assert "a file that it read changed (model.bin)" in output


@given(st.frozensets(st.text() | st.sampled_from(["loop", "..", "/", "~", "a.csv", ".csv", "x" * 300]), max_size=6))
@settings(max_examples=50)
def test_any_text_is_safe_to_try_as_a_path(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("texts")
    (folder / "loop").symlink_to(folder)
    (folder / "a.csv").touch()
    module = Mentions(folder, texts | {"a.csv"}, frozenset(["exists"]))
    assert str(folder / "a.csv") in find_suspects([module], Mentions(folder, texts), reads_unseen=True).files


@pytest.mark.parametrize("reads_unseen", [False, True])
def test_a_file_that_is_only_mentioned_counts_when_in_doubt_but_results_never_do(project, reads_unseen):
    project.write("out/.esl11bench/lock", "")
    project.write("out/scores.csv", "")
    module = Mentions(project.folder, frozenset(["data.csv", "absent.csv", "out/scores.csv"]))
    files = find_suspects([module], Mentions(project.folder), reads_unseen).files
    assert files == ({str(project.folder / "data.csv")} if reads_unseen else set())


def test_a_file_above_the_module_counts_but_one_that_no_text_could_spell_does_not(tmp_path):
    for name in "weights.bin", "package/notes.md", "package/weights-12.bin":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    module = Mentions(tmp_path / "package", frozenset(["weights.bin", "See the notes in md."]))
    files = find_suspects([module], Mentions(tmp_path / "package"), reads_unseen=True).files
    assert files == {str(tmp_path / "weights.bin"), str(tmp_path / "package/weights-12.bin")}


def test_a_secret_is_not_stored_as_the_name_of_an_absent_file(tmp_path):
    secrets = frozenset(["postgres://me:password@example.org", "token.signature"])
    module = Mentions(tmp_path, frozenset(["late.toml"]), frozenset(["exists"]))
    files = find_suspects([module], Mentions(tmp_path, secrets), reads_unseen=False).files
    assert files == {str(tmp_path / "late.toml")}


def test_a_copied_project_keeps_its_cells_until_its_own_files_change(project, tmp_path_factory):
    arguments = project.comparing(add_reader(project, "Settings", READERS["Settings"][0]), folds=None)
    project.write("settings.toml", "x = 1")
    project.run(*arguments, report=False)
    copy = Project(tmp_path_factory.mktemp("copy"))
    shutil.copytree(project.folder, copy.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("marks"))
    copy.environment["MARKS"] = project.environment["MARKS"]
    assert "0 to run" in copy.run(*arguments, report=False)
    copy.write("settings.toml", "x = 2")
    assert "1 to run" in copy.run(*arguments, report=False)


def test_an_edit_during_a_run_does_not_mix_two_versions(project):
    in_fit = "import part; pathlib.Path('part.py').write_text('x = 2'); assert part.x == 1"
    project.write("part.py", "x = 1")
    arguments = *project.comparing(add_reader(project, "Edits", in_fit=in_fit)), "--jobs", 1
    project.run(*arguments, report=False)
    assert "source code changed (part)" in project.run(*arguments, code=1, report=False)


def test_a_stale_cell_is_not_shown_when_its_rerun_is_cut_short(project, monkeypatch):
    project.run(*project.comparing("Centroids"), report=False)
    project.edit("models.py", "0.01 * jitter", "0.02 * jitter")
    before = project.cell_files()
    assert "2 to run" in project.run(*project.comparing("Centroids"), "--dry-run") and project.cell_files() == before
    monkeypatch.setattr("esl11bench.harness.execution.running._work_through", lambda *_: sys.exit(5))
    project.run(*project.comparing("Centroids"), code=5)
    assert project.scores().empty


def test_a_built_in_method_depends_on_its_own_code_and_libraries(project):
    methods = "--methods", "bayesian-net,boosted-trees", "--set", "tuning.candidates=1"
    project.run(*project.comparing("Centroids", folds=None), *methods, "--features", "all,screened", report=False)
    used = {cell.identity[1:3]: cell.used for cell in map(Cell.read, project.cell_files())}
    net, trees, mine = (used["all", name] for name in ("bayesian-net", "boosted-trees", "Centroids"))
    assert {"esl11bench.kernels.jit.compiler", "esl11bench.harness.evaluation.cell"} <= set(net.modules)
    assert any(name.startswith("esl11bench.kernels.hmc.") for name in net.modules)
    assert {"numba", "llvmlite", "numpy"} <= set(net.packages) and "xgboost" not in net.packages
    assert "xgboost" in trees.packages and "numba" not in trees.packages | mine.packages
    assert not any(part in name for name in net.modules for part in ("digits", "rivals", "report", "execution"))
    assert not any("estimators" in name for name in mine.modules)
    shared = {f"esl11bench.estimators{part}" for part in ("", ".mixins", ".settings")}
    assert {name for name in trees.modules if "estimators" in name} <= shared
    clocks = {f"esl11bench.kernels{part}" for part in ("", ".jit", ".jit.clock", ".jit.progress")}
    assert {name for name in trees.modules | mine.modules if "kernels" in name} <= clocks
    assert not (net.files or net.variables or trees.files or trees.variables or "pydantic" in net.packages)
    [selection] = map(Selection.read, (project.folder / "out/selections").iterdir())
    assert "esl11bench.estimators.screen" in selection.used.modules
    assert selection.used.modules.items() <= used["screened", "Centroids"].modules.items()


def test_a_package_changes_with_either_of_two_distributions_that_install_it(project, monkeypatch):
    site = project.folder / "site-packages"
    monkeypatch.syspath_prepend(site)
    project.write("site-packages/trees/__init__.py", "")
    for name, version in ("trees", "2.0"), ("trees-cpu", "1.0"):
        project.write(f"site-packages/{name}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
        project.write(f"site-packages/{name}.dist-info/RECORD", "trees/__init__.py,,\ntrees/lib.so,,\n")
    found = []
    for build in "with a GPU", "with a CPU":
        project.write("site-packages/trees/lib.so", build)
        found.append(Observer((), {}).package("trees"))
    assert found[0].versions == {"trees": "2.0", "trees-cpu": "1.0"} and found[0].digest != found[1].digest


def test_a_method_under_its_former_address_is_not_fitted_again(project):
    arguments = project.comparing("esl11bench.study.trees:BoostedTrees", folds=None)
    project.run(*arguments, report=False)
    assert "0 to run" in project.run(*arguments, report=False)


def test_a_full_store_starts_no_worker(project, monkeypatch):
    arguments = project.comparing("Centroids")
    project.run(*arguments, report=False)
    monkeypatch.setattr("esl11bench.harness.execution.running.Pool", None)
    assert "0 to run" in project.run(*arguments, report=False)


SCRIPT = """
import esl11bench
from sklearn.dummy import DummyClassifier
def shift(): return 1
class Mine(DummyClassifier):
    def predict(self, X):
        import helper
        return super().predict(X) * 0 + shift() % 2
results = esl11bench.compare("data.csv", estimators=Mine(), methods=[], holdout=0.3, out="out")
"""


def test_a_class_in_a_script_is_stored_and_noticed_when_edited(project, monkeypatch, capsys):
    monkeypatch.setattr("esl11bench.harness.report.build.write_report", lambda *_: None)
    project.write("helper.py", "")

    def run(script):
        names = {"__name__": "__main__"}
        with project.inside():
            exec(script, names)
        return capsys.readouterr().err, set(names["results"].predictions.predicted)

    assert run(SCRIPT)[1] == {"yes"} and "0 to run" in run(SCRIPT)[0]
    assert run(SCRIPT.replace("return 1", "return 2"))[1] == {"no"}
    project.write("helper.py", "x = 1")
    assert "source code changed (helper)" in run(SCRIPT)[0]


@pytest.mark.long
def test_cells_hold_between_interpreters_until_code_of_ours_that_they_ran_changes(project):
    ours = shutil.copytree(esl11bench.__path__[0], project.folder / "ours/esl11bench")
    project.environment["PYTHONPATH"] = os.fspath(ours.parent)
    project.write("helper.py", "")
    project.write("script.py", SCRIPT)

    def run():
        command = [sys.executable, "script.py"]
        return subprocess.run(command, cwd=project.folder, env=project.environment, capture_output=True, text=True)

    assert "1 to run" in run().stderr
    for name, expected in ("estimators/pursuit.py", "0 to run"), ("harness/evaluation/tuning.py", "evaluation.tuning"):
        (ours / name).write_text((ours / name).read_text() + "\n")
        assert expected in run().stderr
