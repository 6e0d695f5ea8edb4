"""Local extremes of the responses to a sparse basis, after Labusch, Barth and Martinetz (2008)."""

import warnings
from dataclasses import KW_ONLY
from itertools import pairwise, product
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from esl11bench.aliases import Seed
from esl11bench.digits.base import DigitTransformer
from esl11bench.digits.nets.base import draw_seed
from esl11bench.errors import InputError
from esl11bench.estimators.settings import COUNT, POSITIVE, Settings, with_constructor
from esl11bench.training.jobs import spawn_generators
from esl11bench.training.pixels import PixelRange, square_side

_BLOCK = 16  # images whose patches are copied out together
_FLAT = 1e-3  # a patch with less contrast than this teaches nothing


def _windows(pixels: np.ndarray, size: int) -> np.ndarray:
    """A view of the patch around every pixel, shaped (image, row, column, size, size)."""
    side = square_side(pixels.shape[1])
    margin = size // 2, (size - 1) // 2
    padded = np.pad(pixels.reshape(-1, side, side), ((0, 0), margin, margin))
    return sliding_window_view(padded, (size, size), axis=(1, 2))


@with_constructor
class SparseCodingFeatures(DigitTransformer):
    """Learns a basis in which patches of square images are sparse, and finds where each of its members fits best.

    The features are the largest and the least product of each member with the patches in each region of an image.
    They come region by region: `n_filters` largest products, and then as many least ones.

    Parameters
    ----------
    n_filters, size : int
        The members of the basis, and the side of a patch.
    n_regions : int
        Regions along each side of the image.
    sparsity : float
        The lasso's penalty in learning, on patches of mean 0 and length 1.
    n_patches : int
        How many are drawn to learn from.
    random_state : int, RandomState or None

    Attributes
    ----------
    filters_ : ndarray of shape (n_filters, size, size)
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, _ = load_digits(return_X_y=True)
    >>> SparseCodingFeatures(6, size=3, n_regions=2, n_patches=200).fit_transform(X[:50]).shape
    (50, 48)
    """

    n_filters: int = 160
    _: KW_ONLY
    size: int = 13
    n_regions: int = 3
    sparsity: float = 0.1
    n_patches: int = 10_000
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {
        "n_filters": COUNT,
        "size": COUNT,
        "n_regions": COUNT,
        "sparsity": POSITIVE,
        "n_patches": COUNT,
    }

    def _fit(self, X: np.ndarray, labels: np.ndarray) -> None:
        """Learn the basis."""
        side = square_side(X.shape[1])
        if max(self.size, self.n_regions) > side:
            raise InputError(f"size and n_regions can be {side} at most, for images of {side} x {side}")
        self._pixels = PixelRange.of(X)
        self._edges = np.linspace(0, side, self.n_regions + 1).round().astype(int)
        [rng] = spawn_generators(self.random_state, 1)
        learner = MiniBatchDictionaryLearning(
            self.n_filters,
            alpha=self.sparsity,
            fit_algorithm="cd",
            transform_max_iter=30,
            batch_size=100,
            max_iter=1,
            tol=0,
            max_no_improvement=None,
            random_state=draw_seed(rng),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # rough codes are enough
            learner.fit(self._sample_patches(X, rng))
        self.filters_ = learner.components_.reshape(-1, self.size, self.size).astype(np.float32)

    def _sample_patches(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        windows = _windows(self._pixels(rows[rng.permutation(len(rows))[: self.n_patches]]), self.size)
        places = tuple(rng.integers(length, size=self.n_patches) for length in windows.shape[:3])
        patches = windows[places].reshape(self.n_patches, -1).astype(float)
        patches -= patches.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(patches, axis=1)
        has_contrast = lengths > _FLAT
        if not has_contrast.any():
            raise InputError("Every patch that was drawn is flat, so there is no basis to learn")
        return patches[has_contrast] / lengths[has_contrast, None]

    def _transform(self, X: np.ndarray) -> np.ndarray:
        """The extremes in each region."""
        n_filters, size, _ = self.filters_.shape
        basis = self.filters_.reshape(n_filters, -1).T
        regions = list(product([slice(*ends) for ends in pairwise(self._edges)], repeat=2))
        extremes = np.empty((len(X), len(regions), 2, n_filters), np.float32)
        for block in gen_batches(len(X), _BLOCK):
            windows = _windows(self._pixels(X[block]), size)
            for number, (down, across) in enumerate(regions):
                products = windows[:, down, across].reshape(-1, size * size) @ basis
                products = products.reshape(len(windows), -1, n_filters)
                extremes[block, number, 0] = products.max(axis=1)
                extremes[block, number, 1] = products.min(axis=1)
        return extremes.reshape(len(X), -1)
