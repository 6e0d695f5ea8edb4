"""Scores are what a fit by hand and another library would give."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_diabetes, load_wine
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

from esl11bench import InputError
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.evaluation.encoding import Rows, encode
from esl11bench.harness.evaluation.predicting import Model
from tests.evaluation.inline import compare

FOLDS = KFold(2, shuffle=True, random_state=0)


@pytest.mark.filterwarnings("ignore:Tuning passed over")
def test_scores_are_those_of_a_fit_by_hand():
    X, codes = load_wine(return_X_y=True)
    y = np.array(["b", "A", "c"])[codes]
    estimators = {"bayes": GaussianNB(), "no chances": LinearSVC(), "tuned": KNeighborsClassifier()}
    search = {"tuned": {"n_neighbors": [70, 3, 10**6]}}
    results = compare(X, y, estimators=estimators, search=search, folds=3, metric="log_loss")
    scores, predictions = results
    for split, part in predictions.query("method == 'bayes'").groupby("split"):
        train, test = np.setdiff1d(np.arange(len(y)), part.row), part.row
        chances = GaussianNB().fit(X[train], y[train]).predict_proba(X[test])
        np.testing.assert_allclose(part[["probability_A", "probability_b", "probability_c"]], chances)
        row = scores.query("method == 'bayes'").iloc[split]
        assert part.truth.tolist() == y[test].tolist()
        assert row.log_loss == pytest.approx(metrics.log_loss(y[test], chances))
        assert row.ber == pytest.approx(1 - metrics.balanced_accuracy_score(part.truth, part.predicted_balanced))
    without = scores.query("method == 'no chances'")
    assert without.error.notna().all() and without[["log_loss", "auc", "brier"]].isna().all(axis=None)
    assert results.ranks.method.iloc[-1] == "no chances" and "<table" in results._repr_html_()
    assert "1000000" not in "".join(scores.settings) and (scores.query("method == 'tuned'").tune_seconds > 0).all()


@pytest.mark.parametrize("methods", [["projection-pursuit"], pytest.param(None, marks=pytest.mark.long)])
def test_a_continuous_target_ranks_regressors_by_squared_error(methods):
    X, y = load_diabetes(return_X_y=True)
    scores, predictions = compare(X[:150], y[:150], estimators=LinearRegression, methods=methods, holdout=0.3)
    assert set(scores.status) == {"ok"} and len(scores) == (2 if methods else 6) and scores.error.isna().all()
    by_hand = predictions.groupby("method", sort=False).apply(lambda part: np.mean((part.truth - part.predicted) ** 2))
    np.testing.assert_allclose(scores.mse, by_hand)
    assert scores.mse.median() < 0.8 * y.var()


def test_encoding_learns_from_training_rows():
    frame = pd.DataFrame({"size": [1, 3, np.nan, 100, np.nan], "kind": pd.Categorical(["a", "b", None, "new", "a"])})
    X, names, _ = encode(Dataset("", frame, np.zeros(5)), np.arange(3))
    assert names == ("size", "size: missing", "kind: missing", "kind: a", "kind: b")
    assert X[3:].tolist() == [[100, 0, 0, 0, 0], [2, 1, 0, 1, 0]]


@pytest.mark.parametrize("estimator", [XGBClassifier(n_estimators=20), LogisticRegression(), DummyClassifier()])
def test_a_fold_that_lacks_a_class_keeps_the_columns_in_place(estimator):
    y = np.repeat([0, 2, 3], [30, 20, 10])
    model = Model(estimator, 4, False)
    model.fit(Rows(y[:, None].astype(float), y))
    chances = model.predict(y[:, None].astype(float), y).probabilities
    np.testing.assert_allclose(chances.mean(0), [1 / 2, 0, 1 / 3, 1 / 6], atol=0.03)


def patients(n_rows=120):
    rng = np.random.default_rng(0)
    ward = rng.choice(["North", "South", "East"], n_rows)
    age = rng.normal(50, 10, n_rows)
    ill = (age - 50) / 10 + (ward == "North") + rng.normal(size=n_rows) > 0.3
    age[::9] = np.nan
    index = pd.Index([f"p{number}" for number in rng.permutation(n_rows)], name="patient")
    return pd.DataFrame({"Age (years)": age, "ward": pd.Categorical(ward), "ill": np.where(ill, "yes", "no")}, index)


def test_a_frame_reaches_the_users_pipeline_as_it_is_and_predictions_keep_its_index():
    frame = patients()
    frame.loc[frame.index[3], "ill"] = None
    columns = make_column_transformer((SimpleImputer(), ["Age (years)"]), (OneHotEncoder(), ["ward"]))
    estimators = {
        "pipeline": make_pipeline(columns, LogisticRegression()),
        "native": XGBClassifier(n_estimators=5, enable_categorical=True),
    }
    options = {"methods": ["mine"], "settings": {"method": {"mine": {"like": "nearest-neighbours"}}}, "cv": FOLDS}
    scores, predictions = compare(frame, estimators=estimators, inputs="frame", **options)
    known = frame.dropna(subset="ill")
    for name, estimator in estimators.items():
        by_hand = cross_val_score(estimator, known.iloc[:, :2], known.ill == "yes", cv=FOLDS, scoring="neg_log_loss")
        np.testing.assert_allclose(scores.log_loss[scores.method == name], -by_hand, rtol=1e-5)
    joined = predictions.join(frame)
    assert (joined.truth == joined.ill).all() and len(joined) == 3 * len(known)
    assert scores.query("method == 'mine'").log_loss.tolist() == compare(frame, **options).scores.log_loss.tolist()


def test_weights_count_in_fits_and_scores_and_a_method_that_takes_none_is_marked():
    X, y = load_diabetes(return_X_y=True)
    weights = np.random.default_rng(0).exponential(size=len(y)) * (np.arange(len(y)) % 7 > 0)
    estimators = {
        "plain": Ridge(),
        "nested": make_pipeline("passthrough", make_pipeline(Ridge())),
        "searched": GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=2),
        "wrapped": TransformedTargetRegressor(Ridge()),
        "none": KNeighborsRegressor(),
    }
    results = compare(X, y, weights=weights, estimators=estimators, cv=FOLDS)
    for identity, cell in results.study.cells.items():
        train, test = list(FOLDS.split(X))[identity.split]
        if identity.method == "none":
            model = KNeighborsRegressor().fit(X[train], y[train])
        else:
            model = Ridge().fit(X[train], y[train], weights[train] / weights[train][weights[train] > 0].mean())
        expected = metrics.mean_squared_error(y[test], model.predict(X[test]), sample_weight=weights[test])
        row = results.scores.query("method == @identity.method and split == @identity.split")
        assert row.mse.item() == pytest.approx(expected) and cell.ignored_weights == (identity.method == "none")


@pytest.mark.parametrize(
    ("estimator", "takes_weights"),
    [
        (VotingClassifier([("a", GaussianNB()), ("b", "drop")], voting="soft"), True),
        (StackingClassifier([("a", GaussianNB())], cv=2), True),
        (RFE(LogisticRegression(), n_features_to_select=2), True),
        (VotingClassifier([("a", GaussianNB()), ("b", KNeighborsClassifier())], voting="soft"), False),
        (VotingClassifier([("a", make_pipeline(GaussianNB()))], voting="soft"), False),
        (OneVsRestClassifier(GaussianNB()), False),
        (FixedThresholdClassifier(GaussianNB()), False),
    ],
)
def test_a_wrapper_gets_weights_only_if_it_can_pass_them_on(estimator, takes_weights):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(40, 2)), np.arange(40) % 2, rng.permutation([0.25, 0.75, 1.25, 1.75] * 10)
    model = Model(clone(estimator), 2, is_builtin=False)
    model.fit(Rows(X, y, weights))
    by_hand = clone(estimator).fit(X, y, **({"sample_weight": weights} if takes_weights else {}))
    assert model.is_weighted == takes_weights
    np.testing.assert_allclose(model.raw(X), by_hand.predict_proba(X))


def test_tuning_counts_the_weights():
    y = np.arange(60) % 3 == 0
    options = {
        "estimators": {"always": DummyClassifier(strategy="constant")},
        "search": {"always": {"constant": [0, 1]}},
    }
    for weight, best in (1, 0), (5, 1):
        scores = compare(np.eye(60), y, weights=np.where(y, weight, 1), folds=2, **options).scores
        assert set(scores.settings) == {f'{{"constant": {best}}}'}


def missed_cases(truth, predicted):
    return np.mean((truth == "yes") & (predicted == "no"))


fewer_missed = metrics.make_scorer(missed_cases, greater_is_better=False)
more_missed = metrics.make_scorer(missed_cases)


@pytest.mark.parametrize(
    ("metric", "best"),
    [("recall", 1), ("neg_log_loss", 0), (fewer_missed, 1), (f"{__name__}:fewer_missed", 1), (more_missed, 0)],
)
def test_a_scorer_tunes_and_ranks_in_its_own_direction(metric, best):
    y = np.where(np.arange(60) % 3 == 0, "yes", "no")
    estimators = {str(code): DummyClassifier(strategy="constant", constant=code) for code in (0, 1)}
    estimators["tuned"] = DummyClassifier(strategy="constant", constant=0)
    search = {"tuned": {"constant": [1 - best, best]}}
    results = compare(np.eye(60), y, estimators=estimators, search=search, metric=metric, folds=2)
    assert results.ranks.method.tolist() == [str(best), "tuned", str(1 - best)]
    if "missed" in str(metric):
        assert results.scores[results.study.metric.name].max() == pytest.approx(1 / 3)


@pytest.mark.parametrize(("classes", "chosen"), [([2, 3, 4], 2), (["cat", "dog", "eel"], "dog")])
def test_a_scorer_that_names_classes_sees_their_labels(classes, chosen):
    X, codes = load_wine(return_X_y=True)
    X, y = X[:, :2], np.array(classes)[codes]
    scorer = metrics.make_scorer(metrics.recall_score, labels=[chosen], average="macro")
    results = compare(X, y, task="classification", estimators=GaussianNB, metric=scorer, cv=FOLDS)
    found = results.predictions.query("truth == @chosen")
    expected = (found.predicted == chosen).groupby(found.split.to_numpy()).mean()
    assert results.scores[results.study.metric.name].tolist() == pytest.approx(expected.tolist())


def test_a_scorer_that_cannot_take_the_targets_is_refused_before_any_fit():
    options = {"task": "regression", "estimators": Ridge, "metric": "neg_mean_gamma_deviance", "dry_run": True}
    compare(np.eye(30), np.arange(1, 31), **options)
    with pytest.raises(InputError, match="cannot score the targets of data"):
        compare(np.eye(30), np.arange(30), **options)


def test_a_ranking_scorer_prefers_decisions_to_probabilities_that_tie():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    estimator = SGDClassifier(loss="modified_huber", random_state=0)
    scores = compare(X, y > 140, estimators=estimator, metric="roc_auc", cv=FOLDS).scores
    expected = cross_val_score(estimator, X, y > 140, scoring="roc_auc", cv=FOLDS)
    assert scores.roc_auc.tolist() == pytest.approx(expected.tolist()) and (scores.auc < scores.roc_auc).all()


def test_a_scorer_gets_the_decisions_of_a_model_without_probabilities():
    X, y = load_wine(return_X_y=True)
    model = make_pipeline(StandardScaler(), LinearSVC())
    scores = compare(X[:, :2], y == 1, estimators=model, metric="roc_auc", cv=FOLDS).scores
    np.testing.assert_allclose(scores.roc_auc, cross_val_score(model, X[:, :2], y == 1, cv=FOLDS, scoring="roc_auc"))


class WithQuantiles(BayesianRidge):
    def predict_quantiles(self, X, levels):
        mean, std = self.predict(X, return_std=True)
        return stats.norm.ppf(levels, mean[:, None], std[:, None])

    def log_predictive_density(self, X, y):
        return stats.norm.logpdf(y, *self.predict(X, return_std=True))


class Spread(RegressorMixin, BaseEstimator):
    def __init__(self, std=1.0):
        self.std = std

    def fit(self, X, y):
        self.mean_ = y.mean()
        return self

    def predict(self, X, return_std=False):
        mean = np.full(len(X), self.mean_)
        return (mean, np.full(len(X), self.std)) if return_std else mean


def test_a_predictive_distribution_is_scored_through_a_pipeline_and_tuned_on():
    X, y = load_diabetes(return_X_y=True)
    gaussian = make_pipeline(StandardScaler(), BayesianRidge())
    estimators = {
        "gaussian": gaussian,
        "own": make_pipeline(StandardScaler(), WithQuantiles()),
        "tuned": Spread(),
        "faulty": Spread(np.nan),
        "none": Ridge(),
    }
    search = {"tuned": {"std": [1, 77, 5000]}}
    with pytest.warns(UserWarning, match="standard deviation is not one finite number"):
        scores = compare(X, y, estimators=estimators, search=search, metric="nll", cv=FOLDS).scores
    train, test = next(FOLDS.split(X))
    normal = stats.norm(*clone(gaussian).fit(X[train], y[train]).predict(X[test], return_std=True))
    draws = normal.rvs((2, 2000, len(test)), random_state=0)
    first = scores.query("split == 0").set_index("method")
    for name in "gaussian", "own":
        assert first.nll[name] == pytest.approx(-normal.logpdf(y[test]).mean())
        assert first.coverage[name] == pytest.approx(np.mean(np.abs(normal.cdf(y[test]) - 0.5) <= 0.45))
        by_draws = np.abs(draws - y[test]).mean() - np.abs(draws[0] - draws[1]).mean() / 2
        assert first.crps[name] == pytest.approx(by_draws, rel=0.01)
    assert first.settings["tuned"] == '{"std": 77}' and (scores.cpu_seconds > 0).all()
    assert first.loc[["faulty", "none"], ["nll", "crps", "coverage"]].isna().all(axis=None)


class Undersampled(ClassifierMixin, BaseEstimator):
    """Nothing in its parameters says so."""

    def fit(self, X, y):
        rows = np.concatenate([np.flatnonzero(y == code)[: np.bincount(y).min()] for code in np.unique(y)])
        self.model_ = LogisticRegression().fit(X[rows], y[rows])
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def predict(self, X):
        return self.model_.predict(X)


def skewed(shares):
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), 3000, p=shares)
    return rng.normal(size=(3000, 2)) + np.array([[0, 0], [1, 1], [-1, 1.5]])[y], y


def own_and_reported_ber(estimator, shares):
    scores, predictions = compare(*skewed(shares), estimators=estimator, holdout=0.5, metric="ber")
    return 1 - metrics.balanced_accuracy_score(predictions.truth, predictions.predicted), scores.ber.item()


@pytest.mark.parametrize(
    ("estimator", "shares"),
    [
        (LogisticRegression(class_weight="balanced"), [0.95, 0.05]),
        (LogisticRegression(class_weight="balanced"), [0.62, 0.38]),
        (GridSearchCV(make_pipeline(LogisticRegression(class_weight="balanced")), {}, cv=2), [0.85, 0.1, 0.05]),
        (LogisticRegression(class_weight={0: 1, 1: 100}), [0.95, 0.05]),
        (RandomForestClassifier(15, min_samples_leaf=5, class_weight="balanced"), [0.95, 0.05]),
        (GaussianNB(priors=[0.5, 0.5]), [0.95, 0.05]),
        (XGBClassifier(n_estimators=30, max_depth=2, scale_pos_weight=19), [0.95, 0.05]),
        (HistGradientBoostingClassifier(max_iter=10, class_weight="balanced"), [0.95, 0.05]),
        (Undersampled(), [0.95, 0.05]),
        (Undersampled(), [0.85, 0.1, 0.05]),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.2), [0.95, 0.05]),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.8), [0.5, 0.5]),
    ],
)
def test_a_model_that_corrects_for_class_shares_is_not_corrected_again(estimator, shares):
    own, reported = own_and_reported_ber(estimator, shares)
    assert reported == pytest.approx(own)


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        GaussianNB(),
        KNeighborsClassifier(25),
        RandomForestClassifier(15),
        XGBClassifier(n_estimators=30),
    ],
)
def test_a_model_that_does_not_is_thresholded_at_the_training_share(estimator):
    X, y = skewed([0.95, 0.05])
    predictions = compare(X, y, estimators=estimator, holdout=0.5).predictions
    share = np.delete(y, predictions.row).mean()
    assert (predictions.predicted_balanced == (predictions.probability_1 > share)).all()


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_so_is_a_calibrated_model_that_memorises_its_training_rows(class_weight):
    X, y = skewed([0.9, 0.1])
    X = np.c_[X, np.random.default_rng(1).normal(size=(len(y), 40))]
    model = CalibratedClassifierCV(SVC(class_weight=class_weight), ensemble=False)
    predictions = compare(X, y, estimators=model, holdout=0.9).predictions
    share = np.delete(y, predictions.row).mean()
    assert (predictions.predicted_balanced == (predictions.probability_1 > share)).all()


def test_a_model_that_is_weighted_too_little_gets_the_rest_of_the_correction():
    own, reported = own_and_reported_ber(LogisticRegression(class_weight={0: 1, 1: 4}), [0.95, 0.05])
    _, plain = own_and_reported_ber(LogisticRegression(), [0.95, 0.05])
    assert reported == pytest.approx(plain, abs=0.015) and own > plain + 0.04


def test_stored_zeros_tell_xgboost_nothing():
    y = np.arange(60) % 2
    absent = sparse.csr_array(np.c_[np.zeros(60), np.random.default_rng(0).normal(size=60)])
    stored = sparse.csr_array(np.c_[y, absent[:, [1]].toarray()])
    stored.data[stored.indices == 0] = 0
    sets = [Dataset("absent", absent, y), Dataset("stored", stored, y)]
    losses = compare(sets, estimators=XGBClassifier(n_estimators=5), folds=2).scores.groupby("dataset").log_loss.mean()
    assert stored.nnz == 90 and losses["stored"] == losses["absent"]
