"""Change one thing about the classic net at a time, in folds of the NIPS 2003 sets' training rows.

    python -m benchmarks.defaults.nips2003 FOLDER                    # rewrites the tables in docs/nets.md
    python -m benchmarks.defaults.nips2003 FOLDER --datasets arcene  # prints them for some sets

No validation row is used. FOLDER keeps each fold's screen and fits, so give a new one after a change to the code.
"""

import argparse
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from scipy.special import logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold
from threadpoolctl import threadpool_limits

from benchmarks.manual import ROOT, markdown_table, measured_here, write_table
from esl11bench import BayesianNetClassifier, InputError, PrincipalComponents, UnivariateScreen, load_dataset
from esl11bench.aliases import Matrix
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.nips import NAMES
from esl11bench.rivals.neal_zhang import wider_classic_prior
from esl11bench.rivals.neal_zhang.pooling import balancing_weights
from esl11bench.training.screening import best_first

PAGE = ROOT / "docs" / "nets.md"
_N_FOLDS = 5
_FEWEST_PREDICTIONS = 300  # a smaller set's folds are repeated
_PROBABILITY_FLOOR = 1e-4  # bounds what one confident mistake can cost


@dataclass(frozen=True)
class Fit:
    settings: Mapping[str, object] = field(default_factory=dict)  # of the net, beside prior="classic"
    inputs: str = "screened"  # or "real", "components" or "components of all rows"
    count_ratio: float = 1.0  # the features that are kept, over the screen's own count


class Variant(NamedTuple):
    fit: Fit = Fit()
    odds_ratio: float = 1.0  # the odds at the threshold, over the odds of the classes in the training rows


# The first of each table is the one with which the others are compared.
SCREENED = {
    "The classic prior": Variant(),
    "Another seed": Variant(Fit({"random_state": 99})),
    "150 warm-up iterations and 400 draws": Variant(Fit({"n_warmup": 150, "n_draws": 400})),
    "The threshold at half the odds": Variant(odds_ratio=0.5),
    "The threshold at twice the odds": Variant(odds_ratio=2.0),
    "A third of the features": Variant(Fit(count_ratio=1 / 3)),
    "Three times the features": Variant(Fit(count_ratio=3.0)),
    "Only the real features, where known": Variant(Fit(inputs="real")),
    '`scaling="standard"`': Variant(Fit({"scaling": "standard"})),
    '`activation="relu"`': Variant(Fit({"activation": "relu"})),
    "`ard=True`": Variant(Fit({"ard": True})),
    "The wider prior": Variant(Fit({"prior": wider_classic_prior()})),
}
COMPONENTS = {
    "The classic prior": Variant(Fit(inputs="components")),
    "The components see the held-out inputs": Variant(Fit(inputs="components of all rows")),
    "`ard=True`": Variant(Fit({"ard": True}, "components")),
    "The wider prior": Variant(Fit({"prior": wider_classic_prior()}, "components")),
}


class Losses(NamedTuple):
    """Of each row, averaged over the repeats, and weighted so that the classes count equally."""

    errors: np.ndarray
    log_losses: np.ndarray


class Folds:
    """A set's training rows in folds. Each fold's features and fits are kept in a folder."""

    def __init__(self, data: Dataset, folder: Path) -> None:
        self.name = data.name
        self.X = data.X_train
        self._codes = np.unique(data.y_train, return_inverse=True)[1]
        self._is_probe = data.is_probe
        self._folder = folder / data.name
        self._folder.mkdir(parents=True, exist_ok=True)
        n_repeats = math.ceil(_FEWEST_PREDICTIONS / len(self._codes))
        splitter = RepeatedStratifiedKFold(n_splits=_N_FOLDS, n_repeats=n_repeats, random_state=0)
        self._splits = list(splitter.split(self._codes, self._codes))

    def losses(self, variant: Variant) -> Losses:
        """Log odds are taken from the threshold, as for the balanced error rate."""
        log_odds = []
        for fold, (train, _) in enumerate(self._splits):
            probabilities = self._probabilities(variant.fit, fold).clip(_PROBABILITY_FLOOR, 1 - _PROBABILITY_FLOOR)
            threshold = logit(self._codes[train].mean()) + math.log(variant.odds_ratio)
            log_odds.append(logit(probabilities) - threshold)
        rows = np.concatenate([held for _, held in self._splits])
        margins = np.concatenate(log_odds) * (2 * self._codes[rows] - 1)
        weights = balancing_weights(self._codes) / np.bincount(rows)
        return Losses(weights * np.bincount(rows, margins < 0), weights * np.bincount(rows, np.logaddexp(0, -margins)))

    def _probabilities(self, fit: Fit, fold: int) -> np.ndarray:
        if fit.inputs == "real" and self._is_probe is None:
            fit = Fit(fit.settings)
        path = self._folder / f"fit-{joblib.hash(repr(fit))}-{fold}"
        if not path.exists():
            train, held = self._splits[fold]
            inputs = self._inputs(fit, fold)
            net = BayesianNetClassifier(prior="classic", random_state=fold).set_params(**fit.settings)
            joblib.dump(net.fit(inputs[train], self._codes[train]).predict_proba(inputs[held])[:, 1], path)
        return joblib.load(path).astype(float)

    def _inputs(self, fit: Fit, fold: int) -> Matrix:
        if fit.inputs == "real":
            return self.X[:, np.logical_not(self._is_probe)]
        if fit.inputs == "screened":
            screen = self._screen(fold)
            return self.X[:, np.sort(best_first(screen.scores_)[: math.ceil(fit.count_ratio * screen.k_)])]
        train, _ = self._splits[fold]
        seen = self.X if fit.inputs == "components of all rows" else self.X[train]
        return PrincipalComponents().fit(seen).transform(self.X)

    def _screen(self, fold: int) -> UnivariateScreen:
        path = self._folder / f"screen-{fold}"
        if not path.exists():
            train, _ = self._splits[fold]
            joblib.dump(UnivariateScreen(random_state=fold).fit(self.X[train], self._codes[train]), path)
        return joblib.load(path)


def mean_change(changes: Sequence[np.ndarray]) -> tuple[float, float]:
    """The mean over the sets of their rows' mean change, and its standard error."""
    variance = sum(of_set.var(ddof=1) / len(of_set) for of_set in changes)
    return float(np.mean([of_set.mean() for of_set in changes])), math.sqrt(variance) / len(changes)


def table(sets: Sequence[Folds], variants: Mapping[str, Variant]) -> str:
    first, *_ = variants.values()
    baselines = [folds.losses(first) for folds in sets]
    rows = []
    for label, variant in variants.items():
        found = [folds.losses(variant) for folds in sets]
        pairs = list(zip(found, baselines, strict=True))
        errors = [f"{100 * losses.errors.mean():.1f}" for losses in found]
        error = "{:+.2f} ± {:.2f}".format(*mean_change([100 * (new.errors - old.errors) for new, old in pairs]))
        loss = "{:+.3f} ± {:.3f}".format(*mean_change([new.log_losses - old.log_losses for new, old in pairs]))
        rows.append([label, *errors, *(["", ""] if variant is first else [error, loss])])
        print(*rows[-1], sep="  ", flush=True)
    return markdown_table(["", *(folds.name for folds in sets), "Mean change", "Change in log loss"], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--datasets", nargs="+", choices=NAMES)
    options = parser.parse_args(arguments)
    measured = measured_here()
    try:
        sets = [Folds(load_dataset(name), options.folder) for name in options.datasets or NAMES]
    except (InputError, OSError) as error:  # a data set is absent, or the folder cannot be made
        parser.error(str(error))
    wide_sets = [folds for folds in sets if folds.X.shape[1] > folds.X.shape[0]]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        tables = {"nips-screened": table(sets, SCREENED)}
        if wide_sets:
            tables["nips-components"] = table(wide_sets, COMPONENTS)
    for name, text in tables.items():
        print(f"\n{text}")
        if not options.datasets:
            write_table(PAGE, name, f"{text}\n\n{measured}.")


if __name__ == "__main__":
    main()
