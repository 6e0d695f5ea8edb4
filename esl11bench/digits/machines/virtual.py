"""The virtual support vector machine of Schölkopf, Burges and Vapnik, as DeCoste and Schölkopf ran it on MNIST."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.digits.machines.base import ScoringClassifier
from esl11bench.digits.machines.jitter import Jitter, shifted
from esl11bench.digits.machines.kernel import SOLVER_SETTINGS
from esl11bench.digits.machines.rows import KernelRows, set_aside
from esl11bench.digits.machines.similarity import Polynomial
from esl11bench.digits.machines.solver import solve, solve_each
from esl11bench.errors import InputError
from esl11bench.estimators.settings import NOT_NEGATIVE, Settings, with_constructor
from esl11bench.training.jobs import progress
from esl11bench.training.pixels import PixelRange, shape_of_images

_BLOCK = 1024


@with_constructor
class VirtualMachine(ScoringClassifier):
    """A support vector machine for images, fitted again on shifted copies of its support vectors.

    Each class has a machine against the rest, which is refitted on its own support vectors' copies. The kernel is
    ((x.z + 1) / 2)^degree, on images scaled to unit length. Ink that a shift moves over the edge is not lost, so
    the kernel between two copies depends only on the offset between them, and each offset is computed once.

    Parameters
    ----------
    jitter : float
        Copies are made at every whole-pixel shift within this distance: 4 of them for 1, 8 for 1.5 and 12 for 2.
    degree : int
    C, tol, cache_size, verbose
        As for `KernelMachine`. With a jitter of 2, a class with m support vectors is quickest in 164 m^2 bytes.
    image_shape : (height, width), optional
        Images come as flat rows, and are square unless this says otherwise.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    shifts_ : ndarray of shape (n_shifts, 2)
        Down and across, with (0, 0) among them.
    support_ : ndarray of shape (n_support,)
        The training rows that support any of the first machines.
    dual_coef_ : ndarray of shape (n_machines, n_shifts, n_support)
        Two classes have one machine.
    intercept_ : ndarray of shape (n_machines,)
    image_shape_ : (height, width)
    background_ : float
        The least training value, which counts as no ink.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = VirtualMachine(jitter=1).fit(X[:500], y[:500])
    >>> moved = np.roll(X[500:].reshape(-1, 8, 8), 1, axis=2).reshape(-1, 64)
    >>> model.score(moved, y[500:]) > 0.85
    True
    """

    jitter: float = 2.0
    _: KW_ONLY
    degree: int = 9
    C: float = 2.0
    tol: float = 1e-3
    cache_size: float = 3000
    image_shape: tuple[int, int] | None = None
    verbose: bool = False

    _allowed: ClassVar[Settings] = SOLVER_SETTINGS | {"jitter": NOT_NEGATIVE}

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Find each class's support vectors, and refit on their copies."""
        self.image_shape_ = shape_of_images(X.shape[1], self.image_shape)
        if self.jitter >= max(self.image_shape_):
            raise InputError(f"A jitter of {self.jitter} would move images of {self.image_shape_} out of sight")
        self.background_ = PixelRange.of(X).background
        self._similarity = Polynomial(0.5, int(self.degree))
        points = self._points(X)
        labels = self._against_the_rest(codes)
        first, _ = solve_each(
            points, labels, self._similarity, C=self.C, tol=self.tol, cache_size=self.cache_size, verbose=self.verbose
        )
        self.support_ = np.flatnonzero(first.any(axis=0))
        self._vectors = points[self.support_]
        self._refit(labels[:, self.support_], first[:, self.support_] != 0)

    def _refit(self, labels: np.ndarray, supports: np.ndarray) -> None:
        """Fit each machine to the copies of its own support vectors. The arguments are shaped (machine, vector)."""
        jitter = Jitter(self.image_shape_, self.jitter)
        room = set_aside(int(supports.sum(axis=1).max()), jitter, self.cache_size)
        self.shifts_ = jitter.shifts
        self.intercept_ = np.zeros(len(labels))
        self.dual_coef_ = np.zeros((len(labels), len(self.shifts_), len(self.support_)))
        with progress("Refitting on copies" if self.verbose else None, len(labels)) as tick:
            for machine, own in enumerate(supports):
                rows = KernelRows(self._vectors[own], self._similarity, jitter, room)
                rows.fetch_all_if_they_fit()
                solution = solve(rows, labels[machine, own], self.C, self.tol)
                self.dual_coef_[machine][:, own] = solution.coefficients
                self.intercept_[machine] = solution.intercept
                tick(1)

    def _points(self, X: np.ndarray) -> np.ndarray:
        """Of squared length 1/2, which does the kernel's halving. A blank image stays blank."""
        points = np.empty(X.shape, np.float32)
        for rows in gen_batches(len(X), _BLOCK):
            ink = X[rows].astype(float) - self.background_
            lengths = np.sqrt(2) * np.linalg.norm(ink, axis=1, keepdims=True)
            points[rows] = ink / np.where(lengths > 0, lengths, 1)
        return points

    def _scores(self, X: np.ndarray) -> np.ndarray:
        points = self._points(X)
        scores = np.tile(self.intercept_, (len(X), 1))
        for shift, coefficients in zip(self.shifts_, self.dual_coef_.swapaxes(0, 1), strict=True):
            used = coefficients.any(axis=0)
            copies = shifted(self._vectors[used], self.image_shape_, shift)
            scores += self._similarity.expansion(points, copies, coefficients[:, used])
        return scores
