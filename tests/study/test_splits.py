import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold, LeavePOut, PredefinedSplit, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

from esl11bench import InputError
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.study.spec import Protocol
from esl11bench.harness.study.splits import forward_splits, make_folds, split_data, training_subsets
from esl11bench.harness.study.splits.given import goes_forward


def make_splits(data, protocol, seed):
    return split_data(data, protocol, seed).splits


def numbers(n_rows, **fields):
    return Dataset("set", np.zeros((n_rows, 1)), np.arange(n_rows, dtype=float), "regression", **fields)


def as_lists(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


@settings(max_examples=40)
@given(st.integers(0, 1000), st.integers(2, 5), st.booleans())
def test_folds_test_each_row_once_and_keep_groups_whole(seed, n_folds, grouped):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, 60, p=[0.7, 0.25, 0.05])
    groups = np.r_[np.arange(7), rng.integers(7, size=53)] if grouped else None
    data = Dataset("", np.zeros((60, 1)), y, groups=groups)
    folds = make_splits(data, Protocol(folds=n_folds, repeats=2), seed)
    assert np.bincount(np.concatenate([test for _, test in folds])).tolist() == [2] * 60
    for train, test in [*folds, *make_splits(data, Protocol(holdout=0.3), seed)]:
        assert len(test) and sorted([*train, *test]) == list(range(60))
        if grouped:
            assert not set(groups[train]) & set(groups[test])
        else:
            assert np.abs(np.bincount(y[test], minlength=3) - np.bincount(y, minlength=3) * len(test) / 60).max() < 2


@settings(max_examples=40)
@given(st.lists(st.integers(0, 8), min_size=2, max_size=40), st.integers(2, 6), st.none() | st.floats(0.01, 0.99))
def test_forward_splits_train_on_all_earlier_rows_and_part_no_ties(times, n_folds, holdout):
    times, wanted = np.array(times), 1 if holdout else n_folds
    data, protocol = numbers(len(times), times=times), Protocol(folds=n_folds, holdout=holdout)
    if len(set(times)) <= wanted:
        with pytest.raises(InputError, match=r"different times|the same time"):
            make_splits(data, protocol, 0)
        return
    splits = make_splits(data, protocol, 0)
    assert len(splits) == wanted
    for train, test in splits:
        assert sorted(train) == np.flatnonzero(times < times[test].min()).tolist()
    assert sorted(np.concatenate([splits[0].train, *(test for _, test in splits)])) == list(range(len(times)))


@settings(max_examples=40)
@given(st.integers(7, 60), st.integers(2, 6))
def test_without_ties_they_are_those_of_scikit_learn(n_rows, n_splits):
    times = np.arange(n_rows)
    assert as_lists(forward_splits(times, None, n_splits)) == as_lists(TimeSeriesSplit(n_splits).split(times))


@settings(max_examples=40)
@given(st.integers(0, 1000))
def test_a_learning_curves_subsets_are_nested_and_keep_the_classes_in_proportion(seed):
    y = np.random.default_rng(seed).permutation(np.repeat([0, 1, 2], [70, 26, 4]))
    data = Dataset("", np.zeros((100, 1)), y)
    split = make_splits(data, Protocol(folds=4), seed)[0]
    larger = split
    for size, subset in zip([60, 20, 3], training_subsets(data, split, [60, 20, 3], seed), strict=True):
        assert len(set(subset.train)) == size and set(subset.train) < set(larger.train) and subset.test is split.test
        counts = np.bincount(y[subset.train], minlength=3)
        assert counts.all() and np.abs(counts - np.bincount(y[split.train]) * size / 75).max() < 2
        larger = subset


def test_with_times_they_are_the_latest_rows():
    data = numbers(10, times=-np.arange(10))
    [split] = make_splits(data, Protocol(holdout=0.2), 0)
    assert as_lists(training_subsets(data, split, [3], 0)) == [([4, 3, 2], [1, 0])]


@pytest.mark.parametrize(
    ("labels", "kind", "tested"),
    [
        ("Train,TEST,train ,test", "fixed", [[1, 3]]),
        ("train,valid,test,train", "fixed", [[2]]),
        ("training,validation,training,training", "fixed", [[1]]),
        ("10,9,-1,10", "given", [[1], [0, 3]]),
        ("b,a,b,c", "given", [[1], [0, 2], [3]]),
    ],
)
def test_a_split_column(labels, kind, tested):
    splitting = split_data(numbers(4, folds=np.array(labels.split(","))), Protocol(), 0)
    assert splitting.kind == kind
    assert as_lists(splitting.splits) == [([row for row in range(4) if row not in test], test) for test in tested]


def test_a_splitter_is_seeded_and_may_be_written_in_a_study_file():
    table = {"make": "sklearn.model_selection:ShuffleSplit", "n_splits": 2}
    first, again, other = (
        as_lists(make_splits(numbers(30), Protocol(cv=cv), seed))
        for cv, seed in [(ShuffleSplit(2), 0), (table, 0), (table, 1)]
    )
    assert first == again != other


@pytest.mark.parametrize("cv", [[([0, 1, 2], [3, 4, 5])], PredefinedSplit([-1, -1, -1, 0, 0, 0])])
def test_listed_rows_are_counted_as_they_were_given(cv):
    data = numbers(4, source_rows=np.array([0, 2, 3, 4]), n_source_rows=6)
    assert as_lists(make_splits(data, Protocol(cv=cv), 0)) == [([0, 1], [2, 3])]


def test_a_splitters_splits_are_told_in_words():
    one, two = (split_data(numbers(30), Protocol(cv=ShuffleSplit(count)), 0).words for count in (1, 2))
    assert one == "1 split from ShuffleSplit, of 27 training and 3 test rows"
    assert two == "2 splits from ShuffleSplit"


def test_the_default_number_of_folds_gives_way_to_a_small_set():
    data = Dataset("set", np.zeros((9, 1)), np.arange(9) % 3)
    splits, _, words, *_ = split_data(data, Protocol(), 0)
    assert len(splits) == 3 and words.startswith("3 folds")
    with pytest.raises(InputError, match="--folds 3 or fewer"):
        split_data(data, Protocol(folds=5), 0)


def test_standard_splits_are_each_used_once():
    data = numbers(6, draws=tuple(KFold(3).split(range(6))))
    whole, part = (split_data(data, Protocol(kind="standard", splits=count), 5) for count in (None, 2))
    assert (whole.kind, part.kind) == ("folds", "holdout")
    assert as_lists(whole.splits) == as_lists(data.draws) and as_lists(part.splits) == as_lists(data.draws[:2])


@pytest.mark.parametrize(
    ("fields", "protocol", "message"),
    [
        ({"folds": np.array(["a"] * 6)}, {}, "one value"),
        ({"folds": np.array(["train", "test", "tset"] * 2)}, {}, "mixes train or test"),
        ({"folds": np.arange(6)}, {"repeats": 2}, "same in every repeat"),
        ({"folds": np.arange(6)}, {"holdout": 0.5}, "has a split column"),
        ({"folds": np.arange(6), "n_train": 3}, {}, "has a split column"),
        ({"folds": np.arange(6) % 2, "groups": np.arange(6) // 2}, {}, "group on both sides"),
        ({"folds": np.arange(6) // 3, "times": np.arange(6)}, {}, "no earlier"),
        ({"folds": np.arange(6) // 3, "weights": np.arange(6) // 3}, {}, "no test row with a weight"),
        ({"n_train": 3, "times": np.arange(6) // 2}, {}, "no earlier"),
        ({"times": np.arange(6)}, {"repeats": 2}, "same in every repeat"),
        ({"times": np.arange(6), "groups": np.arange(6) % 2}, {"folds": 2}, "none is left to train on"),
        ({}, {"cv": [([0, 1], [1, 2])]}, "tests rows that it trains on"),
        ({}, {"cv": [([0, 1], [])]}, "no test rows"),
        ({}, {"cv": [([0, 1], [6])]}, "from 0 to 5"),
        ({}, {"cv": []}, "no splits"),
        ({}, {"cv": KFold(7)}, "cannot split set"),
        ({}, {"cv": 2.5}, "give a scikit-learn splitter"),
        ({"groups": np.arange(6) % 2}, {"cv": KFold(2)}, "group on both sides"),
        ({}, {"kind": "fixed"}, "no fixed split"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_splits_that_would_mislead_are_refused(fields, protocol, message):
    with pytest.raises(InputError, match=message):
        make_splits(numbers(6, **fields), Protocol(**protocol), 0)


@pytest.mark.parametrize(("n_rows", "protocol"), [(20_000, {"folds": 10_000}), (50, {"cv": LeavePOut(20)})])
def test_too_many_splits_are_refused(n_rows, protocol):
    with pytest.raises(InputError, match="limit"):
        make_splits(numbers(n_rows), Protocol(**protocol), 0)


@pytest.mark.parametrize(
    "cv", [TimeSeriesSplit(), "sklearn.model_selection:TimeSeriesSplit", {"make": "a:TimeSeriesSplit"}]
)
def test_tuning_goes_forward_however_a_time_series_splitter_is_given(cv):
    assert goes_forward(cv) and not goes_forward("sklearn.model_selection:KFold") and not goes_forward(None)


@given(st.lists(st.integers(0, 4), min_size=6, max_size=60), st.integers(2, 6), st.booleans(), st.integers(0, 2**31))
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_folds_without_groups_are_scikit_learns(labels, n_folds, stratified, seed):
    y = np.array(labels)
    n_folds = min(n_folds, np.bincount(y).max())
    splitter = (StratifiedKFold if stratified else KFold)(n_folds, shuffle=True, random_state=seed)
    for ours, theirs in zip(make_folds(y, None, n_folds, stratified, seed), splitter.split(y, y), strict=True):
        assert all(map(np.array_equal, ours, theirs))
