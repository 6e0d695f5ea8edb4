"""What the sampled net takes as inputs, and the shape of that net."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from esl11bench.aliases import Matrix, Selection
from esl11bench.bayes.families.likelihood import Likelihood
from esl11bench.bayes.posterior import Model
from esl11bench.bayes.priors import NetPrior, has_relevances, with_relevances, without_relevances
from esl11bench.bayes.terms import rowspace
from esl11bench.bayes.terms.curves import Curve, find_curves
from esl11bench.bayes.terms.grouping import Columns, group_parameters
from esl11bench.bayes.terms.ridge import RidgeLogits, fit_ridge
from esl11bench.bayes.terms.rowspace import RowSpace
from esl11bench.bayes.terms.thresholds import Steps, find_steps
from esl11bench.columns.codes import Expansion
from esl11bench.network import Dense, Network
from esl11bench.network.layout import lay_out
from esl11bench.pickling import stored
from esl11bench.training.scaling import Inputs, Scaler

MOST_WHITENED_INPUTS = 1000
_FEW_INPUTS = 100
_MOST_DENSE_VALUES = 1 << 27
_SEARCHED_ROWS = 200, 20_000
_MOST_SEARCHED_VALUES = 1 << 22
_SEARCHED_VALUES_PER_SECOND = 50_000  # of a time limit; the search then takes about a tenth of it
_MANY_CASES = 10_000
_CASES_PER_CLASS = 100
_MOST_CLASSES = 40  # for which the net is widened


@stored("features")
@dataclass(frozen=True)
class Features:
    """Maps a table's codes to the inputs of the sampled net. With a row space it has no steps or curves."""

    expansion: Expansion
    scaler: Scaler
    steps: Steps | None = None
    row_space: RowSpace | None = None
    ridge: RidgeLogits | None = None  # of the row space's coordinates
    curves: list[Curve] = field(default_factory=list)

    @property
    def shaped_columns(self) -> np.ndarray:
        """For each step and then each bend, the scaled column from which it is made."""
        of_steps = self.steps.columns.tolist() if self.steps else []
        of_bends = [curve.column for curve in self.curves for _ in range(curve.n_bends)]
        return np.array(of_steps + of_bends, int)

    def scaled(self, codes: Matrix) -> Inputs:
        return self.scaler(self.expansion(codes))

    def from_scaled(self, scaled: Inputs) -> Inputs:
        if self.row_space:
            reduced = self.row_space(scaled)
            return Inputs(np.hstack([reduced.X, self.ridge(reduced.X)])) if self.ridge else reduced
        shapes = [shape for shape in (self.steps, *self.curves) if shape]
        if shapes:
            dense = scaled.dense().astype(np.float32, copy=False)
            return Inputs(np.hstack([dense, *(shape(dense) for shape in shapes)]))
        return scaled

    def __call__(self, codes: Matrix) -> Inputs:
        return self.from_scaled(self.scaled(codes))


class Labels(NamedTuple):
    values: np.ndarray  # class codes, or a standardised target
    weights: np.ndarray
    n_classes: int  # zero for a continuous target


def default_hidden_sizes(n_cases: int, n_outputs: int) -> tuple[int, int]:
    """Wider for many cases, and for as many classes as the cases can support. Multiples of four suit the kernels."""
    first, second = (32, 16) if n_cases >= _MANY_CASES else (20, 8)
    n_classes = min(n_outputs, n_cases // _CASES_PER_CLASS, _MOST_CLASSES)
    return max(first, 4 * round(2.5 * n_classes / 4)), max(second, 4 * round(1.25 * n_classes / 4))


class Design(NamedTuple):
    features: Features
    inputs: Inputs  # of the training cases
    columns: Columns
    prior: NetPrior
    is_whitened: bool = False


def _is_wide(n_cases: int, n_inputs: int) -> bool:
    """Whether there are too few cases to tell the relevance of each input."""
    return n_inputs > 2 * n_cases or n_inputs > max(n_cases / 2, _FEW_INPUTS)


def _in_row_space(plain: Design, labels: Labels, n_outputs: int) -> Design:
    n_cases, n_inputs = plain.inputs.X.shape
    prior = without_relevances(plain.prior)
    space = RowSpace(plain.inputs)
    features = replace(plain.features, row_space=space)
    reduced = space(plain.inputs).X
    columns = Columns(np.arange(space.n_columns), n_inputs)
    has_output_per_class = n_outputs == labels.n_classes or (n_outputs, labels.n_classes) == (1, 2)
    if prior.ridge and prior.direct and has_output_per_class and _is_wide(n_cases, n_inputs) and space.rank > 1:
        ridge, held_out = fit_ridge(reduced[:, : space.rank].astype(float), *labels, n_outputs)
        features = replace(features, ridge=ridge)
        reduced = np.hstack([reduced, held_out])
        columns = columns._replace(sources=np.arange(reduced.shape[1]), offsets=slice(space.n_columns, None))
    return Design(features, Inputs(reduced), columns, prior)


def _searched_rows(n_cases: int, n_inputs: int, time_limit: float) -> Selection:
    """Those in which steps and curves are looked for."""
    most_values = min(_MOST_SEARCHED_VALUES, time_limit * _SEARCHED_VALUES_PER_SECOND)
    n_rows = int(np.clip(most_values / n_inputs, *_SEARCHED_ROWS))
    return slice(None) if n_rows >= n_cases else np.random.default_rng(0).permutation(n_cases)[:n_rows]


def _with_steps_and_curves(plain: Design, labels: Labels, time_limit: float) -> Design:
    n_cases, n_inputs = plain.inputs.X.shape
    rows = _searched_rows(n_cases, n_inputs, time_limit)
    X = plain.inputs.take(rows).dense().astype(np.float32, copy=False)
    labels = labels._replace(values=labels.values[rows], weights=labels.weights[rows])
    steps = find_steps(X, *labels) if plain.prior.steps else None
    stepped = steps(X) if steps else X[:, :0]
    curves = find_curves(X, stepped, *labels) if plain.prior.curves else []
    features = replace(plain.features, steps=steps, curves=curves)
    sources = plain.columns.sources
    first_bend = len(sources) + stepped.shape[1]
    columns = plain.columns._replace(
        sources=np.append(sources, sources[features.shaped_columns]),
        steps=slice(len(sources), first_bend),
        bends=slice(first_bend, None),
    )
    return plain._replace(features=features, inputs=features.from_scaled(plain.inputs), columns=columns)


def design_inputs(
    features: Features,
    scaled: Inputs,
    labels: Labels,
    network: Network,
    prior: NetPrior,
    *,
    is_classic: bool,
    ard: bool,
    time_limit: float,
) -> Design:
    """Choose the sampled net's inputs, and what the prior can say of them. `network` takes the scaled columns."""
    n_cases, n_inputs = scaled.X.shape
    if not isinstance(network.layers[0], Dense):
        n_in_patch = lay_out(network).spans[0].fan_in
        columns = Columns(np.arange(n_in_patch), n_in_patch)
        return Design(features, scaled, columns, replace(without_relevances(prior), direct=None))

    prior = with_relevances(prior) if ard else prior
    plain = Design(features, scaled, Columns(features.expansion.relevance_labels, n_inputs), prior)
    is_isotropic = not (has_relevances(prior) or prior.steps or prior.curves)
    is_wide = _is_wide(n_cases, n_inputs)
    if not ard and (is_wide or is_isotropic or n_inputs > MOST_WHITENED_INPUTS):
        # The ridge needs the row space, even of rows so sparse that it costs more than they do.
        wants_ridge = is_wide and prior.ridge and labels.n_classes > 0
        if rowspace.is_worthwhile(scaled) or (wants_ridge and n_cases <= MOST_WHITENED_INPUTS):
            return _in_row_space(plain, labels, network.n_outputs)
    if is_classic or n_inputs > MOST_WHITENED_INPUTS or n_cases * n_inputs > _MOST_DENSE_VALUES:
        return plain
    return _with_steps_and_curves(plain._replace(is_whitened=True), labels, time_limit)


def design_model(design: Design, network: Network, likelihood: Likelihood) -> Model:
    """Fit the network's layers to the inputs and to the likelihood's outputs."""
    layers = list(network.layers)
    if likelihood.has_noise_output:
        layers[-1] = Dense(likelihood.n_outputs)
    input_shape = design.inputs.X.shape[1] if isinstance(layers[0], Dense) else network.input_shape
    n_direct = likelihood.n_outputs if design.prior.direct and len(layers) > 1 else 0
    layout = lay_out(Network(input_shape, layers), n_direct)
    prior = group_parameters(design.prior, layout, design.columns, varying_noise=likelihood.has_noise_output)
    return Model(layout, prior, likelihood, design.is_whitened)
