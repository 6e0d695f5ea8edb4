"""Geweke's (2004) test: sweeps that alternate with fresh data must leave the prior as it is."""

import numpy as np
import pytest
from scipy import stats

from esl11bench.bayes.diffusion import chain as chains
from esl11bench.bayes.diffusion.chain import Chain, LogVariances
from esl11bench.bayes.diffusion.placing import DrawnTree
from esl11bench.bayes.diffusion.trees import Draw, bisecting_tree, gathered, linked_tree
from tests.diffusion import naive

N_ROWS = 6
LEAST_NOISE = np.array([0.01, 0.05])
NEIGHBOURS = np.array([[1, 2], [0, 2], [0, 1], [0, 4], [0, 3], [0, 1]])  # lopsided, so that their correction counts
LIMIT = 4.0


def log_variances(prior, rng):
    centre = rng.normal(prior.mean, prior.centre_deviation)
    return LogVariances(prior, centre, rng.normal(centre, prior.spread, len(LEAST_NOISE)))


def chain_from_the_prior(rng):
    divergence = rng.gamma(chains.DIVERGENCE_SHAPE, 1 / chains.DIVERGENCE_RATE)
    tree = linked_tree(*naive.grow(N_ROWS, divergence, rng))
    chain = Chain(np.zeros((N_ROWS, 2)), LEAST_NOISE, NEIGHBOURS, tree, rng)
    chain.divergence = divergence
    chain.diffusion = log_variances(chains.DIFFUSION_PRIOR, rng)
    chain.noise = log_variances(chains.NOISE_PRIOR, rng)
    return chain


def summaries(chain):
    parents, depths, diffusion, noise, divergence = chain.draw()
    meetings = naive.meeting_depths(parents, depths)
    covariances = naive.covariances(meetings, diffusion, noise)
    misfit = sum(x @ np.linalg.solve(covariance, x) for x, covariance in zip(chain.X.T, covariances, strict=True))
    branches = depths[N_ROWS:-1]
    n_cherries = N_ROWS - len(set(parents[:N_ROWS]))
    return [
        *np.log([branches.min(), branches.max(), divergence, divergence * branches.sum(), misfit]),
        *np.log([meetings[0, 1], meetings[0, 5] / meetings[3, 5]]),
        misfit + np.linalg.slogdet(covariances)[1].sum(),
        n_cherries,
        len(naive.ancestors(parents, 0)),
        len(naive.ancestors(parents, 5)),
        *chain.diffusion.columns,
        *chain.noise.columns,
        chain.noise.centre**2,
        np.square(chain.diffusion.columns - chain.diffusion.centre).sum(),
    ]


def largest_z(n_chains, n_sweeps=4):
    """Each chain starts from the joint distribution, so the changes in its summaries are independent with mean zero."""
    rng = np.random.default_rng(0)
    changes = []
    for _ in range(n_chains):
        chain = chain_from_the_prior(rng)
        for sweep in range(n_sweeps):
            chain.X = naive.simulate(*chain.draw()[:4], rng)
            if sweep == 0:
                before = summaries(chain)
            chain.sweep()
        changes.append(np.subtract(summaries(chain), before))
    assert (np.std(changes, axis=0) > 0.1).all()  # a chain that stood still would pass
    return np.abs(stats.ttest_1samp(changes, 0).statistic).max()


@pytest.mark.parametrize("n_chains", [1000, pytest.param(10_000, marks=pytest.mark.long)])
def test_the_sampler_keeps_the_joint_distribution(n_chains):
    assert largest_z(n_chains) < LIMIT


FAULTS = {
    "harmonic numbers off by one": lambda model: model._replace(harmonic=np.append(model.harmonic[1:], 3)),
    "too little diffusion": lambda model: model._replace(diffusion=model.diffusion / 4),
}


@pytest.mark.parametrize(
    ("fault", "n_chains"),
    [("harmonic numbers off by one", 400), pytest.param("too little diffusion", 1500, marks=pytest.mark.long)],
)
def test_a_planted_fault_is_found(fault, n_chains, monkeypatch):
    make = chains.Model
    monkeypatch.setattr(chains, "Model", lambda *parts: FAULTS[fault](make(*parts)))
    assert largest_z(n_chains) > LIMIT


def random_draw(rng, n_rows, n_columns):
    draw = Draw(*naive.grow(n_rows, 1.5, rng), rng.uniform(0.5, 2, n_columns), rng.uniform(0.05, 0.3, n_columns), 1.5)
    return draw, naive.simulate(*draw[:4], rng)


@pytest.mark.parametrize("seed", range(8))
def test_messages_give_the_gaussian_likelihood(seed):
    rng = np.random.default_rng(seed)
    draw, X = random_draw(rng, 2 + 2 * seed, 3)
    for tree in linked_tree(draw.parents, draw.depths), bisecting_tree(X, rng), bisecting_tree(0 * X, rng):
        covariances = naive.covariances(naive.meeting_depths(tree.parents, tree.depths), draw.diffusion, draw.noise)
        expected = [stats.multivariate_normal.logpdf(x, cov=cov) for x, cov in zip(X.T, covariances, strict=True)]
        np.testing.assert_allclose(gathered(tree, X, draw.diffusion, draw.noise)[1], expected)


def test_many_columns_do_not_overflow_the_product_of_variances():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(4, 3000)), 2, axis=0) + 0.1 * rng.normal(size=(8, 3000))
    neighbours = (np.arange(8)[:, None] + np.arange(1, 8)) % 8
    chain = Chain(X, np.full(3000, 0.01), neighbours, linked_tree(*naive.grow(8, 1.0, rng)), rng)
    for _ in range(40):
        chain.sweep()
    np.testing.assert_array_equal(chain.tree.parents[0:8:2], chain.tree.parents[1:8:2])


@pytest.mark.parametrize("seed", range(2))
def test_votes_match_those_of_simulated_paths(seed):
    rng = np.random.default_rng(seed)
    draw, X = random_draw(rng, 7, 2)
    ballots, sharpness, new = np.eye(3)[np.arange(7) % 3], 2.0, X[0] + 0.3
    meetings = naive.meeting_depths(draw.parents, draw.depths)
    lines = [naive.ancestors(draw.parents, row) for row in range(7)]
    counts = np.bincount(np.concatenate(lines), minlength=14)
    precisions = np.linalg.inv(naive.covariances(meetings, draw.diffusion, draw.noise))
    votes = np.zeros(3)
    for _ in range(3000):
        edge, depth = naive.leave(draw.parents, draw.depths, counts, draw.divergence, rng)
        partings = np.minimum(meetings[next(row for row in range(7) if edge in lines[row])], depth)
        shared = np.outer(draw.diffusion, -np.expm1(-partings))
        slopes = np.einsum("cij,cj->ci", precisions, shared)
        variances = draw.diffusion + draw.noise - (slopes * shared).sum(1)
        density = np.prod(np.exp(-0.5 * (new - (slopes * X.T).sum(1)) ** 2 / variances) / np.sqrt(variances))
        weights = np.exp(sharpness * partings)
        votes += density * weights @ ballots / weights.sum()

    tree = DrawnTree(draw, X)
    assert np.exp(tree.places().log_priors).sum() == pytest.approx(1)
    np.testing.assert_allclose(tree.shares(new[None], ballots, sharpness)[0], votes / votes.sum(), atol=0.025)
    weights = np.exp(sharpness * np.where(np.eye(7), -np.inf, meetings))
    np.testing.assert_allclose(tree.left_out_shares(ballots, sharpness), weights @ ballots / weights.sum(1)[:, None])
