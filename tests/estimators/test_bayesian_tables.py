"""The Bayesian nets on tables as people have them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge

from esl11bench import BayesianNetClassifier, BayesianNetRegressor, GroupPrior, InputError, NetPrior
from esl11bench.bayes.cases import cases_without_copies, merged_cases
from esl11bench.bayes.terms import ridge as ridge_term
from esl11bench.bayes.terms.base import Labels
from esl11bench.bayes.terms.curves import SEARCH, find_curves
from esl11bench.bayes.terms.ridge import fit_ridge
from esl11bench.bayes.terms.thresholds import find_thresholds
from esl11bench.network import Dense, Network
from esl11bench.training.objective import gradient_work

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = {"n_warmup": 30, "n_draws": 30, "max_steps": 16, "random_state": 0}
EFFECTS = {"red": -2.0, "green": 0.0, "blue": 2.0}


def mixed_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=n_rows),
            "colour": rng.choice(list(EFFECTS), n_rows),
            "dose": rng.uniform(-1, 1, n_rows),
            "shop": pd.Categorical(rng.choice([10, 20, 30], n_rows)),
            "count": pd.array(np.where(rng.random(n_rows) < 0.3, None, rng.integers(9, size=n_rows)), "Int64"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(300, size=n_rows), "D"),
            "flag": rng.random(n_rows) < 0.5,
        }
    )
    truth = (
        frame.colour.map(EFFECTS) + 3 * frame.dose + 2 * frame["count"].isna() + (frame.day.dt.day_of_year - 150) / 100
    )
    return frame, truth.to_numpy(float) + rng.normal(0, 0.2, n_rows)


@pytest.fixture(scope="module")
def regressor():
    return BayesianNetRegressor(random_state=0).fit(*mixed_table(300, 0))


def test_levels_blanks_and_dates_are_learned_from(regressor):
    frame, y = mixed_table(200, 1)
    assert np.std(regressor.predict(frame) - y) < 0.24


def test_the_same_cells_in_other_containers_give_the_same_predictions(regressor):
    frame, _ = mixed_table(20, 1)
    expected = regressor.predict(frame)
    reordered = frame.assign(colour=pd.Categorical(frame.colour, ["mauve", *EFFECTS]), shop=frame.shop.astype(float))
    for other in reordered, frame.astype(object), frame.assign(day=frame.day.astype(str)):
        np.testing.assert_array_equal(regressor.predict(other), expected)
    np.testing.assert_allclose(regressor.predict(frame.iloc[[3]]), expected[3:4], rtol=1e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(regressor)).predict(frame), expected)


def test_an_unseen_level_or_a_new_blank_is_taken_as_average(regressor):
    frame, _ = mixed_table(50, 1)
    for changed, average in ({"colour": "mauve"}, {"colour": "green"}), ({"dose": np.nan}, {"dose": 0.0}):
        np.testing.assert_allclose(
            *(regressor.predict(frame.assign(**cells)) for cells in (changed, average)), atol=0.4
        )


@pytest.mark.parametrize("cell", ["plenty", np.inf])
def test_a_cell_of_the_wrong_kind_names_its_column(regressor, cell):
    with pytest.raises(InputError, match="'dose'"):
        regressor.predict(mixed_table(5, 1)[0].assign(dose=cell))


def test_importances_go_by_the_frames_own_columns(regressor):
    assert set(regressor.relevances_.nlargest(4).index) == {"colour", "dose", "count", "day"}
    importances = pd.Series(regressor.feature_importances_, regressor.feature_names_in_)
    assert importances.sum() == pytest.approx(1) and importances[["noise", "shop", "flag"]].sum() < 0.1


@pytest.mark.parametrize("settings", [{}, {"prior": "classic", "ard": True}])
def test_relevances_name_the_inputs_of_an_interaction(settings):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 8)), columns=list("abcdefgh"))
    model = BayesianNetClassifier(n_warmup=60, n_draws=30, random_state=0, **settings).fit(frame, frame.b * frame.f > 0)
    assert set(model.relevances_.nlargest(2).index) == {"b", "f"}


def test_effects_have_the_true_shape_and_a_narrow_band(regressor):
    frame, _ = mixed_table(100, 1)
    dose, colour = regressor.effect(frame, "dose"), regressor.effect(frame, 1).set_index("value")
    assert np.polyfit(dose["value"], dose["mean"], 1)[0] == pytest.approx(3, abs=0.1)
    assert ((dose.low < dose["mean"]) & (dose["mean"] < dose.high) & (dose.high - dose.low < 0.3)).all()
    assert (colour["mean"] - colour["mean"]["green"]).to_dict() == pytest.approx(EFFECTS, abs=0.1)
    [axes] = regressor.plot_effect(frame, "colour").axes
    assert {label.get_text() for label in axes.get_xticklabels()} == set(EFFECTS)
    with pytest.raises(InputError, match="'price'"):
        regressor.effect(frame, "price")


def test_rows_outside_the_training_data_are_told_apart(regressor):
    frame, _ = mixed_table(200, 1)
    assert np.mean(regressor.novelty(frame) > 1) < 0.05
    assert (regressor.novelty(frame.assign(dose=5.0)) > 1).all()


def test_a_thinned_model_is_smaller_and_predicts_nearly_alike(regressor):
    frame, _ = mixed_table(50, 1)
    thinned = pickle.loads(pickle.dumps(regressor.thin(10)))
    assert thinned.predict_draws(frame).shape == (2, 5, 50)
    assert len(pickle.dumps(thinned)) < len(pickle.dumps(regressor)) / 2
    np.testing.assert_allclose(thinned.predict(frame), regressor.predict(frame), atol=0.15)
    assert np.mean(thinned.novelty(frame) > 1) < 0.1 and (thinned.novelty(frame.assign(dose=5.0)) > 1).all()
    pd.testing.assert_series_equal(thinned.relevances_, regressor.relevances_)
    with pytest.raises(InputError, match="thinned"):
        thinned.sample_more(1)


def test_a_classifiers_log_density_is_the_log_of_its_probability():
    frame, score = mixed_table(100, 2)
    labels = np.array(["_low", "middle", "$high$"])[np.digitize(score, [-1, 2])]
    model = BayesianNetClassifier(**SHORT).fit(frame, labels)
    chosen = model.predict_proba(frame)[model.classes_ == labels[:, None]]
    np.testing.assert_allclose(model.log_predictive_density(frame, labels), np.log(chosen), atol=1e-9)
    assert model.effect(frame, "dose").groupby("value")["mean"].sum().to_numpy() == pytest.approx(1)
    [axes] = model.plot_effect(frame, "dose").axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == list(model.classes_)
    with pytest.warns(UserWarning, match="unreliable"):
        assert model.loo().elpd < np.log(chosen).sum()


def test_no_class_is_ruled_out_however_far_a_row_lies():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    model = BayesianNetClassifier((), prior=NetPrior(steps=None, curves=None), **SHORT).fit(X, X[:, 0] > 0)
    assert model.predict_proba([[1e6, 0]])[0, 0] == pytest.approx(1 / 2000)
    assert model.log_predictive_density([[1e6, 0]], [False])[0] == pytest.approx(-np.log(2000))


def test_a_threshold_is_found_and_is_as_sharp_as_the_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4)).astype(np.float32)
    steps = find_thresholds(X, Labels((X[:, 2] > 0.7).astype(int), np.ones(500), 2))
    assert steps.columns.tolist() == [2]
    assert X[X[:, 2] <= 0.7, 2].max() <= steps.starts[0] < steps.ends[0] <= X[X[:, 2] > 0.7, 2].min()
    assert not len(find_thresholds(X, Labels(rng.integers(2, size=500), np.ones(500), 2)).columns)
    assert not len(find_thresholds(X, Labels(rng.normal(size=500), np.ones(500), 0)).columns)


def test_only_an_input_that_curves_gets_many_basis_functions_and_they_can_follow_it():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 3)).astype(np.float32)
    wave = np.sin(9 * X[:, 1])
    curves = find_curves(X, X[:, :0], Labels(X[:, 0] + wave + rng.normal(0, 0.3, 3000), np.ones(3000), 0))
    [curve] = [curve for curve in curves if curve.n_functions > 5]
    assert curve.column == 1
    assert Ridge(1e-6).fit(both := np.hstack([X, curve(X)]), wave).score(both, wave) > 0.98
    np.testing.assert_array_equal(curve(X + 10), curve(X + 20))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(5, 400), st.integers(1, 40), st.sampled_from([0, 2, 4]), st.integers(0, 3))
def test_basis_functions_are_few_centred_and_hold_no_straight_line(seed, n_rows, n_inputs, n_classes, decimals):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(n_rows, n_inputs)).round(decimals).astype(np.float32)
    score = np.log1p(X).sum(1)
    y = score.argsort().argsort() * n_classes // n_rows if n_classes else score
    weights = rng.uniform(0.5, 2, n_rows)
    curves = find_curves(X, X[:, :0], Labels(y, weights, n_classes))
    assert sum(curve.n_functions for curve in curves) <= SEARCH.most_functions
    for curve in curves:
        line = np.column_stack([np.ones(n_rows), X[:, curve.column]])
        np.testing.assert_allclose(line.T * weights @ curve(X) / n_rows, 0, atol=1e-4)


def test_a_target_with_little_noise_is_fitted_closely_where_its_noise_is_largest():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 3))
    truth = np.exp(3 * X[:, 0] + 0.3 * X[:, 1] * X[:, 2])
    model = BayesianNetRegressor(**SHORT).fit(X[:300], truth[:300] * rng.normal(1, 0.02, 300))
    assert np.std(model.predict(X[300:]) - truth[300:]) < 0.05 * truth.std()


def test_the_ridges_held_out_logits_are_those_of_refits(monkeypatch):
    rng = np.random.default_rng(0)
    classes, weights = np.arange(15) % 3, rng.uniform(0.5, 2, 15)
    X = rng.normal(size=(15, 9)) + 2 * np.eye(9)[classes]
    monkeypatch.setattr(ridge_term, "SEARCH", ridge_term.SEARCH._replace(penalties=(0.5,)))
    monkeypatch.setattr("esl11bench.bayes.terms.ridge._best_gain", lambda *_: (0, 1))
    penalty = 0.5 * np.median(np.linalg.eigvalsh(np.cov(X.T, aweights=weights, bias=True) * weights.sum()))
    log_shares = np.log(np.bincount(classes, weights) / weights.sum())

    def refit(rows):
        indicators = np.eye(3)[classes[rows]]
        scores = Ridge(penalty).fit(X[rows], indicators, weights[rows]).predict(X)
        return scores - np.average(indicators, 0, weights[rows]) + log_shares

    ridge, held_out = fit_ridge(X, classes, weights, 3, 3)
    np.testing.assert_allclose(ridge(X), refit(np.arange(15)), atol=1e-5)
    np.testing.assert_allclose(held_out, [refit(np.arange(15) != row)[row] for row in range(15)], atol=1e-5)


@pytest.mark.parametrize(("n_classes", "separation", "most_loss"), [(4, 0.6, 0.03), (2, 0.6, 0.03), (2, 0, 0.8)])
def test_a_wide_table_is_classified_with_the_confidence_that_it_deserves(n_classes, separation, most_loss):
    rng = np.random.default_rng(0)
    y = np.arange(240) % n_classes
    X = rng.normal(size=(240, 600))
    X[:, :300] += separation * rng.normal(size=(n_classes, 300))[y]
    model = BayesianNetClassifier(**SHORT).fit(X[:40], y[:40])
    assert -model.log_predictive_density(X[40:], y[40:]).mean() < most_loss
    model.sample_more(270)  # the two differ by Monte Carlo error
    np.testing.assert_allclose(
        model.predict_proba_draws(X[40:60]).mean((0, 1)), model.predict_proba(X[40:60]), atol=0.12
    )
    assert not separation or model.feature_importances_[:300].sum() > 0.55


def coverage_and_width(model, X, y):
    low, high = model.predict_interval(X, 0.9).T
    return np.mean((low < y) & (y < high)), np.median(high - low)


def test_intervals_follow_noise_that_varies_tenfold():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (4400, 2))
    y = 1000 + 50 * (np.sin(5 * X[:, 1]) + (0.1 + 0.9 * X[:, 0]) * rng.normal(size=4400))
    model, X, y = BayesianNetRegressor(random_state=0).fit(X[:400], y[:400]), X[400:], y[400:]
    for end in X[:, 0] < 0.2, X[:, 0] > 0.8:
        assert 0.82 < coverage_and_width(model, X[end], y[end])[0] < 0.97


def test_a_few_mistyped_targets_barely_widen_the_intervals():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1150, 3))
    y = 10 + 2 * X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.3, 1150)
    clean, spoiled = (
        coverage_and_width(BayesianNetRegressor(random_state=0).fit(X[:150], targets), X[150:], y[150:])
        for targets in (y[:150], y[:150] * np.r_[[10] * 3, [1] * 147])
    )
    assert 0.85 < clean[0] < 0.95 and 0.85 < spoiled[0] < 0.98 and spoiled[1] < 1.3 * clean[1]


@pytest.mark.parametrize("prior", ["auto", "classic"])
def test_copies_of_rows_do_not_shrink_the_noise(prior):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(530, 5))
    y = X[:, 0] + rng.normal(size=530)
    copies = rng.integers(2, 9, 30)
    model = BayesianNetRegressor(prior=prior, random_state=0).fit(X[:30].repeat(copies, 0), y[:30].repeat(copies))
    assert coverage_and_width(model, X[30:], y[30:])[0] > 0.8
    assert len(model.loo().elpd_i) == copies.sum()


def test_true_replicates_all_count():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(2000, 4)).astype(float), (rng.random(2000) < 0.03).astype(float)
    cases = cases_without_copies(X, y, np.ones(2000))
    assert np.average(y[cases.rows], weights=cases.weights) == pytest.approx(y.mean())


def test_a_large_effect_in_a_few_rows_is_not_taken_for_outliers():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=800), rng.random(800) < 0.04]
    y = X[:, 0] + 100 * X[:, 1] + rng.normal(0, 0.3, 800)
    assert np.std(BayesianNetRegressor(random_state=0).fit(X[:400], y[:400]).predict(X[400:]) - y[400:]) < 0.5


def test_numbers_as_text_are_numbers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=60), "b": rng.normal(size=60)})
    expected = BayesianNetRegressor(**SHORT).fit(frame, frame.a).predict(frame)
    as_text = frame.astype(str)
    np.testing.assert_array_equal(BayesianNetRegressor(**SHORT).fit(as_text, as_text.a).predict(as_text), expected)


def test_levels_match_by_spelling_and_columns_by_their_labels_even_if_numbers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({1: pd.Categorical(rng.choice(["0", "1", "2"], 60)), 0: rng.normal(size=60)})
    y = (frame[1] == "1") + rng.normal(0, 0.1, 60)
    model = BayesianNetRegressor(**SHORT).fit(frame, y)
    np.testing.assert_array_equal(model.predict(frame.astype({1: int})), model.predict(frame))
    assert model.relevances_.idxmax() == 1 and len(model.effect(frame, 1)) == 3
    with pytest.raises(InputError, match="order"):
        model.predict(frame[[0, 1]])
    BayesianNetRegressor(network=Network(2, [Dense(1)]), **SHORT).fit(frame, y)  # one input for each column


@pytest.mark.parametrize("kind", [BayesianNetClassifier, BayesianNetRegressor])
def test_blank_targets_are_refused(kind):
    with pytest.raises(InputError, match="blanks"):
        kind().fit(np.eye(3), [1, None, 0])


def test_the_work_of_sparse_rows_with_direct_links_is_positive():
    X = sparse.random_array((2600, 20_000), density=1e-4, format="csr", rng=0)
    model = BayesianNetClassifier(2, n_chains=1, n_warmup=0, n_draws=1, max_steps=2).fit(X, np.arange(2600) % 2)
    inputs = model._net.training.inputs
    assert inputs.offsets is not None and gradient_work(model._net.model.layout, inputs) > X.nnz


@settings(max_examples=25)
@given(st.integers(0, 2**31), st.integers(1, 40), st.integers(1, 5))
def test_rows_merge_as_pandas_groups_them_whatever_their_order_or_storage(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    X, y = rng.choice([0, -0.0, 1, 2.5, np.nan], (n_rows, n_columns)), rng.integers(2, size=n_rows)
    weights, order = rng.integers(1, 5, n_rows).astype(float), rng.permutation(n_rows)
    cases = merged_cases(X, y, weights)
    expected = pd.Series(weights).groupby([*np.nan_to_num(X, nan=9).T + 0, y]).transform("sum")
    np.testing.assert_array_equal(cases.weights[cases.of_rows], expected)
    np.testing.assert_array_equal(
        merged_cases(sparse.csr_array(X[order]), y[order], weights[order]).of_rows, cases.of_rows[order]
    )


@pytest.mark.parametrize("kind", [BayesianNetClassifier, BayesianNetRegressor])
def test_a_row_of_weight_zero_is_left_out(kind):
    rng = np.random.default_rng(0)
    X, y, is_kept = rng.normal(size=(60, 3)), rng.integers(3, size=60), rng.random(60) < 0.7
    weighted, dropped = kind(**SHORT).fit(X, y, is_kept), kind(**SHORT).fit(X[is_kept], y[is_kept])
    np.testing.assert_array_equal(weighted.log_predictive_density(X, y), dropped.log_predictive_density(X, y))


@pytest.mark.parametrize(
    "make",
    [
        lambda: GroupPrior(0),
        lambda: GroupPrior(1, shape="firm"),
        lambda: NetPrior(inputs=None),
        lambda: GroupPrior(2, largest_scale=1),
        lambda: NetPrior(noise=GroupPrior(1, largest_scale=2)),
        lambda: NetPrior(hidden=GroupPrior(1, 2, 1)),
    ],
)
def test_a_senseless_prior_is_refused(make):
    with pytest.raises(InputError, match="Prior's"):
        make()
