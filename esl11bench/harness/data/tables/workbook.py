"""Reading one sheet of an xlsx workbook."""

import io
import re
import warnings
from bisect import bisect_left, bisect_right

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
from openpyxl.utils import range_boundaries
from openpyxl.worksheet._read_only import ReadOnlyWorksheet

from esl11bench.columns.text import SHEET_ERRORS, folded
from esl11bench.errors import InputError, unknown
from esl11bench.harness.data.tables.content import Content, used_columns
from esl11bench.harness.data.tables.grid import Grid
from esl11bench.harness.data.tables.options import ReadOptions, check_size

_LEAST_ROWS = 8  # of a sheet that holds a table, rather than notes


def _read_sheet(sheet: ReadOnlyWorksheet) -> dict[int, list[object]]:
    """The rows that hold a value, by their numbers, all of one width. A merged value fills its cells."""
    sheet.reset_dimensions()  # a workbook may claim any size
    rows, n_values = {}, 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        n_values += max(len(values), 1)
        check_size(n_values=n_values)
        if any(value is not None for value in values):
            rows[line] = list(values)
    lines, width = list(rows), max(map(len, rows.values()), default=0)
    check_size(n_values=len(rows) * width)
    rows = {line: values + [None] * (width - len(values)) for line, values in rows.items()}
    # A read-only sheet does not list its merged cells, and a writable one would expand them past any limit.
    for area in re.findall(rb"<(?:\w+:)?mergeCell ref=.([A-Z]+\d+:[A-Z]+\d+)", sheet._get_source().read()):
        left, top, right, bottom = range_boundaries(area.decode())
        if top in rows and rows[top].count(None) < width - 1:  # not a title
            for line in lines[bisect_left(lines, top) : bisect_right(lines, bottom)]:
                rows[line][left - 1 : right] = rows[top][left - 1 : left] * (min(right, width) - left + 1)
                n_values += right - left + 1
            check_size(n_values=n_values // 2)
    check_size(n_bytes=sum(len(value) for values in rows.values() for value in values if isinstance(value, str)))
    return rows


def _spelled(value: object) -> str:
    return "" if value is None or str(value).lower() in SHEET_ERRORS else str(value)


def read_workbook(data: bytes, options: ReadOptions, remarks: list[str]) -> Content:
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which do not matter here
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if folded(options.sheet or sheet.title) == folded(sheet.title)]
        if not sheets:
            raise unknown("sheet", str(options.sheet), book.sheetnames)
        found = {sheet.title: _read_sheet(sheet) for sheet in sheets}
    tables = [title for title, rows in found.items() if len(rows) >= _LEAST_ROWS and len(rows[min(rows)]) > 1]
    if len(tables) > 1:
        raise InputError(f"Several sheets hold tables: {', '.join(tables)}. Choose one with --sheet.")
    title = tables[0] if tables else max(found, key=lambda title: len(found[title]))
    remarks.append(f"the sheet {title}")
    lines, columns = np.array(list(found[title])), list(zip(*found[title].values(), strict=True))
    if len(columns) < (1 if options.trained_names else 2):
        raise InputError("It is empty, or has only one column.")
    spelled = pa.table({str(position): list(map(_spelled, column)) for position, column in enumerate(columns)})
    names, rows = Grid(spelled, lines, options).find_table({}, remarks)
    used = used_columns(names, spelled.take(rows).columns, options)
    cells = (pd.Series(columns[position], dtype=object).iloc[rows] for position in used)
    body: list[pd.Series | None] = [column.infer_objects() for column in cells]
    return Content([names[position] for position in used], body, lines[rows].tolist())
