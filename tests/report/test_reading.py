"""Merging, re-ranking, diff and history."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from esl11bench import InputError, history, load_results, make_report
from esl11bench.harness.report import api, page
from esl11bench.harness.report.protocol import protocol_text
from esl11bench.harness.report.table import frame_to_csv
from esl11bench.harness.results.frames import ranks_frame
from esl11bench.harness.results.merging import merged, narrowed
from esl11bench.harness.results.records import Cell, Ingredients, Usage
from esl11bench.harness.results.stored import Results
from esl11bench.harness.results.study import StoredStudy
from tests.report.made_up import saved, with_mistakes, with_noise

SCORER = """
from sklearn.metrics import make_scorer
missed = make_scorer(lambda truth, said: ((truth == "yes") & (said == "no")).sum(), greater_is_better=False)
broken = make_scorer(lambda truth, said: 1 / 0)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Saves a study. Reports here hold only their ranks, since figures take long to draw."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "report_files", lambda study: {"ranks.csv": frame_to_csv(ranks_frame(study)).encode()})

    def save(name, mistakes, **options):
        return saved(with_mistakes(mistakes, **{"folds": 2} | options), tmp_path / name)

    return save


def contents(folder):
    return {path: path.read_bytes() for path in [folder / "study.json", *folder.rglob("*.npz")]}


def test_merging_cutting_and_ranking_anew_leave_the_sources_alone(folder, tmp_path):
    first, second = folder("one", {"a": [9, 9], "b": [5, 5]}), folder("two", {"b": [5, 5], "c": [1, 20]})
    before = contents(first), contents(second)
    assert make_report([first, second]).ranks.method.tolist() == ["b", "c", "a"]
    made = make_report([first, second], metric="F1", methods="c, A", datasets=["set0"], focus="C", out="paper")
    assert made.ranks.method.tolist() == pd.read_csv("paper/ranks.csv").method.tolist() == ["c", "a"]
    fold = made.predictions.query("method == 'a' and split == 1")
    stored = made.scores.query("method == 'a' and split == 1").f1.item()
    assert stored == pytest.approx(metrics.f1_score(fold.truth, fold.predicted, pos_label="yes"))
    make_report(first, metric="auc", methods="a")
    assert pd.read_csv(first / "ranks.csv").method.tolist() == ["a"] and len(load_results(first).ranks) == 2
    assert (contents(first), contents(second)) == before
    first.rename(tmp_path / "moved")
    pd.testing.assert_frame_equal(load_results("paper").scores, made.scores)
    assert StoredStudy.read(tmp_path / "paper").manifest.focus == "c"
    assert len(make_report(second, out="paper").ranks) == len(load_results("paper").ranks) == 2


@settings(max_examples=10)
@given(st.lists(st.lists(st.integers(0, 9), min_size=3, max_size=3), min_size=3, max_size=3), st.booleans())
def test_parts_merge_into_the_whole(counts, by_method):
    whole = with_mistakes(dict(zip("abc", counts, strict=True)))
    for cell in whole.cells.values():
        cell.ingredients = Ingredients(settings=cell.identity.method)
    sets = list(whole.datasets)
    cuts = [(sets, "ab"), (sets, "bc")] if by_method else [(sets[:2], "abc"), (sets[1:], "abc")]
    again = merged({f"part{n}": narrowed(whole, *cut) for n, cut in enumerate(cuts)})
    pd.testing.assert_frame_equal(ranks_frame(again), ranks_frame(whole))


def test_a_report_says_what_the_methods_were_tuned_for(folder, tmp_path):
    study = with_mistakes({"a": [1], "b": [2]})
    study.manifest.methods["a"].search = {"C": [1, 2]}
    make_report(saved(study, tmp_path / "run"), metric="auc", out="paper")
    assert "tuned for error" in protocol_text(make_report("paper", metric="brier").study)
    assert "tuned for" not in protocol_text(make_report("paper", metric="error").study)


def test_a_method_that_differs_only_by_rounding_counts_once():
    first, second = with_mistakes({"a": [3]}), with_mistakes({"a": [3]})
    [cell] = second.cells.values()
    cell.probabilities, cell.ingredients = cell.probabilities + 1e-13, Ingredients(code="later")
    assert merged({"one": first, "two": second}).methods == ["a"]
    cell.probabilities += 1e-3
    assert merged({"one": first, "two": second}).methods == ["a (one)", "a (two)"]


def test_a_method_whose_code_was_edited_between_two_runs_counts_twice():
    runs = {"monday": with_mistakes({"a": [9]}), "tuesday": with_mistakes({"a": [1]})}
    for day, study in runs.items():
        [cell] = study.cells.values()
        cell.ingredients, cell.used = Ingredients(settings="the same"), Usage(modules={"mine": day})
    assert ranks_frame(merged(runs)).method.tolist() == ["a (tuesday)", "a (monday)"]


@pytest.mark.parametrize("damage", [{"focus": "gone"}, {"methods": {}}, {"datasets": {}}, {"features": ["../x"]}])
def test_a_damaged_manifest_is_refused(tmp_path, damage):
    path = saved(with_mistakes({"a": [3]}), tmp_path) / "study.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(InputError, match="damaged"):
        load_results(tmp_path)


def test_a_merge_keeps_every_folders_labels_and_tells_equal_ones_apart():
    first, second = with_mistakes({"a": [3], "b": [4]}), with_mistakes({"b": [4], "c": [5]})
    first.manifest.methods["a"].label = second.manifest.methods["c"].label = "Ours"
    second.manifest.methods["b"].label, second.datasets["set0"].label = "Rival", "Patients"
    whole = merged({"one": first, "two": second})
    assert [*map(whole.label, "abc"), whole.set_label("set0")] == ["Ours (a)", "Rival", "Ours (c)", "Patients"]
    assert [*map(first.label, "ab"), first.set_label("set0")] == ["Ours", "b", "set0"]


def test_a_report_that_was_cut_down_says_what_it_leaves_out(folder):
    source = folder("one", {"a": [9, 9], "b": [5, 5], "c": [1, 1]})
    notes = make_report(source, methods="a,b", datasets="set0").study.manifest.notes
    assert [note.rpartition("left out here: ")[2] for note in notes] == ["set1.", "c."]
    assert not make_report(source).study.manifest.notes


def test_different_methods_of_one_name_are_kept_apart(folder):
    ranks = make_report([folder("old", {"a": [9], "b": [5]}), folder("new", {"a": [1], "b": [5]})]).ranks
    assert ranks.method.tolist() == ["a (new)", "b", "a (old)"]


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"data": "edited"}, "one with two: the data of set0 differ"),
        ({"seed": 1}, "splits of set0 differ .*seed 0 against .*seed 1"),
        ({"folds": 3}, "splits of set0 differ .*2 stratified folds.* 3 stratified folds"),
        ({"names": ["other"]}, "data sets differ, and none has every method"),
    ],
)
def test_what_cannot_be_compared_is_not_merged(folder, tmp_path, other, reason):
    with pytest.raises(InputError, match=reason):
        make_report([folder("one", {"a": [1]}), folder("two", {"b": [2]}, **other)], out="paper")
    assert not (tmp_path / "paper").exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"methods": "forrest"}, "no method 'forrest'. The nearest: forest"),
        ({"methods": ""}, "at least one method"),
        ({"datasets": "set7"}, "no data set 'set7'"),
        ({"focus": "net", "methods": "forest"}, "no method 'net'"),
        ({"focus": "net", "methods": "net"}, "no rival"),
        ({"metric": "acuracy"}, "The nearest: accuracy"),
        ({"metric": "r2"}, "does not suit classification"),
        ({"metric": "nowhere:scorer"}, "Cannot import"),
        ({"metric": "math:sqrt"}, "not a scorer"),
        ({"out": "two"}, "holds the results of a run"),
        ({"out": "."}, "holds other files"),
    ],
)
def test_bad_options_are_refused(folder, options, reason):
    folder("two", {"a": [1]})
    with pytest.raises(InputError, match=reason):
        make_report(folder("one", {"forest": [1], "net": [2]}), **options)


def test_other_refusals(folder, tmp_path):
    one, two = folder("one", {"a": [1]}), folder("two", {"b": [2]})
    with pytest.raises(InputError, match="being read"):
        make_report([one, two], out=two)
    points = saved(with_noise({"a": (1, None)}), tmp_path / "points")
    with pytest.raises(InputError, match="No stored cell gives the metric crps"):
        make_report(points, metric="crps")
    for call in make_report, history:
        with pytest.raises(InputError, match=r"classification and .* regression"):
            call([one, points])
    with pytest.raises(InputError, match="is a results folder"):
        history([one, two], out=one)
    with pytest.raises(InputError, match="above 1"):
        api.diff(one, two, slower=1)


def test_a_users_scorer_sees_labels_keeps_its_direction_and_outlasts_its_code(folder, tmp_path):
    (tmp_path / "own_costs.py").write_text(SCORER)
    source = folder("one", {"worse": [30], "better": [10]})
    with pytest.raises(InputError, match="own_costs:broken failed: ZeroDivisionError"):
        make_report(source, metric="own_costs:broken")
    make_report(source, metric="./own_costs.py:missed", out="paper")
    (tmp_path / "own_costs.py").write_text("raise SystemExit")
    results = load_results("paper")
    assert results.scores.groupby("method")["own_costs:missed"].sum().to_dict() == {"better": 5, "worse": 15}
    assert results.ranks.method.tolist() == ["better", "worse"]


def test_the_values_of_two_scorers_of_one_name_are_not_mixed(folder):
    for out, method, beta in ("f2", "a", 2), ("also-f2", "b", 2), ("f-half", "c", 0.5):
        scorer = metrics.make_scorer(metrics.fbeta_score, beta=beta)
        make_report(folder(method, {method: [9]}), metric=scorer, out=out)
    assert len(make_report(["f2", "also-f2"]).ranks) == len(make_report(["f2", "f-half"], metric=scorer).ranks) == 2
    for call in make_report, history, lambda folders: api.diff(*folders):
        with pytest.raises(InputError, match="different scorers named"):
            call(["f2", "f-half"])
        with pytest.raises(InputError, match="was not scored by"):
            call(["f2", "b"])


def test_history(tmp_path):
    runs = {
        "monday": with_mistakes({"a": [20], "b": [4]}, cpu_seconds=3.0),
        "tuesday": with_mistakes({"a": [10], "b": ["timeout"]}, data="edited", machine="another"),
    }
    table = history([saved(study, tmp_path / name) for name, study in runs.items()], out=tmp_path / "out")
    assert table[["run", "method", "status"]].to_numpy().tolist()[1::2] == [
        ["monday", "b", "ok"],
        ["tuesday", "b", "timeout"],
    ]
    np.testing.assert_allclose(table[["score", "cpu_seconds"]], [[0.1, 3], [0.02, 3], [0.05, 1], [np.nan, np.nan]])
    said = (tmp_path / "out" / "history.html").read_text()
    assert "the data of set0 differ" in said and "different processors" in said
    assert (tmp_path / "out" / "figures" / "history.pdf").exists()


def test_any_damage_to_a_record_is_noticed(tmp_path):
    [cell] = with_mistakes({"a": [3]}).cells.values()
    whole, path = cell.to_bytes(), tmp_path / "cell.npz"
    for position in range(0, len(whole), 23):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        read = Cell.read(path)  # a zip has bytes that say nothing, such as dates
        assert read is None or (read.model_dump(), read.probabilities.tolist()) == (
            cell.model_dump(),
            cell.probabilities.tolist(),
        )
        path.write_bytes(whole[:position])
        assert Cell.read(path) is None


@pytest.mark.parametrize(
    "values",
    [np.float32(2), np.zeros((0, 3)), np.arange(6).reshape(2, 3).T, np.array(["é\n", ""]), np.array([""]), [True]],
)
def test_arrays_come_back_as_they_were(tmp_path, values):
    (tmp_path / "cell.npz").write_bytes(Cell(extras={"kept": np.asarray(values)}).to_bytes())
    np.testing.assert_array_equal(Cell.read(tmp_path / "cell.npz").extras["kept"], values, strict=True)


def test_results_show_display_names():
    study = with_mistakes({"a": [20], "b": [20]})
    study.manifest.methods["a"].label = "<Ours>"
    assert "<Ours>" in repr(Results(study)) and "&lt;Ours&gt;" in Results(study)._repr_html_()
    assert Results(study).ranks.method.tolist() == ["a", "b"]


def test_the_commands(project, folder):
    folder("one", {"a": [2], "b": [90]}, folds=5)
    folder("two", {"a": [2], "c": [4]}, folds=5)
    said = " ".join(project.run("report", "one", "two", "--methods", "a,b", "--focus", "a").split())
    assert "a is significantly better than b" in said and "give --out" in said
    assert "45.00" in project.run("history", "one", "two") and (project.folder / "history" / "history.csv").exists()
    assert "Vanished" in project.run("diff", "one", "two", code=1)
