"""Where many training rows were copies of one another, a new row that equals one of them is most likely a copy too.

The members cannot learn that, since they see each row once.
"""

from dataclasses import dataclass

import numpy as np

from esl11bench.aliases import Matrix
from esl11bench.bayes.cases import COMMON_DISAGREEMENT, merged_cases, row_hashes
from esl11bench.pickling import stored
from esl11bench.stacking.sample import Sample

_FEWEST_COPIED = 10  # rows
_PRIOR_DISAGREEMENTS = 2


@stored("copies")
@dataclass(frozen=True)
class Copies:
    hashes: np.ndarray  # of the inputs that occur with one target alone, sorted
    y: np.ndarray
    chance: float  # that a row with such inputs has that target

    def recalled(self, codes: Matrix, predictions: np.ndarray) -> np.ndarray:
        """The (member, row, output) predictions, moved towards the targets of equal training rows."""
        hashes = row_hashes(codes)
        positions = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        is_known = self.hashes[positions] == hashes
        y, n_outputs = self.y[positions[is_known]], predictions.shape[2]
        targets = np.eye(n_outputs)[y] if n_outputs > 1 else y[:, None]
        moved = predictions.copy()
        moved[:, is_known] += self.chance * (targets - predictions[:, is_known])
        return moved


def learn_copies(sample: Sample) -> Copies | None:
    """From a sample whose copies were merged. Weights that are all multiples of the least stand for copies."""
    with np.errstate(over="ignore"):
        counts = sample.weights / sample.weights.min()
    n_copied = np.count_nonzero(counts > 1.5)
    if n_copied < _FEWEST_COPIED or not np.allclose(counts, counts.round(), rtol=0):
        return None
    if len(merged_cases(sample.codes, sample.y, sample.weights).rows) < len(sample):
        return None  # rows repeat by nature, and were kept apart for the members to learn from
    hashes, rows, n_targets = np.unique(row_hashes(sample.codes), return_index=True, return_counts=True)
    is_alone = n_targets == 1
    n_disagreeing = n_targets[~is_alone].sum()
    if n_disagreeing > COMMON_DISAGREEMENT * (n_copied + n_disagreeing):
        return None
    chance = n_copied / (n_copied + n_disagreeing + _PRIOR_DISAGREEMENTS)
    return Copies(hashes[is_alone], sample.y[rows[is_alone]], float(chance))
