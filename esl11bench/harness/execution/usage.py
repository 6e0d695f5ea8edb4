"""What a cell depends on, found from its worker's journal, and whether any of that has changed since."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from esl11bench import __version__
from esl11bench.harness.execution.mentions import Mentions, Suspects, find_suspects, read_mentions
from esl11bench.harness.execution.watching import (
    ABSENT,
    NOT_A_FILE,
    Journal,
    Kind,
    listing_digest,
    short_digest,
    signature,
)
from esl11bench.harness.results.records import Usage
from esl11bench.harness.study.shipping import PACKAGE, Locator, place_of, texts_in_pickle, top_name

ALWAYS_USED = {"numpy", "scipy", "pandas", "sklearn", "narwhals"}
# These are large, and never edited in place, so their versions alone tell them apart.
_KNOWN_BY_VERSION = ALWAYS_USED | {"numba", "llvmlite", "pyarrow", "matplotlib", "torch"}
# These parts of ours cannot change a number.
_IDLE_PARTS = {"", "aliases", "compiling", "console", "errors", "execution", "harness", "migrations", "results"}
_SOURCE_AND_SETTINGS = {".py", ".toml", ".json", ".yaml", ".yml", ".ini", ".cfg", ".txt", ".csv"}
_LARGEST_HASHED = 1 << 20  # a library's larger files are told by their size
_CHANGED_MEANWHILE = "changed while it ran"
_MOST_NAMED = 3


class Package(NamedTuple):
    versions: dict[str, str]  # by distribution
    digest: str
    is_installed: bool  # and not the user's own files


class Observer:
    """The present state of modules, packages and files. Each is looked at once, so an observer serves one run.

    Parameters
    ----------
    folders : sequence of str
        Where the user's modules are looked for first.
    environment : mapping
        The workers' variables.
    """

    def __init__(self, folders: Sequence[str], environment: Mapping[str, str]) -> None:
        self.folder = Path.cwd()
        self.environment = environment
        self.locator = Locator(folders, sys.modules)
        self.module = cache(self._module)
        self.package = cache(self._package)
        self.own_version = cache(_own_version)
        self._contents = cache(_contents)
        self._file_digest = cache(_file_digest)
        self._mentions = cache(read_mentions)
        self._suspects = cache(find_suspects)
        self._listing = cache(self._names_digest)
        self._first_state = cache(self._file)
        self._written: set[Path] = set()  # by any cell so far

    def usage(self, journal: Journal, pickled: bytes | None, began: int, is_ok: bool = True) -> Usage:
        """Gather what a worker used. `began` is when its cell began, by `time.time_ns`.

        A failure is not put down to variables, by which runs are often made to fail.
        """
        used = Usage(modules={name: digest for name, digest in sorted(journal[Kind.MODULE].items()) if _counts(name)})
        mentions = [self._mentions(Path(path)) for path in (*journal[Kind.PLACE].values(), *journal[Kind.FILE])]
        if pickled:
            texts = frozenset(texts_in_pickle(pickled))
            mentions.append(Mentions(self.folder, texts=texts, names=texts))
        imported = {top_name(name) for mention in mentions for name in mention.names} & set(journal[Kind.PRELOADED])
        for name in sorted({*ALWAYS_USED, *imported, *journal[Kind.PACKAGE], *map(top_name, journal[Kind.PLACE])}):
            if name != PACKAGE and (package := self.package(name)):
                used.packages[name] = package.digest
                used.libraries |= package.versions

        self._add_what_was_read(used, journal)
        if is_ok:
            used.variables = {name: self._variable(name) for name in journal[Kind.VARIABLE]}
        words = {*journal[Kind.WORD], *(self.environment.get(name, "") for name in journal[Kind.VARIABLE])}
        given = Mentions(self.folder, frozenset(words))
        reads_unseen = "pyarrow" in imported or not ALWAYS_USED.issuperset(journal[Kind.PACKAGE])
        suspects = self._suspects(tuple(mentions), given, reads_unseen, tuple(journal[Kind.LISTING]), is_ok)
        self._add_suspects(used, suspects, began)
        if used.files or used.listings:  # which may have been found from a module's own path
            used.places = {name: self._name(Path(path)) for name, path in journal[Kind.PLACE].items()}
        return used

    def _add_what_was_read(self, used: Usage, journal: Journal) -> None:
        written = set(map(Path, journal[Kind.WRITTEN]))
        self._written |= written
        for path in _not_written(journal[Kind.FILE], written):
            then, now = journal[Kind.FILE][str(path)], signature(path)
            if then != NOT_A_FILE and (now != ABSENT or then == ABSENT):  # neither a device nor a temporary file
                used.files[self._name(path)] = self._file(path) if now == then else _CHANGED_MEANWHILE
        for path in _not_written(journal[Kind.LISTING], written):
            if not any(output.parent == path for output in written):
                used.listings[self._name(path)] = journal[Kind.LISTING][str(path)]

    def _add_suspects(self, used: Usage, suspects: Suspects, began: int) -> None:
        """Add each as this run first saw it, unless it is the output of some cell."""
        for path in _not_written(sorted(suspects.files), self._written):
            if not _has_changed_since(path, began):  # or else the cell wrote it, unseen
                used.files.setdefault(self._name(path), self._first_state(path))
        for folder, ending in sorted(suspects.endings):
            if not any(str(path.parent) == folder and path.name.endswith(ending) for path in self._written.copy()):
                name = self._name(Path(folder, f"*{ending}"))
                used.listings[name] = self._listing(name)

    def changes(self, used: Usage) -> list[str]:
        """Say in words what has changed since a cell used it. The list is empty if the cell still holds."""
        changes = [change for name in used.packages for change in self._package_changes(name, used)]
        states: list[tuple[str, Mapping[str, str], Callable[[str], str]]] = [
            ("the source code changed", used.modules, self.module),
            ("a module is now in another folder", used.places, self._place),
            ("a file that it read changed", used.files, lambda name: self._file(self.folder / name)),
            ("a folder that it listed changed", used.listings, self._listing),
            ("an environment variable that it read changed", used.variables, self._variable),
        ]
        for words, then, now in states:
            if changed := [name for name, state in then.items() if now(name) != state]:
                more = ", ..." if len(changed) > _MOST_NAMED else ""
                changes.append(f"{words} ({', '.join(changed[:_MOST_NAMED])}{more})")
        return changes

    def _package_changes(self, name: str, used: Usage) -> list[str]:
        package = self.package(name)
        if package is None:
            return [f"{name} is no longer installed"]
        if package.digest == used.packages[name]:
            return []
        changes = []
        for distribution, version in package.versions.items():
            earlier = used.libraries.get(distribution)
            if earlier is None:
                changes.append(f"{name} now comes from {distribution} {version}")
            elif earlier != version:
                changes.append(f"the version of {distribution} changed from {earlier} to {version}")
        return changes or [f"the source code changed ({name})"]

    def _name(self, path: Path) -> str:
        """The path, relative if it is in the current folder, so that a project may be moved or copied."""
        return str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)

    def _module(self, name: str) -> str:
        spec = self.locator.find(name)
        if spec is None:
            return ABSENT
        return self._file(Path(spec.origin)) if spec.has_location and spec.origin else short_digest(b"")

    def _place(self, module: str) -> str:
        spec = self.locator.find(module)
        return self._name(Path(spec.origin)) if spec and spec.origin else ABSENT

    def _file(self, path: Path) -> str:
        found = signature(path)
        return found if found in (ABSENT, NOT_A_FILE) else self._file_digest(path, found)

    def _names_digest(self, name: str) -> str:
        """A digest of the names in a folder, or of those that match a pattern such as `folder/*.csv`."""
        path = self.folder / name
        return listing_digest(path.parent, path.name[1:]) if path.name.startswith("*") else listing_digest(path)

    def _variable(self, name: str) -> str:
        """A digest of the value, which may be a secret."""
        return short_digest(os.fsencode(self.environment[name])) if name in self.environment else ABSENT

    def _package(self, name: str) -> Package | None:
        """Describe a top-level package, if it is installed or belongs to a distribution."""
        spec = self.locator.find(name)
        place = place_of(spec) if spec else None
        if spec is None or place is None:
            return None
        places = [Path(folder) for folder in spec.submodule_search_locations or ()] or [place]
        providers = [about.metadata for about, tops in self._contents(places[0].parent).items() if name in tops]
        versions = dict(sorted((about["Name"], about["Version"]) for about in providers if "Name" in about))
        is_installed = self.locator.is_installed(spec)
        if not versions and not is_installed:
            return None
        sources = _source_digest(places) if is_installed and name not in _KNOWN_BY_VERSION else ""
        return Package(versions, short_digest(repr((versions, sources)).encode()), is_installed)


def _counts(module: str) -> bool:
    part = top_name(module.partition(".")[2].removeprefix("harness."))
    return top_name(module) != PACKAGE or part not in _IDLE_PARTS


def _not_written(paths: Iterable[str], written: set[Path]) -> list[Path]:
    """Those of the paths that were not written, and are not within a new folder."""
    return [path for path in map(Path, paths) if written.isdisjoint([path, *path.parents])]


def _has_changed_since(path: Path, nanoseconds: int) -> bool:
    try:
        return nanoseconds <= path.stat().st_ctime_ns <= time.time_ns()
    except OSError:
        return False


def _contents(folder: Path) -> dict[metadata.Distribution, set[str]]:
    """The top-level names that each distribution in a folder provides."""
    contents = {}
    for distribution in metadata.distributions(path=[str(folder)]):
        files = (distribution.read_text("RECORD") or "").splitlines()
        declared = (distribution.read_text("top_level.txt") or "").split()
        contents[distribution] = {*declared, *map(top_name, {file.partition("/")[0] for file in files})}
    return contents


def _source_digest(places: Iterable[Path]) -> str:
    """A digest of a package's files, which a reinstall can change without changing its version."""
    hashed = hashlib.sha256()
    for place in places:
        for path in sorted([place, *place.rglob("*")]):
            if path.is_file() and path.suffix in _SOURCE_AND_SETTINGS | {".so"}:
                size = path.stat().st_size
                hashed.update(os.fsencode(f"{path.relative_to(place.parent)} {size}"))
                hashed.update(path.read_bytes() if size <= _LARGEST_HASHED else b"")
    return hashed.hexdigest()[:16]


def _own_version() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py")))
    return f"{__version__} (source {short_digest(sources)[:8]})"


def _file_digest(path: Path, _signature: str) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"


def combined(first: Usage | None, second: Usage | None) -> Usage | None:
    """What two pieces of work used between them, if both are known."""
    if first is None or second is None:
        return None
    return Usage(**{name: getattr(first, name) | getattr(second, name) for name in Usage.model_fields})
