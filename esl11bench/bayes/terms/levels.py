"""The levels of large categories. Each has a row of weights, and a category's rows share a scale: partial pooling."""

from dataclasses import dataclass

import numpy as np

from esl11bench.bayes.priors import GroupPrior
from esl11bench.bayes.terms.base import InputBlock, Term, Wiring, group, weights_name
from esl11bench.bayes.terms.hierarchy import Group
from esl11bench.kernels.hmc.metric import FEEDS_NOISE


@dataclass(frozen=True)
class LevelTerm(Term):
    """Its inputs are the rows of weights that are looked up, each labelled by its category."""

    prior: GroupPrior
    into_noise: GroupPrior

    def groups(self, wiring: Wiring, inputs: InputBlock) -> list[Group]:
        destinations = [
            (weights_name(0), wiring.levels, 0, self.prior),
            ("direct", wiring.direct_levels, wiring.last_layer, self.prior),
            ("noise direct", wiring.levels_into_noise, FEEDS_NOISE, self.into_noise),
        ]
        return [
            group(
                f"{name} of category {category + 1}",
                rows[inputs.relevance_labels == category],
                feeds,
                prior,
                inputs.fan_in,
            )
            for category in np.unique(inputs.relevance_labels)
            for name, rows, feeds, prior in destinations
            if rows.size
        ]
