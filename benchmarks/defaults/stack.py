"""The stack on TabArena's development half: its members, other ways to weigh them, and how honest their scores are.

    python -m benchmarks.defaults.stack FOLDER [--datasets A,B]

Each set is fitted once, and its members' held-out and test predictions are kept in the folder. The rest takes seconds.
Unless sets are named, it writes the tables of docs/stack.md.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import gmean
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.manual import ROOT, markdown_table, measured_here, write_table
from esl11bench import StackedClassifier, StackedRegressor, load_dataset
from esl11bench.estimators.stacked.base import BUILT_IN, HeldOut
from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.dataset import take_rows
from esl11bench.harness.data.tabarena.sets import ARENA_SETS, ArenaLoader
from esl11bench.harness.reference.arena import read_board
from esl11bench.harness.results.board import published_errors
from esl11bench.harness.results.manifest import Board
from esl11bench.harness.stats import elo
from esl11bench.stacking.process import PROCESS_MEMBER
from esl11bench.stacking.sample import Sample
from esl11bench.stacking.weights import DISCOUNT, PRIOR_ROWS, discounted, learn_sharpness, sharpened, stacking_weights

PAGE = ROOT / "docs" / "stack.md"
IS_WHOLE = [name in ("net", PROCESS_MEMBER) for name in BUILT_IN]


class Trial(NamedTuple):
    held_out: HeldOut
    test: HeldOut
    recalled: np.ndarray  # the test predictions, after copies of training rows are recalled
    cpu_seconds: float  # to fit and predict
    origin: str  # the commit and the processor


Rule = Callable[[Trial], np.ndarray]  # which gives the test predictions


def fit(name: str, path: Path, origin: str) -> None:
    data = load_dataset(f"tabarena/{name}")
    train, test = data.fixed_splits[0]
    kept = []

    class Watched(StackedClassifier if data.task == "classification" else StackedRegressor):
        def _learn_distribution(self, held_out: HeldOut, *others: object) -> None:
            kept.append(held_out)
            super()._learn_distribution(held_out, *others)

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        started = time.process_time()
        model = Watched(random_state=0).fit(take_rows(data.X, train), data.y[train])
        table = model._new_table(take_rows(data.X, test))
        predictions = model._members_predictions(table)
        recalled = model._copies.recalled(table.codes, predictions) if model._copies else predictions
        seconds = time.process_time() - started
    [(sample, held_out)] = kept
    truth = np.searchsorted(model.classes_, data.y[test]) if sample.n_classes else data.y[test]
    of_test = {"truth": truth, "test": predictions, "recalled": recalled}
    np.savez(path, y=sample.y, weights=sample.weights, held_out=held_out, seconds=seconds, origin=origin, **of_test)
    print(f"{name}: {seconds:.1f} s", flush=True)


def read(path: Path) -> Trial:
    def judged(y: np.ndarray, weights: np.ndarray, predictions: np.ndarray) -> HeldOut:
        n_classes = predictions.shape[2] if predictions.shape[2] > 1 else 0
        return HeldOut(Sample(np.empty((len(y), 0)), np.empty(0, bool), y, weights, n_classes), predictions)

    with np.load(path) as arrays:
        test = judged(arrays["truth"], np.ones(len(arrays["truth"])), arrays["test"])
        held_out = judged(arrays["y"], arrays["weights"], arrays["held_out"])
        return Trial(held_out, test, arrays["recalled"], float(arrays["seconds"]), str(arrays["origin"]))


def weights_of(
    trial: Trial, names: tuple[str, ...] = BUILT_IN, prior_rows: float = PRIOR_ROWS, discount: float = DISCOUNT
) -> np.ndarray:
    """Of every member, with none for those that are not named."""
    members = [BUILT_IN.index(name) for name in names]
    weights = np.zeros(len(BUILT_IN))
    weights[members] = stacking_weights(trial.held_out.predictions[members], trial.held_out.sample, prior_rows)
    return discounted(weights, IS_WHOLE, discount)


def calibrated(trial: Trial, average: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    sample, predictions = trial.held_out
    test = average(trial.recalled)
    return sharpened(test, learn_sharpness(average(predictions), sample)) if sample.n_classes else test


def weighted(trial: Trial, weights: np.ndarray) -> np.ndarray:
    return calibrated(trial, partial(np.average, axis=0, weights=weights))


def stacked(trial: Trial, **options: object) -> np.ndarray:
    return weighted(trial, weights_of(trial, **options))


def with_averaged_logits(trial: Trial) -> np.ndarray:
    sample, predictions = trial.held_out
    if not sample.n_classes:
        return stacked(trial)

    def averaged(weights: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return softmax(np.tensordot(weights, np.log(probabilities), 1), axis=1)

    def loss(logits: np.ndarray) -> float:
        return (
            len(sample) * sample.loss(averaged(softmax(logits), predictions)) - PRIOR_ROWS * log_softmax(logits).sum()
        )

    weights = softmax(minimize(loss, np.zeros(len(predictions)), method="L-BFGS-B").x)
    return calibrated(trial, partial(averaged, discounted(weights, IS_WHOLE)))


def best_member(trial: Trial) -> np.ndarray:
    sample, predictions = trial.held_out
    return weighted(trial, np.eye(len(BUILT_IN))[np.argmin([sample.loss(member) for member in predictions])])


def alone(trial: Trial, name: str) -> np.ndarray:
    return trial.test.predictions[BUILT_IN.index(name)]


DEFAULT = "**The stack**"
RULES: dict[str, Rule] = {
    DEFAULT: stacked,
    "Without recalling copies": lambda trial: stacked(trial._replace(recalled=trial.test.predictions)),
    "Without calibration": lambda trial: np.tensordot(weights_of(trial), trial.recalled, 1),
    "Without halving any weight": partial(stacked, discount=1),
    "With a prior of three rows for each member": partial(stacked, prior_rows=3),
    "Averaging logits, and not probabilities": with_averaged_logits,
    "With equal weights": partial(weighted, weights=np.ones(len(BUILT_IN))),
    "With only the member that has the best held-out score": best_member,
    **{
        f"Without `{gone}`": partial(stacked, names=tuple(name for name in BUILT_IN if name != gone))
        for gone in BUILT_IN
    },
    **{f"`{name}` alone": partial(alone, name=name) for name in BUILT_IN},
}


def arena_error(sample: Sample, predictions: np.ndarray) -> float:
    if sample.n_classes == 2:
        return 1 - roc_auc_score(sample.y, predictions[:, 1])
    return sample.loss(predictions) ** (1 if sample.n_classes else 0.5)


def rating(board: Board, errors: pd.Series) -> float:
    table = np.column_stack([published_errors(board, list(errors.index)), errors])
    anchor = list(board.entries).index(board.anchor)
    filled = np.where(np.isnan(table), table[:, [anchor]], table)
    return elo.anchored(filled, anchor, len(board.entries), with_intervals=False).rating[-1]


def honesty(trial: Trial) -> np.ndarray:
    """Each member's held-out loss over its test loss. Below one, the held-out rows flatter it, or are easier."""
    held_out, test = ([sample.loss(member) for member in predictions] for sample, predictions in trial[:2])
    return np.divide(held_out, test)


def by_set(trials: dict[str, Trial], figures: Callable[[Trial], object], columns: object = BUILT_IN) -> pd.DataFrame:
    return pd.DataFrame([figures(trial) for trial in trials.values()], index=list(trials), columns=columns)


def rules_table(trials: dict[str, Trial], board: Board) -> str:
    errors = by_set(
        trials, lambda trial: [arena_error(trial.test.sample, rule(trial)) for rule in RULES.values()], list(RULES)
    )
    ratios = errors.div(errors[DEFAULT], axis=0)
    rows = [
        [rule, f"{rating(board, errors[rule]):.0f}", f"{gmean(ratios[rule]):.3f}", f"{ratios[rule].median():.3f}"]
        for rule in RULES
    ]
    seconds = [trial.cpu_seconds for trial in trials.values()]
    origins = ". ".join(sorted({trial.origin for trial in trials.values()}))
    return (
        markdown_table(["Prediction", "Elo", "Error over the stack's: geometric mean", "Median"], rows)
        + f"\n\nTo fit and predict one of the {len(trials)} sets took {gmean(seconds):.1f} processor seconds in"
        + f" geometric mean, and at most {max(seconds):.0f}, on one thread.\n{origins}."
    )


def members_table(trials: dict[str, Trial]) -> str:
    ratios = by_set(trials, honesty)
    figures = {
        "Mean weight": by_set(trials, weights_of).mean(),
        "Held-out loss over test loss: least": ratios.min(),
        "Median": ratios.median(),
        "Greatest": ratios.max(),
    }
    rows = [[label, *(f"{value:.2f}" for value in values)] for label, values in figures.items()]
    return markdown_table(["", *(f"`{name}`" for name in BUILT_IN)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--datasets", metavar="A,B", help="default: the development sets in ESL11BENCH_DATA")
    options = parser.parse_args()
    data = DataFolder.choose()
    allowed = [name for name, member in ARENA_SETS.items() if member.half == "development"]
    local = [name for name in allowed if ArenaLoader(data).is_local(ARENA_SETS[name])]
    names = options.datasets.split(",") if options.datasets else local
    if strays := set(names) - set(allowed):
        raise SystemExit(f"{strays.pop()} is not in the development half of TabArena")
    if not names:
        raise SystemExit("No set of TabArena is in ESL11BENCH_DATA. Name some with --datasets.")
    options.folder.mkdir(parents=True, exist_ok=True)
    trials, origin = {}, measured_here()
    for name in names:
        path = options.folder / f"{name}.npz"
        if not path.exists():
            fit(name, path, origin)
        trials[name] = read(path)

    print(
        pd.concat({"weight": by_set(trials, weights_of), "honesty": by_set(trials, honesty)}, axis=1)
        .round(2)
        .to_string()
    )
    tables = {"rules": rules_table(trials, read_board(data)), "members": members_table(trials)}
    for mark, table in tables.items():
        print(f"\n{table}")
        if not options.datasets:
            write_table(PAGE, mark, table)


if __name__ == "__main__":
    main()
