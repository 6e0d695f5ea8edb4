"""The commit that a run records, history over commits, and the manual's recipe for CI, on scratch repositories."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

from esl11bench import compare, history
from esl11bench.harness.results.manifest import Commit
from esl11bench.harness.study.origins import find_commit
from tests.project import PATIENCE
from tests.report.made_up import changed, saved, with_mistakes
from tests.test_docs import ROOT, examples

PAGE = ROOT / "docs" / "tracking.md"


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """An empty one, which neither the user's settings of git nor a repository above it can affect."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    folder = (tmp_path / "the project").resolve()
    folder.mkdir()
    git(folder, "init")
    return folder


def git(folder, *words):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()


def commit(folder):
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")


def test_only_the_code_and_tracked_files_make_a_commit_dirty(repository, monkeypatch):
    model, helper = repository / "model.py", repository / "helper.py"
    model.write_text("")
    assert find_commit([model], repository) is None
    name = commit(repository)
    helper.write_text("")
    found = find_commit([model], repository)
    assert (found.hash, found.is_dirty, str(found)) == (name, False, name[:7])
    assert find_commit([model, helper], repository).is_dirty
    model.write_text("# edited")
    assert str(find_commit([], repository)) == name[:7] + "+"
    monkeypatch.setenv("PATH", "")
    assert find_commit([model], repository) is None


def test_a_run_records_the_repository_of_the_model_and_not_the_working_folder(repository, tmp_path, monkeypatch):
    (repository / "tracked_model.py").write_text("from sklearn.naive_bayes import GaussianNB as Model")
    name = commit(repository)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(repository)

    def recorded(address):
        results = compare(*load_iris(return_X_y=True), estimators=address, methods=[], dry_run=True, verbose=False)
        return results.study.manifest.commit

    assert recorded("tracked_model:Model").hash == name
    assert recorded("sklearn.naive_bayes:GaussianNB") is None


def test_history_follows_the_commits_whatever_the_order_of_the_folders(tmp_path):
    commits = {
        "a": Commit(hash="c" * 40, time=9, n_ancestors=2, is_dirty=True),
        "b": Commit(hash="a" * 40, time=5, n_ancestors=0, is_dirty=False),
        "c": Commit(hash="b" * 40, time=9, n_ancestors=1, is_dirty=False),
    }
    folders = [saved(changed(with_mistakes({"m": [3]}), commit=one), tmp_path / run) for run, one in commits.items()]
    table = history(folders, out=tmp_path / "out")
    assert table[["run", "dirty"]].to_numpy().tolist() == [["b", False], ["c", False], ["a", True]]
    assert table.commit.tolist() == [letter * 40 for letter in "abc"]
    assert "ccccccc+" in (tmp_path / "out" / "figures" / "history.svg").read_text()
    without_commit = saved(with_mistakes({"m": [3]}), tmp_path / "d")
    assert history([*folders, without_commit]).run.tolist() == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("edit", "code", "phrase"),
    [
        (("def Model():", "# A comment.\ndef Model():"), 0, "No regression"),
        (("n_estimators=20", "n_estimators=20, class_weight={0: 1000, 1: 1}, max_depth=1"), 1, "### Worse"),
        pytest.param(
            ("n_estimators=20", "n_estimators=20, max_samples=10**6"), 1, "### Failed", marks=pytest.mark.long
        ),
    ],
)
def test_the_manuals_recipe_judges_a_pull_request(repository, tmp_path, edit, code, phrase):
    shutil.copytree(ROOT / "datasets" / "examples", repository / "datasets" / "examples")
    for example in examples(PAGE):
        if example.is_file:
            (repository / example.note.removeprefix("file: ")).write_text(example.code)
    base = commit(repository)
    git(repository, "update-ref", "refs/remotes/origin/trunk", base)
    model = repository / "model.py"
    model.write_text(model.read_text().replace(*edit))
    head = commit(repository)

    summary = tmp_path / "step summary.md"
    environment = os.environ | {"GITHUB_BASE_REF": "trunk", "GITHUB_STEP_SUMMARY": str(summary)}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    _install, *steps = re.findall(r"(?m)^[ -]+run: (.*)", PAGE.read_text("utf-8"))
    check, publish = (
        subprocess.run(
            step, shell=True, cwd=repository, env=environment, capture_output=True, text=True, timeout=5 * PATIENCE
        )
        for step in steps
    )
    assert (check.returncode, publish.returncode) == (code, 0), check.stdout + check.stderr
    assert phrase in summary.read_text() and f"commit: {base[:7]} -&gt; {head[:7]}\n" in summary.read_text()
    assert len(git(repository, "worktree", "list").splitlines()) == 1
