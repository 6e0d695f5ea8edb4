"""A chain's draws do not depend on how its iterations are shared out among calls."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esl11bench import BayesianNetRegressor
from esl11bench.bayes.mcmc.curvature import Curvature
from esl11bench.bayes.mcmc.moves import Transition
from esl11bench.bayes.posterior import Posterior, training_batch

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
N_FIRST = 2


@pytest.fixture(scope="module")
def net():
    X = np.random.default_rng(0).normal(size=(30, 3))
    model = BayesianNetRegressor(4, n_chains=1, n_warmup=20, n_draws=N_FIRST, max_steps=16, random_state=0)
    return model.fit(X, X[:, 0] ** 2)._net


def transition_of(net, **changes):
    model, training = net.model, net.training
    transition = Transition(Posterior(model, training, training_batch(model, training)), Curvature(model, training))
    transition.moves = transition.moves._replace(**changes)
    return transition


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 25), min_size=1, max_size=4), st.integers(N_FIRST, 9))
def test_a_thinned_chain_holds_evenly_spaced_draws_of_the_whole_one(net, lengths, most_draws):
    transition = transition_of(net)
    [thinned] = net.chains
    whole = thinned.extended(transition, sum(lengths), 1000, lambda _: None)
    for length in lengths:
        thinned = thinned.extended(transition, length, most_draws, lambda _: None)
    assert thinned.n_draws <= most_draws
    assert thinned.thinning == 1 or whole.n_draws // (thinned.thinning // 2) > most_draws
    assert (thinned.n_gradients, thinned.n_accepted) == (whole.n_gradients, whole.n_accepted)
    for values, all_values in zip(thinned.draws, whole.draws, strict=True):
        np.testing.assert_array_equal(values, all_values[thinned.thinning - 1 :: thinned.thinning])


def test_a_call_may_end_in_mid_trajectory(net):
    [chain] = net.chains
    ticks = []
    broken = chain.extended(transition_of(net, steps_at_once=1, gradients_per_call=1), 3, 1000, ticks.append)
    unbroken = chain.extended(transition_of(net, steps_at_once=1), 3, 1000, lambda _: None)
    assert sum(ticks) == 3
    assert len(ticks) == broken.draws.n_steps[N_FIRST:].sum() > 3
    np.testing.assert_array_equal(broken.draws.parameters, unbroken.draws.parameters)


def test_steps_taken_singly_or_together_lead_to_one_place(net):
    """They round differently, and every step magnifies that. So each start gets one short trajectory."""
    [chain] = net.chains
    n_accepted = chain.n_accepted
    for _ in range(5):
        singly = chain.extended(transition_of(net, steps_at_once=1), 1, 1000, lambda _: None)
        chain = chain.extended(transition_of(net), 1, 1000, lambda _: None)
        np.testing.assert_allclose(singly.draws.parameters[-1], chain.draws.parameters[-1], atol=1e-3)
    assert chain.n_accepted > n_accepted
