"""The files that a method may depend on though Python never opened them, found from the texts that name them.

No audit event tells of a file that compiled code opens, or that is only looked for. When in doubt, it counts.
"""

# ruff: noqa: PTH111, PTH112, PTH113, PTH120 (unlike pathlib, os.path raises nothing for a text that is no path)

import ast
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from esl11bench.harness.results.manifest import SCRATCH
from esl11bench.harness.study.shipping import named_imports

_LARGEST_SETTINGS = 1 << 16  # a larger file is data
_SETTING_TEXT = re.compile(r"""(?<=")[^"\n]+(?=")|[\w./~-]+""")
_FILE_NAME = re.compile(r"[^\n\0]{0,250}\.(?!py$)[A-Za-z]\w{0,11}")  # Python's own files are seen when they are run
_ENDING = re.compile(r"[._-][^/]*")  # such as ".parquet", which may end a name that is put together
_WORD = re.compile(r"[^\W\d_]+")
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
        if path.is_file() and path.stat().st_size <= _LARGEST_SETTINGS:
            return Mentions(path.parent, frozenset(_SETTING_TEXT.findall(path.read_text("utf-8"))))
    return Mentions(path.parent)


def find_suspects(
    mentions: Sequence[Mentions], given: Mentions, reads_unseen: bool, listed: Iterable[str] = (), is_ok: bool = True
) -> Suspects:
    """Find the files that a cell may have depended on.

    Parameters
    ----------
    mentions : sequence of Mentions
        Those of the user's modules and settings files that the cell used.
    given : Mentions
        The current folder, with the cell's parameters, commands and variables. Any file that they name counts.
    reads_unseen : bool
        Whether the cell used a library that may open files from compiled code.
    listed : iterable of str
        The folders that its code listed, from which it may have taken any name.
    is_ok : bool
        Whether it succeeded. A failure is not put down to a file that was only looked for.
    """
    named = {path for text in given.texts if os.path.isfile(path := _joined(given.folder, text))}
    called = {name.rpartition(".")[2] for mention in mentions for name in mention.names}
    looks = is_ok and not called.isdisjoint(_LOOKING_FOR_FILES)
    if not looks and not reads_unseen:
        return Suspects(named, set())
    everything = [*mentions, given]
    folders = {*(mention.folder for mention in everything), *_named_folders(everything)}
    folders = {folder for folder in folders if not _is_results_folder(folder)}
    texts = {text for mention in everything for text in mention.texts}
    files, endings = _named_files(texts, folders), set()
    if reads_unseen:
        files |= _spelled_files(texts, folders)
        files |= {_joined(Path(folder), name) for folder in listed for name in _file_names(Path(folder))}
    if looks:  # what was given is left out, since it may be a secret, and these names are stored
        names = {text for mention in mentions for text in mention.texts if _FILE_NAME.fullmatch(text)}
        files |= _paths(folders, names)
        endings = set(product(map(str, folders), filter(_ENDING.fullmatch, names)))
    return Suspects(named | {path for path in files if not _is_results_folder(Path(path).parent)}, endings)


def _named_files(texts: set[str], folders: set[Path]) -> set[str]:
    """The files that a text names with their extension, in or above these folders."""
    above = {parent for folder in folders for parent in folder.parents}
    return set(filter(os.path.isfile, _paths(folders | above, set(filter(_FILE_NAME.fullmatch, texts)))))


def _spelled_files(texts: set[str], folders: set[Path]) -> set[str]:
    """The files in these folders whose names could be put together from the texts and any numbers."""
    names = set(filter(_FILE_NAME.fullmatch, texts))
    endings = tuple(filter(_ENDING.fullmatch, names))
    words = {word for text in texts if text in names or " " not in text for word in _WORD.findall(text)}
    return {
        _joined(folder, name)
        for folder in folders
        for name in _file_names(folder)
        if name in texts or name.endswith(endings) or words.issuperset(_WORD.findall(name))
    }


def _paths(folders: set[Path], names: set[str]) -> set[str]:
    """Each name in each folder. One such as "/x.csv" may be a whole path, or the end of one."""
    return {_joined(folder, form) for folder, name in product(folders, names) for form in (name, name.lstrip("/"))}


def _file_names(folder: Path) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.name for entry in entries if os.path.isfile(entry) and not entry.name.endswith(".py")]
    return []


def _named_folders(mentions: Sequence[Mentions]) -> set[Path]:
    """The folders that the texts name, singly or one within another, from any folder at or above their own."""
    texts = {form for mention in mentions for text in mention.texts for form in (text, os.path.dirname(text))}
    texts = {form for text in texts for form in (text, text.lstrip("/")) if text.strip("./")}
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
