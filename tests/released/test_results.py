"""A sample of each results format. None may ever be regenerated: every later version has to open them."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from esl11bench import InputError, load_results
from esl11bench.harness.results.manifest import parse_manifest
from esl11bench.harness.results.study import StoredStudy

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "out"))


def test_it_opens_with_the_scores_that_it_was_written_with(project, copy):
    results, written = load_results(STORED), pd.read_csv(STORED / "scores.csv")
    assert (
        set(written.status) == {"ok", "error"}
        and len(results.predictions) == written.query("status == 'ok'").n_test.sum()
    )
    columns = list(written.loc[:, :"brier"])
    pd.testing.assert_frame_equal(
        results.scores[columns].astype({"n_features": float}), written[columns], check_dtype=False
    )
    project.run("report", copy, code=1)
    pd.testing.assert_frame_equal(pd.read_csv(copy / "ranks.csv"), pd.read_csv(STORED / "ranks.csv"))


def test_format_1_migrates_whole():
    fields, study = json.loads((STORED / "study.json").read_text()), StoredStudy.read(STORED)
    migrated = study.manifest.model_dump()
    for kind in "cells", "selections":
        assert [[*identity[:4], file] for identity, file in migrated[kind]] == fields.pop(kind)
    assert_holds(migrated, {key: value for key, value in fields.items() if key not in ("product", "format_version")})
    assert parse_manifest(study.manifest.to_bytes(), STORED) == study.manifest
    for file, record in study.records.items():
        with np.load(STORED / file) as old, np.load(io.BytesIO(record.to_bytes())) as new:
            assert_holds(json.loads(new["facts.json"]), json.loads(old["facts.json"]))
            assert all(np.array_equal(old[name], new[name]) for name in old if name != "facts.json")


def assert_holds(new, old):
    for key, value in old.items():
        if isinstance(value, dict):
            assert_holds(new[key], value)
        else:
            assert new.get(key) == value or (key == "spoiled" and not value), key


def test_format_2_opens_with_its_weights_curves_index_scorer_and_reference():
    folder = STORED.with_name("format-2")
    results = load_results(folder)
    for name in "scores", "ranks":
        written = pd.read_csv(folder / f"{name}.csv")
        ours = pd.read_csv(io.StringIO(getattr(results, name).to_csv()))
        pd.testing.assert_frame_equal(ours[list(written)], written)
    assert set(results.scores.source) == {"run", "reference"} and "Bayesian ridge" in repr(results)
    assert set(results.predictions.index.get_level_values(-1)) == {f"tray-{number}" for number in range(40)}


def test_a_newer_format_is_refused_and_left_alone(project, copy):
    newer = json.dumps(json.loads((copy / "study.json").read_text()) | {"format_version": 99})
    (copy / "study.json").write_text(newer)
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        load_results(copy)
    assert "format 99" in project.run(*project.comparing("Centroids"), code=2)
    assert (copy / "study.json").read_text() == newer


def test_opening_results_runs_none_of_their_code(copy, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    np.save(pickled := io.BytesIO(), np.array([Trap()], object))
    with zipfile.ZipFile(next((copy / "cells").iterdir()), "a") as archive:
        archive.writestr("trap.npy", pickled.getvalue())
    assert len(load_results(copy).scores) == len(load_results(STORED).scores) - 1
    assert not (tmp_path / "sprung").exists()
