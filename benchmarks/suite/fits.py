"""Whole fits: their time, the memory that they allocate, and their test error."""

import tracemalloc

import numpy as np
from sklearn.base import BaseEstimator

from .common import SCALES, Timed, generated, on_any_commit, shaped, tracked, with_classic_prior

_SHORTENED = {
    "bayesian-net": {"n_warmup": 40, "n_draws": 40, "max_steps": 32},
    "boosted-trees": {"n_estimators": 30},
    "boosted-nets": {"n_estimators": 30},
    "random-forest": {"n_estimators": 30},
    "bagged-nets": {"n_estimators": 4},
}
METHODS = list(_SHORTENED)


def estimator(method: str) -> BaseEstimator:
    """A study's method, untuned, and shortened so that ten times the rows stay affordable."""
    from esl11bench.harness.study.building import Method, build
    from esl11bench.harness.study.spec import builtin_specs

    if method == "boosted-trees":  # the method tunes itself, which is another job than one fit
        from esl11bench.rivals.trees import BoostedTrees

        return BoostedTrees(**_SHORTENED[method], max_bin=64, random_state=0)
    model = build(Method(method, builtin_specs()[method], method), _SHORTENED[method], seed=0)
    return with_classic_prior(model)


class Fit(Timed):
    params = METHODS, ["madelon-shaped", "arcene-shaped", "dorothea-shaped"], SCALES
    param_names = "method", "shape", "scale"

    @on_any_commit
    def setup(self, method: str, shape: str, scale: int) -> None:
        self.model = estimator(method)
        self.X, self.y = shaped(shape, scale)
        self.model.fit(self.X[:50], self.y[:50])  # every size runs the same machine code

    def time_fit(self, *_: object) -> None:
        self.model.fit(self.X, self.y)


class Allocation:
    """By tracemalloc, which sees the kernels' arrays too. asv's peakmem would count the whole process."""

    params = ["bayesian-net", "boosted-nets", "bagged-nets"], ["madelon-shaped", "dorothea-shaped"], SCALES
    param_names = Fit.param_names
    setup = Fit.setup

    @tracked("bytes", ratio=1.2, slack=200_000)
    def track_peak_bytes(self, *_: object) -> float:
        tracemalloc.start()
        try:
            self.model.fit(self.X, self.y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


class Accuracy:
    params = METHODS
    param_names = ["method"]

    @on_any_commit
    def setup(self, method: str) -> None:
        self.model = estimator(method)

    @tracked("error rate", ratio=1.1, slack=0.005)
    def track_test_error(self, _: str) -> float:
        X, y = generated(6000, 20)
        n_train = len(y) // 6
        errors = []
        for seed in range(3):
            self.model.set_params(random_state=seed).fit(X[:n_train], y[:n_train])
            errors.append(1 - self.model.score(X[n_train:], y[n_train:]))
        return np.mean(errors)


class Screening(Timed):
    params = ["arcene-shaped", "dorothea-shaped"], SCALES
    param_names = "shape", "scale"

    @on_any_commit
    def setup(self, shape: str, scale: int) -> None:
        from esl11bench import UnivariateScreen

        self.model = UnivariateScreen(random_state=0)
        if shape == "arcene-shaped":
            self.X, self.y = generated(100 * scale, 10_000)
        else:
            self.X, self.y = generated(800 * scale, 100_000, 0.009)

    def time_screen(self, *_: object) -> None:
        self.model.fit(self.X, self.y)


class Relevance(Timed):
    params = ["madelon-shaped", "dexter-shaped"], SCALES
    param_names = "shape", "scale"

    @on_any_commit
    def setup(self, shape: str, scale: int) -> None:
        from esl11bench import ARDSelector

        self.model = ARDSelector(10, random_state=0)
        self.X, self.y = shaped(shape, scale)
        self.model.fit(self.X[:50], self.y[:50])

    def time_ard(self, *_: object) -> None:
        self.model.fit(self.X, self.y)


class Pursuit(Timed):
    params = ["spline", "local_linear"], SCALES
    param_names = "smoother", "scale"

    @on_any_commit
    def setup(self, smoother: str, scale: int) -> None:
        from esl11bench import ProjectionPursuitRegressor

        draws = np.random.default_rng(0).standard_normal((1000 * scale, 3))
        X = draws[:, :2]
        noise = draws[:, 2]
        y = np.tanh(X @ [3, 3]) + (X @ [3, -3]) ** 2 + 0.3 * noise
        self.prepare(lambda: ProjectionPursuitRegressor(2, smoother=smoother, random_state=0).fit(X, y))

    def time_pursuit(self, *_: object) -> None:
        self.work()
