"""What each column is good for: as an input, or as the target, groups, times, folds or weights."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from esl11bench.columns.schema import Column
from esl11bench.columns.text import LARGEST_EXACT, spelled
from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import Dataset, Task
from esl11bench.harness.data.tables.content import Content
from esl11bench.harness.data.tables.options import some
from esl11bench.harness.data.tables.reader import Values, values_of

_FEW_LEVELS = 20
_MOST_CLASSES = 1000
_LEAST_ROWS = 4
_LEAST_COUNT = 10  # rows, for a run of whole numbers to be no accident
_LONG_COUNT = 100  # rows; no scale of ages or doses goes on for so long, with one row for each step
_YEARS = range(1800, 2101)
_NO_NAME = re.compile(r"|__index_level_\d+__|unnamed: ?0(\.\d+)?|\.\.\.1", re.IGNORECASE)  # as pandas and R write it


def _gives_classes_away(numbers: np.ndarray, target: Values) -> bool:
    """Whether the rows, sorted by these numbers, fall into about one block for each class."""
    classes = pd.factorize(target)[0][np.argsort(numbers)]
    classes = classes[classes >= 0]
    n_classes = len(set(classes.tolist()))
    n_blocks = 1 + int(np.count_nonzero(np.diff(classes)))
    return 1 < n_classes <= len(classes) / _LEAST_COUNT and n_blocks <= n_classes + len(classes) // _LONG_COUNT


def _are_row_numbers(content: Content, position: int, numbers: np.ndarray, target: Values) -> bool:
    """Whole numbers that may count the rows, but may as well be measurements, are refused."""
    name, has_ties = content.names[position], len(np.unique(numbers)) < len(numbers)
    if any(content.names) and _NO_NAME.fullmatch(name) and (name or not has_ties or not any(content.names[:position])):
        return True  # a saved index, which may have gaps, or start again
    if has_ties or len(numbers) < _LEAST_COUNT:
        return False
    has_few_gaps = np.ptp(numbers) < 1.1 * len(numbers)  # some rows may have been deleted
    is_count = has_few_gaps and not (int(numbers.min()) in _YEARS and int(numbers.max()) in _YEARS)
    if is_count and (np.diff(numbers) > 0).all() and (numbers[0] in (0, 1) or len(numbers) > _LONG_COUNT):
        return True
    if is_count or _gives_classes_away(numbers, target):
        sign = f"run from {numbers.min():.0f} to {numbers.max():.0f}" if is_count else "sort the rows by class"
        raise InputError(
            f"The column {name or position + 1} may number the rows or measure them: its whole numbers never repeat, "
            f"and {sign}. Give it to --drop or to --keep."
        )
    return False


def why_no_input(content: Content, position: int, column: Column, values: Values, target: Values) -> str | None:
    """Why a study is better without a column that can be read: it says nothing, or it may say where the row was."""
    numbers = values.codes if isinstance(values, pd.Categorical) else values
    if pd.isna(values).all():
        return "empty"
    if numbers.min() == numbers.max():  # a missing value makes them differ
        return "constant"
    if column.kind != "number" or (numbers != numbers.round()).any():
        return None
    training = slice(content.n_train)  # each file may have its own count
    return "row numbers" if _are_row_numbers(content, position, numbers[training], target[training]) else None


def _labels(values: pd.Categorical) -> np.ndarray:
    """Each row's class, as the number or boolean that its level is, or else as text."""
    levels = values.categories
    known = levels.to_numpy() if levels.dtype.kind in "biuf" else np.array(list(map(str, levels)), object)
    return known[values.codes]


def as_spelled(classes: np.ndarray, cells: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Classes that a frame holds as text take their commonest spelling there, so that predictions compare with it."""
    if pd.api.types.infer_dtype(cells) != "string":
        return classes
    pairs = Counter(zip(classes.tolist(), cells.iloc[rows].tolist(), strict=True))
    spellings = dict(pair for pair, _ in reversed(pairs.most_common()))
    return np.array([spellings[label] for label in classes.tolist()], object)


def read_target(name: str, values: Values, task: str | None, remarks: list[str]) -> tuple[np.ndarray, np.ndarray, Task]:
    """The rows that can be used, their targets, and the task. The target's description leads the remarks."""
    rows = np.flatnonzero(~pd.isna(values))
    if len(rows) < len(values):
        remarks.append(f"rows left out because the target is missing: {len(values) - len(rows):,}")
    if len(rows) < _LEAST_ROWS:
        raise InputError(f"Only {len(rows)} rows have a value of the target {name}; {_LEAST_ROWS} or more are needed.")
    is_text = values.dtype.kind != "f"
    y = _labels(values[rows]) if is_text else values[rows]
    levels, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(levels) == 1:
        raise InputError(f"The target {name} has a single class, {levels[0]}. Name another column with --target.")
    is_whole = not is_text and bool((levels % 1 == 0).all() and np.abs(levels).max() < LARGEST_EXACT)
    if task is None and not is_text and len(levels) > (_FEW_LEVELS if is_whole else 2):
        task = "regression"
        why = f"over {_FEW_LEVELS} different numbers" if is_whole else "fractions"
        remarks.append(f"the target holds {why}, so it is taken as continuous (--task says otherwise)")
    if task == "regression" and is_text:
        raise InputError(f"The target {name} holds categories, such as '{levels[0]}'. To regress on it, see --numeric.")
    if task == "regression":
        remarks.insert(0, f"target {name}, continuous, from {y.min():g} to {y.max():g}")
        return rows, y, "regression"
    alone = counts == 1
    if len(levels) > _MOST_CLASSES or np.count_nonzero(~alone) < 2 or 2 * alone.sum() > len(y):
        raise InputError(
            f"The target {name} has {len(levels):,} classes, of which {alone.sum():,} have one row and are too small "
            f"to split. It needs from 2 to {_MOST_CLASSES:,}, with most rows in larger ones. See --target and --task."
        )
    if alone.any():
        remarks.append(f"classes left out because one row is too small to split: {some(list(levels[alone]))}")
    rows, y = rows[~alone[codes]], y[~alone[codes]].astype(int if is_whole else y.dtype)
    sizes = dict(sorted(Counter(y.tolist()).items()))
    if small := [label for label, size in sizes.items() if size < 5]:
        remarks.append(f"small classes are kept, and are absent from some folds: {some(small)}")
    listed = some([f"{label} ({size:,})" for label, size in sizes.items()], 30)
    remarks.insert(0, f"target {name}, {len(sizes)} classes: {listed}")
    return rows, y, "classification"


def with_role(
    data: Dataset, content: Content, role: str, column: Column, cells: pd.Series, remarks: list[str]
) -> Dataset:
    """The data set with its groups, times, folds or weights."""
    rows, name = np.asarray(data.source_rows), column.name
    values = values_of(column, cells, content)[rows]
    if len(blank := rows[pd.isna(values)]):
        raise InputError(f"The {role} column, {name}, has no value at {content.place(blank[0])}. Every row needs one.")
    if role == "group":
        groups = pd.factorize(values)[0]
        remarks.append(f"{groups.max() + 1:,} groups, each kept on one side of every split")
        return replace(data, groups=groups)
    remarks.append(f"{role}, not an input: {name}")
    if role == "time":
        times = column.codes(cells)[rows]
        return replace(data, times=(1e6 * times).round().astype(np.int64) if column.kind == "date" else times)
    if role == "split":
        return replace(data, folds=np.array(list(map(spelled, values))))
    if values.min() < 0:
        raise InputError(f"The weights column, {name}, is negative at {content.place(rows[values.argmin()])}.")
    if not values.any():
        raise InputError(f"The weights in {name} are all zero.")
    return replace(data, weights=np.asarray(values))
