"""Clues to the size of a row's error: the errors of rows like it, the members' disagreement, and the mean itself."""

from dataclasses import dataclass, replace

import numpy as np

from esl11bench.aliases import Matrix
from esl11bench.construction.ranks import Ranks
from esl11bench.pickling import stored
from esl11bench.stacking.construction import as_table, screened_columns
from esl11bench.stacking.forest import Forest, Growth, grow_forest
from esl11bench.stacking.sample import Sample, make_folds

_N_FOLDS = 5
_GROWTH = Growth(n_trees=16, leaf_rows=8)
_MOST_ROWS = 10_000
_SMALL = 0.1  # of the typical size. It is added before a log is taken, so that nearly nothing counts as nothing
_FARTHEST = 10.0  # standard deviations of a clue


@stored("spread clues")
@dataclass(frozen=True)
class SpreadClues:
    columns: np.ndarray
    ranks: Ranks  # of those columns, and then of the mean
    forests: list[Forest]  # of the absolute errors, in `unit`s
    unit: float
    centres: np.ndarray
    deviations: np.ndarray

    def __call__(self, codes: Matrix, means: np.ndarray, disagreements: np.ndarray) -> np.ndarray:
        ranks = self.ranks(np.column_stack([as_table(codes, self.columns), means]))
        errors = np.mean([forest(ranks)[:, 0] for forest in self.forests], axis=0)
        return self.standardised(_clues(errors, disagreements / self.unit, ranks[:, -1]))

    def standardised(self, clues: np.ndarray) -> np.ndarray:
        return ((clues - self.centres) / self.deviations).clip(-_FARTHEST, _FARTHEST)


def _clues(errors: np.ndarray, disagreements: np.ndarray, mean_ranks: np.ndarray) -> np.ndarray:
    from_middle = mean_ranks.astype(float) - 0.5
    return np.column_stack([np.log(errors + _SMALL), np.log(disagreements + 3 * _SMALL), from_middle, from_middle**2])


def learn_clues(
    sample: Sample, means: np.ndarray, disagreements: np.ndarray, rng: np.random.Generator, deadline: float
) -> tuple[SpreadClues, np.ndarray]:
    """From held-out predictions. Also give those rows' clues, none of which has seen its own row's error."""
    absolute_errors = np.abs(sample.y - means)
    unit = float(absolute_errors.mean()) or 1.0
    errors = replace(sample, y=absolute_errors / unit)
    columns = screened_columns(errors)
    table = np.column_stack([as_table(sample.codes, columns), means])
    ranking = Ranks.learn(table)
    ranks = ranking(table)
    forests, expected = [], np.ones(len(sample))
    for train, held_out in make_folds(errors, None, _N_FOLDS, rng):
        train = rng.permutation(train if len(train) else held_out)[:_MOST_ROWS]
        seed = int(rng.integers(2**31))
        forests.append(grow_forest(errors.take(train), ranks[train], _GROWTH, seed, deadline, lambda _: None))
        expected[held_out] = forests[-1](ranks[held_out])[:, 0]
    clues = _clues(expected, disagreements / unit, ranks[:, -1])
    learned = SpreadClues(columns, ranking, forests, unit, clues.mean(0), clues.std(0).clip(0.05))
    return learned, learned.standardised(clues)
