"""The sets of the standard suites, with their splits and halves."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from esl11bench.errors import InputError, unknown
from esl11bench.harness.data.catalogue import SUITE_SETS, DataFolder, SuiteSet
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.tabarena.sets import TABARENA, find_arena_set
from esl11bench.harness.data.tables.formats import read_arff

SUITES = tuple(dict.fromkeys(member.suite for member in SUITE_SETS.values()))
HALVES = ("development", "test")
_BY_LOWER_CASE = {name.lower(): member for name, member in SUITE_SETS.items()}

Splits = tuple[tuple[np.ndarray, np.ndarray], ...]


def find_set(name: str) -> SuiteSet | None:
    """The suites' set of this name, in any letter case."""
    return _BY_LOWER_CASE.get(name.strip().lower())


def suite_names(suite: str, half: str | None = None) -> list[str]:
    """The names of a suite's sets, or of one half of them, smallest first.

    >>> suite_names("tabular-large", "development")
    ['letter', 'electricity']
    """
    if suite not in SUITES:
        raise unknown("suite", suite, SUITES)
    names = [name for name, member in SUITE_SETS.items() if member.suite == suite]
    return names if half is None else in_half(names, half)


def in_half(names: Sequence[str], half: str, suite: str | None = None) -> list[str]:
    """Those of the named sets that belong to the development half, or to the test half.

    TabArena has its own sets under some of the standard suites' names, so the study's `suite` says which are meant.
    """
    half = half.strip().lower()
    if half not in HALVES:
        raise unknown("half", half, HALVES)
    kept = []
    for name in names:
        member = find_arena_set(name) if suite == TABARENA else find_set(name)
        if member is None:
            raise InputError(f"{name} is in neither half: only the sets of {', '.join(SUITES)} are. Leave out --half.")
        if member.half == half:
            kept.append(name)
    if not kept:
        raise InputError(f"None of these sets is in the {half} half: {', '.join(names)}")
    return kept


def stratified_folds(name: str, y: np.ndarray, n_folds: int) -> Splits:
    """Deal the rows out like cards, class after class, each class in the order of its rows' hashes.

    No random number generator takes part, so no release of a library can change the folds. The training rows come
    in the order of their hashes too, since many files are sorted by class.
    """
    hashes = [hashlib.sha256(f"{name}:{row}".encode()).digest() for row in range(len(y))]
    shuffled = np.array(sorted(range(len(y)), key=hashes.__getitem__))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    fold_of_row = np.empty(len(y), int)
    fold_of_row[by_class] = np.arange(len(y)) % n_folds
    folds = fold_of_row[shuffled]
    return tuple((shuffled[folds != fold], shuffled[folds == fold]) for fold in range(n_folds))


def published_splits(n_rows: int, n_splits: int) -> Splits:
    """The 90/10 splits of Hernandez-Lobato and Adams (2015). NumPy guarantees RandomState's stream for good."""
    generator = np.random.RandomState(1)
    n_train = round(0.9 * n_rows)
    orders = [generator.permutation(n_rows) for _ in range(n_splits)]
    return tuple((order[:n_train], order[n_train:]) for order in orders)


def _read_classes(member: SuiteSet, path: Path) -> tuple[pd.DataFrame | np.ndarray, np.ndarray]:
    if path.suffix == ".mat":
        from scipy.io import loadmat

        content = loadmat(path)
        return np.ascontiguousarray(content["X"], float), content["Y"].ravel().astype(int)
    table = read_arff(path).drop(columns=list(member.ignore))
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy(str)


def load_suite_set(member: SuiteSet, folder: DataFolder) -> Dataset:
    path = folder.checked(member.name) / member.file
    notes = (f"{member.name}: {member.note}",) if member.note else ()
    if member.classes:
        X, y = _read_classes(member, path)
        return Dataset(member.name, X, y, draws=stratified_folds(member.name, y, member.splits), notes=notes)
    rows = np.loadtxt(path)
    X = rows[:, : member.inputs].copy()
    y = rows[:, member.inputs].copy()
    return Dataset(member.name, X, y, "regression", draws=published_splits(len(y), member.splits), notes=notes)
