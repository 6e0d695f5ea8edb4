"""No row is tested after training on its copy, and rows that repeat by nature are left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import ExtraTreeClassifier

from esl11bench import InputError
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.study.spec import Protocol
from esl11bench.harness.study.splits import make_folds, split_data
from esl11bench.harness.study.splits.copies import find_copies
from tests.evaluation.inline import compare, run_study


def noise(n_rows=150):
    rng = np.random.default_rng(0)
    once = pd.DataFrame(rng.normal(size=(n_rows, 4)).round(3), columns=list("abcd")).assign(y=np.arange(n_rows) % 2)
    return pd.concat([once, once]).sample(frac=1, random_state=0).reset_index(drop=True)


def distinct_inputs(kind, rng):
    numbers = rng.normal(size=(200, 3))
    return {
        "numbers": numbers,
        "one column": numbers[:, :1],
        "whole": (1e7 * numbers[:, :1]).round(),
        "gaps": np.where(rng.random((200, 3)) < [0.5, 0.5, 0], np.nan, numbers),
        "many switches": rng.integers(2, size=(200, 30)),
        "sparse": sparse.random_array((200, 5000), density=0.002, rng=rng, format="csr"),
        "frame": pd.DataFrame({"size": numbers[:, 0], "kind": pd.Categorical(rng.choice(["a", "b", None], 200))}),
    }[kind]


@pytest.mark.parametrize("kind", ["numbers", "one column", "whole", "gaps", "many switches", "sparse", "frame"])
@pytest.mark.parametrize("n_copied", [1, 5, 200])
def test_copies_are_found_however_few_or_many(kind, n_copied):
    rng = np.random.default_rng(n_copied)
    X, y = distinct_inputs(kind, rng), rng.integers(3, size=200)
    sources = np.r_[np.arange(200), rng.integers(n_copied, size=1 if n_copied == 1 else 200)]
    copies = find_copies(Dataset("", getattr(X, "iloc", X)[sources], y[sources]))
    assert copies.originals.tolist() == sources.tolist()


def few_valued_inputs(kind, rng):
    levels = rng.integers(6, size=(600, 3))
    return {
        "4 switches": rng.integers(2, size=(600, 4)),
        "9 switches": rng.integers(2, size=(600, 9)),
        "sparse switches": sparse.csr_array(rng.integers(2, size=(600, 5))),
        "scaled levels": levels / 7,
        "indicators": np.eye(6)[levels].reshape(600, -1),
        "redundant": np.c_[levels[:, :2], levels[:, :2] // 2],
        "skewed": rng.geometric(0.6, size=(600, 5)),
        "mostly absent": np.c_[levels[:, 0], rng.normal(size=(600, 3)) * rng.choice([0, 1, np.nan], (600, 1))],
        "one category": rng.integers(150, size=(600, 1)),
    }[kind]


@pytest.mark.parametrize("noisy", [0, 0.2])
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(
    "kind",
    [
        "4 switches",
        "9 switches",
        "sparse switches",
        "scaled levels",
        "indicators",
        "redundant",
        "skewed",
        "one category",
        "mostly absent",
    ],
)
def test_few_valued_rows_repeat_by_nature(kind, task, noisy):
    rng = np.random.default_rng(0)
    X = few_valued_inputs(kind, rng)
    y = np.nan_to_num(X @ rng.integers(1, 50, X.shape[1])).astype(int) + (rng.random(600) < noisy)
    copies = find_copies(Dataset("", X, y % 2 if task == "classification" else y, task))
    assert copies.n_copies == 0 and copies.n_repeats > 100


@pytest.mark.parametrize("kind", ["9 switches", "scaled levels", "indicators", "skewed", "one category"])
@pytest.mark.parametrize("times", [(2, 2), (1, 5)], ids=["the table twice", "one class five times"])
def test_few_valued_rows_that_were_given_several_times_over_score_as_they_did_once(kind, times):
    rng = np.random.default_rng(0)
    X, y = few_valued_inputs(kind, rng), rng.integers(2, size=600)
    sources = rng.permutation(np.repeat(np.arange(600), np.take(times, y)))
    originals = np.unique(find_copies(Dataset("", X[sources], y[sources])).originals)
    assert sorted(np.c_[X, y][sources[originals]].tolist()) == sorted(np.c_[X, y].tolist())


@pytest.mark.parametrize(("times", "n_copies"), [(2, 64), (10, 0)])
def test_a_full_design_has_copies_if_given_twice_and_replicates_if_given_often(times, n_copies):
    X = np.tile(np.indices([2] * 6).reshape(6, -1).T, (times, 1))
    assert find_copies(Dataset("", X, X.sum(1) % 2)).n_copies == n_copies


def test_a_continuous_target_shows_up_the_copies_among_few_valued_inputs_but_its_zeros_are_none():
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(300, 3)), rng.normal(size=300)
    assert find_copies(Dataset("", np.r_[X, X], np.r_[y, y], "regression")).n_copies == 300
    assert find_copies(Dataset("", X, y.clip(0), "regression")).n_copies == 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"holdout": 0.5},
        {"cv": KFold(3)},
        {"split": np.arange(300) % 3},
        {"groups": np.arange(300) // 5},
        {"time": np.arange(300)},
    ],
    ids=lambda options: next(iter(options), "folds"),
)
def test_copied_noise_scores_at_chance_unless_the_user_asks_for_the_leak(options, capsys):
    table = noise()
    options = options | {"estimators": ExtraTreeClassifier, "verbose": True}
    kept = compare(table.drop(columns="y"), table.y, **options).scores
    assert "copies of earlier rows: 150 of 300" in capsys.readouterr().err
    leaked = compare(table.drop(columns="y"), table.y, split_copies=True, **options).scores
    assert "favours methods that memorise" in capsys.readouterr().err
    assert kept.error.mean() > 0.4 and leaked.error.mean() < 0.33 and kept.n_test.sum() == leaked.n_test.sum()


@pytest.mark.parametrize("groups", [None, np.arange(300) // 5])
def test_tuning_does_not_reward_remembering_copies(groups):
    table = noise()
    y = (table.a + table.y - 0.5 > 0).astype(int)
    options = {"estimators": {"knn": KNeighborsClassifier()}, "search": {"knn": {"n_neighbors": [1, 15]}}}
    X = pd.concat([table[["a", "b", "c"]]] * 2)
    options |= {"groups": None if groups is None else np.r_[groups, groups + 100], "holdout": 0.1}
    for split_copies, best in (False, 15), (True, 1):
        scores = compare(X, np.tile(y, 2), split_copies=split_copies, **options).scores
        assert scores.settings.item() == f'{{"n_neighbors": {best}}}'


def test_a_test_file_is_scored_whole_and_its_copies_leave_the_training_rows(tmp_path):
    once = noise().drop_duplicates()
    once[:100].to_csv(tmp_path / "train.csv", index=False)
    once[70:].to_csv(tmp_path / "test.csv", index=False)
    study = {"datasets": [{"path": tmp_path / "train.csv", "test": tmp_path / "test.csv"}], "methods": []}
    results = run_study(study, estimators=ExtraTreeClassifier)
    assert results.scores[["n_train", "n_test"]].to_numpy().tolist() == [[70, 80]]
    assert "up to 30 of its training rows" in results.study.datasets["train"].notes[-1]
    asked = run_study(study | {"protocol": {"split_copies": True}}, estimators=ExtraTreeClassifier)
    assert asked.scores.n_train.item() == 100
    with pytest.raises(InputError, match=r"no training rows.*--split-copies"):
        compare(tmp_path / "train.csv", test=tmp_path / "train.csv", estimators=ExtraTreeClassifier)


def test_published_splits_stay_as_they_are():
    table = noise()
    data = Dataset("", table[list("abcd")].to_numpy(), table.y.to_numpy(), draws=tuple(KFold(3).split(table)))
    splitting = split_data(data, Protocol(kind="standard"), 0)
    assert [len(split.train) for split in splitting.splits] == [200] * 3 and splitting.groups is None


def test_thousands_of_groups_stay_whole_and_stratified():
    groups = np.random.default_rng(0).integers(5000, size=10_000)
    y = (groups % 10 == 0).astype(int)
    folds = make_folds(y, groups, 4, stratified=True, seed=0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(10_000))
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test]) and y[test].mean() == pytest.approx(0.1, abs=0.015)
