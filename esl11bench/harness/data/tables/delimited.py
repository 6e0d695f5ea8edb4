"""Splitting text into columns of cells."""

import csv
import io
import re
from collections import Counter
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from esl11bench.columns.text import is_number, tidy
from esl11bench.errors import InputError
from esl11bench.harness.data.tables.content import Content, used_columns
from esl11bench.harness.data.tables.grid import Grid, filled, is_blank
from esl11bench.harness.data.tables.options import MOST_BYTES, ReadOptions, check_size

_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_SPELLED = {name: separator for separator, name in _SEPARATORS.items()} | {"\\t": "\t"}
_SAMPLE_CHARACTERS = 4 << 20


def _unpadded(text: str, separator: str) -> str:
    """Without the spaces that would be taken for empty cells, or hide a quotation mark."""
    if separator == " ":
        return re.sub("  +", " ", text.replace("\t", " ")).replace(" \n", "\n").replace("\n ", "\n").strip(" ")
    return re.sub(f'({re.escape(separator)}) +"', r'\1"', text) if '"' in text and ' "' in text else text


def _sample(top: str, separator: str) -> list[list[str]]:
    """The first rows that are not blank or comments."""
    reader = csv.reader(io.StringIO(_unpadded(top, separator)), delimiter=separator)
    rows = (cells for cells, _ in groupby(reader))  # a filler, however often repeated, counts once
    return list(islice((cells for cells in rows if any(map(str.strip, cells)) and not cells[0].startswith("# ")), 200))


class _Fit(NamedTuple):
    """How well a separator splits the text. An earlier field counts for more than the later ones."""

    has_columns: bool
    evenness: float  # the share of rows that have the usual width, up to what titles and notes leave
    fits_every_line: bool  # the header too, which lacks the punctuation that occurs inside cells
    numbers: float  # their share of the cells


def _fit(top: str, separator: str) -> tuple[_Fit, int]:
    """How well the separator fits, and the usual width of a row."""
    sample = _sample(top, separator)
    rows = sample[len(sample) // 4 :] or [[]]  # past any title
    width, count = Counter(map(len, rows)).most_common(1)[0]
    values = [cell for cells in rows[:30] for cell in filled(cells[:100])]
    numbers = sum(is_number(cell) and not cell.endswith(",") for cell in values) / max(len(values), 1)
    # Spaces also occur inside cells, so they must make a better case, unless the only rival is a decimal comma.
    punctuated = [cell for cell in values if set(cell) & set(",;|")]
    is_doubted = separator == " " and ("\t" in top or any(c[-1] == "," or not is_number(c) for c in punctuated))
    fits_every_line = not is_doubted and all(len(cells) == width for cells in sample)
    return _Fit(width > 1, min(count / len(rows), 0.7), fits_every_line, numbers - 0.3 * is_doubted), width


def _parse(text: str, separator: str, width: int, block_size: int) -> tuple[pa.Table, dict[int, str]]:
    """The rows that have `width` cells, and the text of the other rows by position."""
    uneven: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    table = arrow_csv.read_csv(
        pa.py_buffer(text.encode()),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, uneven


def _split(text: str, separator: str, width: int) -> tuple[pa.Table, np.ndarray, dict[int, list[str]]]:
    """The rows that have `width` cells, their lines, and the other rows by line."""
    n_lines = text.count("\n") + (0 if text.endswith("\n") else 1)
    check_size(n_values=(n_lines - 1) * width, n_columns=width)
    try:
        table, uneven = _parse(text, separator, width, max(1 << 20, 4000 * width))
    except pa.ArrowInvalid:  # a row is longer than a block
        check_size(n_values=text.count(separator))
        table, uneven = _parse(text, separator, width, 2 * MOST_BYTES)
    spans = np.ones(len(table) + len(uneven), int)
    is_even = ~np.isin(np.arange(len(spans)), list(uneven))
    if len(spans) != n_lines:  # some cells hold line breaks
        spans[is_even] += sum(pc.count_substring(column, "\n").to_numpy() for column in table.columns)
        spans[~is_even] += np.array([row.count("\n") for row in uneven.values()], int)
    starts = 1 + np.cumsum(spans) - spans
    lines = text.split("\n") if spans.max() > 1 else []
    for start, span in zip(starts[spans > 1], spans[spans > 1], strict=True):
        widths = [line.count(separator) + 1 for line in lines[start - 1 : start - 1 + span] if line]
        is_open = start == starts[-1] and text.count('"') % 2
        if is_open or widths.count(width) > max(1, 0.75 * len(widths)):
            raise InputError(f'A quotation mark (") on line {start} is never closed, or takes in whole rows.')
    check_size(n_values=sum(row.count(separator) for row in uneven.values()))
    others = [next(csv.reader([row], delimiter=separator)) for row in uneven.values()]
    return table, starts[is_even], dict(zip(starts[~is_even].tolist(), others, strict=True))


def _evened(cells: list[str], width: int, is_on_top: bool) -> list[str]:
    if is_on_top and cells[:1] == ["#"]:  # as NumPy writes a header
        return cells[1:]
    if is_on_top and len(cells) == width - 1 > 1 and not any(map(is_number, cells)):
        return ["", *cells]  # R leaves the column of row names unnamed
    return cells if filled(cells[width:]) else cells[:width]


def _one_column(text: str, separator: str, has_header: bool) -> Content:
    """Every line is a row, since a blank one may be a missing value."""
    check_size(n_values=text.count("\n"))
    cells = [separator.join(row) for row in csv.reader(io.StringIO(text.strip("\n")), delimiter=separator)]
    name = tidy(cells.pop(0)) if has_header else ""
    lines = range(1 + has_header, 1 + has_header + len(cells))
    return Content([name], [pd.Series(cells, dtype="string")], lines, separator=separator)


def read_delimited(text: str, options: ReadOptions, remarks: list[str]) -> Content:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_BYTES))
    top = "\n".join(text[:_SAMPLE_CHARACTERS].strip().split("\n", 2000)[:2000])
    separator = options.separator or max(_SEPARATORS, key=lambda candidate: _fit(top, candidate)[0])
    separator = _SPELLED.get(separator.lower(), separator)
    if len(separator) != 1 or separator in '"\r\n' or not separator.isascii():
        raise InputError(f"--separator takes one ASCII character, `tab` or `space`, not {separator!r}.")
    remarks.append(f"text, split at {_SEPARATORS[separator] + 's' if separator in _SEPARATORS else separator}")
    _, width = _fit(top, separator)
    if not width:
        raise InputError("It is empty.")
    if width == 1:
        return _one_column(text, separator, has_header=any(options.trained_names))
    table, lines, others = _split(_unpadded(text, separator), separator, width)
    while (
        width > max(2, len(options.trained_names)) and is_blank(table[width - 1]).all()
    ):  # as trailing separators leave
        width -= 1
    table, first = table.select(range(width)), lines[np.argmax(~is_blank(table[0]))]
    others = {line: _evened(cells, width, line < first) for line, cells in others.items() if filled(cells)}
    if mended := {line: cells for line, cells in others.items() if len(cells) == width}:
        added = pa.table(list(map(list, zip(*mended.values(), strict=True))), table.column_names)
        lines = np.r_[lines, list(mended)]
        table, lines = pa.concat_tables([table, added]).take(np.argsort(lines)), np.sort(lines)
    ragged = {line: cells for line, cells in others.items() if line not in mended}
    names, rows = Grid(table, lines, options, by_spaces=separator == " ").find_table(ragged, remarks)
    is_one_stretch = rows[-1] - rows[0] == len(rows) - 1  # which needs no copy
    table = table[rows[0] : rows[-1] + 1] if is_one_stretch else table.take(rows)
    used = used_columns(names, table.columns, options)
    columns: list[pd.Series | None] = [pd.Series(pd.arrays.ArrowExtensionArray(table[position])) for position in used]
    return Content([names[position] for position in used], columns, lines[rows].tolist(), separator=separator)
