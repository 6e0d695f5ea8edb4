"""How the Bayesian nets read a user's table."""

import warnings
from collections.abc import Hashable
from typing import TypeGuard

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.columns.codes import ColumnKinds, Expansion
from esl11bench.errors import InputError
from esl11bench.estimators.base import NetEstimator


class TableEstimator(NetEstimator):
    """Learns what each column is in `fit`, and reads every later table by that."""

    _kinds = ColumnKinds({}, [], [])  # every column holds numbers

    def _learn_columns(self, X: MatrixLike) -> Matrix:
        """Learn the columns of the training table, and return its codes."""
        self._kinds = ColumnKinds({}, [], [])
        if isinstance(X, pd.DataFrame):
            # A given network has one input for each column.
            self._kinds = ColumnKinds.of(X, believes_categories=self.network is None)
        return self._codes(X, reset=True)

    def _learn_expansion(self, codes: Matrix, n_rows: np.ndarray) -> Expansion:
        """From distinct cases, each of which stands for `n_rows` rows."""
        expansion = Expansion.learn(codes, self._kinds, n_rows)
        if not len(expansion.sources):
            raise InputError("X has nothing to learn from: each column is text that differs in every row")
        for column in sorted(set(self._kinds.levels) - set(expansion.sources.tolist())):
            name = (self._kinds.names or [])[column]
            warnings.warn(f"The column {name!r} is not used: it holds text, and no value occurs twice", stacklevel=5)
        return expansion

    def _codes(self, X: MatrixLike, *, reset: bool = False) -> Matrix:
        if not reset and self._is_as_in_training(X):
            return self._kinds.codes(X)
        if isinstance(X, pd.DataFrame):
            if not X.size:
                raise InputError(f"X has {X.shape[0]} rows and {X.shape[1]} columns, but needs at least one of each")
            return self._kinds.codes(validate_data(self, X, skip_check_array=True, reset=reset))
        if self._kinds.are_all_numbers:
            return validate_data(self, X, accept_sparse="csr", ensure_all_finite="allow-nan", reset=reset)
        return self._kinds.codes(validate_data(self, X, dtype=object, ensure_all_finite=False, reset=reset))

    def _is_as_in_training(self, X: MatrixLike) -> TypeGuard[pd.DataFrame | np.ndarray]:
        """Whether X is a row that scikit-learn's checks would pass. They take as long as its prediction."""
        if getattr(X, "shape", None) != (1, self.n_features_in_):
            return False
        if hasattr(self, "feature_names_in_"):
            return isinstance(X, pd.DataFrame) and X.columns.tolist() == self.feature_names_in_.tolist()
        return type(X) is np.ndarray and X.dtype.kind in "fiu"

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
        return self._kinds.grid(position, seen, count)

    def _is_category(self, position: int) -> bool:
        return position in self._kinds.levels

    def _date_columns(self) -> list[int]:
        """The positions of the table's columns of dates, whose codes are seconds since 1970."""
        return self._kinds.dates
