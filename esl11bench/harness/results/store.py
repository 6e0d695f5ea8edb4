"""The results folder, which docs/results.md describes. Only the process that holds its lock writes to it."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from esl11bench.errors import InputError
from esl11bench.harness.results.archive import jsonable
from esl11bench.harness.results.manifest import SCRATCH, find_manifest

_LITTER = {".DS_Store", "Thumbs.db", ".gitkeep"}
_OUTPUTS = f"{SCRATCH}/outputs.txt"  # lists the files of the last report


def digest(value: object) -> str:
    """Of anything that JSON can hold. The names of records are made of these."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=jsonable).encode()).hexdigest()[:16]


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, name: str, content: bytes) -> None:
        """All or nothing."""
        path = self.folder / name
        partial = self.folder / SCRATCH / f"{uuid.uuid4().hex}.partial"
        try:
            path.parent.mkdir(exist_ok=True)
            partial.write_bytes(content)
            partial.replace(path)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Finished cells are safe; "
                "mend that and give the same command again."
            ) from None

    def move(self, old: str, new: str) -> None:
        try:
            (self.folder / old).replace(self.folder / new)
        except OSError as error:
            raise InputError(f"Cannot rename {self.folder / old}: {error.strerror}") from None

    def replace_outputs(self, files: Mapping[str, bytes]) -> None:
        """Write a report's files, and remove those of the last report that it lacks, but nobody else's."""
        listing = self.folder / _OUTPUTS
        earlier = set(listing.read_text("utf-8", "replace").splitlines()) if listing.is_file() else set()
        self.write(_OUTPUTS, "\n".join(sorted(earlier | set(files))).encode())
        for name, content in files.items():
            self.write(name, content)
        outdated = earlier - set(files)
        for pattern in "tables/*", "figures/*", "*.csv":
            for path in self.folder.glob(pattern):
                if path.relative_to(self.folder).as_posix() in outdated:
                    path.unlink()
        self.write(_OUTPUTS, "\n".join(sorted(files)).encode())


def check_folder(folder: Path) -> None:
    """Refuse a folder that is neither empty nor ours."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    if folder.is_dir() and not find_manifest(folder) and not (folder / SCRATCH).is_dir():
        others = sorted({path.name for path in folder.iterdir()} - _LITTER)
        if others:
            raise InputError(f"{folder} holds other files, such as {others[0]}. Give --out a new or empty folder.")


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    check_folder(folder)
    lock = FileLock(folder / SCRATCH / "lock", timeout=0)
    try:
        (folder / SCRATCH).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is using {folder}. Wait for it to end, or give --out another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}") from None
    try:
        for abandoned in (folder / SCRATCH).glob("*.partial"):
            abandoned.unlink()
        yield Store(folder)
    finally:
        lock.release()
