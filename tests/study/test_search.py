import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from esl11bench.harness.study.search import candidates
from esl11bench.harness.study.spec import MethodSpec


def space(**search):
    return MethodSpec(search=search).search


def test_every_search_space_gets_the_same_budget():
    tried = candidates({"a": list(range(1000)), "b": list(range(1000))}, 8, 0)
    assert len({tuple(sorted(settings.items())) for settings in tried}) == 8 and tried[0] == {"a": 0, "b": 0}


@settings(max_examples=40)
@given(st.integers(0, 1000), st.integers(1, 30))
def test_ranges_start_in_the_middle_and_are_covered_evenly_on_their_own_scales(seed, budget):
    search = space(a={"uniform": [-1, 3]}, b={"log_uniform": [1e-4, 1]}, c={"integer": [1, 3]}, d=["x", "y"])
    first, *others = candidates(search, budget, seed)
    assert first == {"a": 1, "b": pytest.approx(0.01), "c": 2, "d": "x"} and len(others) == budget - 1
    for key, distribution in ("a", stats.uniform(-1, 4)), ("b", stats.loguniform(1e-4, 1)):
        parts = [int(distribution.cdf(settings[key]) * len(others)) for settings in others]
        assert sorted(parts) == list(range(len(others)))
    if budget > 6:
        assert {repr(settings["c"]) for settings in others} == {"1", "2", "3"}


def test_no_whole_number_is_tried_twice():
    assert candidates(space(k={"integer": [2, 4]}), 8, 0) == [{"k": 2}, {"k": 3}, {"k": 4}]


@pytest.mark.parametrize(
    ("spelled", "written"),
    [
        (stats.loguniform(0.1, 10), {"log_uniform": [0.1, 10]}),
        ({"Log-Uniform": (0.1, 10)}, {"log_uniform": [0.1, 10]}),
        (stats.uniform(1, 2), {"uniform": [1, 3]}),
        (stats.randint(1, 5), {"integer": [1, 4]}),
        (np.arange(2), [0, 1]),
        (range(2), [0, 1]),
    ],
)
def test_pythons_spellings_mean_what_a_study_files_do(spelled, written):
    assert MethodSpec(search={"a": spelled}).model_dump()["search"] == {"a": written}
