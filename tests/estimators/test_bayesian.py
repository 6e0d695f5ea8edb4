"""How the Bayesian nets run their chains, and when they stop."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import joblib
import numpy as np
import pytest
from arviz_stats.base import array_stats
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

from esl11bench import BayesianNetClassifier, BayesianNetRegressor, InputError
from esl11bench.bayes.mcmc import moves, schedule
from esl11bench.kernels.hmc import iteration
from esl11bench.kernels.hmc.leapfrog import leapfrog
from esl11bench.kernels.hmc.minibatch import take_minibatch_steps
from esl11bench.kernels.net.batch import run_batch
from esl11bench.network import Dense, MaxPool, Network, SharedWeight

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = load_wine(return_X_y=True)


def short(kind=BayesianNetClassifier, **settings):
    return kind(**{"n_warmup": 30, "n_draws": 30, "max_steps": 16, "random_state": 0} | settings)


def draws_of(model):
    return model.fit(X, y).predict_proba_draws(X[:5])


def test_chains_differ_from_each_other_but_not_between_threads():
    alone = draws_of(short(n_chains=3))
    assert alone.shape == (3, 30, 5, 3)
    assert not np.allclose(alone[0], alone[1]) and not np.allclose(alone[1], alone[2])
    with ThreadPoolExecutor(2) as pool:
        for other in pool.map(draws_of, [short(n_chains=3, n_jobs=2), short(n_chains=3)]):
            np.testing.assert_array_equal(other, alone)


def test_another_process_gives_the_same_chains():
    [fitted] = joblib.Parallel(2)([joblib.delayed(short().fit)(X, y)])
    np.testing.assert_array_equal(fitted.predict_proba_draws(X[:5]), draws_of(short()))


@pytest.mark.parametrize(("kind", "target"), [(BayesianNetClassifier, y), (BayesianNetRegressor, y + X[:, 0])])
def test_more_draws_after_pickling_equal_one_longer_fit(kind, target):
    resumed = pickle.loads(pickle.dumps(short(kind).fit(X, target))).sample_more(20)
    longer = short(kind, n_draws=50).fit(X, target)
    np.testing.assert_array_equal(resumed.log_predictive_density(X, target), longer.log_predictive_density(X, target))
    assert resumed.n_gradients_ == longer.n_gradients_


def test_chains_that_disagree_start_afresh_and_keep_their_draws(monkeypatch):
    monkeypatch.setattr("esl11bench.bayes.mcmc.diagnostics.tolerance", lambda *_: np.inf)
    one_batch = short(BayesianNetClassifier, n_warmup="auto", n_draws="auto").fit(X, y)
    assert one_batch.diagnostics_["status"] == "ok"
    starts, start = [], schedule.find_start
    monkeypatch.setattr(schedule, "find_start", lambda *given: starts.append(1) or start(*given))
    monkeypatch.setattr("esl11bench.bayes.mcmc.diagnostics.tolerance", lambda *_: 0)
    four_batches = short(BayesianNetClassifier, n_warmup="auto", n_draws="auto").fit(X, y)
    assert len(starts) == 4 * 2
    first, all_four = one_batch.predict_proba_draws(X), four_batches.predict_proba_draws(X)
    assert len(all_four) == 2 and all_four.shape[1] >= 4 * first.shape[1]
    np.testing.assert_array_equal(all_four[:, : first.shape[1]], first)


def test_a_fit_is_cut_short_if_the_time_forbids_a_later_batch(monkeypatch):
    costs = iter([0, np.inf])
    can_afford = schedule.Sampler._can_afford

    def with_time_for_one_more(sampler, chains, n_gradients, seconds):
        return can_afford(sampler, chains, n_gradients, next(costs))

    monkeypatch.setattr(schedule.Sampler, "_can_afford", with_time_for_one_more)
    monkeypatch.setattr("esl11bench.bayes.mcmc.diagnostics.tolerance", lambda *_: 0)
    assert short(BayesianNetClassifier, n_warmup="auto", n_draws="auto").fit(X, y).diagnostics_["cut_short"]


@pytest.mark.parametrize("n_warmup", [30, "auto"], ids=["one batch", "four batches"])
def test_chains_whose_steps_turn_out_too_long_start_their_draws_again(monkeypatch, n_warmup):
    def overreaching(warm_up):
        return replace(warm_up.tuning, step_size=5 * warm_up.tuning.step_size)

    monkeypatch.setattr("esl11bench.bayes.mcmc.adaptation.WarmUp.final_tuning", overreaching)
    monkeypatch.setattr("esl11bench.bayes.mcmc.diagnostics.tolerance", lambda *_: 0)
    assert short(n_warmup=n_warmup, n_draws=30).fit(X, y).diagnostics_["acceptance"] < 0.4
    assert short(n_warmup=n_warmup, n_draws="auto").fit(X, y).diagnostics_["acceptance"] > 0.5


@pytest.mark.parametrize("kind", [BayesianNetClassifier, BayesianNetRegressor])
def test_gradients_are_counted_as_they_are_taken(monkeypatch, kind):
    """The iterations run as Python here, so that each call of the gradient is seen."""
    taken = []

    def counted_steps(*arguments):
        loss, n_steps = leapfrog(*arguments)
        taken.append(n_steps)
        return loss, n_steps

    def counted_batch(gradient, *rest):
        taken.append(len(gradient) > 0)
        return run_batch(gradient, *rest)

    def counted_minibatches(*arguments):
        steps, division, batch = arguments[3], arguments[4], arguments[-2]
        taken.append(len(steps) / division.n_minibatches * batch.n_cases / len(X))
        return take_minibatch_steps(*arguments)

    monkeypatch.setattr("esl11bench.bayes.mcmc.adam.take_minibatch_steps", counted_minibatches)
    monkeypatch.setattr(moves, "iterate", iteration.iterate.py_func)
    monkeypatch.setattr(iteration, "take_steps", counted_steps)
    for module in "kernels.hmc.rescale", "bayes.posterior":
        monkeypatch.setattr(f"esl11bench.{module}.run_batch", counted_batch)
    assert short(kind, n_warmup="auto", n_draws="auto").fit(X, y).n_gradients_ == round(sum(taken))


def test_a_memory_mapped_model_predicts_and_samples_on(tmp_path):
    joblib.dump(short().fit(X, y), tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    np.testing.assert_array_equal(mapped.predict_proba_draws(X[:5]), draws_of(short()))
    np.testing.assert_array_equal(mapped.sample_more(2).predict_proba_draws(X[:5]), draws_of(short(n_draws=32)))


def test_a_huge_step_is_divergent_and_stuck_not_converged():
    with pytest.warns(ConvergenceWarning, match="stuck.*step_size"):
        found = short(step_size=1e3).fit(X, y).diagnostics_
    assert (found["status"], found["acceptance"], found["divergences"], found["rhat"]) == ("stuck", 0, 60, None)


def test_short_chains_say_what_to_change():
    with pytest.warns(ConvergenceWarning, match="n_draws"):
        assert short(n_draws=10).fit(X, y).diagnostics_["status"] == "unconverged"


def test_chains_that_agree_but_barely_move_are_not_ok():
    with pytest.warns(ConvergenceWarning, match="barely moved"):
        assert short(step_size=1e-3, max_steps=1, n_warmup=0).fit(X, y).diagnostics_["status"] == "unconverged"


def test_defaults_settle_without_claiming_to_have_mixed():
    found = BayesianNetClassifier(random_state=0).fit(X, y).diagnostics_
    assert (found["status"], found["mixed"], found["cut_short"]) == ("ok", False, False)
    assert 0.6 < found["acceptance"] < 0.98


def test_automatic_draws_go_on_while_the_predictions_have_not_settled():
    slow = BayesianNetClassifier(2, step_size=1e-3, max_steps=1, n_warmup=0, random_state=0)
    assert 270 <= draws_of(slow).shape[1] <= 300


def test_the_excess_log_loss_is_what_longer_chains_gain():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(40, 6))
    labels = inputs[:, 0] + rng.logistic(size=40) > 0
    settings = {"hidden_layer_sizes": (), "prior": "classic", "max_steps": 3}
    limit = short(n_draws=1000, **settings).fit(inputs, labels).predict_proba(inputs)
    fits = [short(random_state=seed, **settings).fit(inputs, labels) for seed in range(1, 13)]
    losses = [(limit * np.log(limit / fit.predict_proba(inputs))).sum(1).mean() for fit in fits]
    assert np.mean([fit.diagnostics_["excess_log_loss"] for fit in fits]) == pytest.approx(np.mean(losses), rel=0.5)


def test_until_posterior_goes_on_to_the_strict_thresholds():
    pytest.importorskip("arviz_base")
    model = BayesianNetRegressor((), prior="classic", until="posterior", random_state=0).fit(X[:, 1:4], X[:, 0])
    assert (model.diagnostics_["status"], model.diagnostics_["mixed"]) == ("ok", True)
    predictions = model.to_arviz().posterior["prediction"].to_numpy().astype(float)
    assert array_stats.rhat(predictions, 0, 1).max() < 1.01
    assert array_stats.ess(predictions, 0, 1).min() > 400
    with pytest.warns(ConvergenceWarning, match="R-hat"):
        assert not model.set_params(n_draws=60).fit(X[:, 1:4], X[:, 0]).diagnostics_["mixed"]


def test_until_posterior_lengthens_trajectories_only_if_the_first_draws_mix_slowly(monkeypatch):
    def n_steps(slow_mixing, **settings):
        monkeypatch.setattr("esl11bench.bayes.mcmc.schedule._SLOW_MIXING", slow_mixing)
        model = BayesianNetRegressor((), prior="classic", until="posterior", random_state=0, **settings)
        return model.fit(X[:, 1:4], X[:, 0])._net.chains[0].tuning.n_steps

    usual = n_steps(0)
    assert n_steps(100) == pytest.approx(5 * usual)
    assert n_steps(100, max_steps=256) == usual


@pytest.fixture
def gradient_clock(monkeypatch):
    """A clock on which each of an iteration's gradients takes a millisecond, and all else nearly no time."""
    now = [0.0]

    def timed(end, walker, *rest):
        n_before = walker.now.n_gradients
        iteration.iterate(end, walker, *rest)
        now[0] += (walker.now.n_gradients - n_before) / 1000

    def read():
        now[0] += 1e-6
        return now[0]

    monkeypatch.setattr(moves, "iterate", timed)
    monkeypatch.setattr(time, "perf_counter", read)
    return read


@pytest.mark.parametrize("n_draws", ["auto", 10_000])
def test_a_time_limit_is_used_and_kept(gradient_clock, n_draws):
    model = BayesianNetClassifier(time_limit=2, until="posterior", n_draws=n_draws, random_state=0)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model.fit(X, y)
    assert 1.6 < gradient_clock() < 2.2
    assert model.diagnostics_["cut_short"] and model.score(X, y) > 0.95


def test_a_time_limit_that_is_not_reached_changes_nothing(gradient_clock):
    limited = short(time_limit=5)
    np.testing.assert_array_equal(draws_of(limited), draws_of(short()))
    assert not limited.diagnostics_["cut_short"]


def test_a_hopeless_time_limit_still_gives_predictions():
    model = BayesianNetClassifier(time_limit=1e-9, random_state=0).fit(X, y)
    assert model.diagnostics_["cut_short"] and model.diagnostics_["status"] != "ok"
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1)


def test_stored_draws_stay_within_their_limit_and_span_the_chain():
    model, whole = short(n_draws=100, max_memory_mb=0.1), draws_of(short(n_draws=100))
    thinned, step = draws_of(model), model.diagnostics_["thinning"]
    assert step > 1 and 2 * thinned.shape[1] * 4 * model.network_.n_weights <= 0.1 * 2**20
    np.testing.assert_array_equal(thinned, whole[:, step - 1 :: step])
    with pytest.raises(InputError, match="max_memory_mb"):
        short(max_memory_mb=1e-4).fit(X, y)


@pytest.mark.parametrize(("n_chains", "n_draws"), [(2, 30), (3, 41)])
def test_arviz_gets_the_chains_and_agrees_with_the_diagnostics(n_chains, n_draws):
    pytest.importorskip("arviz_base")
    model = short(n_chains=n_chains, n_draws=n_draws).fit(X, y)
    tree = model.to_arviz()
    assert tree.posterior["weight_scale"].shape == (n_chains, n_draws, 3)
    assert tree.posterior["group_scale"].sel(group="direct").shape == (n_chains, n_draws)
    assert int(tree.sample_stats["diverging"].sum()) == model.diagnostics_["divergences"]
    for suffix, name in ("", "prediction"), ("_log_likelihood", "total_log_likelihood"):
        for key, measure in ("rhat", array_stats.rhat), ("ess", array_stats.ess):
            expected = np.median(measure(tree.posterior[name].to_numpy().astype(float), chain_axis=0, draw_axis=1))
            assert model.diagnostics_[key + suffix] == pytest.approx(expected)


@pytest.mark.parametrize("prior", ["auto", "classic"])
@pytest.mark.parametrize("kind", [BayesianNetClassifier, BayesianNetRegressor])
def test_a_convolutional_net_can_be_sampled(kind, prior):
    rng = np.random.default_rng(0)
    images, upright = rng.normal(0, 0.2, (120, 6, 6)), np.arange(120) % 2
    for image, is_upright, place in zip(images, upright, rng.integers(6, size=120), strict=True):
        (image.T if is_upright else image)[place] += 1
    network, rows = Network((6, 6), [SharedWeight(3, 3), MaxPool(2), Dense(1)]), images.reshape(120, -1)
    model = short(kind, network=network, prior=prior, n_warmup=80, max_steps=32).fit(rows[:80], upright[:80])
    assert np.mean(model.predict(rows[80:]).round() == upright[80:]) > 0.9


def test_progress_is_shown_on_request(capsys):
    short(verbose=True).fit(X, y)
    assert "Sampling" in capsys.readouterr().err
