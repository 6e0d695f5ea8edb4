"""How often `diff` fails an honest repeat, and how often it catches a loss. Every verdict is that of the real code.

python -m benchmarks.regressions [--only simulated|real] writes the tables of docs/tracking.md.
"""

import argparse
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri
from scipy.stats import norm
from sklearn.base import BaseEstimator, is_regressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from benchmarks.manual import ROOT, markdown_table, measured_here, write_table
from esl11bench.harness.report.diff import compare_studies
from esl11bench.harness.results.manifest import DatasetInfo, Entry, Manifest, MethodInfo
from esl11bench.harness.results.records import Cell, Identity, Record, Targets
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import Predictions, take

PAGE = ROOT / "docs" / "tracking.md"
N_REPEATS = 200  # of each simulated scenario
N_SEEDS = 8  # of each real model
N_ROWS, N_FOLDS = 1000, 5
FOLDS = np.arange(N_ROWS) % N_FOLDS
ERROR_RATE = 0.15
# Standard deviations of the logarithm of processor time, shared by a whole run and of each cell.
RUN_JITTER, CELL_JITTER = 0.1, 0.2


def noisy_costs(pace: float, rng: np.random.Generator) -> dict[str, float]:
    """A fit of about a second and a prediction of a tenth, on a machine that is often busy."""
    fitting, predicting = pace * np.array([1, 0.1]) * rng.lognormal(0, CELL_JITTER, 2)
    return {
        "cpu_seconds": fitting + predicting,
        "predict_cpu_seconds": predicting,
        "fit_seconds": fitting * rng.uniform(1, 3),
        "predict_seconds": predicting * rng.uniform(1, 3),
        "peak_mb": round(rng.normal(200, 10)),
    }


def stored(by_method: Mapping[str, Sequence[Predictions]], rng: np.random.Generator) -> StoredStudy:
    """A study of five folds, from each method's predictions for every row of each data set."""
    sets = next(iter(by_method.values()))
    is_regression = sets[0].truth.dtype.kind == "f"
    manifest = Manifest(
        version="",
        task="regression" if is_regression else "classification",
        metric="mse" if is_regression else "error",
        methods={name: MethodInfo(family=name) for name in by_method},
    )
    records: dict[str, Record] = {}
    pace = rng.lognormal(0, RUN_JITTER)
    for number, first in enumerate(sets):
        name, file = f"set{number}", f"datasets/{number}.npz"
        records[file] = Targets(first.truth)
        shape = {"n_rows": N_ROWS, "n_columns": 1, "n_splits": N_FOLDS, "classes": [] if is_regression else [0, 1]}
        manifest.datasets[name] = DatasetInfo.model_validate(
            shape | {"file": file, "digest": name, "protocol": "folds"}
        )
        for method, predictions in by_method.items():
            for fold in range(N_FOLDS):
                rows = np.flatnonzero(fold == FOLDS)
                sizes = {"n_train": N_ROWS - len(rows), "n_test": len(rows), "machine": "one"}
                cell = Cell.model_validate(sizes | noisy_costs(pace, rng))
                cell.keep_predictions(rows, take(predictions[number], rows))
                entry = Entry(Identity(name, "all", method, fold), f"cells/{len(records)}.npz")
                manifest.cells.append(entry)
                records[entry.file] = cell
    return StoredStudy(manifest, records)


def from_chances(truth: np.ndarray, chances: np.ndarray) -> Predictions:
    return Predictions(truth, (chances > 0.5).astype(int), probabilities=np.column_stack([1 - chances, chances]))


def with_more_mistakes(predictions: Predictions, loss: float, rng: np.random.Generator) -> Predictions:
    """Random right answers become wrong. The probabilities stay, so that only the counts of mistakes show the loss."""
    is_right = predictions.predicted == predictions.truth
    is_spoiled = is_right & (rng.random(N_ROWS) < loss / is_right.mean())
    return predictions._replace(predicted=predictions.predicted ^ is_spoiled)


@dataclass(frozen=True)
class Scenario:
    """Two simulated runs. Each row has a difficulty of its own, and each fit adds independent luck to it."""

    n_sets: int = 10
    n_methods: int = 1  # all have new luck, and only the first can be worse
    disagreement: float = 0.04  # the share of rows on which two equally good classifiers differ
    is_regression: bool = False
    loss: float = 0.0  # added to the error rate, or the share by which the squared error grows
    n_worse: int = 0  # how many sets have the loss

    def described(self) -> list[str]:
        """The change, the disagreement, and the numbers of sets and methods."""
        change = "Only other random numbers"
        if self.n_worse and self.is_regression:
            change = f"Squared error up by {self.loss:.0%}, on {self.n_worse} of the sets"
        elif self.n_worse:
            change = f"Error rate up to {ERROR_RATE + self.loss:.1%}, on {self.n_worse} of the sets"
        disagreement = "regression" if self.is_regression else f"{self.disagreement:.0%}"
        return [change, disagreement, str(self.n_sets), str(self.n_methods)]

    def _fit(self, truth: np.ndarray, difficulty: np.ndarray, loss: float, rng: np.random.Generator) -> Predictions:
        boundary = -ndtri(ERROR_RATE)
        luck = self.disagreement * math.sqrt(math.pi) / 2 / norm.pdf(boundary)
        errors = math.sqrt(1 - luck**2) * difficulty + luck * rng.normal(size=N_ROWS)
        if self.is_regression:
            return Predictions(truth, truth + errors + math.sqrt(loss) * rng.normal(size=N_ROWS))
        chances = expit(2 * boundary * (boundary + errors) * (2 * truth - 1))
        return with_more_mistakes(from_chances(truth, chances), loss, rng)

    def fails(self, rng: np.random.Generator) -> bool:
        shape = self.n_sets, N_ROWS
        truths = rng.normal(size=shape) if self.is_regression else rng.integers(2, size=shape)
        difficulties = rng.normal(size=shape)

        def run(loss: float) -> StoredStudy:
            losses = np.zeros((self.n_methods, self.n_sets))
            losses[0, : self.n_worse] = loss
            by_method = {
                f"method{number}": [self._fit(*one, rng) for one in zip(truths, difficulties, own, strict=True)]
                for number, own in enumerate(losses)
            }
            return stored(by_method, rng)

        return compare_studies(run(0), run(self.loss)).is_regression

    def failure_rate(self, n_repeats: int, seed: int = 0) -> float:
        rng = np.random.default_rng(seed)
        return float(np.mean([self.fails(rng) for _ in range(n_repeats)]))


ONE_POINT = Scenario(loss=0.01, n_worse=9)
SCENARIOS = [
    Scenario(),
    Scenario(disagreement=0.1),
    Scenario(n_methods=3),
    Scenario(n_sets=1),
    Scenario(n_sets=1, n_methods=3),
    Scenario(is_regression=True),
    Scenario(is_regression=True, n_sets=1),
    *(replace(ONE_POINT, disagreement=share) for share in (0.02, 0.04, 0.06, 0.1)),
    replace(ONE_POINT, n_methods=3),
    Scenario(loss=0.08, n_worse=1),
    Scenario(n_sets=1, loss=0.01, n_worse=1),
    Scenario(n_sets=1, loss=0.035, n_worse=1),
    Scenario(is_regression=True, loss=0.03, n_worse=9),
    Scenario(is_regression=True, n_sets=1, loss=0.2, n_worse=1),
]
# Each keeps one seed for all its folds and sets, so that its luck does not average out.
MODELS: dict[str, Callable[[int], BaseEstimator]] = {
    "Random forest": lambda seed: RandomForestClassifier(25, min_samples_leaf=3, random_state=seed),
    "One randomised tree": lambda seed: DecisionTreeClassifier(max_features=3, min_samples_leaf=5, random_state=seed),
    "Linear SGD": lambda seed: SGDClassifier("log_loss", alpha=0.01, random_state=seed),
    "Small net": lambda seed: MLPClassifier(16, learning_rate_init=0.02, max_iter=25, random_state=seed),
    "Extra trees, regression": lambda seed: ExtraTreesRegressor(15, min_samples_leaf=3, random_state=seed),
    "Small net, regression": lambda seed: MLPRegressor(
        hidden_layer_sizes=16, learning_rate_init=0.02, max_iter=25, random_state=seed
    ),
}


def cross_validated(model: BaseEstimator, set_number: int) -> Predictions:
    folds, n_columns = PredefinedSplit(FOLDS), 8 + set_number
    if is_regressor(model):
        X, y = map(scale, make_friedman1(N_ROWS, n_columns, noise=2, random_state=set_number))
        return Predictions(y, cross_val_predict(model, X, y, cv=folds))
    X, y = make_classification(N_ROWS, n_columns, n_informative=4, flip_y=0.1, random_state=set_number)
    return from_chances(y, cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1])


class Rates(NamedTuple):
    """Of one real model. The first and the last are for classifiers only."""

    disagreement: float | None
    false_on_ten: float
    false_on_one: float
    caught: float | None


def real_rates(make: Callable[[int], BaseEstimator]) -> Rates:
    """Over every ordered pair of seeds, which are not independent of each other."""
    rng = np.random.default_rng(0)
    runs = [[cross_validated(make(seed), number) for number in range(10)] for seed in range(N_SEEDS)]
    pairs = list(permutations(runs, 2))

    def rate(compared: Sequence[tuple[list[Predictions], list[Predictions]]]) -> float:
        studies = ((stored({"model": old}, rng), stored({"model": new}, rng)) for old, new in compared)
        return float(np.mean([compare_studies(*both).is_regression for both in studies]))

    false_on_ten = rate(pairs)
    false_on_one = rate([([old[n]], [new[n]]) for old, new in pairs for n in range(0, 10, 3)])
    if is_regressor(make(0)):
        return Rates(None, false_on_ten, false_on_one, None)
    worse = [(old, [*(with_more_mistakes(one, 0.01, rng) for one in new[:9]), new[9]]) for old, new in pairs]
    differences = [one.predicted != other.predicted for pair in pairs for one, other in zip(*pair, strict=True)]
    return Rates(float(np.mean(differences)), false_on_ten, false_on_one, rate(worse))


def simulated_table() -> str:
    rows = []
    for scenario in SCENARIOS:
        rows.append([*scenario.described(), f"{scenario.failure_rate(N_REPEATS):.1%}"])
        print(*rows[-1], sep="; ", flush=True)
    return markdown_table(["Change", "Disagreement", "Sets", "Methods", "`diff` fails"], rows)


def real_table() -> str:
    rows, rates = [], []
    for name, make in MODELS.items():
        rates.append(real_rates(make))
        rows.append([name, *("" if rate is None else f"{rate:.1%}" for rate in rates[-1])])
        print(*rows[-1], sep="; ", flush=True)
    on_ten, on_one = np.mean([(one.false_on_ten, one.false_on_one) for one in rates], axis=0)
    rows.append(["Mean", "", f"{on_ten:.1%}", f"{on_one:.1%}", ""])
    header = ["Model", "Disagreement", "False alarms, 10 sets", "False alarms, 1 set"]
    return markdown_table([*header, "Catches one point on 9 of 10 sets"], rows)


def main(arguments: list[str] | None = None) -> None:
    tables = {"simulated": simulated_table, "real": real_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(tables))
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore", ConvergenceWarning)
    measured = measured_here()
    for name in [options.only] if options.only else tables:
        write_table(PAGE, name, f"{tables[name]()}\n\n{measured}.")


if __name__ == "__main__":
    main()
