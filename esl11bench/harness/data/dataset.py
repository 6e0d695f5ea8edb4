"""One data set, however it was read or made."""

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.columns.codes import MOST_LEVELS
from esl11bench.errors import InputError

if TYPE_CHECKING:
    from esl11bench.harness.data.tables.reader import TableReader

Task = Literal["classification", "regression"]
MOST_VALUES = 50_000_000  # in a table, or stored in sparse rows
FEW_LEVELS = 50  # up to which every level has a column, however rare; the suites' reference scores rest on this


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows, their targets, and what is known about them.

    Attributes
    ----------
    name : str
        The name that tables show.
    X : ndarray, CSR array or DataFrame
        All rows, training rows first. A DataFrame may hold categories and missing values.
    y : ndarray
        Class labels as published, or a continuous target.
    n_train : int or None
        Where the set has a fixed split, the number of training rows.
    draws : tuple of (training rows, test rows)
        Where the set was drawn several times over, the rows of each draw.
    groups : ndarray or None
        Rows of one group stay on one side of every split.
    is_probe : ndarray of bool or None
        Which columns are known to carry no signal. Used to score selectors, never by them.
    image_shape : tuple or None
        Height and width, where each row is a flattened image.
    notes : tuple of str
        What a reader of the results must be told about this set.
    truth : dict of ndarray
        What is known of the generating process, such as the Bayes error. Used by reports alone.
    times : ndarray or None
        A number for each row that sorts the rows in time. Dates count microseconds from 1970.
    folds : ndarray or None
        The label of the given fold that each row is in, as text.
    weights : ndarray or None
        Each row's weight in fitting and in scores: finite, not negative, and not all zero.
    index : pandas.Index or None
        What each row is called in its source: a DataFrame's own index, or else the row's position among the
        rows of data, from 0. Rows that were left out leave gaps. None stands for 0, 1, 2...
    source_rows : ndarray or None
        Each row's position among the rows that were given, from 0. None stands for 0, 1, 2...
    n_source_rows : int or None
        How many rows were given, counting those that were left out.
    reader : TableReader or None
        Where the set is a user's table, its schema, with which a later table is read as it was.
    """

    name: str
    X: Any
    y: np.ndarray
    task: Task = "classification"
    n_train: int | None = None
    draws: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    groups: np.ndarray | None = None
    feature_names: tuple[str, ...] | None = None
    is_probe: np.ndarray | None = None
    image_shape: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()
    truth: dict[str, np.ndarray] = field(default_factory=dict)
    _: KW_ONLY
    times: np.ndarray | None = None
    folds: np.ndarray | None = None
    weights: np.ndarray | None = None
    index: pd.Index | None = None
    source_rows: np.ndarray | None = None
    n_source_rows: int | None = None
    reader: "TableReader | None" = None

    def to_frame(self) -> pd.DataFrame:
        """The inputs with their names, categories and missing values.

        Returns
        -------
        DataFrame
            All rows, indexed 0, 1, 2... Each column holds floats (days since 1970, for dates), categories or free
            text. Columns without names are called x0, x1... It may share memory with `X`.
        """
        if isinstance(self.X, pd.DataFrame):
            return self.X.reset_index(drop=True)
        n_rows, n_columns = self.X.shape
        if sparse.issparse(self.X) and n_rows * n_columns > MOST_VALUES:
            raise InputError(
                f"{self.name} is sparse, and as a DataFrame it would hold over {MOST_VALUES:,} values, the limit."
            )
        values = self.X.toarray() if sparse.issparse(self.X) else self.X
        names = self.feature_names or [f"x{number}" for number in range(n_columns)]
        return pd.DataFrame(values, columns=list(names), dtype=np.result_type(values.dtype, np.float32), copy=False)

    @property
    def fixed_splits(self) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
        """The training rows and the test rows of each split that the set comes with."""
        if self.n_train is None:
            return self.draws
        return ((np.arange(self.n_train), np.arange(self.n_train, len(self.y))),)

    @property
    def X_train(self) -> Any:
        """The training inputs of the first fixed split."""
        return take_rows(self.X, self._first_split()[0])

    @property
    def y_train(self) -> np.ndarray:
        """The training targets of the first fixed split."""
        return self.y[self._first_split()[0]]

    @property
    def X_test(self) -> Any:
        """The test inputs of the first fixed split."""
        return take_rows(self.X, self._first_split()[1])

    @property
    def y_test(self) -> np.ndarray:
        """The test targets of the first fixed split."""
        return self.y[self._first_split()[1]]

    def _first_split(self) -> tuple[np.ndarray, np.ndarray]:
        if not self.fixed_splits:
            raise AttributeError(f"{self.name} has no fixed split; use X and y")
        return self.fixed_splits[0]


def level_limit(inputs: pd.DataFrame) -> int:
    """How many levels of each category get a column: fewer where the matrix would be too large to hold."""
    sizes = np.array([len(dtype.categories) for dtype in inputs.dtypes if dtype == "category"])
    room = 4 * MOST_VALUES / max(len(inputs), 1)
    return next((most for most in range(MOST_LEVELS, FEW_LEVELS, -1) if sizes.clip(0, most).sum() <= room), FEW_LEVELS)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return getattr(X, "iloc", X)[rows]
