"""The present state of whatever a cell may have used, and what has changed since it did."""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from esl11bench.harness.execution.usage.journal import ABSENT, NOT_A_FILE, short_digest, signature
from esl11bench.harness.execution.usage.libraries import LibraryFolder, source_digest
from esl11bench.harness.results.records import Usage
from esl11bench.harness.study.shipping import Locator, place_of

# Large, and never edited in place, so their versions alone tell them apart.
_KNOWN_BY_VERSION = {"numpy", "scipy", "pandas", "sklearn", "numba", "llvmlite", "pyarrow", "matplotlib", "torch"}
_MOST_NAMED = 3
_MOST_REMEMBERED = 32


class Package(NamedTuple):
    versions: dict[str, str]  # by distribution
    digest: str
    is_installed: bool  # and not the user's own files


class Observer:
    """Looks at each module, package and folder once, so that it serves one run.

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
        self._library_folder = cache(LibraryFolder)
        self._file_digest = cache(_file_digest)
        self._recent: deque[tuple[Usage, list[str]]] = deque(maxlen=_MOST_REMEMBERED)

    def name_of(self, path: str) -> str:
        """Relative within the current folder, so that a project may be moved, or copied and then edited."""
        return str(Path(path).relative_to(self.folder)) if Path(path).is_relative_to(self.folder) else path

    def _module(self, name: str) -> str:
        spec = self.locator.find(name)
        if spec is None:
            return ABSENT
        try:
            return short_digest(Path(spec.origin).read_bytes() if spec.has_location and spec.origin else b"")
        except OSError:
            return ABSENT

    def place(self, module: str) -> str:
        spec = self.locator.find(module)
        return self.name_of(spec.origin) if spec and spec.origin else ABSENT

    def _package(self, name: str) -> Package | None:
        """None unless it is installed, or belongs to a distribution."""
        spec = self.locator.find(name)
        place = place_of(spec) if spec else None
        if spec is None or place is None:
            return None
        places = [Path(folder) for folder in spec.submodule_search_locations or ()] or [place]
        versions = self._library_folder(places[0].parent).versions(name)
        is_installed = self.locator.is_installed(spec)
        if not versions and not is_installed:
            return None
        sources = source_digest(places) if is_installed and name not in _KNOWN_BY_VERSION else ""
        return Package(versions, short_digest(repr((versions, sources)).encode()), is_installed)

    def file(self, name: str) -> str:
        path = str(self.folder / name)
        found = signature(path)
        return found if found in (ABSENT, NOT_A_FILE) else self._file_digest(path, found)

    def listing(self, name: str) -> str:
        try:
            names = set(os.listdir(self.folder / name)) - {"__pycache__"}  # noqa: PTH208
        except (OSError, ValueError):
            return ABSENT
        return short_digest(repr(sorted(names)).encode())

    def variable(self, name: str) -> str:
        """A digest, as the value may be a secret."""
        return short_digest(os.fsencode(self.environment[name])) if name in self.environment else ABSENT

    def changes(self, used: Usage) -> list[str]:
        """In words. Empty if a cell that used these still holds."""
        for earlier, changes in self._recent:  # the cells of one method nearly all used the same
            if vars(earlier) == vars(used):
                return changes
        changes = self._changes(used)
        self._recent.appendleft((used, changes))
        return changes

    def _changes(self, used: Usage) -> list[str]:
        changes = [change for name in used.packages for change in self._package_changes(name, used)]
        states: list[tuple[str, Mapping[str, str], Callable[[str], str]]] = [
            ("the source code changed", used.modules, self.module),
            ("a module is now in another folder", used.places, self.place),
            ("a file that it read changed", used.files, self.file),
            ("a folder that it listed changed", used.listings, self.listing),
            ("an environment variable that it read changed", used.variables, self.variable),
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


def _file_digest(path: str, _signature: str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"
