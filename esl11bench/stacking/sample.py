"""The rows that a stack learns from, and their division into folds.

A copy of a row would let a member score by remembering it, so copies become one row. But where columns take few values,
new rows repeat old ones too, and such repeats stay apart.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from esl11bench.aliases import Matrix, Selection
from esl11bench.bayes.cases import Cases, merged_cases
from esl11bench.pickling import stored

_SPREAD_OF_A_CONSTANT = 1e-12  # times its size
COMMON_DISAGREEMENT = 0.1  # of the rows whose inputs repeat
_FEWEST_MULTIPLIED_CASES = 20  # so many counts share no factor by chance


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


def _equal_inputs(codes: Matrix) -> Cases:
    n_rows = codes.shape[0]
    return merged_cases(codes, np.zeros(n_rows), np.ones(n_rows))


def _shuffled_apart(codes: Matrix) -> Matrix:
    """Each column in an order of its own."""
    rng = np.random.default_rng(0)
    if isinstance(codes, np.ndarray):
        return rng.permuted(codes, axis=0)
    cells = sparse.coo_array(codes)
    n_rows, n_columns = cells.shape
    rows = (rng.permutation(n_rows)[cells.row] + rng.integers(n_rows, size=n_columns)[cells.col]) % n_rows
    return sparse.csr_array((cells.data, (rows, cells.col)), cells.shape)


def _repeat_by_nature(codes: Matrix, cases: Cases) -> bool:
    """Whether equal inputs often have different targets, or half as many are equal once the columns are shuffled."""
    inputs = _equal_inputs(codes[cases.rows])
    has_other_target = inputs.n_rows[inputs.of_rows] > 1
    repeats = has_other_target | (cases.n_rows > 1)
    if cases.n_rows[has_other_target].sum() > COMMON_DISAGREEMENT * cases.n_rows[repeats].sum():
        return True
    n_rows = codes.shape[0]
    n_by_chance = n_rows - len(_equal_inputs(_shuffled_apart(codes[np.repeat(cases.rows, cases.n_rows)])).rows)
    return 2 * n_by_chance >= n_rows - len(inputs.rows)


def without_copies(sample: Sample, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, in an order that does not depend on that given, and their weights with their copies'."""
    cases = merged_cases(sample.codes, sample.y, sample.weights)
    counts = cases.n_rows
    if counts.max() == 1 or not _repeat_by_nature(sample.codes, cases):
        return cases.rows, cases.weights
    if groups is not None:  # the groups say which rows belong together
        return np.arange(len(sample)), sample.weights
    # A class, or the whole table, may still have been given several times over.
    classes = sample.y[cases.rows] if sample.n_classes else np.zeros(len(counts))
    for label in np.unique(classes):
        is_in_class = classes == label
        if is_in_class.sum() >= _FEWEST_MULTIPLIED_CASES:
            counts[is_in_class] //= np.gcd.reduce(counts[is_in_class])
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
