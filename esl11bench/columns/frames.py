"""Tables from pandas, polars and Arrow, brought to one form."""

from collections.abc import Hashable
from contextlib import suppress
from typing import TypeVar

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from esl11bench.columns.text import MISSING_NUMBER
from esl11bench.errors import InputError

Table = TypeVar("Table")

# Whole numbers with blanks stay whole, where floats would round a long code.
TO_PANDAS = {"integer_object_nulls": True, "date_as_object": False}


class CellTypeError(InputError, TypeError):
    """A cell holds a list or the like. It is a TypeError too, as scikit-learn expects."""


def as_pandas(table: Table) -> Table | pd.DataFrame | pd.Series:
    """A table or series of any library that narwhals knows, in pandas. Anything else comes back as it is."""
    if isinstance(table, pd.DataFrame | pd.Series | np.ndarray):
        return table
    known: object = nw.from_native(table, pass_through=True, allow_series=True)
    if isinstance(known, nw.LazyFrame):
        known = known.collect()
    if isinstance(known, nw.Series):
        return known.to_arrow().to_pandas(**TO_PANDAS)
    if not isinstance(known, nw.DataFrame):
        return table
    # Arrow has no type for these, and would hand over the addresses of objects.
    foreign = [name for name, dtype in known.schema.items() if dtype in (nw.Object, nw.Int128, nw.UInt128)]
    portable = known.with_columns(nw.lit(0).alias(name) for name in foreign) if foreign else known
    frame = portable.to_arrow().to_pandas(**TO_PANDAS)
    for name in foreign:
        frame[name] = pd.Series(known[name].to_list(), dtype=object)
    for name, dtype in frame.dtypes.items():
        if dtype == "category" and not dtype.ordered:  # its levels are listed as they were met, where pandas sorts them
            frame[name] = frame[name].cat.reorder_categories(dtype.categories.sort_values())
    return frame


def is_text(cells: pd.Series) -> bool:
    """Whether the column's type is text, rather than objects that may be text."""
    return isinstance(cells.dtype, pd.StringDtype) or (
        isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind == "U"
    )


def with_plain_type(cells: pd.Series) -> pd.Series:
    """The column with the pandas type that stands for its Arrow type, as a category does for a dictionary."""
    if isinstance(cells.dtype, pd.ArrowDtype) and not is_text(cells):
        return pa.array(cells).to_pandas(**TO_PANDAS)
    return cells


def distinct_cells(name: Hashable, cells: pd.Series) -> tuple[np.ndarray, list[Hashable]]:
    """Each row's position among the column's different values, which is -1 for a null, and those values."""
    try:
        positions, values = cells.factorize()
    except TypeError:
        raise CellTypeError(
            f"The column {name!r} holds lists or the like. Each cell of the argument must be a string, number or date."
        ) from None
    return positions, values.tolist()


def plain_numbers(cells: pd.Series, has_points: bool, has_commas: bool) -> np.ndarray | None:
    """The quick way to read text such as 12.5. It gives None unless every cell is that plain, or is missing.

    `has_points` and `has_commas` say which decimal mark is known to be in use.
    """
    if not is_text(cells):
        return None
    text = pa.array(cells.array)
    if not has_points and pc.any(pc.match_substring(text, ".")).as_py():
        return None
    if has_commas:
        text = pc.replace_substring(text, ",", ".")
    with suppress(pa.ArrowInvalid):
        text[:1000].cast(pa.float64())  # Arrow reads on after a failure, so try a few cells first
        return np.asarray(text.cast(pa.float64()))
    text = pc.ascii_trim_whitespace(text)
    is_missing = pc.is_in(pc.ascii_lower(text), pa.array(MISSING_NUMBER))
    with suppress(pa.ArrowInvalid):
        return np.asarray(pc.if_else(is_missing, None, text).cast(pa.float64()))
    return None
