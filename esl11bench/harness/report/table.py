"""A table of text, and its forms as CSV, Markdown and in a terminal."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

import pandas as pd
import rich.box
import rich.table
from rich.console import Console

from esl11bench.harness.console import say
from esl11bench.harness.report import text

Mark = Literal["best", "close"]  # in bold, and underlined
_MOST_TERMINAL_ROWS = 60


class Entry(str):
    """The text of a cell or heading, with what the page or the paper does to it."""

    mark: Mark | None = None
    method: str | None = None  # the one that it names; the page hides its row or column with that method
    dataset: str | None = None  # the one that it names; the page links to that set's details
    bar: list[float] | None = None  # an estimate and its interval's ends, as shares of the width that they are drawn in

    def __new__(cls, shown: str, **attributes: object) -> Self:
        entry = super().__new__(cls, shown)
        vars(entry).update(attributes)
        return entry


def mark_of(cell: str) -> Mark | None:
    return cell.mark if isinstance(cell, Entry) else None


@dataclass(frozen=True)
class Table:
    name: str  # of its files, so never from a user's text
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    n_labels: int = 1  # leading columns that hold words; the rest hold numbers
    n_closing: int = 0  # last rows that sum up the others, under a rule

    @property
    def columns(self) -> list[tuple[str, ...]]:
        """Each column's heading and cells."""
        return list(zip(self.header, *self.rows, strict=True))

    def with_columns(self, columns: Iterable[int]) -> "Table":
        kept = list(columns)
        header, *rows = ([row[column] for column in kept] for row in [self.header, *self.rows])
        return replace(self, header=header, rows=rows, n_labels=sum(column < self.n_labels for column in kept))

    def without_blank_columns(self) -> "Table":
        return self.with_columns(column for column in range(len(self.header)) if any(row[column] for row in self.rows))

    def in_parts(self, most: int) -> list["Table"]:
        """Split the columns of numbers into even parts of at most that many, each with the columns of words."""
        labels, numbers = range(self.n_labels), range(self.n_labels, len(self.header))
        return [self.with_columns([*labels, *part]) for part in text.batches(numbers, most)] or [self]

    def on_dataset(self, dataset: str) -> "Table":
        """Keep the rows whose first cell names that data set, and drop that column."""
        rows = [row for row in self.rows if isinstance(row[0], Entry) and row[0].dataset == dataset]
        return replace(self, rows=rows).with_columns(range(1, len(self.header)))

    def transposed(self, corner: str) -> "Table":
        """Swap the rows and columns of a table with one column of labels. `corner` heads the new one."""
        (_, *names), *rows = map(list, self.columns)
        return replace(self, header=[corner, *names], rows=rows, n_closing=0)


def frame_to_csv(frame: pd.DataFrame) -> str:
    safe = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "iufb":
            safe.isetitem(position, frame.iloc[:, position].map(text.spreadsheet))
    return safe.rename(columns=text.spreadsheet).to_csv(index=False, lineterminator="\n")


def to_csv(table: Table) -> str:
    content = io.StringIO()
    csv.writer(content, lineterminator="\n").writerows(
        map(text.spreadsheet, row) for row in [table.header, *table.rows]
    )
    return content.getvalue()


def to_markdown(table: Table) -> str:
    """Write the table as Markdown, which cannot underline, so that mark is in italics."""
    emphasis = {"best": "**{}**", "close": "*{}*", None: "{}"}
    lines = [[text.markdown(name) for name in table.header]]
    lines.append(["---" if column < table.n_labels else "--:" for column in range(len(table.header))])
    lines += [[emphasis[mark_of(cell)].format(text.markdown(cell)) for cell in row] for row in table.rows]
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    caption = table.caption.replace("is underlined if", "is in italics if")
    return f"{grid}\n{text.markdown(table.title)}. {text.markdown(caption)}\n"


def to_terminal(table: Table, console: Console, most_rows: int = _MOST_TERMINAL_ROWS) -> None:
    shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column, name in enumerate(table.header):
        unbroken = [*name.split(), *(row[column] for row in table.rows)]  # only headings wrap, and only between words
        shown.add_column(
            text.one_line(name),
            justify="left" if column < table.n_labels else "right",
            overflow="fold",
            min_width=max(map(len, unbroken), default=0),
        )
    for row in table.rows[:most_rows]:
        shown.add_row(*map(text.one_line, row))
    say(console, f"\n{table.title}")
    console.print(shown, crop=False)
    if len(table.rows) > most_rows:
        say(console, f"... and {len(table.rows) - most_rows} more rows, in the report")
    console.print(text.one_line(table.caption))
