"""The regressor on counts, amounts, ties and bounds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from esl11bench import BayesianNetRegressor, InputError
from esl11bench.bayes.families.outliers import without_outliers
from esl11bench.bayes.families.ties import find_ties
from esl11bench.training.scaling import Inputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = {"n_warmup": 30, "n_draws": 30, "max_steps": 16, "random_state": 0}
N_TRAIN = 700
# Each draws targets that have the given mean.
SKEWED = {
    "counts": lambda rng, mean: rng.negative_binomial(2, 2 / (2 + mean)).astype(float),
    "amounts": lambda rng, mean: mean * rng.gamma(1.2, 1 / 1.2, len(mean)),
    "mostly zero": lambda rng, mean: (rng.random(len(mean)) < 0.35) * mean / 0.35 * rng.gamma(3, 1 / 3, len(mean)),
    "losses": lambda rng, mean: mean * rng.lognormal(-0.32, 0.8, len(mean)),
}


def skewed(kind):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(N_TRAIN + 1500, 3))
    mean = np.exp(0.6 + 0.5 * X[:, 0])
    sign = -1 if kind == "losses" else 1
    return X, sign * SKEWED[kind](rng, mean), sign * mean


@pytest.mark.parametrize("kind", SKEWED)
def test_a_skewed_target_gets_its_mean_and_intervals_in_its_range(kind):
    X, y, mean = skewed(kind)
    model = BayesianNetRegressor(random_state=0).fit(X[:N_TRAIN], y[:N_TRAIN])
    assert model.predict(X[:N_TRAIN]).sum() == pytest.approx(y[:N_TRAIN].sum(), rel=0.08)
    X, y, mean = X[N_TRAIN:], y[N_TRAIN:], mean[N_TRAIN:]
    assert np.mean((model.predict(X) - mean) ** 2) < 0.04 * np.var(y - mean)
    ends = model.predict_interval(X)
    assert (ends * mean[:, None] >= 0).all()
    assert (ends % 1 == 0).all() == (kind == "counts")
    assert np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])) > 0.87
    quantiles = model.predict_quantiles(X[:20], (np.arange(2000) + 0.5) / 2000)
    np.testing.assert_allclose(quantiles.mean(1), model.predict(X[:20]), rtol=0.02)


@pytest.mark.parametrize(
    "settings", [{"noise": "gaussian"}, {"noise": "student"}, {"noise": "varying"}, {"warp": "none"}], ids=str
)
def test_no_kind_of_noise_memorises_ties(settings):
    X, y, _ = skewed("mostly zero")
    model = BayesianNetRegressor(random_state=0, **settings).fit(X[:250], y[:250])
    assert model.score(X[:250], y[:250]) < 0.35 and model.score(X[N_TRAIN:], y[N_TRAIN:]) > -0.02


@pytest.mark.parametrize("slope", [3, 12])
def test_skewed_noise_that_is_added_to_a_strong_signal_gets_its_mean(slope):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    model = BayesianNetRegressor(random_state=0).fit(X[:800], slope * X[:800, 0] + rng.exponential(2, 800))
    errors = model.predict(X[800:]) - slope * X[800:, 0] - 2
    assert abs(errors.mean()) < 0.2 and np.abs(errors).max() < 2


def test_poisson_noise_gives_the_rate_and_whole_quantiles():
    X, _, mean = skewed("counts")
    y = np.random.default_rng(0).poisson(mean)
    model = BayesianNetRegressor(noise="poisson", random_state=0).fit(X[:N_TRAIN], y[:N_TRAIN])
    X, y, mean = X[N_TRAIN:], y[N_TRAIN:], mean[N_TRAIN:]
    assert model.log_predictive_density(X, y).mean() == pytest.approx(stats.poisson.logpmf(y, mean).mean(), abs=0.015)
    assert (model.predict_interval(X) % 1 == 0).all()
    assert np.isfinite(model.predict_interval([[1e30, 0, 0]])).all()
    with pytest.raises(InputError, match=r"counts.*\.5"):
        model.fit(X, y + 0.5)


def test_a_ceiling_censors_the_target_and_does_not_collapse_the_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 4))
    centre = 53 + 3 * X[:, 0]
    y = np.minimum(centre + rng.normal(0, 5, 1300), 50)
    model = BayesianNetRegressor(random_state=0).fit(X[:300], y[:300])
    low, high = model.predict_interval(X[300:], 0.98).T
    assert high.max() == 50 and np.mean(y[300:] < low) < 0.03
    assert np.median(np.abs(low - np.minimum(centre[300:] - 2.33 * 5, 50))) < 2


def test_a_value_that_most_rows_share_in_mid_range_gets_its_probability():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = np.where(rng.random(1500) < 0.6, 40.0, 40 + 8 * rng.normal(size=1500))
    model = BayesianNetRegressor(random_state=0).fit(X[:500], y[:500])
    assert np.mean(model.predict_quantiles(X[500:600], np.linspace(0.01, 0.99, 99)) == 40) == pytest.approx(
        0.6, abs=0.1
    )
    assert model.score(X[500:], y[500:]) > -0.03


def test_stated_bounds_are_obeyed_and_none_lets_a_line_go_on():
    X = np.linspace(0, 1, 80)[:, None]
    y = 0.5 + 5 * X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 80)
    far = [[-2], [3]]
    bounded = BayesianNetRegressor(bounds=(-1, 6), **SHORT).fit(X, y)
    assert bounded.predict_quantiles(far, [0.5]).tolist() == [[-1], [6]]
    assert bounded.log_predictive_density(far, [-2, 7]).tolist() == [-np.inf, -np.inf]
    inferred = BayesianNetRegressor(**SHORT).fit(X, y)
    assert (
        inferred.predict_interval(far).min() == 0 and np.isfinite(inferred.log_predictive_density(far, [-2, 7])).all()
    )
    assert BayesianNetRegressor(bounds=None, **SHORT).fit(X, y).predict(far)[0] < -3
    with pytest.raises(InputError, match="outside bounds"):
        BayesianNetRegressor(bounds=(1, None)).fit(X, y)
    with pytest.raises(InputError, match="'bounds'"):
        BayesianNetRegressor(bounds=(3, 1)).fit(X, y)


@pytest.mark.parametrize(
    ("draw", "bounds"),
    [
        (lambda rng: rng.normal(size=400), (-np.inf, np.inf)),
        (lambda rng: rng.normal(100, 5, 400), (-np.inf, np.inf)),
        (lambda rng: rng.poisson(8, 400), (0, np.inf)),
        (lambda rng: rng.integers(1, 6, 400), (1, 5)),
        (lambda rng: rng.beta(2, 0.8, 400), (0, 1)),
        (lambda rng: 100 * rng.beta(9, 0.8, 400), (-np.inf, 100)),
        (lambda rng: -rng.exponential(size=400), (-np.inf, 0)),
    ],
)
def test_the_bounds_that_targets_show(draw, bounds):
    ties = find_ties(draw(np.random.default_rng(0)).astype(float), np.ones(400), None)
    assert (ties.floor, ties.ceiling) == bounds


@pytest.mark.parametrize("value", [7.0, -1e-9, 0.0, 1e200])
def test_a_constant_target_is_predicted_as_it_is(value):
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = BayesianNetRegressor(**SHORT).fit(X, np.full(40, value))
    assert (model.predict(X) == value).all() and (model.predict_interval(X) == value).all()


@pytest.mark.parametrize("is_skewed", [False, True])
def test_mistyped_targets_do_not_move_the_mean(is_skewed):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 3))
    mean = np.exp(2 + 0.5 * X[:, 0]) if is_skewed else 10 + 2 * X[:, 0] + np.sin(2 * X[:, 1])
    y = mean * rng.gamma(10, 0.1, 1300) if is_skewed else mean + rng.normal(0, 0.3, 1300)
    errors = []
    for factors in [1, 1, 1, 1], [100, 100, 1000, 100]:
        model = BayesianNetRegressor(random_state=0).fit(X[:300], y[:300] * np.r_[factors, np.ones(296)])
        errors.append(np.sqrt(np.mean((model.predict(X[300:]) - mean[300:]) ** 2)))
    assert errors[1] < errors[0] + 0.3 * np.std(y - mean)


def test_a_long_tail_is_seldom_taken_for_mistakes():
    rng = np.random.default_rng(0)
    inputs = Inputs(rng.normal(size=(300, 2)).astype(np.float32))
    tails = [draw(300) for draw in (lambda n: rng.lognormal(0, 1.5, n), lambda n: rng.pareto(2, n)) for _ in range(100)]
    assert np.mean([(without_outliers(inputs, y) != y).any() for y in tails]) < 0.04


@settings(max_examples=15)
@given(st.integers(0, 2**31), st.integers(2, 70), st.sampled_from([0, 1, 6]), st.floats(0, 4), st.floats(0, 0.95))
def test_any_target_gives_ordered_finite_predictions_in_its_range(seed, n_rows, decimals, skew, zero_share):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    y = rng.lognormal(0, skew, n_rows).round(decimals) * (rng.random(n_rows) > zero_share)
    model = BayesianNetRegressor(3, n_warmup=10, n_draws=10, max_steps=8, random_state=0).fit(X, y)
    new = np.r_[X, 100 * X]
    quantiles = model.predict_quantiles(new, [0.01, 0.5, 0.99])
    assert np.isfinite([*model.predict(new, return_std=True), *quantiles.T]).all() and (np.diff(quantiles) >= 0).all()
    assert y.min() > y.max() - y.min() or quantiles.min() >= 0
    assert np.isfinite(model.log_predictive_density(X, y)).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("noise", ["auto", "gaussian"])
def test_targets_of_wildly_different_sizes_have_finite_densities(noise):
    X = np.random.default_rng(0).normal(size=(120, 3))
    for y in np.exp(20 * X[:, 0]), np.r_[[-999] * 8, X[8:, 0]]:
        model = BayesianNetRegressor(noise=noise, **SHORT).fit(X, y)
        assert np.isfinite([model.log_predictive_density(X, y), *model.predict(X, return_std=True)]).all()
