"""Only the ratios of the rows' weights count, and every step that can take them gets the same ones."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, zero_one_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, MinMaxScaler, StandardScaler

from esl11bench.harness.evaluation.encoding import Rows
from esl11bench.harness.evaluation.keywords import weight_options
from esl11bench.harness.evaluation.predicting import Model
from esl11bench.harness.study.building import build
from esl11bench.harness.study.methods import choose_methods
from esl11bench.harness.study.spec import Study
from tests.evaluation.inline import compare

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 6))
Y = (X[:, 0] + RNG.normal(size=90) > 0).astype(int)
WEIGHTS = np.exp(X[:, 0]) * (np.arange(90) % 9 > 0)


@pytest.mark.parametrize("metric", ["log_loss", make_scorer(zero_one_loss, normalize=False, greater_is_better=False)])
def test_no_score_or_chosen_setting_depends_on_the_unit(metric):
    def outcome(unit):
        results = compare(
            X, Y, weights=unit * WEIGHTS, estimators={"mine": LogisticRegression()}, methods=["boosted-trees"],
            search={"mine": {"C": [0.01, 1, 100]}}, features="all,screened", folds=2, metric=metric,
            settings={"tuning": {"candidates": 3}, "method": {"boosted-trees": {"params": {"n_estimators": 10}}}},
        )  # fmt: skip
        return results.scores[["settings", "n_features", "ber", "brier", results.study.metric.name]]

    expected = outcome(1)
    for unit in 1e-9, 3e7:
        pd.testing.assert_frame_equal(outcome(unit), expected, rtol=1e-9)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_every_default_method_is_offered_the_weights(task):
    for method in choose_methods(Study(), [], task):
        assert weight_options(build(method, {}), WEIGHTS), method.name


@pytest.mark.parametrize("is_searched", [False, True])
def test_each_step_of_a_pipeline_that_takes_weights_gets_them(is_searched):
    steps = make_pipeline(StandardScaler(), MinMaxScaler()), "passthrough", KBinsDiscretizer(2)
    pipeline = make_pipeline(*steps, LogisticRegression())
    model = Model(GridSearchCV(pipeline, {}, cv=2) if is_searched else pipeline, 2, is_builtin=False)
    model.fit(Rows(X, Y, 1000 * WEIGHTS))
    fitted = model.estimator.best_estimator_ if is_searched else model.estimator
    np.testing.assert_allclose(fitted[0][0].mean_, np.average(X, axis=0, weights=WEIGHTS), atol=1e-6)
    assert fitted[0][0].n_samples_seen_ == pytest.approx(np.count_nonzero(WEIGHTS))
    assert fitted[:-1].transform(X)[:, [1]].mean() < 0.35  # the weighted median is high
