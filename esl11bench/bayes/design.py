"""Choosing the model for a table: the net's shape, its inputs and the terms of its prior."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from esl11bench.aliases import Matrix, Selection
from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.families.base import Family, NumericFamily
from esl11bench.bayes.families.categorical import Categorical
from esl11bench.bayes.features import Features
from esl11bench.bayes.posterior import Model
from esl11bench.bayes.priors import Defaults, NetPrior, has_relevances, with_relevances, without_relevances
from esl11bench.bayes.tails import find_tails, linear_tails
from esl11bench.bayes.terms import basis_terms, rowspace, table_terms
from esl11bench.bayes.terms.base import InputBlock, Labels, Term, Wiring
from esl11bench.bayes.terms.hierarchy import Prior
from esl11bench.bayes.terms.leaves import LeafTerm, find_leaves
from esl11bench.bayes.terms.levels import LevelTerm
from esl11bench.bayes.terms.ridge import RidgeTerm, fit_ridge
from esl11bench.bayes.terms.rowspace import RowSpace
from esl11bench.columns.codes import Expansion
from esl11bench.network import Dense, Network
from esl11bench.network.layout import lay_out
from esl11bench.training.scaling import Inputs, fit_scaler


class Sizes(NamedTuple):
    """The sizes of table at which the model changes."""

    cases_per_class: int = 100  # that a class needs, on average, for the net to be widened for it
    most_classes: int = 40  # for which the net is widened
    few_inputs: int = 100  # up to which two cases for each input are not needed to tell their relevance
    most_whitened: int = 1000  # inputs. Whitening costs their cube in every iteration
    most_dense_values: int = 1 << 27  # half a gigabyte of inputs
    most_searched_values: int = 1 << 20  # in which terms look for their columns: about a second's work,
    searched_rows: tuple[int, int] = 500, 20_000  # but within these numbers of rows
    most_regressed: int = 200  # inputs, for the least squares from which a regressor's warp and tails are first judged
    n_warp_rounds: int = 2  # of that. The start of each chain refines the warp further


SIZES = Sizes()


def default_hidden_sizes(n_cases: int, n_outputs: int, defaults: Defaults) -> tuple[int, int]:
    """Wider for many cases, and for as many classes as the cases can support. Multiples of four suit the kernels."""
    if not defaults.widens:
        return 20, 8
    first, second = (32, 16) if n_cases >= defaults.many_cases else (20, 8)
    n_classes = min(n_outputs, n_cases // SIZES.cases_per_class, SIZES.most_classes)
    return max(first, 4 * round(2.5 * n_classes / 4)), max(second, 4 * round(1.25 * n_classes / 4))


class Specification(NamedTuple):
    """What the user asked for."""

    network: Network  # which takes the expanded columns
    defaults: Defaults
    family_for: Callable[[Inputs], Family]  # of the scaled inputs
    scaling: str
    takes_roots: bool  # of skewed inputs
    ard: bool
    deadline: float  # what cannot be prepared by then is left out


class Design(NamedTuple):
    features: Features
    model: Model
    training: TrainingSet
    first_parameters: np.ndarray  # the family's own
    was_hurried: bool  # whether the time did not allow the leaves, or the row space and so any ridge


class _Inputs(NamedTuple):
    """The first layer's inputs, and the terms that take them."""

    features: Features
    values: Inputs
    prior: NetPrior
    of_table: InputBlock
    further_terms: tuple[tuple[Term, InputBlock], ...] = ()
    is_whitened: bool = False
    was_hurried: bool = False


def design_model(
    specification: Specification, expansion: Expansion, expanded: Matrix, levels: np.ndarray | None, y: np.ndarray,
    weights: np.ndarray,
) -> Design:  # fmt: skip
    features, scaled = _scaled(specification, expansion, expanded)
    family = specification.family_for(scaled)
    parameters = family.first_parameters()
    if isinstance(family, NumericFamily):
        if spared := _sparing_linear_tails(specification, features, expanded, family, TrainingSet(scaled, y, weights)):
            features, scaled = spared
        parameters, scores = _first_scores(family, TrainingSet(scaled, y, weights))
        labels = Labels(scores, weights, 0)
    else:
        assert isinstance(family, Categorical)
        labels = Labels(y, weights, family.n_classes)
    inputs = _choose_inputs(specification, features, scaled, labels)
    terms = [(term, inputs.of_table) for term in table_terms(inputs.prior)] + list(inputs.further_terms)
    sizes = expansion.lookup_sizes
    if inputs.prior.levels and len(sizes):
        categories = InputBlock(slice(None), np.repeat(np.arange(len(sizes)), sizes), len(sizes))
        terms.append((LevelTerm(inputs.prior.levels, inputs.prior.noise_direct), categories))

    layers = list(specification.network.layers)
    if family.has_noise_output:
        layers[-1] = Dense(family.n_outputs)
    input_shape = inputs.values.X.shape[1] if isinstance(layers[0], Dense) else specification.network.input_shape
    n_direct = family.n_outputs if inputs.prior.direct and len(layers) > 1 else 0
    model = assemble(Network(input_shape, layers), n_direct, terms, family, int(sizes.sum()))
    model = replace(model, is_whitened=inputs.is_whitened)
    training = TrainingSet(inputs.values._replace(levels=levels), y, weights)
    return Design(inputs.features, model, training, parameters, inputs.was_hurried)


def assemble(
    network: Network, n_direct: int, terms: list[tuple[Term, InputBlock]], family: Family, n_levels: int = 0
) -> Model:
    """The model of a net whose prior is those terms, each with its inputs."""
    layout = lay_out(network, n_direct, n_levels)
    wiring = Wiring.of(layout, has_noise_output=family.has_noise_output)
    return Model(layout, Prior([group for term, inputs in terms for group in term.groups(wiring, inputs)]), family)


def _scaled(
    specification: Specification, expansion: Expansion, expanded: Matrix, spared: np.ndarray | None = None
) -> tuple[Features, Inputs]:
    """Scale the columns, after compressing any long tails but those of the `spared` columns."""
    network = specification.network
    compression = None
    is_image = network.input_shape[1:] != (1, 1)
    if specification.defaults.compresses_tails and specification.scaling == "auto" and not is_image:
        compression = find_tails(expanded)
        if spared is not None:
            compression = compression.sparing(spared)
        expanded = compression(expanded)
    scaler = fit_scaler(expanded, network, specification.scaling, reshape=specification.takes_roots)
    is_used = compression and len(compression.columns)
    return Features(expansion, scaler, compression if is_used else None), scaler(expanded)


def _sparing_linear_tails(
    specification: Specification, features: Features, expanded: Matrix, family: NumericFamily, training: TrainingSet
) -> tuple[Features, Inputs] | None:
    """Scale the columns again, if the target is linear in some long tail: that line should go on."""
    if not features.compression or not _can_regress(training.inputs):
        return None
    columns = features.compression.columns
    _, whole = _scaled(specification, features.expansion, expanded, columns)
    _, scores = _first_scores(family, training._replace(inputs=whole))
    spared = linear_tails(training.inputs.dense(), whole.dense(), columns, scores)
    return _scaled(specification, features.expansion, expanded, spared) if len(spared) else None


def _can_regress(inputs: Inputs) -> bool:
    n_cases, n_inputs = inputs.X.shape
    return n_inputs <= min(SIZES.most_regressed, n_cases // 2)


def _first_scores(family: NumericFamily, training: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """A first guess at the family's parameters, from leave-one-out least squares, and the scores that it gives."""
    inputs, y, weights = training
    columns = inputs.dense() if _can_regress(inputs) else np.empty((len(y), 0))
    columns = columns - columns.mean(0, dtype=float)
    variances, axes = linalg.eigh(columns.T @ columns)
    is_kept = variances > 1e-9 * variances.max(initial=0)
    orthonormal = columns @ (axes[:, is_kept] / np.sqrt(variances[is_kept]))
    leverages = np.square(orthonormal).sum(1).clip(0, 0.9)
    rng = np.random.default_rng(0)
    parameters = family.first_parameters()
    scores = family.scores(y, parameters)
    for _ in range(SIZES.n_warp_rounds):
        centred = scores - scores.mean()
        held_out = (orthonormal @ (centred @ orthonormal) - leverages * centred) / (1 - leverages)
        slope = np.clip(held_out @ centred / (held_out @ held_out or 1), 0, 1)
        parameters, scores = family.refined(y, weights, parameters, scores.mean() + slope * held_out, rng)
    return parameters, scores


def _is_wide(n_cases: int, n_inputs: int) -> bool:
    """Whether there are too few cases to tell the relevance of each input."""
    return n_inputs > 2 * n_cases or n_inputs > max(n_cases / 2, SIZES.few_inputs)


def _is_isotropic(prior: NetPrior) -> bool:
    """Whether it treats every direction among the inputs alike."""
    return not (has_relevances(prior) or basis_terms(prior))


def _choose_inputs(specification: Specification, features: Features, scaled: Inputs, labels: Labels) -> _Inputs:
    network, prior, ard = specification.network, specification.defaults.prior, specification.ard
    n_cases, n_inputs = scaled.X.shape
    if not isinstance(network.layers[0], Dense):
        patch = InputBlock(slice(None), np.empty(0, int), lay_out(network).spans[0].fan_in)
        return _Inputs(features, scaled, replace(without_relevances(prior), direct=None), patch)

    of_table = InputBlock(slice(n_inputs), features.expansion.relevance_labels, n_inputs)
    plain = _Inputs(features, scaled, with_relevances(prior) if ard else prior, of_table)
    is_wide = _is_wide(n_cases, n_inputs)
    if not ard and (is_wide or _is_isotropic(prior) or n_inputs > SIZES.most_whitened):
        # The ridge needs the row space, even of rows so sparse that it costs more than they do.
        wants_ridge = is_wide and prior.ridge and labels.n_classes > 0
        if rowspace.is_worthwhile(scaled) or (wants_ridge and n_cases <= SIZES.most_whitened):
            seconds_left = specification.deadline - time.perf_counter()
            if math.isinf(seconds_left) or rowspace.expected_seconds(scaled) <= max(seconds_left, 0):
                return _in_row_space(plain, labels, network.n_outputs)
            return plain._replace(prior=without_relevances(prior), was_hurried=True)
    if _is_isotropic(prior) or n_inputs > SIZES.most_whitened or n_cases * n_inputs > SIZES.most_dense_values:
        return plain
    inputs = _with_bases(plain._replace(is_whitened=True), labels, specification.deadline)
    if prior.steps and prior.leaves and time.perf_counter() < specification.deadline:
        return _with_leaves(inputs, labels, LeafTerm(prior.leaves), specification.deadline)
    return inputs


def _in_row_space(plain: _Inputs, labels: Labels, n_outputs: int) -> _Inputs:
    n_cases, n_inputs = plain.values.X.shape
    prior = without_relevances(plain.prior)
    space = RowSpace(plain.values)
    features = replace(plain.features, row_space=space)
    reduced = space(plain.values).X
    of_table = InputBlock(slice(space.n_columns), np.arange(space.n_columns), n_inputs)
    has_output_per_class = n_outputs == labels.n_classes or (n_outputs, labels.n_classes) == (1, 2)
    if not (prior.ridge and prior.direct and has_output_per_class and _is_wide(n_cases, n_inputs) and space.rank > 1):
        return _Inputs(features, Inputs(reduced), prior, of_table)
    ridge, held_out = fit_ridge(reduced[:, : space.rank].astype(float), *labels, n_outputs)
    term = RidgeTerm(), InputBlock(slice(space.n_columns, None), np.arange(n_outputs), n_outputs)
    return _Inputs(replace(features, ridge=ridge), Inputs(np.hstack([reduced, held_out])), prior, of_table, (term,))


def _searched_rows(n_cases: int, n_inputs: int) -> Selection:
    n_rows = int(np.clip(SIZES.most_searched_values / n_inputs, *SIZES.searched_rows))
    return slice(None) if n_rows >= n_cases else np.random.default_rng(0).permutation(n_cases)[:n_rows]


def _with_bases(plain: _Inputs, labels: Labels, deadline: float) -> _Inputs:
    """Let each term that has columns of its own choose them, in some of the training rows."""
    rows = _searched_rows(*plain.values.X.shape)
    X = plain.values.take(rows).dense().astype(np.float32, copy=False)
    labels = labels._replace(values=labels.values[rows], weights=labels.weights[rows])
    earlier = X[:, :0]
    bases, terms = [], []
    for term in basis_terms(plain.prior):
        if time.perf_counter() > deadline:
            break
        basis = term.find_basis(X, earlier, labels, deadline)
        if n_columns := len(basis.sources):
            first = X.shape[1] + earlier.shape[1]
            relevance_labels = basis.relevance_labels
            bases.append(basis)
            terms.append(
                (term, InputBlock(slice(first, first + n_columns), relevance_labels, relevance_labels.max() + 1))
            )
            earlier = np.hstack([earlier, basis(X)])
    features = replace(plain.features, bases=bases)
    return plain._replace(features=features, values=features.from_scaled(plain.values), further_terms=tuple(terms))


def _with_leaves(inputs: _Inputs, labels: Labels, term: LeafTerm, deadline: float) -> _Inputs:
    """They come after the other terms, whose search they would mislead by explaining the targets in their place."""
    earlier = inputs.values.dense().astype(np.float32, copy=False)
    halfway = (time.perf_counter() + deadline) / 2  # the net needs the rest
    found = find_leaves(earlier[:, inputs.of_table.rows], labels, halfway)
    if found is None:
        return inputs._replace(was_hurried=time.perf_counter() > halfway)
    leaves, columns = found
    n_columns = columns.shape[1]
    block = InputBlock(slice(earlier.shape[1], None), np.arange(n_columns), n_columns)
    return inputs._replace(
        features=replace(inputs.features, leaves=leaves),
        values=Inputs(np.hstack([earlier, columns])),
        further_terms=(*inputs.further_terms, (term, block)),
    )
