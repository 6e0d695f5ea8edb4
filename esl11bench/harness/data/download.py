"""Downloading files whose hashes are known."""

import hashlib
import tempfile
import time
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from esl11bench.harness.console import plain_console

PAUSES = (1.0, 3.0)  # seconds before each new attempt
_PATIENCE = 30  # seconds of silence from the server
_HOPELESS = (401, 403, 404, 410)  # HTTP statuses that another attempt will not change


class DownloadError(Exception):
    """Every attempt at an address failed."""


class _Bar:
    """A progress bar of rich, with the methods that pooch calls."""

    def __init__(self, progress: Progress, title: str) -> None:
        self.total = 0
        self._progress = progress
        self._task = progress.add_task(title, total=None)

    def update(self, n_bytes: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=n_bytes)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.refresh()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(address: str, sha256: dict[str, str], folder: Path) -> None:
    """Bring the files named in `sha256` to `folder`. Each appears there whole and checked, or not at all."""
    wanted = dict(sha256)
    pauses = list(PAUSES)
    while wanted:
        try:
            _attempt(address, wanted, folder)
        except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in _HOPELESS:
                raise DownloadError(f"the server answered {status}") from None
            if not pauses:
                raise DownloadError(f"{len(PAUSES) + 1} attempts; the last ended with: {error}") from None
            time.sleep(pauses.pop(0))


def _attempt(address: str, wanted: dict[str, str], folder: Path) -> None:
    """Files leave `wanted` as they arrive. They are checked, not their archive, so a repacked archive still serves."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        archive = Path(scratch, "archive")
        if address.endswith(".zip"):
            _get(address, archive, PurePosixPath(address).name)
        for file in list(wanted):
            path = Path(scratch, file)
            if address.endswith(".zip"):
                path.write_bytes(_member(archive, file))
            elif address.endswith("/"):
                _get(address + file, path, file)
            else:
                _get(address, path, file)
            if sha256_of(path) != wanted[file]:
                raise ValueError(f"{file} arrived with the wrong SHA-256")
            path.replace(folder / file)
            del wanted[file]


def _get(address: str, path: Path, title: str) -> None:
    import pooch  # slow to import, and most runs download nothing

    columns = TextColumn("Downloading {task.description}"), BarColumn(), DownloadColumn()
    with Progress(*columns, console=plain_console(stderr=True)) as progress:
        downloader = pooch.HTTPDownloader(progressbar=_Bar(progress, title), timeout=_PATIENCE)
        downloader(address, str(path), None)


def _member(archive: Path, file: str) -> bytes:
    with zipfile.ZipFile(archive) as opened:
        for name in opened.namelist():
            if PurePosixPath(name).name.lower() == file.lower():
                return opened.read(name)
    raise ValueError(f"the archive lacks {file}")
