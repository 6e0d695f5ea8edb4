"""Generated data of the real sets' shapes, and what every benchmark does alike."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .released import give_modules_todays_names

Matrix = np.ndarray | sparse.csr_array


class Shape(NamedTuple):
    n_rows: int
    n_columns: int
    density: float


class Allowance(NamedTuple):
    """The gate fails above `ratio` times the base's figure, plus `slack`."""

    ratio: float
    slack: float


SCALES = [1, 10]  # times the rows
# After screening.
SHAPES = {
    "madelon-shaped": Shape(2000, 20, 1.0),
    "arcene-shaped": Shape(100, 1000, 1.0),
    "dexter-shaped": Shape(300, 300, 0.06),
    "dorothea-shaped": Shape(800, 400, 0.014),
}


def generated(n_rows: int, n_columns: int, density: float = 1.0, n_classes: int = 2) -> tuple[Matrix, np.ndarray]:
    """Classes that a small net can learn, but not perfectly."""
    rng = np.random.default_rng(0)
    if density < 1:
        X = sparse.random_array((n_rows, n_columns), density=density, format="csr", dtype=np.float32, rng=rng)
    else:
        X = rng.standard_normal((n_rows, n_columns), np.float32)
    sums = X @ rng.standard_normal((n_columns, 3))
    sums = (sums - sums.mean(0)) / sums.std(0)
    signal = sums[:, 0] + np.tanh(sums[:, 1]) * sums[:, 2] + 0.4 * rng.standard_normal(n_rows)
    boundaries = np.quantile(signal, np.arange(1, n_classes) / n_classes)
    return X, np.digitize(signal, boundaries)


def shaped(name: str, scale: int = 1) -> tuple[Matrix, np.ndarray]:
    shape = SHAPES[name]
    return generated(scale * shape.n_rows, shape.n_columns, shape.density)


def with_classic_prior(model: BaseEstimator) -> BaseEstimator:
    """The one Bayesian model that every commit has, so that like is compared with like."""
    if "prior" in model.get_params():
        model.set_params(prior="classic")
    if "sampler" in model.get_params():
        model.set_params(sampler="exact")
    return model


def on_any_commit(setup: Callable[..., None]) -> Callable[..., None]:
    """Wrap a `setup`. On a commit that lacks what it imports, it raises NotImplementedError, and asv skips it."""

    @functools.wraps(setup)
    def guarded(*arguments: object) -> None:
        warnings.simplefilter("ignore")
        try:
            give_modules_todays_names()
            setup(*arguments)
        except ImportError as error:
            raise NotImplementedError(str(error)) from error

    return guarded


def tracked(unit: str, ratio: float, slack: float = 0.0) -> Callable[[Callable[..., float]], Callable[..., float]]:
    """Mark a figure where lower is better, with its `Allowance`."""

    def decorate(track: Callable[..., float]) -> Callable[..., float]:
        @functools.wraps(track)
        def finite(*arguments: object) -> float:
            value = float(track(*arguments))
            if not math.isfinite(value):  # asv would let NaN pass
                raise ValueError(f"{track.__name__} gave {value}")
            return value

        finite.unit = unit
        finite.allowance = Allowance(ratio, slack)
        return finite

    return decorate


class Timed:
    """Subclasses' `setup` sets `work` through `prepare`, which runs it once so that nothing compiles in the timing."""

    repeat = (3, 10, 5.0)
    rounds = 1
    warmup_time = 0

    def prepare(self, work: Callable[[], object]) -> None:
        self.work = work
        work()
