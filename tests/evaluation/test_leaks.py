"""No option lets a test row, or a later one, reach a fit."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB

from esl11bench import load_dataset
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.evaluation.cell import perform
from esl11bench.harness.study import plan
from esl11bench.harness.study.building import locate
from esl11bench.harness.study.methods import choose_methods
from esl11bench.harness.study.spec import builtin_specs
from tests.evaluation import inline
from tests.evaluation.inline import compare
from tests.study.studies import study_of

N_ROWS = 90
RNG = np.random.default_rng(0)
Y = RNG.permutation(N_ROWS) % 2
DAYS = RNG.permutation(N_ROWS) // 4  # shuffled, and tied in fours
GROUPS = RNG.permutation(N_ROWS) // 3
WEIGHTS = RNG.uniform(0.5, 2, N_ROWS)
FOLDS = RNG.permutation(N_ROWS) % 3
FRAME = pd.DataFrame(
    {
        "mark": np.arange(N_ROWS) + 0.5,  # tells a spy which row it has
        "size": np.where(RNG.random(N_ROWS) < 0.2, np.nan, RNG.normal(size=N_ROWS)),
        "kind": pd.Categorical(RNG.choice(["a", "b", "c"], N_ROWS)),
    }
)


class Fit(NamedTuple):
    task: object
    rows: np.ndarray
    seen: str  # all that it was given
    weights: np.ndarray | None
    asked: list  # the rows that it went on to predict


FITS = []


def rows_of(X):
    return np.asarray(X["mark"] if isinstance(X, pd.DataFrame) else X[:, 0]).astype(int)


class Spy(ClassifierMixin, BaseEstimator):
    """A classifier and a selector."""

    def __init__(self, setting=0, task=None):
        self.setting = setting
        self.task = task

    def fit(self, X, y, sample_weight=None):
        inputs = (X.to_dict("list"), X.dtypes.tolist()) if isinstance(X, pd.DataFrame) else X.tolist()
        self.record_ = Fit(inline.current, rows_of(X), repr([inputs, y, sample_weight]), sample_weight, [])
        self.scores_ = np.ones(X.shape[1])
        FITS.append(self.record_)
        return self

    def get_support(self):
        return self.scores_ > 0

    def predict(self, X):
        self.record_.asked.extend(rows_of(X))
        return rows_of(X) % 2


@pytest.fixture(autouse=True)
def spies(monkeypatch):
    FITS.clear()
    monkeypatch.setattr(plan, "_SELECTORS", dict.fromkeys(plan._SELECTORS, f"{__name__}:Spy"))


PROTOCOLS = {
    "folds": {"folds": 2, "repeats": 2},
    "holdout": {"holdout": 0.3},
    "groups": {"groups": GROUPS, "folds": 2},
    "time": {"time": DAYS, "folds": 2},
    "time holdout": {"time": DAYS, "holdout": 0.25},
    "time and groups": {"time": DAYS, "groups": (DAYS + GROUPS % 3) // 2, "folds": 2},
    "time and split": {"time": DAYS, "split": np.where(DAYS < 15, "train", "test")},
    "split": {"split": FOLDS},
    "cv": {"cv": ShuffleSplit(2, test_size=20, train_size=50)},
    "cv and groups": {"cv": GroupShuffleSplit(2), "groups": GROUPS},
    "cv forward": {"cv": TimeSeriesSplit(2, gap=2)},
}


@pytest.mark.parametrize("inputs", ["matrix", "frame"])
@pytest.mark.parametrize("name", PROTOCOLS)
def test_every_fit_keeps_to_its_training_rows(name, inputs):
    options = PROTOCOLS[name]
    times = np.arange(N_ROWS) if name == "cv forward" else options.get("time")
    results = compare(
        FRAME, Y, estimators=Spy(), search={"Spy": {"setting": [0, 1]}}, features="ard", inputs=inputs,
        weights=WEIGHTS, train_sizes=[16], settings={"tuning": {"folds": 2}}, **options,
    )  # fmt: skip
    tested = results.predictions.groupby("split").row.unique()
    for fit in FITS:
        np.testing.assert_allclose(fit.weights, WEIGHTS[fit.rows] / WEIGHTS[fit.rows].mean(), rtol=1e-6)
        assert times is None or (np.diff(times[fit.rows]) >= 0).all()
        assert len(fit.rows) <= (fit.task.identity.train_size or N_ROWS)
        for others in tested[fit.task.identity.split], fit.asked:
            assert not set(fit.rows) & set(others)
            if "groups" in options:
                assert not set(options["groups"][fit.rows]) & set(options["groups"][others])
            if times is not None and len(others):
                assert times[fit.rows].max() < times[others].min()
    selecting = [fit for fit in FITS if not fit.task.identity.method]
    tuning = [fit for fit in FITS if len(fit.rows) < len(fit.task.split.train)]
    assert len(selecting) == 2 * len(results.scores) and len(tuning) >= 2 * len(tested)
    assert all(set(fit.asked) <= set(fit.task.split.train) for fit in tuning)


@pytest.mark.parametrize("inputs", ["matrix", "frame"])
def test_no_fit_changes_when_only_later_rows_do(inputs):
    """Nor, therefore, does a median or a list of levels."""
    tables = {"Spy": {"search": {"setting": [0, 1]}}}
    study = study_of({"methods": [], "inputs": inputs, "protocol": {"folds": 2}, "method": tables})
    methods = choose_methods(study, [("Spy", Spy())], "classification")

    def fits(data):
        FITS.clear()
        made = plan.make_plan(study, [data], methods)
        perform(made.jobs[-1].task, made.datasets["data"])
        return list(FITS)

    data = Dataset("data", FRAME, Y, times=DAYS, weights=WEIGHTS)
    honest = fits(data)
    assert len(honest) == 7
    for number, fit in enumerate(honest):
        is_later = DAYS[fit.rows].max() < DAYS
        X = FRAME.assign(size=FRAME["size"] + 100 * is_later)
        is_tested = DAYS[honest[-1].rows].max() < DAYS
        X["kind"] = pd.Categorical(np.where(is_tested, "new", FRAME["kind"]))
        changed = replace(data, X=X, y=np.where(is_later, 1 - Y, Y), weights=WEIGHTS + is_later)
        assert fits(changed)[number].seen == fit.seen


def test_pure_noise_scores_at_chance_through_screening(monkeypatch):
    monkeypatch.undo()
    X, y = np.random.default_rng(0).normal(size=(100, 10_000)), np.arange(100) % 2
    assert 0.35 < compare(X, y, estimators=GaussianNB, features="screened").scores.error.mean() < 0.65


@pytest.mark.long
def test_pure_noise_scores_at_chance_through_ard_and_the_bayesian_net(monkeypatch):
    monkeypatch.undo()
    X, y = np.random.default_rng(0).normal(size=(100, 10_000)), np.arange(100) % 2
    results = compare(X, y, estimators=GaussianNB, methods=["bayesian-net"], features=["screened", "ard"])
    errors = results.scores.groupby(["features", "method"]).error.mean()
    assert errors.between(0.35, 0.65).all() and len(errors) == 4


@pytest.mark.parametrize("candidates", [1, pytest.param(8, marks=pytest.mark.long)])
def test_test_labels_change_no_prediction_of_the_five_methods(monkeypatch, candidates):
    monkeypatch.undo()
    data = load_dataset("digits-probes")
    scrambled = replace(
        data, name="scrambled", y=np.r_[data.y_train, np.random.default_rng(0).permutation(data.y_test)]
    )
    settings = {"tuning": {"candidates": candidates}}
    if candidates == 1:
        settings["method"] = {
            "bayesian-net": {"params": {"n_warmup": 20, "n_draws": 20}},
            **{name: {"params": {"n_estimators": 10}} for name in ("random-forest", "bagged-nets", "boosted-nets")},
            "boosted-trees": {"params": {"n_estimators": 30}},
        }
        settings["selection"] = {"screened": {"k": 30}}
    features = "screened" if candidates == 1 else "ard"
    results = compare([data, scrambled], methods=None, features=features, metric="ber", settings=settings)
    assert results.scores.method.nunique() == 5
    honest, blind = (
        part.filter(regex="predicted|probability").to_numpy() for _, part in results.predictions.groupby("dataset")
    )
    np.testing.assert_array_equal(honest, blind)
    assert results.scores.query("dataset != 'scrambled'").ber.max() < 0.1


@pytest.mark.parametrize("method", ["logistic", "svm"])
@pytest.mark.parametrize("name", ["time", "groups"])
def test_a_rival_that_tunes_itself_is_told_the_groups_and_the_order_of_time(monkeypatch, method, name):
    kind = locate(builtin_specs()[method].estimator)
    told = []

    @functools.wraps(kind.fit)
    def fit(self, X, y, **options):
        told.append((rows_of(X), options))
        raise StopIteration

    monkeypatch.setattr(kind, "fit", fit)
    with pytest.raises(StopIteration):
        compare(FRAME, Y, methods=[method], **PROTOCOLS[name])
    [(rows, options)] = told
    if name == "groups":
        assert len(set(zip(options["groups"], GROUPS[rows], strict=True))) == len(set(GROUPS[rows])) > 1
    else:
        assert len(options["inner_splits"]) == 3
        assert all(DAYS[rows[train]].max() < DAYS[rows[test]].min() for train, test in options["inner_splits"])
