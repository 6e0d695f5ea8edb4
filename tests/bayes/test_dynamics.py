"""The leapfrog integrator is reversible and of second order, with a diagonal metric and with a whitening one."""

from dataclasses import replace

import numpy as np
import pytest

from esl11bench.bayes.cases import TrainingSet
from esl11bench.bayes.design import assemble
from esl11bench.bayes.families.categorical import Categorical
from esl11bench.bayes.mcmc.curvature import Curvature
from esl11bench.bayes.mcmc.state import State
from esl11bench.bayes.priors import NetPrior
from esl11bench.bayes.terms import table_terms
from esl11bench.bayes.terms.base import InputBlock
from esl11bench.kernels.hmc.leapfrog import distance_growth, leapfrog, new_particle, prior_and_kinetic_energy
from esl11bench.kernels.hmc.metric import fill_metric
from esl11bench.kernels.net import tables
from esl11bench.network import Dense, Network
from esl11bench.training.objective import Objective, Problem, with_unit_weights
from esl11bench.training.scaling import Inputs

METRICS = pytest.mark.parametrize("is_whitened", [False, True])


class Dynamics:
    def __init__(self, is_whitened):
        rng = np.random.default_rng(0)
        self.X = (rng.normal(size=(40, 3)) + rng.normal(size=(40, 1))).astype(np.float32)
        terms = [(term, InputBlock(slice(3), np.arange(3), 3)) for term in table_terms(NetPrior())]
        model = assemble(Network(3, [Dense(10), Dense(2), Dense(1)]), 1, terms, Categorical(2, 1))
        layout, prior = model.layout, model.prior
        problem = Problem(layout, Inputs(self.X), with_unit_weights(self.X[:, :1] > 0), tables.BERNOULLI)
        self.objective = Objective(problem)
        self.curvature = Curvature(
            replace(model, is_whitened=is_whitened), TrainingSet(problem.inputs, self.X[:, 0] > 0, np.ones(40))
        )
        self.metric = self.curvature.new_metric()
        self.particle = new_particle(layout.size)
        self.particle.position[:], self.particle.momentum[:] = rng.normal(size=(2, layout.size))
        self.state = State(self.particle, 0.0, rng.uniform(0.5, 2, len(prior.owners)), np.empty(0))
        self.factors = np.ones(prior.n_groups)

    def energy(self):
        loss = self.objective(self.particle.position, self.particle.gradient)
        return loss + prior_and_kinetic_energy(self.particle, self.metric.precisions)

    def move(self, step, n_steps):
        fill_metric(self.metric, self.curvature.geometry, self.state.precisions, 0.25, self.factors, step)
        before = self.energy()
        leapfrog(self.particle, self.metric, n_steps, *self.objective.arguments)
        return self.energy() - before


@METRICS
def test_a_trajectory_retraces_itself(is_whitened):
    dynamics = Dynamics(is_whitened)
    position, momentum = dynamics.particle.position.copy(), dynamics.particle.momentum.copy()
    dynamics.move(0.06, 30)
    assert np.abs(dynamics.particle.position - position).max() > 0.5
    dynamics.particle.momentum[:] *= -1
    dynamics.move(0.06, 30)
    np.testing.assert_allclose(dynamics.particle.position, position, atol=2e-4)
    np.testing.assert_allclose(dynamics.particle.momentum, -momentum, atol=5e-4)


@METRICS
def test_energy_error_falls_with_the_square_of_the_step(is_whitened):
    errors = np.array([Dynamics(is_whitened).move(0.6 / n_steps, n_steps) for n_steps in (5, 10, 20)])
    np.testing.assert_allclose(errors[:-1] / errors[1:], 4, rtol=0.1)


def test_the_direct_links_whitener_whitens_their_curvature():
    dynamics = Dynamics(is_whitened=True)
    dynamics.move(0.1, 0)
    metric = dynamics.metric
    design = np.c_[dynamics.X, np.ones(40)]
    hessian = design.T @ design / 4 + np.diag(metric.precisions[:44:11])
    whitener = metric.whiteners[0]
    np.testing.assert_allclose(whitener.T @ hessian @ whitener, np.eye(4), atol=1e-5)


@METRICS
def test_on_a_straight_line_the_squared_distance_grows_as_the_time_squared(is_whitened):
    dynamics = Dynamics(is_whitened)
    start = dynamics.particle.position.copy()
    dynamics.move(1e-3, 4)
    growth = distance_growth(dynamics.particle.position - start, dynamics.particle.momentum, dynamics.metric)
    assert 4 * growth == pytest.approx(2, rel=1e-2)


def test_inputs_that_cannot_be_factorised_give_no_whitener():
    dynamics = Dynamics(is_whitened=True)
    dynamics.state.precisions[dynamics.factors.size :] = -1e3
    dynamics.move(0.1, 0)
    assert np.isnan(dynamics.metric.whiteners[0, 0]).all()
