"""Nearest neighbours by the L1, L2 or L3 distance between pixels."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from esl11bench.digits.neighbours.shortlist import ShortlistClassifier
from esl11bench.estimators.settings import Settings, whole, with_constructor
from esl11bench.kernels.digits.neighbours.minkowski import ROW_MULTIPLE, least_power_sums


def _padded_rows(images: np.ndarray) -> np.ndarray:
    area = images.shape[-2] * images.shape[-1]
    rows = np.zeros((images.size // area, area + -area % ROW_MULTIPLE), np.float32)
    rows[:, :area] = images.reshape(-1, area)
    return rows


@with_constructor
class MinkowskiClassifier(ShortlistClassifier):
    """Nearest neighbours by a Minkowski distance, taken at the shift of the whole image that makes it least.

    Parameters
    ----------
    n_neighbors : int
        How many vote.
    n_candidates : int
        How many training images are measured for each image: the nearest by Euclidean distance in 64 principal
        components.
    p : 1, 2 or 3
        The norm.
    max_shift : int
        In pixels, along each axis. Ink that a shift takes out of the frame is lost.
    image_shape : (height, width), optional
        Images come as flat rows, and are square unless this says otherwise.
    n_jobs : int, optional
        Threads that predict. The results do not depend on it.
    verbose : bool
        Whether predicting shows a progress bar.

    Attributes
    ----------
    image_shape_ : (height, width)
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> dot_and_dash = np.array([[0, 1, 0, 0, 0], [1, 1, 0, 0, 0]])
    >>> model = MinkowskiClassifier(1, max_shift=2, image_shape=(1, 5)).fit(dot_and_dash, ["dot", "dash"])
    >>> model.predict([[0, 0, 1, 1, 0]]).tolist()
    ['dash']
    """

    _: KW_ONLY
    p: int = 2
    max_shift: int = 0

    _allowed: ClassVar[Settings] = {"p": whole(1, 3), "max_shift": whole(0)}

    def _keep_prototypes(self, X: np.ndarray) -> None:
        self._prototypes = self._mapped(_padded_rows, X)

    def _distances(self, image: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        shifted = sliding_window_view(np.pad(image, self.max_shift), image.shape)
        sums = np.empty(len(candidates), np.float32)
        least_power_sums(sums, _padded_rows(shifted), self._prototypes, candidates, int(self.p))
        return sums ** (1 / self.p)
