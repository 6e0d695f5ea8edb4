"""Giving every digit the same width."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

from esl11bench.aliases import MatrixLike
from esl11bench.digits.nets.base import new_rows
from esl11bench.errors import InputError
from esl11bench.estimators.estimator import Estimator, all_or_nothing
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
class WidthNormaliser(OneToOneFeatureMixin, TransformerMixin, Estimator):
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

    @all_or_nothing
    def fit(self, X: MatrixLike, y: ArrayLike | None = None) -> Self:
        """Note the images' size and background.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self.check_settings()
        rows = validate_data(self, X)
        side = square_side(rows.shape[1])
        if self.width > side:
            raise InputError(f"A width of {self.width} does not fit in images of {side} x {side}")
        self.background_ = PixelRange.of(rows).background
        return self

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Resample each image's columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of float32, of the same shape
        """
        rows = new_rows(self, X)
        side = square_side(rows.shape[1])
        resampled = np.empty(rows.shape, np.float32)
        for block in gen_batches(len(rows), 1024):
            ink = np.subtract(rows[block], self.background_, dtype=np.float32).reshape(-1, side, side)
            strongest = ink.max(axis=1)
            is_inked = strongest > _FAINT * strongest.max(axis=1, keepdims=True)
            left = is_inked.argmax(axis=1)
            right = side - is_inked[:, ::-1].argmax(axis=1)
            stretches = np.minimum(self.width / (right - left), self.max_stretch)
            moved = ink @ _resampling((left + right) / 2, stretches, side)
            resampled[block] = moved.reshape(len(ink), -1) + self.background_
        return resampled
