"""What the default Bayesian fit costs and scores, and what an effective sample of the classic model costs."""

import functools
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import log_loss

from .common import SHAPES, generated, on_any_commit, shaped, tracked, with_classic_prior

SEEDS = range(3)
_TEST_ROWS = 2000


class DefaultRun(NamedTuple):
    seconds: float
    log_loss: float


class ClassicRun(NamedTuple):
    seconds_per_ess: float
    gradients_per_ess: float
    acceptance: float


@functools.cache
def _default_runs(name: str) -> list[DefaultRun]:
    from esl11bench import BayesianNetClassifier

    shape = SHAPES[name]
    X, y = generated(shape.n_rows + _TEST_ROWS, shape.n_columns, shape.density)
    n_train = round(len(y) * shape.n_rows / (shape.n_rows + _TEST_ROWS))
    BayesianNetClassifier(n_warmup=1, n_draws=8).fit(X[:50], y[:50]).predict_proba(X[:50])  # loads the kernels
    runs = []
    for seed in SEEDS:
        start = time.perf_counter()
        model = BayesianNetClassifier(random_state=seed).fit(X[:n_train], y[:n_train])
        probabilities = model.predict_proba(X[n_train:])
        runs.append(DefaultRun(time.perf_counter() - start, log_loss(y[n_train:], probabilities)))
    return runs


@functools.cache
def _classic_runs(name: str) -> list[ClassicRun]:
    from esl11bench import BayesianNetClassifier

    X, y = shaped(name)
    with_classic_prior(BayesianNetClassifier(n_warmup=1, n_draws=8)).fit(X[:50], y[:50])  # loads the kernels
    runs = []
    for seed in SEEDS:
        model = with_classic_prior(BayesianNetClassifier(n_warmup=150, n_draws=400, random_state=seed))
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        ess = model.diagnostics_["ess"] or 1.0  # a stuck chain is worth one draw
        runs.append(ClassicRun(seconds / ess, model.n_gradients_ / ess, model.diagnostics_["acceptance"]))
    return runs


class DefaultFit:
    """Fitting and predicting with each commit's own defaults, whatever its prior and its rule for stopping."""

    params = ["madelon-shaped", "arcene-shaped", "dexter-shaped"]
    param_names = ["shape"]

    @on_any_commit
    def setup(self, shape: str) -> None:
        self.runs = _default_runs(shape)

    # The chains choose their own length, so a change of rounding alone moves the time by more than a kernel's 15%.
    @tracked("seconds", ratio=1.8)
    def track_seconds(self, _: str) -> float:
        return np.median([run.seconds for run in self.runs])

    @tracked("nats", ratio=1.05, slack=0.005)
    def track_log_loss(self, _: str) -> float:
        return np.mean([run.log_loss for run in self.runs])


class Efficiency:
    """The classic prior, with chains of a fixed length."""

    params = ["madelon-shaped", "arcene-shaped", "dexter-shaped"]
    param_names = ["shape"]

    @on_any_commit
    def setup(self, shape: str) -> None:
        from esl11bench.bayes.mcmc.adaptation import TARGET_ACCEPTANCE

        self.target = TARGET_ACCEPTANCE
        self.runs = _classic_runs(shape)

    @tracked("seconds", ratio=1.8)
    def track_seconds_per_ess(self, _: str) -> float:
        return np.median([run.seconds_per_ess for run in self.runs])

    @tracked("gradients", ratio=1.4)
    def track_gradients_per_ess(self, _: str) -> float:
        return np.median([run.gradients_per_ess for run in self.runs])

    @tracked("probability", ratio=1, slack=0.06)
    def track_acceptance_miss(self, _: str) -> float:
        acceptance = np.mean([run.acceptance for run in self.runs])
        return abs(acceptance - self.target)


class OtherTables:
    """Whole default fits down the paths that the screened sets' shapes do not take."""

    params = ["regression", "rough-target", "many-rows", "large-categories", "images"]
    param_names = ["table"]
    timeout = 900

    @on_any_commit
    def setup(self, table: str) -> None:
        import esl11bench
        from esl11bench.network import lenet5

        self.model = esl11bench.BayesianNetClassifier(random_state=0)
        if table == "regression":
            self.model = esl11bench.BayesianNetRegressor(random_state=0)
            self.X, _ = generated(500, 6)
            self.y = np.sin(self.X[:, 0]) * self.X[:, 1] + 0.05 * np.random.default_rng(1).normal(size=len(self.X))
        elif table == "rough-target":
            self.model = esl11bench.BayesianNetRegressor(random_state=0)
            self.X, _ = generated(3000, 4)
            self.y = np.sin(4 * self.X[:, :3]).prod(1) + 0.1 * np.random.default_rng(1).normal(size=len(self.X))
        elif "sampler" not in self.model.get_params():
            raise NotImplementedError("Without minibatches, these would take minutes")
        elif table == "images":
            self.model.set_params(network=lenet5(), sampler="minibatch", n_chains=1, n_warmup=0, n_draws=1)
            self.X, self.y = generated(640, 784, 1.0, 10)
        else:
            self.X, self.y = generated(20_000, 8)
            if table == "large-categories":
                self.X = pd.DataFrame((100 * self.X).round()).astype("category")
        clone(self.model).set_params(n_chains=1, n_warmup=0, n_draws=1).fit(
            self.X[:50], self.y[:50]
        )  # loads the kernels

    @tracked("seconds", ratio=1.3)
    def track_seconds(self, _: str) -> float:
        start = time.perf_counter()
        self.model.fit(self.X, self.y)
        return time.perf_counter() - start
