"""The published scores of TabArena's entries on the first split of each set."""

import re
import tomllib
from pathlib import Path

import pandas as pd

from esl11bench.errors import InputError
from esl11bench.harness.data.catalogue import CATALOGUE, DataFolder

SCORE_FILES = ("tabarena-scores", "tabarena-prep", "tabarena-tabfm")  # in the catalogue
_METHOD = re.compile(r"(?P<model>.*?)(?P<suffix> \((?P<tuning>default|tuned|tuned \+ ensemble)\))?")
_TIMES = ["time_train_s", "time_infer_s"]


def fetch_scores(folder: DataFolder) -> list[Path]:
    """The files of scores, checked: those of the folder if it has them, and otherwise the cache's."""
    paths = []
    for name in SCORE_FILES:
        files = CATALOGUE[name].sha256
        is_there = any(folder.state(name, file) != "missing" for file in files)
        try:
            home = (folder if is_there else DataFolder.cache()).checked(name)
        except InputError as error:
            raise InputError(f"The board needs TabArena's published scores. {error}") from None
        paths += [home / file for file in files]
    return paths


def _entries(methods: pd.Series) -> pd.DataFrame:
    """For each method that is an entry of the board, its name there, its tuning, and whether it is pretrained."""
    models = tomllib.loads(Path(__file__).with_name("models.toml").read_text("utf-8"))
    rows = []
    for method in methods.unique():
        parts = _METHOD.fullmatch(method)
        if parts and (model := models.get(parts["model"])) is not None:
            entry = model.get("name", parts["model"]) + (parts["suffix"] or "")
            rows.append([method, entry, parts["tuning"] or model["tuning"], model.get("pretrained", False)])
    return pd.DataFrame(rows, columns=["method", "entry", "tuning", "is_pretrained"])


def read_scores(folder: DataFolder) -> pd.DataFrame:
    """A row for each `entry` and `dataset`: its `error`, its `seconds` to train and predict, and what `_entries` gives.

    Results that the board filled in for an entry are left out.
    """
    tables = [pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path) for path in fetch_scores(folder)]
    wanted = ["dataset", "fold", "method", "metric_error", "imputed", *_TIMES]
    scores = pd.concat([table.reindex(columns=wanted).astype({"imputed": float}) for table in tables])
    scores = scores[(scores["fold"] == 0) & (scores["imputed"] != 1)]
    scores = scores.assign(error=scores["metric_error"], seconds=scores[_TIMES].sum(axis=1, skipna=False))
    return scores[["method", "dataset", "error", "seconds"]].merge(_entries(scores["method"]), on="method")
