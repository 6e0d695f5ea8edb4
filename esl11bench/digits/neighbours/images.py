"""What estimators of images learn first: their shape, their background and their contrast."""

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import MatrixLike
from esl11bench.digits.base import DigitEstimator
from esl11bench.training.magnitudes import refuse_huge
from esl11bench.training.pixels import MOST_INK, PixelRange, shape_of_images

BLOCK = 1024  # images that are prepared at a time


class ImageEstimator(DigitEstimator):
    """Sees images as ink, which is 0 at the least training value and 1 at the greatest."""

    image_shape: tuple[int, int] | None

    def _learn_frame(self, X: np.ndarray) -> None:
        self._pixels = PixelRange.of(X)
        self.image_shape_ = shape_of_images(X.shape[1], self.image_shape)

    def _new_rows(self, X: MatrixLike) -> np.ndarray:
        check_is_fitted(self)
        self.check_settings()  # they may have been set since the fit
        rows = validate_data(self, X, reset=False)
        limit = abs(self._pixels.background) + MOST_INK * self._pixels.contrast
        refuse_huge(rows, "X", limit, "Give the pixels in the units of the training images.")
        return rows

    def _ink(self, rows: np.ndarray) -> np.ndarray:
        """float32, as (image, row, column)."""
        return self._pixels(rows).reshape(-1, *self.image_shape_)
