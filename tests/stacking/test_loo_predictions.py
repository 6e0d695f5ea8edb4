import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut

import esl11bench as eb

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
LINEAR = {"hidden_layer_sizes": (), "prior": "classic", "n_warmup": 40, "n_draws": 500, "random_state": 0}


@pytest.mark.parametrize("kind", [eb.BayesianNetClassifier, eb.BayesianNetRegressor])
def test_they_are_what_fits_without_each_row_predict(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24, 2))
    y = X[:, 0] + rng.normal(size=24)
    y, method = (y > 0, "predict_proba") if kind is eb.BayesianNetClassifier else (y, "predict")
    refitted = np.concatenate(
        [getattr(kind(**LINEAR).fit(X[train], y[train]), method)(X[test]) for train, test in LeaveOneOut().split(X)]
    )
    model = kind(**LINEAR).fit(X, y)
    in_fit = getattr(model, method)(X)
    assert np.abs(model.loo_predict() - refitted).mean() < 0.4 * np.abs(in_fit - refitted).mean()
