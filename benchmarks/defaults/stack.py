"""The stack on TabArena's development half: its members, other ways to weigh them, and how honest their scores are.

    python -m benchmarks.defaults.stack FOLDER [--datasets A,B]

Each set is fitted once, and its members' held-out and test predictions are kept in the folder. The rest takes seconds.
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
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from esl11bench import StackedClassifier, StackedRegressor, load_dataset
from esl11bench.estimators.stacked.base import BUILT_IN, HeldOut
from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.dataset import take_rows
from esl11bench.harness.data.tabarena.sets import ARENA_SETS, ArenaLoader
from esl11bench.harness.reference.arena import read_board
from esl11bench.harness.results.board import published_errors
from esl11bench.harness.results.manifest import Board
from esl11bench.harness.stats import elo
from esl11bench.stacking.sample import Sample
from esl11bench.stacking.weights import NET_DISCOUNT, PRIOR_ROWS, discounted, stacking_weights

IS_NET = [name == "net" for name in BUILT_IN]


class Trial(NamedTuple):
    held_out: HeldOut
    test: HeldOut
    cpu_seconds: float  # to fit and predict


Rule = Callable[[Trial], np.ndarray]  # which gives the test predictions


def fit(name: str, path: Path) -> None:
    data = load_dataset(f"tabarena/{name}")
    train, test = data.fixed_splits[0]
    kept = []

    class Watched(StackedClassifier if data.task == "classification" else StackedRegressor):
        def _learn_noise(self, held_out: HeldOut, *others: object) -> None:
            kept.append(held_out)
            super()._learn_noise(held_out, *others)

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        started = time.process_time()
        model = Watched(random_state=0).fit(take_rows(data.X, train), data.y[train])
        predictions = model._predictions(model._new_table(take_rows(data.X, test)))
        seconds = time.process_time() - started
    [(sample, held_out)] = kept
    truth = np.searchsorted(model.classes_, data.y[test]) if sample.n_classes else data.y[test]
    np.savez(
        path, y=sample.y, weights=sample.weights, held_out=held_out, truth=truth, test=predictions, seconds=seconds
    )
    print(f"{name}: {seconds:.1f} s", flush=True)


def read(path: Path) -> Trial:
    def judged(y: np.ndarray, weights: np.ndarray, predictions: np.ndarray) -> HeldOut:
        n_classes = predictions.shape[2] if predictions.shape[2] > 1 else 0
        return HeldOut(Sample(np.empty((len(y), 0)), np.empty(0, bool), y, weights, n_classes), predictions)

    with np.load(path) as arrays:
        test = judged(arrays["truth"], np.ones(len(arrays["truth"])), arrays["test"])
        return Trial(judged(arrays["y"], arrays["weights"], arrays["held_out"]), test, float(arrays["seconds"]))


def weights_of(
    trial: Trial, names: tuple[str, ...] = BUILT_IN, prior_rows: float = PRIOR_ROWS, discount: float = NET_DISCOUNT
) -> np.ndarray:
    """Of every member, with none for those that are not named."""
    members = [BUILT_IN.index(name) for name in names]
    weights = np.zeros(len(BUILT_IN))
    weights[members] = stacking_weights(trial.held_out.predictions[members], trial.held_out.sample, prior_rows)
    return discounted(weights, IS_NET, discount)


def stacked(trial: Trial, **options: object) -> np.ndarray:
    return np.tensordot(weights_of(trial, **options), trial.test.predictions, 1)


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
    return averaged(discounted(weights, IS_NET), trial.test.predictions)


def best_member(trial: Trial) -> np.ndarray:
    sample, predictions = trial.held_out
    return trial.test.predictions[np.argmin([sample.loss(member) for member in predictions])]


RULES: dict[str, Rule] = {
    "default": stacked,
    **{f"prior of {rows} rows": partial(stacked, prior_rows=rows) for rows in (0.1, 3, 10)},
    **{f"net's weight times {factor}": partial(stacked, discount=factor) for factor in (1, 0.7, 0.33)},
    "averaged logits": with_averaged_logits,
    "equal weights": lambda trial: trial.test.predictions.mean(0),
    "best held-out member": best_member,
    **{
        f"without {gone}": partial(stacked, names=tuple(name for name in BUILT_IN if name != gone)) for gone in BUILT_IN
    },
    **{f"{name} alone": partial(stacked, names=(name,)) for name in BUILT_IN},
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
    trials = {}
    for name in names:
        path = options.folder / f"{name}.npz"
        if not path.exists():
            fit(name, path)
        trials[name] = read(path)

    def by_set(figures: Callable[[Trial], object], columns: object) -> pd.DataFrame:
        return pd.DataFrame([figures(trial) for trial in trials.values()], index=list(trials), columns=columns)

    weights = by_set(weights_of, BUILT_IN)
    ratios = by_set(honesty, BUILT_IN)
    print(pd.concat({"weight": weights, "held-out over test loss": ratios}, axis=1).round(2).to_string())
    print(ratios.describe().loc[["min", "50%", "max"]].round(2).to_string())
    errors = by_set(lambda trial: [arena_error(trial.test.sample, rule(trial)) for rule in RULES.values()], list(RULES))
    ratings = errors.apply(partial(rating, read_board(data))).round()
    relative = errors.div(errors["default"], axis=0).median()
    print(pd.DataFrame({"Elo": ratings, "median error over the default's": relative.round(4)}).to_string())
    seconds = np.array([trial.cpu_seconds for trial in trials.values()])
    print(f"CPU seconds: {np.exp(np.log(seconds).mean()):.1f} in geometric mean, and at most {seconds.max():.0f}")


if __name__ == "__main__":
    main()
