"""Older formats of `study.json`, brought up to date as they are read. Records have only ever gained fields."""

from typing import Any

FORMAT_VERSION = 2

Json = dict[str, Any]


def _from_format_1(fields: Json) -> Json:
    """An entry was one flat list. Format 2 sets the identity apart, which may have a training size."""
    entries = {kind: [[entry[:-1], entry[-1]] for entry in fields[kind]] for kind in ("cells", "selections")}
    return fields | entries


_STEPS = {1: _from_format_1}


def migrate(fields: Json, version: int) -> Json:
    for step in range(version, FORMAT_VERSION):
        fields = _STEPS[step](fields)
    return fields
