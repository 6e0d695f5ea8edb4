"""The inputs that an estimator is handed, by rules learned from the training rows alone."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.aliases import Matrix
from esl11bench.harness.data.dataset import MOST_LEVELS, Dataset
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


def encode(data: Dataset, train: np.ndarray, median_rows: np.ndarray | None = None) -> Encoded:
    """A category becomes a column for each common level. A missing number becomes the median, and is flagged.

    The medians are those of the training rows, or of `median_rows` if given.
    """
    if not isinstance(data.X, pd.DataFrame):
        return Encoded(data.X, data.feature_names, np.arange(data.X.shape[1]))
    names, columns, origins = [], [], []
    for position, (name, column) in enumerate(data.X.items()):
        if pd.api.types.is_numeric_dtype(column.dtype):
            parts = _imputed(str(name), column.to_numpy(float), train, train if median_rows is None else median_rows)
        else:
            parts = _indicators(str(name), pd.Categorical(column), train)
        for part_name, values in parts:
            names.append(part_name)
            columns.append(values)
            origins.append(position)
    return Encoded(np.column_stack(columns).astype(float), tuple(names), np.array(origins))


def _indicators(name: str, column: pd.Categorical, train: np.ndarray) -> list[tuple[str, np.ndarray]]:
    levels, counts = np.unique(column.codes[train], return_counts=True)
    common = np.sort(levels[np.argsort(-counts, kind="stable")[:MOST_LEVELS]])
    if len(common) == 2:  # one column tells them apart
        common = common[1:]
    parts = []
    for level in common:
        label = "missing" if level < 0 else column.categories[level]
        parts.append((f"{name}: {label}", column.codes == level))
    return parts


def _imputed(name: str, values: np.ndarray, train: np.ndarray, median_rows: np.ndarray) -> list[tuple[str, np.ndarray]]:
    missing = np.isnan(values)
    present = values[median_rows][~missing[median_rows]]
    median = np.median(present) if len(present) else 0
    parts = [(name, np.where(missing, median, values))]
    if missing[train].any():
        parts.append((f"{name}: missing", missing))
    return parts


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
            column = train.iloc[:, position].cat.remove_unused_categories()
            train.isetitem(position, column)
            test.isetitem(position, test.iloc[:, position].cat.set_categories(column.cat.categories))
