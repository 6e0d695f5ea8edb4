"""Pieces that the MNIST table's methods need, and scikit-learn lacks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from sklearn.cluster import MiniBatchKMeans

from esl11bench.aliases import Seed
from esl11bench.digits.base import DigitTransformer
from esl11bench.errors import InputError
from esl11bench.estimators.settings import with_constructor
from esl11bench.training.magnitudes import refuse_beyond_float32
from esl11bench.training.pixels import square_side


@with_constructor
class Shrink(DigitTransformer):
    """Crops the middle `crop` pixels of each side of square images, and resamples them to `side`.

    Parameters
    ----------
    crop, side : int
        In pixels.

    Attributes
    ----------
    matrix_ : ndarray of shape (n_features, side * side)
        The linear map that does both.

    Examples
    --------
    >>> Shrink(4, 2).fit_transform(np.ones((1, 36))).tolist()
    [[1.0, 1.0, 1.0, 1.0]]
    """

    crop: int = 22
    side: int = 16

    def _fit(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Work out the map for images of this size."""
        whole = square_side(X.shape[1])
        if not 0 < self.crop <= whole:
            raise InputError(f"A crop of {self.crop} does not fit in images of {whole} x {whole}")
        middle = np.eye(whole)[(whole - self.crop) // 2 :][: self.crop]
        along_one_axis = ndimage.zoom(middle, (self.side / self.crop, 1), order=1)
        self.matrix_ = np.kron(along_one_axis, along_one_axis).T.astype(np.float32)

    def _transform(self, X: np.ndarray) -> np.ndarray:
        """Crop and resample."""
        return X @ self.matrix_


@with_constructor
class RadialBasis(DigitTransformer):
    """Gaussian bumps on each class's k-means centres, as wide as the rows' own spread.

    Parameters
    ----------
    per_class : int
        Centres for each class.
    random_state : int, RandomState or None

    Attributes
    ----------
    centres_ : ndarray of shape (n_classes * per_class, n_features)
    width_squared_ : float
        The sum of the columns' variances.

    Examples
    --------
    >>> RadialBasis(1).fit_transform(np.array([[0.0], [2.0]]), np.array([0, 1])).round(2).tolist()
    [[1.0, 0.02], [0.02, 1.0]]
    """

    per_class: int = 100
    random_state: Seed = None

    _needs_labels = True

    def _fit(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Find each class's centres."""
        refuse_beyond_float32(X, "X", "Rescale the pixels.")
        means = MiniBatchKMeans(self.per_class, random_state=self.random_state)
        self.centres_ = np.vstack([means.fit(X[labels == label]).cluster_centers_ for label in np.unique(labels)])
        self.width_squared_ = float(X.var(0).sum())

    def _transform(self, X: np.ndarray) -> np.ndarray:
        """The height of each bump at each row."""
        exponents = X @ (2 * self.centres_.T)
        exponents -= np.einsum("ij,ij->i", X, X)[:, None]
        exponents -= np.square(self.centres_).sum(1)
        exponents /= self.width_squared_
        return np.exp(exponents, out=exponents)


@dataclass(frozen=True)
class FirstRows:
    """A splitter that trains on the first rows and tests on the last. Unlike `--train-sizes`, it fits nothing larger.

    Parameters
    ----------
    n_train, n_test : int
        The default for `n_test` gives MNIST's test set.

    Examples
    --------
    >>> list(FirstRows(2, 1).split(np.zeros((5, 1))))
    [(array([0, 1]), array([4]))]
    """

    n_train: int
    n_test: int = 10_000

    def split(
        self, X: np.ndarray, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The one split.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
        y, groups : ignored

        Returns
        -------
        iterator of (training rows, test rows)
        """
        n_rows = X.shape[0]
        if min(self.n_train, self.n_test) < 1 or self.n_train + self.n_test > n_rows:
            raise InputError(f"{n_rows:,} rows do not hold {self.n_train:,} to train on and {self.n_test:,} to test")
        yield np.arange(self.n_train), np.arange(n_rows - self.n_test, n_rows)
