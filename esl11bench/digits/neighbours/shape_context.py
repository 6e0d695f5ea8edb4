"""The shape matching of Belongie, Malik and Puzicha (2002)."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from esl11bench.digits.neighbours.shortlist import ShortlistClassifier
from esl11bench.estimators.settings import COUNT, NOT_NEGATIVE, Settings, whole, with_constructor
from esl11bench.kernels.digits.neighbours.outlines import outline
from esl11bench.kernels.digits.neighbours.shapes import matching_terms
from esl11bench.training.distortion import deskew


def _bordered(images: np.ndarray) -> np.ndarray:
    """Background on every side closes each edge."""
    return np.pad(images, [(0, 0), (1, 1), (1, 1)])


@with_constructor
class ShapeContextClassifier(ShortlistClassifier):
    """Nearest neighbours after an image's outline has been paired with a prototype's, and warped onto it.

    Each point of an outline has a histogram of the others' places, in 12 sectors and 5 rings. A round pairs the
    points by the Hungarian method, leaving up to a quarter unpaired, and fits a thin-plate spline to the pairs. The
    distance adds the histograms' mismatch, that of the grey levels around the points, and the spline's bending energy.

    Parameters
    ----------
    n_neighbors, n_candidates, image_shape, n_jobs, verbose
        As for `MinkowskiClassifier`. The candidates are drawn after deskewing.
    n_points : int
        On each outline; at least 4.
    n_rounds : int
        Of pairing and warping. The first warp is affine.
    appearance_weight, bending_weight : float
        The histograms' mismatch has the weight 1.

    Attributes
    ----------
    image_shape_ : (height, width)
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> ring, bar = np.pad(np.zeros((4, 4)), 2, constant_values=1), np.pad(np.ones((8, 2)), [(0, 0), (3, 3)])
    >>> model = ShapeContextClassifier(1).fit([ring.ravel(), bar.ravel()], ["ring", "bar"])
    >>> model.predict([np.roll(bar, 3).ravel()]).tolist()
    ['bar']
    """

    _: KW_ONLY
    n_candidates: int = 30
    n_points: int = 100
    n_rounds: int = 3
    appearance_weight: float = 1.6
    bending_weight: float = 0.3

    _allowed: ClassVar[Settings] = {
        "n_points": whole(4),
        "n_rounds": COUNT,
        "appearance_weight": NOT_NEGATIVE,
        "bending_weight": NOT_NEGATIVE,
    }

    def _shortlist_pixels(self, images: np.ndarray) -> np.ndarray:
        return deskew(images.reshape(len(images), -1), self.image_shape_, 0.0)

    def _keep_prototypes(self, X: np.ndarray) -> None:
        self._n_points = int(self.n_points)
        self._images = self._mapped(_bordered, X)
        self._outlines = np.array([outline(image, self._n_points) for image in self._images])

    def _terms(self, image: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        [bordered] = _bordered(image[None])
        return matching_terms(bordered, self._images, self._outlines, candidates, self._n_points, int(self.n_rounds))

    def _distances(self, image: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        appearance, context, bending = self._terms(image, candidates).T
        return self.appearance_weight * appearance + context + self.bending_weight * bending
