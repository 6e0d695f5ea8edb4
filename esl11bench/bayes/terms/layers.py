"""The terms that take the table's own columns: the net's layers, direct links, and the weights that set the noise."""

from dataclasses import dataclass

import numpy as np

from esl11bench.bayes.priors import GroupPrior
from esl11bench.bayes.terms.base import InputBlock, Term, Wiring, biases_name, group, input_group, weights_name
from esl11bench.bayes.terms.hierarchy import Group
from esl11bench.kernels.hmc.metric import FEEDS_NOISE


@dataclass(frozen=True)
class Layers(Term):
    """The weights and biases of the net itself. Alone, it is Neal's (1996) model."""

    inputs: GroupPrior
    hidden: GroupPrior
    outputs: GroupPrior
    biases: GroupPrior

    def groups(self, wiring: Wiring, inputs: InputBlock) -> list[Group]:
        groups = []
        for layer, weights in enumerate(wiring.weights):
            if layer == 0:
                groups.append(input_group(weights_name(layer), weights, layer, self.inputs, inputs))
            else:
                prior = self.outputs if layer == wiring.last_layer else self.hidden
                groups.append(group(weights_name(layer), weights, layer, prior, wiring.fan_ins[layer]))
            groups.append(group(biases_name(layer), wiring.biases[layer], layer, self.biases))
        return groups


@dataclass(frozen=True)
class DirectLinks(Term):
    """A linear model beside the net. A net without a hidden layer is one already, and gets none."""

    prior: GroupPrior

    def groups(self, wiring: Wiring, inputs: InputBlock) -> list[Group]:
        if not wiring.direct.size:
            return []
        return [input_group("direct", wiring.direct, wiring.last_layer, self.prior, inputs)]


@dataclass(frozen=True)
class NoiseNet(Term):
    """The weights into the output that sets the size of the noise, if the family has one."""

    from_hidden: GroupPrior
    from_inputs: GroupPrior

    def groups(self, wiring: Wiring, inputs: InputBlock) -> list[Group]:
        groups = []
        if n_direct := len(wiring.direct_into_noise):
            every_input = InputBlock(slice(None), np.arange(n_direct), inputs.fan_in)
            positions = wiring.direct_into_noise[:, None]
            groups.append(input_group("noise direct", positions, FEEDS_NOISE, self.from_inputs, every_input))
        if len(wiring.into_noise):
            groups.append(group("noise weights", wiring.into_noise, FEEDS_NOISE, self.from_hidden, wiring.fan_ins[-1]))
        return groups
