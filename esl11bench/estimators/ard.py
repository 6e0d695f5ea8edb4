"""Selecting features by automatic relevance determination."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from esl11bench.aliases import Matrix, Seed
from esl11bench.estimators.bayesian import BayesianNetClassifier, BayesianNetRegressor
from esl11bench.estimators.screen import RankingSelector
from esl11bench.estimators.settings import AUTO, COUNT, SEQUENCE, Settings, whole, with_constructor
from esl11bench.training.jobs import spawn_generators
from esl11bench.training.screening import choose_count

_MAX_STEPS = 48  # a ranking needs less precision than a prediction
_FEW_FEATURES = 50
_PASSED_ON = ("hidden_layer_sizes", "n_chains", "n_warmup", "n_draws", "n_jobs", "verbose")


@with_constructor
class ARDSelector(RankingSelector):
    """Keeps the features to which a Bayesian net with an ARD prior gives the most weight.

    It sees interactions that a univariate test misses, and keeps only some of a redundant group.
    Screen very wide data first: the cost is that of a few short Bayesian fits.

    Parameters
    ----------
    k : int or "auto"
        How many to keep. "auto" samples again in each of three folds, and takes the count with which
        kernel ridge predicts the held-out rows best. It cuts at least one feature, and at least half of a large set.
    hidden_layer_sizes, n_chains, n_warmup, n_draws, n_jobs, verbose, random_state
        As for `BayesianNetClassifier`.
    task : {"auto", "classification", "regression"}
        As for `UnivariateScreen`.

    Attributes
    ----------
    scores_ : ndarray
        Each feature's posterior relevance.
    k_ : int
    diagnostics_ : dict
        Of the sampler. Its short chains are not held to the test of convergence, so it does not warn.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 8))
    >>> ARDSelector(2, random_state=0).fit(X, X[:, 1] * X[:, 5] > 0).get_support(indices=True).tolist()
    [1, 5]
    """

    k: int | str | None = "auto"
    _: KW_ONLY
    hidden_layer_sizes: int | Sequence[int] = (20, 8)
    n_chains: int = 2
    n_warmup: int = 60
    n_draws: int = 60
    task: str = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {
        "hidden_layer_sizes": COUNT | SEQUENCE | AUTO,
        "n_warmup": whole(0) | AUTO,
        "n_draws": COUNT | AUTO,
    }

    def _rank(self, X: Matrix, y: np.ndarray, is_regression: bool) -> None:
        """Score each feature by its posterior relevance."""
        [rng] = spawn_generators(self.random_state, 1)
        kind = BayesianNetRegressor if is_regression else BayesianNetClassifier
        settings = {name: getattr(self, name) for name in _PASSED_ON}

        def sample(X: Matrix, y: np.ndarray, **changes: int) -> BayesianNetClassifier | BayesianNetRegressor:
            net = kind(prior="classic", ard=True, max_steps=_MAX_STEPS, random_state=int(rng.integers(2**31)))
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return net.set_params(**settings | changes).fit(X, y)

        net = sample(X, y)
        self.scores_, self.diagnostics_ = net.relevances_.to_numpy(), net.diagnostics_
        self.k_ = self._given_count() or choose_count(
            X,
            y,
            lambda X, y: sample(X, y, n_chains=1).relevances_.to_numpy(),
            most=max(1, self.n_features_in_ // 2, min(self.n_features_in_ - 1, _FEW_FEATURES)),
            n_folds=3,
            is_regression=is_regression,
            generous=False,
            rng=rng,
        )
