"""A table's inputs, as its schema says that they are read. The table may be the one compared on, or a later one."""

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.aliases import Matrix
from esl11bench.columns.frames import as_pandas
from esl11bench.columns.schema import UNSEEN, Column, Schema
from esl11bench.columns.text import folded
from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import MOST_VALUES
from esl11bench.harness.data.tables.content import Content, find_names, from_pandas
from esl11bench.harness.data.tables.formats import read_file
from esl11bench.harness.data.tables.grid import PASSED_OVER
from esl11bench.harness.data.tables.options import ReadOptions, some

Values: TypeAlias = np.ndarray | pd.Categorical

_LARGEST = float(np.finfo(np.float32).max)  # the trees and the nets compute in single precision
_SECONDS_A_DAY = 86_400
_NEW_LEVEL = object()  # stands for every level that the schema lacks, which must not pass for a missing value


def checked(subject: str, numbers: np.ndarray, content: Content, rows: np.ndarray | None = None) -> np.ndarray:
    """Refuse a number that is too large to fit. `rows` says where each one is, if they are not in order."""
    if len(found := np.argwhere(np.abs(numbers) > np.float64(_LARGEST))):
        value, row = numbers[tuple(found[0])], found[0, 0] if rows is None else rows[found[0, 0]]
        what = "an infinite value" if np.isinf(value) else f"{value:g}, which is past the limit of {_LARGEST:.2g},"
        raise InputError(
            f"{subject} has {what} at {content.place(row)}. Mend it, or treat it as missing with --missing {value}"
        )
    return numbers


def values_of(column: Column, cells: pd.Series, content: Content) -> Values:
    """A column as a data set holds it: a category, or floats, which for dates are days since 1970."""
    codes = column.codes(cells)
    if column.kind != "category":
        return checked(f"The column {column.name}", codes / _SECONDS_A_DAY if column.kind == "date" else codes, content)
    levels = column.levels | ({int(UNSEEN): _NEW_LEVEL} if (codes == UNSEEN).any() else {})
    positions = pd.Index(list(levels), float).get_indexer(codes)
    return pd.Categorical.from_codes(positions, list(levels.values()), column.is_ordered)


def _beside_matrix(content: Content, inputs: dict[str, Values], options: ReadOptions) -> Matrix | None:
    """The matrix beside the other inputs. With missing values it cannot stay one, and its columns join `inputs`."""
    numbers = Column("", missing=tuple(options.missing), decimal=options.decimal)
    if isinstance(content.matrix, np.ndarray):
        matrix = stored = checked("It", numbers.without_missing(content.matrix), content)
    else:
        matrix = sparse.coo_array(sparse.csr_array(content.matrix)[:, content.first_index :])
        matrix.data = stored = checked("It", numbers.without_missing(matrix.data), content, matrix.row)
    if any(values.dtype.kind == "f" and np.isnan(values).any() for values in (stored, *inputs.values())):
        if matrix.shape[0] * matrix.shape[1] > MOST_VALUES:
            raise InputError(f"Missing values cannot be imputed in a matrix of over {MOST_VALUES:,} values.")
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        names = content.matrix_names or [f"column {number + 1}" for number in range(dense.shape[1])]
        inputs.update(zip(names, dense.T, strict=True))
        return None
    if isinstance(matrix, np.ndarray):
        return matrix
    if inputs:
        encoded = pd.get_dummies(pd.DataFrame(inputs), prefix_sep=": ", sparse=True, dtype=float)
        matrix = sparse.hstack([matrix, encoded.astype(pd.SparseDtype(float, 0)).sparse.to_coo()])
        content.matrix_names += list(encoded.columns)
    matrix = sparse.csr_array(matrix)
    matrix.eliminate_zeros()  # XGBoost tells a stored zero from an absent one
    has_few_zeros = 3 * matrix.nnz > matrix.shape[0] * matrix.shape[1]
    return matrix.toarray() if has_few_zeros and content.unit == "line" else matrix


def gathered(content: Content, inputs: dict[str, Values], options: ReadOptions) -> Matrix | pd.DataFrame:
    """A matrix if every input is a known number, and otherwise a frame, to be encoded inside each fold."""
    if content.matrix is not None and (matrix := _beside_matrix(content, inputs, options)) is not None:
        return matrix
    if all(values.dtype.kind == "f" and not np.isnan(values).any() for values in inputs.values()):
        return np.array(list(inputs.values())).T
    return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in inputs.items()})


@dataclass(frozen=True)
class TableReader:
    """Reads a new table as the table of a data set was read. It holds none of that table's rows."""

    schema: Schema  # of every column of the source; those with a role are unused
    names: tuple[str, ...]  # as the source gave them, so they may be empty or repeated
    options: ReadOptions
    roles: dict[str, int]
    texts: tuple[int, ...] = ()  # the positions of identifiers or free text that were kept, as text
    matrix_columns: range | None = None  # of a source that is a matrix, those that are inputs
    separator: str | None = None  # of a source that is text

    def __call__(self, table: object) -> Matrix | pd.DataFrame:
        """The inputs of a file, of a frame of any library, or of a matrix."""
        content = self._content(as_pandas(table))
        inputs: dict[str, Values] = {}
        for ours, theirs in self._matches(content).items():
            column, cells = self.schema.columns[ours], content.columns[theirs]
            if cells is None:
                raise InputError(f"The column {column.name} is stored sparse here, but was not in training.")
            inputs[str(column.name)] = as_text(cells) if ours in self.texts else values_of(column, cells, content)
        return gathered(content, inputs, self.options)

    def with_levels_of(self, frame: pd.DataFrame) -> Self:
        """The reader without the levels that are not among the categories of the frame's column of the same name."""
        columns = list(self.schema.columns)
        for position in self.schema.positions("category"):
            column = columns[position]
            used = set(frame[column.name].astype("category").cat.categories)
            columns[position] = column.with_levels({code for code, level in column.levels.items() if level in used})
        return replace(self, schema=Schema(tuple(columns)))

    def _content(self, table: object) -> Content:
        if isinstance(table, str | os.PathLike):
            return self._file_content(Path(table).expanduser())
        if sparse.issparse(table) or np.ndim(table) == 2:  # type: ignore[arg-type]
            if self.matrix_columns is not None:
                matrix = table if sparse.issparse(table) else pd.DataFrame(table).to_numpy(float, na_value=np.nan)
                return Content([], [], range(1, np.shape(matrix)[0] + 1), "row", matrix=matrix)  # type: ignore[arg-type]
            frame = pd.DataFrame(sparse.csr_array(table).toarray() if sparse.issparse(table) else table)
            content = from_pandas(frame, self.options)
            return content if isinstance(table, pd.DataFrame) else replace(content, names=[""] * frame.shape[1])
        raise InputError(f"X must be a path, a table or a matrix with two dimensions, not this {type(table).__name__}.")

    def _file_content(self, path: Path) -> Content:
        """Text is split as the training file was, unless that gives the wrong columns."""
        try:
            content = self._read_file(path, self.separator or ",")
            self._matches(content)
        except InputError:
            content = self._read_file(path, None)
        return content

    def _read_file(self, path: Path, separator: str | None) -> Content:
        options = replace(self.options, separator=separator, trained_names=self.names)
        if self.matrix_columns is None:  # the file may lack the columns that options name
            options = replace(options, drop=(), categorical=())
        remarks: list[str] = []
        kind, content = read_file(path, options, remarks)
        for remark in remarks:
            if remark.startswith(PASSED_OVER):  # the rows that come back are then not the file's lines
                warnings.warn(f"{path}: {remark}", stacklevel=2)
        if (content.matrix is None) != (self.matrix_columns is None):
            raise InputError(f"{path} and the training file must both be sparse, or neither.")
        if kind == "LIBSVM" and self.matrix_columns and isinstance(content.matrix, sparse.csr_array):
            content.matrix.resize(len(content.lines), self.matrix_columns.stop)
            content.first_index = self.matrix_columns.start
        return content

    def _matches(self, content: Content) -> dict[int, int]:
        """For the position of each input, its position in the new table: by name, or else by the order of columns."""
        inputs = sorted([*self.schema.positions("number", "date", "duration", "category"), *self.texts])
        names = [self.names[position] for position in inputs]
        if all(names) and (places := find_names(names, content.names)) is not None:
            return dict(zip(inputs, places, strict=True))
        has_names = any(name not in ("", str(position)) for position, name in enumerate(content.names))
        if has_names and all(names) and len(set(names)) == len(names):
            found = set(map(folded, content.names))
            absent = [name for name in names if folded(name) not in found] or names
            raise InputError(f"The table needs one column of each of these names: {some(absent)}.")
        every = range(len(self.names))
        for left_out in (), [self.roles.get("target")], self.roles.values(), set(every) - set(inputs):
            given = [position for position in every if position not in left_out]
            if len(given) == len(content.names):
                return {position: given.index(position) for position in inputs}
        raise InputError(f"The table has {len(content.names)} columns, but {len(inputs)} were inputs in training.")


def as_text(cells: pd.Series) -> np.ndarray:
    """Free text, for an estimator that takes a frame. An empty cell is None."""
    return np.array(
        [None if is_null else str(cell).strip() or None for cell, is_null in zip(cells, cells.isna(), strict=True)],
        object,
    )
