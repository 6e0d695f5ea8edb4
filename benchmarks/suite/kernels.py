"""One gradient of each kind of layer, an epoch, a trajectory, and a chain whose rows threads share."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator

from .common import SCALES, Timed, generated, on_any_commit, with_classic_prior
from .released import metric_arguments

if TYPE_CHECKING:
    from esl11bench.training.objective import Problem

KERNELS = ["dense", "dense-wide", "sparse", "local", "shared", "max-pool", "average-pool", "lenet-5"]


def problem_for(kernel: str, scale: int) -> "Problem":
    """A net whose time goes mostly to that kernel, on rows of the shape of the set that uses it."""
    from esl11bench.kernels.net.tables import BERNOULLI
    from esl11bench.network import AveragePool, Dense, MaxPool, Network, SharedWeight, lecun_net, lenet5
    from esl11bench.network.layout import lay_out
    from esl11bench.training.objective import Problem, with_unit_weights
    from esl11bench.training.scaling import fit_scaler

    def small(n_inputs: int) -> Network:
        return Network(n_inputs, [Dense(20), Dense(8), Dense(1)])

    def pooled(pool: MaxPool | AveragePool) -> Network:
        return Network((28, 28), [SharedWeight(6, 1, activation="identity"), pool, pool, Dense(1)])

    network, n_rows, density = {
        "dense": (small(20), 2000, 1),
        "dense-wide": (small(1000), 700, 1),
        "sparse": (small(400), 800, 0.014),
        "sparse-wide": (small(20_000), 1000, 0.0005),
        "local": (lecun_net(3), 320, 1),
        "shared": (lecun_net(5), 320, 1),
        "max-pool": (pooled(MaxPool(2)), 64, 1),
        "average-pool": (pooled(AveragePool(2)), 64, 1),
        "lenet-5": (lenet5(), 64, 1),
    }[kernel]
    X, y = generated(scale * n_rows, network.n_inputs, density)
    scaler = fit_scaler(X, network, "none", reshape=False)
    targets = with_unit_weights(np.tile(y[:, None], network.n_outputs))
    return Problem(lay_out(network), scaler(X), targets, BERNOULLI)


class Gradient(Timed):
    params = KERNELS, SCALES
    param_names = "kernel", "scale"

    @on_any_commit
    def setup(self, kernel: str, scale: int) -> None:
        from esl11bench.training.objective import Objective, starting_point

        problem = problem_for(kernel, scale)
        objective = Objective(problem)
        weights = starting_point(problem.layout, np.random.default_rng(0))
        gradient = np.empty_like(weights)
        self.prepare(lambda: objective(weights, gradient))

    def time_gradient(self, *_: object) -> None:
        self.work()


class Epoch(Timed):
    params = ["dense", "sparse", "sparse-wide", "shared"], [1, 32], SCALES
    param_names = "kernel", "batch_size", "scale"

    @on_any_commit
    def setup(self, kernel: str, batch_size: int, scale: int) -> None:
        from esl11bench.training.descent import DescentSettings, descend

        problem = problem_for(kernel, scale)
        settings = DescentSettings("sgd", 0.001, batch_size=batch_size, max_epochs=1)
        self.prepare(lambda: descend(problem, settings, np.random.default_rng(0), lambda _: None))

    def time_epoch(self, *_: object) -> None:
        self.work()


class Trajectory(Timed):
    params = ["dense", "sparse"], SCALES
    param_names = "kernel", "scale"

    @on_any_commit
    def setup(self, kernel: str, scale: int) -> None:
        from esl11bench.kernels.hmc.leapfrog import Particle, leapfrog
        from esl11bench.training.objective import Objective, starting_point

        problem = problem_for(kernel, scale)
        objective = Objective(problem)
        start = starting_point(problem.layout, np.random.default_rng(0))
        particle = Particle(start.copy(), start.copy(), start.copy())
        steps = np.full_like(start, 1e-4)
        metric = metric_arguments(steps, precisions=np.ones_like(start))

        def fifty_steps() -> None:
            particle.position[:] = start
            particle.momentum[:] = 1
            particle.gradient[:] = 0
            leapfrog(particle, *metric, 50, *objective.arguments)

        self.prepare(fifty_steps)

    def time_trajectory(self, *_: object) -> None:
        self.work()


def one_exact_chain(model: BaseEstimator) -> BaseEstimator:
    """Every gradient is then of all the rows, on any commit."""
    if "sampler" in model.get_params():
        model.set_params(sampler="exact")
    return model.set_params(n_chains=1)


class OneChain(Timed):
    params = [1, 2]
    param_names = ["n_jobs"]

    @on_any_commit
    def setup(self, n_jobs: int) -> None:
        from esl11bench import BayesianNetClassifier

        X, y = generated(10_000, 20)
        model = BayesianNetClassifier((20, 8), n_warmup=20, n_draws=20, max_steps=32, n_jobs=n_jobs, random_state=0)
        model = one_exact_chain(with_classic_prior(model))
        self.prepare(lambda: model.fit(X, y))

    def time_fit(self, _: int) -> None:
        self.work()
