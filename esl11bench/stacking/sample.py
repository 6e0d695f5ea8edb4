"""The rows that a stack learns from, and their division into folds.

A copy of a row would let a member score by remembering it, so copies become one row. But where columns take few values,
new rows repeat old ones too, and such repeats stay apart.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from esl11bench.aliases import Matrix, Selection
from esl11bench.bayes.cases import count_observations, merged_cases
from esl11bench.pickling import stored

_SPREAD_OF_A_CONSTANT = 1e-12  # times its size


class Fold(NamedTuple):
    train: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True)
class Sample:
    codes: Matrix
    is_category: np.ndarray  # of each column
    y: np.ndarray  # classes counted from zero, or numbers
    weights: np.ndarray
    n_classes: int  # 0 for numbers

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Selection) -> "Sample":
        return replace(self, codes=self.codes[rows], y=self.y[rows], weights=self.weights[rows])

    @property
    def targets(self) -> np.ndarray:
        """What a prediction estimates, shaped (row, output): each class's indicator, or the number."""
        return np.eye(self.n_classes)[self.y] if self.n_classes else self.y[:, None]

    @property
    def relative_weights(self) -> np.ndarray:
        return self.weights / self.weights.mean()

    def loss(self, predictions: np.ndarray) -> float:
        """The mean log loss, or squared error, of predictions that are shaped like `targets`."""
        if self.n_classes:
            losses = -np.log(predictions[np.arange(len(self)), self.y].clip(1e-15))
        else:
            losses = (predictions[:, 0] - self.y) ** 2
        return float(np.average(losses, weights=self.weights))


@stored("target scale")
class Scale(NamedTuple):
    """Takes a numeric target to a variance of one, and leaves probabilities as they are."""

    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, sample: Sample) -> "Scale":
        if sample.n_classes:
            return cls()
        size = float(np.abs(sample.y).max()) or 1.0  # divided out first, so that no square overflows or vanishes
        shrunk = sample.y / size
        return cls(size * float(shrunk.mean()), size * max(float(shrunk.std()), _SPREAD_OF_A_CONSTANT))

    def apply(self, y: np.ndarray) -> np.ndarray:
        return (y - self.centre) / self.spread

    def restore(self, standardised: np.ndarray) -> np.ndarray:
        return self.centre + self.spread * standardised


def without_copies(sample: Sample, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, in an order that does not depend on that given, and their weights with their copies'."""
    cases = merged_cases(sample.codes, sample.y, sample.weights)
    classes = sample.y[cases.rows] if sample.n_classes else np.zeros(len(cases.rows))
    counts = count_observations(sample.codes[cases.rows], classes, cases.n_rows)
    if counts.max() > 1 and groups is not None:  # the groups say which rows belong together
        return np.arange(len(sample)), sample.weights
    return np.repeat(cases.rows, counts), np.repeat(cases.weights / counts, counts)


def make_folds(sample: Sample, groups: np.ndarray | None, n_folds: int, rng: np.random.Generator) -> list[Fold]:
    """Deal the groups, or else the rows, out in turn, in the order of their targets, so that the folds are alike."""
    labels = np.arange(len(sample)) if groups is None else groups
    _, first_rows, group_of_row = np.unique(labels, return_index=True, return_inverse=True)
    n_groups = len(first_rows)
    n_folds = min(n_folds, n_groups)
    turns = rng.permuted(np.tile(np.arange(n_folds), (-(-n_groups // n_folds), 1)), axis=1).ravel()
    fold_of_group = np.empty(n_groups, int)
    fold_of_group[np.lexsort((rng.random(n_groups), sample.y[first_rows]))] = turns[:n_groups]
    fold_of_row = fold_of_group[group_of_row]
    return [Fold(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(n_folds)]
