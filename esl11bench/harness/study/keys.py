"""The key under which a cell is stored: all that was asked of it.

What its worker went on to import and read is known only afterwards, and is kept in the record as its `used`.
"""

import hashlib
import pickletools
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.results.records import Ingredients
from esl11bench.harness.results.store import digest
from esl11bench.harness.stats.scorers import is_own_scorer
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.splits import Split
from esl11bench.harness.study.task import Task

_DIGEST_LENGTH = 16
# The random UUID that cloudpickle puts last among the arguments of the call that rebuilds a class.
_CLASS_TAG = re.compile(rb"(?<=\x8c )[0-9a-f]{12}4[0-9a-f]{19}(?=\x94N?t\x94R)")
# These shape no number once a method has been resolved.
_IDLE_SETTINGS = {"like", "task", "sweep", "regression", "label", "needs", "budget"}
# The other fields of a task count as settings, so that a new field cannot be forgotten.
_KEYED_APART = {
    "identity", "method", "split", "study_seed", "metric", "tuning", "keep", "columns", "labels", "components",
    "sees_test_rows",
}  # fmt: skip


@cache
def _type_name(dtype: np.dtype) -> str:
    """A type's name, which is cached because naming a type takes longer than hashing a split."""
    return str(dtype)


def content_digest(*parts: object) -> str:
    """A digest of arrays, sparse arrays, frames and plain values."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.DataFrame):
            rows = pd.util.hash_pandas_object(part, index=False).to_numpy()
            types = [str(dtype) for dtype in part.dtypes]
            hashed.update(content_digest(rows, list(part.columns), types, *_declared_levels(part)).encode())
        elif isinstance(part, sparse.csr_array | sparse.csr_matrix):
            hashed.update(content_digest(part.data, part.indices, part.indptr, part.shape).encode())
        elif sparse.issparse(part):
            hashed.update(content_digest(sparse.csr_array(part)).encode())
        elif isinstance(part, np.ndarray) and part.dtype == object:
            hashed.update(repr(part.tolist()).encode())
        elif isinstance(part, np.ndarray):
            hashed.update(f"{_type_name(part.dtype)}{part.shape}".encode())
            hashed.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            hashed.update(repr(part).encode())
    return hashed.hexdigest()[:_DIGEST_LENGTH]


def _declared_levels(frame: pd.DataFrame) -> list[object]:
    """The levels of each category whose levels cannot be told from its values."""
    declared: list[object] = []
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = column.cat.categories.tolist()
            if column.cat.ordered or levels != sorted(column.dropna().unique(), key=str):
                declared.append((name, levels, column.cat.ordered))
    return declared


def data_digest(data: Dataset, classes: Sequence[object]) -> str:
    """A digest of all that a cell can see of a data set, whose classes are coded."""
    parts = [data.X, data.y, data.groups, list(classes), data.feature_names]
    for name, values in ("times", data.times), ("folds", data.folds), ("weights", data.weights):
        if values is not None:
            parts += [name, values]
    return content_digest(*parts)


def split_digest(split: Split) -> str:
    return content_digest(split.train, split.test)


def pickle_digest(pickled: bytes) -> str:
    """A digest of an object and any code that it carries, without what varies between two pickles of it.

    That is which equal strings are one object, and the random tag that cloudpickle gives a class.
    """
    hashed = hashlib.sha256()
    previous = b""
    memo: list[bytes] = []
    for opcode, argument, _ in pickletools.genops(_CLASS_TAG.sub(b"0" * 32, pickled)):
        if opcode.name == "MEMOIZE":
            is_text = b"UNICODE" in previous[:20]
            memo.append(previous if is_text else b"object %d" % len(memo))
        elif opcode.name.endswith("GET"):
            hashed.update(memo[int(argument or 0)])
        elif opcode.name != "FRAME":
            previous = f"{opcode.name} {argument!r}".encode()
            hashed.update(previous)
    return hashed.hexdigest()[:_DIGEST_LENGTH]


@dataclass(eq=False)
class Job:
    """A task, and where its record belongs."""

    task: Task
    ingredients: Ingredients
    needs: "Job | None"  # the selection whose columns it takes

    @property
    def is_cell(self) -> bool:
        return bool(self.task.identity.method)

    @cached_property
    def file(self) -> str:
        folder = "cells" if self.is_cell else "selections"
        identity = [part for part in self.task.identity if part is not None]
        return f"{folder}/{digest(identity)}-{digest(self.ingredients.model_dump(exclude_defaults=True))}.npz"


def method_digest(method: Method) -> str:
    """A digest of a method's settings, and of the object that it carries, if any."""
    settings = method.spec.model_dump(exclude=_IDLE_SETTINGS, exclude_defaults=True)
    carried = pickle_digest(method.pickled) if method.pickled else ""
    return digest([settings, list(method.spec.search), carried])


def keyed_job(task: Task, method: str, data: str, split: str, needs: Job | None) -> Job:
    """The task with its key. `method`, `data` and `split` are digests, each worked out once for many tasks."""
    settings = {field.name: getattr(task, field.name) for field in fields(task) if field.name not in _KEYED_APART}
    settings["method"] = method
    if task.sees_test_rows:  # only then, so that other cells keep their keys
        settings["sees_test_rows"] = True
    if task.identity.method:
        settings["keep"] = task.keep
        if is_own_scorer(task.metric):  # it is applied in the cell
            settings["metric"] = task.metric
    shipped_selection = None if task.columns is None else content_digest(task.columns)
    ingredients = Ingredients(
        data=data,
        split=split,
        seed=task.study_seed,
        settings=digest(settings),
        tuning=digest([task.tuning.model_dump(), task.metric]) if task.method.spec.is_tuned else None,
        selection=needs.file if needs else shipped_selection,
    )
    return Job(task, ingredients, needs)
