"""Classifying by neighbours in Dirichlet diffusion trees."""

from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import Seed
from esl11bench.bayes.diffusion.chain import Chain
from esl11bench.bayes.diffusion.placing import DrawnTree
from esl11bench.bayes.diffusion.trees import Draw, bisecting_tree
from esl11bench.errors import InputError
from esl11bench.estimators.estimator import Estimator, all_or_nothing
from esl11bench.estimators.mixins import Classifier
from esl11bench.estimators.settings import AUTO, COUNT, POSITIVE, Settings, one_of, whole, with_constructor
from esl11bench.training.jobs import Tick, run_jobs, spawn_generators
from esl11bench.training.magnitudes import column_sizes

_SHARPNESSES = 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0
_NEIGHBOURS = 10  # of a row, towards which its moves are proposed
_LEAST_NOISE = 0.01, 0.5  # the range of the floor under a scaled column's noise variance
_FARTHEST = 1e6  # in scaled units


def _least_noise(X: np.ndarray) -> np.ndarray:
    """The variance of rounding to each column's spacing, so that a tree is not spent on matching ties."""
    gaps = np.diff(np.sort(X, axis=0), axis=0)
    spacings = gaps.min(0, where=gaps > 0, initial=_FARTHEST)
    is_rounded = (gaps == 0).any(0)
    return np.where(is_rounded, spacings**2 / 12, 0).clip(*_LEAST_NOISE)


@with_constructor
class DiffusionTreeClassifier(Classifier, Estimator):
    """Votes among a row's neighbours in Dirichlet diffusion trees (Neal 2003), which cluster the rows at every scale.

    The trees are sampled without the labels. Each column has its own variance of diffusion and of noise, so one that
    shares no structure with the others comes to count for little. A new row is placed on each tree by itself, so its
    prediction does not depend on the other new rows. It suits up to some dozens of columns: reduce wider data first.

    Parameters
    ----------
    sharpness : float or "auto"
        A row's vote is its distance in the tree to the power of minus this. "auto" takes the power from 1 to 64
        with the least leave-one-out Brier score.
    scaling : {"standard", "common"}
        "standard" gives each column variance one. "common" keeps their relative sizes, as suits principal components.
    n_chains : int
    n_warmup : int
        The sweeps that each chain discards. A sweep moves every subtree once.
    n_draws : int
        The trees that each chain keeps.
    thinning : int
        Sweeps for each tree that is kept.
    n_jobs : int, optional
        Threads over which the chains are spread. It does not change the result.
    verbose : bool
        Show progress.
    random_state : int, RandomState or None

    Attributes
    ----------
    sharpness_ : float
    loo_probabilities_ : ndarray of shape (n_samples, n_classes)
        For each training row, from the labels of the others.
    noise_shares_ : ndarray of shape (n_features,)
        The part of each column's modelled variance that is noise rather than diffusion; 1 for a constant column.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DiffusionTreeClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    sharpness: float | str = "auto"
    _: KW_ONLY
    scaling: str = "standard"
    n_chains: int = 4
    n_warmup: int = 40
    n_draws: int = 8
    thinning: int = 4
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {
        "sharpness": POSITIVE | AUTO,
        "scaling": one_of("standard", "common"),
        "n_warmup": whole(0),
        "thinning": COUNT,
    }

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, unlabelled: ArrayLike | None = None) -> Self:
        """Sample trees, and choose how sharply votes fall with distance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        unlabelled : array-like of shape (n_others, n_features), optional
            Further rows, which shape the trees but have no vote.

        Returns
        -------
        self
        """
        self.check_settings()
        rows, y = validate_data(self, X, y, dtype=float, order="C", ensure_min_samples=2)
        codes = self._learn_classes(y)
        if unlabelled is not None:
            rows = np.vstack([rows, validate_data(self, unlabelled, dtype=float, reset=False)])
        self._ballots = np.zeros((len(rows), len(self.classes_)))
        self._ballots[np.arange(len(codes)), codes] = 1
        self._learn_scaling(rows)
        self._X = self._scaled(rows)
        self._draws = self._sample()
        self._choose_sharpness(len(codes))
        self.noise_shares_ = np.ones(self.n_features_in_)
        self.noise_shares_[self._columns] = np.mean([d.noise / (d.noise + d.diffusion) for d in self._draws], axis=0)
        return self

    def _learn_scaling(self, X: np.ndarray) -> None:
        self._columns = np.flatnonzero(X.min(0) < X.max(0))
        if not len(self._columns):
            raise InputError("X has nothing to learn from: all its rows are the same")
        varying = X[:, self._columns]
        sizes = column_sizes(varying)  # in these units no square overflows
        is_common = self.scaling == "common"
        self._sizes = np.full_like(sizes, sizes.max()) if is_common else sizes
        moderate = varying / self._sizes
        self._centres = moderate.mean(0)
        variances = moderate.var(0)
        self._deviations = np.sqrt(variances.mean() if is_common else variances)

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = (X[:, self._columns] / self._sizes - self._centres) / self._deviations
        return np.ascontiguousarray(scaled.clip(-_FARTHEST, _FARTHEST))

    def _sample(self) -> list[Draw]:
        X = self._X
        finder = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(X) - 1)).fit(X)
        neighbours = np.ascontiguousarray(finder.kneighbors(return_distance=False), np.int64)
        least_noise = _least_noise(X)
        n_sweeps = self.n_warmup + self.n_draws * self.thinning

        def run_chain(rng: np.random.Generator, tick: Tick) -> list[Draw]:
            chain = Chain(X, least_noise, neighbours, bisecting_tree(X, rng), rng)
            draws = []
            for sweep in range(1, n_sweeps + 1):
                chain.sweep()
                if sweep > self.n_warmup and (sweep - self.n_warmup) % self.thinning == 0:
                    draws.append(chain.draw())
                tick(1)
            return draws

        generators = spawn_generators(self.random_state, self.n_chains)
        title = "Sampling trees" if self.verbose else None
        by_chain = run_jobs(run_chain, generators, self.n_jobs, title=title, work_each=n_sweeps)
        return [draw for draws in by_chain for draw in draws]

    def _choose_sharpness(self, n_labelled: int) -> None:
        candidates = _SHARPNESSES if isinstance(self.sharpness, str) else (float(self.sharpness),)
        totals = np.zeros((len(candidates), n_labelled, len(self.classes_)))
        for draw in self._draws:
            tree = DrawnTree(draw, self._X)
            for total, sharpness in zip(totals, candidates, strict=True):
                total += tree.left_out_shares(self._ballots, sharpness)[:n_labelled]
        probabilities = self._probabilities(totals)
        best = np.square(probabilities - self._ballots[:n_labelled]).sum((1, 2)).argmin()
        self.sharpness_ = candidates[best]
        self.loo_probabilities_ = probabilities[best]

    def _probabilities(self, totals: np.ndarray) -> np.ndarray:
        """The trees' mean shares, above a probability floor: n unanimous rows do not rule out one exception in n."""
        floor = 1 / (self._ballots.sum() + 1)
        return (1 - floor) * totals / len(self._draws) + floor / len(self.classes_)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's share of the vote, averaged over the trees and over the row's place in each.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        scaled = self._scaled(validate_data(self, X, dtype=float, reset=False))
        totals = np.zeros((len(scaled), len(self.classes_)))
        for draw in self._draws:
            totals += DrawnTree(draw, self._X).shares(scaled, self._ballots, self.sharpness_)
        return self._probabilities(totals)
