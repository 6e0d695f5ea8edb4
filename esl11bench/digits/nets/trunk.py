"""The first few layers of a net, run on their own or used as another net's start."""

from dataclasses import dataclass

import numpy as np

from esl11bench.aliases import MatrixLike
from esl11bench.estimators.neural import NeuralNetClassifier
from esl11bench.network import Network, SharedWeight
from esl11bench.network.layers import Layer, Shape, output_shape
from esl11bench.network.layout import lay_out
from esl11bench.network.network import count
from esl11bench.pickling import stored
from esl11bench.training.objective import linear_outputs
from esl11bench.training.scaling import Inputs
from esl11bench.training.trainer import Training


@stored("trunk")
@dataclass(frozen=True)
class Trunk:
    input_shape: Shape
    layers: tuple[Layer, ...]
    parameters: np.ndarray  # in the order of a net's own, of which they can be the start

    @property
    def output_shape(self) -> Shape:
        shape = self.input_shape
        for layer in self.layers:
            shape = output_shape(layer, shape)
        return shape

    def with_layer(self, layer: Layer, *arrays: np.ndarray) -> "Trunk":
        """`arrays` are its weights and biases, if it has any."""
        parameters = np.concatenate([self.parameters, *map(np.ravel, arrays)], dtype=np.float32)
        return Trunk(self.input_shape, (*self.layers, layer), parameters)

    def outputs(self, inputs: Inputs) -> np.ndarray:
        """The last layer's activations, shaped (case, unit)."""
        # The kernels give out only a linear last layer, so add one that copies each map.
        maps = self.output_shape[0]
        closed = self.with_layer(SharedWeight(maps, 1), np.eye(maps), np.zeros(maps))
        layout = lay_out(Network(self.input_shape, closed.layers))
        return linear_outputs(layout, [closed.parameters], inputs)[0]


class OpenNet(NeuralNetClassifier):
    """A net that can start from a trunk, and show its hidden layers."""

    _start: Trunk | None = None

    @classmethod
    def like(cls, net: NeuralNetClassifier, start: Trunk | None = None) -> "OpenNet":
        """An unfitted one with the same settings."""
        copy = cls(**net.get_params(deep=False))
        copy._start = start
        return copy

    def _new_training(self, rng: np.random.Generator) -> Training:
        training = super()._new_training(rng)
        if self._start:
            training.parameters[: len(self._start.parameters)] = self._start.parameters
        return training

    def hidden_outputs(self, X: MatrixLike, n_layers: int) -> np.ndarray:
        """The activations after that many layers, in the best of its starts."""
        layers = self.network_.layers[:n_layers]
        size = sum(counts.weights + counts.biases for counts in map(count, layers, self.network_.shapes))
        trunk = Trunk(self.network_.input_shape, layers, self._trainings[0].parameters[:size])
        return trunk.outputs(self._inputs(X))
