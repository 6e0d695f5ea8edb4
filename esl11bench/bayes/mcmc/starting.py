"""Where a chain starts: after one or more runs of Adam."""

import math
import time
from typing import NamedTuple

import numpy as np

from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.families.base import NumericFamily
from esl11bench.bayes.mcmc.adam import Adam
from esl11bench.bayes.posterior import Model
from esl11bench.bayes.terms.hierarchy import Prior
from esl11bench.kernels.hmc.metric import FEEDS_NOISE
from esl11bench.kernels.net import tables
from esl11bench.network import Dense, Network
from esl11bench.network.layout import Layout, lay_out
from esl11bench.training.objective import Problem, linear_outputs, starting_point

# The penalty on each squared weight, beside the summed loss. A chain smooths a rough start sooner than the reverse.
_CLASSIFIERS_DECAY = 0.2


class RegressionStart(NamedTuple):
    first_decay: float = 1.0
    n_trials: int = 3  # descents with held-out cases, after each of which the weight decay may be lowered
    held_out_share: float = 0.15
    fewest_held_out: int = 8  # with fewer, their errors say too little
    decay_per_variance: float = 1.0  # about a typical weight's prior precision
    least_fall: float = 3.0  # the factor by which the decay must fall to be worth another descent
    tolerated_rise: float = 1.2  # in the held-out error, which is noisy. A descent that raises it more is undone
    cases_per_fine_descent: int = 250_000  # a descent with a lower decay has more to fit, so it sees at least so many
    least_slope: float = 0.8  # of held-out scores on their fitted values. Below it, the descent has fitted noise
    noise_weight: float = 0.01  # the size of the first weights into the noise, which descent does not fit


REGRESSION = RegressionStart()


class Start(NamedTuple):
    position: np.ndarray
    family_parameters: np.ndarray


def _problem(layout: Layout, training: TrainingSet, targets: np.ndarray, loss_kind: int) -> Problem:
    return Problem(layout, training.inputs, np.column_stack([targets, training.weights]).astype(np.float32), loss_kind)


def _held_out_slope(scores: np.ndarray, fitted: np.ndarray, weights: np.ndarray) -> float:
    """The factor by which fitted values should shrink. It is 1 unless they clearly should."""
    gaps = fitted - np.average(fitted, weights=weights)
    slope = weights @ (gaps * scores) / (weights @ gaps**2 or 1)
    return 1.0 if slope > REGRESSION.least_slope else max(float(slope), 0.01)


def _shrink_output(layout: Layout, position: np.ndarray, slope: float, mean: float) -> None:
    """Change the net's one output, in place, to  mean + slope * (output - mean)."""
    first, last = layout.spans[0], layout.spans[-1]
    position[first.weights.start : first.biases.stop].reshape(-1, first.weight_shape[-1])[:, : layout.n_direct] *= slope
    position[layout.level_weights].reshape(-1, first.weight_shape[-1])[:, : layout.n_direct] *= slope
    position[last.weights.start : last.biases.stop] *= slope
    position[last.biases] += (1 - slope) * mean


def _fit_scores(
    layout: Layout, family: NumericFamily, training: TrainingSet, parameters: np.ndarray, adam: Adam, n_epochs: int,
    deadline: float, *, is_large: bool,
) -> Start:  # fmt: skip
    """Least squares on the family's scores, with as much freedom as held-out cases favour.

    From a start that is too smooth, a chain takes its misfit for noise, and from one that is too rough it takes the
    noise for signal. It is very slow to give either up.
    """
    _, y, weights = training
    position = starting_point(layout, adam.rng)
    scores = family.scores(y, parameters, np.zeros(len(y)))
    decay = REGRESSION.first_decay
    slope = 1.0
    n_held_out = int(REGRESSION.held_out_share * len(y))
    if n_held_out >= REGRESSION.fewest_held_out:
        held_out, fitting = np.split(adam.rng.permutation(len(y)), [n_held_out])
        halfway = (time.perf_counter() + deadline) / 2
        n_epochs //= 2
        next_decay, least_error = decay, math.inf
        for _ in range(REGRESSION.n_trials):
            problem = _problem(layout, training.take(fitting), scores[fitting], tables.SQUARED)
            trial = adam.descend(
                problem, position, next_decay, n_epochs, halfway, whitens=is_large or next_decay < decay
            )
            fitted = linear_outputs(layout, [trial], training.inputs)[0, :, 0].astype(float)
            error = np.average((fitted - scores)[held_out] ** 2, weights=weights[held_out])
            if error > REGRESSION.tolerated_rise * least_error:
                break
            position, decay = trial, next_decay
            slope = _held_out_slope(scores[held_out], fitted[held_out], weights[held_out])
            fitted = scores.mean() + slope * (fitted - scores.mean())
            parameters, scores = family.refined(y, weights, parameters, fitted, adam.rng)
            least_error = error
            # Where targets only bound their scores, those follow the fit, and its error understates the noise.
            noise_variance = 1 / family.likelihood(y, weights).loss(parameters).curvature
            next_decay = REGRESSION.decay_per_variance * max(error, noise_variance)
            if next_decay > decay / REGRESSION.least_fall or adam.was_hurried:
                break
            n_epochs = max(n_epochs, REGRESSION.cases_per_fine_descent // max(len(y), 256))
    problem = _problem(layout, training, scores, tables.SQUARED)
    whitens = is_large or decay < REGRESSION.first_decay
    position = adam.descend(problem, position, decay, n_epochs, deadline, whitens=whitens)
    _shrink_output(layout, position, slope, scores.mean())
    return Start(position, parameters)


def _near_offsets(prior: Prior, rng: np.random.Generator) -> np.ndarray:
    """Fixed offsets are a good fit already, which descent would spoil."""
    position = rng.normal(0, np.sqrt(prior.widths_squared[prior.group_labels]))
    for group in prior.groups:
        if group.fixed is not None:
            position[group.parameters] = group.fixed
    return position


def find_start(
    model: Model, training: TrainingSet, parameters: np.ndarray, adam: Adam, n_epochs: int, deadline: float
) -> Start:
    """`parameters` are a first guess at the family's own."""
    rng = adam.rng
    is_large = model.takes_minibatches
    layout, prior, family = model.layout, model.prior, model.family
    if prior.is_fixed.any():
        return Start(_near_offsets(prior, rng), parameters)
    if not isinstance(family, NumericFamily):
        targets = family.likelihood(training.y, training.weights).loss(parameters).targets
        problem = _problem(layout, training, targets, family.loss_kind)
        position = starting_point(layout, rng)
        position = adam.descend(problem, position, _CLASSIFIERS_DECAY, n_epochs, deadline, whitens=is_large)
        return Start(position, parameters)

    network = layout.network
    if family.has_noise_output:
        layout = lay_out(
            Network(network.input_shape, [*network.layers[:-1], Dense(1)]), min(layout.n_direct, 1), layout.n_levels
        )
    of_centre = _fit_scores(layout, family, training, parameters, adam, n_epochs, deadline, is_large=is_large)
    feeds_noise = np.array([group.feeds == FEEDS_NOISE for group in prior.groups])[prior.group_labels]
    position = rng.normal(0, REGRESSION.noise_weight, len(feeds_noise))
    position[~feeds_noise] = of_centre.position
    return of_centre._replace(position=position)
