"""Setting handwriting upright."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import MatrixLike
from esl11bench.estimators.estimator import Estimator, all_or_nothing
from esl11bench.estimators.settings import with_constructor
from esl11bench.training.distortion import LARGEST_PIXEL, deskew
from esl11bench.training.magnitudes import refuse_huge
from esl11bench.training.pixels import PixelRange, shape_of_images


@with_constructor
class Deskewer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Centres each image and removes its slant. The least training value is taken as the background.

    Parameters
    ----------
    image_shape : (height, width), optional
        Images come as flat rows, and are square unless this says otherwise.

    Attributes
    ----------
    image_shape_ : (height, width)
    background_ : float
        The least training value, which also fills what moves in from beyond the edges.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> upright = Deskewer().fit_transform(np.eye(5).reshape(1, 25))
    >>> upright.reshape(5, 5).argmax(1).tolist()
    [2, 2, 2, 2, 2]
    """

    image_shape: tuple[int, int] | None = None

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike | None = None) -> Self:
        """Note the images' shape and background.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = validate_data(self, X)
        self.background_ = PixelRange.of(X, LARGEST_PIXEL).background
        self.image_shape_ = shape_of_images(X.shape[1], self.image_shape)
        return self

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Set each image upright.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of float32, of the same shape
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        refuse_huge(X, "X", LARGEST_PIXEL, "Rescale the pixels.")
        upright = np.empty(X.shape, np.float32)
        for rows in gen_batches(len(X), 1024):
            upright[rows] = deskew(X[rows].astype(float), self.image_shape_, self.background_)
        return upright
