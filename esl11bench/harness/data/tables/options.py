"""How to read a table where it cannot be told from the table itself, and how large one may be."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from esl11bench.columns.text import folded
from esl11bench.errors import InputError, unknown
from esl11bench.harness.data.dataset import MOST_VALUES

MOST_BYTES = 512 << 20  # after decompression
MOST_COLUMNS = 200_000
MOST_SPARSE_COLUMNS = 2_000_000


@dataclass(frozen=True)
class ReadOptions:
    """Columns are given by name, by number from 1, or as "first" or "last"."""

    target: str | int | None = None
    group: str | int | None = None
    task: str | None = None
    drop: Sequence[str | int] = ()
    keep: Sequence[str | int] = ()
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    missing: Sequence[str] = ()
    sheet: str | None = None
    _: KW_ONLY
    categorical: Sequence[str | int] = ()
    numeric: Sequence[str | int] = ()
    encoding: str | None = None
    time: str | int | None = None
    split: str | int | None = None
    weights: str | int | None = None
    day_first: bool | None = None
    # The columns' names in training, if this table comes later. Its rows may be too few to judge one another by.
    trained_names: Sequence[str] = ()

    def given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) not in (None, (), [])]

    def roles(self, names: list[str]) -> dict[str, int]:
        """The position of each column that is not an input. The target is by default the last with no other role."""
        roles = {role: find(getattr(self, role), names) for role in self.given("group", "time", "split", "weights")}
        last = max(set(range(len(names))) - set(roles.values()), default=0)
        target = last if self.target is None else find(self.target, names)
        if shared := [role for role in roles if roles[role] == target]:
            raise InputError(f"The column {names[target]} cannot be both the target and the {shared[0]}.")
        return {"target": target} | roles


def find(wanted: str | int, names: list[str]) -> int:
    """The position of a column. An exact name wins over one with other letter case or punctuation."""
    for form in str, folded, lambda name: re.sub(r"[ _.-]+", " ", folded(name)):
        key = form(str(wanted))
        found = [position for position, name in enumerate(names) if form(name) == key]
        if len(found) > 1:
            raise InputError(f"Columns {some([n + 1 for n in found])} are all named {wanted}. Give a number instead.")
        if found:
            return found[0]
    number = {"first": "1", "last": "-1"}.get(folded(str(wanted)), str(wanted).strip())
    if not re.fullmatch(r"-?[0-9]{1,9}", number):
        raise unknown("column", str(wanted), names)
    if not 1 <= abs(int(number)) <= len(names):
        raise InputError(f"There is no column {number}: they are numbered from 1 to {len(names)}.")
    return int(number) - 1 if int(number) > 0 else len(names) + int(number)


def find_all(wanted: Sequence[str | int], names: list[str]) -> set[int]:
    return {find(column, names) for column in wanted}


def some(items: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def check_size(*, n_values: int = 0, n_columns: int = 0, n_bytes: int = 0) -> None:
    if n_columns > MOST_COLUMNS:
        raise InputError(f"It has over {MOST_COLUMNS:,} columns, the limit.")
    if n_values > MOST_VALUES:
        raise InputError(f"It has over {MOST_VALUES:,} values, the limit.")
    if n_bytes > MOST_BYTES:
        raise InputError(f"It holds over {MOST_BYTES >> 20} MB, the limit.")
