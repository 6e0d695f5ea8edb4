"""Tables as LaTeX that needs only booktabs, and fits a page.

Widths are in points, estimated for Computer Modern, which is wider than most journals' fonts. A table too wide or too
long for one float is continued in others, each with the columns that name its rows.
"""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import one_line

_PAGE_WIDTH = 340  # the article class gives 345
_COLUMN_WIDTH = 225  # and 229 in two columns; a wider table spans both
_PAGE_HEIGHT = 500
_NARROWEST_PARAGRAPH = 40
_LONGEST_CELL = 1500  # characters, so that one row fits a page

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_LETTERS = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿßčćěłńňřśšťůźżž"  # pdfLaTeX sets these with no further package
_SYMBOLS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "[": "{[}",  # after a line break, these two would be read as its options
    "*": "{*}",
    "\N{DAGGER}": r"$\dagger$",
    "\N{DOUBLE DAGGER}": r"$\ddagger$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{DEGREE SIGN}": r"$^\circ$",
    "\N{SUPERSCRIPT TWO}": "$^2$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{LEFT SINGLE QUOTATION MARK}": "`",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{HORIZONTAL ELLIPSIS}": r"\ldots{}",
}


def _greek(case: str, names: str) -> dict[str, str]:
    spelled = {name: name.upper().replace("LAMBDA", "LAMDA") for name in names.split()}
    return {unicodedata.lookup(f"GREEK {case} LETTER {word}"): f"$\\{name}$" for name, word in spelled.items()}


_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | _SYMBOLS
_ESCAPES |= _greek("SMALL", _GREEK) | _greek("CAPITAL", _GREEK_CAPITALS)
# In ems at 8 points, by kind of character. Any other is a little over half an em.
_WIDTHS = dict.fromkeys("ijl.,:;'![]|", 0.3) | dict.fromkeys(" -frstI()", 0.42)
_WIDTHS |= dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZ&+=<>w\N{PLUS-MINUS SIGN}\N{MINUS SIGN}", 0.83)
_WIDTHS |= dict.fromkeys("mMW%#@\N{EM DASH}\N{HORIZONTAL ELLIPSIS}", 1.0) | dict.fromkeys("bdhknpquvxy", 0.59)


@lru_cache(4096)
def _settable(text: str) -> str:
    """A character that pdfLaTeX cannot set becomes its code point."""

    def can_be_set(character: str) -> bool:
        return character.isascii() or character in _ESCAPES or character.lower() in _LETTERS

    composed = unicodedata.normalize("NFC", one_line(text))
    return "".join(c if can_be_set(c) else f"[U+{ord(c):04X}]" for c in composed)


@lru_cache(4096)
def escape(text: str) -> str:
    escaped = "".join(_ESCAPES.get(character, character) for character in _settable(text).replace("-", "\0"))
    return re.sub("\0(?=[\0-])", "-{}", escaped).replace("\0", "-")  # two hyphens are not a dash


def _breakable(text: str) -> str:
    """For a narrow paragraph, in which a long name may have to break anywhere."""
    words = []
    for word in _settable(text).split():
        pieces = re.findall(r"[^._:/,-]{1,4}[._:/,-]*|[._:/,-]+", word) if len(word) > 8 else [word]
        words.append(r"\penalty50{}".join(map(escape, pieces)))
    return " ".join(words)


@lru_cache(4096)
def _ems(text: str) -> float:
    return sum(_WIDTHS.get(character, 0.54) for character in _settable(text))


def _with_minus(cell: str) -> str:
    return re.sub(r"(?<![^ (])-(?=\d)", "\N{MINUS SIGN}", cell)


def _heading_lines(heading: str, ems: float) -> list[str]:
    """Broken after spaces and hyphens, where it is wider than the numbers below it."""
    lines = [""]
    for word in re.findall(r"[^ -]{1,20}[ -]*|[ -]+", _settable(heading)):
        if lines[-1] and _ems(lines[-1] + word) > ems:
            lines.append("")
        lines[-1] += word
    return lines


class _Style(NamedTuple):
    font: int
    padding: int  # on each side of a column
    widening: float  # of a smaller size's letters
    for_numbers: float  # the share of the page that is kept for them, by wrapping the words beside them


# The first that needs fewest floats is used.
_STYLES = _Style(8, 4, 1.0, 0.3), _Style(7, 3, 1.08, 0.3), _Style(7, 3, 1.08, 0.6), _Style(7, 3, 1.08, 0.8)


class _Layout:
    """A table's columns, shared among floats."""

    def __init__(self, table: Table, style: _Style) -> None:
        self.table, self.style, self.em = table, style, style.font * style.widening
        self.line_height = style.font * (1.4 if table.marks else 1.2)  # underlines need room
        self.labels = list(range(table.n_labels))
        self.headings: list[list[str]] = []
        self.widths: list[float] = []
        for column, heading in enumerate(table.header):
            widest = max((self._cell_ems(row, column) for row in range(len(table.rows))), default=0)
            lines = [heading] if column in self.labels else _heading_lines(heading, max(widest, 4))
            self.headings.append(lines)
            self.widths.append(self.em * max(widest, *map(_ems, lines)))
        self.paragraphs = self._narrow_labels()
        self.floats = self._share_columns()

    def _cell_ems(self, row: int, column: int) -> float:
        ems = _ems(_with_minus(self.table.rows[row][column]))
        return 1.16 * ems if self.table.marks.get((row, column)) == "best" else ems

    def width(self, columns: list[int]) -> float:
        return sum(self.widths[column] + 2 * self.style.padding for column in columns)

    def _narrow_labels(self) -> set[int]:
        """The widest columns of words become paragraphs, until there is room for the numbers."""
        numbers = list(range(self.table.n_labels, len(self.widths)))
        widest_number = max((self.width([column]) for column in numbers), default=0)
        room = _PAGE_WIDTH - max(widest_number, min(self.width(numbers), self.style.for_numbers * _PAGE_WIDTH))
        paragraphs = set()
        while self.width(self.labels) > room:
            widest = max(self.labels, key=self.widths.__getitem__)
            if self.widths[widest] <= _NARROWEST_PARAGRAPH:
                break
            self.widths[widest] = max(_NARROWEST_PARAGRAPH, 0.97 * self.widths[widest])
            paragraphs.add(widest)
        return paragraphs

    def _share_columns(self) -> list[list[int]]:
        """Among as few floats as will hold them, as evenly as can be."""
        numbers = list(range(self.table.n_labels, len(self.widths)))
        floats = [self.labels]
        for n_floats in range(1, len(numbers) + 1):
            size = math.ceil(len(numbers) / n_floats)
            floats = [self.labels + numbers[first : first + size] for first in range(0, len(numbers), size)]
            if max(map(self.width, floats)) <= _PAGE_WIDTH:
                break
        return floats

    def pages(self) -> list[list[int]]:
        """The rows of each float."""
        caption_height = 12 * (2 + len(self.table.caption) // 50)
        room = (_PAGE_HEIGHT - min(caption_height, 350)) / self.line_height - max(map(len, self.headings))
        pages: list[list[int]] = [[]]
        used = 0
        for number, row in enumerate(self.table.rows):
            wrapped = (1.2 * self.em * _ems(row[c][:_LONGEST_CELL]) / self.widths[c] for c in self.paragraphs)
            lines = math.ceil(max([1, *wrapped]))
            if pages[-1] and used + lines > room:
                pages.append([])
                used = 0
            pages[-1].append(number)
            used += lines
        return pages

    def _kind(self, column: int) -> str:
        if column in self.paragraphs:
            return f"p{{{self.widths[column]:.0f}pt}}"
        return "l" if column in self.labels else "r"

    def _words(self, text: str, column: int) -> str:
        if column not in self.paragraphs:
            return escape(text)
        return rf"\rightskip=0pt plus 1fil\relax {_breakable(text[:_LONGEST_CELL])}"

    def _heading(self, column: int) -> str:
        lines = self.headings[column]
        if len(lines) == 1:
            return self._words(lines[0], column)
        return r"\begin{tabular}[b]{@{}r@{}}" + r"\\".join(map(escape, lines)) + r"\end{tabular}"

    def _cell(self, row: int, column: int) -> str:
        text = self.table.rows[row][column]
        cell = self._words(text, column) if column in self.labels else escape(_with_minus(text))
        mark = self.table.marks.get((row, column))
        if mark is None:
            return cell
        return rf"\textbf{{{cell}}}" if mark == "best" else rf"\underline{{{cell}}}"

    def one_float(self, rows: list[int], columns: list[int], number: int) -> list[str]:
        table, style = self.table, self.style
        kind = "table*" if self.width(columns) > _COLUMN_WIDTH else "table"
        caption = f"{table.title}, continued." if number else f"{table.title}. {table.caption}"
        body = []
        for row in rows:
            if row == len(table.rows) - table.n_closing:
                body.append(r"\midrule")
            body.append(" & ".join(self._cell(row, column) for column in columns) + r" \\")
        return [
            rf"\begin{{{kind}}}[tp]",
            rf"\caption{{{escape(caption)}}}",
            rf"\label{{tab:{table.name}-part{number + 1}}}" if number else rf"\label{{tab:{table.name}}}",
            rf"\centering\smallskip\fontsize{{{style.font}}}{{{self.line_height:.1f}}}\selectfont",
            rf"\setlength{{\tabcolsep}}{{{style.padding}pt}}",
            rf"\begin{{tabular}}{{{''.join(map(self._kind, columns))}}}",
            r"\toprule",
            " & ".join(map(self._heading, columns)) + r" \\",
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            rf"\end{{{kind}}}",
        ]


def to_latex(table: Table) -> str:
    layout = _Layout(table, _STYLES[0])
    if len(layout.floats) > 1:
        layout = min((_Layout(table, style) for style in _STYLES), key=lambda option: len(option.floats))
    parts = [(rows, columns) for columns in layout.floats for rows in layout.pages()]
    lines = []
    for number, (rows, columns) in enumerate(parts):
        lines += layout.one_float(rows, columns, number)
        if number % 16 == 15:  # LaTeX can hold back only so many floats
            lines.append(r"\clearpage")
    return "\n".join(lines) + "\n"
