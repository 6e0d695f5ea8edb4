"""Placing methods among published entries."""

import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from benchmarks import reference as command
from esl11bench import InputError, diff, load_dataset, load_results, make_report, run_study
from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.tabarena.sets import ARENA_SETS
from esl11bench.harness.reference import arena, dividing, shipped
from esl11bench.harness.results.board import placings
from esl11bench.harness.results.manifest import DatasetInfo, Manifest, MethodInfo, Reference
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats import elo
from esl11bench.harness.stats.comparison import Performance
from esl11bench.harness.stats.metrics import ARENA_ERROR, METRICS, Predictions
from esl11bench.harness.study.spec import Source
from tests.evaluation import inline

TOYS = ["toy-two", "toy-three", "toy-amount", "toy-other"]
FOREST = "RandomForest (default)"


def linear(task):
    return LogisticRegression() if task == "classification" else LinearRegression()


def dummy(task):
    return DummyClassifier() if task == "classification" else DummyRegressor()


class Broken(BaseEstimator):
    def fit(self, X, y):
        raise RuntimeError("broken")

    def predict(self, X):
        raise AssertionError("it was never fitted")


def run_toys(toys, runner=inline.run_study, **options):
    return runner("tabarena", **{"datasets": TOYS, "methods": [], "data_dir": toys} | options)


def ratings(results):
    return results.arena.set_index("entry")["elo"]


def test_each_set_is_scored_by_its_own_metric_on_all_of_its_rows(toys):
    results = run_toys(toys, estimators=linear)
    scores = results.scores.set_index("dataset")
    assert set(zip(scores["n_train"], scores["n_test"], strict=True)) == {(60, 30)}  # though some rows are copies
    two, three, amount = (results.predictions.query("dataset == @name") for name in TOYS[:3])
    expected = [
        1 - roc_auc_score(two["truth"] == "yes", two["probability_yes"]),
        log_loss(three["truth"].astype(str), three[[f"probability_{label}" for label in "abc"]]),
        root_mean_squared_error(amount["truth"], amount["predicted"]),
    ]
    assert scores["arena_error"][:3].tolist() == pytest.approx(expected)
    assert scores["mse"].notna().tolist() == scores["error"].isna().tolist() == [False, False, True, False]


def test_one_minus_the_auc_has_the_aucs_standard_error():
    rng = np.random.default_rng(0)
    truth = (rng.random(2000) < 0.2).astype(int)
    chance = 1 / (1 + np.exp(-truth - rng.normal(size=2000)))
    tested = [(np.arange(2000), Predictions(truth, truth, None, np.column_stack([1 - chance, chance])))]
    ours, usual = (Performance(metric, np.zeros(1), tested).standard_error for metric in (ARENA_ERROR, METRICS["auc"]))
    assert ours == pytest.approx(usual, rel=0.01)


def test_no_rating_depends_on_which_other_methods_were_run(toys):
    alone = ratings(run_toys(toys, estimators=linear))
    together = run_toys(toys, estimators={"linear": linear, "dummy": dummy}, methods=["logistic"])
    assert ratings(together)[alone.index].equals(alone) and alone[FOREST] == 1000
    assert together.arena["elo"].is_monotonic_decreasing
    assert together.arena["rank"].tolist() == together.arena["elo"].rank(ascending=False, method="min").tolist()
    sources = together.arena.groupby("source")["entry"].agg(set)
    assert sources["run"] == {"linear", "dummy", "logistic"} and len(sources["published"]) == 3


def test_each_half_is_rated_as_if_it_were_run_alone(toys):
    whole = run_toys(toys, estimators=linear).arena.set_index("entry")
    for half, n_sets in ("development", 3), ("test", 1):
        part = run_toys(toys, estimators=linear, half=half).arena.set_index("entry")
        assert set(part["sets"]) == {n_sets} and part["elo"].to_dict() == whole[f"elo_{half}"].to_dict()


def test_a_failure_or_a_task_that_is_not_done_takes_the_forests_error_and_the_folder_keeps_the_board(
    toys, tmp_path, monkeypatch
):
    estimators = {"broken": Broken(), "classifier": "sklearn.linear_model:LogisticRegression"}
    results = run_toys(toys, run_study, estimators=estimators, out=tmp_path / "out", jobs=1, verbose=False)
    board = results.arena.set_index("entry")
    assert board.loc[["broken", "classifier"], "filled_in"].tolist() == [4, 1] and board.loc["broken", "elo"] == 1000
    assert results.scores.query("method == 'classifier'")["status"].tolist() == ["ok"] * 3

    written = {name: (tmp_path / "out" / name).read_text() for name in ("arena.csv", "report.html")}
    assert written["arena.csv"].startswith("entry,elo,rank,source,")
    for words in "published, pretrained", "other machines", "on 4 of TabArena", "On the test half", "filled in":
        assert words in written["report.html"]
    monkeypatch.delattr(arena, "read_scores")
    (tmp_path / "out" / "arena.csv").unlink()
    make_report(tmp_path / "out")
    assert written == {name: (tmp_path / "out" / name).read_text() for name in written}
    assert not diff(tmp_path / "out", tmp_path / "out").is_regression
    assert load_results(tmp_path / "out").refit("classifier", dataset="toy-three").classes_.tolist() == list("abc")


def test_a_built_in_method_takes_its_form_for_each_task_and_can_be_refitted(toys):
    results = run_toys(toys, methods=["logistic", "least-squares"])
    assert results.scores.groupby("method").size().to_dict() == {"logistic": 4, "least-squares": 1}
    data = load_dataset("tabarena/toy-amount", toys)
    assert np.corrcoef(results.refit("logistic", dataset="toy-amount").predict(data.X), data.y)[0, 1] > 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cv": 5}, "splits cannot change"),
        ({"features": "screened"}, "all the features"),
        ({"datasets": "ilpd"}, "no set in TabArena named 'ilpd'"),
        ({"datasets": None, "settings": {"datasets": [{"path": "mine.csv"}]}}, "no score on mine.csv"),
        ({"datasets": "toy-amount", "estimators": LogisticRegression()}, "does not do regression"),
    ],
)
def test_what_the_published_entries_were_not_asked_is_refused(toys, options, cause):
    with pytest.raises(InputError, match=cause):
        run_toys(toys, **{"estimators": linear} | options)


def test_scores_that_were_shipped_for_some_sets_are_placed_on_those(toys, tmp_path, monkeypatch):
    preset = dividing.read_preset("tabarena")
    preset = preset.model_copy(update={"datasets": [Source(name=name) for name in TOYS], "methods": ["logistic"]})
    for module in dividing, command:
        monkeypatch.setattr(module, "read_preset", lambda suite: preset)
    monkeypatch.setattr(shipped, "FOLDER", tmp_path / "scores")
    monkeypatch.setenv("ESL11BENCH_DATA", str(toys))
    last, aside = toys / "tabarena" / "toy-other.parquet", tmp_path / "aside"
    last.rename(aside)
    command.main(["tabarena", "--into", str(tmp_path / "scores"), "--work", str(tmp_path / "work"), "--jobs", "1"])
    aside.rename(last)
    fitted = ratings(run_toys(toys, datasets=TOYS[:3], methods=["logistic"], refit=True))

    without_data = run_toys(tmp_path / "nothing", methods=["logistic"])
    assert set(without_data.scores["source"]) == {"reference"} and ratings(without_data).equals(fitted)

    found = placings(run_toys(toys, methods=["logistic"], estimators=linear).study)
    assert (found.whole.sets, [one.entry for one in found.whole.ours]) == (TOYS, ["linear"])
    assert (
        found.shared.sets == TOYS[:3]
        and {one.entry: one.elo for one in found.shared.ours}["logistic"] == fitted["logistic"]
    )

    (toys / "tabarena" / "toy-two.parquet").unlink()
    last.unlink()
    fewer = run_toys(toys, methods=["logistic"], estimators=linear)
    assert list(fewer.study.datasets) == TOYS[1:3] and {"linear", "logistic"} < set(fewer.arena["entry"])


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(1, 12), st.integers(2, 30))
def test_the_ratings_expect_the_wins_that_there_were(seed, n_sets, n_entries):
    losses = np.random.default_rng(seed).integers(20, size=(n_sets, n_entries)).astype(float)
    found = elo.anchored(losses, 0, n_entries, with_intervals=False).rating
    expected = n_sets * (1 / (1 + 10 ** ((found[None] - found[:, None]) / 400))).sum(1)
    wins = (0.5 + 0.5 * np.sign(losses[:, None] - losses[:, :, None])).sum((0, 2))
    assert found[0] == 1000 and expected == pytest.approx(wins, abs=0.01)


def test_the_intervals_hold_the_ratings_of_endless_sets():
    rng, strengths = np.random.default_rng(0), np.linspace(-1, 1, 9)
    truth, held = strengths * 400 / np.log(10), []
    for _ in range(30):  # under Gumbel noise, wins follow Bradley and Terry's model
        found = elo.anchored(-(strengths + rng.gumbel(size=(40, 9))), 0, 9, with_intervals=True)
        centre = np.median(found.rating)
        held.append((found.low - centre <= truth) & (truth <= found.high - centre))
    assert 0.9 < np.mean(held) < 0.995


@pytest.mark.parametrize("half", ["development", "test", None])
def test_the_ratings_are_those_of_the_script_that_comes_with_the_data(data_dir, half):
    script = runpy.run_path(str(data_dir / "tabarena" / "place.py"))
    names = [name for name, member in ARENA_SETS.items() if member.split_digest and half in (None, member.half)]
    errors = script["published"]().loc[names]
    mine = (0.99 * errors["CatBoost (default)"]).where(np.arange(len(names)) > 1)  # which failed on two sets
    cells = [
        Cell(identity=Identity(name, "all", "mine", 0), source="reference", scores={"arena_error": error})
        for name, error in mine.items()
    ]
    manifest = Manifest(
        version="",
        task="mixed",
        metric="arena_error",
        methods={"mine": MethodInfo(family="mine")},
        datasets=dict.fromkeys(names, DatasetInfo(digest="", n_rows=1, n_columns=1, protocol="fixed", n_splits=1)),
        reference=Reference(version="", processor="", cells=cells),
        board=arena.read_board(DataFolder.choose(data_dir)),
    )
    found = placings(StoredStudy(manifest, {})).whole
    assert {one.entry: one.elo for one in found.published} == pytest.approx(dict(script["ratings"](errors)), abs=0.1)
    [ours] = found.ours
    assert (ours.elo, ours.rank) == pytest.approx(script["place"](mine.to_dict()), abs=0.1)
    assert ours.n_filled == 2 and ours.low < ours.elo < ours.high
