"""Time to fit and predict: the default Bayesian net against default CatBoost, on each set's first split.

CatBoost's own treatment of categories is slow, so it is also timed with an indicator for each level of those that have
at most 16, and the net is compared with the faster.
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
from esl11bench.harness.compiling import COMMON_FITS, compile_kernels
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.suites import suite_names
from esl11bench.harness.report.text import number
from esl11bench.rivals.catboost import CatBoostClassifier, CatBoostRegressor

HEADER = [
    "Suite",
    "Set",
    "Ours",
    "CatBoost's",
    "With one-hot",
    "Ours over the faster",
    "Our loss",
    "The faster's loss",
    "Our status",
]
_ONE_HOT: dict[str, object] = {"one_hot_max_size": 16}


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


def _catboost_runs(data: Dataset, frame: pd.DataFrame) -> list[Run]:
    """With its defaults, and then with one-hot categories if the set has any."""
    kind = CatBoostClassifier if data.task == "classification" else CatBoostRegressor
    runs = [_run(kind(random_state=0), data, frame)]
    if not all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        runs.append(_run(kind(settings=_ONE_HOT, random_state=0), data, frame))
    return runs


def _suite_rows(suite: str, names: list[str]) -> Iterator[list[str]]:
    ratios = []
    for name in names:
        data = load_dataset(name)
        frame = data.to_frame()
        native, *one_hot = _catboost_runs(data, frame)
        faster = min([native, *one_hot], key=lambda run: run.seconds)
        kind = BayesianNetClassifier if data.task == "classification" else BayesianNetRegressor
        net = kind(random_state=0)
        ours = _run(net, data, frame)
        ratios.append(ours.seconds / faster.seconds)
        times = [duration(ours.seconds), duration(native.seconds), duration(one_hot[0].seconds) if one_hot else ""]
        losses = [number(ours.loss), number(faster.loss)]
        yield [suite, name, *times, number(ratios[-1], 2), *losses, net.diagnostics_["status"]]
    yield [suite, "Geometric mean", "", "", "", number(gmean(ratios), 2), "", "", ""]


def rows(smoke: bool) -> Iterator[list[str]]:
    compile_kernels(COMMON_FITS, may_fork=False)
    if smoke:
        yield from _suite_rows("tabular", ["tic-tac-toe"])
        yield from _suite_rows("uci-regression", ["yacht"])
        return
    yield from _suite_rows("tabular", suite_names("tabular", "test"))
    yield from _suite_rows("uci-regression", suite_names("uci-regression"))
    yield from _suite_rows("tabular-large", suite_names("tabular-large"))
