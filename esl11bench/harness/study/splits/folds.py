"""Random splits, and the nested subsets of a learning curve. Classes are codes."""

import hashlib
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import Dataset

MOST_LISTED_ROWS = 100_000_000  # over all of one set's splits, which are held in memory
_MANY_GROUPS = 2000  # so many are slow to balance one by one, and balance well enough when dealt out as rows are


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def split_of(train: np.ndarray, test: np.ndarray) -> Split:
    return Split(train.astype(np.int32), test.astype(np.int32))


def check_split_count(data: Dataset, n_splits: int) -> None:
    most = MOST_LISTED_ROWS // len(data.y)
    if n_splits > most:
        raise InputError(
            f"{data.name} has {len(data.y):,} rows, for which the limit is {most:,} splits: "
            f"splits times rows may be at most {MOST_LISTED_ROWS:,}."
        )


def seed_from(*names: object) -> int:
    """A seed that depends on names alone, not on the order in which work is done."""
    return int.from_bytes(hashlib.sha256(repr(names).encode()).digest()[:4]) >> 1


def most_folds(y: np.ndarray, groups: np.ndarray | None, stratified: bool) -> int:
    by_rows = int(np.bincount(y).max()) if stratified else len(y)
    return by_rows if groups is None else min(by_rows, len(np.unique(groups)))


def _deal(classes: np.ndarray | None, n_rows: int, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold, as scikit-learn's shuffled StratifiedKFold or KFold gives it. Those are slow to import."""
    generator, folds = np.random.RandomState(seed), np.empty(n_rows, int)
    in_turn = np.arange(n_rows) % n_folds
    if classes is None:
        folds[generator.permutation(n_rows)] = np.sort(in_turn)
        return folds
    start = 0
    for label in pd.unique(classes):  # in the order in which they first appear
        members = np.flatnonzero(classes == label)
        folds[members] = generator.permutation(np.sort(in_turn[start : start + len(members)]))
        start += len(members)
    return folds


def make_folds(y: np.ndarray, groups: np.ndarray | None, n_folds: int, stratified: bool, seed: int) -> list[Split]:
    if groups is None:
        folds_of_rows = _deal(y if stratified else None, len(y), n_folds, seed)
        return [
            split_of(*map(np.flatnonzero, (folds_of_rows != fold, folds_of_rows == fold))) for fold in range(n_folds)
        ]
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    if stratified:
        _, firsts, units = np.unique(groups, return_index=True, return_inverse=True)
        if len(firsts) >= _MANY_GROUPS and np.bincount(y[firsts]).max() >= n_folds:
            tested = [np.isin(units, fold.test) for fold in make_folds(y[firsts], None, n_folds, stratified, seed)]
            return [split_of(np.flatnonzero(~is_tested), np.flatnonzero(is_tested)) for is_tested in tested]
    kind = StratifiedGroupKFold if stratified else GroupKFold
    with warnings.catch_warnings(action="ignore"):  # of classes that are smaller than the number of folds
        folds = [split_of(*fold) for fold in kind(n_folds, shuffle=True, random_state=seed).split(y, y, groups)]
    if not all(len(fold.test) for fold in folds):  # stratifying a few uneven groups can leave a fold empty
        folds = [split_of(*fold) for fold in GroupKFold(n_folds, shuffle=True, random_state=seed).split(y, y, groups)]
    return folds


def hold_out(data: Dataset, share: float, seed: int) -> Split:
    """Take evenly spaced units in the order of their classes, which stratifies however small they are."""
    labels = np.arange(len(data.y)) if data.groups is None else data.groups
    _, first_rows, units = np.unique(labels, return_index=True, return_inverse=True)
    n_units = len(first_rows)
    if n_units < 2:
        raise InputError(f"{data.name} has one group, so it cannot be split")
    n_test = int(np.clip(round(share * n_units), 1, n_units - 1))
    rng = np.random.default_rng(seed)
    classes = data.y[first_rows] if data.task == "classification" else np.zeros(n_units)
    order = np.lexsort([rng.random(n_units), classes])
    places = (np.arange(n_test) + rng.random()) * n_units / n_test
    is_tested = np.isin(units, order[places.astype(int)])
    return Split(np.flatnonzero(~is_tested), np.flatnonzero(is_tested))


def training_subsets(data: Dataset, split: Split, sizes: Sequence[int], seed: int) -> list[Split]:
    """For each size, that many training rows and the same test rows. Each subset holds all the smaller ones.

    Rows with times are taken from the latest back. Others are taken at random, with classes in proportion.
    """
    if not sizes:
        return []
    if data.times is not None:
        order = np.argsort(data.times[split.train], kind="stable")[::-1]
    else:
        order = np.random.default_rng(seed).permutation(len(split.train))
        if data.task == "classification":
            order = order[_interleaved(data.y[split.train[order]])]
    return [Split(split.train[np.sort(order[:size])], split.test) for size in sizes]


def _interleaved(y: np.ndarray) -> np.ndarray:
    """An order that starts with one row of each class, and keeps the classes in proportion from there on."""
    progress = np.empty(len(y))
    for code in np.unique(y):
        members = np.flatnonzero(y == code)
        progress[members] = (np.arange(len(members)) + 0.5) / len(members)
        progress[members[0]] = 0
    return np.argsort(progress, kind="stable")
