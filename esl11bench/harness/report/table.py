"""A table of text, and its forms as CSV, Markdown and in a terminal."""

from dataclasses import dataclass, field, replace
from typing import Literal

import pandas as pd
import rich.box
import rich.table
from rich.console import Console

from esl11bench.harness.console import say
from esl11bench.harness.report import text

Mark = Literal["best", "close"]  # in bold, and underlined
_MOST_TERMINAL_ROWS = 60


@dataclass(frozen=True)
class Table:
    name: str  # of its files, so never from a user's text
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    n_labels: int = 1  # leading columns that hold words; the rest hold numbers
    marks: dict[tuple[int, int], Mark] = field(default_factory=dict)  # by row and column
    n_closing: int = 0  # last rows that sum up the others, under a rule

    def without_blank_columns(self) -> "Table":
        used = [column for column in range(len(self.header)) if any(row[column] for row in self.rows)]
        return replace(
            self,
            header=[self.header[column] for column in used],
            rows=[[row[column] for column in used] for row in self.rows],
            n_labels=sum(column < self.n_labels for column in used),
            marks={(row, used.index(column)): mark for (row, column), mark in self.marks.items() if column in used},
        )

    def transposed(self, corner: str) -> "Table":
        """For a table with one column of labels. `corner` heads the new one."""
        header, *rows = map(list, zip([corner, *self.header[1:]], *self.rows, strict=True))
        marks = {(column - 1, row + 1): mark for (row, column), mark in self.marks.items()}
        return replace(self, header=header, rows=rows, marks=marks, n_closing=0)


def frame_to_csv(frame: pd.DataFrame) -> str:
    safe = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "iufb":
            safe.isetitem(position, frame.iloc[:, position].map(text.spreadsheet))
    return safe.rename(columns=text.spreadsheet).to_csv(index=False, lineterminator="\n")


def to_csv(table: Table) -> str:
    return frame_to_csv(pd.DataFrame(table.rows, columns=table.header))


def to_markdown(table: Table) -> str:
    """Markdown cannot underline, so that mark is in italics."""
    emphasis = {"best": "**", "close": "*", None: ""}
    lines = [[text.markdown(name) for name in table.header]]
    lines.append(["---" if column < table.n_labels else "--:" for column in range(len(table.header))])
    for number, row in enumerate(table.rows):
        stars = [emphasis[table.marks.get((number, column))] for column in range(len(row))]
        lines.append([f"{star}{text.markdown(cell)}{star}" for star, cell in zip(stars, row, strict=True)])
    grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    caption = table.caption.replace("underlined", "in italics") if table.marks else table.caption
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
