"""The book's simulated examples."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.dataset import Dataset

_TEST_ROWS = 10_000
_TRAINING_SETS = 10
_MIXTURE_VARIANCE = 0.2
_GRID_SIDE = 120


def _regression(
    name: str, X: np.ndarray, mean: np.ndarray, noise_variance: float, n_train: int, rng: np.random.Generator
) -> Dataset:
    """Training sets of `n_train` rows each, then the test rows that they share."""
    y = mean + np.sqrt(noise_variance) * rng.standard_normal(len(mean))
    rows = np.arange(len(y))
    draws = tuple((train, rows[-_TEST_ROWS:]) for train in rows[:-_TEST_ROWS].reshape(-1, n_train))
    truth = {"bayes_error": np.array(noise_variance)}
    return Dataset(name, X, y, "regression", draws=draws, notes=(f"{name} is simulated.",), truth=truth)


def _signal_to_noise_4(
    name: str, n_inputs: int, function: Callable[[np.ndarray], np.ndarray], n_sets: int, rng: np.random.Generator
) -> Dataset:
    X = rng.standard_normal((100 * n_sets + _TEST_ROWS, n_inputs))
    variance = function(rng.standard_normal((500_000, n_inputs))).var()
    return _regression(name, X, function(X), variance / 4, 100, rng)


def _two_sigmoids(X: np.ndarray) -> np.ndarray:
    return expit(X @ [3, 3]) + expit(X @ [3, -3])


def sigmoids(rng: np.random.Generator) -> Dataset:
    """Simulated: a sum of two sigmoids, one training set"""
    return _signal_to_noise_4("sigmoids", 2, _two_sigmoids, 1, rng)


def sigmoids_redrawn(rng: np.random.Generator) -> Dataset:
    """Simulated: a sum of two sigmoids, ten training sets"""
    return _signal_to_noise_4("sigmoids-redrawn", 2, _two_sigmoids, _TRAINING_SETS, rng)


def radial(rng: np.random.Generator) -> Dataset:
    """Simulated: a product of ten normal densities, scaled to variance one"""
    deviation = np.sqrt(3.0**-5 - 2.0**-10)
    return _signal_to_noise_4("radial", 10, lambda X: np.exp(-(X**2).sum(1) / 2) / deviation, 1, rng)


def two_ridges(rng: np.random.Generator) -> Dataset:
    """Simulated: a sigmoid ridge plus a quadratic ridge, ten training sets"""
    test = rng.standard_normal((2 * _TEST_ROWS, 2))
    test = test[np.abs(test @ [1, -1]) < 3.5][:_TEST_ROWS]  # beyond this, a smoother would be extrapolating
    X = np.vstack([rng.standard_normal((1000 * _TRAINING_SETS, 2)), test])
    return _regression("two-ridges", X, expit(X @ [3, 3]) + (X @ [3, -3]) ** 2, 0.09, 1000, rng)


def _draw_mixture(means: np.ndarray, per_class: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    y = np.repeat([0, 1], per_class)
    centres = means[10 * y + rng.integers(10, size=len(y))]
    return centres + np.sqrt(_MIXTURE_VARIANCE) * rng.standard_normal(centres.shape), y


def _mixture(
    name: str, means: np.ndarray, X: np.ndarray, y: np.ndarray, note: str, rng: np.random.Generator
) -> Dataset:
    def probability(points: np.ndarray) -> np.ndarray:
        densities = np.exp(-np.square(points[:, None] - means).sum(2) / (2 * _MIXTURE_VARIANCE))
        return densities[:, 10:].sum(1) / densities.sum(1)

    X_test, y_test = _draw_mixture(means, _TEST_ROWS // 2, rng)
    sides = np.linspace(X.min(0) - 0.2, X.max(0) + 0.2, _GRID_SIDE)
    grid = np.stack(np.meshgrid(*sides.T), axis=-1)
    truth = {
        "bayes_error": np.mean((probability(X_test) > 0.5) != y_test),
        "grid": grid,
        "grid_probability": probability(grid.reshape(-1, 2)).reshape(_GRID_SIDE, _GRID_SIDE),
        "points": X,
        "point_classes": y,
    }
    return Dataset(name, np.vstack([X, X_test]), np.r_[y, y_test], n_train=len(y), notes=(note,), truth=truth)


def mixture_generated(rng: np.random.Generator) -> Dataset:
    """Simulated: a fresh draw from the recipe of the book's mixture"""
    means = np.repeat(np.eye(2), 10, axis=0) + rng.standard_normal((20, 2))
    note = "mixture-generated is a fresh draw from the book's recipe, not the book's 200 points."
    return _mixture("mixture-generated", means, *_draw_mixture(means, 100, rng), note, rng)


def load_mixture(folder: DataFolder, rng: np.random.Generator) -> Dataset:
    """The book's points where its file is at hand, else a draw from its recipe."""
    import rdata  # slow to import, and needed nowhere else

    if folder.state("mixture", "ESL.mixture.rda") == "missing":
        return mixture_generated(rng)
    with warnings.catch_warnings(action="ignore"):  # the file declares no encoding
        book = rdata.read_rda(folder.checked("mixture") / "ESL.mixture.rda")["ESL.mixture"]
    note = "mixture trains on the book's 200 points; its test rows are drawn from the book's 20 centres."
    return _mixture("mixture", np.asarray(book["means"]), np.asarray(book["x"]), book["y"].astype(int), note, rng)
