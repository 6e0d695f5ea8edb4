"""What we change in how Numba compiles. These are the tests to run on a new release of it."""

import gc
import sys
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from numba import njit
from numba.core.codegen import JITCodeLibrary
from numba.core.errors import TypingError
from numba.core.registry import cpu_target

from esl11bench.kernels.jit import cache
from esl11bench.kernels.jit.compiler import helper, kernel, subroutine


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    """The real one's key does not cover this file."""
    monkeypatch.setattr(cache, "_folder", lambda _: tmp_path)


def test_machine_code_is_made_once_for_each_kernel_and_never_for_a_helper(monkeypatch):
    @helper
    def smallest(values):
        return min(values[0], np.zeros(1)[0])

    @subroutine
    def shifted(values, shift):
        return smallest(values) + shift

    @kernel
    def twice(values):
        return shifted(values, 10) + shifted(values, 200) + smallest(values)

    cpu_target.target_context.refresh()
    made = []
    make = JITCodeLibrary._finalize_specific
    monkeypatch.setattr(JITCodeLibrary, "_finalize_specific", lambda library: made.append(library) or make(library))
    assert twice(np.array([-1.0])) == 207
    assert [library.name.rpartition(".")[2] for library in made] == ["shifted", "twice"]
    assert [callee.kernel.rpartition(".")[2] for callee in made[1].called] == ["shifted"]


def test_a_borrower_counts_no_references_and_leaks_none():
    @helper
    def ends(pair):
        _, right = pair
        return pair.left[1:][0] + right[-1]

    @kernel
    def borrow(pair):
        return ends(pair)

    pair = Pair(np.arange(3.0), np.arange(5.0))
    borrow(pair)
    before = sys.getrefcount(pair.left)
    result = borrow(pair)
    after = sys.getrefcount(pair.left)
    assert (result, after) == (5, before)
    assert "call void @NRT_incref" not in borrow.inspect_llvm(borrow.signatures[0])


def test_new_arrays_live_as_long_as_they_are_used_and_no_longer():
    @helper
    def fresh(value):
        return Pair(np.full(10_000, value), np.full(10_000, -value))

    @helper
    def left_of(pair):
        return pair.left

    @helper
    def picked(values, index):
        return values[index][0]

    @kernel
    def own(index):
        kept = left_of(fresh(1.0))
        return picked(fresh(20.0).left, index) + kept[0]

    index = np.arange(10_000)
    own(index)
    tracemalloc.start()
    results = {own(index) for _ in range(10)}
    held, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert results == {21} and held < 80_000 < most


def test_a_function_that_makes_arrays_neither_frees_nor_leaks_those_that_it_is_given():
    @helper
    def either(given, fallback, is_fresh):
        if is_fresh:
            fallback = np.zeros(3)
        return Pair(given, fallback)

    @kernel
    def passed_on(pair, is_fresh):
        return either(pair.left, pair.right, is_fresh)

    pair = Pair(np.arange(3.0), np.arange(5.0))
    passed_on(pair, True)
    before = list(map(sys.getrefcount, pair))
    for is_fresh in True, False:
        assert [array.sum() for array in passed_on(pair, is_fresh)] == [3, 0 if is_fresh else 10]
    assert list(map(sys.getrefcount, pair)) == before


def test_an_error_passes_through_every_kind_of_caller():
    @helper
    def refuse(x):
        if x < 0:
            raise ValueError("negative")
        return x

    @subroutine
    def middle(x):
        return refuse(x)

    with pytest.raises(ValueError, match="negative"):
        kernel(lambda x: middle(x))(-1)


def test_other_peoples_functions_compile_as_usual_afterwards():
    @helper
    def spread(values):
        return values.max() - np.ones(2).min()

    ours = kernel(lambda values: spread(values))
    assert ours(np.arange(4.0)) == 2
    with pytest.raises(TypingError):
        ours(None)
    theirs = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(lambda values: spread(values) + values.max())
    assert theirs(np.arange(4.0)) == 5
    assert type(theirs.overloads[theirs.signatures[0]].library) is JITCodeLibrary and gc.isenabled()
