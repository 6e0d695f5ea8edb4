"""Projection pursuit: a sum of smooth functions of projections, grown a term at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from esl11bench.pickling import register, stored
from esl11bench.training.smoothers import Smooth

_HALVINGS = 4
_RANDOM_STARTS = 2
_STARTS_FOLLOWED = 2

register("spline", BSpline, lambda spline: {"t": spline.t, "c": spline.c, "k": spline.k}, BSpline)


class Term(NamedTuple):
    direction: np.ndarray  # of unit length, among the whitened inputs
    smooth: Smooth
    residual: float  # the weighted sum of squares that it leaves of what it was fitted to


@stored("ridge")
class Ridge(NamedTuple):
    """A fitted term, as a function of the projection of the original inputs on a unit direction."""

    direction: np.ndarray
    centre: float
    spread: float
    curve: BSpline

    def __call__(self, projections: np.ndarray) -> np.ndarray:
        return self.curve(np.clip((projections - self.centre) / self.spread, self.curve.t[0], self.curve.t[-1]))

    @property
    def reach(self) -> np.ndarray:
        return self.centre + self.spread * self.curve.t[[0, -1]]


@stored("ridge model")
class Model(NamedTuple):
    intercept: float
    ridges: list[Ridge]  # the strongest first
    mean_square: float  # of the residuals
    freedom: float

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return sum((ridge(X @ ridge.direction) for ridge in self.ridges), np.full(len(X), self.intercept))

    def times(self, factor: float) -> "Model":
        """The model for a target that many times as large."""
        ridges = []
        for ridge in self.ridges:
            curve = BSpline(ridge.curve.t, factor * ridge.curve.c, ridge.curve.k)
            ridges.append(ridge._replace(curve=curve))
        return Model(factor * self.intercept, ridges, factor * factor * self.mean_square, self.freedom)

    def covers(self, X: np.ndarray) -> np.ndarray:
        """Which rows lie within the training range of every term."""
        inside = np.ones(len(X), bool)
        for ridge in self.ridges:
            low, high = np.sort(ridge.reach)
            projections = X @ ridge.direction
            inside &= (low <= projections) & (projections <= high)
        return inside


def _whitening(X: np.ndarray, mean: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The matrix from centred inputs to their leading principal components, each of variance 1."""
    centred = X - mean
    varies = np.ptp(X, axis=0) > 1e-14 * np.abs(mean)
    gain = np.divide(1, np.abs(centred).max(0), out=np.zeros(len(mean)), where=varies)
    gain /= np.maximum(np.sqrt(shares @ np.square(centred * gain)), 1e-300)
    _, deviations, axes = np.linalg.svd(np.sqrt(shares)[:, None] * centred * gain, full_matrices=False)
    rank = int(np.count_nonzero(deviations > 1e-7 * deviations[0]))
    # With nearly as many inputs as cases, some projection would fit any target exactly.
    rank = min(rank, max(1, 2 * len(X) // 3))
    return gain[:, None] * axes[:rank].T / deviations[:rank]


class Pursuit:
    """Works on whitened inputs, so that results do not depend on the columns' units or correlations."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        smoother: Callable[[np.ndarray, np.ndarray, np.ndarray], Smooth],
        *,
        backfit: bool,
        max_iterations: int,
        tolerance: float,
    ) -> None:
        self._weights = weights
        self._smoother = smoother
        self._backfits = backfit
        self._max_iterations = max_iterations
        self._tolerance = tolerance
        shares = weights / weights.sum()
        self._mean = shares @ X
        self._whitening = _whitening(X, self._mean, shares)
        self._X = (X - self._mean) @ self._whitening
        self._intercept = float(shares @ y)
        self._y = y - self._intercept
        self._negligible = 1e-12 * float(weights @ np.square(self._y))
        self.n_steps = 0

    def _term(self, direction: np.ndarray, target: np.ndarray) -> Term:
        direction = direction / np.sqrt(direction @ direction)
        smooth = self._smoother(self._X @ direction, target, self._weights)
        return Term(direction, smooth, float(self._weights @ np.square(target - smooth.fitted)))

    def _gains(self, before: float, after: float) -> bool:
        return before - after > self._tolerance * before + self._negligible

    def _step(self, term: Term, target: np.ndarray) -> Term:
        """One Gauss-Newton step across the direction, halved until it helps."""
        self.n_steps += 1
        direction = term.direction
        smooth = term.smooth
        design = (self._X - np.outer(self._X @ direction, direction)) * smooth.slopes[:, None]
        design -= self._weights @ design / self._weights.sum()
        weighted = design.T * self._weights
        normal = weighted @ design
        size = normal.trace()
        if len(direction) == 1 or not size > self._negligible:
            return term
        step = np.linalg.solve(normal + 1e-8 * size * np.eye(len(direction)), weighted @ (target - smooth.fitted))
        if not self._gains(term.residual, term.residual - 10 * step @ normal @ step):
            return term
        for halving in range(_HALVINGS):
            trial = self._term(direction + step / 2**halving, target)
            if trial.residual < term.residual:
                return trial
        return term

    def _converge(self, term: Term, target: np.ndarray) -> Term:
        for _ in range(self._max_iterations):
            before = term.residual
            term = self._step(term, target)
            if not self._gains(before, term.residual):
                break
        return term

    def _new_term(self, target: np.ndarray, rng: np.random.Generator) -> Term:
        """Start from the linear fit, from the axes of greatest curvature, and at random."""
        weighted = self._X.T * (self._weights * target)
        _, axes = np.linalg.eigh(weighted @ self._X)
        starts = [weighted.sum(1), axes[:, 0], axes[:, -1], *rng.standard_normal((_RANDOM_STARTS, len(axes)))]
        terms = sorted((self._term(start, target) for start in starts if start @ start > 1e-300), key=_residual)
        return min((self._converge(term, target) for term in terms[:_STARTS_FOLLOWED]), key=_residual)

    def _residuals(self, terms: list[Term]) -> np.ndarray:
        return self._y - sum(term.smooth.fitted for term in terms)

    def _backfit(self, terms: list[Term]) -> None:
        """Refit each term to what the others leave, in turn, until that stops helping."""
        if not self._backfits:
            return
        residuals = self._residuals(terms)
        for _ in range(self._max_iterations):
            before = self._weights @ np.square(residuals)
            for position, term in enumerate(terms):
                target = residuals + term.smooth.fitted
                terms[position] = self._step(self._term(term.direction, target), target)
                residuals = target - terms[position].smooth.fitted
            if not self._gains(before, terms[-1].residual):
                break

    def _model(self, terms: list[Term]) -> Model:
        ridges = []
        for term in terms:
            direction = self._whitening @ term.direction
            largest = direction[np.abs(direction).argmax()]
            length = np.linalg.norm(direction / largest) * largest  # signed, so that the largest entry is positive
            direction = direction / length
            ridges.append(Ridge(direction, float(self._mean @ direction), 1 / length, term.smooth.curve()))
        mean_square = np.average(np.square(self._residuals(terms)), weights=self._weights)
        freedom = 1 + sum(term.smooth.freedom + len(term.direction) - 2 for term in terms)
        return Model(self._intercept, ridges, float(mean_square), freedom)

    def path(self, fewest: int, most: int, rng: np.random.Generator) -> dict[int, Model]:
        """Grow to `most` terms, then drop the weakest again and again. Returns the models by their size."""
        terms: list[Term] = []
        while self._X.shape[1] > 0 and len(terms) < most:
            terms.append(self._new_term(self._residuals(terms), rng))
            if len(terms) > 1:
                self._backfit(terms)
        models = {}
        for size in range(most, fewest - 1, -1):
            if len(terms) > size:
                terms.pop()
                self._backfit(terms)
            terms.sort(key=lambda term: -self._weights @ np.square(term.smooth.fitted))
            models[size] = self._model(terms)
        return models


def _residual(term: Term) -> float:
    return term.residual
