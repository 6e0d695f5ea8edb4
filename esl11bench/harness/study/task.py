"""One piece of work, as a worker is given it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from esl11bench.harness.results.records import Identity, Selection
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.scoring import PickledScorer
from esl11bench.harness.study.spec import Tuning
from esl11bench.harness.study.splits import Split, seed_from


@dataclass(frozen=True)
class Task:
    """One cell or selection to work out. A selection has an empty `identity.method`, and its selector as `method`."""

    identity: Identity
    method: Method
    split: Split
    study_seed: int
    threads: int
    metric: str
    tuning: Tuning
    keep: tuple[str, ...]
    columns: np.ndarray | None = None  # those of an earlier selection
    labels: np.ndarray | None = None  # what each class's code stands for
    scorer: PickledScorer | None = None  # the metric, where it was given as an object
    components: np.ndarray | None = None  # those of an earlier selection, in place of the data's own columns
    sees_test_rows: bool = False  # whether its principal components are found from their inputs too

    def after(self, selection: Selection) -> Self:
        return replace(self, columns=selection.columns, components=selection.components)

    @property
    def seed(self) -> int:
        """The same for every method and feature set on a split, so that the arms of an ablation share their luck."""
        return seed_from(self.study_seed, "fit", self.identity.split)
