"""`make book`: the manual shows the stored scores, and the store holds only what a preset's own run would give."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from benchmarks import manual, reference
from benchmarks.book import __main__ as command
from benchmarks.book import chapter, fitting, pages, store
from benchmarks.book.store import BOOK, CHANGED, STORED, Store
from benchmarks.manual import ROOT
from esl11bench import run_study
from esl11bench.harness.reference import shipped
from esl11bench.harness.reference.shipped import Shipped
from esl11bench.harness.report.exhibits.mnist_table import Row
from esl11bench.harness.results.manifest import Commit
from esl11bench.harness.results.study import NOT_RUN
from esl11bench.harness.study import spec
from tests.evaluation.inline import InlineRunner
from tests.project import small_table
from tests.test_docs import BLOCK

PAGES = ["README.md", *(f"docs/{name}.md" for name in ("reproducing", "digits", "suites", "tabarena"))]
CLEAN = Commit(hash="abc1234" + "0" * 33, time=0, n_ancestors=0, is_dirty=False)
SMALL = """
datasets = ["hypercube"]
methods = ["linear", "lenet-5"]
method.linear.estimator = "sklearn.naive_bayes:GaussianNB"
method.lenet-5.estimator = "sklearn.ensemble:RandomForestClassifier"
method.lenet-5.params.n_estimators = 3
"""
STAND_IN = SMALL.replace('"hypercube"]', '"hypercube"]\nfeatures = ["screened"]\nmetric = "ber"')


def test_the_manual_shows_the_stored_scores():
    assert list(pages.outdated(ROOT)) == [], "Run `python -m benchmarks.book --pages`"


@pytest.fixture
def copies(tmp_path, monkeypatch):
    """The manual and the scores, to be changed."""
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    for module in store, shipped:
        monkeypatch.setattr(module, "FOLDER", shutil.copytree(module.FOLDER, tmp_path / module.__name__))
    monkeypatch.delenv("ESL11BENCH_DATA", raising=False)
    return tmp_path


def test_changed_scores_change_their_tables_and_figures_once(copies, capsys):
    for name, method in ("simulated", "least-squares"), ("tabular", "catboost"):
        changed = Store(name)
        for cell in changed.cells(method):
            cell.scores = {metric: 2 * score for metric, score in cell.scores.items()}
        changed.scores.write(name, changed.folder)
    pages.rewrite(copies)
    files = [*PAGES, *(f"docs/figures/{path.name}" for path in (ROOT / "docs/figures").glob("*.svg"))]
    differing = [name for name in files if (copies / name).read_bytes() != (ROOT / name).read_bytes()]
    assert differing == ["README.md", "docs/reproducing.md", "docs/suites.md", "docs/figures/sigmoids-sweeps.svg"]
    assert "TabArena's tables are left as they are" in capsys.readouterr().out
    assert pages.outdated(copies) == {}


@pytest.fixture
def book(tmp_path, monkeypatch):
    """Runs the command on empty stores and small presets, and gives the methods that it fitted."""
    for module in store, shipped:
        monkeypatch.setattr(module, "FOLDER", tmp_path / module.__name__)
    for module in fitting, reference:
        monkeypatch.setattr(module, "current_commit", lambda: CLEAN)
    monkeypatch.setattr(fitting, "calibration_seconds", lambda: 1.0)
    monkeypatch.setattr(pages, "rewrite", lambda: None)
    monkeypatch.setattr(store, "mnist_rows", tuple)
    fitted = []

    class Recording(InlineRunner):
        def run(self, plan, schedule, store):
            fitted.extend(job.task.identity.method or "selection" for job in plan.jobs)
            records = super().run(plan, schedule, store)
            for job in plan.jobs:
                records[job.file].machine = fitting.machine()
            return records

    monkeypatch.setattr(reference, "Runner", Recording)

    def run(*words):
        fitted.clear()
        command.main([*words, "--work", str(tmp_path / "work")])
        return list(dict.fromkeys(fitted))

    def define(name, text):
        (tmp_path / f"{name}.toml").write_text(text)
        monkeypatch.setitem(spec.PRESETS, name, tmp_path / f"{name}.toml")

    run.define = define
    define("mnist", SMALL)
    define("mnist-full", SMALL.replace("= 3", "= 4"))
    define("nips2003-cv", STAND_IN + "protocol = { kind = 'folds', folds = 2 }")
    return run


def test_only_what_is_missing_is_fitted(book, capsys):
    assert book("nips2003-cv", "--methods", "linear") == ["selection", "linear"]
    assert "not run: lenet-5" in capsys.readouterr().out
    assert "| `lenet-5` | not run |" in chapter.balanced_errors(Store("nips2003-cv"))
    assert book("nips2003-cv") == ["lenet-5"]
    assert book("nips2003-cv") == []
    assert book("nips2003-cv", "--again", "--methods", "linear") == ["linear"]
    assert book("nips2003-cv", "--again") == ["selection", "linear", "lenet-5"]

    table = chapter.balanced_errors(Store("nips2003-cv"))
    assert "at commit abc1234, on" in table
    for method, error in run_study("nips2003-cv", verbose=False, jobs=1).scores.groupby("method")["ber"].mean().items():
        assert f"| `{method}` | {100 * error:.2f} |" in table


def test_a_row_of_hours_is_fitted_only_when_it_is_named(book, monkeypatch):
    monkeypatch.setattr(command, "mnist_rows", lambda: [Row("", "", "", method="lenet-5", minutes="121")])
    assert book("mnist-full") == ["linear"]
    assert book("mnist-full", "--methods", "lenet-5") == ["lenet-5"]
    assert book("mnist-full", "--again") == ["linear"]
    assert Store("mnist-full").state("lenet-5") == store.STORED


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [("= 3", "= 4", ["lenet-5"]), ("folds = 2", "folds = 3", ["linear", "lenet-5"])],
    ids=["method", "protocol"],
)
def test_scores_of_other_settings_are_not_shown_and_are_fitted_again(book, old, new, stale):
    book("nips2003-cv")
    book.define("nips2003-cv", spec.PRESETS["nips2003-cv"].read_text().replace(old, new))
    assert Store("nips2003-cv").with_state(CHANGED) == stale
    assert chapter.balanced_errors(Store("nips2003-cv")).count(CHANGED) == len(stale)
    assert [name for name in book("nips2003-cv") if name != "selection"] == stale


def test_a_method_that_two_presets_share_is_fitted_and_stored_once(book):
    assert book("mnist-full") == ["linear", "lenet-5"]
    assert list(Shipped.read("mnist").about.methods) == ["linear"]
    assert list(Store("mnist-full").scores.about.methods) == ["lenet-5"]
    assert book("mnist", "mnist-full") == ["lenet-5"]


def test_uncommitted_code_is_refused_before_anything_is_removed(book, monkeypatch):
    book("mnist")
    monkeypatch.setattr(fitting, "current_commit", lambda: CLEAN.model_copy(update={"is_dirty": True}))
    with pytest.raises(SystemExit, match="committed"):
        book("mnist", "--again")
    assert Store("mnist").with_state(STORED) == ["linear", "lenet-5"]


def test_a_failed_method_is_named_and_not_stored(book, monkeypatch):
    book.define("mnist", SMALL.replace("= 3", "= -3"))
    monkeypatch.setattr(reference, "Runner", InlineRunner.__base__)
    with pytest.raises(SystemExit, match="lenet-5 failed"):
        book("mnist", "--jobs", "1")
    assert [Store("mnist").state(name) for name in ("linear", "lenet-5")] == [STORED, NOT_RUN]


@pytest.fixture
def repository(tmp_path, monkeypatch):
    folder = tmp_path / "repository"
    (folder / "benchmarks/book/scores").mkdir(parents=True)
    monkeypatch.setattr(manual, "ROOT", folder)
    monkeypatch.chdir(folder)
    manual.git("init")
    manual.git("-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-m", "Start")
    return folder


def test_code_makes_a_checkout_dirty_and_scores_do_not(repository):
    (repository / "benchmarks/book/scores/ppr.csv").write_text("")
    assert not manual.current_commit().is_dirty
    (repository / "benchmarks/new.py").write_text("")
    assert "with uncommitted changes" in manual.measured_here()


def test_an_ordinary_folder_is_taken_in_if_its_cells_and_commit_are_right(book, repository, tmp_path):
    folder = tmp_path / "ordinary"
    book.define("mnist-full", SMALL + 'keep = ["mistakes"]')
    scores = run_study("mnist-full", out=folder, jobs=1, verbose=False).scores.set_index("method")["error"]

    book.define("mnist", SMALL + "seed = 1")
    book("mnist", "--take", str(folder))
    assert Store("mnist").with_state(STORED) == []

    book.define("mnist", SMALL)
    assert book("mnist", "mnist-full", "--take", str(folder)) == []
    assert Store("mnist-full").made("lenet-5").commit == manual.git("rev-parse", "HEAD")[:7]
    taken = Store("mnist").cells("lenet-5")[0].scores
    assert taken["error"] == pytest.approx(scores["lenet-5"])
    assert book("mnist", "--again") and Store("mnist").cells("lenet-5")[0].scores == taken

    manifest = json.loads((folder / "study.json").read_text())
    for change, words in ({"is_dirty": True}, "committed"), ({"hash": CLEAN.hash}, "not in this checkout's history"):
        (folder / "study.json").write_text(json.dumps(manifest | {"commit": manifest["commit"] | change}))
        with pytest.raises(SystemExit, match=words):
            book("--take", str(folder))


@pytest.mark.parametrize(
    ("words", "message"), [("nips2030", "nips2003"), ("ppr --methods splin", "spline"), ("--take .", "results folder")]
)
def test_a_slip_gets_a_plain_message(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        command.main(words.split())


def commands(start):
    """Those of the pages, each as its words after `start`."""
    blocks = [block for page in PAGES for block in BLOCK.findall((ROOT / page).read_text("utf-8"))]
    lines = [line for _, _, code in blocks for line in code.replace("\\\n", " ").splitlines()]
    return [shlex.split(line.removeprefix(start), comments=True) for line in lines if line.startswith(start)]


@pytest.mark.parametrize("words", commands("make book"), ids=" ".join)
def test_the_manuals_make_commands_are_understood(words):
    recipe = subprocess.run(["make", "--dry-run", "book", *words], cwd=ROOT, capture_output=True, text=True, check=True)
    arguments = re.search(r"-m benchmarks\.book(.*)", recipe.stdout)[1].split()
    assert arguments == " ".join(words).removeprefix("BOOK=").split()
    assert set(command.parse(arguments).presets) <= set(BOOK)


@pytest.mark.parametrize("words", commands("python -m benchmarks.reference"), ids=" ".join)
def test_the_manuals_commands_for_the_reference_run(words, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(reference, "rewrite", lambda *_: None)  # which would fit for hours
    reference.main([*words, "--into", str(tmp_path)])
    assert "cells timed out" in capsys.readouterr().out


@pytest.mark.long
@pytest.mark.parametrize("words", commands("esl11bench run"), ids=" ".join)
def test_the_manuals_studies_of_published_data_can_be_planned(words, project, data_dir):
    forest = "from sklearn.ensemble import RandomForestClassifier as Mine\n"
    (project.folder / "mine.py").write_text(forest)
    small_table().rename(columns={"y": "outcome"}).to_csv(project.folder / "patients.csv", index=False)
    project.run("run", *words, "--dry-run", "--data-dir", str(data_dir))
