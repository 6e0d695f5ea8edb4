"""The Gaussian process against scikit-learn's kernels, finite differences and refits; and the recall of copies."""

import math
import time

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern

from esl11bench.pickling import flatten, restore
from esl11bench.stacking import process
from esl11bench.stacking.coordinates import learn_coordinates
from esl11bench.stacking.copies import learn_copies
from esl11bench.stacking.covariance import Covariance, Points, gradient, inverse_root
from esl11bench.stacking.sample import Sample, make_folds

SOURCES = np.array([0, 1, 2, 2])


def problem(seed, n_rows=25):
    rng = np.random.default_rng(seed)
    covariance = Covariance(rng.normal(-1, 0.4, (2, 3)), rng.normal(0, 0.3, (2, 2, 2)), rng.normal(-0.5, 0.5, 3))
    return covariance, Points(rng.normal(size=(n_rows, 4)), rng.normal(size=(n_rows, 2)), rng.uniform(0.5, 2, n_rows))


def matrix_of(covariance, points):
    mapped = covariance.mapped(points.values, SOURCES)
    return covariance.between(mapped, mapped) + np.diag(covariance.noise(points.weights))


def sample_of(X, y, n_classes=0):
    return Sample(X, np.zeros(X.shape[1], bool), y, np.ones(len(y)), n_classes)


def fitted(sample, deadline=math.inf, n_jobs=1):
    rng = np.random.default_rng(0)
    folds = make_folds(sample, None, 6, rng)
    return process.fit_process(sample, folds, None, rng, deadline=deadline, n_jobs=n_jobs, verbose=False)


def test_the_covariance_is_two_matern_kernels():
    covariance, points = problem(0)
    rough, smooth = mapped = covariance.mapped(points.values, SOURCES)
    variances = np.exp(covariance.log_variances)
    expected = variances[0] * Matern(nu=0.5)(rough) + variances[1] * Matern(nu=1.5)(smooth)
    np.testing.assert_allclose(covariance.between(mapped, mapped), expected, rtol=4e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_is_the_marginal_likelihoods(seed):
    covariance, points = problem(seed)

    def loss(flat):
        changed = Covariance(flat[:6].reshape(2, 3), flat[6:14].reshape(2, 2, 2), flat[14:])
        return -multivariate_normal(cov=matrix_of(changed, points)).logpdf(points.targets.T).mean()

    expected = approx_fprime(np.concatenate(covariance, axis=None), loss, 1e-6)
    np.testing.assert_allclose(np.concatenate(gradient(covariance, points, SOURCES), axis=None), expected, atol=2e-4)


@pytest.mark.parametrize("groups", [np.arange(150), np.arange(150) % 100 // 7])
def test_held_out_means_are_those_of_refits(groups):
    covariance, points = problem(0, 150)
    matrix = matrix_of(covariance, points)
    mapped = points._replace(values=covariance.mapped(points.values, SOURCES).swapaxes(0, 1))
    coefficients, means = process.solve(covariance, mapped, groups)
    np.testing.assert_allclose(matrix @ coefficients, points.targets, atol=1e-3)
    for gone in groups == np.unique(groups)[:, None]:
        expected = matrix[gone][:, ~gone] @ np.linalg.solve(matrix[~gone][:, ~gone], points.targets[~gone])
        np.testing.assert_allclose(means[gone], expected, atol=1e-3)


def test_a_matrix_that_rounding_left_singular_is_still_inverted():
    assert np.isfinite(inverse_root(np.ones((5, 5), np.float32))).all()


def test_blocks_find_the_columns_that_matter_and_judge_themselves_fairly(monkeypatch):
    monkeypatch.setattr(process, "RULES", process.RULES._replace(block_rows=(256, 400), n_steps=40, most_rows=2600))
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 6))
    truth = np.sin(6 * X[:, 0]) * np.cos(4 * X[:, 1])
    y = truth + rng.normal(0, 0.1, 4000)
    member, held_out = fitted(sample_of(X[:3000], y[:3000]))
    assert isinstance(member.processes[0].root.below, process.Split) and np.isnan(held_out).sum() == 400
    predictions = restore(flatten(member))(X[3000:])[:, 0]
    error = np.std(predictions - truth[3000:])
    assert error < 0.05 and np.nanstd(held_out[:, 0] - truth[:3000]) == pytest.approx(error, rel=0.2)
    np.testing.assert_allclose([member(X[[row]])[0, 0] for row in range(3000, 3020)], predictions[:20], atol=1e-8)


def test_many_columns_of_noise_do_not_flatter_it():
    rng = np.random.default_rng(0)
    sample = sample_of(rng.normal(size=(60, 1500)), np.arange(60) % 2, 2)
    _, held_out = fitted(sample)
    assert 0.6 < sample.loss(held_out) < 0.75  # guessing gives 0.69


def test_past_its_deadline_it_takes_few_rows_from_the_first_fold():
    rng = np.random.default_rng(0)
    sample = sample_of(rng.normal(size=(6000, 2)), rng.normal(size=6000))
    member, held_out = fitted(sample, deadline=time.perf_counter())
    judged = np.flatnonzero(~np.isnan(held_out))
    assert (
        len(judged) == 256 and np.isin(judged, make_folds(sample, None, 6, np.random.default_rng(0))[0].held_out).all()
    )
    assert np.isfinite(member(sample.codes[:5])).all()


def test_any_cell_has_finite_coordinates_and_levels_lie_apart():
    rng = np.random.default_rng(0)
    table = np.column_stack([np.arange(200.0), np.full(200, np.nan), np.ones(200), rng.normal(0, 1e-300, 200)])
    coordinates = learn_coordinates(table, np.array([True, False, False, False]), rng)
    assert np.isfinite(coordinates(np.array([[-5, 1, np.nan, 1e300], [np.nan, np.nan, -1e300, np.nan]]))).all()
    distances = pdist(coordinates(table)[:, coordinates.sources == coordinates.sources[-1]])
    assert distances.min() > 0.5 and distances.mean() == pytest.approx(2**0.5, rel=0.05)


def test_copies_are_not_recalled_from_mere_weights_or_from_inputs_that_repeat_by_nature():
    rng = np.random.default_rng(0)
    X, y, counts = rng.normal(size=(100, 2)), np.arange(100) % 2, 1.0 + (np.arange(100) < 30)

    def copies(X, weights):
        return learn_copies(Sample(X, np.zeros(2, bool), y, weights, 2))

    assert copies(X, 0.37 * counts).chance == 30 / 32
    assert copies(X, rng.uniform(1, 3, 100)) is None
    assert copies(X[np.arange(100) // 2], counts) is None  # with both targets
    assert copies(X[np.r_[:98, 0, 1]], counts) is None  # kept apart, with the same target
