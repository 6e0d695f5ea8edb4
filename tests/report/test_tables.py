"""The leaderboard, and the marks, times and captions that could mislead a reader of the tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from esl11bench import load_results
from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.exhibits import details, mnist_table, published, ranking_figures, scores
from esl11bench.harness.report.protocol import paragraphs
from esl11bench.harness.report.text import number
from esl11bench.harness.results.manifest import ProtocolInfo, Published, TuningInfo
from esl11bench.harness.results.merging import merged
from esl11bench.harness.results.records import Identity, Ingredients, Selection, Targets
from esl11bench.harness.results.stored import Results
from esl11bench.harness.results.study import StoredStudy
from tests.report.made_up import N_ROWS, changed, only, read_off, saved, with_mistakes, with_noise


def columns(table):
    return {heading: list(cells) for heading, *cells in zip(table.header, *table.rows, strict=True)}


def test_the_leaderboard_has_places_ranks_intervals_scores_and_times():
    mistakes = {"last": [21, 21, 21, "error"], "twin": [5] * 4, "first": [1] * 4, "other": [5] * 4}
    study = with_mistakes(mistakes, cpu_seconds=lambda cell: 2.0 ** int(cell.dataset[-1]) * len(cell.method))
    shown = columns(only(scores.leaderboard, study))
    half = stats.studentized_range.ppf(0.95, 4, np.inf) * np.sqrt(4 * 5 / (12 * 4)) / 2
    assert shown["Place"] == ["1", "2", "2", "4"] and shown["Method"] == ["first", "other", "twin", "last *"]
    assert shown["Mean rank"] == ["1.00", "2.50", "2.50", "4.00"]
    assert shown["Rank interval"][:2] == [f"1.0 to {1 + half:.1f}", f"{2.5 - half:.1f} to {2.5 + half:.1f}"]
    assert shown["Win rate, %"] == ["100.0", "50.0", "50.0", "0.0"] and shown["Elo"][1] == "1000"
    assert shown["Normalised score"] == ["1.00", "0.60", "0.60", "0.00"] and shown["Sets failed"] == ["", "", "", "1"]
    assert shown["Typical seconds"] == ["10.0", "10.0", "8.00", "8.00"]  # over the three sets that all finished


def test_on_one_set_the_leaderboard_has_the_scores_themselves():
    shown = columns(only(scores.leaderboard, with_mistakes({"late": ["timeout"], "b": [60], "a": [20]})))
    assert shown["Place"] == ["1", "2", ""] and shown["Error rate, %"] == ["10.00", "30.00", "timeout *"]
    low, high = map(float, shown["95% interval"][0].split(" to "))
    assert (low / 100, high / 100) == pytest.approx(
        tuple(stats.binomtest(20, 200).proportion_ci(method="wilson")), abs=2e-3
    )


def from_scores(by_method, metric="error"):
    """A study that has only each split's error rate, as the shipped scores do."""
    study = with_mistakes(dict.fromkeys(by_method, (1,)), folds=len(by_method["best"]))
    manifest = study.as_reference()
    for cell in manifest.reference.cells:
        cell.scores = {"error": by_method[cell.identity.method][cell.identity.split]}
    return StoredStudy(manifest.model_copy(update={"metric": metric}), {})


@pytest.mark.parametrize("metric", ["error", "accuracy"])
def test_a_far_worse_method_is_not_marked_as_close_for_being_erratic(metric):
    by_method = {
        "best": [0.03, 0.05, 0.04],
        "near": [0.04, 0.04, 0.045],
        "erratic": [0.1, 0.9, 0.3],
        "steadily-worse": [0.034, 0.0541, 0.044],
    }
    findings = Findings(from_scores(by_method, metric))
    assert findings.analyses[0].marks("set0") == {"best": "best", "near": "close"}
    [said] = paragraphs("conclusion", "conclusion", findings, [])
    assert "cannot tell it apart from near." in said and "ahead of erratic" in said


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 100)), min_size=2, max_size=5))
def test_no_method_with_over_twice_the_best_loss_is_marked(splits):
    best, other = sorted(np.transpose(splits) / 100, key=np.mean)
    marks = Findings(from_scores({"best": best, "other": other})).analyses[0].marks("set0")
    assert "other" not in marks or other.mean() <= 2 * best.mean() + 1e-12


@pytest.mark.parametrize(
    ("value", "shown"),
    [(9.9996, "10.0"), (0, "0.00"), (-0.012345, "-0.0123"), (123456.7, "123457"), (2e-5, "2.00e-05")],
)
def test_numbers_have_three_significant_digits(value, shown):
    assert number(value) == shown


def test_times_are_the_processors_but_scores_csv_keeps_the_clock():
    study = with_mistakes({"a": [1], "waited": [2]}, fit_seconds=lambda cell: len(cell.method), cpu_seconds=0.3)
    for exhibit in scores.rank_table, scores.leaderboard, scores.interval_table:
        table = only(exhibit, study)
        assert columns(table)["Seconds"] == ["0.300", "0.300"] and "Processor seconds" in table.caption
    assert read_off(only(ranking_figures.time_figure, study))[:, 0] == pytest.approx([0.3, 0.3], rel=1e-3)
    assert Results(study).ranks.mean_seconds.tolist() == [0.3, 0.3]
    assert Results(study).scores.fit_seconds.tolist() == [1, 6]


def test_if_any_cell_has_no_processor_time_all_times_are_by_the_clock_and_say_so():
    study = with_mistakes({"a": [1], "b": [2]}, fit_seconds=2.0, cpu_seconds=lambda cell: {"a": 0.3}.get(cell.method))
    table = only(scores.rank_table, study)
    assert columns(table)["Seconds"] == ["2.00", "2.00"] and "by the clock" in table.caption
    assert b"Seconds by the clock" in only(ranking_figures.time_figure, study).files()["svg"]


def test_the_time_to_select_features_is_the_processors_too():
    study = with_mistakes({"a": [1]})
    [entry] = study.manifest.cells
    cell = entry._replace(identity=entry.identity._replace(features="screened"))
    step = entry._replace(identity=Identity("set0", "screened", "", 0), file="selections/0.npz")
    study.records[step.file] = Selection(seconds=9.0, cpu_seconds=4.0, columns=np.arange(2))
    study = changed(study, features=["screened"], cells=[cell], selections=[step])
    assert "4.0 s for the step screened" in only(scores.rank_table, study).caption
    assert columns(only(details.selection_table, study))["Seconds"] == ["4.0"]
    assert Results(study).scores.select_seconds.item() == 9


@pytest.mark.parametrize(
    ("kind", "splitting", "theirs", "said"),
    [
        ("standard", "2 of its standard splits", {"set0": 2}, None),
        (
            "standard",
            "2 of its standard splits",
            {"set0": 20},
            "ours use 2 of its standard splits, and the published 20",
        ),
        ("folds", "", {"set0": 2}, "ours use 2 folds, and the published 2 standard"),
        ("standard", "2 of its standard splits", {}, "not known to come from our splits"),
    ],
)
def test_published_means_stand_beside_ours_in_silence_only_on_the_same_splits(kind, splitting, theirs, said):
    book = Published(source="a book", scores={"rmse": {"set0": {"PBP": {"value": 3.0}}}}, splits=theirs)
    study = changed(with_noise({"net": (1, 1)}, folds=2), published=book, protocol=ProtocolInfo(kind=kind, folds=2))
    study.datasets["set0"].splitting = splitting
    caption = only(published.score_tables, study).caption
    assert said in caption if said else "comparable" not in caption


def test_the_mnist_table_gives_our_error_or_why_there_is_none():
    study = with_mistakes({"linear": [20], "lenet-5": ["timeout"]}, ["mnist"])
    assert not list(mnist_table.mnist_table(Findings(study)))
    study = changed(study, published=Published(source=mnist_table.SOURCE))
    shown = {row[1]: row[2:5] for row in only(mnist_table.mnist_table, study).rows}
    assert len(shown) == 69 and shown["committee-35"] == ["0.23", "not in this run", ""]
    assert shown["linear"] == ["12.0", "10.00", "200"] and shown["lenet-5"] == ["0.95", "timeout", ""]
    beside = only(published.error_table, study)
    assert [row[:3] for row in beside.rows] == [["linear", "10.00", "12"], ["lenet-5", "timeout", "0.95"]]
    assert "not known to come from our splits" in beside.caption


def test_after_a_merge_the_captions_give_every_runs_budget_seed_threads_and_aim():
    runs = {}
    for name, budget, count, metric in ("small", 2, 1, "error"), ("large", 12, 4, "auc"):
        study = with_mistakes({name: [budget]})
        study.manifest.methods[name].search = {"C": [1, 2]}
        runs[name] = changed(study, tuning=TuningInfo(candidates=budget), seed=count, threads=count, metric=metric)
    caption = only(scores.rank_table, merged(runs)).caption
    for phrase in "up to 2 or 12 settings", "(seed 1 or 4)", "on 1 or 4 threads", "tuned for auc or error":
        assert phrase in caption
    small, large = (row[1] for row in only(details.methods_table, merged(runs)).rows)
    assert "budget: up to 2 settings" in small and "budget: up to 12 settings" in large
    assert "up to 2 settings in up to 3 folds of the training rows." in only(scores.rank_table, runs["small"]).caption


def test_the_libraries_behind_the_reference_are_named_apart_from_those_of_the_run():
    manifest = with_mistakes({"shipped": [1], "mine": [2]}).as_reference()
    for cell in manifest.reference.cells:
        cell.ingredients = Ingredients(libraries={"xgboost": "2.1.4"})
    own = with_mistakes({"mine": [2]})
    for cell in own.cells.values():
        cell.ingredients = Ingredients(libraries={"xgboost": "3.0.0"})
    shown = dict(
        only(details.provenance_table, changed(own, reference=manifest.reference, methods=manifest.methods)).rows
    )
    assert shown["Versions"] == "xgboost 3.0.0" and shown["Libraries of the reference"] == "xgboost 2.1.4"


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"case {n}" for n in range(N_ROWS)], name="id"),
        pd.Index(np.arange(N_ROWS)[::-1] * 3, dtype="Int64", name="prediction"),
        pd.date_range("2020-03-01", periods=N_ROWS, tz="Europe/Prague", name="day"),
        pd.period_range("2000-01", periods=N_ROWS, freq="M", name="month"),
        pd.MultiIndex.from_product([list("ab"), range(N_ROWS // 2)], names=["site", "visit"]),
    ],
)
def test_predictions_have_an_index_without_repeats_and_join_back_to_the_users_rows(tmp_path, index):
    study = with_mistakes({"a": [7], "b": [3]}, folds=2)
    study.records[study.datasets["set0"].file] = Targets(study.targets["set0"].y, index=index)
    predictions = load_results(saved(study, tmp_path)).predictions
    assert predictions.index.is_unique and predictions.index.names[1:] == index.names
    mistakes = predictions.query("truth != predicted").join(pd.DataFrame({"position": range(N_ROWS)}, index))
    assert sorted(mistakes.position) == sorted([*range(7), *range(3)]) and (mistakes.position == mistakes.row).all()


def test_the_index_has_no_repeats_even_if_the_users_has_them_or_there_is_none():
    study = with_mistakes({"a": [7, 7], "b": [3, 3]}, sizes=[50])
    study.records[study.datasets["set0"].file] = Targets(study.targets["set0"].y, index=pd.Index(["same"] * N_ROWS))
    predictions = Results(changed(study)).predictions
    assert len(predictions) == 8 * N_ROWS and predictions.index.is_unique
