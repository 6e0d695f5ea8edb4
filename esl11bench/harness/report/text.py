"""Numbers as a reader wants them, and users' names made harmless for each kind of output."""

import math
import re
from collections.abc import Sequence

from esl11bench.harness.console import printable
from esl11bench.harness.stats.intervals import Interval
from esl11bench.harness.stats.metrics import Metric

DAGGER = "\N{DAGGER}"
DOUBLE_DAGGER = "\N{DOUBLE DAGGER}"
PLUS_MINUS = "\N{PLUS-MINUS SIGN}"
_DASH = "\N{EN DASH}"
_SIGNED_NUMBER = re.compile(rf"[+-][\d.]+(e[+-]\d+)?( {PLUS_MINUS} [\d.]+)?")


def one_line(text: object) -> str:
    return " ".join(printable(text).split())


def markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|$~#!])", r"\\\1", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def spreadsheet(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    value = printable(value)
    if re.match(r"\s*[=+@-]", value) and not _SIGNED_NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def label(text: object, most: int = 36) -> str:
    """Shortened in the middle, for a figure."""
    line = one_line(text)
    if len(line) <= most:
        return line
    return f"{line[: most // 2]}\N{HORIZONTAL ELLIPSIS}{line[1 - most // 2 :]}"


def listing(names: Sequence[str], most: int = 6) -> str:
    shown = list(names[:most])
    if len(names) > most:
        shown.append(f"{len(names) - most} more")
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def sentences(*parts: str) -> str:
    """Those that are not empty, one after another."""
    return " ".join(part for part in parts if part)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _decimals(value: float, digits: int) -> int:
    return max(0, digits - 1 - math.floor(math.log10(abs(value) or 1)))


def _is_everyday(value: float) -> bool:
    return value == 0 or 1e-4 <= abs(value) < 1e9


def number(value: float | None, digits: int = 3) -> str:
    """To that many significant digits, without an exponent in the everyday range."""
    if value is None or not math.isfinite(value):
        return ""
    return f"{value:.{_decimals(value, digits)}f}" if _is_everyday(value) else f"{value:.{digits - 1}e}"


def fixed(value: float | None, decimals: int = 2) -> str:
    return "" if value is None or not math.isfinite(value) else f"{value:z.{decimals}f}"


def unit(metric: Metric) -> int:
    """Counts of mistakes are shown in per cent."""
    return 100 if metric.counts_mistakes else 1


def score(metric: Metric, value: float) -> str:
    if metric.counts_mistakes:
        return fixed(100 * value)
    if metric.has_units or abs(value) >= 1000 or (metric.title == metric.name and 0 < abs(value) < 0.01):
        return number(value)
    return fixed(value, 3)


def score_and_spread(metric: Metric, value: float, spread: float) -> str:
    """The spread has as many decimals as the score."""
    shown = score(metric, value)
    if not shown or not math.isfinite(spread):
        return shown
    if "e" in shown:
        return f"{shown} {PLUS_MINUS} {spread:.1e}"
    return f"{shown} {PLUS_MINUS} {fixed(unit(metric) * spread, len(shown.partition('.')[2]))}"


def span(metric: Metric, interval: Interval) -> str:
    low, high = score(metric, interval.low), score(metric, interval.high)
    if not (low and high):
        return "unbounded"
    return f"{low} to {high}" if interval.low < 0 else f"{low}{_DASH}{high}"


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


def p_equals(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"
