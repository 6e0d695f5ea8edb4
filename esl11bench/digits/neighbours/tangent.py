"""The tangent distance of Simard, Le Cun and Denker (1993)."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from esl11bench.digits.neighbours.shortlist import ShortlistClassifier
from esl11bench.estimators.settings import BOOLEAN, COUNT, Settings, real, with_constructor
from esl11bench.kernels.digits.neighbours.tangent import squared_tangent_distances
from esl11bench.kernels.net.frame import whole_lines

_REACH = 6  # deviations, beyond which a Gaussian is lost in rounding


def _sampling_filters(size: int, spacing: float, smoothing: float) -> np.ndarray:
    """Along one axis, the matrices that give a smoothed image's values and slopes at samples `spacing` pixels apart."""
    n_samples = max(round(size / spacing), 1)
    samples = np.arange(n_samples) - (n_samples - 1) / 2
    pixels = (np.arange(size) - (size - 1) / 2) / spacing
    offsets = (pixels - samples[:, None]) / smoothing
    values = np.exp(-(offsets**2) / 2) / (np.sqrt(2 * np.pi) * smoothing * spacing)
    values[np.abs(offsets) > _REACH] = 0
    return np.array([values, values * offsets / smoothing], np.float32)


def _in_whole_lines(fields: np.ndarray) -> np.ndarray:
    """Flatten the last two axes, and pad them with zeros."""
    *leading, height, width = fields.shape
    out = np.zeros((*leading, whole_lines(height * width)), np.float32)
    out[..., : height * width] = fields.reshape(*leading, -1)
    return out


@with_constructor
class TangentDistanceClassifier(ShortlistClassifier):
    """Nearest neighbours by the least distance between two images' tangent planes.

    A plane holds what small shifts, rotation, scaling, two squeezes and thickening make of the smoothed image.

    Parameters
    ----------
    n_neighbors, n_candidates, image_shape, n_jobs, verbose
        As for `MinkowskiClassifier`.
    side : int
        Larger images are subsampled, until their longer side has so many pixels.
    smoothing : float
        The deviation of the Gaussian blur, in pixels of the subsampled image; at least 0.4.
    stiffness : float
        A move along a tangent costs this share of its squared length; at least 0.0001.
    unit_length : bool
        Whether each image's ink is first scaled to a Euclidean length of 1, so that faint and bold strokes are alike.

    Attributes
    ----------
    image_shape_ : (height, width)
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> strokes = np.array([np.eye(8), np.eye(8)[::-1]]).reshape(2, 64)
    >>> model = TangentDistanceClassifier().fit(strokes, ["falling", "rising"])
    >>> model.predict(np.eye(8, k=1).reshape(1, 64)).tolist()
    ['falling']
    """

    n_neighbors: int = 1
    _: KW_ONLY
    n_candidates: int = 1000
    side: int = 16
    smoothing: float = 0.5
    stiffness: float = 0.01
    unit_length: bool = True

    _allowed: ClassVar[Settings] = {
        "side": COUNT,
        "smoothing": real(at_least=0.4),
        "stiffness": real(at_least=1e-4, at_most=1e6),
        "unit_length": BOOLEAN,
    }

    def _ink(self, rows: np.ndarray) -> np.ndarray:
        images = super()._ink(rows)
        if self.unit_length:
            lengths = np.sqrt(np.einsum("ijk,ijk->i", images, images))
            images /= np.where(lengths > 0, lengths, 1)[:, None, None]
        return images

    def _keep_prototypes(self, X: np.ndarray) -> None:
        spacing = max(max(self.image_shape_) / self.side, 1)
        self._filters = [_sampling_filters(size, spacing, self.smoothing) for size in self.image_shape_]
        height, width = (filters.shape[1] for filters in self._filters)
        y, x = np.indices((height, width))
        self._grid = _in_whole_lines(np.array([x - (width - 1) / 2, y - (height - 1) / 2]))
        self._prototypes = self._mapped(self._fields, X)

    def _fields(self, images: np.ndarray) -> np.ndarray:
        """Of one image or many: the smoothed pixels, and their slopes across and down."""
        (smooth_down, slope_down), (smooth_across, slope_across) = self._filters
        smoothed = smooth_down @ images
        fields = smoothed @ smooth_across.T, smoothed @ slope_across.T, slope_down @ images @ smooth_across.T
        return _in_whole_lines(np.stack(fields, axis=-3))

    def _distances(self, image: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        fields = self._fields(image)
        return np.sqrt(
            squared_tangent_distances(fields, self._prototypes, candidates, self._grid, float(self.stiffness))
        )
