"""The deformation models of Keysers, Deselaers, Gollan and Ney (2007)."""

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from esl11bench.digits.neighbours.shortlist import ShortlistClassifier
from esl11bench.estimators.settings import Settings, one_of, whole, with_constructor
from esl11bench.kernels.digits.neighbours.distortion import distortion_costs


@with_constructor
class ImageDistortionClassifier(ShortlistClassifier):
    """Nearest neighbours after each pixel of an image has moved to where a prototype suits it best.

    A pixel's cost is the squared difference between the 3 x 3 patches of both Sobel gradients around it and around
    its match. The distance is the root of the costs' sum, and is not symmetric.

    Parameters
    ----------
    n_neighbors, n_candidates, image_shape, n_jobs, verbose
        As for `MinkowskiClassifier`.
    model : "idm" or "p2dhmdm"
        In the image distortion model, pixels move independently. In the pseudo-two-dimensional hidden Markov
        distortion model, columns keep their order, advancing by 0, 1 or 2, and so do the rows within each column;
        a pixel may still stray from its column by one.
    warp_range : int
        The farthest that a pixel may move along each axis.

    Attributes
    ----------
    image_shape_ : (height, width)
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> strokes = np.array([np.eye(8), np.eye(8)[::-1]]).reshape(2, 64)
    >>> model = ImageDistortionClassifier(1).fit(strokes, ["falling", "rising"])
    >>> model.predict(np.eye(8, k=2).reshape(1, 64)).tolist()
    ['falling']
    """

    _: KW_ONLY
    n_candidates: int = 500
    model: str = "idm"
    warp_range: int = 2

    _allowed: ClassVar[Settings] = {"model": one_of("idm", "p2dhmdm"), "warp_range": whole(0)}

    def _keep_prototypes(self, X: np.ndarray) -> None:
        self._prototypes = self._mapped(np.matrix_transpose, X)

    def _distances(self, image: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        is_ordered = self.model == "p2dhmdm"
        return np.sqrt(distortion_costs(image.T.copy(), self._prototypes, candidates, int(self.warp_range), is_ordered))
