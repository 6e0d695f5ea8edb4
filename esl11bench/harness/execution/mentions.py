"""The files that a method may depend on though Python never opened them, found from the texts that name them.

No audit event tells of a file that compiled code opens, or that is only looked for. When in doubt, it counts.
"""

# ruff: noqa: PTH111, PTH112, PTH113, PTH207 (unlike pathlib, os.path raises nothing for a text that is no path)

import ast
import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from esl11bench.harness.results.manifest import SCRATCH
from esl11bench.harness.study.shipping import named_imports

_SETTINGS = {".toml", ".json", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".txt"}
_LARGEST_SETTINGS = 1 << 16  # a larger file is data
_SETTING_TEXT = re.compile(r"""(?<=")[^"\n]+(?=")|[\w./~-]+""")
_FILE_NAME = re.compile(r"[^\n\0]{0,250}\.(?!py$)[A-Za-z]\w{0,11}")  # Python's own files are seen when they are run
_LOOKING_FOR_FILES = {"exists", "is_file", "isfile", "stat", "access"}


class Mentions(NamedTuple):
    """What one module, settings file or pickled object mentions."""

    folder: Path  # from which its relative paths may be meant
    texts: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()  # of the modules that it imports and the functions that it calls


class Suspects(NamedTuple):
    """What a cell may have used unseen, by absolute paths."""

    files: set[str]  # which need not exist
    endings: set[tuple[str, str]]  # a folder, and how the names of files that were looked for there end


def read_mentions(path: Path) -> Mentions:
    with suppress(OSError, SyntaxError, ValueError):
        if path.suffix == ".py":
            source = path.read_bytes()
            nodes = list(ast.walk(ast.parse(source)))
            texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
            called = {node.attr for node in nodes if isinstance(node, ast.Attribute)} & _LOOKING_FOR_FILES
            return Mentions(path.parent, frozenset(texts), frozenset([*called, *named_imports(source, package="")]))
        if path.suffix in _SETTINGS and path.is_file() and path.stat().st_size <= _LARGEST_SETTINGS:
            return Mentions(path.parent, frozenset(_SETTING_TEXT.findall(path.read_text("utf-8"))))
    return Mentions(path.parent)


def find_suspects(mentions: Sequence[Mentions], given: Mentions, reads_unseen: bool) -> Suspects:
    """Find the files that a cell may have depended on.

    Parameters
    ----------
    mentions : sequence of Mentions
        Those of the user's modules and settings files that the cell used.
    given : Mentions
        The current folder, with the cell's parameters, commands and variables. Any file that they name counts.
    reads_unseen : bool
        Whether the cell used a library that may open files from compiled code.
    """
    found = Suspects({path for text in given.texts if os.path.isfile(path := _joined(given.folder, text))}, set())
    looks = any(name.rpartition(".")[2] in _LOOKING_FOR_FILES for mention in mentions for name in mention.names)
    if not looks and not reads_unseen:
        return found
    mentions = [*mentions, given]
    folders = {given.folder, *_named_folders(mentions)}
    for mention in mentions:
        for folder, name in product({mention.folder, *folders}, filter(_FILE_NAME.fullmatch, mention.texts)):
            # A text such as "/x.csv" or ".parquet" may be the end of a path that is put together.
            paths = {_joined(folder, name), _joined(folder, name.lstrip("/"))}
            if name[0] in "._-" and "/" not in name:
                paths |= {_joined(folder, match) for match in glob.glob(f"*{glob.escape(name)}", root_dir=folder)}
                if looks and not _is_results_folder(folder):
                    found.endings.add((str(folder), name))
            wanted = paths if looks else filter(os.path.isfile, paths)
            found.files.update(path for path in wanted if not _is_results_folder(Path(path).parent))
    return found


def _named_folders(mentions: Sequence[Mentions]) -> set[Path]:
    """The folders that the texts name, singly or one within another, from any folder at or above their own."""
    texts = {text for mention in mentions for text in mention.texts if text.strip("./")}
    bases = {base for mention in mentions for base in (mention.folder, *mention.folder.parents)}
    bases.add(Path(os.path.expanduser("~")))
    found: dict[str, Path] = {}  # by real path, so that a loop of links is left
    while bases:
        named = sorted(filter(os.path.isdir, (_joined(base, text) for base, text in product(bases, texts))))
        new = {real: Path(path) for path in named if (real := os.path.realpath(path)) not in found}
        found |= new
        bases = set(new.values())
    return set(found.values())


def _is_results_folder(folder: Path) -> bool:
    return os.path.isdir(folder / SCRATCH)


def _joined(folder: Path, text: str) -> str:
    return os.path.normpath(folder / os.path.expanduser(text.replace("\0", "")))
