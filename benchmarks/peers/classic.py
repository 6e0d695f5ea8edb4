"""The classic Bayesian net on the challenge's sets, and the inputs that its sampler sees, for the peers to get too."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.suite.common import Matrix
from esl11bench import BayesianNetClassifier, UnivariateScreen, load_dataset
from esl11bench.bayes.terms import rowspace
from esl11bench.training.scaling import Inputs

HIDDEN = 20, 8
N_FEATURES = {"madelon": 20, "dexter": 300, "dorothea": 400, "arcene": 1000}


class Split(NamedTuple):
    X: Matrix
    y: np.ndarray
    X_valid: Matrix
    y_valid: np.ndarray


def challenge_set(name: str) -> Split:
    """Madelon's real features, or another set's best by t-test."""
    data = load_dataset(name)
    if data.is_probe is None:
        columns = UnivariateScreen(N_FEATURES[name]).fit(data.X_train, data.y_train).get_support(indices=True)
    else:
        columns = np.flatnonzero(~data.is_probe)
    y = (data.y_train > 0).astype(int)
    y_valid = (data.y_test > 0).astype(int)
    return Split(data.X_train[:, columns], y, data.X_test[:, columns], y_valid)


def classic_net(**settings: int | str) -> BayesianNetClassifier:
    return BayesianNetClassifier(HIDDEN, prior="classic", sampler="exact", **settings)


def fixed_lengths(smoke: bool) -> dict[str, int]:
    """For timing a fit whose work must not vary."""
    if smoke:
        return {"n_warmup": 2, "n_draws": 8, "max_steps": 4}
    return {"n_warmup": 150, "n_draws": 400}


def sampler_inputs(X: Matrix, y: np.ndarray, *others: Matrix) -> list[Inputs]:
    """X, then the other rows, as our sampler sees them: scaled, and either sparse or turned to their principal axes."""
    model = classic_net(n_warmup=1, n_draws=8, max_steps=2).fit(X, y)
    return [model._net.features(rows) for rows in (X, *others)]


@contextmanager
def without_row_space() -> Iterator[None]:
    """Within this, our fits leave their inputs unrotated."""
    with mock.patch.object(rowspace, "is_worthwhile", return_value=False) as asked:
        yield
    if not asked.called:
        raise RuntimeError("The fit did not ask is_worthwhile, so it may have rotated its inputs after all")
