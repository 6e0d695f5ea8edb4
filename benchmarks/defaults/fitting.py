"""One fit on one split of a development set."""

import argparse
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from benchmarks.manual import ROOT
from esl11bench import BayesianNetClassifier, BayesianNetRegressor, load_dataset
from esl11bench.harness.data.dataset import Dataset, take_rows
from esl11bench.harness.data.suites import SUITES, suite_names

PAGE = ROOT / "docs" / "sampler.md"


class Trial(NamedTuple):
    log_loss: float
    cpu_seconds: float
    model: BayesianNetClassifier | BayesianNetRegressor


def fit(data: Dataset, split: int, **settings: object) -> Trial:
    train, test = data.fixed_splits[split]
    kind = BayesianNetClassifier if data.task == "classification" else BayesianNetRegressor
    model = kind(random_state=split).set_params(**settings)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        started = time.process_time()
        model.fit(take_rows(data.X, train), data.y[train])
        log_densities = model.log_predictive_density(take_rows(data.X, test), data.y[test])
    return Trial(-float(log_densities.mean()), time.process_time() - started, model)


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--datasets", metavar="A,B", help="default: the whole development half")
    parser.add_argument("--splits", type=int, default=1, help="how many of each set's splits")
    return parser


def development_sets(options: argparse.Namespace) -> Iterator[Dataset]:
    allowed = suite_names(options.suite, "development")
    names = options.datasets.split(",") if options.datasets else allowed
    if strays := set(names) - set(allowed):
        raise SystemExit(f"{strays.pop()} is not in the development half of {options.suite}")
    return map(load_dataset, names)
