"""How the Bayesian nets read a user's table."""

import warnings
from collections.abc import Hashable
from typing import TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.validation import validate_data

import esl11bench.migrations.columns  # noqa: F401 (it lets older pickles load)
from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.columns.codes import Expansion
from esl11bench.columns.frames import as_pandas, with_plain_type
from esl11bench.columns.rules import AmbiguousColumnError, Rules
from esl11bench.columns.schema import Column, Schema
from esl11bench.errors import InputError
from esl11bench.estimators.base import NetEstimator

_REMEDY = "Mend the cells, or give the column the type that you mean: float, datetime or category."


def as_table(X: MatrixLike) -> MatrixLike:
    """Any library's frame in pandas, and rows in lists as an array in which each cell keeps its type."""
    if isinstance(X, list | tuple):
        return X if np.asarray(X).dtype.kind in "fiub" else np.array(X, object)
    return as_pandas(X)


def _has_cells_to_read(X: MatrixLike) -> bool:
    """Whether it is a table that may hold more than numbers."""
    return isinstance(X, pd.DataFrame) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUTMm")


def _warn_of_doubt(cause: str) -> None:
    warnings.warn(f"{cause} {_REMEDY}", stacklevel=2)


class TableEstimator(NetEstimator):
    """Learns what each column is in `fit`, and reads every later table by that."""

    _kinds = Schema()  # every column holds numbers

    def _learn_columns(self, X: MatrixLike) -> Matrix:
        """Learn the columns of the training table, and return its codes."""
        X = as_table(X)
        self._kinds = self._learn_schema(pd.DataFrame(X)) if _has_cells_to_read(X) else Schema()
        return self._codes(X, reset=True)

    def _learn_schema(self, frame: pd.DataFrame) -> Schema:
        rules = Rules(warn=_warn_of_doubt)
        named = [(name, with_plain_type(cells)) for name, cells in frame.items()]
        if self.network is not None:  # it has one input for each column, so a category of numbers is read as numbers
            named = [(name, cells.astype(object) if cells.dtype == "category" else cells) for name, cells in named]
        rules.look_over([cells for _, cells in named])
        try:
            return Schema(tuple(rules.learn(name, cells) for name, cells in named))
        except AmbiguousColumnError as error:
            raise InputError(f"{error.cause} {_REMEDY}") from None

    def _learn_expansion(self, codes: Matrix, n_rows: np.ndarray, *, looks_up: bool) -> Expansion:
        """From distinct cases, each of which stands for `n_rows` rows. Levels that get no column are forgotten."""
        expansion = Expansion.learn(codes, self._kinds, n_rows, looks_up=looks_up)
        columns = list(self._kinds.columns)
        for position in self._kinds.positions("category"):
            used = expansion.used_codes(position)
            column = columns[position]
            columns[position] = column.with_levels(used) if used else Column(column.name, "unused", "identifiers")
        self._kinds = Schema(tuple(columns))
        unused = [f"{column.name!r} is not used ({column.reason})" for column in columns if column.kind == "unused"]
        if not len(expansion.sources):
            raise InputError(f"X has nothing to learn from: {'; '.join(unused[:10])}")
        for account in unused:
            warnings.warn(f"The column {account}", stacklevel=5)
        return expansion

    def _codes(self, X: MatrixLike, *, reset: bool = False) -> Matrix:
        X = as_table(X)
        if not reset and self._is_as_in_training(X):
            return self._kinds.codes(X)
        if isinstance(X, pd.DataFrame):
            self._check_frame(X, reset)
            return self._kinds.codes(X)
        if self._kinds.are_all_numbers and not _has_cells_to_read(X):
            return validate_data(self, X, accept_sparse="csr", ensure_all_finite="allow-nan", reset=reset)
        return self._kinds.codes(validate_data(self, X, dtype=None, ensure_all_finite=False, reset=reset))

    def _check_frame(self, frame: pd.DataFrame, reset: bool) -> None:
        if not frame.size:
            raise InputError(f"X has {len(frame)} rows and {frame.shape[1]} columns, but needs at least one of each")
        given, known = frame.columns.tolist(), self._kinds.names
        # scikit-learn checks names that are all text and all different, and refuses some others.
        are_usual = frame.columns.is_unique and all(isinstance(name, str) for name in given)
        numbered = frame if are_usual else frame.set_axis(range(len(given)), axis=1)
        validate_data(self, numbered, skip_check_array=True, reset=reset)
        have_text = all(any(isinstance(name, str) for name in names) for names in (given, known))
        if given != known and (have_text or set(given) == set(known)):
            raise InputError("X's columns must have the same names, in the same order, as in training")

    def _is_as_in_training(self, X: MatrixLike) -> TypeGuard[pd.DataFrame | np.ndarray]:
        """Whether X is a row that scikit-learn's checks would pass. They take as long as its prediction."""
        if getattr(X, "shape", None) != (1, self.n_features_in_):
            return False
        if hasattr(self, "feature_names_in_"):
            return isinstance(X, pd.DataFrame) and X.columns.tolist() == self.feature_names_in_.tolist()
        return type(X) is np.ndarray and X.dtype.kind in "fiu"

    def _checked_targets(self, y: ArrayLike) -> np.ndarray:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if not sparse.issparse(y) and np.asarray(y).dtype == object and pd.isna(np.asarray(y)).any():
            raise InputError("y has blanks: None, NA or NaN")
        targets = column_or_1d(y, warn=True)
        if is_regressor(self):
            targets = targets.astype(float)
        assert_all_finite(targets, input_name="y")
        return targets

    def _column_names(self) -> list[Hashable]:
        return self._kinds.names or list(getattr(self, "feature_names_in_", []))

    def _column_position(self, column: Hashable) -> int:
        names = self._column_names()
        if column in names:
            return names.index(column)
        if isinstance(column, int | np.integer) and 0 <= column < self.n_features_in_:
            return int(column)
        raise InputError(f"{column!r} is neither the name nor the position of one of {self.n_features_in_} columns")

    def _column_grid(self, position: int, seen: np.ndarray, count: int) -> tuple[np.ndarray, pd.Index]:
        """Up to `count` codes that span those seen in a column, and the values for which they stand."""
        return self._kinds.column(position).grid(seen, count)

    def _is_category(self, position: int) -> bool:
        return self._kinds.column(position).kind == "category"
