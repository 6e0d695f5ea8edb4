"""Wiping specks off images, and blurring them."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from scipy import ndimage
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import gen_batches

from esl11bench.digits.base import DigitTransformer
from esl11bench.digits.neighbours.images import BLOCK, ImageEstimator
from esl11bench.estimators.settings import FRACTION, NOT_NEGATIVE, Settings, with_constructor

_FAINTEST_INK = 1e-3  # less may be the rounding of a resampled background


def _wipe_specks(images: np.ndarray, least_share: float) -> None:
    # Side by side in one tall image, with a blank row after each, they are labelled in one pass.
    is_ink = np.pad(images > _FAINTEST_INK, [(0, 0), (0, 1), (0, 0)])
    labels, _ = ndimage.label(is_ink.reshape(-1, images.shape[2]), np.ones((3, 3)))
    inked = np.flatnonzero(is_ink[:, :-1])
    blots = labels[is_ink.reshape(labels.shape)]
    owners = inked // images[0].size
    ink = images.flat[inked]
    is_speck = np.bincount(blots, ink)[blots] < least_share * np.bincount(owners, ink)[owners]
    images.flat[inked[is_speck]] = 0


@with_constructor
class Denoiser(OneToOneFeatureMixin, DigitTransformer, ImageEstimator):
    """Wipes off specks of ink, and then blurs each image. The least training value is taken as the background.

    Parameters
    ----------
    least_share : float
        A connected blot with less than this share of its image's ink is a speck. Pixels connect diagonally too.
    blur : float
        The deviation of the Gaussian blur, in pixels.
    image_shape : (height, width), optional
        Images come as flat rows, and are square unless this says otherwise.

    Attributes
    ----------
    image_shape_ : (height, width)
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> Denoiser(0.2, blur=0, image_shape=(1, 5)).fit_transform([[4, 4, 0, 0, 1]]).tolist()
    [[4.0, 4.0, 0.0, 0.0, 0.0]]
    """

    least_share: float = 0.05
    _: KW_ONLY
    blur: float = 0.5
    image_shape: tuple[int, int] | None = None

    _allowed: ClassVar[Settings] = {"least_share": FRACTION, "blur": NOT_NEGATIVE}

    def _fit(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Note the images' shape and background."""
        self._learn_frame(X)

    def _transform(self, X: np.ndarray) -> np.ndarray:
        """Clean and blur each image."""
        down, across = (
            ndimage.gaussian_filter(np.eye(size, dtype=np.float32), (self.blur, 0), mode="constant")
            for size in self.image_shape_
        )
        out = np.empty(X.shape, np.float32)
        for block in gen_batches(len(X), BLOCK):
            images = self._ink(X[block])
            _wipe_specks(images, self.least_share)
            blurred = down @ images @ across.T
            out[block] = blurred.reshape(len(images), -1) * self._pixels.contrast + self._pixels.background
        return out
