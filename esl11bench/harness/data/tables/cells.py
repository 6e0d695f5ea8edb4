"""What the text in a cell means."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

SHEET_ERRORS = frozenset({"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!"})
MISSING = SHEET_ERRORS | {"", "?", "na", "n/a", "nan", "null", "<na>"}
# These may be categories, as in + and -, so they count as missing only among numbers.
MISSING_NUMBER = MISSING | {"-", "--", ".", "none", "missing", "n.a."}

_INVISIBLE = re.compile(
    r"[\x01-\x08\x0e-\x1b\x7f\u00ad\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff]"
)
_NARROW = {0xFF01 + n: 0x21 + n for n in range(94)}  # Unicode's NFKC would also turn 10² into 102
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212, 0xFE63], "-")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_SYMBOL = re.compile(r" ?([$€£¥%]) ?")
_NUMBER = re.compile(r"([+-]?)(?:([.,]?\d[\d.,]*)([ed][+-]?\d+)?|inf|infinity) ?(°?[^\W\d][^\d\s]{0,11})?")
_DIGITS = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}]\d\d)*(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
DATE = re.compile(
    r"(?:[a-z]{3,9},? )?"
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){{1,2}}"
    rf"|{_DAY}[- ]?{_MONTH}[-, ]*\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}})"
    r"(?:[t, ]+\d\d?:\d\d.*)?|(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])"
)


class Number(NamedTuple):
    readings: dict[str, float]  # by decimal mark: 1,234 has two, and 1,23 one
    unit: str


def tidy(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).translate(_NARROW)
    return " ".join(text.split())


def folded(text: str) -> str:
    """The form in which names and labels are compared."""
    return tidy(text).casefold().translate(_DASHES)


def parse_number(cell: str) -> Number | None:
    """Read a folded cell as people write numbers: 1 234,5 or ($12.50) or 3- or 70 kg."""
    text = _SYMBOL.sub("", _SPACED_THOUSANDS.sub("", cell.removeprefix("'")))
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)
    match = _NUMBER.fullmatch(text) if len(text) < 400 else None
    if not match or (match[4] and not match[2]):
        return None
    sign, digits, exponent, unit = match.groups("")
    readings = {}
    for mark, other in ".,", ",.":
        if _DIGITS[mark].fullmatch(digits):
            plain = digits.replace(other, "").replace(mark, ".") or "inf"
            readings[mark] = float(sign + plain + exponent.replace("d", "e"))
    return Number(readings, unit + "".join(_SYMBOL.findall(cell))) if readings else None


@lru_cache(4096)
def to_float(cell: str, mark: str | None = None) -> float:
    """NaN, unless it is a number with no word attached."""
    number = parse_number(folded(cell[:500]))
    if number is None or any(map(str.isalpha, number.unit)):
        return math.nan
    return number.readings.get(mark or ".", max(number.readings.values()))


def is_number(cell: str) -> bool:
    return not math.isnan(to_float(cell))


def filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]
