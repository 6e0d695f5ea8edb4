"""What each column is good for: as an input, or as the target, groups, times, folds or weights."""

import re
import warnings
from collections import Counter

import numpy as np
import pandas as pd

from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import Task
from esl11bench.harness.data.tables.cells import DATE, folded, tidy
from esl11bench.harness.data.tables.columns import Values
from esl11bench.harness.data.tables.content import Content, Text, as_text
from esl11bench.harness.data.tables.options import some

_FEW_LEVELS = 20
_MOST_CLASSES = 1000
_LEAST_ROWS = 4
_SAVED_INDEX = re.compile(r"__index_level_\d+__|unnamed: ?0(\.\d+)?|level_0|\.\.\.1", re.IGNORECASE)  # pandas' and R's
_INDEX = re.compile(r"index|row[ _.]?(names?|number)?", re.IGNORECASE)
_IDENTIFIER = re.compile(r"(?i:(^|[ _.-])(id|uuid|identifier)$|^id[ _.-])|[a-z]I[Dd]$")
_DATE_NAME = re.compile(r"(?i:(\b|_)(date|day|(date)?time(stamp)?|when|at|on)(\b|_))|[a-z]Date\b")
_DAY_AND_MONTH = re.compile(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b")
_SHORT_YEAR = re.compile(r"^(\d\d?[-/.]\d\d?[-/.])(\d\d)\b")


def _counts_rows(values: np.ndarray) -> bool:
    first = values.min()
    return len(values) >= 10 and first in (0, 1) and np.array_equal(np.sort(values), first + np.arange(len(values)))


def _are_serial_dates(values: np.ndarray) -> bool:
    """As spreadsheets count days, from 1980 to 2050."""
    return values.dtype.kind == "f" and bool(values.min() >= 29221 and values.max() < 54789)


def why_doubtful(position: int, values: Values) -> str | None:
    """What an input may be, other than a measurement."""
    if values.dtype.kind != "f":
        return None
    if _are_serial_dates(values):
        return "a spreadsheet's dates"
    return "row numbers" if position == 0 and (np.diff(values) >= 1).all() else None


def _why_no_measure(content: Content, position: int, values: np.ndarray, distinct: np.ndarray) -> str | None:
    """Of a column of whole numbers."""
    name, is_unique = content.names[position], len(distinct) == len(values)
    is_unnamed = not name and any(content.names) and (is_unique or not any(content.names[:position]))
    is_like_index = is_unique or len(distinct) > _FEW_LEVELS or values[:10].tolist() == list(range(10))
    is_named_so = _SAVED_INDEX.fullmatch(name) or (_INDEX.fullmatch(name) and is_like_index)
    if is_unnamed or is_named_so or _counts_rows(values) or _counts_rows(values[: content.n_train]):
        return "row numbers"
    if isinstance(content.columns[position], Text) and all(DATE.fullmatch(f"{number:.0f}") for number in distinct):
        return "dates"
    return None


def why_useless(content: Content, position: int, values: Values) -> str | None:
    """Why a column is no input, judged without the target."""
    if values.dtype.kind == "M":
        return "dates"
    known = values.codes[values.codes >= 0] if isinstance(values, pd.Categorical) else values[~np.isnan(values)]
    if len(known) == 0:
        return "empty"
    if len(known) == len(values) and known.min() == known.max():
        return "constant"
    if _are_serial_dates(known) and _DATE_NAME.search(content.names[position]):
        return "dates"
    if (known != known.round()).any():
        return None
    distinct = np.unique(known)
    is_unique = len(distinct) == len(known) > 2
    if isinstance(content.columns[position], pd.Categorical):  # declared levels
        return "identifiers" if len(distinct) > max(_FEW_LEVELS, 0.95 * len(known)) else None
    if isinstance(values, np.ndarray) and (reason := _why_no_measure(content, position, values, distinct)):
        return reason
    if _IDENTIFIER.search(content.names[position]) and (is_unique or len(distinct) > _FEW_LEVELS):
        return "identifiers" if is_unique else "identifiers that repeat; see --group"
    if isinstance(values, np.ndarray):
        return None
    if all(len(level) < 80 and DATE.fullmatch(folded(level)) for level in values.categories):
        return "dates"
    if is_unique or len(distinct) > max(_FEW_LEVELS, len(known) / 2):
        return "free text" if np.mean([level.count(" ") for level in values.categories]) >= 2 else "identifiers"
    return None


def read_target(name: str, values: Values, task: str | None, remarks: list[str]) -> tuple[np.ndarray, np.ndarray, Task]:
    """The rows that can be used, their targets, and the task. The target's description leads the remarks."""
    rows = np.flatnonzero(~pd.isna(values))
    if len(rows) < len(values):
        remarks.append(f"rows left out because the target is missing: {len(values) - len(rows):,}")
    if len(rows) < _LEAST_ROWS:
        raise InputError(f"Only {len(rows)} rows have a value of the target {name}; {_LEAST_ROWS} or more are needed.")
    is_text = values.dtype.kind != "f"
    y = as_text(values[rows]).cells.to_numpy() if is_text else values[rows]
    levels, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(levels) == 1:
        raise InputError(f"The target {name} has a single class, {levels[0]}. Name another column with --target.")
    is_whole = not is_text and bool((levels % 1 == 0).all() and np.abs(levels).max() < 2**53)
    if task is None and not is_text and len(levels) > (_FEW_LEVELS if is_whole else 2):
        task = "regression"
        why = f"over {_FEW_LEVELS} different numbers" if is_whole else "fractions"
        remarks.append(f"the target holds {why}, so it is taken as continuous (--task says otherwise)")
    if task == "regression" and is_text:
        raise InputError(f"The target {name} holds categories, such as {levels[0]!r}. To regress on it, see --numeric.")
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


def _with_century(date: re.Match[str]) -> str:
    return date[1] + ("19" if date[2] > "68" else "20") + date[2]


def read_times(name: str, values: Values) -> np.ndarray:
    """Numbers as they are, and dates as microseconds. 01/02/2024 is read whichever way fits the whole column."""
    if isinstance(values, np.ndarray):
        return values.astype(np.int64) if values.dtype.kind == "M" else values
    if values.ordered:
        return values.codes.astype(np.int64)
    values = values.remove_unused_categories()
    cells = pd.Series([tidy(str(level)) for level in values.categories])
    if not (numbers := pd.to_numeric(cells, errors="coerce")).hasnans:
        return numbers.to_numpy()[values.codes]
    dates = cells.str.replace(_SHORT_YEAR, _with_century, regex=True)
    dates = dates.where(dates.str.contains(r"\d{4}|\d[- ]?[A-Za-z]{3,}[- ]?\d\d"))  # pandas would make up a year
    with warnings.catch_warnings(action="ignore"):
        spelled = [dates.str.replace(_DAY_AND_MONTH, order, regex=True) for order in (r"\3-\2-\1", r"\3-\1-\2")]
        readings = [pd.to_datetime(reading, format="mixed", errors="coerce", utc=True) for reading in spelled]
    best, other = sorted(readings, key=lambda reading: reading.isna().sum())
    if best.hasnans:
        raise InputError(f"The time column {name} holds {cells[best.isna()].iloc[0]!r}, which is not a date.")
    if not other.hasnans and not best.rank().equals(other.rank()):
        raise InputError(
            f"In the time column {name}, {cells[best != other].iloc[0]!r} may have its day or its month first, "
            "and the order of the rows depends on it. Write dates as 2024-01-31."
        )
    return best.dt.tz_localize(None).to_numpy("datetime64[us]").astype(np.int64)[values.codes]
