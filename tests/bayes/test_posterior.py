"""Whole fits draw from the posterior that they claim to."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import sparse, stats

from esl11bench import BayesianNetClassifier, BayesianNetRegressor
from esl11bench.bayes.priors import GroupPrior, NetPrior
from esl11bench.bayes.terms import rowspace
from esl11bench.training import scaling

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
LENGTHS = pytest.mark.parametrize("length", [1, pytest.param(15, marks=pytest.mark.long)])
KNOWN_SCALES = NetPrior(
    inputs=GroupPrior(2.0, 1e9),
    biases=GroupPrior(0.7, 1e9),
    noise=GroupPrior(0.5, 1e9),
    direct=None,
    steps=None,
    curves=None,
)


def mean_and_error(draws):
    return draws.mean((0, 1)), array_stats.mcse(draws.astype(float), chain_axis=0, draw_axis=1)


def assert_same_posterior(first, second):
    """Of (chain, draw, row) values, the means and the variances agree within Monte Carlo error."""
    centre = first.mean((0, 1))
    for power in 1, 2:
        (a, a_error), (b, b_error) = (mean_and_error((draws - centre) ** power) for draws in (first, second))
        assert np.abs((a - b) / np.hypot(a_error, b_error)).max() < 4
        assert np.median(np.hypot(a_error, b_error) / first.std((0, 1)) ** power) < 0.08  # so that the test has teeth


def linear_model(n_draws):
    settings = {"prior": KNOWN_SCALES, "noise": "gaussian", "scaling": "none", "n_warmup": 100, "random_state": 0}
    return BayesianNetRegressor((), n_draws=n_draws, **settings)


def exact_linear_posterior(X, y, weights=1):
    design = np.c_[X, np.ones(len(X))]
    prior_precisions = np.diag([X.shape[1] / 4] * X.shape[1] + [1 / 0.49])
    covariance = np.linalg.inv(design.T * weights @ design / 0.25 + prior_precisions)
    return covariance @ design.T @ (weights * y) / 0.25, covariance


@LENGTHS
@pytest.mark.parametrize(("n_cases", "n_inputs", "density"), [(30, 4, 1), (10, 25, 1), (40, 60, 0.08)])
def test_linear_regression_has_its_exact_posterior(n_cases, n_inputs, density, length):
    rng = np.random.default_rng(3)
    X, new = (rng.normal(size=(n, n_inputs)) * (rng.random((n, n_inputs)) < density) for n in (n_cases, 6))
    y = X @ rng.normal(size=n_inputs) + rng.normal(1, 0.5, n_cases)
    model = linear_model(1200 * length).fit(X, y)
    mean, covariance = exact_linear_posterior(X, y)
    at = np.c_[new, np.ones(6)]
    draws, exact = model.predict_draws(new), rng.multivariate_normal(mean, covariance, (2, 20_000)) @ at.T
    assert_same_posterior(draws, exact)
    np.testing.assert_allclose(np.corrcoef(draws.reshape(-1, 6).T), np.corrcoef(exact.reshape(-1, 6).T), atol=0.1)
    np.testing.assert_allclose(model.predict_draws(new[2:4]), draws[..., 2:4], atol=1e-4)

    deviation = np.sqrt(np.diag(at @ covariance @ at.T) + 0.25)
    np.testing.assert_allclose(model.predict(new, return_std=True)[1], deviation, rtol=0.07)
    ends = (model.predict_interval(new, 0.9) - (at @ mean)[:, None]) / deviation[:, None]
    np.testing.assert_allclose(ends, [[-1.645, 1.645]] * 6, atol=0.2)
    log_densities = model.log_predictive_density(new, at @ mean + 0.5 * deviation)
    np.testing.assert_allclose(log_densities, stats.norm.logpdf(0.5) - np.log(deviation), atol=0.2)
    sizes = np.sqrt(mean**2 + np.diag(covariance))[:-1] * X.any(0)
    np.testing.assert_allclose(model.relevances_, sizes, rtol=0.1, atol=0.3 * (density < 1))


def test_a_regressors_weights_are_powers_of_the_likelihood_that_average_one():
    rng = np.random.default_rng(6)
    X, y, weights = rng.normal(size=(20, 2)), rng.normal(size=20), 1000 * rng.exponential(size=20) ** 2
    mean, covariance = exact_linear_posterior(X, y, weights / weights.mean())
    exact = rng.multivariate_normal(mean, covariance, (2, 20_000)) @ np.c_[X, np.ones(20)].T
    assert_same_posterior(linear_model(1000).fit(X, y, weights).predict_draws(X), exact)


def test_leave_one_out_agrees_with_the_exact_refits():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(25, 3))
    y = X.sum(1) + rng.normal(0, 0.5, 25)
    exact = []
    for row in range(25):
        mean, covariance = exact_linear_posterior(np.delete(X, row, 0), np.delete(y, row))
        at = np.r_[X[row], 1]
        exact.append(stats.norm.logpdf(y[row], at @ mean, np.sqrt(at @ covariance @ at + 0.25)))
    model = linear_model(1000).fit(X, y)
    found = model.loo()
    np.testing.assert_allclose(found.elpd_i, exact, atol=0.15)
    assert found.elpd == pytest.approx(sum(exact), abs=0.4)
    assert found.p == pytest.approx(model.log_predictive_density(X, y).sum() - sum(exact), abs=0.4)


@LENGTHS
def test_sparse_and_row_space_paths_agree_with_the_dense_one(monkeypatch, length):
    rng = np.random.default_rng(4)
    X = rng.exponential(size=(38, 60)) * (rng.random((38, 60)) < 0.1)
    y, new = X[:30, :30].sum(1) > X[:30, 30:].sum(1), np.vstack([X[30:], X[:2]])

    def draws(is_sparse, is_reduced):
        monkeypatch.setattr(scaling, "SPARSE_BELOW", 0.5 * is_sparse)
        monkeypatch.setattr(rowspace, "is_worthwhile", lambda _: is_reduced)
        model = BayesianNetClassifier((4,), prior="classic", n_warmup=150, n_draws=2000 * length, random_state=0)
        features = model.fit(sparse.csr_array(X[:30]), y)._net.features
        assert (features.scaler.is_sparse, features.row_space is not None) == (is_sparse, is_reduced)
        return model.predict_proba_draws(new)[..., 1]

    plain = draws(False, False)
    for is_sparse, is_reduced in (True, False), (False, True), (True, True):
        assert_same_posterior(plain, draws(is_sparse, is_reduced))


@LENGTHS
def test_the_full_model_agrees_with_numpyro(length):
    numpyro = pytest.importorskip("numpyro")
    import jax
    from jax import numpy as jnp
    from numpyro import distributions

    rng = np.random.default_rng(5)
    X, new = rng.normal(size=(30, 2)), rng.normal(size=(6, 2))
    y = X[:, 0] / 2 + np.tanh(X[:, 1]) ** 2 + 0.4 * np.exp(X[:, 0] / 3) * rng.standard_t(5, 30)
    prior = NetPrior(
        inputs=GroupPrior(1.0, 6, 4),
        outputs=GroupPrior(1.0, 8),
        biases=GroupPrior(0.5, 6),
        direct=GroupPrior(0.5, 6, 4),
        steps=None,
        curves=None,
        noise=GroupPrior(0.4, 4),
        noise_variation=GroupPrior(0.3, 8),
        noise_direct=GroupPrior(0.3, 8),
        noise_skew=None,
    )
    # The groups, then the noise, then the two inputs of each split group.
    parts = [prior.inputs, prior.biases, prior.outputs, prior.biases, prior.direct]
    parts += [prior.noise_direct, prior.noise_variation, prior.noise]
    shapes = np.array([part.shape for part in parts] + [4] * 4, float)
    widths = np.array([part.scale for part in parts]) / np.sqrt([2, 1, 3, 1, 2, 2, 3, 1])
    rows = jnp.asarray(np.vstack([X, new]))

    def model():
        ratios = numpyro.sample("ratios", distributions.Gamma(shapes / 2, shapes / 2)) ** -0.5
        first, biases, outputs, bias, direct, noise_direct, noise_weights, noise = widths * ratios[:8]
        z = numpyro.sample("z", distributions.Normal().expand((23,)))
        hidden = jnp.tanh(rows * ratios[8:10] @ z[:6].reshape(2, 3) * first + z[6:9] * biases)
        centre = hidden @ z[9:12] * outputs + rows * ratios[10:] @ z[12:14] * direct + (z[14] + z[15]) * bias
        log_factor = (hidden @ z[16:19] + z[19]) * noise_weights + (rows @ z[20:22] + z[22]) * noise_direct
        scale = jnp.sqrt((noise * jnp.exp(log_factor)) ** 2 + 1e-6)
        freedom = numpyro.sample("freedom", distributions.LogUniform(4.0, 64.0))
        numpyro.deterministic("centre", centre[30:])
        numpyro.deterministic("log_density", distributions.StudentT(freedom, centre[30:], scale[30:]).log_prob(0.5))
        numpyro.sample("y", distributions.StudentT(freedom, centre[:30], scale[:30]), obs=y)

    kernel = numpyro.infer.NUTS(model, target_accept_prob=0.85, max_tree_depth=5)
    nuts = numpyro.infer.MCMC(kernel, num_warmup=300, num_samples=3000 * length, progress_bar=False)
    nuts.run(jax.random.key(0))
    theirs = {name: np.asarray(values) for name, values in nuts.get_samples().items()}
    ours = BayesianNetRegressor(
        3, prior=prior, scaling="none", bounds=None, n_warmup=200, n_draws=2000 * length, random_state=0
    )
    assert_same_posterior(ours.fit(X, y).predict_draws(new), theirs["centre"].reshape(2, -1, 6))
    expected = np.log(np.exp(theirs["log_density"]).mean(0))
    np.testing.assert_allclose(ours.log_predictive_density(new, np.full(6, 0.5)), expected, atol=0.1)
