"""Tables as LaTeX that needs only booktabs, and fits a page.

Widths are in points, estimated for Computer Modern, which is wider than most journals' fonts. A table too wide or too
long for one float is continued in others, each with the columns that name its rows.
"""

import re
import textwrap
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from esl11bench.harness.report.protocol import TEMPLATES, template_environment
from esl11bench.harness.report.table import Entry, Table, mark_of
from esl11bench.harness.report.text import one_line

_PAGE_WIDTH = 340  # the article class gives 345
_COLUMN_WIDTH = 225  # and 229 in two columns; a wider table spans both
_PAGE_HEIGHT, _MOST_COLUMNS = 500, 20
_FONT_SIZE, _LINE_HEIGHT, _PADDING = 8, 11, 3
_LINE_LENGTHS = range(80, 9, -2)  # in characters: the longest that fits is used
_MOST_LINES = 24  # of a cell, so that one row fits a page
_SHARES_FOR_NUMBERS = 0.4, 0.8  # of the page's width: the first that needs the fewest floats is used

_CHARACTERS = tomllib.loads((TEMPLATES / "latex.toml").read_text("utf-8"))
_LETTERS, _ESCAPES = _CHARACTERS["letters"], _CHARACTERS["escapes"]
# In ems at 8 points, by kind of character. Any other ASCII character is 0.54, and any beyond ASCII at most 0.9.
_WIDTHS = dict.fromkeys("ijl.,:;'![]|", 0.3) | dict.fromkeys(" -frstI()\N{DAGGER}\N{DOUBLE DAGGER}", 0.42)
_WIDTHS |= dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZ&+=<>w\N{PLUS-MINUS SIGN}\N{MINUS SIGN}", 0.83)
_WIDTHS |= dict.fromkeys("mMW%#@\N{EM DASH}\N{HORIZONTAL ELLIPSIS}", 1.1) | dict.fromkeys("bdhknpquvxy", 0.59)


@lru_cache(4096)
def _settable(text: str) -> str:
    """Replace each character that pdfLaTeX cannot set by its code point."""

    def can_be_set(character: str) -> bool:
        return character.isascii() or character in _ESCAPES or character.lower() in _LETTERS

    composed = unicodedata.normalize("NFC", one_line(text))
    return "".join(c if can_be_set(c) else f"[U+{ord(c):04X}]" for c in composed)


@lru_cache(4096)
def escape(text: str) -> str:
    escaped = "".join(_ESCAPES.get(character, character) for character in _settable(text))
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens are not a dash


@lru_cache(4096)
def _wrapped(words: str, most: int) -> str:
    line = _settable(words)
    return line if len(line) <= most else textwrap.fill(line, most, max_lines=_MOST_LINES, placeholder="...")


@lru_cache(4096)
def _ems(lines: str) -> float:
    return max(sum(_WIDTHS.get(c, 0.54 if c.isascii() else 0.9) for c in line) for line in lines.split("\n"))


def _width(columns: Iterable[Sequence[str]]) -> float:
    """Estimate the width of columns whose cells have been broken into lines. Bold type is wider."""
    widest = (max(_ems(cell) * (1.16 if mark_of(cell) == "best" else 1) for cell in column) for column in columns)
    return sum(_FONT_SIZE * ems + 2 * _PADDING for ems in widest)


def _broken_into_lines(table: Table, for_numbers: float) -> Table:
    """Wrap each heading to the numbers below it, and the words until the numbers have that share of the page."""
    numbers = []
    for heading, *cells in table.columns[table.n_labels :]:
        signed = [Entry(re.sub(r"(?<![^ (])-(?=\d)", "\N{MINUS SIGN}", cell), mark=mark_of(cell)) for cell in cells]
        numbers.append([_wrapped(heading, max(10, *map(len, cells))), *signed])
    room = _PAGE_WIDTH - min(_width(numbers), for_numbers * _PAGE_WIDTH)
    distinct = [set(column) for column in table.columns[: table.n_labels]]
    for most in _LINE_LENGTHS:
        if _width([_wrapped(cell, most) for cell in column] for column in distinct) <= room:
            break
    labels = [[_wrapped(cell, most) for cell in column] for column in table.columns[: table.n_labels]]
    header, *rows = map(list, zip(*labels, *numbers, strict=True))
    return replace(table, header=header, rows=rows)


def _floats(table: Table) -> Iterator[Table]:
    """Share the columns and rows among as few floats as will hold them."""
    for most in range(min(len(table.header), _MOST_COLUMNS), 0, -1):
        parts = table.in_parts(most)
        if all(_width(part.columns) <= _PAGE_WIDTH for part in parts):
            break
    caption_height = min(12 * (2 + len(table.caption) // 50), 300)
    for part in parts:
        header_height, *heights = (
            _LINE_HEIGHT * max(c.count("\n") + 1 for c in row) for row in [part.header, *part.rows]
        )
        first, room = 0, _PAGE_HEIGHT - caption_height - header_height
        for row in range(1, len(heights)):
            if sum(heights[first : row + 1]) > room:
                yield replace(part, rows=part.rows[first:row], n_closing=0)
                first = row
        yield replace(part, rows=part.rows[first:])


# Jinja's usual delimiters are braces, which LaTeX needs for itself.
_ENVIRONMENT = template_environment(
    block_start_string="<%",
    block_end_string="%>",
    variable_start_string="<<",
    variable_end_string=">>",
    comment_start_string="<#",
    comment_end_string="#>",
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(tex=escape, mark=mark_of)


def to_latex(table: Table) -> str:
    parts = min((list(_floats(_broken_into_lines(table, share))) for share in _SHARES_FOR_NUMBERS), key=len)
    floats = [(part, _width(part.columns) > _COLUMN_WIDTH) for part in parts]
    template = _ENVIRONMENT.get_template("table.tex.j2")
    return template.render(floats=floats, font_size=_FONT_SIZE, line_height=_LINE_HEIGHT, padding=_PADDING)
