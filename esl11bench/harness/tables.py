"""The data that `compare` is given: files, frames, arrays or data sets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from rich.console import Console

from esl11bench.columns.frames import as_pandas
from esl11bench.errors import InputError
from esl11bench.harness.arguments import PathLike
from esl11bench.harness.console import say
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.tables.table import Table, from_arrays, from_frame, read_table
from esl11bench.harness.study.sources import read_options, source_names
from esl11bench.harness.study.spec import Reading, Source

_FOR_FILES = "encoding", "separator", "decimal", "header", "sheet"
_FOR_COLUMNS = "group", "drop", "categorical", "numeric", "missing", "day_first"
_FOR_PROTOCOL = "time", "split", "weights"


def name_tables(data: object, y: ArrayLike | None) -> dict[str, object]:
    if y is not None:
        return {"data": (data, y)}
    if isinstance(data, Mapping):
        return {str(name): item for name, item in data.items()}
    items = data if isinstance(data, list) else [data]
    sources = []
    for number, item in enumerate(items, start=1):
        if isinstance(item, str | os.PathLike):
            sources.append(Source(path=Path(item)))
        elif isinstance(item, Dataset):
            sources.append(Source(name=item.name))
        else:
            sources.append(Source(name=f"data-{number}" if len(items) > 1 else "data"))
    names = source_names(sources)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two data sets are named {repeated[0]}: it may be given twice")
    return dict(zip(names, items, strict=True))


@dataclass(frozen=True)
class GivenTables:
    items: dict[str, object]
    reading: Reading
    arrays: dict[str, ArrayLike]  # the groups, times, folds or weights that were given as a value for each row
    tests: Sequence[PathLike]  # none, or one for each item

    def __post_init__(self) -> None:
        """Refuse the options that apply to none of the items, or that would leave one with another protocol."""
        are_files = [isinstance(item, str | os.PathLike) for item in self.items.values()]
        if self.tests and (len(self.tests) != len(self.items) or not all(are_files)):
            raise InputError("Give one test file for each file of training rows")
        asked = self.reading.model_dump(exclude_defaults=True)
        for key in _FOR_FILES:
            if key in asked and not any(are_files):
                raise InputError(f"`{key}` applies only to files")
        for name, item in self.items.items():
            if isinstance(item, Dataset):
                self._check_loaded(name, item)
            elif self.arrays and not isinstance(item, tuple):
                key = next(iter(self.arrays)).replace("group", "groups")
                raise InputError(f"With a file or a DataFrame that holds its target, `{key}` names a column")

    def _column_options(self) -> list[str]:
        return [key for key in _FOR_COLUMNS if key in self.reading.model_dump(exclude_defaults=True)]

    def _check_loaded(self, name: str, data: Dataset) -> None:
        """Beside other tables, the options that name columns are theirs."""
        idle = [key for key in _FOR_PROTOCOL if getattr(self.reading, key) is not None or key in self.arrays]
        if all(isinstance(item, Dataset) for item in self.items.values()):
            idle += self._column_options()
        if self.reading.task not in (None, data.task):
            idle.append("task")
        if idle:
            raise InputError(f"{name} is already a Dataset, so `{idle[0]}` does not apply. Give its X and y.")

    def _loaded(self, data: Dataset) -> Table:
        account = [
            f"{data.name} is already a Dataset, so `{key}` does not apply to it." for key in self._column_options()
        ]
        if "group" not in self.arrays:
            return Table(data, account)
        labels = np.asarray(self.arrays["group"])
        if labels.shape != data.y.shape or pd.isna(labels).any():
            raise InputError(f"`groups` must hold a label for each of the {len(data.y):,} rows of {data.name}")
        groups = pd.factorize(labels)[0]
        if any(np.isin(groups[test], groups[train]).any() for train, test in data.fixed_splits):
            raise InputError(f"The fixed split of {data.name} has a group on both sides. Give its X and y.")
        return Table(replace(data, groups=groups), account)

    def load(self, console: Console) -> list[Dataset]:
        datasets = []
        for number, (name, item) in enumerate(self.items.items()):
            data, account = self._read(name, item, Path(self.tests[number]).expanduser() if self.tests else None)
            if account:
                say(console, "\n".join(account))
            datasets.append(data)
        return datasets

    def _read(self, name: str, item: object, test: Path | None) -> Table:
        if isinstance(item, Dataset):
            return self._loaded(item)
        options = read_options(self.reading)
        if isinstance(item, str | os.PathLike):
            return read_table(name, Path(item).expanduser(), options, test)
        if isinstance(frame := as_pandas(item), pd.DataFrame):
            return from_frame(name, frame, options)
        if not isinstance(item, tuple) or len(item) not in (2, 3):
            raise InputError(f"A data set is a path, a DataFrame or a tuple (X, y), not a lone {type(item).__name__}")
        given = dict(zip(["target", "group"], item[1:], strict=False))
        return from_arrays(name, item[0], self.arrays | given, options)
