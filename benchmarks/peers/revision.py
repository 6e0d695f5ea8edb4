"""An earlier revision of the package, as a peer."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[2]


def base_revision(smoke: bool) -> str:
    """The one that PEER_REVISION names, or else the release before 0.2.0."""
    return "HEAD" if smoke else os.environ.get("PEER_REVISION", "7007bd7")


@contextmanager
def exported(revision: str) -> Iterator[Path]:
    """A folder that holds the package as it was, to be put on PYTHONPATH."""
    command = ["git", "archive", "--end-of-options", revision, "esl11bench"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"git cannot export the package at {revision}: {archive.stderr.decode().strip()}")
    with TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder)
