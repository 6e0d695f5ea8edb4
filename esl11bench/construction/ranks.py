"""Bringing any numbers within the reach of trees."""

from dataclasses import dataclass

import numpy as np

from esl11bench.pickling import stored

_MOST_KNOTS = 512
LARGEST = 1e300  # differences of such numbers are finite


@stored("ranks")
@dataclass(frozen=True)
class Ranks:
    """Maps each column onto its quantile, so that float32 holds it and a random threshold is likely to be of use."""

    knots: list[np.ndarray]  # for each column, some values and their quantiles

    @classmethod
    def learn(cls, table: np.ndarray) -> "Ranks":
        knots = []
        for ordered in np.sort(table.T.clip(-LARGEST, LARGEST), axis=1):
            ordered = ordered[: ordered.searchsorted(np.nan)]
            if not len(ordered):
                ordered = np.zeros(1)
            values = np.unique(np.append(ordered[:: 1 + len(ordered) // _MOST_KNOTS], ordered[-1]))
            middles = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2
            knots.append(np.array([values, middles / len(ordered)]))
        return cls(knots)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        ranks = np.empty(table.shape, np.float32, order="F")
        for column, (values, quantiles) in enumerate(self.knots):
            ranks[:, column] = np.interp(table[:, column], values, quantiles)
        ranks[np.isnan(table)] = np.nan
        return ranks
