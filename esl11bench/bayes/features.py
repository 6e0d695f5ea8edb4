"""The map from a table's codes to the inputs of the sampled net."""

from dataclasses import dataclass, field, replace

import numpy as np

from esl11bench.aliases import Matrix
from esl11bench.bayes.tails import Compression
from esl11bench.bayes.terms.base import Basis
from esl11bench.bayes.terms.constructed import Constructed
from esl11bench.bayes.terms.leaves import Leaves
from esl11bench.bayes.terms.ridge import RidgeLogits
from esl11bench.bayes.terms.rowspace import RowSpace
from esl11bench.columns.codes import Expansion
from esl11bench.pickling import stored
from esl11bench.training.magnitudes import dense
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
    constructed: Constructed | None = None  # further columns, which come before all else
    leaves: Leaves | None = None  # whose columns come last

    @property
    def used_columns(self) -> list[int]:
        """Those of the table's own."""
        columns = np.unique(self.expansion.sources).tolist()
        return [column for column in columns if not self.constructed or column < self.constructed.n_columns]

    def comes_from(self, column: int) -> np.ndarray:
        """Without a row space: for each input of the net but the leaves, whether it depends on that column."""
        of_scaled = self.expansion.sources
        sources = np.concatenate([of_scaled, *(of_scaled[basis.sources] for basis in self.bases)])
        return np.isin(sources, [column, *(self.constructed.made_from(column) if self.constructed else [])])

    def without_rows(self) -> "Features":
        return replace(
            self,
            row_space=self.row_space and self.row_space.without_rows(),
            constructed=self.constructed and self.constructed.without_rows(),
        )

    def scaled(self, codes: Matrix) -> Inputs:
        if self.constructed:
            codes = self.constructed(dense(codes))
        expanded = self.expansion(codes)
        scaled = self.scaler(self.compression(expanded) if self.compression else expanded)
        return scaled._replace(levels=self.expansion.levels(codes))

    def from_scaled(self, scaled: Inputs) -> Inputs:
        if self.row_space:
            reduced = self.row_space(scaled).X
            return Inputs(np.hstack([reduced, self.ridge(reduced)]) if self.ridge else reduced, levels=scaled.levels)
        if self.bases or self.leaves:
            X = scaled.dense().astype(np.float32, copy=False)
            leaves = [self.leaves(X)] if self.leaves else []
            return Inputs(np.hstack([X, *(basis(X) for basis in self.bases), *leaves]), levels=scaled.levels)
        return scaled

    def __call__(self, codes: Matrix) -> Inputs:
        return self.from_scaled(self.scaled(codes))
