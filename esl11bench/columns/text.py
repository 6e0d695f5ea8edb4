"""What the text in one cell means, as a label or as a number."""

import math
import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

import numpy as np

SHEET_ERRORS = frozenset({"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "#spill!", "#calc!"})
MISSING = SHEET_ERRORS | {"", "?"}
# A text file has no other way to write a missing value. A typed table has, so there these can be levels.
MISSING_IN_FILES = MISSING | {"na", "n/a", "nan", "null", "<na>"}
# These may be levels anywhere, as in + and -, so they count as missing only among numbers or dates.
MISSING_NUMBER = MISSING_IN_FILES | {"-", "--", ".", "none", "missing", "n.a.", "nat"}
BOOLEANS = {"false": 0, "true": 1}
LARGEST_EXACT = 2**53  # beyond it, a float cannot hold every whole number

_INVISIBLE = re.compile(
    r"[\x01-\x08\x0e-\x1b\x7f\u00ad\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff]"
)
_NARROW = {0xFF01 + n: 0x21 + n for n in range(94)}  # Unicode's NFKC would also turn 10² into 102
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212, 0xFE63], "-")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_SYMBOL = re.compile(r" ?([$€£¥%]) ?")
_NUMBER = re.compile(r"([+-]?)(?:([.,]?\d[\d.,]*)([ed][+-]?\d+)?|inf|infinity) ?(°?[^\W\d][^\d\s]{0,11})?", re.I)
_DIGITS = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}]\d\d)*(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


class Number(NamedTuple):
    readings: dict[str, float]  # by decimal mark: 1,234 has two, and 1,23 one
    unit: str


def tidy(text: str) -> str:
    """The text without padding and invisible characters, and with each accented letter written in one way."""
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).translate(_NARROW)
    return " ".join(text.split())


def folded(text: str) -> str:
    """The form in which names, and words for missing values, are compared."""
    text = tidy(text).casefold()
    return text if text.isascii() else text.translate(_DASHES)


def spelled(cell: object) -> str:
    """Any value as tidy text. A whole number has no point, whatever its type."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return tidy(str(cell))


def label(text: str) -> str:
    """Tidy text without what never changes a label's meaning: a final point, the .0 of 3.0, and the kind of dash."""
    return re.sub(r"^(-?\d+)\.0+$|(?<=\w)\.$", r"\1", text.translate(_DASHES))


def is_plainly_cased(text: str) -> bool:
    """Whether each of its words is written as word, WORD or Word. Symbols such as mW, Mb and Aa are not."""
    if not is_word(text):
        return text in (text.lower(), text.upper())
    return all(word in (word.lower(), word.upper(), word.capitalize()) for word in re.split(r"[\W\d_]+", text))


def is_word(text: str) -> bool:
    """Whether it is long enough to keep its meaning in capitals, as a code such as m or us may not."""
    return sum(map(str.isalpha, text)) > 2 or text.casefold() == "no"


def as_number(cell: object) -> Number | None:
    """Read a number of any type, or text as people write numbers: 1 234,5 or ($12.50) or 3- or 70 kg."""
    if isinstance(cell, str):
        return _parse_number(cell) if len(cell) < 400 else None
    if isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64):
        return Number(dict.fromkeys(".,", float(cell)), "")
    return None


@lru_cache(4096)
def _parse_number(cell: str) -> Number | None:
    cell = tidy(cell).translate(_DASHES)
    text = _SYMBOL.sub("", _SPACED_THOUSANDS.sub("", cell.removeprefix("'")))
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)
    match = _NUMBER.fullmatch(text)
    if not match or (match[4] and not match[2]):
        return None
    sign, digits, exponent, unit = match.groups("")
    readings = {}
    for mark, other in ".,", ",.":
        if _DIGITS[mark].fullmatch(digits):
            plain = digits.replace(other, "").replace(mark, ".") or "inf"
            readings[mark] = float(sign + plain + exponent.lower().replace("d", "e"))
    return Number(readings, unit + "".join(_SYMBOL.findall(cell))) if readings else None


def to_float(cell: str, mark: str | None = None) -> float:
    """The number in a cell, or NaN if it has none or has a word attached."""
    number = as_number(cell)
    if number is None or any(map(str.isalpha, number.unit)):
        return math.nan
    return number.readings.get(mark or ".", max(number.readings.values()))


def is_number(cell: str) -> bool:
    return not math.isnan(to_float(cell))
