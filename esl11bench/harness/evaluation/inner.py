"""Splitting the training rows again, by the rules of the outer splits."""

import numpy as np

from esl11bench.harness.evaluation.encoding import Rows
from esl11bench.harness.study.spec import Tuning
from esl11bench.harness.study.splits import Split, forward_splits, make_folds, most_folds


def inner_splits(rows: Rows, stratified: bool, tuning: Tuning, seed: int) -> list[Split]:
    """The folds to tune on: none if the rows are too few, and only the first if those hold out enough rows."""
    if rows.times is not None:
        n_folds = min(tuning.folds, len(np.unique(rows.times)) - 1)
        # The latest comes first, since it is the most like the test.
        splits = forward_splits(rows.times, rows.groups, n_folds)[::-1] if n_folds >= 1 else []
    else:
        n_folds = min(tuning.folds, most_folds(rows.y, rows.groups, stratified))
        splits = make_folds(rows.y, rows.groups, n_folds, stratified, seed) if n_folds >= 2 else []
    splits = [split for split in splits if _can_train(rows, split.train, stratified)]
    held_out = np.cumsum([len(split.test) for split in splits])
    return splits[: 1 + np.searchsorted(held_out, tuning.enough_rows)]


def _can_train(rows: Rows, train: np.ndarray, stratified: bool) -> bool:
    if rows.weights is not None:
        train = train[rows.weights[train] > 0]
    return len(np.unique(rows.y[train])) > 1 if stratified else len(train) > 0
