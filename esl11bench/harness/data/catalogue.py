"""The published data sets: where their files come from, and whether ours are intact."""

import os
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

import platformdirs

from esl11bench.errors import InputError
from esl11bench.harness.data.download import DownloadError, download, sha256_of

FileState = Literal["ok", "missing", "altered"]
Half = Literal["development", "test"]

NO_CACHE = Path(os.devnull)  # the cache of an account with no home: it holds nothing, and cannot be written
OFFLINE_VARIABLE = "ESL11BENCH_OFFLINE"


def is_offline() -> bool:
    """Whether the user has said that nothing is to be downloaded."""
    return os.environ.get(OFFLINE_VARIABLE, "") not in ("", "0")


@dataclass(frozen=True)
class Entry:
    """A set's files. An address is a folder of them if it ends in a slash, a zip archive of them, or the one file."""

    title: str
    shape: str
    terms: str
    citation: str
    addresses: list[str]
    sha256: dict[str, str]
    folder: str | None = None  # by default, the set's name


@dataclass(frozen=True)
class Collection:
    """A public repository that holds several sets of a suite."""

    title: str
    folder: str
    address: str
    terms: str


@dataclass(frozen=True)
class SuiteSet:
    """One set of a standard suite."""

    name: str
    suite: str
    half: Half
    rows: int
    inputs: int
    collection: Collection
    path: str
    sha256: str
    classes: int = 0  # none, for a continuous target
    splits: int = 5
    ignore: tuple[str, ...] = ()
    openml_id: int | None = None
    credit: str | None = None
    note: str | None = None

    @property
    def file(self) -> str:
        return self.name + PurePosixPath(self.path).suffix

    @property
    def entry(self) -> Entry:
        collection = self.collection
        return Entry(
            title=collection.title,
            shape=f"{self.rows:,} x {self.inputs:,}",
            terms=collection.terms,
            citation=self.credit or collection.title,
            addresses=[collection.address + self.path],
            sha256={self.file: self.sha256},
            folder=collection.folder,
        )


def _read_suite_sets() -> dict[str, SuiteSet]:
    listing = tomllib.loads(Path(__file__).with_name("suites.toml").read_text("utf-8"))
    sets = {}
    for name, fields in listing["sets"].items():
        fields["collection"] = Collection(**listing["collections"][fields["collection"]])
        fields["ignore"] = tuple(fields.get("ignore", ()))
        sets[name] = SuiteSet(name=name, **fields)
    return sets


def _read_catalogue() -> dict[str, Entry]:
    listing = tomllib.loads(Path(__file__).with_name("catalogue.toml").read_text("utf-8"))
    entries = {name: Entry(**fields) for name, fields in listing.items()}
    return entries | {name: member.entry for name, member in SUITE_SETS.items()}


SUITE_SETS = _read_suite_sets()
CATALOGUE = _read_catalogue()


@dataclass(frozen=True)
class DataFolder:
    """Files lie at NAME/FILE under `root`, or for a suite at FOLDER/FILE. A folder that the user named is only read."""

    root: Path
    is_cache: bool

    @classmethod
    def choose(cls, named: str | os.PathLike[str] | None = None) -> "DataFolder":
        named = named or os.environ.get("ESL11BENCH_DATA")
        return cls(Path(named).expanduser(), is_cache=False) if named else cls.cache()

    @classmethod
    def cache(cls) -> "DataFolder":
        try:
            cache = platformdirs.user_cache_path("esl11bench") / "data"
        except RuntimeError:
            cache = NO_CACHE
        return cls(cache if cache.is_absolute() else NO_CACHE, is_cache=True)  # an older platformdirs leaves the "~"

    def home(self, name: str) -> Path:
        """The folder in which a set's files belong."""
        return self.root / (CATALOGUE[name].folder or name)

    def state(self, name: str, file: str) -> FileState:
        path = self.home(name) / file
        if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises if the folder may not be entered)
            return "missing"
        if sha256_of(path) != CATALOGUE[name].sha256[file]:
            return "altered"
        return "ok"

    def complaint(self, name: str, file: str, state: FileState) -> str:
        fault = "is missing" if state == "missing" else "is truncated or altered: its SHA-256 is wrong"
        if self.is_cache:
            cure = f"Run `esl11bench datasets fetch {name}`"
        else:
            cure = "Leave out --data-dir and ESL11BENCH_DATA to have it downloaded to the cache"
        return f"{self.home(name) / file} {fault}. {cure}, or put it there from {CATALOGUE[name].addresses[0]}"

    def checked(self, name: str, without: str | None = None) -> Path:
        """The folder of a set whose files are all intact, after downloading them if this is the cache."""
        for file in CATALOGUE[name].sha256:
            if file == without:
                continue
            state = self.state(name, file)
            if state == "ok":
                continue
            if not self.is_cache:
                raise InputError(self.complaint(name, file, state))
            self.fetch(name)
            break
        return self.home(name)

    def fetch(self, name: str) -> None:
        """Download the files that are missing or damaged, from the first address that serves them."""
        self._require_writable(name)
        if is_offline():
            raise InputError(f"{name} is not in {self.home(name)}, and cannot be downloaded: {OFFLINE_VARIABLE} is set")
        failures = []
        for address in CATALOGUE[name].addresses:
            try:
                download(address, self._wanted(name), self.home(name))
                return
            except DownloadError as error:
                failures.append(f"{address} ({error})")
        paths = [str(self.home(name) / file) for file in self._wanted(name)]
        raise InputError(
            f"Could not download {name} from {' or '.join(failures)}. "
            f"Try again later, or get it by hand and save it as {', '.join(paths)}"
        )

    def _require_writable(self, name: str) -> None:
        try:
            self.home(name).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.home(name)).close()
        except OSError as error:
            cause = "this account has no home folder" if self.root == NO_CACHE else f"{self.root}: {error.strerror}"
            raise InputError(
                f"There is nowhere to download {name} to ({cause}). Set HOME to a folder that can be written, "
                "or give --data-dir a folder that already holds the files."
            ) from None

    def _wanted(self, name: str) -> dict[str, str]:
        return {file: sha256 for file, sha256 in CATALOGUE[name].sha256.items() if self.state(name, file) != "ok"}
