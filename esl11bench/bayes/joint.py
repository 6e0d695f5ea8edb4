"""Joint draws at several new rows, for a net that was sampled in the row space of its training inputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.bayes.mcmc.chain import Chain
from esl11bench.bayes.posterior import Model
from esl11bench.bayes.terms.rowspace import RowSpace
from esl11bench.network import Network
from esl11bench.network.layout import lay_out
from esl11bench.training.scaling import Inputs

_VALUES_AT_ONCE = 1 << 24


def joint_outputs(model: Model, chains: list[Chain], space: RowSpace, scaled: Inputs, reduced: Inputs) -> np.ndarray:
    """The last layer's sums, shaped (draw, row, output).

    Outside the training rows' span the weights follow the prior. Each draw makes them afresh from a seed of its
    own, the bits of the weights that stood in for them, so that it is one function, whichever rows it is asked about.
    """
    n_reduced, n_units = model.layout.spans[0].weight_shape
    stand_ins = slice(space.rank * n_units, (space.rank + 1) * n_units)
    outside_groups = model.prior.group_labels[stand_ins]
    network = Network(n_reduced - 1 + space.n_inputs, model.layout.network.layers)
    lifted = replace(model, layout=lay_out(network, model.layout.n_direct, model.layout.n_levels))

    def lifted_draws() -> Iterator[np.ndarray]:
        for chain in chains:
            draws = chain.draws
            for number, parameters in enumerate(draws.parameters):
                seed = parameters[stand_ins].view(np.uint32).tolist()
                normals = np.random.default_rng(seed).standard_normal((space.n_inputs, n_units), np.float32)
                normals *= draws.group_precisions[number, outside_groups] ** -0.5
                yield np.concatenate([parameters[: stand_ins.start], normals.ravel(), parameters[stand_ins.stop :]])[
                    None
                ]

    pieces = []
    for rows in gen_batches(scaled.X.shape[0], 1 + _VALUES_AT_ONCE // network.n_inputs):
        coordinates, _, later = np.hsplit(reduced.X[rows], [space.rank, space.rank + 1])
        inputs = np.hstack([coordinates, space.outside(scaled.take(rows), coordinates), later], dtype=np.float32)
        pieces.append(lifted.outputs(lifted_draws(), Inputs(inputs, levels=scaled.take(rows).levels)))
    return np.concatenate(pieces, axis=1)
