"""`compare` and `run_study` take the same study in each of its forms."""

import inspect
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from scipy import stats
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

import esl11bench
from esl11bench import InputError, load_dataset
from esl11bench.cli.app import app
from esl11bench.harness.data.dataset import Dataset
from tests.evaluation.inline import compare, run_study
from tests.project import small_table

STUDY = """
methods = ["bayes"]
metric = "balanced_accuracy"
labels = { table = "My table" }
datasets = [{ path = "table.csv", target = "y", time = "day", weights = "w", categorical = ["site"] }]
protocol = { folds = 2, train_sizes = [12] }

[method.bayes]
label = "Naive Bayes"
estimator = "sklearn.naive_bayes:GaussianNB"
search = { var_smoothing = { log_uniform = [0.001, 10] } }
"""
OUTCOME = ["method", "split", "n_train", "balanced_accuracy", "log_loss", "settings"]


@pytest.fixture
def table(tmp_path):
    rows = np.arange(60)
    table = small_table().assign(day=rows // 2, w=1 + rows % 3, site=rows % 5)
    table.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    return table


def test_a_file_a_dict_a_frame_and_arrays_give_the_same_scores(table, tmp_path, monkeypatch):
    from_file = run_study(tmp_path / "study.toml")
    monkeypatch.chdir(tmp_path)
    options = {
        "estimators": {"bayes": GaussianNB()},
        "search": {"bayes": {"var_smoothing": stats.loguniform(0.001, 10)}},
        "metric": "Balanced accuracy",
        "categorical": "site",
        "folds": 2,
        "train_sizes": np.array([12]),
    }
    for results in (
        run_study(tomllib.loads(STUDY)),
        compare("table.csv", target="y", time="day", weights="w", **options),
        compare(table, target="y", time="day", weights="w", **options),
        compare(table[["a", "b", "site"]], table.y, time=table.day, weights=table.w.to_numpy(), **options),
    ):
        pd.testing.assert_frame_equal(results.scores[OUTCOME], from_file.scores[OUTCOME])
    manifest = from_file.study.manifest
    assert sorted(from_file.scores.n_train) == [12, 12, 20, 40] and manifest.datasets["table"].weights == "w"
    assert (manifest.methods["bayes"].label, manifest.datasets["table"].label) == ("Naive Bayes", "My table")
    assert sorted(path.name for path in Path().iterdir()) == ["study.toml", "table.csv"]


def test_labels_and_learning_curves_leave_the_other_cells_keys_alone():
    study = {"datasets": ["hypercube"], "methods": ["random-forest"]}
    labelled = study | {"method": {"random-forest": {"label": "Forest"}}, "labels": {"hypercube": "Cube"}}
    plain, changed = (
        run_study(given, dry_run=True, **options).study.manifest
        for given, options in [(study, {}), (labelled, {"train_sizes": "50,400"})]
    )
    assert changed.cells[0] == plain.cells[0] and [cell.identity.train_size for cell in changed.cells] == [None, 50]


def test_a_set_that_is_too_small_for_a_size_goes_without_it():
    sets = {"small": small_table(20), "large": small_table(60)}
    results = compare(sets, estimators=GaussianNB, holdout=0.5, train_sizes=[6, 20])
    assert results.scores.groupby("dataset").n_train.agg(sorted).to_dict() == {"large": [6, 20, 30], "small": [6, 10]}
    assert "too few training rows" in results.study.manifest.datasets["small"].notes[0]


def test_cv_replaces_a_studys_own_splits():
    results = run_study("nips2003", datasets="hypercube", methods="none", features="all", estimators=GaussianNB, cv=4)
    assert results.scores.n_test.tolist() == [250] * 4


def test_an_option_for_several_values_takes_one_or_none():
    table = small_table()
    table.loc[:4, "a"] = -999
    options = {"estimators": GaussianNB, "folds": 2}
    found = compare(table, missing=-999, drop=None, test=None, numeric=np.int64(1), **options).scores
    assert found.log_loss.tolist() == compare(table.replace(-999, np.nan), **options).scores.log_loss.tolist()


def test_any_key_of_a_study_file_is_an_option():
    manifest = run_study("quick", datasets="hypercube", tuning={"folds": 5}, dry_run=True).study.manifest
    assert (manifest.tuning.candidates, manifest.tuning.folds) == (4, 5)
    with pytest.raises(InputError, match="nearest: tuning"):
        run_study("quick", tunning={})


@pytest.mark.parametrize(("command", "function"), [("compare", esl11bench.compare), ("run", esl11bench.run_study)])
def test_python_can_do_all_that_the_commands_can(command, function):
    options = {item.name for item in typer.main.get_command(app).commands[command].params}
    assert options <= set(inspect.signature(function).parameters)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": {"Gaussian": {"var_smoothing": [1]}}}, "nearest: GaussianNB"),
        ({"settings": {"method": {"Gaussian": {"search": {"var_smoothing": [1]}}}}}, "nearest: GaussianNB"),
        ({"search": {"var_smoothing": [1]}}, "by method, then by parameter"),
        ({"search": {"GaussianNB": {"var_smoothing": stats.norm()}}}, "no kind of range 'norm'"),
        ({"metric": len}, "make_scorer"),
        ({"cv": KFold(), "folds": 3}, "not both"),
        ({"cv": KFold(), "repeats": 3}, "do not apply"),
        ({"encoding": "cp1252"}, "only to files"),
        ({"weights": np.ones(60)}, "`weights` names a column"),
        ({"task": "ranking"}, "classification"),
        ({"settings": ["tuning"]}, "`settings` is a dict"),
        ({"methods": 3}, "methods.0: .*string"),
        ({"folds": 2.5}, "folds: .*integer"),
        ({"train_sizes": []}, "numbers of rows"),
        ({"settings": {"tunning": {}}}, "nearest: tuning"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        compare(small_table(), estimators=GaussianNB, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "day"}, "`time` does not apply"),
        ({"drop": "x1"}, "`drop` does not apply"),
        ({"task": "regression"}, "`task` does not apply"),
        ({"groups": [1, 2]}, "a label for each"),
        ({"groups": np.arange(1000) % 7}, "a group on both sides"),
    ],
)
def test_options_that_a_loaded_set_would_ignore_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        compare(load_dataset("hypercube"), estimators=GaussianNB, **options)


def test_a_loaded_set_takes_groups_and_stands_beside_a_table_with_options_of_its_own(table):
    loaded = Dataset("loaded", table[["a", "b"]].to_numpy(), table.y.to_numpy())
    tested = compare(loaded, groups=table.site, estimators=GaussianNB, folds=2).predictions
    assert tested.groupby(table.site[tested.row].to_numpy()).split.nunique().max() == 1
    results = compare([loaded, table], target="y", groups="site", drop="day", estimators=GaussianNB, folds=2)
    assert [targets.groups is not None for targets in results.study.targets.values()] == [False, True]


def test_a_search_space_may_be_left_over_from_a_built_in_method_that_is_not_run(capsys):
    search = {"random-forest": {"min_samples_leaf": [1, 2]}}
    results = compare(small_table(), estimators=GaussianNB, search=search, folds=2, verbose=True)
    assert results.ranks.method.tolist() == ["GaussianNB"] and "random-forest is given" in capsys.readouterr().err
