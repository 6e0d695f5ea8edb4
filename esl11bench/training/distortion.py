"""Random and corrective changes to the geometry of images."""

import math
from dataclasses import astuple, dataclass
from numbers import Real

import numpy as np
from scipy import ndimage

from esl11bench.errors import InputError
from esl11bench.kernels.warp import warp
from esl11bench.pickling import stored
from esl11bench.training.magnitudes import refuse_huge

LARGEST_PIXEL = float(np.finfo(np.float32).max)


def _affine_sources(matrices: np.ndarray, centres: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Where each pixel is read from: its offset from the middle, through a matrix, added to a centre."""
    offsets = np.indices(shape).reshape(2, -1) - (np.array(shape)[:, None] - 1) / 2
    sources = matrices.astype(np.float32) @ offsets.astype(np.float32) + centres.astype(np.float32)[:, :, None]
    return sources.reshape(-1, 2, *shape)


def _resample(rows: np.ndarray, sources: np.ndarray, background: float) -> np.ndarray:
    images = np.array(rows, np.float32, order="C").reshape(-1, *sources.shape[2:])
    out = np.empty_like(images)
    warp(out, images, sources, float(background))
    return out.reshape(rows.shape)


@stored("distortion")
@dataclass(frozen=True)
class Distortion:
    """Random affine and elastic changes to images. Pass one to `NeuralNetClassifier` as `distortion=`.

    Parameters
    ----------
    rotation : float
        The largest turn, in degrees.
    scale, shear : float
        The largest stretch of each axis, and the largest slant, as fractions.
    shift : float
        The largest move along each axis, in pixels.
    elastic, smoothness : float
        Simard's alpha and sigma: uniform noise is smoothed over `smoothness` pixels and multiplied by `elastic`.
    """

    rotation: float = 0.0
    scale: float = 0.0
    shear: float = 0.0
    shift: float = 0.0
    elastic: float = 0.0
    smoothness: float = 4.0

    def __post_init__(self) -> None:
        are_sizes = all(isinstance(size, Real) and 0 <= float(size) < math.inf for size in astuple(self))
        if not are_sizes or self.smoothness == 0:
            raise InputError(f"{self}: sizes must be finite and not negative, and smoothness above zero")

    def apply(self, rows: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Distort each image in its own way. Their least value is taken as the background.

        Parameters
        ----------
        rows : ndarray of shape (n_images, height * width)
        shape : (height, width)
        rng : numpy.random.Generator

        Returns
        -------
        ndarray of float32, of the same shape as `rows`
        """
        if rows.dtype != np.float32:
            refuse_huge(rows, "An image", LARGEST_PIXEL, "Rescale the pixels.")
        turn, tall, wide, slant, down, across = rng.uniform(-1, 1, (6, len(rows)))
        angles = np.radians(self.rotation) * turn
        turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
        stretches = np.array(
            [[1 + self.scale * tall, np.zeros(len(rows))], [self.shear * slant, 1 + self.scale * wide]]
        )
        centres = (np.array(shape) - 1) / 2 + self.shift * np.column_stack([down, across])
        sources = _affine_sources(turns @ stretches.transpose(2, 0, 1), centres, shape)
        if self.elastic:
            rows_blur, columns_blur = (
                ndimage.gaussian_filter1d(np.eye(side, dtype=np.float32), self.smoothness, mode="constant")
                for side in shape
            )
            noise = rng.random(sources.shape, np.float32) - 0.5
            sources += (2 * self.elastic * rows_blur) @ noise @ columns_blur
        return _resample(rows, sources, rows.min())


def deskew(rows: np.ndarray, shape: tuple[int, ...], background: float) -> np.ndarray:
    """Centre each image's ink, and shear it until its rows and columns are uncorrelated."""
    ink = (rows - background).clip(0)
    ink[~ink.any(1)] = 1  # a blank image stays where it is
    ink /= ink.sum(1, keepdims=True)
    down, across = np.indices(shape).reshape(2, -1)
    mean_down = ink @ down
    mean_across = ink @ across
    covariance = ink @ (down * across) - mean_down * mean_across
    variance = ink @ down**2 - mean_down**2
    matrices = np.tile(np.eye(2), (len(rows), 1, 1))
    matrices[:, 1, 0] = covariance / np.maximum(variance, 0.1)
    return _resample(rows, _affine_sources(matrices, np.column_stack([mean_down, mean_across]), shape), background)
