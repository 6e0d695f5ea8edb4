"""What a cell keeps beside its predictions, for the figures that a study's `keep` asks for."""

import inspect
from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import ValidationError
from sklearn.base import BaseEstimator

from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.evaluation.encoding import Rows
from esl11bench.harness.evaluation.predicting import Model
from esl11bench.harness.evaluation.timing import Stopwatch
from esl11bench.harness.results.records import NetworkSummary, SamplerDiagnostics
from esl11bench.harness.stats.metrics import Predictions
from esl11bench.harness.study.building import last_step

_MOST_MISTAKES = 60
_MOST_FILTERS = 24
_MOST_WEIGHTS = 2000


class EpochWatch:
    """Records test accuracy after each epoch. It is only drawn: the fit never sees it."""

    def __init__(self, test: Rows) -> None:
        self._test = test
        self.accuracies: list[float] = []
        self.stopwatch = Stopwatch()

    def fit_options(self, model: Model) -> dict[str, object]:
        estimator = model.estimator
        takes_one = hasattr(type(estimator), "n_epochs_") and "callback" in inspect.signature(estimator.fit).parameters
        return {"callback": partial(self._record, model)} if takes_one and model.n_classes else {}

    def _record(self, model: Model, _: object) -> None:
        with self.stopwatch:
            predicted = model.predict(self._test.X, self._test.y).predicted
            self.accuracies.append(float(np.mean(predicted == self._test.y)))


def sampler_diagnostics(estimator: BaseEstimator) -> SamplerDiagnostics | None:
    try:
        return SamplerDiagnostics.model_validate(getattr(last_step(estimator), "diagnostics_", None))
    except ValidationError:  # it has none, or they are another library's
        return None


def describe_network(estimator: BaseEstimator) -> NetworkSummary | None:
    network = getattr(last_step(estimator), "network_", None)
    if network is None or not hasattr(network, "n_links"):
        return None
    return NetworkSummary(
        links=int(network.n_links),
        weights=int(network.n_weights),
        shapes=[[int(length) for length in shape] for shape in network.shapes],
        layers=[(type(layer).__name__, getattr(layer, "size", 0)) for layer in network.layers],
    )


def _weight_matrices(net: BaseEstimator) -> dict[str, np.ndarray]:
    """Each layer's weights under its biases, if the net is small enough to draw."""
    matrices = [np.vstack([biases, weights]) for weights, biases in zip(net.coefs_, net.intercepts_, strict=True)]
    if sum(matrix.size for matrix in matrices) > _MOST_WEIGHTS:
        return {}
    return {f"weights_{depth}": matrix for depth, matrix in enumerate(matrices)}


def _filters(net: BaseEstimator, image_shape: tuple[int, int]) -> dict[str, np.ndarray]:
    """Some of the first layer's units, each shaped like the pixels that it sees."""
    weights = net.coefs_[0]
    layer = net.network_.layers[0]
    shape = (layer.size, layer.size) if hasattr(layer, "size") else net.network_.input_shape[1:]
    if shape[1] == 1:  # the net takes the image as a flat row
        shape = image_shape
    if weights.shape[-2] != shape[0] * shape[1]:
        return {}
    filters = np.swapaxes(weights, -1, -2).reshape(-1, *shape)
    shown = np.unique(np.linspace(0, len(filters) - 1, _MOST_FILTERS).astype(int))
    return {"filters": filters[shown]}


def keep_extras(
    wanted: Sequence[str], model: Model, data: Dataset, test: np.ndarray, predictions: Predictions, all_columns: bool
) -> dict[str, np.ndarray]:
    estimator = last_step(model.estimator)
    is_net = hasattr(estimator, "network_") and hasattr(estimator, "coefs_")
    kept = {}
    if "mistakes" in wanted and data.image_shape:
        wrong = np.flatnonzero(predictions.predicted != predictions.truth)[:_MOST_MISTAKES]
        kept["mistakes"] = data.X[test[wrong]].reshape(-1, *data.image_shape)
    if "weights" in wanted and all_columns and is_net:
        kept |= _filters(estimator, data.image_shape) if data.image_shape else _weight_matrices(estimator)
    if "grid" in wanted and "grid" in data.truth and model.has_probabilities and all_columns:
        grid = data.truth["grid"]
        kept["grid"] = model.raw(grid.reshape(-1, 2))[:, 1].astype(np.float32).reshape(grid.shape[:2])
    if "ridges" in wanted and hasattr(estimator, "ridge_curves"):
        kept |= {"directions": estimator.directions_, "ridges": estimator.ridge_curves()}
    return kept
