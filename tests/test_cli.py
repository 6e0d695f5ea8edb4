import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from esl11bench import InputError, load_results
from esl11bench.cli.app import app
from tests.evaluation.inline import inline
from tests.project import COMMAND, small_table

SCORE_COLUMNS = (
    "dataset features method split status n_train n_test n_features error ber log_loss auc "
    "select_seconds tune_seconds fit_seconds predict_seconds"
)
OWN_CODE = """
import numpy as np
from sklearn.metrics import make_scorer


def missed(truth, predicted, sample_weight=None):
    return np.average((truth == "yes") & (predicted == "no"), weights=sample_weight)


fewer_missed = make_scorer(missed, greater_is_better=False)
unweighted = make_scorer(lambda truth, predicted: 0.0)
faulty = make_scorer(lambda truth, predicted: truth.absent)


class LastTen:
    def split(self, X, y, groups):
        yield np.arange(len(y) - 10), np.arange(len(y) - 10, len(y))
"""


@pytest.fixture
def here(project, monkeypatch):
    """The project, as the current folder, with a second table that has every kind of column."""
    monkeypatch.chdir(project.folder)
    rows = np.arange(60)
    table = small_table().assign(day=pd.date_range("2024-01-01", periods=60), part=rows // 20, w=1 + rows % 3)
    table.to_csv("wide.csv", index=False)
    (project.folder / "own.py").write_text(OWN_CODE)
    return project


def invoke(*words, code=0):
    done = CliRunner().invoke(app, [str(word) for word in words])
    assert done.exit_code == code, (done.output, done.exception)
    return done.output


def commands(group, path=()):
    yield path
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*path, name))


@pytest.mark.parametrize("path", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_every_help_has_an_example(path):
    assert "Example" in invoke(*path, "--help")


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and "numpy" not in done.stderr


@pytest.mark.long
def test_quick_from_a_copied_preset_then_again_then_diff(project):
    (project.folder / "mine.toml").write_text(project.run("studies", "show", "quick"))
    arguments = "run", "mine.toml", "--datasets", "hypercube", "--set", "tuning.candidates=1"
    assert "Rank and time" in project.run(*arguments)
    out = project.folder / "results/mine"
    scores = pd.read_csv(out / "scores.csv")
    assert len(scores) == 10 and scores.ber.max() < 0.2
    assert "10 already stored, 0 to run" in project.run(*arguments)
    project.run(*arguments, "--features", "screened", "--methods", "bayesian-net", "--jobs", 1, "--out", "part")
    assert project.outcomes("part")[0] in project.outcomes("results/mine")
    assert "No regression" in project.run("diff", "part", out, "--slower", 100)
    assert "Vanished" in project.run("diff", out, "part", code=1)


def test_any_kind_of_estimator_from_the_current_folder_then_a_dry_run_of_more(here):
    arguments = here.comparing("Bare", "without_probabilities", "slow", "again=models.py:Centroids")
    output = here.run(*arguments)
    assert output.index("target y, 2 classes") < output.index("to run") < output.index("Rank and time")
    scores, ranks = pd.read_csv("out/scores.csv"), pd.read_csv("out/ranks.csv")
    assert " ".join(scores.columns).startswith(SCORE_COLUMNS)
    assert list(ranks)[:5] == ["features", "method", "mean_rank", "mean_seconds", "se_seconds"]
    errors = scores.groupby("method", sort=False).error.mean()
    assert list(errors.index) == ["Bare", "without_probabilities", "slow", "again"]
    assert errors["Bare"] == 0.5 and errors[1:].max() < 0.4  # so Bare's scribbling on X reached nobody else

    before = {path: path.stat().st_mtime_ns for path in (here.folder / "out").rglob("*")}
    labels = "--label", "Bare=Commonest class", "--label", "data=My table"
    output = here.run(*arguments, *labels, "--methods", "logistic", "--dry-run")
    assert "8 already stored, 2 to run" in output and "logistic: 0 stored, 2 to run" in output
    assert before == {path: path.stat().st_mtime_ns for path in (here.folder / "out").rglob("*")}


def test_the_users_own_scorer_and_splitter_run_only_in_workers(here):
    odd_name = os.fsdecode(b"caf\xe9.csv") if sys.platform == "linux" else "caf\N{REPLACEMENT CHARACTER}.csv"
    (here.folder / "wide.csv").rename(odd_name)
    here.run(
        "compare", odd_name, "--target", "y", "--time", "day", "--weights", "w", "--drop", "part", "--out", "out",
        "--methods", "none", "--estimator", "sklearn.naive_bayes:GaussianNB", "--metric", "own:fewer_missed",
        "--set", 'protocol.cv="own:LastTen"', "--train-sizes", "20,10", "--label", "GaussianNB=Naive Bayes",
        report=False,
    )  # fmt: skip
    results = load_results("out")
    scores, predictions = results
    assert sorted(scores.n_train) == [10, 20, 50] and set(scores.n_features) == {2}
    assert set(scores.dataset) == {"caf\N{REPLACEMENT CHARACTER}"} and "own" not in sys.modules
    for size, part in predictions.groupby(predictions.train_size.fillna(50)):
        missed = np.average((part.truth == "yes") & (part.predicted == "no"), weights=1 + part.row % 3)
        assert scores["own:fewer_missed"][scores.n_train == size].item() == pytest.approx(missed)
    assert results.study.metric.sign == 1 and results.study.label("GaussianNB") == "Naive Bayes"


def test_bad_input_exits_with_2_before_anything_is_made(project):
    assert "No module named 'absent'" in project.run("compare", "data.csv", "--estimator", "absent:Model", code=2)
    assert not (project.folder / "results").exists()


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]], ids=["run", "dry"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run nips2030", "nearest: nips2003"),
        ("run --datasets arcen", "nearest: arcene"),
        ("run --datasets arcene --data-dir nowhere", "is missing"),
        ("run --jobs 0", "jobs must"),
        ("run --timeout -1", "timeout must"),
        ("run --set seed", "KEY=VALUE"),
        ("run --datasets hypercube --set selection.ard.k=0", "selection.ard"),
        ("run --datasets hypercube,sigmoids", "continuous target"),
        ("run --half test", "neither half"),
        ("run --refit", "applies to the presets that have reference scores"),
        ("run --inputs table", "'matrix' or 'frame'"),
        ("compare absent.csv", "absent.csv: No such file"),
        ("compare data.csv data.csv", "Two data sets"),
        ("compare data.csv --target y --target a", "only one"),
        ("compare data.csv --folds 50", "--folds 30 or fewer"),
        ("compare data.csv --repeats 9999", "limit"),
        ("compare data.csv --out data.csv", "is a file"),
        ("compare data.csv --test data.csv --folds 2", "not both"),
        ("compare data.csv wide.csv --test data.csv", "one test file for each"),
        ("compare data.csv --methods projection-pursuit", "is for regression"),
        ("compare data.csv --estimator sklearn.svm:SVR", "does not do classification"),
        ("compare data.csv --metric mse", "does not suit"),
        ("compare data.csv --metric r2", "does not suit"),
        ("compare data.csv --metric f1_macor", "nearest: f1_macro"),
        ("compare data.csv --metric own:absent", "absent"),
        ("compare data.csv --metric own:missed", "make_scorer"),
        ("compare data.csv --metric own:faulty", "cannot score data"),
        ("compare wide.csv --target y --weights w --metric own:unweighted", "cannot take weights"),
        ("compare data.csv --train-sizes 10,many", "train_sizes.1"),
        ("compare data.csv --train-sizes 1", "train_sizes.0"),
        ("compare data.csv --train-sizes 49", "up to 48"),
        ("compare data.csv --label forest", "NAME=TEXT"),
        ("compare data.csv --label random-forrest=RF", "nearest: random-forest"),
        ("compare data.csv --label random-forest=bagged-nets", "Label them apart"),
        ("compare wide.csv --target y --time dya", "nearest: day"),
        ("compare wide.csv --target y --time day --repeats 2", "same in every repeat"),
        ("compare wide.csv --target y --time part --folds 5", "3 different times"),
        ("compare wide.csv --target y --split part --folds 3", "not both"),
        ("compare wide.csv --target y --split part --time day", "no earlier"),
        ("compare wide.csv --target y --weights a", "negative"),
    ],
)
def test_mistakes_get_one_clear_message_and_write_nothing(here, monkeypatch, line, message, dry_run):
    monkeypatch.syspath_prepend(here.folder)
    with inline():
        error = CliRunner().invoke(app, [*line.split(), *dry_run]).exception
    sys.modules.pop("own", None)
    assert isinstance(error, InputError) and message in str(error)
    assert not (here.folder / "results").exists()


def test_fetch_offers_the_nearest_name():
    assert "nearest: arcene" in str(CliRunner().invoke(app, ["datasets", "fetch", "arcen"]).exception)


def test_verify_names_an_altered_file(tmp_path):
    (tmp_path / "zip").mkdir()
    (tmp_path / "zip" / "zip.test.gz").write_text("cut short")
    assert "zip.test.gz is truncated or altered" in invoke("datasets", "verify", "--data-dir", tmp_path, code=2)
    assert "1 of 2 files here" in invoke("datasets", "list", "--data-dir", tmp_path)
