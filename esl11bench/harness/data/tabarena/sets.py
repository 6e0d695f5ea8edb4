"""TabArena's sets, from a data folder or else from OpenML, in one form whichever they came from."""

import csv
import hashlib
from collections.abc import Callable
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel

from esl11bench.errors import InputError, unknown
from esl11bench.harness.data.catalogue import OFFLINE_VARIABLE, DataFolder, Half, is_offline
from esl11bench.harness.data.dataset import Dataset

TABARENA = "tabarena"  # the preset, and the sets' folder
_PATIENCE = 5  # seconds for OpenML to show that it is there


class ArenaSet(BaseModel):
    name: str
    openml_task: int
    target: str
    kind: Literal["binary", "multiclass", "regression"]
    rows: int
    inputs: int
    half: Half
    split_digest: str = ""  # of the test rows, where they are known


class _Table(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    test: np.ndarray


class Absent(InputError):
    """A set is not in the data folder, and OpenML cannot give it. The message says why not."""


def _read_sets() -> dict[str, ArenaSet]:
    with Path(__file__).with_name("sets.csv").open(encoding="utf-8", newline="") as listing:
        return {row["name"]: ArenaSet.model_validate(row) for row in csv.DictReader(listing)}


ARENA_SETS = _read_sets()


def find_arena_set(name: str) -> ArenaSet:
    """The set of this name, in any letter case."""
    for member in ARENA_SETS.values():
        if member.name.casefold() == name.strip().casefold():
            return member
    raise unknown("set in TabArena named", name, ARENA_SETS)


class ArenaLoader:
    """Loads sets. It asks OpenML whether it is there at most once, and tells `say` of each download."""

    def __init__(self, folder: DataFolder, say: Callable[[str], None] = lambda _: None) -> None:
        self.home = folder.root / TABARENA
        self._say = say

    def is_local(self, member: ArenaSet) -> bool:
        return (self.home / f"{member.name}.parquet").is_file()

    def load(self, member: ArenaSet) -> Dataset:
        """Raises `Absent` if the set cannot be had, and InputError if what is there is not TabArena's."""
        if self.is_local(member):
            return _as_dataset(member, self._read(member), str(self.home))
        return _as_dataset(member, self._download(member), f"OpenML's task {member.openml_task}")

    def _read(self, member: ArenaSet) -> _Table:
        path, split = self.home / f"{member.name}.parquet", self.home / "splits" / f"{member.name}.txt"
        try:
            table = pd.read_parquet(path)
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
        if member.target not in table:
            raise InputError(f"{path} lacks the target, {member.target}")
        try:
            test = np.array(split.read_text("utf-8-sig").split(), np.int64)
        except (OSError, ValueError, OverflowError):
            raise InputError(f"{split} must list the numbers of the test rows, from 0, one on each line") from None
        return _Table(table.drop(columns=member.target), table[member.target], test)

    def _download(self, member: ArenaSet) -> _Table:
        if is_offline():
            raise Absent(f"{OFFLINE_VARIABLE} is set")
        if find_spec("openml") is None:
            raise Absent("OpenML needs an extra: run `pip install '.[openml]'` in a clone of esl11bench")
        try:
            import openml

            # The split is fetched last, so the cache has the whole task if it has that.
            if not Path(openml.config.get_cache_directory(), f"tasks/{member.openml_task}/datasplits.arff").is_file():
                if not self._is_reachable:
                    raise Absent(f"{openml.config.server} cannot be reached")
                self._say(f"Downloading {member.name} from OpenML.")
            task = openml.tasks.get_task(member.openml_task)
            assert isinstance(task, openml.OpenMLSupervisedTask)
            X, y, *_ = task.get_dataset().get_data(target=task.target_name)
            _, test = task.get_train_test_split_indices(repeat=0, fold=0)
        except Absent:
            raise
        except Exception as error:  # it raises those of several libraries, and plain ones
            raise Absent(f"OpenML failed with {type(error).__name__}: {error!s:.200}") from None
        return _Table(X, y, test)

    @cached_property
    def _is_reachable(self) -> bool:
        """The openml package waits without limit, and tries each request five times, so this asks first."""
        import openml
        import requests

        try:
            requests.head(openml.config.server, timeout=_PATIENCE)
        except requests.RequestException:
            return False
        return True


def split_digest(test: np.ndarray) -> str:
    return hashlib.sha256(str(sorted(test.tolist())).encode()).hexdigest()[:12]


def _typed(column: pd.Series) -> pd.Series:
    """Floats, or an unordered category of texts. OpenML may call a category ordered, and keep numbers in bytes."""
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return column.astype(float)
    named = column.astype("category").cat.remove_unused_categories().cat.rename_categories(str)
    return named.cat.set_categories(sorted(named.cat.categories), ordered=False)


def _fault(member: ArenaSet, table: _Table) -> str | None:
    X, y, test = table
    if X.shape != (member.rows, member.inputs):
        return f"it has {len(X):,} rows and {X.shape[1]:,} inputs, not {member.rows:,} and {member.inputs:,}"
    if y.isna().any():
        return "some targets are missing"
    if member.kind == "regression" and not pd.api.types.is_numeric_dtype(y):
        return "its target is not a number"
    if member.kind != "regression" and (y.nunique() == 2) != (member.kind == "binary"):
        return f"its target has {y.nunique():,} classes"
    n_tested = np.isin(np.arange(member.rows), test).sum()
    is_a_third = n_tested == len(test) and abs(3 * n_tested - member.rows) < 3
    if not is_a_third or member.split_digest not in ("", split_digest(test)):
        return "its test rows are not those of the first split"
    return None


def _as_dataset(member: ArenaSet, table: _Table, origin: str) -> Dataset:
    if fault := _fault(member, table):
        raise InputError(f"{member.name}, from {origin}, is not TabArena's set: {fault}.")
    X = pd.DataFrame({str(name): _typed(column) for name, column in table.X.items()}).reset_index(drop=True)
    # A file may be sorted by class, so the training rows are shuffled. NumPy guarantees RandomState's stream for good.
    train = np.random.RandomState(0).permutation(np.setdiff1d(np.arange(member.rows), table.test))
    split = train, np.sort(table.test).astype(np.int64)
    if member.kind == "regression":
        return Dataset(member.name, X, table.y.to_numpy(float), "regression", draws=(split,))
    return Dataset(member.name, X, table.y.to_numpy(str), draws=(split,))
