"""Reading Weka's ARFF, dense or sparse, with every attribute as it is declared."""

import re
from array import array
from collections.abc import Iterator
from itertools import compress

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.errors import InputError
from esl11bench.harness.data.tables.content import Content
from esl11bench.harness.data.tables.options import ReadOptions, check_size, find_all

# A quoted value, a brace, a comment, a bare value, or nothing between two commas.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}]|%.*|[^\s,{}%]+|(?<![^,])(?=\s*,)""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"}
_DATE_FIELDS |= {"HH": "%H", "hh": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p", "Z": "%z", "'T'": "T"}


def _statements(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), start=1):
        tokens = _TOKEN.findall(line)
        if tokens and tokens[-1].startswith("%"):
            tokens.pop()
        if tokens:
            yield number, tokens


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


class _Attribute:
    """As in Weka, every value is held as a number: text by its position in `levels`. An absent value is 0."""

    def __init__(self, line: int, tokens: list[str]) -> None:
        keyword, name, kind = (*tokens, "", "")[:3]
        self.name = _unquoted(name)
        self.kind = {"{": "nominal", "real": "numeric", "integer": "numeric"}.get(kind.lower(), kind.lower())
        is_known = self.kind in ("numeric", "string", "date") or (self.kind == "nominal" and tokens[-1] == "}")
        if keyword.lower() != "@attribute" or not is_known:
            raise InputError(f"Line {line} does not declare a numeric, nominal, string or date attribute.")
        self.details = [_unquoted(token) for token in tokens[3:] if token not in ("}", "?", "")]
        levels = dict.fromkeys(self.details if self.kind == "nominal" else [""])
        self.levels = {level: code for code, level in enumerate(levels)}
        self.is_binary = self.kind == "nominal" and len(levels) == 2

    def number(self, token: str, line: int) -> float:
        if self.kind == "numeric":
            try:
                return float(token)
            except ValueError:
                pass  # blank, quoted or faulty, which is rare and can take longer
        if token in ("?", ""):
            return np.nan
        text = _unquoted(token)
        if self.kind in ("string", "date"):
            return self.levels.setdefault(text, len(self.levels))
        try:
            return self.levels[text] if self.kind == "nominal" else float(text)
        except (KeyError, ValueError):
            raise InputError(
                f"Line {line} holds {text[:40]!r}, which the {self.kind} ARFF attribute {self.name} does not allow."
            ) from None

    def column(self, values: np.ndarray) -> pd.Series:
        if self.kind == "numeric":
            return pd.Series(values)
        labels = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), list(self.levels))
        if self.kind == "date":
            pattern = re.sub("|".join(_DATE_FIELDS), lambda field: _DATE_FIELDS[field[0]], " ".join(self.details))
            dates = pd.to_datetime(np.asarray(labels), format=pattern or "ISO8601", errors="coerce", utc=True)
            return pd.Series(dates)
        return pd.Series(labels, dtype=None if self.kind == "nominal" else object)


_WEIGHT = _Attribute(0, ["@attribute", "weight", "numeric"])  # which may end a row, in braces


def _entries(line: int, tokens: list[str], width: int) -> dict[int, str]:
    """A row's values, by the positions of their attributes."""
    if tokens[0] != "{":
        if len(tokens) != width:
            raise InputError(f"Line {line} has {len(tokens)} values, but {width} attributes are declared.")
        return dict(enumerate(tokens))
    pairs = zip(tokens[1:-1:2], tokens[2:-1:2], strict=False)
    entries = {int(index): token for index, token in pairs if index.isdecimal() and int(index) < width}
    if tokens[-1] != "}" or len(tokens) != 2 * len(entries) + 2:
        raise InputError(f"Line {line} is not a sparse row: in braces, different indices below {width} with values.")
    return entries


def parse_arff(text: str, options: ReadOptions, remarks: list[str]) -> Content:
    remarks.append("ARFF")
    check_size(n_values=max(text.count(","), text.count("\n")))
    statements, attributes = _statements(text), []
    for line, tokens in statements:
        if tokens[0].lower() == "@data":
            break
        if tokens[0].lower() != "@relation":
            attributes.append(_Attribute(line, tokens))
            check_size(n_columns=len(attributes))
    lines: list[int] = []
    weights, is_sparse = {}, False
    values, positions, ends = array("d"), array("i"), [0]
    for line, tokens in statements:
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            weights[len(lines)] = _WEIGHT.number(tokens[-2], line)
            del tokens[-3:]
        is_sparse = is_sparse or tokens[0] == "{"
        entries = _entries(line, tokens, len(attributes))
        values.fromlist([attributes[position].number(token, line) for position, token in entries.items()])
        positions.fromlist(list(entries))
        ends.append(len(values))
        lines.append(line)
        check_size(n_values=len(values))
    if not lines or not attributes:
        raise InputError("It has no attributes, or no rows of data after @data.")
    content = Content([attribute.name for attribute in attributes], [None] * len(attributes), lines)
    if weights:
        content.weights = np.array([weights.get(row, 1.0) for row in range(len(lines))])
    stored = sparse.csr_array((values, positions, ends), (len(lines), len(attributes)))
    # Of sparse rows, numbers and two-level attributes stay sparse, unless an option names them.
    is_dense = np.array([not is_sparse or not (each.kind == "numeric" or each.is_binary) for each in attributes])
    is_dense[list(options.roles(content.names).values())] = True
    is_dense[list(find_all([*options.drop, *options.categorical, *options.numeric], content.names))] = True
    check_size(n_values=len(lines) * int(is_dense.sum()))
    for position, numbers in zip(np.flatnonzero(is_dense), stored[:, is_dense].T.toarray(), strict=True):
        content.columns[position] = attributes[position].column(numbers)
    if is_sparse:
        content.matrix = stored[:, ~is_dense]
        for each in compress(attributes, ~is_dense):
            content.matrix_names.append(f"{each.name}: {each.details[-1]}" if each.is_binary else each.name)
    return content
