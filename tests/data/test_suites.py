import hashlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esl11bench import InputError, load_dataset
from esl11bench.harness.data.catalogue import SUITE_SETS
from esl11bench.harness.data.suites import in_half, published_splits, stratified_folds, suite_names

# Shipped scores, and the scores that users have published, rest on these splits. They must never change.
SPLIT_DIGESTS = {
    "tabular": "c0cf68a5ae4b5611",
    "tabular-large": "70abb90df0aaff59",
    "uci-regression": "945655514a9a27d4",
    "wide": "72ccaee575b717e1",
}


def test_the_suites_have_their_stated_sizes_and_halves():
    assert Counter((member.suite, member.half) for member in SUITE_SETS.values()) == {
        ("tabular", "development"): 12,
        ("tabular", "test"): 12,
        ("tabular-large", "development"): 2,
        ("tabular-large", "test"): 1,
        ("uci-regression", "development"): 5,
        ("uci-regression", "test"): 4,
        ("wide", "development"): 6,
        ("wide", "test"): 6,
    }


@pytest.mark.parametrize("suite", SPLIT_DIGESTS)
def test_every_set_has_its_listed_shape_and_its_pinned_splits(data_dir, suite):
    digest = hashlib.sha256()
    for name in suite_names(suite):
        member, data = SUITE_SETS[name], load_dataset(name.swapcase(), data_dir, seed=len(name))
        assert (data.name, data.X.shape, len(data.fixed_splits)) == (name, (member.rows, member.inputs), member.splits)
        assert member.classes == (len(set(data.y)) if data.task == "classification" else 0)
        for train, test in data.fixed_splits:
            digest.update(np.r_[train, -1, test].astype("<i8").tobytes())
    assert digest.hexdigest()[:16] == SPLIT_DIGESTS[suite]


def test_no_input_gives_the_target_away(data_dir):
    assert "Instance_name" not in load_dataset("splice", data_dir).X
    naval, columns = load_dataset("naval", data_dir), np.loadtxt(data_dir / "uci-regression" / "naval.txt").T
    assert np.array_equal(naval.X.T, columns[:16]) and np.array_equal(naval.y, columns[16])


def test_the_splits_are_pinned_without_any_file():
    first, second = stratified_folds("toy", np.array(list("aaaaaabbbb")), 2)
    assert (first[1].tolist(), second[1].tolist()) == ([7, 3, 8, 4, 0], [6, 1, 5, 2, 9])
    train, test = published_splits(506, 20)[0]
    assert (len(train), test[:5].tolist()) == (455, [431, 115, 470, 216, 264])


@given(st.lists(st.integers(0, 6), min_size=5, max_size=80), st.text(max_size=5))
def test_folds_test_every_row_once_and_share_out_each_class_evenly(labels, name):
    y = np.array(labels)
    folds = stratified_folds(name, y, 5)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    assert all(sorted(np.r_[train, test]) == list(range(len(y))) for train, test in folds)
    counts = np.array([np.bincount(y[test], minlength=7) for _, test in folds])
    assert np.ptp(counts, axis=0).max() <= 1 and np.ptp(counts.sum(1)) <= 1


def test_a_half_is_chosen_by_name_or_refused_with_the_cause():
    assert in_half(["Car", "ilpd", "allaml"], "Test") == ["Car", "allaml"]
    for names, half, cause in [
        (["car"], "dev", "development"),
        (["car", "arcene"], "test", "arcene is in neither half"),
        (["car"], "development", "None of these"),
    ]:
        with pytest.raises(InputError, match=cause):
            in_half(names, half)
