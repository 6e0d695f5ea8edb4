"""Burges's reduced set: a few synthetic vectors that stand in for all the support vectors."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from scipy import optimize
from sklearn.utils import gen_batches

from esl11bench.aliases import Seed
from esl11bench.digits.machines.kernel import KernelMachine
from esl11bench.digits.machines.similarity import Similarity, squared_lengths
from esl11bench.estimators.settings import COUNT, Settings, with_constructor
from esl11bench.training.jobs import progress, spawn_generators

_BLOCK = 2048
_RIDGE = 1e-5  # as a share of the kernel's diagonal; it keeps twin vectors from amplifying float32's rounding


class Approximation:
    """How near the machines' normals, in the kernel's feature space, come to the span of a few vectors."""

    def __init__(self, similarity: Similarity, support: np.ndarray, coefficients: np.ndarray) -> None:
        self._similarity = similarity
        self._support = support
        self._coefficients = coefficients.astype(np.float32)
        self._ridge = _RIDGE * (similarity.diagonal(squared_lengths(support)).mean() or 1)
        self.outputs = similarity.expansion(support, support, coefficients)
        self._squared_norm = float(np.sum(self.outputs.T * coefficients))

    def project(self, vectors: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The share of the squared norm that is missed, its gradient, and the best (machine, vector) coefficients."""
        overlaps = np.zeros((len(vectors), len(self._coefficients)))
        blocks = []
        for some in gen_batches(len(self._support), _BLOCK):
            values, slopes = self._similarity.with_slopes(vectors, self._support[some])
            overlaps += values @ self._coefficients[:, some].T
            blocks.append((self._support[some], self._coefficients[:, some], slopes))
        values, slopes = self._similarity.with_slopes(vectors, vectors)
        best = np.linalg.solve(values + self._ridge * np.eye(len(vectors)), overlaps)

        # The coefficients are at their optimum, so how they would change adds nothing to the gradient.
        weights = best.astype(np.float32)
        gradient = self._similarity.gradient(vectors, vectors, slopes * (weights @ weights.T))
        for support, coefficients, slopes in blocks:
            slopes *= weights @ coefficients
            gradient -= self._similarity.gradient(vectors, support, slopes)
        if self._squared_norm <= 0:  # the machines are constant
            return 0.0, np.zeros(vectors.shape), best.T
        missed = 1 - float(np.sum(best * overlaps)) / self._squared_norm
        return missed, gradient.astype(float) * (2 / self._squared_norm), best.T


@with_constructor
class ReducedSetMachine(KernelMachine):
    """A `KernelMachine` that predicts from a few synthetic vectors, which all the classes share.

    The vectors start as a sample of the support vectors. L-BFGS moves them until their span, in the kernel's feature
    space, is nearest to the machines' normals. Each intercept is then corrected by the mean change of the output at
    its machine's support vectors.

    Parameters
    ----------
    kernel, C, gamma, degree, coef0, tol, cache_size, verbose
        As for `KernelMachine`.
    n_vectors : int
        A machine with no more support vectors than this is left as it is.
    max_iter : int
        Of L-BFGS.
    random_state : int, RandomState or None
        For the starting vectors.

    Attributes
    ----------
    classes_, gamma_, intercept_, n_features_in_, feature_names_in_
        As for `KernelMachine`.
    support_ : ndarray of shape (n_support,)
        The training rows that the vectors stand in for.
    vectors_ : ndarray of shape (n_vectors, n_features)
        In the units of X.
    dual_coef_ : ndarray of shape (n_machines, n_vectors)
    missed_ : float
        The share of the normals' squared length that the vectors miss.
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ReducedSetMachine(C=10, n_vectors=30, random_state=0).fit(X[::2], y[::2])
    >>> len(model.support_) > 400, model.score(X[1::2], y[1::2]) > 0.95
    (True, True)
    """

    _: KW_ONLY
    n_vectors: int = 100
    max_iter: int = 100
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {"n_vectors": COUNT}

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Fit each class's machine, and then the vectors."""
        super()._fit(X, codes)
        self.missed_ = 0.0
        self.n_iter_ = 0
        if len(self.support_) > self.n_vectors:
            self._reduce()
        self.vectors_ = self._vectors / np.sqrt(self.gamma_) + self._origin

    def _reduce(self) -> None:
        support = self._vectors
        sizes = np.abs(self.dual_coef_)
        approximation = Approximation(self._similarity, support, self.dual_coef_)

        def as_vectors(flat: np.ndarray) -> np.ndarray:
            return flat.reshape(self.n_vectors, -1).astype(np.float32)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            missed, gradient, _ = approximation.project(as_vectors(flat))
            return missed, gradient.ravel()

        [rng] = spawn_generators(self.random_state, 1)
        with progress("Moving vectors" if self.verbose else None, self.max_iter) as tick:
            start = rng.choice(support, self.n_vectors, replace=False, p=sizes.sum(axis=0) / sizes.sum())
            options = {"maxiter": self.max_iter, "gtol": 0}
            result = optimize.minimize(
                objective,
                start.ravel().astype(float),
                jac=True,
                method="L-BFGS-B",
                callback=lambda _: tick(1),
                options=options,
            )
        self.n_iter_ = int(result.nit)
        self._vectors = as_vectors(result.x)
        self.missed_, _, self.dual_coef_ = approximation.project(self._vectors)
        shortfalls = approximation.outputs - self._similarity.expansion(support, self._vectors, self.dual_coef_)
        self.intercept_ = self.intercept_ + np.average(shortfalls.T, axis=1, weights=sizes)
