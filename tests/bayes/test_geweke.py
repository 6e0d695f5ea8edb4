"""Geweke's test: alternate the whole sampler with fresh targets, and only a correct one stays at the prior.

The exact draws are written from the model's definition in docs/sampler.md, apart from the sampler's code.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from esl11bench.bayes.families.likelihood import Categorical, Gaussian, Student
from esl11bench.bayes.mcmc import curvature, moves
from esl11bench.bayes.mcmc.state import Noise, State, Tuning
from esl11bench.bayes.posterior import Model, Posterior
from esl11bench.bayes.priors import GroupPrior, NetPrior, without_relevances
from esl11bench.bayes.terms.grouping import Columns, group_parameters
from esl11bench.kernels.hmc.leapfrog import new_particle
from esl11bench.network import Dense, Network
from esl11bench.network.layout import lay_out
from esl11bench.training.objective import Objective, Problem, with_unit_weights
from esl11bench.training.scaling import Inputs

# Narrow enough for a short chain to cross, and with no two settings alike, so that a mix-up shows.
FULL = NetPrior(
    inputs=GroupPrior(1.5, 5, 4),
    hidden=GroupPrior(1.2, 8),
    outputs=GroupPrior(0.9, 6, largest_scale=0.91),
    biases=GroupPrior(0.6, 4.5),
    direct=GroupPrior(0.7, 5.5, 6),
    steps=GroupPrior(0.5, 6.5, 5),
    curves=GroupPrior(0.8, 7.5, 4.5, largest_scale=1.0),
    noise=GroupPrior(0.8, 7),
    noise_variation=GroupPrior(0.3, 9),
    noise_direct=GroupPrior(0.35, 8.5, 7),
)
PLAIN = replace(without_relevances(FULL), direct=None)
LEAST_VARIANCE = 0.1
# Each has a prior, what its last input is, a likelihood, and whether the metric whitens.
MODELS = {
    "classic": (PLAIN, None, Categorical(2, 1), False),
    "classic with ARD": (replace(FULL, direct=None), None, Gaussian(FULL.noise), False),
    "steps and direct links": (FULL, "steps", Categorical(2, 1), True),
    "offsets and Student noise": (
        without_relevances(FULL),
        "offsets",
        Student(FULL.noise, True, False, LEAST_VARIANCE),
        False,
    ),
    "a curve and varying noise": (FULL, "bends", Student(FULL.noise, True, True, LEAST_VARIANCE), True),
}
N_CASES = 5


class Definition:
    """Four inputs, of which the second and third are levels of one category, and two layers of two units."""

    def __init__(self, name):
        self.prior, self.last_input, self.likelihood, self.is_whitened = MODELS[name]
        self.n_outputs = self.likelihood.n_outputs
        self.n_direct = self.n_outputs if self.prior.direct else 0

    def draw(self, rng):
        """The weights, the groups' precisions by name, their inputs' precisions by name, and the noise."""
        prior, n_direct, is_varying = self.prior, self.n_direct, self.n_outputs == 2
        groups, inputs = {}, {}

        def gamma(shape, mean):
            return rng.gamma(shape / 2, 2 * mean / shape)

        def group(name, part, fan_in=1):
            groups[name] = gamma(part.shape, fan_in / part.scale**2)
            is_beyond = part.largest_scale and groups[name] < fan_in / part.largest_scale**2
            return group(name, part, fan_in) if is_beyond else groups[name]

        def split(name, part, fan_in, sources):
            precision = group(name, part, fan_in)
            if not part.input_shape:
                return np.full(len(sources), precision)
            inputs[name] = gamma(part.input_shape, np.full(max(sources) + 1, precision))
            return inputs[name][sources]

        def from_inputs(name, part):
            if not self.last_input:
                return split(name, part, 4, [0, 1, 1, 2])
            shapes = {"steps": (f"{name} of steps", prior.steps), "bends": (f"{name} of curves", prior.curves)}
            last = split(*shapes[self.last_input], 1, [0]) if self.last_input in shapes else np.inf
            return np.r_[split(name, part, 4, [0, 1, 1]), last]

        first, last = np.empty((5, n_direct + 2)), np.empty((3, self.n_outputs))
        first[:4, n_direct:] = from_inputs("weights 1", prior.inputs)[:, None]
        first[4, n_direct:] = group("biases 1", prior.biases)
        second = np.repeat([group("weights 2", prior.hidden, 2), group("biases 2", prior.biases)], [4, 2])
        last[:2, 0] = group("weights 3", prior.outputs, 2)
        last[2, 0] = group("biases 3", prior.biases)
        if n_direct:
            first[:, 0] = np.r_[from_inputs("direct", prior.direct), groups["biases 3"]]
        if is_varying:
            first[:, 1] = split("noise direct", prior.noise_direct, 4, np.arange(5))
            last[:, 1] = group("noise weights", prior.noise_variation, 2)
        each = np.r_[first.ravel(), second, last.ravel()]
        noise = Noise()
        if not isinstance(self.likelihood, Categorical):
            noise = Noise(gamma(prior.noise.shape, prior.noise.scale**-2))
        if isinstance(self.likelihood, Student):
            noise = noise._replace(freedom=math.exp(rng.uniform(math.log(4), math.log(64))))
        weights = rng.normal(size=len(each)) / np.sqrt(each)
        if self.last_input == "offsets":
            weights[3 * first.shape[1]], groups["offsets"] = 1, 1
        return weights, groups, inputs, noise

    def targets(self, outputs, noise, rng):
        if isinstance(self.likelihood, Categorical):
            return rng.random(outputs.shape) < expit(outputs)
        if isinstance(self.likelihood, Gaussian):
            return outputs + rng.normal(size=outputs.shape) / math.sqrt(noise.precision)
        factors = np.exp(2 * outputs[:, 1:]) if self.n_outputs == 2 else 1
        return outputs + np.sqrt(factors / noise.precision + LEAST_VARIANCE) * rng.standard_t(
            noise.freedom, (N_CASES, 1)
        )


@cache
def set_up(name, n_exact):
    definition, rng = Definition(name), np.random.default_rng(0)
    layout = lay_out(Network(4, [Dense(2), Dense(2), Dense(definition.n_outputs)]), definition.n_direct)
    columns = Columns(np.array([0, 1, 1, 2]), 4)
    if definition.last_input:
        columns = columns._replace(**{definition.last_input: slice(3, 4)})
    prior = group_parameters(definition.prior, layout, columns, varying_noise=definition.n_outputs == 2)
    model = Model(layout, prior, definition.likelihood, definition.is_whitened)
    X = (rng.normal(size=(N_CASES, 4)) + rng.normal(size=(N_CASES, 1))).astype(np.float32) / 2
    no_targets = with_unit_weights(np.zeros((N_CASES, definition.n_outputs)))
    problem = Problem(layout, Inputs(X), no_targets, definition.likelihood.loss_kind)
    forward = Objective(problem)

    def exact_state():
        weights, groups, inputs, noise = definition.draw(rng)
        assert set(groups) == set(prior.names)
        of_groups, of_inputs = [groups[name] for name in prior.names], [inputs.get(name, []) for name in prior.names]
        particle = new_particle(layout.size)
        particle.position[:] = weights
        return State(particle, 0.0, np.concatenate([of_groups, *of_inputs]), noise)

    def features(state):
        weights = state.particle.position
        precisions = np.where(prior.is_fixed[prior.owners], 1, state.precisions)
        logs = np.log(np.append(precisions, [state.noise.precision, min(state.noise.freedom, 1e3)]))
        standardised = np.bincount(prior.group_labels, weights**2 * precisions[prior.precision_labels])
        output = np.tanh(forward.outputs(weights)[0])
        return np.concatenate([logs, logs**2, np.tanh(weights) ** 2, standardised, output, output**2])

    exact = np.array([features(exact_state()) for _ in range(n_exact)])
    return definition, model, problem, forward, features, exact, exact_state()


def largest_z_score(name, n_iterations, plant=lambda right, state: right):
    definition, model, problem, forward, features, exact, start = set_up(name, n_iterations)
    rng, stiffness = np.random.default_rng(2), curvature.Curvature(model, problem)
    state = replace(start, particle=new_particle(model.layout.size), precisions=start.precisions.copy())
    state.particle.position[:] = start.particle.position
    tuning = Tuning(0.6, 8, np.ones(model.prior.n_groups), np.full(len(moves.rescale_directions(model.prior)), 0.4))
    chain = []
    for _ in range(n_iterations):
        targets = definition.targets(forward.outputs(state.particle.position), state.noise, rng)
        transition = moves.Transition(Posterior(model, replace(problem, targets=with_unit_weights(targets))), stiffness)
        transition.posterior.evaluate(state)
        transition.moves = plant(transition.moves, state)
        transition.run(state, tuning, rng, range(1), moves.new_trace(1), lambda _: None)
        chain.append(features(state))
    varies = np.ptp(exact, axis=0) > 0
    batches = np.reshape(chain, (40, -1, exact.shape[1])).mean(1)[:, varies]
    variances = batches.var(0, ddof=1) / 40 + exact[:, varies].var(0) / n_iterations
    return np.abs((batches.mean(0) - exact[:, varies].mean(0)) / np.sqrt(variances)).max()


@pytest.fixture(autouse=True)
def rescale_every_layer(monkeypatch):
    monkeypatch.setattr(moves, "_GIBBS_SUFFICES", 0)


@pytest.mark.parametrize("n_iterations", [2400, pytest.param(40_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", MODELS)
def test_the_sampler_keeps_the_joint_distribution(name, n_iterations):
    assert largest_z_score(name, n_iterations) < 4.5


def with_prior_in_rescaling(right, **changes):
    return right._replace(rescaling=right.rescaling._replace(prior=right.hierarchy._replace(**changes)))


def with_prior_in_gibbs(right, **changes):
    return right._replace(hierarchy=right.hierarchy._replace(**changes))


def miscount_in_gibbs(right, state):
    return with_prior_in_gibbs(right, counts=right.hierarchy.counts + 1)


def slight_the_hyperprior_in_rescaling(right, state):
    return with_prior_in_rescaling(right, shapes=right.hierarchy.shapes / 4)


def ignore_the_bounds_in_rescaling(right, state):
    return with_prior_in_rescaling(right, least_precisions=0 * right.hierarchy.widths_squared)


def give_a_curve_the_steps_prior(right, state):
    widths_squared = right.hierarchy.widths_squared
    is_curve = np.isclose(widths_squared, FULL.curves.scale**2)
    return with_prior_in_gibbs(right, widths_squared=np.where(is_curve, FULL.steps.scale**2, widths_squared))


def misstate_a_split_groups_shape(right, state):
    shapes = right.hierarchy.shapes.copy()
    widths_squared = right.hierarchy.widths_squared.copy()
    split = np.flatnonzero(np.diff(right.hierarchy.input_bounds))
    widths_squared[split] *= shapes[split] / (shapes[split] + 2)
    shapes[split] += 2
    return with_prior_in_gibbs(right, shapes=shapes, widths_squared=widths_squared)


def let_the_mixers_depend_on_the_weights(right, state):
    gram = right.geometry.gram.copy()
    gram[0, 0] *= 30_000 if state.particle.position[0] ** 2 < 0.02 else 1
    return right._replace(geometry=right.geometry._replace(gram=gram))


def misstate_students_constant(right, state):
    errors = right.observed.errors._replace(total_weight=6.0 * N_CASES)
    return right._replace(observed=right.observed._replace(errors=errors))


def measure_errors_from_other_cases_targets(right, state):
    return right._replace(observed=right.observed._replace(targets=right.observed.targets[::-1].copy()))


@pytest.mark.parametrize(
    ("plant", "name"),
    [
        (miscount_in_gibbs, "classic"),
        (slight_the_hyperprior_in_rescaling, "classic"),
        (misstate_a_split_groups_shape, "steps and direct links"),
        (let_the_mixers_depend_on_the_weights, "steps and direct links"),
        (misstate_students_constant, "offsets and Student noise"),
        (measure_errors_from_other_cases_targets, "a curve and varying noise"),
        (ignore_the_bounds_in_rescaling, "classic"),
        (give_a_curve_the_steps_prior, "a curve and varying noise"),
    ],
)
def test_a_planted_fault_fails_it(plant, name):
    assert largest_z_score(name, 2400, plant) > 5.5
