"""The lines by which a worker tells what it imports and reads, as it happens."""

import hashlib
import json
import os
import stat
from enum import StrEnum, auto
from typing import NamedTuple

ABSENT = "absent"
NOT_A_FILE = "not a file"


class Kind(StrEnum):
    IMPORT = auto()  # name: a module; detail: the module of ours that imported it, or "" for the method
    MODULE = auto()  # detail: the digest of its source, or ABSENT
    PLACE = auto()  # name: one of the user's modules; detail: its file
    FILE = auto()  # detail: its signature when it was opened
    NAMED = auto()  # a file that was handed to code that cannot be watched; detail: its signature
    LISTING = auto()  # of a folder
    VARIABLE = auto()  # of the environment
    WRITTEN = auto()  # a file
    MADE = auto()  # a folder that was made, moved or removed, with all that is in it


class Event(NamedTuple):
    kind: Kind
    name: str
    detail: str = ""

    def to_line(self) -> bytes:
        return json.dumps(self).encode() + b"\n"

    @classmethod
    def from_line(cls, line: bytes) -> "Event":
        kind, name, detail = json.loads(line)
        return cls(Kind(kind), name, detail)


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def signature(path: str) -> str:
    """Cheap enough to take in the middle of a timed fit, unlike a digest."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return ABSENT
    if not stat.S_ISREG(status.st_mode):
        return NOT_A_FILE
    return f"{status.st_size} {status.st_mtime_ns}"
