import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import esl11bench as eb

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHORT = {"hidden_layer_sizes": 3, "n_chains": 1, "max_steps": 8, "n_warmup": 10, "n_draws": 10}


@parametrize_with_checks(
    [
        eb.StackedClassifier([("net", eb.BayesianNetClassifier(**SHORT)), "boosting"], n_folds=2),
        eb.StackedRegressor(["plain-boosting", "gaussian-process"], n_folds=2),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.long
@parametrize_with_checks([eb.StackedClassifier(), eb.StackedRegressor()])
def test_scikit_learn_checks_with_the_default_members(estimator, check):
    check(estimator)
