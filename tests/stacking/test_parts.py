"""Each part of the stack against something independent."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import softmax

from esl11bench.bayes.families.ties import Ties, find_ties
from esl11bench.construction.combinations import RULES, Levels, learn_target_means
from esl11bench.construction.neighbours import metric_gradient
from esl11bench.construction.ranks import Ranks
from esl11bench.stacking.construction import construct, screened_columns
from esl11bench.stacking.noise import Noise, fit_noise
from esl11bench.stacking.sample import Sample, make_folds, without_copies
from esl11bench.stacking.trees import TREE_MEMBERS, fit_trees
from esl11bench.stacking.weights import stacking_weights

seeds = st.integers(0, 2**32 - 1)
quickly = settings(max_examples=20, deadline=None, derandomize=True)


def sample_of(X, y, n_classes=0, categories=()):
    return Sample(X, np.isin(np.arange(X.shape[1]), categories), y, np.ones(len(y)), n_classes)


@quickly
@given(seeds, st.sampled_from([0, 3]))
def test_the_weights_are_the_best_on_a_grid(seed, n_classes):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=40) if n_classes else rng.normal(size=40)
    sample = replace(sample_of(np.empty((40, 0)), y, n_classes), weights=rng.uniform(0.1, 3, 40))
    predictions = sample.targets + rng.uniform(0.2, 2, (2, 1, 1)) * rng.normal(size=(2, *sample.targets.shape))
    predictions = softmax(2 * predictions, axis=-1) if n_classes else predictions
    grid = np.linspace(0.001, 0.999, 999)
    losses = np.array([sample.loss(share * predictions[0] + (1 - share) * predictions[1]) for share in grid])
    scores = -40 * (losses if n_classes else np.log(losses) / 2) + np.log(grid * (1 - grid))
    assert stacking_weights(predictions, sample, prior_rows=1)[0] == pytest.approx(grid[scores.argmax()], abs=2e-3)


def test_few_rows_keep_the_weights_nearer_to_equal():
    rng = np.random.default_rng(0)
    y = rng.normal(size=5000)
    predictions = np.array([0.8 * y, np.zeros(5000)])[..., None] + rng.normal(size=(5000, 1))
    sample = sample_of(np.empty((5000, 0)), y)
    few, many = (stacking_weights(predictions[:, :n], sample.take(slice(n)))[0] for n in (5, 5000))
    assert few < 0.85 < 0.98 < many


@quickly
@given(seeds)
def test_target_means_are_those_of_the_other_parts(seed):
    rng = np.random.default_rng(seed)
    table = rng.choice([0, 1, 2.5, np.nan], (60, 2))
    centred, weights, parts = rng.normal(size=(60, 1)), rng.uniform(0.5, 2, 60), rng.integers(3, size=60)
    levels = Levels.learn(table, np.arange(2))
    means, own = learn_target_means(levels(table), (0, 1), centred, weights, parts)
    filled = np.nan_to_num(table, nan=9)
    is_alike = (filled[:, None] == filled).all(2)
    for found, is_used in (own, is_alike & (parts[:, None] != parts)), (means(levels(table)), is_alike):
        expected = is_used @ (weights * centred[:, 0]) / (is_used @ weights + RULES.prior_rows)
        np.testing.assert_allclose(found[:, 1], expected, atol=1e-6)
    np.testing.assert_array_equal(own[:, 0], is_alike.sum(1) - 1)
    assert not means(levels(np.array([[7.0, 0.0]]))).any()


def test_the_metrics_gradient():
    rng = np.random.default_rng(0)
    points, targets, matrix = rng.normal(size=(30, 3)), rng.normal(size=(30, 2)), rng.normal(size=(3, 3))

    def loss(entries):
        mapped = points @ entries.reshape(3, 3)
        distances = np.linalg.norm(mapped[:10, None] - mapped, axis=2) + np.where(np.eye(10, 30), np.inf, 0)
        return ((softmax(-distances, axis=1) @ targets - targets[:10]) ** 2).sum() / 2

    expected = approx_fprime(matrix.ravel(), loss).reshape(3, 3)
    np.testing.assert_allclose(metric_gradient(points, targets, matrix, 10), expected, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_ranks_keep_apart_what_float32_would_not(unit):
    values = unit * np.array([[1], [1 + 1e-12], [np.nan], [3], [1e50]])
    ranks = Ranks.learn(values)(values)[:, 0]
    assert np.isnan(ranks[2]) and (np.diff(np.delete(ranks, 2)) > 0.1).all()


def test_screening_keeps_the_useful_column_dense_or_sparse():
    rng = np.random.default_rng(0)
    X = rng.poisson(0.5, (80, 3000)).astype(float)
    y = (X[:, 2500] > 0).astype(int)
    kept, from_sparse = (screened_columns(sample_of(form, y, 2)) for form in (X, sparse.csr_array(X)))
    assert 2500 in kept and 2500 in from_sparse and len(kept) == 500


def hidden_in(kind, rng):
    """Tables in which plain trees find little."""
    if kind == "difference":
        X = rng.normal(size=(600, 6))
        X[:, 1] = X[:, 0] + rng.normal(0, 0.01, 600)
        return sample_of(X, 100 * (X[:, 1] - X[:, 0]))
    if kind == "pair":
        X = rng.integers(12, size=(1200, 4))
        return sample_of(X.astype(float), rng.normal(size=(12, 12))[X[:, 0], X[:, 1]], categories=range(4))
    X = rng.uniform(size=(1200, 3))
    return sample_of(X, np.sin(X @ [9, -5, 7]) * np.sin(X @ [4, 8, -3]))


@pytest.mark.parametrize("kind", ["difference", "pair", "local"])
def test_constructed_columns_find_what_plain_ones_miss(kind):
    rng = np.random.default_rng(0)
    sample = hidden_in(kind, rng)
    [fold, *_] = make_folds(sample, None, 5, rng)
    options = {"deadline": math.inf, "n_jobs": None, "verbose": False}
    _, held_out = fit_trees(["boosting", "plain-boosting"], sample, [fold], rng, **options)
    losses = {name: sample.take(fold.held_out).loss(values[fold.held_out]) for name, values in held_out.items()}
    assert losses["boosting"] < 0.6 * losses["plain-boosting"]


def test_a_folds_targets_do_not_reach_its_forests_predictions():
    sample = hidden_in("pair", np.random.default_rng(0))
    sample = replace(sample, y=(sample.y > 0).astype(int), n_classes=2)
    [fold, *_] = make_folds(sample, None, 4, np.random.default_rng(0))
    flipped = sample.y.copy()
    flipped[fold.held_out] ^= 1
    options = {"deadline": math.inf, "n_jobs": None, "verbose": False}
    honest, blind = (
        fit_trees(TREE_MEMBERS[2:], replace(sample, y=y), [fold], np.random.default_rng(1), **options)[1]["forest"]
        for y in (sample.y, flipped)
    )
    np.testing.assert_array_equal(honest, blind)
    assert np.isfinite(honest[fold.held_out]).all()


def test_no_training_row_sees_its_own_target_in_a_constructed_column():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(150, size=(600, 2)), rng.normal(size=(600, 2))])
    sample = sample_of(X, rng.normal(size=600), categories=[0, 1])
    values = construct(sample, rng, math.inf).values
    assert values.shape[1] > 4
    assert max(abs(np.corrcoef(column, sample.y)[0, 1]) for column in values.T) < 0.2


def test_copies_become_one_row_but_natural_repeats_stay():
    rng = np.random.default_rng(0)
    exact = sample_of(rng.normal(size=(50, 2)), rng.integers(2, size=50), 2)
    rows, weights = without_copies(exact.take(np.r_[:50, :10]), None)
    assert sorted(rows) == list(range(50)) and dict(zip(rows, weights, strict=True))[3] == 2

    few_valued = sample_of(rng.integers(4, size=(300, 3)).astype(float), rng.integers(2, size=300), 2)
    for times in 1, 3:
        rows, weights = without_copies(few_valued.take(np.tile(np.arange(300), times)), None)
        assert len(rows) == 300 and (weights == times).all()

    lookup = rng.integers(5, size=200)
    assert len(without_copies(sample_of(lookup[:, None].astype(float), lookup**2.0), None)[0]) == 200


@quickly
@given(seeds, st.integers(2, 7))
def test_folds_hold_out_each_row_once_with_its_group(seed, n_folds):
    rng = np.random.default_rng(seed)
    groups = rng.integers(9, size=40)
    folds = make_folds(sample_of(np.empty((40, 0)), rng.integers(3, size=40), 3), groups, n_folds, rng)
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(40))
    assert all(len(fold.held_out) and not set(groups[fold.train]) & set(groups[fold.held_out]) for fold in folds)


@quickly
@given(seeds, st.sampled_from([(-math.inf, math.inf), (0, math.inf), (0, 3)]))
def test_the_distribution_has_the_stacks_mean_and_agrees_with_itself(seed, bounds):
    rng = np.random.default_rng(seed)
    ties = replace(Ties.none(), floor=bounds[0], ceiling=bounds[1])
    means = rng.uniform(0.2, 2.8, 2)
    mixture = Noise(ties, 1.0, rng.normal(0, 0.5, 10)).mixture(means, rng.normal(size=(2, 1)))
    levels = (np.arange(4000) + 0.5) / 4000
    quantiles = mixture.quantiles(levels)
    np.testing.assert_allclose(quantiles.mean(1), means, atol=0.01)
    np.testing.assert_allclose(quantiles.std(1), mixture.deviation(), rtol=0.02)
    middles, slopes = (quantiles[:, 2000] + quantiles[:, 2001]) / 2, 4000 * (quantiles[:, 2001] - quantiles[:, 2000])
    is_inside = (bounds[0] < quantiles[:, 2000]) & (quantiles[:, 2001] < bounds[1])
    np.testing.assert_allclose(mixture.log_densities(middles)[is_inside], -np.log(slopes[is_inside]), atol=1e-3)


def test_the_chances_of_counts_sum_to_one():
    rng = np.random.default_rng(0)
    y = rng.binomial(4, 0.4, 600).astype(float)
    noise = fit_noise(y, np.ones(600), np.full(600, 1.6), np.zeros((600, 1)), find_ties(y, np.ones(600), None))
    chances = np.exp(noise.mixture(np.full(5, 1.6), np.zeros((5, 1))).log_densities(np.arange(5.0)))
    assert chances.sum() == pytest.approx(1)
    np.testing.assert_allclose(chances, np.bincount(y.astype(int)) / 600, atol=0.04)
