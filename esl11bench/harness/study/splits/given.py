"""Splits that the user gives: by a column, by a scikit-learn splitter, or as lists of rows."""

import copy
from collections.abc import Iterable

import numpy as np
import pandas as pd

from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.study.building import Foreign, locate, made
from esl11bench.harness.study.splits.folds import Split, check_split_count, split_of

_TRAINING = {"train", "training", "-1"}  # -1 as in scikit-learn's PredefinedSplit
_VALIDATION = {"valid", "validation", "val", "dev", "development"}
_TEST = {"test", "testing"}
_MOST_SPLITS = 10_000


def tested_labels(data: Dataset) -> list[str]:
    """The values of the split column that are each tested once. Rows with another value always train."""
    assert data.folds is not None
    labels = set(_fold_labels(data.folds))
    if len(labels) < 2:
        raise InputError(f"{data.name}: the split column has one value, so there is nothing to train or to test on")
    # Beside a test set, validation rows are for tuning, which takes its own folds from all the training rows.
    tested = labels - _TRAINING - _VALIDATION if labels & _TEST else labels - _TRAINING
    if not tested:
        raise InputError(f"{data.name}: the split column marks every row for training")
    if labels & (_TEST | _TRAINING - {"-1"}) and len(tested) > 1 and not all(map(str.isdecimal, tested)):
        raise InputError(
            f"{data.name}: the split column mixes train or test with other values: {', '.join(sorted(labels)[:8])}. "
            "Write train and test, or the number of each row's fold."
        )
    if len(tested) > _MOST_SPLITS:
        raise InputError(f"{data.name}: the split column has {len(tested):,} values; the limit is {_MOST_SPLITS:,}")
    return sorted(tested, key=lambda label: (len(label), label))  # so that 10 follows 9


def _fold_labels(folds: np.ndarray) -> pd.Series:
    return pd.Series(folds).astype(str).str.strip().str.casefold()


def column_splits(data: Dataset) -> list[Split]:
    assert data.folds is not None
    tested = tested_labels(data)
    check_split_count(data, len(tested))
    numbers = pd.Index(tested).get_indexer(_fold_labels(data.folds))
    return [split_of(np.flatnonzero(numbers != n), np.flatnonzero(numbers == n)) for n in range(len(tested))]


def goes_forward(cv: object) -> bool:
    """Whether the splitter takes the rows to be in order of time."""
    return "TimeSeriesSplit" in [describe_splitter(cv), *(kind.__name__ for kind in type(cv).__mro__)]


def describe_splitter(cv: object) -> str:
    if isinstance(cv, dict | str):
        address = cv if isinstance(cv, str) else str(cv.get("make"))
        return address.rpartition(":")[2]
    return type(cv).__name__ if hasattr(cv, "split") else "a list of rows"


def splitter_splits(data: Dataset, cv: object, seed: int) -> list[Split]:
    """This may import the user's code. A `random_state` that was left open gets the seed."""
    try:
        splits = []
        for train, test in _pairs(data, cv, seed):
            splits.append(split_of(train, test))
            check_split_count(data, len(splits))
            if len(splits) > _MOST_SPLITS:
                raise InputError(f"it gives over {_MOST_SPLITS:,} splits, the limit")
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"cv cannot split {data.name}: {cause}") from None
    if not splits:
        raise InputError(f"cv gives no splits of {data.name}")
    return splits


def _pairs(data: Dataset, cv: object, seed: int) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    from sklearn.model_selection import PredefinedSplit

    splitter: Foreign = locate(cv) if isinstance(cv, str) else cv
    if isinstance(splitter, dict):
        splitter = made(splitter)
    if isinstance(splitter, type):
        splitter = splitter()
    if isinstance(splitter, PredefinedSplit):
        splitter = splitter.split()
    if not hasattr(splitter, "split"):
        if not isinstance(splitter, Iterable) or isinstance(splitter, dict):
            raise InputError("give a scikit-learn splitter, or a list of (training rows, test rows)")
        return ((_kept_rows(data, train), _kept_rows(data, test)) for train, test in splitter)
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", 0) is None:
        splitter.random_state = seed
    X = data.X
    if isinstance(X, np.ndarray) and data.feature_names:
        X = data.to_frame()
    if isinstance(X, pd.DataFrame) and data.index is not None:
        X = X.set_axis(data.index)
    n_rows = len(data.y)
    pairs = splitter.split(X, data.y, data.groups)
    return ((_positions(train, n_rows), _positions(test, n_rows)) for train, test in pairs)


def _positions(listed: object, n_rows: int) -> np.ndarray:
    rows = np.asarray(listed)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if not rows.size:
        return np.zeros(0, int)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows:
        raise InputError(f"rows must be given by their positions, from 0 to {n_rows - 1}")
    return rows


def _kept_rows(data: Dataset, listed: object) -> np.ndarray:
    """A list counts the rows as they were given, of which some may have been left out since."""
    if data.source_rows is None or data.n_source_rows is None:
        return _positions(listed, len(data.y))
    kept = pd.Index(data.source_rows).get_indexer(_positions(listed, data.n_source_rows))
    return kept[kept >= 0]
