"""What a term of the model is: some groups of weights, with their prior and perhaps their own input columns."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from esl11bench.bayes.priors import GroupPrior
from esl11bench.bayes.terms.hierarchy import Group
from esl11bench.network.layout import Layout


class Labels(NamedTuple):
    """The training targets, as terms see them when they choose their columns."""

    values: np.ndarray  # class codes, or a regressor's scores
    weights: np.ndarray
    n_classes: int  # zero for a regressor


class Basis(ABC):
    """Further input columns, each of which is a function of one scaled input."""

    @property
    @abstractmethod
    def sources(self) -> np.ndarray:
        """For each column, the input from which it is made."""

    @property
    @abstractmethod
    def relevance_labels(self) -> np.ndarray:
        """For each column, counted from zero, the scale that its weights share with others."""

    @abstractmethod
    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The columns, in float32."""


class InputBlock(NamedTuple):
    """Some adjacent inputs of the first layer."""

    rows: slice
    relevance_labels: np.ndarray
    fan_in: int  # the number of inputs with which their prior scale shrinks


class Wiring(NamedTuple):
    """The positions of a net's parameters, by their role."""

    weights: list[np.ndarray]  # of each layer, shaped (input, unit)
    biases: list[np.ndarray]  # of each layer; those of the direct links count as the last layer's
    direct: np.ndarray  # (input, output)
    into_noise: np.ndarray  # from the last hidden layer
    direct_into_noise: np.ndarray  # from each input, and then a bias
    fan_ins: list[int]  # of each layer
    levels: np.ndarray  # this and the next two are looked up, and shaped (level, unit or output)
    direct_levels: np.ndarray
    levels_into_noise: np.ndarray

    @classmethod
    def of(cls, layout: Layout, *, has_noise_output: bool) -> "Wiring":
        positions = np.arange(layout.size)
        weights = [positions[span.weights].reshape(-1, span.weight_shape[-1]) for span in layout.spans]
        biases = [positions[span.biases] for span in layout.spans]
        direct, weights[0] = np.hsplit(weights[0], [layout.n_direct])
        direct_biases, biases[0] = np.split(biases[0], [layout.n_direct])
        into_noise = direct_into_noise = positions[:0]
        if has_noise_output:
            into_noise = np.append(weights[-1][:, -1], biases[-1][-1])
            weights[-1], biases[-1] = weights[-1][:, :-1], biases[-1][:-1]
        if has_noise_output and layout.n_direct:
            direct_into_noise = np.append(direct[:, -1], direct_biases[-1])
            direct, direct_biases = direct[:, :-1], direct_biases[:-1]
        biases[-1] = np.concatenate([direct_biases, biases[-1]])
        fan_ins = [span.fan_in for span in layout.spans]
        looked_up = positions[layout.level_weights].reshape(-1, layout.spans[0].weight_shape[-1])
        direct_levels, levels_into_noise, levels = np.hsplit(looked_up, [direct.shape[1], layout.n_direct])
        return cls(
            weights, biases, direct, into_noise, direct_into_noise, fan_ins, levels, direct_levels, levels_into_noise
        )

    @property
    def last_layer(self) -> int:
        return len(self.weights) - 1


class Term(ABC):
    """A prior is a list of these. Between them, their groups hold every parameter of the net once."""

    @abstractmethod
    def groups(self, wiring: Wiring, inputs: InputBlock) -> list[Group]:
        """`inputs` are the term's own columns if it has any, and otherwise the table's."""


class ColumnTerm(Term):
    """A term with columns of its own, which feed the first layer and the direct links."""

    name: str
    prior: GroupPrior

    def groups(self, wiring: Wiring, inputs: InputBlock) -> list[Group]:
        groups = [input_group(f"{weights_name(0)} of {self.name}", wiring.weights[0], 0, self.prior, inputs)]
        if wiring.direct.size:
            groups.append(input_group(f"direct of {self.name}", wiring.direct, wiring.last_layer, self.prior, inputs))
        return groups


class BasisTerm(ColumnTerm):
    """Each of its columns is a function of one input."""

    @abstractmethod
    def find_basis(self, X: np.ndarray, earlier: np.ndarray, labels: Labels, deadline: float) -> Basis:
        """Choose the columns, given the inputs and the columns of earlier terms. After the deadline it may hurry."""


def weights_name(layer: int) -> str:
    return f"weights {layer + 1}"


def biases_name(layer: int) -> str:
    return f"biases {layer + 1}"


def group(name: str, positions: np.ndarray, feeds: int, prior: GroupPrior, fan_in: float = 1) -> Group:
    """Parameters that share one scale."""
    least_precision = fan_in / prior.largest_scale**2 if prior.largest_scale else 0.0
    flat = positions.ravel().astype(np.int32)
    return Group(name, flat, feeds, prior.scale**2 / fan_in, prior.shape, least_precision=least_precision)


def input_group(name: str, positions: np.ndarray, feeds: int, prior: GroupPrior, inputs: InputBlock) -> Group:
    """The weights out of some inputs, which may each have a scale. `positions` are shaped (input, unit)."""
    positions = positions[inputs.rows]
    if not prior.input_shape:
        return group(name, positions, feeds, prior, inputs.fan_in)
    # With heavy tails the largest weights rule a sum, which then grows faster than the root of their number.
    fan_in = inputs.fan_in ** max(1, 2 / prior.input_shape)
    labels = np.repeat(inputs.relevance_labels, positions.shape[1]).astype(np.int32)
    return replace(group(name, positions, feeds, prior, fan_in), input_shape=prior.input_shape, inputs=labels)
