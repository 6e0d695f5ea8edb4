"""What every reader returns: columns with the types that their source declares, and text as it is written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from esl11bench.aliases import Matrix
from esl11bench.columns.frames import with_plain_type
from esl11bench.columns.text import folded, spelled
from esl11bench.errors import InputError
from esl11bench.harness.data.tables.options import ReadOptions, check_size, some


@dataclass
class Content:
    names: list[str]
    columns: list[pd.Series | None]  # None for those that are in `matrix`
    lines: Sequence[int]  # of each row in its file; or else its number, from 1
    unit: Literal["line", "row"] = "line"
    separator: str | None = None
    matrix: Matrix | None = None  # inputs that are taken as they are
    matrix_names: list[str] = field(default_factory=list)
    first_index: int = 0  # the matrix's first column that is an input
    n_train: int | None = None
    index: pd.Index | None = None  # of a DataFrame
    weights: np.ndarray | None = None  # that the format itself gives to rows

    def place(self, row: int | np.integer) -> str:
        in_test = self.n_train is not None and row >= self.n_train
        return f"{self.unit} {self.lines[int(row)]}{' of the test file' if in_test else ''}"


def used_columns(names: list[str], texts: Sequence[pa.ChunkedArray], options: ReadOptions) -> list[int]:
    """The positions of the columns that have a name or a value, or that a later table needs to keep its order."""
    if len(names) <= len(options.trained_names):
        return list(range(len(names)))
    return [position for position, name in enumerate(names) if name or pc.max(texts[position]).as_py().strip()]


def from_pandas(frame: pd.DataFrame, options: ReadOptions) -> Content:
    """A level of the index is a column if an option names it."""
    check_size(n_values=frame.size, n_columns=frame.shape[1])
    asked = {options.target, options.group, options.time, options.split, options.weights, *options.keep} - {None}
    levels = [level for level in frame.index.names if level in asked and level not in frame.columns]
    table = frame.reset_index(levels) if levels else frame
    columns: list[pd.Series | None] = [with_plain_type(cells) for _, cells in table.items()]
    return Content(list(map(str, table.columns)), columns, range(1, len(frame) + 1), "row", index=frame.index)


def _stacked(train: pd.Series, test: pd.Series) -> pd.Series:
    if train.dtype == test.dtype:
        return pd.concat([train, test])
    cells = pd.concat([train.astype(object), test.astype(object)])
    if not isinstance(train.dtype, pd.CategoricalDtype):
        return cells
    labels = cells.map(spelled, na_action="ignore").replace("", None)
    levels = dict.fromkeys([*map(spelled, train.cat.categories), *labels.dropna()])
    return labels.astype(pd.CategoricalDtype(list(levels)))


def find_names(wanted: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Where each name is, as it is written or else in any letter case. None unless each is there exactly once."""
    for form in str, folded:
        ours, theirs = list(map(form, wanted)), list(map(form, names))
        uses, places = Counter(theirs), {name: position for position, name in enumerate(theirs)}
        if len(set(ours)) == len(ours) and all(uses[name] == 1 for name in ours):
            return [places[name] for name in ours]
    return None


def joined(train: Content, test: Content) -> Content:
    """The test file's rows under the training file's. Columns are matched by name, where both have names."""
    ours, theirs = [folded(name) for name in train.names], [folded(name) for name in test.names]
    others = test.columns
    if len(ours) == len(theirs) and (order := find_names(train.names, test.names)):
        others = [others[position] for position in order]
    elif len(ours) != len(theirs) or (ours != theirs and any(ours) and any(theirs)):
        differing = some(sorted(set(ours) ^ set(theirs) - {""}))
        raise InputError(f"The test file's {len(theirs)} columns are not the training file's {len(ours)}: {differing}")
    if (train.matrix is None) != (test.matrix is None) or train.matrix_names != test.matrix_names:
        raise InputError("The training and test files must both be sparse, with the same attributes, or neither.")
    pairs = zip(train.columns, others, strict=True)
    columns = [None if first is None or second is None else _stacked(first, second) for first, second in pairs]
    both = replace(train, columns=columns, lines=[*train.lines, *test.lines], n_train=len(train.lines))
    if train.weights is not None or test.weights is not None:
        weights = [np.ones(len(part.lines)) if part.weights is None else part.weights for part in (train, test)]
        both.weights = np.concatenate(weights)
    if train.matrix is not None and test.matrix is not None:
        for matrix in train.matrix, test.matrix:
            matrix.resize(matrix.shape[0], max(train.matrix.shape[1], test.matrix.shape[1]))
        both.matrix = sparse.vstack([train.matrix, test.matrix], "csr")
    return both
