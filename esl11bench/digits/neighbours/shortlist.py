"""Nearest neighbours by a costly distance, among a shortlist that a cheap one has drawn up."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY

import numpy as np
from sklearn.decomposition import PCA
from sklearn.utils import gen_batches

from esl11bench.aliases import MatrixLike
from esl11bench.digits.base import DigitClassifier
from esl11bench.digits.neighbours.images import BLOCK, ImageEstimator
from esl11bench.errors import InputError
from esl11bench.estimators.settings import with_constructor
from esl11bench.training.jobs import Tick, run_jobs

_COMPONENTS = 64
_MOST_IMAGES_FOR_COMPONENTS = 10_000
_QUERIES_PER_JOB = 64
_CANDIDATES_PER_CALL = 1024  # so that a kernel returns in time for Ctrl-C
_CASTING_VOTE = 0.01


def _within_least(values: np.ndarray, count: int, step: int) -> np.ndarray:
    """The positions of all the values that are no greater than the `count`-th least of every `step`-th."""
    return np.flatnonzero(values <= np.partition(values[::step], count - 1)[count - 1])


def _positions_of_least(values: np.ndarray, count: int) -> np.ndarray:
    """In rising order, with ties given to the earlier. A bound from a sample spares partitioning all the values."""
    likely = _within_least(values, count, math.isqrt(len(values) // count))
    least = likely[_within_least(values[likely], count, 1)]
    return np.sort(least[np.argsort(values[least], kind="stable")[:count]])


@with_constructor
class ShortlistClassifier(DigitClassifier, ImageEstimator):
    """Neighbours among a shortlist, which goes by Euclidean distance in the leading principal components.

    A subclass keeps what it needs of the training images in `_keep_prototypes`, and measures in `_distances`.
    """

    n_neighbors: int = 3
    _: KW_ONLY
    n_candidates: int = 200
    image_shape: tuple[int, int] | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _needs_two_classes = False

    def _keep_prototypes(self, X: np.ndarray) -> None:
        raise NotImplementedError

    def _distances(self, image: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """From one image, as ink, to the training images with these int32 numbers."""
        raise NotImplementedError

    def _shortlist_pixels(self, images: np.ndarray) -> np.ndarray:
        return images.reshape(len(images), -1)

    def _mapped(self, describe: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
        """What `describe` makes of the rows' ink, a block at a time."""
        out = np.empty((len(X), *describe(self._ink(X[:1])).shape[1:]), np.float32)
        for rows in gen_batches(len(X), BLOCK):
            out[rows] = describe(self._ink(X[rows]))
        return out

    def _check_counts(self) -> None:
        if self.n_neighbors > self.n_candidates:
            raise InputError(f"n_neighbors is {self.n_neighbors}, but n_candidates is only {self.n_candidates}")
        if self.n_neighbors > len(self._codes):
            raise InputError(f"n_neighbors is {self.n_neighbors}, but there are {len(self._codes)} training images")

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Keep the training images as prototypes. Their least value is the background, also beyond the edges."""
        self._codes = codes
        self._check_counts()
        self._learn_frame(X)
        self._learn_components(X)
        self._keep_prototypes(X)

    def _learn_components(self, X: np.ndarray) -> None:
        n_sampled = min(len(X), _MOST_IMAGES_FOR_COMPONENTS)
        sample = self._mapped(self._shortlist_pixels, X[np.linspace(0, len(X) - 1, n_sampled).astype(int)])
        with np.errstate(divide="ignore", invalid="ignore"):  # identical images have no variance to explain
            pca = PCA(min(_COMPONENTS, *sample.shape), random_state=0).fit(sample)
        self._centre = pca.mean_
        self._components = pca.components_
        self._scores = self._mapped(self._project, X)
        self._half_norms = np.einsum("ij,ij->i", self._scores, self._scores) / 2

    def _project(self, images: np.ndarray) -> np.ndarray:
        return (self._shortlist_pixels(images) - self._centre) @ self._components.T

    def _shortlists(self, images: np.ndarray) -> np.ndarray:
        count = min(self.n_candidates, len(self._scores))
        products = self._project(images) @ self._scores.T
        return np.array([_positions_of_least(self._half_norms - row, count) for row in products], np.int32)

    def kneighbors(self, X: MatrixLike) -> tuple[np.ndarray, np.ndarray]:
        """Find each image's nearest training images, among its shortlist.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        distances : ndarray of shape (n_samples, n_neighbors)
            Rising. They do not depend on the pixels' units.
        indices : ndarray of shape (n_samples, n_neighbors)
            Rows of the training set. Of two at one distance, the earlier comes first.
        """
        rows = self._new_rows(X)
        self._check_counts()
        distances = np.empty((len(rows), self.n_neighbors))
        indices = np.empty((len(rows), self.n_neighbors), np.intp)

        def search(block: slice, tick: Tick) -> None:
            images = self._ink(rows[block])
            for row, (image, shortlist) in enumerate(zip(images, self._shortlists(images), strict=True), block.start):
                measured = np.empty(len(shortlist))
                for first in range(0, len(shortlist), _CANDIDATES_PER_CALL):
                    part = slice(first, first + _CANDIDATES_PER_CALL)
                    measured[part] = self._distances(image, shortlist[part])
                    tick(len(shortlist[part]) / len(shortlist))
                nearest = np.argsort(measured, kind="stable")[: self.n_neighbors]
                distances[row] = measured[nearest]
                indices[row] = shortlist[nearest]

        blocks = list(gen_batches(len(rows), _QUERIES_PER_JOB))
        title = "Matching" if self.verbose else None
        run_jobs(search, blocks, self.n_jobs, title=title, work_each=len(rows) / len(blocks))
        return distances, indices

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """Each class's share of the neighbours' votes. Among tied classes, the nearest gains 0.01 of a vote.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        _, indices = self.kneighbors(X)
        return vote(self._codes[indices], len(self.classes_))


def vote(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """The classes' shares, given those of each row's neighbours from the nearest on."""
    rows = np.arange(len(codes))
    votes = np.zeros((len(codes), n_classes))
    np.add.at(votes, (rows[:, None], codes), 1)
    is_tied = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1
    winners = codes[rows, np.take_along_axis(votes, codes, axis=1).argmax(axis=1)]
    votes[rows[is_tied], winners[is_tied]] += _CASTING_VOTE
    return votes / votes.sum(axis=1, keepdims=True)
