"""A merge keeps different code apart, and remembers the conditions of each run."""

import pytest

from esl11bench import InputError, make_report
from esl11bench.harness.results.manifest import TuningInfo
from esl11bench.harness.results.merging import merged, narrowed
from esl11bench.harness.results.records import Ingredients, Usage
from tests.report.made_up import changed, saved, with_mistakes


def run_on(names, used, address="mine:Mine", settings="", mistakes=3):
    study = with_mistakes({"Mine": [mistakes] * len(names)}, names)
    study.manifest.methods["Mine"].estimator = address
    for cell in study.cells.values():
        cell.used, cell.ingredients = used, Ingredients(settings=settings)
    return study


@pytest.mark.parametrize(
    ("first", "second", "n_methods"),
    [
        (Usage(modules={"mine": "1"}), Usage(modules={"mine": "1"}), 1),
        (Usage(modules={"mine": "1"}), Usage(modules={"mine": "2"}), 2),
        (Usage(modules={"mine": "1", "helper": "1"}), Usage(modules={"mine": "1", "helper": "2"}), 2),
        (Usage(modules={"mine": "1"}), Usage(modules={"mine": "1", "imported_for_text": "1"}), 1),
        (Usage(modules={"esl11bench.errors": "1"}), Usage(modules={"esl11bench.errors": "2"}), 1),
        (Usage(files={"layers.json": "1"}), Usage(files={"layers.json": "2"}), 2),
        (Usage(packages={"mine": "1"}), Usage(packages={"mine": "2"}), 2),
        (Usage(packages={"numpy": "1"}), Usage(packages={"numpy": "2"}), 1),
    ],
)
def test_namesakes_on_different_sets_are_told_apart_by_their_code(first, second, n_methods):
    assert len(merged({"one": run_on(["a"], first), "two": run_on(["b"], second)}).methods) == n_methods


@pytest.mark.parametrize(("settings", "n_methods"), [("C=1", 1), ("C=2", 2)])
def test_objects_of_one_name_are_told_apart(settings, n_methods):
    runs = {"one": run_on(["a"], Usage(), None, "C=1"), "two": run_on(["b"], Usage(), None, settings)}
    assert len(merged(runs).methods) == n_methods


def test_edited_code_counts_once_only_if_all_of_one_run_shows_that_nothing_changed():
    before, after = Usage(modules={"mine": "1"}), Usage(modules={"mine": "2"})
    assert merged({"one": run_on(["a"], before), "two": run_on(["a", "b"], after)}).methods == ["Mine"]
    assert len(merged({"one": run_on(["a", "c"], before), "two": run_on(["a", "b"], after)}).methods) == 2


def test_a_refusal_names_the_namesakes(tmp_path):
    folders = [saved(run_on([name], Usage(modules={"mine": name})), tmp_path / name) for name in "ab"]
    with pytest.raises(InputError, match=r"a lacks Mine \(b\) and b lacks Mine \(a\)"):
        make_report(folders)


def test_a_merge_keeps_the_budget_of_each_run_while_it_has_a_method_of_that_run():
    runs = {
        name: changed(with_mistakes({name: [n]}), tuning=TuningInfo(candidates=n)) for name, n in [("a", 2), ("b", 12)]
    }
    twice = merged({"both": merged(runs), "third": with_mistakes({"c": [1]})})
    assert [(run.methods, run.tuning.candidates) for run in twice.manifest.conditions] == [
        (["a"], 2),
        (["b"], 12),
        (["c"], 8),
    ]
    assert [run.tuning.candidates for run in narrowed(twice, ["set0"], ["b"]).manifest.conditions] == [12]
