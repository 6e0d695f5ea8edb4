"""The inputs that an estimator is handed, by rules learned from the training rows alone."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.aliases import Matrix
from esl11bench.columns.codes import common_levels
from esl11bench.columns.rules import Rules
from esl11bench.columns.schema import Schema
from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import FEW_LEVELS, Dataset, level_limit
from esl11bench.harness.data.tables.options import ReadOptions
from esl11bench.harness.data.tables.reader import TableReader
from esl11bench.harness.study.splits import Split

Inputs: TypeAlias = Matrix | pd.DataFrame


class Encoded(NamedTuple):
    X: Matrix  # every row of the set
    names: tuple[str, ...] | None
    origins: np.ndarray  # for each column, the position of the set's column that it came from


class Rows(NamedTuple):
    X: Inputs
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    @classmethod
    def of(cls, data: Dataset, X: Inputs) -> "Rows":
        return cls(X, data.y, data.weights, data.groups, data.times)


@dataclass(frozen=True)
class _Part:
    """The matrix's columns for one input: its value if it is a number, and then a flag for each of `levels`."""

    name: str
    levels: list[Hashable]  # None stands for missing; a level that is not listed has a row of zeros
    median: float | None = None  # which a missing number becomes

    @property
    def names(self) -> list[str]:
        flags = [f"{self.name}: {'missing' if level is None else level}" for level in self.levels]
        return flags if self.median is None else [self.name, *flags]

    def fill(self, block: np.ndarray, cells: pd.Series) -> None:
        if self.median is not None:
            values = cells.to_numpy(float, na_value=np.nan)
            block[:, 0] = np.where(np.isnan(values), self.median, values)
            block[:, 1:] = np.isnan(values)[:, None]
            return
        column, places = pd.Categorical(cells), {level: place for place, level in enumerate(self.levels)}
        of_rows = np.array([places.get(level, -1) for level in [*column.categories.tolist(), None]])[column.codes]
        rows = np.flatnonzero(of_rows >= 0)
        block[rows, of_rows[rows]] = 1


def _learn_part(name: str, cells: pd.Series, train: np.ndarray, median_rows: np.ndarray, most_levels: int) -> _Part:
    if pd.api.types.is_numeric_dtype(cells.dtype):
        values = cells.to_numpy(float, na_value=np.nan)
        present = values[median_rows][~np.isnan(values[median_rows])]
        return _Part(name, [None] if np.isnan(values[train]).any() else [], np.median(present) if len(present) else 0)
    column = pd.Categorical(cells)
    codes, counts = np.unique(column.codes[train], return_counts=True)
    common = np.sort(codes[common_levels(counts, FEW_LEVELS)[:most_levels]])
    if len(common) == len(codes) == 2:  # one column tells them apart
        common = common[1:]
    levels = [*column.categories.tolist(), None]
    # Feature selection needs every input to have a column. The one for missing values gives nothing away.
    return _Part(name, [levels[code] for code in common] or [None])


def _learn_parts(frame: pd.DataFrame, train: np.ndarray, median_rows: np.ndarray) -> list[_Part]:
    most_levels = level_limit(frame)
    return [_learn_part(str(name), cells, train, median_rows, most_levels) for name, cells in frame.items()]


def _encoded(parts: list[_Part], frame: pd.DataFrame) -> Encoded:
    names = tuple(name for part in parts for name in part.names)
    origins = np.repeat(np.arange(len(parts)), [len(part.names) for part in parts])
    X = np.zeros((len(frame), len(names)))
    starts = np.searchsorted(origins, range(1, len(parts)))
    for part, block, (_, cells) in zip(parts, np.hsplit(X, starts), frame.items(), strict=True):
        part.fill(block, cells)
    return Encoded(X, names, origins)


def encode(data: Dataset, train: np.ndarray, median_rows: np.ndarray | None = None) -> Encoded:
    """Every row as numbers. The medians are those of the training rows, or of `median_rows` if given."""
    if not isinstance(data.X, pd.DataFrame):
        return Encoded(data.X, data.feature_names, np.arange(data.X.shape[1]))
    return _encoded(_learn_parts(data.X, train, train if median_rows is None else median_rows), data.X)


def _keep_encoded_levels(parts: list[_Part], empty: pd.DataFrame) -> None:
    for position, part in enumerate(parts):
        if part.median is None:
            empty.isetitem(position, pd.Categorical([], [level for level in part.levels if level is not None]))


def _reader_of(data: Dataset) -> TableReader:
    """For a set that came with none, such as a suite's, a reader that takes its columns as they are."""
    if not isinstance(data.X, pd.DataFrame):
        return TableReader(Schema(), (), ReadOptions(), {}, matrix_columns=range(data.X.shape[1]))
    columns = tuple(
        Rules().learn(name, cells, "number" if pd.api.types.is_numeric_dtype(cells.dtype) else "category")
        for name, cells in data.X.items()
    )
    return TableReader(Schema(columns), tuple(map(str, data.X.columns)), ReadOptions(), {})


@dataclass(frozen=True)
class Encoder:
    """Turns new rows into what an estimator was handed in training. It holds no rows, and no level that is unused."""

    reader: TableReader
    empty: Dataset  # with no rows: the form in which the set holds its inputs, with the levels that are used
    parts: list[_Part]  # one for each column, unless the set is sparse
    as_frame: bool

    @classmethod
    def learn(cls, data: Dataset, train: np.ndarray, *, as_frame: bool = False) -> Self:
        """From the training rows of a set. With `as_frame`, it gives DataFrames in place of matrices."""
        parts = [] if sparse.issparse(data.X) else _learn_parts(data.to_frame(), train, train)
        reader, X = data.reader or _reader_of(data), cut(data.X, train[:0])
        if isinstance(X, pd.DataFrame):
            if as_frame:
                _keep_training_levels(cut(data.X, train), X)
            else:
                _keep_encoded_levels(parts, X)
            reader = reader.with_levels_of(X)
        return cls(reader, Dataset(data.name, X, np.empty(0), feature_names=data.feature_names), parts, as_frame)

    @property
    def origins(self) -> np.ndarray:
        """For each column of the matrix, the position of the set's column that it came from."""
        if isinstance(self.empty.X, pd.DataFrame):
            return _encoded(self.parts, self.empty.X).origins
        return np.arange(self.empty.X.shape[1])

    def __call__(self, X: Inputs) -> Inputs:
        """From rows in the form of the set's own `X`."""
        width = self.empty.X.shape[1]
        if X.shape[1] != width:
            raise InputError(f"X has {X.shape[1]:,} input columns, but training had {width:,}.")
        if self.as_frame:
            frame = replace(self.empty, X=X).to_frame().set_axis(self.empty.to_frame().columns, axis=1)
            _take_levels(self.empty.to_frame(), frame)
            return frame
        if isinstance(self.empty.X, pd.DataFrame) or (self.parts and isinstance(X, pd.DataFrame)):
            return _encoded(self.parts, replace(self.empty, X=X).to_frame()).X
        if sparse.issparse(self.empty.X):
            X = sparse.csr_array(X)
        elif sparse.issparse(X):
            X = sparse.csr_array(X).toarray()
        return cut(X, np.arange(X.shape[0]))

    def read(self, table: object) -> Inputs:
        """From a table as the user has it: a path, a frame of any library, or a matrix."""
        return self(self.reader(table))


def cut(X: Inputs, rows: np.ndarray, columns: np.ndarray | None = None) -> Inputs:
    """A copy, which an estimator may change as it likes. A matrix is in floating point."""
    if isinstance(X, pd.DataFrame):
        frame = X.iloc[rows] if columns is None else X.iloc[rows, columns]
        return frame.reset_index(drop=True).copy()
    part = X[rows] if columns is None else X[rows][:, columns]
    if sparse.issparse(part):
        # XGBoost takes an absent entry as missing but a stored zero as zero, so equal matrices could score apart.
        part.eliminate_zeros()
        # scikit-learn's trees take no other index type.
        part.indices = part.indices.astype(np.int32)
        part.indptr = part.indptr.astype(np.int32)
    return part.astype(np.result_type(part.dtype, np.float32), copy=False)


def take(rows: Rows, positions: np.ndarray, columns: np.ndarray | None = None) -> Rows:
    weights, groups, times = (
        None if values is None else values[positions] for values in (rows.weights, rows.groups, rows.times)
    )
    return Rows(cut(rows.X, positions, columns), rows.y[positions], weights, groups, times)


def divide(rows: Rows, split: Split, columns: np.ndarray | None = None) -> tuple[Rows, Rows]:
    """Copies of the training and the test rows."""
    train = take(rows, split.train, columns)
    test = take(rows, split.test, columns)
    if isinstance(train.X, pd.DataFrame):
        _keep_training_levels(train.X, test.X)
    return train, test


def _keep_training_levels(train: pd.DataFrame, test: pd.DataFrame) -> None:
    """A level that only test rows have becomes missing, so that not even its name reaches the fit.

    Both frames then have the same codes, which LightGBM and XGBoost need. An ordered scale keeps all its steps.
    """
    for position, dtype in enumerate(train.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            train.isetitem(position, train.iloc[:, position].cat.remove_unused_categories())
    _take_levels(train, test)


def _take_levels(train: pd.DataFrame, test: pd.DataFrame) -> None:
    for position, dtype in enumerate(train.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            test.isetitem(position, test.iloc[:, position].cat.set_categories(dtype.categories))
