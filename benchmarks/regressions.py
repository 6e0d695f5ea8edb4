"""How often `diff` fails an honest repeat, and how often it catches a loss. Every verdict is that of the real code.

python -m benchmarks.regressions [--repeats 200] [--seeds 8] [--only simulated|real]
"""

import argparse
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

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

from esl11bench.harness.report.diff import compare_studies
from esl11bench.harness.results.manifest import DatasetInfo, Entry, Manifest, MethodInfo
from esl11bench.harness.results.records import Cell, Identity, Record, Targets
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import Predictions, take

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

    def __str__(self) -> str:
        kind = "regression" if self.is_regression else f"disagreement {self.disagreement:.0%}"
        change = f"loss {self.loss:g} on {self.n_worse}" if self.n_worse else "honest"
        return f"{self.n_sets} sets, {self.n_methods} methods, {kind}, {change}"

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
    "random forest": lambda seed: RandomForestClassifier(25, min_samples_leaf=3, random_state=seed),
    "one randomised tree": lambda seed: DecisionTreeClassifier(max_features=3, min_samples_leaf=5, random_state=seed),
    "linear SGD": lambda seed: SGDClassifier("log_loss", alpha=0.01, random_state=seed),
    "small net": lambda seed: MLPClassifier(16, learning_rate_init=0.02, max_iter=25, random_state=seed),
    "extra trees, regression": lambda seed: ExtraTreesRegressor(15, min_samples_leaf=3, random_state=seed),
    "small net, regression": lambda seed: MLPRegressor(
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


def real_rates(make: Callable[[int], BaseEstimator], n_seeds: int) -> Iterator[str]:
    """Over every ordered pair of seeds, which are not independent of each other."""
    rng = np.random.default_rng(0)
    runs = [[cross_validated(make(seed), number) for number in range(10)] for seed in range(n_seeds)]
    pairs = list(permutations(runs, 2))

    def rate(compared: Sequence[tuple[list[Predictions], list[Predictions]]]) -> str:
        studies = ((stored({"model": old}, rng), stored({"model": new}, rng)) for old, new in compared)
        return f"{np.mean([compare_studies(*both).is_regression for both in studies]):.1%} of {len(compared)}"

    yield f"honest on 10 sets {rate(pairs)}"
    yield f"honest on 1 set {rate([([old[n]], [new[n]]) for old, new in pairs for n in range(0, 10, 3)])}"
    if not is_regressor(make(0)):
        worse = [(old, [*(with_more_mistakes(one, 0.01, rng) for one in new[:9]), new[9]]) for old, new in pairs]
        yield f"loss 0.01 on 9 {rate(worse)}"
        differences = [one.predicted != other.predicted for pair in pairs for one, other in zip(*pair, strict=True)]
        yield f"disagreement {np.mean(differences):.1%}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200, help="of each simulated scenario")
    parser.add_argument("--seeds", type=int, default=8, help="of each real model")
    parser.add_argument("--only", choices=["simulated", "real"])
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore", ConvergenceWarning)
    for scenario in SCENARIOS if options.only != "real" else []:
        print(f"{scenario}: fails {scenario.failure_rate(options.repeats):.1%} of {options.repeats}", flush=True)
    for name, make in MODELS.items() if options.only != "simulated" else []:
        print(f"{name}: {'; '.join(real_rates(make, options.seeds))}", flush=True)


if __name__ == "__main__":
    main()
