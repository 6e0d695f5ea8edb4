"""Numbers as a reader wants them, and users' names made harmless for each kind of output."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from esl11bench.harness.console import printable
from esl11bench.harness.stats.metrics import Metric

Item = TypeVar("Item")

PLUS_MINUS = "\N{PLUS-MINUS SIGN}"
_SIGNED_NUMBER = re.compile(rf"[+-][\d.]+(e[+-]\d+)?( {PLUS_MINUS} [\d.]+)?")
_FORMULA = re.compile(r"\s*[=+@-]")
_MARKDOWN_SIGN = re.compile(r"[\\`*_\[\]|$~#!]")


def one_line(text: object) -> str:
    return " ".join(printable(text).split())


def markdown(text: str) -> str:
    escaped = _MARKDOWN_SIGN.sub(r"\\\g<0>", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def spreadsheet(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    value = printable(value)
    if _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def label(text: object, most: int = 36) -> str:
    """Shorten a name in the middle, so that it fits a figure."""
    line = one_line(text)
    if len(line) <= most:
        return line
    return f"{line[: most // 2]}\N{HORIZONTAL ELLIPSIS}{line[1 - most // 2 :]}"


def batches(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """Split the items into the fewest batches of at most that many, of about one size."""
    n_batches = math.ceil(len(items) / most)
    ends = [math.ceil(number * len(items) / n_batches) for number in range(1, n_batches + 1)]
    return [items[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def listing(items: Iterable[str], most: int = 6) -> str:
    names = list(items)
    shown = names[:most]
    if len(names) > most:
        shown.append(f"{len(names) - most} more")
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def sentences(*parts: str) -> str:
    """Join the parts that are not empty with spaces."""
    return " ".join(part for part in parts if part)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def number(value: float | None, digits: int = 3) -> str:
    """Show a value to that many significant digits, without an exponent in the everyday range."""
    if value is None or not math.isfinite(value):
        return ""
    scientific = f"{value:.{digits - 1}e}"
    if value and not 1e-4 <= abs(value) < 1e9:
        return scientific
    exponent = int(scientific.partition("e")[2])  # after rounding, so that 9.999 has the decimals of 10
    return f"{value:.{max(0, digits - 1 - exponent)}f}"


def fixed(value: float | None, decimals: int = 2) -> str:
    return "" if value is None or not math.isfinite(value) else f"{value:z.{decimals}f}"


def unit(metric: Metric) -> int:
    """Give the factor by which scores are shown: error rates are in per cent."""
    return 100 if metric.counts_mistakes else 1


def score(metric: Metric, value: float) -> str:
    if metric.counts_mistakes:
        return fixed(100 * value)
    if metric.has_units or abs(value) >= 1000 or (metric.title == metric.name and 0 < abs(value) < 0.01):
        return number(value)
    return fixed(value, 3)


def score_and_spread(metric: Metric, value: float, spread: float) -> str:
    """Show a score with its spread, to the same number of decimals."""
    shown = score(metric, value)
    if not shown or not math.isfinite(spread):
        return shown
    if "e" in shown:
        return f"{shown} {PLUS_MINUS} {spread:.1e}"
    return f"{shown} {PLUS_MINUS} {fixed(unit(metric) * spread, len(shown.partition('.')[2]))}"


def span(metric: Metric, low: float, high: float) -> str:
    """Show the ends of an interval of scores."""
    ends = score(metric, low), score(metric, high)
    return " to ".join(ends) if all(ends) else "unbounded"


def score_title(metric: Metric) -> str:
    if metric.title == metric.name:  # a scorer's name, which is code
        return metric.title
    title = metric.title[0].upper() + metric.title[1:]
    return f"{title}, %" if metric.counts_mistakes else title


def direction(metric: Metric) -> str:
    if metric.ideal is not None:
        return f"Nearer to {metric.ideal:g} is better."
    return "Lower is better." if metric.sign > 0 else "Higher is better."


def chance(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"
