"""Geweke's test: alternate the whole sampler with fresh targets, and only a correct one stays at the prior.

The exact draws are written from the model's definition in docs/sampler.md, apart from the sampler's code.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.design import assemble
from esl11bench.bayes.families.categorical import Categorical
from esl11bench.bayes.families.poisson import Poisson
from esl11bench.bayes.families.student import Student
from esl11bench.bayes.families.ties import Ties
from esl11bench.bayes.families.warp import Warp
from esl11bench.bayes.mcmc import curvature, moves
from esl11bench.bayes.mcmc.state import State, Tuning
from esl11bench.bayes.posterior import Posterior, training_batch
from esl11bench.bayes.priors import GroupPrior, NetPrior, without_relevances
from esl11bench.bayes.terms import table_terms
from esl11bench.bayes.terms.base import InputBlock
from esl11bench.bayes.terms.curves import CurveTerm
from esl11bench.bayes.terms.ridge import RidgeTerm
from esl11bench.bayes.terms.thresholds import ThresholdTerm
from esl11bench.kernels.hmc.leapfrog import new_particle
from esl11bench.network import Dense, Network
from esl11bench.training.objective import Objective, Problem, with_unit_weights
from esl11bench.training.scaling import Inputs
from tests.bayes.test_families import FAMILY, Twin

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
GAUSSIAN = Student(FULL.noise, Warp.straight(1.0, 2.0), Ties.none(), False, False, 0.0)
STUDENT = replace(GAUSSIAN, is_heavy_tailed=True, least_variance=0.1)
OWN_TERMS = {"thresholds": ThresholdTerm(FULL.steps), "curves": CurveTerm(FULL.curves), "offsets": RidgeTerm()}
# Each has a prior, what its last input is, a family, and whether the metric whitens.
MODELS = {
    "classic": (PLAIN, None, Categorical(2, 1), False),
    "classic with ARD": (replace(FULL, direct=None), None, GAUSSIAN, False),
    "thresholds and direct links": (FULL, "thresholds", Categorical(2, 1), True),
    "offsets and Student noise": (without_relevances(FULL), "offsets", STUDENT, False),
    "a curve and varying noise": (FULL, "curves", replace(STUDENT, is_varying=True, linear_from=0.1), True),
    "a warp, ties and bounds": (PLAIN, None, FAMILY, False),
    "Poisson": (PLAIN, None, Poisson(1.5), False),
}
N_CASES = 5


class Definition:
    """Four inputs, of which the second and third are levels of one category, and two layers of two units."""

    def __init__(self, name):
        self.prior, self.last_input, self.family, self.is_whitened = MODELS[name]
        self.n_outputs = self.family.n_outputs
        self.n_direct = self.n_outputs if self.prior.direct else 0

    def draw(self, rng):
        """The weights, the groups' precisions by name, their inputs' precisions by name, and the family's own."""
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
            shapes = {"thresholds": prior.steps, "curves": prior.curves}
            own = self.last_input
            last = split(f"{name} of {own}", shapes[own], 1, [0]) if own in shapes else np.inf
            return np.r_[split(name, part, 4, [0, 1, 1]), last]

        first, last = np.empty((5, n_direct + 2)), np.empty((3, self.n_outputs))
        first[:4, n_direct:] = from_inputs("weights 1", prior.inputs)[:, None]
        first[4, n_direct:] = group("biases 1", prior.biases)
        second = np.repeat([group("weights 2", prior.hidden, 2), group("biases 2", prior.biases)], [4, 2])
        last[:2, 0] = group("weights 3", prior.outputs, 2)
        last[2, 0] = group("biases 3", prior.biases)
        if n_direct:
            first[:, 0] = np.r_[from_inputs("direct", prior.direct), groups["biases 3"]]
        if is_varying and n_direct:
            first[:, 1] = split("noise direct", prior.noise_direct, 4, np.arange(5))
        if is_varying:
            last[:, 1] = group("noise weights", prior.noise_variation, 2)
        each = np.r_[first.ravel(), second, last.ravel()]
        own = []
        if isinstance(family := self.family, Student):
            freedom = math.exp(rng.uniform(math.log(4), math.log(64))) if family.is_heavy_tailed else math.inf
            own = [gamma(family.prior.shape, family.prior.scale**-2), freedom, math.inf if family.skew_prior else 0]
            while abs(own[2]) > 0.8:
                own[2] = family.skew_prior.scale * rng.standard_t(family.skew_prior.shape)
            own += [
                scale * family.warp_prior.scale * rng.standard_t(family.warp_prior.shape)
                for scale in family.warp.scales
            ]
        weights = rng.normal(size=len(each)) / np.sqrt(each)
        if self.last_input == "offsets":
            weights[3 * first.shape[1]], groups["offsets"] = 1, 1
        return weights, groups, inputs, np.array(own)

    def targets(self, outputs, parameters, rng):
        if isinstance(self.family, Categorical):
            return (rng.random(N_CASES) < expit(outputs[:, 0])).astype(int)
        if isinstance(self.family, Poisson):
            return rng.poisson(self.family.typical_rate * np.exp(outputs[:, 0].astype(float))).astype(float)
        twin = Twin(self.family, outputs.astype(float), parameters)
        freedom = parameters[1]
        noise = rng.normal(size=N_CASES) if math.isinf(freedom) else rng.standard_t(freedom, N_CASES)
        sides = np.where(rng.random(N_CASES) < (1 + twin.skew) / 2, 1 + twin.skew, twin.skew - 1)
        return twin.recorded(twin.modes + twin.scales * sides * np.abs(noise))


@cache
def set_up(name, n_exact):
    definition, rng = Definition(name), np.random.default_rng(0)
    n_plain = 3 if definition.last_input else 4
    of_table = InputBlock(slice(n_plain), np.array([0, 1, 1, 2])[:n_plain], 4)
    terms = [(term, of_table) for term in table_terms(definition.prior)]
    if definition.last_input:
        terms.append((OWN_TERMS[definition.last_input], InputBlock(slice(3, 4), np.array([0]), 1)))
    network = Network(4, [Dense(2), Dense(2), Dense(definition.n_outputs)])
    model = replace(
        assemble(network, definition.n_direct, terms, definition.family), is_whitened=definition.is_whitened
    )
    layout, prior = model.layout, model.prior
    X = Inputs((rng.normal(size=(N_CASES, 4)) + rng.normal(size=(N_CASES, 1))).astype(np.float32) / 2)
    forward = Objective(Problem(layout, X, with_unit_weights(np.zeros((N_CASES, definition.n_outputs))), 0))
    training = TrainingSet(X, np.zeros(N_CASES), np.ones(N_CASES))

    def exact_state():
        weights, groups, inputs, own = definition.draw(rng)
        assert set(groups) == set(prior.names)
        of_groups, of_inputs = [groups[name] for name in prior.names], [inputs.get(name, []) for name in prior.names]
        particle = new_particle(layout.size)
        particle.position[:] = weights
        return State(particle, 0.0, np.concatenate([of_groups, *of_inputs]), own)

    def features(state):
        weights = state.particle.position
        precisions = np.where(prior.is_fixed[prior.owners], 1, state.precisions)
        logs = np.r_[
            np.log(np.append(precisions, state.family_parameters[:2].clip(0, 1e3))), state.family_parameters[2:]
        ]
        standardised = np.bincount(prior.group_labels, weights**2 * precisions[prior.precision_labels])
        output = np.tanh(forward.outputs(weights)[0])
        return np.concatenate([logs, logs**2, np.tanh(weights) ** 2, standardised, output, output**2])

    exact = np.array([features(exact_state()) for _ in range(n_exact)])
    return definition, model, training, forward, features, exact, exact_state()


def largest_z_score(name, n_iterations, plant=lambda right, state: right, plant_in_likelihood=lambda right: None):
    definition, model, training, forward, features, exact, start = set_up(name, n_iterations)
    rng, stiffness = np.random.default_rng(2), curvature.Curvature(model, training)
    state = replace(start, particle=new_particle(model.layout.size), precisions=start.precisions.copy())
    state.particle.position[:] = start.particle.position
    tuning = Tuning(0.6, 8, np.ones(model.prior.n_groups), np.full(len(moves.rescale_directions(model.prior)), 0.4))
    chain = []
    for _ in range(n_iterations):
        y = definition.targets(forward.outputs(state.particle.position), state.family_parameters, rng)
        training = training._replace(y=y)
        transition = moves.Transition(Posterior(model, training, training_batch(model, training)), stiffness)
        transition.moves = plant(transition.moves, state)
        plant_in_likelihood(transition.posterior.likelihood)
        transition.posterior.evaluate(state)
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


def give_a_curve_the_thresholds_prior(right, state):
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


def let_the_whiteners_depend_on_the_weights(right, state):
    gram = right.geometry.gram.copy()
    gram[0, 0] *= 30_000 if state.particle.position[0] ** 2 < 0.02 else 1
    return right._replace(geometry=right.geometry._replace(gram=gram))


@pytest.mark.parametrize(
    ("plant", "name"),
    [
        (miscount_in_gibbs, "classic"),
        (slight_the_hyperprior_in_rescaling, "classic"),
        (misstate_a_split_groups_shape, "thresholds and direct links"),
        (let_the_whiteners_depend_on_the_weights, "thresholds and direct links"),
        (ignore_the_bounds_in_rescaling, "classic"),
        (give_a_curve_the_thresholds_prior, "a curve and varying noise"),
    ],
)
def test_a_planted_fault_fails_it(plant, name):
    assert largest_z_score(name, 2400, plant) > 5.5


def misstate_the_range_of_freedoms(likelihood):
    likelihood.prior = likelihood.prior._replace(least_freedom=2.0)


def measure_errors_from_other_cases_targets(likelihood):
    likelihood.observed.fractions[:] = likelihood.observed.fractions[:, ::-1]


def invert_the_jacobian(likelihood):
    likelihood.knots.exact_weights[:] *= -1


def widen_the_warps_prior(likelihood):
    likelihood.prior.scales[1:] *= 1.5


def widen_the_skews_prior(likelihood):
    likelihood.prior.scales[0] *= 2


def take_a_bound_for_an_exact_value(likelihood):
    segments, fractions, *_ = likelihood.observed
    is_censored = np.isinf(fractions[1])
    for places in segments, fractions:
        places[1, is_censored] = places[0, is_censored]


def misstate_the_rate(likelihood):
    likelihood._loss = likelihood._loss._replace(constants=(2.0,))


@pytest.mark.parametrize(
    ("plant", "name"),
    [
        (misstate_the_range_of_freedoms, "offsets and Student noise"),
        (measure_errors_from_other_cases_targets, "a curve and varying noise"),
        (invert_the_jacobian, "a warp, ties and bounds"),
        (widen_the_warps_prior, "a warp, ties and bounds"),
        (widen_the_skews_prior, "a warp, ties and bounds"),
        (take_a_bound_for_an_exact_value, "a warp, ties and bounds"),
        (misstate_the_rate, "Poisson"),
    ],
)
def test_a_fault_planted_in_a_family_fails_it(plant, name):
    assert largest_z_score(name, 2400, plant_in_likelihood=plant) > 5.5
