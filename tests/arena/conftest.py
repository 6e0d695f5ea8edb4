"""A made-up board, of generated sets and entries, in the form of TabArena's."""

import numpy as np
import pandas as pd
import pytest

from esl11bench.harness.data.tabarena.sets import ARENA_SETS, ArenaSet
from esl11bench.harness.reference import arena

N_ROWS = 90
KINDS = {"toy-two": "binary", "toy-three": "multiclass", "toy-amount": "regression", "toy-other": "binary"}


def toy_table(kind, seed):
    """Its last 30 rows repeat earlier ones, and one level is rare."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=60).round(3)
    table = pd.DataFrame({"x": x, "count": rng.integers(9, size=60), "code": rng.choice(["10", "2", "nan"], 60)})
    noisy = (x + rng.normal(size=60)).round(3)
    classes = {
        "binary": np.where(noisy > 0, "yes", "no"),
        "multiclass": np.array(list("abc"))[np.digitize(noisy, [-1, 1])],
    }
    table.insert(1, "y", classes.get(kind, noisy))
    table.loc[5, "x"], table.loc[6, "code"], table.loc[40, "code"] = np.nan, None, "rare"
    table = pd.concat([table, table[:30]], ignore_index=True)
    return table.astype(dict.fromkeys(["code", "y"][: 1 if kind == "regression" else 2], "category"))


@pytest.fixture
def toys(tmp_path, monkeypatch):
    """A data folder with four sets, in which every third row is tested."""
    home = tmp_path / "data" / "tabarena"
    (home / "splits").mkdir(parents=True)
    rows = []
    for number, (name, kind) in enumerate(KINDS.items()):
        half = "development" if number < 3 else "test"
        member = ArenaSet(name=name, openml_task=number + 1, target="y", kind=kind, rows=N_ROWS, inputs=3, half=half)
        monkeypatch.setitem(ARENA_SETS, name, member)
        toy_table(kind, number).to_parquet(home / f"{name}.parquet")
        np.savetxt(home / "splits" / f"{name}.txt", np.arange(0, N_ROWS, 3), fmt="%d")
        usual = {"binary": 0.25, "multiclass": 0.9, "regression": 1.0}[kind]
        factors = {"RandomForest (default)": 1.1, "Steady (tuned)": 0.8, "Erratic (default)": [0.5, 1.6][number % 2]}
        for entry, factor in factors.items():
            tuning = entry.partition("(")[2][:-1]
            rows.append([entry, name, usual * factor, 10.0 * (number + 1), tuning, entry.startswith("Erratic")])
    scores = pd.DataFrame(rows, columns=["entry", "dataset", "error", "seconds", "tuning", "is_pretrained"])
    monkeypatch.setattr(arena, "read_scores", lambda folder: scores)
    return home.parent
