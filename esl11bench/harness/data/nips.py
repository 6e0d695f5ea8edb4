"""The five sets of the NIPS 2003 feature selection challenge. Their validation rows are our test rows."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.model_selection import train_test_split

from esl11bench.aliases import Matrix
from esl11bench.errors import InputError
from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.dataset import Dataset

NAMES = ("arcene", "dexter", "dorothea", "gisette", "madelon")
_GISETTE_TRAIN = "gisette_train.data"
_MADELON_REAL = (28, 48, 64, 105, 128, 153, 241, 281, 318, 336, 338, 378, 433, 442, 451, 453, 455, 472, 475, 493)


class _Totals(NamedTuple):
    """What the organisers published about a part, so that a reader can be checked."""

    shape: tuple[int, int]
    n_positive: int
    n_negative: int
    sum: float


def _read_rows(path: Path, data_type: str, n_features: int) -> Matrix:
    """A sparse line lists column:value pairs, or for binary data the columns alone. Columns count from 1."""
    if data_type == "non-sparse":
        return np.loadtxt(path, np.float32, ndmin=2)
    lines = [np.array(line.replace(":", " ").split(), np.int32) for line in path.read_text("ascii").splitlines()]
    numbers = np.concatenate(lines)
    starts = np.cumsum([0, *map(len, lines)], dtype=np.int32)
    if data_type == "sparse-binary":
        columns = numbers
        values = np.ones_like(numbers)
    else:
        columns = numbers[::2]
        values = numbers[1::2]
        starts //= 2
    rows = sparse.csr_array((values.astype(np.float32), columns - 1, starts), (len(lines), n_features))
    rows.check_format()
    return rows


def read_part(folder: Path, name: str, part: str) -> tuple[Matrix, np.ndarray]:
    """Read "train" or "valid", and hold it to the organisers' counts and sum."""
    summary = (folder / f"{name}.param").read_text("ascii")
    facts = dict(re.findall(r"^(Data type|Number of features|Train|Valid):?\s+(.*\S)", summary, re.MULTILINE))
    n_features = int(facts["Number of features"])
    n_positive, n_negative, n_rows, total = map(float, facts[part.title()].split())
    expected = _Totals((int(n_rows), n_features), int(n_positive), int(n_negative), total)

    path = folder / f"{name}_{part}.data"
    X = _read_rows(path, facts["Data type"], n_features)
    y = np.loadtxt(path.with_suffix(".labels"), int)
    values = X if isinstance(X, np.ndarray) else X.data
    found = _Totals(X.shape, int((y > 0).sum()), int((y < 0).sum()), float(values.sum(dtype=float)))
    if found != expected:
        raise InputError(
            f"{path} disagrees with {name}.param: its shape, class counts and sum are {tuple(found)}, "
            f"not {tuple(expected)}. Replace it with the published file."
        )
    return X, y


def load_challenge(name: str, folder: DataFolder) -> Dataset:
    if name == "gisette" and not folder.is_cache and not (folder.home(name) / _GISETTE_TRAIN).exists():
        return load_gisette_valid(folder, f"{_GISETTE_TRAIN} is absent, so gisette-valid stands in for gisette.")
    path = folder.checked(name)
    X_train, y_train = read_part(path, name, "train")
    X_valid, y_valid = read_part(path, name, "valid")
    stack = sparse.vstack if sparse.issparse(X_train) else np.vstack
    X = stack([X_train, X_valid])
    is_probe = ~np.isin(np.arange(X.shape[1]), _MADELON_REAL) if name == "madelon" else None
    return Dataset(name, X, np.r_[y_train, y_valid], n_train=len(y_train), is_probe=is_probe)


def load_gisette_valid(folder: DataFolder, *notes: str) -> Dataset:
    X, y = read_part(folder.checked("gisette", without=_GISETTE_TRAIN), "gisette", "valid")
    order = np.concatenate(train_test_split(np.arange(len(y)), train_size=700, stratify=y, random_state=0))
    notes += ("gisette-valid is Gisette's 1,000 validation rows; its fixed split is 700/300.",)
    return Dataset("gisette-valid", X[order], y[order], n_train=700, notes=notes)
