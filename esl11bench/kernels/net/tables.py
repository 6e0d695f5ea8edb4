"""A network as the kernels see it: integer tables over one flat vector of parameters.

A layer computes out[m, p] = f(bias + sum over k of in[index[p, k]] * w[p * WEIGHT_STEP + k * MAPS + m])
for maps m and positions p. A dense layer has one position; a shared layer has a WEIGHT_STEP of zero.
The index N_IN, one past the inputs, stands for the padding. A dense layer has a 1 there, which its biases multiply.
"""

from typing import NamedTuple

import numpy as np

# Columns of Tables.layers.
KIND, ACTIVATION, N_IN, N_OUT, POSITIONS, MAPS, PATCH = range(7)
WEIGHTS_AT, WEIGHT_STEP, BIASES_AT, BIAS_PER_UNIT, INDEX_AT, OUT_AT = range(7, 13)
QUADS = 13  # 1 for a pooling layer whose 2 x 2 windows do not overlap
N_DIRECT = 14  # leading units of the first layer that stay linear, skip the other layers and add to the outputs
IN_AT = 15  # where a later layer's inputs start among the units
GATHER_AT, SCATTER_AT, SCRATCH_AT = range(16, 19)  # for single cases; set by single_plan
LEVELS_AT = 19  # of the first layer: where the rows of weights that categories look up start, after all the others
N_COLUMNS = 20

LAYER_KINDS = range(5)
DENSE, LOCAL, SHARED, MAX_POOL, AVERAGE_POOL = LAYER_KINDS

LINE = 16  # floats in a cache line
LARGEST_BLOCK = 512  # of cases

ACTIVATIONS = ("identity", "sigmoid", "tanh", "scaled_tanh", "relu", "arctan", "gaussian")
IDENTITY, SIGMOID, TANH, SCALED_TANH, RELU, ARCTAN, GAUSSIAN = range(7)

# The last layer is linear; a loss includes the function on its outputs.
# These serve descent too. Those in `kernels.families` take the kinds that follow.
LOSSES = range(5)
BERNOULLI, MULTINOMIAL, SQUARED, SQUARED_SIGMOID, SQUARED_SOFTMAX = LOSSES
MOST_LOSS_CONSTANTS = LINE


class Tables(NamedTuple):
    layers: np.ndarray  # int64, a row for each layer
    patches: np.ndarray  # int32: `plain_rows`, then each layer's patches from INDEX_AT
    pad_values: np.ndarray  # float32, for each layer's input
    n_parameters: int
    n_unit_rows: int  # rows of the activation buffer; a layer's outputs start at OUT_AT


def plain_rows(layers: np.ndarray) -> np.ndarray:
    """0, 1, 2, ...: the index of any matrix whose rows lie in order. They are cases, inputs, units or patch entries."""
    most_rows = max(LARGEST_BLOCK, layers[:, [N_IN, N_OUT, PATCH]].max())
    return np.arange(most_rows + 1, dtype=np.int32)


def check_kinds(tables: Tables) -> None:
    """Kernels raise no errors, so what they do not know is refused before they run."""
    for kind, activation in tables.layers[:, KIND : ACTIVATION + 1].tolist():
        if kind not in LAYER_KINDS:
            raise ValueError(f"There is no layer of kind {kind}")
        if activation not in range(len(ACTIVATIONS)):
            raise ValueError(f"There is no activation of kind {activation}")


def check_loss(kind: int) -> None:
    if kind not in LOSSES:
        raise ValueError(f"There is no loss of kind {kind}")
