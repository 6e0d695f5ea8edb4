"""Dates and durations, of any type or spelling, as seconds."""

import datetime
import re
from contextlib import suppress

import numpy as np
import pandas as pd

from esl11bench.columns.text import folded, spelled

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:19|20)\d\d"
_TIME = r"(?:[t, ]+\d\d?:\d\d.*)?"
# pandas makes a date of almost any text, and takes what is lacking from the calendar. It is given only these.
_ONE_READING = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d{{4}}([-/.])\d\d?\1\d\d?|{_DAY}[- ]?{_MONTH}[-, ]*\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}})"
    rf"{_TIME}|{_YEAR}(?:-[01]\d|[01]\d[0-3]\d(?:t\d{{6}}z?)?)|(?:{_MONTH}[- ]|[01]?\d/){_YEAR}"
)
# With points and a short year the parts must be padded, since 1.2.10 is a version.
_DAY_AND_MONTH = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?!\d\.\d+\.\d\d\b|\d+\.\d\.\d\d\b)(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d)({_TIME})"
)
_DURATION = re.compile(r"(-?\d+ days?,? \+?)?(\d+:[0-5]\d)(:[0-5]\d(?:\.\d+)?)?")
_LAST_SHORT_YEAR = 68  # as in POSIX, 68 is 2068 and 69 is 1969


def in_seconds(values: np.ndarray | np.datetime64 | np.timedelta64) -> np.ndarray:
    """NumPy's dates as seconds since 1970, or its durations as seconds. NaT becomes NaN."""
    microseconds = values.astype(f"{values.dtype.kind}8[us]").astype(np.int64)
    return np.where(np.isnat(values), np.nan, microseconds / 1e6)


def _both_ways(match: re.Match[str]) -> dict[bool, str]:
    first, _, second, year, time = match.groups()
    if len(year) == 2:
        year = ("20" if int(year) <= _LAST_SHORT_YEAR else "19") + year
    orders = {True: (second, first), False: (first, second)}
    return {order: f"{year}-{month:0>2}-{day:0>2}{time}" for order, (month, day) in orders.items() if int(month) <= 12}


def as_date(cell: object) -> dict[bool, float]:
    """A cell's seconds since 1970, by whether the day is taken to come first. It is empty if the cell is no date.

    A time without a zone is taken as UTC, and a period as its start.
    """
    if isinstance(cell, pd.Period):
        cell = cell.start_time
    if isinstance(cell, datetime.date | np.datetime64):
        return dict.fromkeys((True, False), float(in_seconds(pd.Timestamp(cell).to_datetime64())))
    text = folded(spelled(cell))
    readings = {}
    with suppress(ValueError, OverflowError):
        if _ONE_READING.fullmatch(text):
            return as_date(pd.Timestamp(text.upper()))
        if re.fullmatch(rf"{_YEAR}-?q[1-4]", text):
            return as_date(pd.Period(text.upper()))
        if match := _DAY_AND_MONTH.fullmatch(text):
            readings = {order: as_date(pd.Timestamp(iso.upper()))[order] for order, iso in _both_ways(match).items()}
    return readings


def as_duration(cell: object) -> float | None:
    """The seconds in a duration or a time of day, such as 14:30, 2:30 PM or 2 days 01:00:00."""
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return float(in_seconds(pd.Timedelta(cell).to_timedelta64()))
    if match := _DURATION.fullmatch(spelled(cell)):
        with suppress(ValueError, OverflowError):
            return as_duration(pd.Timedelta(match[0] if match[3] else f"{match[0]}:00"))
    if re.fullmatch(r"(0?[1-9]|1[0-2])(:[0-5]\d){1,2} ?[ap]m", folded(spelled(cell))):
        return as_date(f"1970-01-01 {cell}")[True]
    return None
