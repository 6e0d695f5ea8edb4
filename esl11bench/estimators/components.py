"""Principal components of dense, sparse or very wide inputs."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.errors import InputError
from esl11bench.estimators.estimator import Estimator, all_or_nothing
from esl11bench.estimators.mixins import TakesSparse
from esl11bench.estimators.settings import COUNT, Settings, one_of, with_constructor
from esl11bench.training.magnitudes import column_sizes, dense, divided

_MOST_STANDARDISED = 200  # more columns than this are taken to share a unit, as words, pixels and spectra do
_LARGEST_DIRECT = 2500  # the side of a matrix of products that is formed and decomposed
_RANK_TOLERANCE = 1e-10  # of an eigenvalue, over the first
_FULL_ABOVE = 0.25  # the share of non-zeros over which sparse rows are made dense


def _leading_vectors(Z: Matrix, row_offsets: np.ndarray, column_offsets: np.ndarray, count: int) -> np.ndarray:
    """As columns, the leading left singular vectors of Z - outer(row_offsets, column_offsets), up to its rank."""
    side = Z.shape[0]
    if side <= _LARGEST_DIRECT or 2 * count >= side:
        products = dense(Z @ Z.T)
        cross = np.outer(Z @ column_offsets - row_offsets * (column_offsets @ column_offsets) / 2, row_offsets)
        values, vectors = linalg.eigh(products - cross - cross.T, subset_by_index=(max(side - count, 0), side - 1))
    else:

        def times_products(vector: np.ndarray) -> np.ndarray:
            inner = Z.T @ vector - column_offsets * (row_offsets @ vector)
            return Z @ inner - row_offsets * (column_offsets @ inner)

        start = np.random.default_rng(0).standard_normal(side)
        values, vectors = eigsh(LinearOperator((side, side), times_products, dtype=float), count, v0=start, tol=1e-9)
    order = np.argsort(-values, kind="stable")
    return vectors[:, order[values[order] > _RANK_TOLERANCE * values.max()]]


def _principal_axes(Z: Matrix, means: np.ndarray, count: int) -> np.ndarray:
    """Shaped (column, axis). The work is done on the shorter side of Z, whose means are never subtracted from it."""
    ones = np.ones(Z.shape[0])
    if Z.shape[1] <= Z.shape[0]:
        axes = _leading_vectors(Z.T, means, ones, count)
    else:
        scores = _leading_vectors(Z, ones, means, count)
        axes = Z.T @ scores - np.outer(means, scores.sum(0))
        axes /= np.linalg.norm(axes, axis=0)
    # Signs are arbitrary. Loadings that tie but for rounding must not decide them.
    largest = np.abs(axes).astype(np.float32).argmax(0)
    return axes * np.sign(axes[largest, np.arange(axes.shape[1])])


@with_constructor
class PrincipalComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TakesSparse, Estimator):
    """Projects rows on their leading principal axes. Thinly filled sparse input is never made dense.

    Parameters
    ----------
    k : int
        The most components to keep. There are fewer if the centred rows have a lower rank.
    scaling : {"auto", "standard", "common"}
        "standard" gives each column variance one. "common" keeps their relative sizes, and gives them a mean variance
        of one. "auto" is "standard" for up to 200 columns, and takes more to share a unit.

    Attributes
    ----------
    k_ : int
    components_ : ndarray of shape (k_, n_features)
        The axes, in terms of the scaled columns.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> PrincipalComponents(2).fit_transform(load_iris().data).var(0).round(2).tolist()
    [2.92, 0.91]
    """

    k: int = 50
    _: KW_ONLY
    scaling: str = "auto"

    _allowed: ClassVar[Settings] = {"k": COUNT, "scaling": one_of("auto", "standard", "common")}

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike | None = None) -> Self:
        """Find the axes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self.check_settings()
        X = validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_min_samples=2)
        if sparse.issparse(X) and X.nnz > _FULL_ABOVE * X.shape[0] * X.shape[1]:
            X = X.toarray()
        sizes = column_sizes(X)  # in these units no square overflows
        self._sizes = np.where(sizes > 0, sizes, 1)
        Z = divided(X, self._sizes)
        self._means, variances = mean_variance_axis(Z, 0) if sparse.issparse(Z) else (Z.mean(0), Z.var(0))
        self._gains = self._find_gains(variances)
        if not isinstance(Z, np.ndarray):
            Z.data *= self._gains[Z.indices]
            remaining_means = self._means * self._gains
        else:
            Z -= self._means
            Z *= self._gains
            remaining_means = np.zeros(Z.shape[1])
        self.components_ = _principal_axes(Z, remaining_means, self.k).T
        self.k_ = self._n_features_out = len(self.components_)
        return self

    def _find_gains(self, variances: np.ndarray) -> np.ndarray:
        varies = variances > 1e-26  # more than the rounding of a constant column's mean
        if not varies.any():
            raise InputError("X has no principal components: all its rows are the same")
        gains = np.zeros(len(variances))
        if self.scaling == "standard" or (self.scaling == "auto" and len(variances) <= _MOST_STANDARDISED):
            gains[varies] = 1 / np.sqrt(variances[varies])
        else:
            units = self._sizes[varies] / self._sizes[varies].max()
            gains[varies] = units / np.sqrt(np.mean(units**2 * variances[varies]))
        return gains

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Each row's score on each component.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, k_)
        """
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32], reset=False)
        Z = divided(X, self._sizes)
        loadings = (self.components_ * self._gains).T
        if sparse.issparse(Z):
            return Z @ loadings - self._means @ loadings
        Z -= self._means
        return Z @ loadings
