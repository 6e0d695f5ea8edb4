"""Boosted products of stumps, after Kégl and Busa-Fekete (2009)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np
from sklearn.utils import gen_batches

from esl11bench.aliases import MatrixLike, Seed
from esl11bench.digits.boosting.booster import Booster
from esl11bench.digits.boosting.features import Family, Haar, Pixels
from esl11bench.digits.machines.base import ScoringClassifier
from esl11bench.errors import InputError
from esl11bench.estimators.settings import COUNT, Settings, one_of, with_constructor
from esl11bench.kernels.digits.stumps import Features, product_signs
from esl11bench.training.jobs import progress, spawn_generators
from esl11bench.training.pixels import PixelRange, shape_of_images

_ROUNDS_AT_ONCE = 100  # they share a sample of rows and a pool of features
_ROWS_AT_ONCE = 2048


@with_constructor
class BoostedProducts(ScoringClassifier):
    """AdaBoost.MH, whose base learner is a product of stumps with a vote of 1 or -1 for each class.

    A round refits one factor at a time, on labels multiplied by the other factors' signs, until the edge stops
    growing. Each search tries a few random features at 31 evenly spaced thresholds, on rows drawn by weight. The
    product's votes and coefficient then come from all the rows, so the training loss never rises. Put a
    `QuantileTransformer` before it if the columns have long tails.

    Parameters
    ----------
    n_factors : int
        Stumps in a product. With 1, the model is additive in its features.
    features : {"pixels", "haar"}
        The columns of X, which need not be an image; or contrasts of two, three or four adjacent rectangles.
    n_estimators : int
        Rounds. `staged_predict` gives the result of each, for choosing their number.
    n_candidates : int
        Features that a search tries.
    sample_size : int
        The most rows that a search sees. They are drawn afresh every 100 rounds.
    image_shape : (height, width), optional
        For Haar features. Images come as flat rows, and are square unless this says otherwise.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each round's coefficient.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = BoostedProducts(features="haar", n_estimators=200, random_state=0)
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    n_factors: int = 3
    _: KW_ONLY
    features: str = "pixels"
    n_estimators: int = 1000
    n_candidates: int = 100
    sample_size: int = 4096
    image_shape: tuple[int, int] | None = None
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {"n_factors": COUNT, "features": one_of("pixels", "haar"), "sample_size": COUNT}

    def _fit(self, X: np.ndarray, codes: np.ndarray) -> None:
        """Add the products one at a time."""
        self._family = self._new_family(X)
        booster = Booster(
            X,
            self._against_the_rest(codes),
            self._family,
            n_factors=int(self.n_factors),
            n_candidates=int(self.n_candidates),
            sample_size=int(self.sample_size),
        )
        batches = []
        [rng] = spawn_generators(self.random_state, 1)
        with progress("Boosting" if self.verbose else None, self.n_estimators) as tick:
            for rounds in gen_batches(self.n_estimators, _ROUNDS_AT_ONCE):
                n_rounds = rounds.stop - rounds.start
                batches.append(booster.advance(n_rounds, rng))
                tick(n_rounds)
        self._lines = np.vstack([products.features.lines for products in batches])
        self._line_weights = np.vstack([products.features.weights for products in batches])
        self._thresholds = np.vstack([products.thresholds for products in batches])
        self._votes = np.vstack([products.votes for products in batches])
        self.estimator_weights_ = np.abs(self._votes[:, 0])

    def _new_family(self, X: np.ndarray) -> Family:
        if self.features == "pixels":
            return Pixels(X.shape[1])
        if X.shape[1] == 1:
            raise InputError("Haar features need images of two or more pixels, but X has 1 feature(s)")
        return Haar(*shape_of_images(X.shape[1], self.image_shape), background=PixelRange.of(X).background)

    def _signs_and_votes(self, X: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For a few rounds at a time: the (round, row) signs of their products, and their (round, score) votes."""
        table = self._family.table(X)
        values = np.empty(table.shape[1], np.float32)
        n_rounds, n_factors = self._thresholds.shape
        for rounds in gen_batches(n_rounds, _ROUNDS_AT_ONCE):
            factors = slice(rounds.start * n_factors, rounds.stop * n_factors)
            features = Features(self._lines[factors].copy(), self._line_weights[factors].copy())
            signs = np.empty((rounds.stop - rounds.start, table.shape[1]), np.float32)
            product_signs(signs, table, features, self._thresholds[rounds].copy(), values)
            yield signs[:, : len(X)], self._votes[rounds]

    def _scores(self, X: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(X), self._votes.shape[1]))
        for rows in gen_batches(len(X), _ROWS_AT_ONCE):
            for signs, votes in self._signs_and_votes(X[rows]):
                scores[rows] += signs.T @ votes
        return scores

    def staged_predict(self, X: MatrixLike) -> Iterator[np.ndarray]:
        """The class with the highest score, after each round.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        iterator of ndarray of shape (n_samples,)
        """
        X = self._new_rows(X)
        scores = np.zeros((len(X), self._votes.shape[1]))
        for signs, votes in self._signs_and_votes(X):
            for sign, vote in zip(signs, votes, strict=True):
                scores += np.outer(sign, vote)
                yield self._best_classes(scores)
