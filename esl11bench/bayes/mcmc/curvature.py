"""A metric for Hamiltonian dynamics, from an estimate of the energy's curvature.

The estimate depends on the precisions and the inputs but never on the weights, so it may be made again
after every Gibbs update without breaking reversibility. It follows Neal, with a factor for each group
that warm-up measures, since saturated units and confident predictions make his bound far too cautious.
"""

import math

import numpy as np

from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.posterior import Model
from esl11bench.bayes.terms.base import biases_name, weights_name
from esl11bench.kernels.hmc.leapfrog import Metric, diagonal_metric
from esl11bench.kernels.hmc.metric import Geometry
from esl11bench.kernels.net.frame import aligned_zeros
from esl11bench.network import Dense
from esl11bench.network.layout import Layout
from esl11bench.network.network import count


class Curvature:
    """The parts of the estimate that stay fixed for a fit. They are only read, so threads may share them."""

    def __init__(self, model: Model, training: TrainingSet) -> None:
        self.geometry = _geometry(model, training)
        self._n_units = model.layout.spans[0].weight_shape[-1]

    def new_metric(self) -> Metric:
        size = len(self.geometry.input_squares)
        metric = diagonal_metric(aligned_zeros(size), aligned_zeros(size))
        n_rows = len(self.geometry.gram)
        if not n_rows:
            return metric
        changes = np.flatnonzero(np.diff(self.geometry.group_labels[: self._n_units])) + 1
        return metric._replace(
            whiteners=np.zeros((len(changes) + 1, n_rows, n_rows), np.float32),
            unit_bounds=np.array([0, *changes, self._n_units], np.int64),
            rows=np.arange(n_rows, dtype=np.int32),
            scratch=aligned_zeros(2 * n_rows * self._n_units + 1),
        )


def _geometry(model: Model, training: TrainingSet) -> Geometry:
    prior = model.prior
    hierarchy = prior.hierarchy()
    layout = model.layout
    case_weights = training.weights
    total_weight = float(case_weights.sum())
    input_squares, fan_outs = _for_unit_inputs(layout, total_weight)
    is_fixed = prior.is_fixed[prior.group_labels]
    mean_squares = np.empty(0)
    first = layout.spans[0]
    n_units = first.weight_shape[-1]
    if isinstance(layout.network.layers[0], Dense):
        squares = _column_squares(training, case_weights)
        input_squares[first.weights] = np.repeat(squares, n_units)
        if len(layout.spans) > 1:
            mean_squares = np.where(is_fixed[first.weights][::n_units], 0, squares / total_weight)
    if (levels := training.inputs.levels) is not None:
        counts = np.bincount(levels.ravel(), np.repeat(case_weights, levels.shape[1]), layout.n_levels)
        input_squares[layout.level_weights] = np.repeat(counts, n_units)
    return Geometry(
        input_squares=input_squares,
        group_labels=hierarchy.group_labels,
        precision_labels=hierarchy.precision_labels,
        fixed=np.flatnonzero(is_fixed),
        group_squares=np.bincount(prior.group_labels, input_squares) + 1e-30,
        feeds=np.array([group.feeds for group in prior.groups]),
        fan_outs=fan_outs,
        layer_weights=np.array([prior.index(weights_name(layer)) for layer in range(len(layout.spans))]),
        first_biases=prior.index(biases_name(0)),
        mean_squares=mean_squares,
        input_labels=prior.precision_labels[first.weights][n_units - 1 :: n_units].copy(),
        gram=_gram_matrix(training, case_weights) if model.is_whitened else np.empty((0, 0)),
    )


def _for_unit_inputs(layout: Layout, total_weight: float) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's input squares, were every input and hidden unit 1; and each layer's fan-out."""
    network = layout.network
    input_squares = np.empty(layout.size, np.float32)
    fan_outs = []
    spans = iter(layout.spans)
    for layer, below, above in zip(network.layers, network.shapes, network.shapes[1:], strict=False):
        counts = count(layer, below)
        if counts.weights:
            span = next(spans)
            n_units = math.prod(above)
            fan_outs.append((counts.links - n_units) / math.prod(below))
            input_squares[span.weights] = np.float32((counts.links - n_units) / counts.weights) * total_weight
            input_squares[span.biases] = np.float32(n_units / counts.biases) * total_weight
    return input_squares, np.array(fan_outs)


def _column_squares(training: TrainingSet, case_weights: np.ndarray) -> np.ndarray:
    X, offsets, _ = training.inputs
    if offsets is None:
        return np.einsum("ij,ij,i->j", X, X, case_weights, dtype=float)
    X = X.astype(float)
    squares = case_weights @ X.power(2) + offsets * (2 * (case_weights @ X) + offsets * case_weights.sum())
    return np.maximum(squares, 0)


def _gram_matrix(training: TrainingSet, case_weights: np.ndarray) -> np.ndarray:
    """Of the inputs and, last, the 1 that a bias multiplies."""
    rooted = np.column_stack([training.inputs.dense(), np.ones(training.n_cases)]) * np.sqrt(case_weights)[:, None]
    return rooted.T @ rooted
