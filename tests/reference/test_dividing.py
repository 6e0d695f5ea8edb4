"""Which cells come from a reference, shown on a made-up one."""

import numpy as np
import pytest
import scipy

from benchmarks import reference as command
from esl11bench import InputError, load_results, run_study
from esl11bench.harness.reference import dividing, shipped
from esl11bench.harness.reference.shipped import About, Provenance, Shipped
from esl11bench.harness.results.manifest import DatasetInfo
from esl11bench.harness.results.records import Cell, Identity, Ingredients, SamplerDiagnostics
from esl11bench.harness.study.spec import merged
from tests.evaluation import inline
from tests.project import small_table
from tests.study.studies import study_of

PRESET = dividing.read_preset("tabular")
SETS = ["ilpd", "car"]


def made_up(method, sets, processor="One", calibration=0.1, recipe=None, version=np.__version__):
    libraries = {"numpy": version}
    cells = {}
    for name in sets:
        for split in range(5):
            identity = Identity(name, "all", method, split)
            scores = {"log_loss": 0.5 + split / 64, "error": 0.25}
            cells[identity] = Cell(
                identity=identity,
                source="reference",
                scores=scores,
                cpu_seconds=2.0,
                ingredients=Ingredients(libraries=libraries),
            )
    recipe = recipe or command.current_recipe("tabular", method)
    info = DatasetInfo(digest="", n_rows=100, n_columns=4, classes=[0, 1], protocol="folds", n_splits=5)
    about = About(
        calibration_seconds=calibration,
        metrics=["log_loss", "error"],
        methods={
            method: Provenance(recipe=recipe, version="1", processor=processor, made="2000-01-01", libraries=libraries)
        },
        datasets=dict.fromkeys(sets, info),
    )
    return Shipped(about, cells)


@pytest.fixture
def reference(tmp_path, monkeypatch):
    """Two whole methods, one of which timed out once; one with a set missing; and one with outdated settings."""
    whole = Shipped()
    for part in (
        made_up("logistic", SETS),
        made_up("random-forest", SETS),
        made_up("svm", SETS[:1]),
        made_up("boosted-trees", SETS, recipe="older"),
    ):
        whole.merge(part)
    late = Identity("car", "all", "random-forest", 3)
    whole.cells[late] = whole.cells[late].model_copy(
        update={"status": "timeout", "scores": {}, "message": 'Over 900 s, "CPU"'}
    )
    whole.write("tabular", tmp_path / "reference")
    monkeypatch.setattr(shipped, "FOLDER", tmp_path / "reference")
    monkeypatch.setattr(dividing, "calibration_seconds", lambda: 0.2)
    return whole


def divided(**changes):
    fields = merged(PRESET.model_dump(exclude_unset=True), {"datasets": SETS} | changes)
    division = dividing.divide(study_of(fields))
    shipped_cells = division.reference.cells if division.reference else []
    served = list(dict.fromkeys(cell.identity.method for cell in shipped_cells))
    return served, [method.name for method in division.methods if method.name not in served], " ".join(division.notes)


def test_the_files_give_back_what_was_written(reference, tmp_path):
    figures = dict.fromkeys(["acceptance", "n_steps", "rhat", "ess", "rhat_log_likelihood"], 0.5)
    cell = reference.cells[Identity("car", "all", "logistic", 0)]
    cell.sampler, cell.settings = SamplerDiagnostics(status="ok", divergences=1, **figures), {"depth": [1, "a,b"]}
    reference.write("tabular", tmp_path)
    assert Shipped.read("tabular", tmp_path) == reference


def test_merging_scales_another_processors_times_and_drops_outdated_cells(reference):
    reference.merge(made_up("svm", SETS[1:], "Two", calibration=0.4))
    assert [reference.cells[Identity(name, "all", "svm", 0)].cpu_seconds for name in SETS] == [2.0, 0.5]
    reference.merge(made_up("boosted-trees", SETS[:1]))
    assert {identity.dataset for identity in reference.cells if identity.method == "boosted-trees"} == {"ilpd"}


def test_cells_of_two_versions_of_a_library_never_stand_together(reference):
    reference.merge(made_up("svm", SETS[1:], version="0.1"))
    assert {identity.dataset for identity in reference.cells if identity.method == "svm"} == {"car"}


def test_cells_that_fill_a_gap_leave_the_older_ones_and_what_is_unknown_of_them(reference):
    older = reference.about.methods["svm"]
    older.libraries, older.reproduced_with, older.seeded_by_name = {}, older.libraries, True
    reference.merge(made_up("svm", SETS[1:]))
    assert {identity.dataset for identity in reference.cells if identity.method == "svm"} == set(SETS)
    assert reference.about.methods["svm"] == older


def test_a_dropped_method_is_left_out_and_the_others_stay(reference, tmp_path):
    command.main(["tabular", "--methods", "logistic", "--drop", "--into", str(tmp_path / "reference")])
    served, _, notes = divided()
    assert served == ["random-forest"] and "logistic" in notes.partition("Left out")[2]


def test_beside_the_users_file_only_that_file_is_read_and_fitted(reference, tmp_path):
    small_table().to_csv(tmp_path / "own.csv", index=False)
    datasets = ["ilpd", {"path": tmp_path / "own.csv"}, "car"]
    options = {"methods": ["logistic"], "data_dir": tmp_path}
    results = inline.run_study("tabular", settings={"datasets": datasets}, **options)
    counts = results.scores.groupby(["dataset", "source"]).size().to_dict()
    assert counts == {("ilpd", "reference"): 5, ("own", "run"): 5, ("car", "reference"): 5}
    assert list(results.study.datasets) == ["ilpd", "own", "car"]
    datasets[1] |= {"target": "a"}
    with pytest.raises(InputError, match="the suite has classes, but own has a continuous target"):
        inline.run_study("tabular", settings={"datasets": datasets}, **options)


def test_beside_other_features_only_those_are_fitted(reference, data_dir):
    options = {"datasets": "ilpd", "methods": "logistic", "settings": {"protocol": {"splits": 1}}}
    scores = inline.run_study("tabular", features="all,pca", **options).scores
    assert dict(zip(scores.features, scores.source, strict=True)) == {"all": "reference", "pca": "run"}


def test_a_metric_that_follows_from_the_stored_ones_needs_no_data(reference, tmp_path):
    options = {"datasets": SETS, "methods": "logistic", "data_dir": tmp_path, "verbose": False}
    assert run_study("tabular", metric="accuracy", **options).scores.accuracy.tolist() == [0.75] * 10


def test_the_report_names_the_versions_behind_the_shipped_scores(reference, tmp_path):
    reference.about.methods["logistic"].libraries = {"some-library": "7.8.9"}
    reference.write("tabular", tmp_path / "reference")
    run_study("tabular", datasets=SETS, data_dir=tmp_path, out=tmp_path / "out", verbose=False)
    assert "7.8.9" in (tmp_path / "out" / "report.html").read_text()


def test_the_presets_methods_that_the_reference_lacks_are_left_out_and_named(reference):
    served, to_fit, notes = divided()
    assert (served, to_fit) == (["random-forest", "logistic"], [])
    assert all(name in notes.partition("Left out")[2] for name in ("svm (it lacks car)", "boosted-trees", "catboost"))
    assert divided(datasets=["ILPD"])[0] == ["random-forest", "logistic", "svm"]


def test_what_the_user_names_or_changes_is_fitted(reference):
    assert divided(methods=["Logistic", "svm", "boosted-trees"])[:2] == (["logistic"], ["svm", "boosted-trees"])
    assert divided(method={"logistic": {"params": {"n_folds": 2}}})[:2] == (["random-forest"], ["logistic"])
    assert divided(methods=["logistic", "random-forest"], tuning={"folds": 4})[:2] == (["logistic"], ["random-forest"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"datasets": ["ilpd", {"path": "ilpd.csv"}]}, "distinct data sets"),
        ({"datasets": [{"name": "car", "path": "mine.csv"}]}, "cover none of these"),
        ({"datasets": ["diabetes"]}, "has none of them"),
        ({"protocol": {"kind": "folds"}}, "standard splits"),
        ({"protocol": {"train_sizes": [50]}}, "learning curves"),
        ({"features": ["screened"]}, "all the features"),
        ({"metric": "f1_macro"}, "hold only"),
    ],
)
def test_another_question_gets_no_reference_scores(reference, changes, cause):
    served, to_fit, notes = divided(**changes)
    assert (served, to_fit) == ([], []) and "Every method is fitted" in notes and cause in notes


def test_another_metric_or_seed_is_served_with_a_caveat(reference):
    served, _, notes = divided(metric="error", seed=1)
    assert served == ["random-forest", "logistic"] and "tuned for log_loss" in notes and "seed 0" in notes


def test_a_timed_out_cell_is_shown_as_such(reference, tmp_path):
    results = run_study("tabular", datasets=SETS, data_dir=tmp_path, verbose=False)
    late = results.scores.query("status == 'timeout'")
    assert late[["dataset", "method", "split"]].to_numpy().tolist() == [["car", "random-forest", 3]]
    assert results.ranks["method"].tolist() == ["logistic", "random-forest"]


def test_times_from_two_processors_are_said_to_be_scaled(reference, tmp_path):
    reference.merge(made_up("logistic", SETS, processor="Another", calibration=0.4))
    reference.write("tabular", tmp_path / "reference")
    run_study("tabular", datasets=SETS, data_dir=tmp_path, out=tmp_path / "mixed", verbose=False)
    assert "put on one scale" in (tmp_path / "mixed" / "report.html").read_text()


def test_only_the_users_estimator_is_fitted(reference, data_dir):
    options = {"datasets": SETS, "settings": {"protocol": {"splits": 2}}}
    with pytest.raises(InputError, match="2 methods are named logistic"):
        inline.run_study("tabular", estimators={"logistic": "sklearn.dummy:DummyClassifier"}, **options)
    scores = inline.run_study("tabular", estimators={"mine": "sklearn.dummy:DummyClassifier"}, **options).scores
    assert scores.groupby(["method", "source"]).size().to_dict() == {
        ("logistic", "reference"): 4,
        ("random-forest", "reference"): 4,
        ("mine", "run"): 4,
    }


@pytest.mark.long
def test_the_command_adds_what_is_lacking_and_keeps_the_rest(reference, data_dir, tmp_path):
    folder, work = tmp_path / "reference", tmp_path / "work"
    arguments = ["tabular", "--methods", "logistic", "--datasets", "ilpd,diabetes", "--jobs", "1"]
    command.main([*arguments, "--into", str(folder), "--work", str(work)])
    cells, fitted = Shipped.read("tabular", folder).cells, load_results(work / "tabular" / "logistic").scores
    assert set(fitted["dataset"]) == {"diabetes"}
    assert {identity: cells[identity] for identity in reference.cells} == reference.cells
    added = [cells[Identity("diabetes", "all", "logistic", split)].scores["log_loss"] for split in range(5)]
    assert added == pytest.approx(fitted["log_loss"].tolist())
    command.main([*arguments, "--into", str(folder), "--work", str(work), "--again"])
    again = Shipped.read("tabular", folder)
    assert {identity.dataset for identity in again.cells if identity.method == "logistic"} == {"ilpd", "diabetes"}
    assert again.about.methods["logistic"].libraries["scipy"] == scipy.__version__
