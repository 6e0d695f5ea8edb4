"""Giving every digit the same width."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import gen_batches

from esl11bench.digits.base import DigitTransformer
from esl11bench.errors import InputError
from esl11bench.estimators.settings import COUNT, Settings, real, with_constructor
from esl11bench.training.pixels import PixelRange, square_side

_FAINT = 0.1  # a column with no more than this share of the image's strongest ink does not count towards its width


def _resampling(middles: np.ndarray, stretches: np.ndarray, side: int) -> np.ndarray:
    """Shaped (image, old column, new column): the share of each new column that each old one covers."""
    edges = np.arange(side + 1)
    moved = (side / 2 + (edges - middles[:, None]) * stretches[:, None]).astype(np.float32)
    covered_up_to = (moved[:, :, None] - edges[:-1].astype(np.float32)).clip(0, 1)
    return np.diff(covered_up_to, axis=1)


@with_constructor
class WidthNormaliser(OneToOneFeatureMixin, DigitTransformer):
    """Stretches or squeezes the ink of each square image to one width, and centres it from side to side.

    Parameters
    ----------
    width : int
        In pixels.
    max_stretch : float
        Narrower ink, such as an upright 1, is widened by this factor only, and so does not become a block.

    Attributes
    ----------
    background_ : float
        The least training value.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> bar = np.tile([1, 1, 1, 1, 0, 0], (1, 6))
    >>> WidthNormaliser(2).fit_transform(bar)[0, :6].tolist()
    [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]
    """

    width: int = 14
    _: KW_ONLY
    max_stretch: float = 2.0

    _allowed: ClassVar[Settings] = {"width": COUNT, "max_stretch": real(at_least=1)}

    def _fit(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Note the images' size and background."""
        side = square_side(X.shape[1])
        if self.width > side:
            raise InputError(f"A width of {self.width} does not fit in images of {side} x {side}")
        self.background_ = PixelRange.of(X).background

    def _transform(self, X: np.ndarray) -> np.ndarray:
        """Resample each image's columns."""
        side = square_side(X.shape[1])
        resampled = np.empty(X.shape, np.float32)
        for block in gen_batches(len(X), 1024):
            ink = np.subtract(X[block], self.background_, dtype=np.float32).reshape(-1, side, side)
            strongest = ink.max(axis=1)
            is_inked = strongest > _FAINT * strongest.max(axis=1, keepdims=True)
            left = is_inked.argmax(axis=1)
            right = side - is_inked[:, ::-1].argmax(axis=1)
            stretches = np.minimum(self.width / (right - left), self.max_stretch)
            moved = ink @ _resampling((left + right) / 2, stretches, side)
            resampled[block] = moved.reshape(len(ink), -1) + self.background_
        return resampled
