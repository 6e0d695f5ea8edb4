"""What every reader returns: columns with the types that their source declares."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types
from scipy import sparse

from esl11bench.aliases import Matrix
from esl11bench.errors import InputError
from esl11bench.harness.data.tables.cells import folded
from esl11bench.harness.data.tables.options import some

# Plain text, whose meaning is guessed; a sheet's, where NA may be a level; or declared to be text.
Kind: TypeAlias = Literal["plain", "sheet", "declared"]


class Text(NamedTuple):
    cells: pa.ChunkedArray  # empty where missing
    kind: Kind = "plain"


Column: TypeAlias = np.ndarray | pd.Categorical | Text  # an array holds floats, with NaN where missing, or dates


@dataclass
class Content:
    names: list[str]
    columns: list[Column | None]  # None for those that are in `matrix`
    lines: Sequence[int]  # of each row in its file; or else its number, from 1
    unit: Literal["line", "row"] = "line"
    separator: str | None = None
    matrix: Matrix | None = None  # inputs that are taken as they are
    matrix_names: list[str] = field(default_factory=list)
    n_train: int | None = None
    index: pd.Index | None = None  # of a DataFrame

    def place(self, row: int | np.integer) -> str:
        in_test = self.n_train is not None and row >= self.n_train
        return f"{self.unit} {self.lines[int(row)]}{' of the test file' if in_test else ''}"


def as_text(column: Column | pd.Series | Sequence[object], kind: Kind = "plain") -> Text:
    if isinstance(column, Text):
        return column
    series = pd.Series(column)
    if series.dtype == float:
        series = series.convert_dtypes()  # whole numbers are written without a point
    cells = [str(cell) for cell in np.where(series.isna(), "", series.astype(object))]
    return Text(pa.chunked_array([cells], pa.string()), kind)


def from_texts(names: list[str], texts: list[Text], lines: list[int], separator: str | None = None) -> Content:
    """Without the columns that have neither a name nor a value."""
    used = [position for position, name in enumerate(names) if name or pc.max(texts[position].cells).as_py().strip()]
    return Content(
        [names[position] for position in used], [texts[position] for position in used], lines, "line", separator
    )


def from_series(series: pd.Series) -> Column:
    """Believe the type. Mixed objects are read as plain text, and so are codes too long for a float."""
    kind = types.infer_dtype(series.dropna() if series.dtype == object else series)
    if kind == "complex":
        raise InputError(f"The column {series.name} holds complex numbers.")
    if kind in ("categorical", "boolean"):
        return pd.Categorical(series)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        values = series.to_numpy(float, na_value=np.nan)
        if kind != "integer" or not (np.abs(values) >= 2**53).any():
            return values
    if kind in ("datetime64", "datetime", "date", "period"):
        dates = series.astype(str) if kind == "period" else series
        return pd.to_datetime(dates, utc=True, errors="coerce").dt.tz_localize(None).to_numpy("datetime64[us]")
    return as_text(series, "declared" if kind == "string" else "plain")


def from_pandas(frame: pd.DataFrame) -> Content:
    columns: list[Column | None] = [from_series(series) for _, series in frame.items()]
    return Content([str(name) for name in frame.columns], columns, range(1, len(frame) + 1), "row")


def _stacked(train: Column, test: Column) -> Column:
    if isinstance(train, np.ndarray) and isinstance(test, np.ndarray) and train.dtype == test.dtype:
        return np.concatenate([train, test])
    cells = pa.chunked_array(as_text(train).cells.chunks + as_text(test).cells.chunks, pa.string())
    if not isinstance(train, pd.Categorical):
        return Text(cells, as_text(train).kind)
    labels = [cell or None for cell in cells.to_pylist()]
    return pd.Categorical(labels, list(dict.fromkeys(filter(None, [*map(str, train.categories), *labels]))))


def joined(train: Content, test: Content) -> Content:
    """The test file's rows under the training file's. Columns are matched by name, where both have names."""
    ours, theirs = [folded(name) for name in train.names], [folded(name) for name in test.names]
    others = test.columns
    if sorted(ours) == sorted(theirs) and len(set(ours)) == len(ours):
        by_name = dict(zip(theirs, others, strict=True))
        others = [by_name[name] for name in ours]
    elif len(ours) != len(theirs) or (ours != theirs and any(ours) and any(theirs)):
        differing = some(sorted(set(ours) ^ set(theirs) - {""}))
        raise InputError(f"The test file's {len(theirs)} columns are not the training file's {len(ours)}: {differing}")
    if (train.matrix is None) != (test.matrix is None) or train.matrix_names != test.matrix_names:
        raise InputError("The training and test files must both be sparse, with the same attributes, or neither.")
    pairs = zip(train.columns, others, strict=True)
    columns = [None if first is None or second is None else _stacked(first, second) for first, second in pairs]
    both = replace(train, columns=columns, lines=[*train.lines, *test.lines], n_train=len(train.lines))
    if train.matrix is not None and test.matrix is not None:
        for matrix in train.matrix, test.matrix:
            matrix.resize(matrix.shape[0], max(train.matrix.shape[1], test.matrix.shape[1]))
        both.matrix = sparse.vstack([train.matrix, test.matrix], "csr")
    return both
