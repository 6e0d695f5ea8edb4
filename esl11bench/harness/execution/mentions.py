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


def mentioned_files(mentions: Sequence[Mentions], words: frozenset[str], here: Path, reads_unseen: bool) -> list[str]:
    """List the absolute paths of the files that a cell may have depended on.

    Parameters
    ----------
    mentions : sequence of Mentions
        Those of the user's modules and settings files that the cell used.
    words : set of str
        The cell's parameters, commands and variables. Any file that one of them names counts.
    here : Path
        The current folder.
    reads_unseen : bool
        Whether the cell used a library that may open files from compiled code.
    """
    paths = {path for word in words if os.path.isfile(path := _joined(here, word))}
    named_folders = _named_folders([*mentions, Mentions(here, words)])
    for mention in mentions:
        looks_for_files = any(name.rpartition(".")[2] in _LOOKING_FOR_FILES for name in mention.names)
        names = filter(_FILE_NAME.fullmatch, mention.texts) if looks_for_files or reads_unseen else ()
        for folder, name in product({here, mention.folder, *named_folders}, names):
            # A text such as ".parquet" or "/x.csv" may be the end of a path that is put together.
            ending = ("*" if name[0] in "._-" else "") + glob.escape(name.lstrip("/"))
            paths |= {_joined(folder, match) for match in glob.glob(ending, root_dir=folder)}
            if looks_for_files or os.path.isfile(_joined(folder, name)):
                paths.add(_joined(folder, name))
    return sorted(path for path in paths if not os.path.isdir(Path(path).parent / SCRATCH))


def _named_folders(mentions: Sequence[Mentions]) -> set[Path]:
    """The folders that the texts name, singly or one within another, from any folder at or above their own."""
    texts = {text for mention in mentions for text in mention.texts if text.strip("./")}
    bases = {base for mention in mentions for base in (mention.folder, *mention.folder.parents)}
    bases.add(Path(os.path.expanduser("~")))
    found: set[Path] = set()
    while bases:
        bases = {
            Path(path) for base, text in product(bases, texts) if os.path.isdir(path := _joined(base, text))
        } - found
        found |= bases
    return found


def _joined(folder: Path, text: str) -> str:
    return os.path.normpath(folder / os.path.expanduser(text.replace("\0", "")))
