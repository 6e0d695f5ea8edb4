import numpy as np
import pytest

import esl11bench as eb
from esl11bench.errors import InputError
from esl11bench.estimators.settings import checked_weights, real, whole

X = np.random.default_rng(0).normal(size=(20, 3))
y = np.arange(20) % 2


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (eb.NeuralNetClassifier(momentum=1), "'momentum' .* a number of at least 0 and below 1, not 1"),
        (eb.NeuralNetClassifier(max_epochs=2.0), "'max_epochs' .* a whole number of at least 1, not 2.0"),
        (eb.NeuralNetRegressor(weight_decay="0.1"), "'weight_decay' parameter of NeuralNetRegressor"),
        (eb.NeuralNetRegressor(solver=["adam"]), "'solver' .* 'adam' or 'sgd'"),
        (eb.BaggedNetClassifier(hidden_layer_sizes="20"), "'hidden_layer_sizes'"),
        (eb.BoostedNetClassifier(random_state=-1), "'random_state'"),
        (eb.ProjectionPursuitRegressor(tol=np.nan), "'tol'"),
        (eb.UnivariateScreen(k=0), "'k'"),
        (eb.ARDSelector(task="ranking"), "'task'"),
        (eb.ARDSelector(n_chains=0), "'n_chains' parameter of ARDSelector"),
    ],
)
def test_a_wrong_setting_is_named_by_an_error_of_value_and_of_type(estimator, message):
    with pytest.raises(InputError, match=message) as caught:
        estimator.fit(X, y)
    assert isinstance(caught.value, ValueError) and isinstance(caught.value, TypeError)


def test_limits_are_open_or_closed_as_they_say():
    values = [-np.inf, 0, np.float32(0.5), 1, np.inf, np.nan, None]
    assert [value for value in values if real(at_least=0, below=1).includes(value)] == [0, 0.5]
    assert [value for value in values if real(above=0).includes(value)] == [0.5, 1]
    assert [value for value in [0, np.int8(1), 2.0, 3, 4] if whole(1, 3).includes(value)] == [1, 3]


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1], [[1], [1], [1]]])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        checked_weights(weights, 3)
