"""How far a row lies from the training rows."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.utils import gen_batches

from esl11bench.pickling import stored
from esl11bench.training.scaling import Inputs

MOST_LANDMARKS = 1000
_MOST_LANDMARK_VALUES = 1 << 22
_FAMILIAR_SHARE = 0.99
_SMALLEST_GROUP = 10  # of rows, whose mean may be kept where the rows may not


def _some_rows(training: Inputs, most: int) -> np.ndarray:
    n_cases, n_inputs = training.X.shape
    rows = np.random.default_rng(0).permutation(n_cases)[: min(most, max(_MOST_LANDMARK_VALUES // n_inputs, 2))]
    return np.unique(training.take(rows).dense().astype(np.float32), axis=0)


def _groups(rows: np.ndarray) -> list[np.ndarray]:
    """Halve the rows along their widest input, for as long as both halves are large enough."""
    if len(rows) < 2 * _SMALLEST_GROUP:
        return [rows]
    order = np.argsort(rows[:, rows.var(0, dtype=float).argmax()])
    return [group for half in np.array_split(order, 2) for group in _groups(rows[half])]


@stored("neighbourhood")
@dataclass(frozen=True)
class Neighbourhood:
    """Some points among the training rows, and a distance within which nearly all of those rows have one."""

    landmarks: np.ndarray
    radius: float

    @classmethod
    def of_rows(cls, training: Inputs) -> "Neighbourhood":
        landmarks = _some_rows(training, MOST_LANDMARKS)
        if len(landmarks) < 2:
            return cls(landmarks, 1.0)
        distances = squareform(pdist(landmarks))
        np.fill_diagonal(distances, np.inf)
        return cls(landmarks, float(np.quantile(distances.min(1), _FAMILIAR_SHARE)))

    @classmethod
    def of_group_means(cls, training: Inputs) -> "Neighbourhood":
        """Its landmarks are the means of groups of similar rows, so it holds no row itself."""
        groups = _groups(_some_rows(training, 2 * MOST_LANDMARKS))
        means = np.array([group.mean(0, dtype=float) for group in groups], np.float32)
        nearest = []
        for number, group in enumerate(groups):
            distances = cdist(group, means)
            distances[:, number] *= len(group) / max(len(group) - 1, 1)  # to the mean of the others, as for a new row
            nearest.append(distances.min(1))
        return cls(means, float(np.quantile(np.concatenate(nearest), _FAMILIAR_SHARE)) or 1.0)

    def novelty(self, inputs: Inputs) -> np.ndarray:
        batches = gen_batches(inputs.X.shape[0], len(self.landmarks))
        distances = [cdist(inputs.take(rows).dense(), self.landmarks).min(1) for rows in batches]
        return np.concatenate(distances) / self.radius
