"""The three ways in: a user's file, DataFrame or arrays."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from esl11bench.aliases import MatrixLike
from esl11bench.columns.frames import as_pandas, with_plain_type
from esl11bench.errors import InputError
from esl11bench.harness.data.tables.assembly import Table, assemble
from esl11bench.harness.data.tables.content import Content, from_pandas, joined
from esl11bench.harness.data.tables.formats import read_file
from esl11bench.harness.data.tables.options import MOST_SPARSE_COLUMNS, ReadOptions

_COLUMN_OPTIONS = {"drop", "keep", "categorical", "numeric", "time", "split", "weights", "day_first"}
_FILE_OPTIONS = {"sheet", "separator", "header", "encoding"}
_UNFIT_OPTIONS = {
    "text": {"sheet"},
    "xlsx": {"separator", "encoding"},
    "ARFF": {"sheet", "separator", "header", "decimal"},
    "LIBSVM": {"sheet", "separator", "header", "decimal", "target"} | _COLUMN_OPTIONS,
    "Parquet": _FILE_OPTIONS,
    "a table in memory": _FILE_OPTIONS,
    "a sparse matrix": _FILE_OPTIONS | _COLUMN_OPTIONS | {"group"},
}


def _refuse_unfit(options: ReadOptions, *kinds: str) -> None:
    if unfit := options.given(*sorted(set.intersection(*(_UNFIT_OPTIONS[kind] for kind in kinds)))):
        raise InputError(f"--{unfit[0]} does not apply to {kinds[0]}.")


def read_table(name: str, path: Path, options: ReadOptions, test: Path | None = None) -> Table:
    """A data set from a file. With a `test` file, it has a fixed split."""
    remarks: list[str] = []
    about_test: list[str] = []
    blamed = str(path)
    try:
        kind, content = read_file(path, options, remarks)
        test_kind = kind
        if test:
            blamed = str(test)
            test_kind, test_content = read_file(test, options, about_test)
            remarks += [f"in the test file, {remark}" for remark in about_test if remark not in remarks]
            blamed = f"{path} with {test}"
            content = joined(content, test_content)
        _refuse_unfit(options, kind, test_kind)
        if kind == "LIBSVM" and isinstance(content.matrix, sparse.csr_array) and 0 not in content.matrix.indices:
            content.first_index = 1  # both files count their indices from 1
        if kind == "LIBSVM" and "qid" in content.names and options.group is None:
            remarks.append("qid is not used; --group qid keeps each query on one side of every split")
            content.columns[0] = None
        return assemble(name, content, options, remarks)
    except InputError as error:
        raise InputError(f"{blamed}: {error}") from None


def from_frame(name: str, frame: pd.DataFrame, options: ReadOptions) -> Table:
    """A data set from a DataFrame that holds its target."""
    _refuse_unfit(options, "a table in memory")
    return assemble(name, from_pandas(frame, options), options, [])


def _inputs_content(X: MatrixLike, options: ReadOptions) -> Content:
    _refuse_unfit(options, "a sparse matrix" if sparse.issparse(X) else "a table in memory")
    if isinstance(X, pd.DataFrame):
        return from_pandas(X, options)
    matrix = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    if matrix.ndim != 2 or not 0 < matrix.shape[1] <= MOST_SPARSE_COLUMNS:
        raise InputError(
            f"X must have rows, and from 1 to {MOST_SPARSE_COLUMNS:,} columns, not the shape {matrix.shape}."
        )
    is_complete = matrix.dtype.kind in "biuf" and (sparse.issparse(matrix) or not np.isnan(matrix).any())
    if is_complete and not options.given("group", *_COLUMN_OPTIONS):
        return Content([], [], range(1, matrix.shape[0] + 1), "row", matrix=matrix)
    return replace(from_pandas(pd.DataFrame(matrix), options), index=None)


def from_arrays(name: str, X: MatrixLike, by_role: Mapping[str, ArrayLike | None], options: ReadOptions) -> Table:
    """A data set from X and, for the target and each other role, a value a row. All of a numeric matrix is used."""
    content = _inputs_content(as_pandas(X), options)
    n_rows = len(content.lines)
    if not n_rows:
        raise InputError("X has no rows.")
    for role, given in by_role.items():
        values = as_pandas(given)
        label = "y" if role == "target" else role
        if values is None:
            continue
        if np.shape(values) not in ((n_rows,), (n_rows, 1)):
            raise InputError(f"X has {n_rows} rows, but {label} has the shape {np.shape(values)}.")
        content.names.append(f"({label})" if label in content.names else label)
        content.columns.append(with_plain_type(pd.DataFrame(values).iloc[:, 0]))
        options = replace(options, **{role: content.names[-1]})  # type: ignore[arg-type]
    if content.index is None and isinstance(y := by_role["target"], pd.Series | pd.DataFrame):
        content.index = y.index
    return assemble(name, content, options, [])
