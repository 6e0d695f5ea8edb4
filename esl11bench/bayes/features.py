"""The map from a table's codes to the inputs of the sampled net."""

from dataclasses import dataclass, field

import numpy as np

from esl11bench.aliases import Matrix
from esl11bench.bayes.tails import Compression
from esl11bench.bayes.terms.base import Basis
from esl11bench.bayes.terms.ridge import RidgeLogits
from esl11bench.bayes.terms.rowspace import RowSpace
from esl11bench.columns.codes import Expansion
from esl11bench.pickling import stored
from esl11bench.training.scaling import Inputs, Scaler


@stored("features")
@dataclass(frozen=True)
class Features:
    """The scaled columns are either followed by the terms' own columns, or turned to their row space."""

    expansion: Expansion
    scaler: Scaler
    compression: Compression | None = None  # which comes before the scaler
    bases: list[Basis] = field(default_factory=list)
    row_space: RowSpace | None = None
    ridge: RidgeLogits | None = None  # of the row space's coordinates

    @property
    def sources(self) -> np.ndarray:
        """Without a row space: for each input of the net, the table's column from which it comes."""
        of_scaled = self.expansion.sources
        return np.concatenate([of_scaled, *(of_scaled[basis.sources] for basis in self.bases)])

    def scaled(self, codes: Matrix) -> Inputs:
        expanded = self.expansion(codes)
        scaled = self.scaler(self.compression(expanded) if self.compression else expanded)
        return scaled._replace(levels=self.expansion.levels(codes))

    def from_scaled(self, scaled: Inputs) -> Inputs:
        if self.row_space:
            reduced = self.row_space(scaled).X
            return Inputs(np.hstack([reduced, self.ridge(reduced)]) if self.ridge else reduced, levels=scaled.levels)
        if self.bases:
            dense = scaled.dense().astype(np.float32, copy=False)
            return Inputs(np.hstack([dense, *(basis(dense) for basis in self.bases)]), levels=scaled.levels)
        return scaled

    def __call__(self, codes: Matrix) -> Inputs:
        return self.from_scaled(self.scaled(codes))
