"""Which installed distribution a package really came from."""

import base64
import csv
import hashlib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

_SETTINGS_AND_SOURCE = {".py", ".toml", ".json", ".yaml", ".yml", ".ini", ".cfg", ".txt", ".csv"}
_LARGEST_HASHED = 1 << 20  # a larger file is told by its size


class LibraryFolder:
    """A folder that packages are installed into."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        distributions = list(metadata.distributions(path=[str(folder)]))
        self._records = {item: "\n" + (item.read_text("RECORD") or "") for item in distributions}
        self._top_levels = {item: (item.read_text("top_level.txt") or "").split() for item in distributions}

    def versions(self, package: str) -> dict[str, str]:
        """By name, of the distributions that provide a top-level package.

        Two may install the same files, as xgboost and xgboost-cpu do. The one that counts is then the one whose
        record matches what is on disk.
        """
        claimants = [distribution for distribution in self._records if self._claims(distribution, package)]
        if len(claimants) > 1:
            claimants = [
                distribution for distribution in claimants if self._matches(distribution, package)
            ] or claimants
        described = [distribution.metadata for distribution in claimants]
        return dict(sorted((about["Name"], about["Version"]) for about in described if "Name" in about))

    def _claims(self, distribution: metadata.Distribution, package: str) -> bool:
        record = self._records[distribution]
        return package in self._top_levels[distribution] or f"\n{package}/" in record or f"\n{package}." in record

    def _matches(self, distribution: metadata.Distribution, package: str) -> bool:
        rows = [row for row in csv.reader(self._records[distribution].splitlines()) if len(row) == 3]
        own = [(name, checksum, size) for name, checksum, size in rows if checksum and name.startswith(package)]
        return bool(own) and all(_is_intact(self._folder / name, checksum, size) for name, checksum, size in own)


def _is_intact(path: Path, checksum: str, size: str) -> bool:
    if not path.is_file() or size not in ("", str(path.stat().st_size)):
        return False
    algorithm, _, expected = checksum.partition("=")
    if path.stat().st_size > _LARGEST_HASHED or algorithm not in hashlib.algorithms_guaranteed:
        return True
    found = hashlib.new(algorithm, path.read_bytes()).digest()
    return base64.urlsafe_b64encode(found).decode().rstrip("=") == expected


def source_digest(places: list[Path]) -> str:
    """Of a package's source and settings, which a reinstall can change without changing its version."""
    hashed = hashlib.sha256()
    for place in places:
        for path in sorted(_source_files(place)):
            hashed.update(path.relative_to(place.parent).as_posix().encode(errors="replace"))
            hashed.update(path.read_bytes())
    return hashed.hexdigest()[:16]


def _source_files(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
    for path in place.rglob("*"):
        if path.suffix in _SETTINGS_AND_SOURCE and path.is_file() and path.stat().st_size <= _LARGEST_HASHED:
            yield path
