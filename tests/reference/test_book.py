"""The book's presets ship their scores and selected features, shown with a small stand-in for nips2003."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier

from benchmarks import reference as command
from esl11bench import InputError
from esl11bench.harness.reference import dividing, shipped
from esl11bench.harness.reference.shipped import About, KeptColumns, Provenance, Shipped
from esl11bench.harness.results.manifest import DatasetInfo
from esl11bench.harness.results.records import Cell, Identity, NetworkSummary
from esl11bench.harness.study import spec
from tests.evaluation import inline

SMALL = """
suite = "nips2003"
datasets = ["hypercube"]
features = ["screened"]
methods = ["bayes", "centroid"]
metric = "ber"
protocol.kind = "fixed"
method.bayes.estimator = "sklearn.naive_bayes:GaussianNB"
method.centroid.estimator = "sklearn.neighbors:NearestCentroid"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(shipped, "FOLDER", tmp_path / "scores")
    return tmp_path / "scores"


@pytest.fixture
def small(tmp_path, monkeypatch):
    (tmp_path / "nips2003.toml").write_text(SMALL)
    monkeypatch.setitem(spec.PRESETS, "nips2003", tmp_path / "nips2003.toml")
    dividing.read_preset.cache_clear()
    yield
    dividing.read_preset.cache_clear()


def made_up(preset, method, names, columns="0 1"):
    places = [(name, features) for name in names for features in dividing.read_preset(preset).features]
    identities = [Identity(name, features, method, 0) for name, features in places]
    network = NetworkSummary(links=3, weights=2, shapes=[[1]], layers=[("dense", 0)])
    scores = {"ber": 0.25, "error": 0.25}
    about = About(
        metrics=list(scores),
        methods={method: Provenance(recipe=command.current_recipe(preset, method), version="1", processor="", made="")},
        datasets=dict.fromkeys(
            names, DatasetInfo(digest="", n_rows=9, n_columns=9, classes=[0, 1], protocol="fixed", n_splits=1)
        ),
        selections=[
            KeptColumns(dataset=at, features=kind, split=0, columns=columns) for at, kind in places if kind != "all"
        ],
    )
    return Shipped(
        about, {at: Cell(identity=at, source="reference", scores=scores, network=network) for at in identities}
    )


@pytest.mark.parametrize("preset", dividing.BOOK_PRESETS)
def test_with_no_shipped_file_everything_is_fitted_without_a_word(folder, preset):
    division = dividing.divide(dividing.read_preset(preset))
    assert division.reference is None and not division.notes


@pytest.mark.parametrize(
    ("preset", "names"),
    [
        ("nips2003", ["arcene", "dexter", "dorothea", "gisette-valid", "madelon"]),
        ("zip", ["zip"]),
        ("mnist", ["mnist"]),
    ],
)
def test_shipped_scores_make_a_report_with_no_data(folder, tmp_path, preset, names):
    written = made_up(preset, "random-forest", names)
    written.write(preset, folder)
    assert Shipped.read(preset) == written
    scores = inline.run_study(preset, data_dir=tmp_path).scores
    assert list(dict.fromkeys(scores["dataset"])) == names and set(scores["source"]) == {"reference"}
    assert set(scores["features"]) == set(dividing.read_preset(preset).features)


def test_only_the_users_model_is_fitted_and_on_the_shipped_features(small, folder, tmp_path):
    command.main(["nips2003", "--into", str(folder), "--work", str(tmp_path / "work"), "--jobs", "1"])
    estimators = {"mine": "sklearn.naive_bayes:GaussianNB"}
    served = inline.run_study("nips2003", estimators=estimators)
    fitted = inline.run_study("nips2003", estimators=estimators, refit=True)
    assert dict(zip(served.scores["method"], served.scores["source"], strict=True)) == {
        "mine": "run", "bayes": "reference", "centroid": "reference",
    }  # fmt: skip
    assert not served.study.selections and fitted.study.selections
    for column in "ber", "n_features":
        ours, theirs = (results.scores.set_index("method")[column].to_dict() for results in (served, fitted))
        assert ours == pytest.approx(theirs)
    assert served.scores["n_features"].max() < 100 and served.ranks["mean_rank"].notna().all()
    assert served.refit("mine").predict(np.zeros((2, 100))).shape == (2,)


@pytest.mark.parametrize("preset", ["nips2003", "zip", pytest.param("mnist", marks=pytest.mark.long)])
def test_a_users_forest_joins_the_real_shipped_scores_and_nothing_else_is_fitted(preset, data_dir):
    reference = Shipped.read(preset)
    if not reference.cells:
        pytest.skip(f"No scores of {preset} ship")
    results = inline.run_study(preset, estimators={"mine": RandomForestClassifier(5, max_depth=6)}, data_dir=data_dir)
    sources = results.scores.groupby("method")["source"].agg(set).to_dict()
    assert sources == {"mine": {"run"}} | {method: {"reference"} for method in reference.about.methods}
    assert {entry.identity.method for entry in results.study.manifest.cells} == {"mine"}
    assert not results.study.manifest.selections
    for name, info in reference.about.datasets.items():
        assert results.study.datasets[name].split_digests == info.split_digests
    assert (results.scores.groupby(["dataset", "features"])["n_features"].nunique() == 1).all()
    mine = results.ranks.set_index("method").loc[["mine"], "mean_rank"]
    assert len(mine) == len(dividing.read_preset(preset).features) and mine.between(1, len(sources)).all()


def test_cells_of_two_commits_name_both():
    older, newer = made_up("nips2003", "svm", ["arcene"]), made_up("nips2003", "svm", ["dexter"])
    older.about.methods["svm"].commit, newer.about.methods["svm"].commit = "aaa", "bbb"
    older.merge(newer)
    assert older.about.methods["svm"].commit == "aaa and bbb"


def test_other_columns_or_another_selector_make_other_cells(small, folder):
    files = set()
    for columns in "0 1", "0 2":
        made_up("nips2003", "bayes", ["hypercube"], columns).write("nips2003", folder)
        [entry] = inline.run_study("nips2003", estimators=DummyClassifier()).study.manifest.cells
        files.add(entry.file)
    assert len(files) == 2
    study = dividing.read_preset("nips2003").model_copy(update={"selection": spec.Selection(screened={"k": 3})})
    assert "selected in another way" in dividing.divide(study).notes[0]


def test_scores_on_two_selections_never_stand_together(small):
    older = made_up("nips2003", "bayes", ["hypercube"])
    with pytest.raises(InputError, match="other features"):
        older.merge(made_up("nips2003", "centroid", ["hypercube"], "0 2"))
    older.drop("bayes")
    older.merge(made_up("nips2003", "centroid", ["hypercube"], "0 2"))
    assert [columns.tolist() for columns in older.about.columns.values()] == [[0, 2]]
