"""Time to fit and predict: the default Bayesian net against default CatBoost, on each set's first split.

On `tabular-large` the net is given three times the time that CatBoost took.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.base import BaseEstimator
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.peers.measure import duration, timed
from esl11bench import BayesianNetClassifier, BayesianNetRegressor, load_dataset
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.suites import suite_names
from esl11bench.harness.execution.rehearsal import rehearse
from esl11bench.harness.report.text import number
from esl11bench.rivals.catboost import CatBoostClassifier, CatBoostRegressor

HEADER = ["Suite", "Set", "Ours", "CatBoost's", "Ours over its", "Our loss", "Its loss", "Our status"]
_TIMES_ALLOWED = 3


class Run(NamedTuple):
    seconds: float
    loss: float  # log loss, or root mean squared error


def _run(model: BaseEstimator, data: Dataset, frame: pd.DataFrame) -> Run:
    train, test = data.fixed_splits[0]
    is_classifier = data.task == "classification"

    def fit_and_predict() -> np.ndarray:
        model.fit(frame.iloc[train], data.y[train])
        return model.predict_proba(frame.iloc[test]) if is_classifier else model.predict(frame.iloc[test])

    seconds, predictions = timed(fit_and_predict)
    if is_classifier:
        return Run(seconds, log_loss(data.y[test], predictions, labels=model.classes_))
    return Run(seconds, root_mean_squared_error(data.y[test], predictions))


def _suite_rows(suite: str, names: list[str], *, is_limited: bool = False) -> Iterator[list[str]]:
    ratios = []
    for name in names:
        data = load_dataset(name)
        frame = data.to_frame()
        if data.task == "classification":
            net, booster = BayesianNetClassifier(random_state=0), CatBoostClassifier(random_state=0)
        else:
            net, booster = BayesianNetRegressor(random_state=0), CatBoostRegressor(random_state=0)
        theirs = _run(booster, data, frame)
        if is_limited:
            net.set_params(time_limit=_TIMES_ALLOWED * theirs.seconds)
        ours = _run(net, data, frame)
        ratios.append(ours.seconds / theirs.seconds)
        times = [duration(ours.seconds), duration(theirs.seconds), number(ratios[-1], 2)]
        yield [suite, name, *times, number(ours.loss), number(theirs.loss), net.diagnostics_["status"]]
    if not is_limited:
        yield [suite, "Geometric mean", "", "", number(gmean(ratios), 2), "", "", ""]


def rows(smoke: bool) -> Iterator[list[str]]:
    rehearse(may_fork=False)
    if smoke:
        yield from _suite_rows("tabular", ["ilpd"])
        yield from _suite_rows("uci-regression", ["yacht"], is_limited=True)
        return
    yield from _suite_rows("tabular", suite_names("tabular", "test"))
    yield from _suite_rows("uci-regression", suite_names("uci-regression"))
    yield from _suite_rows("tabular-large", suite_names("tabular-large"), is_limited=True)
