"""Cross-validating the four models, and refitting those that earn a weight."""

import math
import warnings
from dataclasses import KW_ONLY
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from esl11bench.aliases import Matrix, MatrixLike, Seed
from esl11bench.estimators.bayesian import BayesianNetClassifier
from esl11bench.estimators.diffusion import DiffusionTreeClassifier
from esl11bench.estimators.estimator import Estimator, all_or_nothing
from esl11bench.estimators.mixins import Classifier, TakesSparse
from esl11bench.estimators.screen import UnivariateScreen
from esl11bench.estimators.settings import AUTO, COUNT, Settings, whole, with_constructor
from esl11bench.rivals.base import Fold, TrainingRows
from esl11bench.rivals.neal_zhang.members import MEMBERS, Members, Recipe
from esl11bench.rivals.neal_zhang.pooling import Pool, balancing_weights, contenders, fit_pool
from esl11bench.training.jobs import spawn_generators

_ENOUGH_ROWS = 800
_FOLD_EFFORT = 0.25  # the length of a fold's chains, over that of the final ones
_MAX_STEPS = 64


def _count_folds(n_rows: int) -> int:
    """On a small set, the loss of a fifth of the rows harms some models more than others, and fits are cheap."""
    return min(max(math.ceil(2000 / n_rows), 5), 20)


def _rows_differ(X: Matrix) -> bool:
    return bool((X.max(axis=0) != X.min(axis=0)).sum())


@with_constructor
class NealZhangClassifier(Classifier, TakesSparse, Estimator):
    """Pools Bayesian nets and Dirichlet diffusion trees, each on screened features and on principal components.

    Folds of the training rows, in which the features are found afresh, give the four models their weights.
    Those that earn one are fitted again to all the rows, with longer chains.

    Parameters
    ----------
    n_components : int
        The most principal components that a net takes.
    n_tree_components : int
        The most that the trees take, of all the features or of the screened ones.
    n_folds : int or "auto"
        "auto" is 5 for 400 rows or more, rising to 20 for 100 or fewer. Folds stop once 800 rows have been held out.
    n_draws : int
        For each chain of a final net. The other chains' lengths follow it.
    n_jobs : int, optional
        Threads over which the chains are spread. It does not change the result.
    verbose : bool
        Show the progress of each model.
    random_state : int, RandomState or None

    Attributes
    ----------
    weights_ : dict
        Of each model that is used, on its log probabilities.
    held_out_errors_ : dict
        Each model's balanced error rate in the folds that it ran. It is empty if the rows could not be divided.
    diagnostics_ : dict or None
        Those of the net with the most weight.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = NealZhangClassifier(n_folds=2, n_draws=100, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _: KW_ONLY
    n_components: int = 50
    n_tree_components: int = 20
    n_folds: int | str = "auto"
    n_draws: int = 240
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = None

    _allowed: ClassVar[Settings] = {"n_tree_components": COUNT, "n_folds": whole(2) | AUTO}

    @all_or_nothing
    def fit(
        self, X: MatrixLike, y: ArrayLike, groups: ArrayLike | None = None, inner_splits: list[Fold] | None = None
    ) -> Self:
        """Weigh the models, and fit those that count.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Each stays on one side of every fold.
        inner_splits : list of (training rows, held-out rows), optional
            In place of random folds.

        Returns
        -------
        self
        """
        self.check_settings()
        X, y = validate_data(self, X, y, accept_sparse="csr", ensure_min_samples=2)
        codes = self._learn_classes(y)
        self._log_shares = np.log(np.bincount(codes) / len(codes))
        seed = int(spawn_generators(self.random_state, 1)[0].integers(2**31))
        n_screened = UnivariateScreen(task="classification", random_state=seed).fit(X, codes).k_
        n_folds = _count_folds(len(codes)) if isinstance(self.n_folds, str) else self.n_folds
        rows = TrainingRows(np.ones(len(codes)), groups, inner_splits)
        folds = rows.folds(codes, stratified=True, n_folds=n_folds, enough_rows=_ENOUGH_ROWS, seed=seed)
        folds = [(train, held) for train, held in folds if _rows_differ(X[train])]  # others have no components
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._pool = self._weigh(X, codes, folds, self._recipe(n_screened, seed, is_final=False))
        self.weights_ = dict(self._pool.weights)
        names = sorted(self.weights_, key=self.weights_.__getitem__, reverse=True)
        self._members = Members(names, self._recipe(n_screened, seed, is_final=True), X, codes, len(self.classes_))
        nets = (model for model in self._members.models.values() if isinstance(model, BayesianNetClassifier))
        self.diagnostics_ = next((net.diagnostics_ for net in nets), None)
        return self

    def _recipe(self, n_screened: int, seed: int, *, is_final: bool) -> Recipe:
        n_draws = self.n_draws if is_final else math.ceil(_FOLD_EFFORT * self.n_draws)
        shared = {"n_jobs": self.n_jobs, "verbose": self.verbose, "random_state": seed}
        net = BayesianNetClassifier(
            prior="classic",
            n_chains=2 if is_final else 1,
            n_warmup=n_draws // 2 if is_final else n_draws,
            n_draws=n_draws,
            max_steps=_MAX_STEPS,
        )
        trees = DiffusionTreeClassifier(
            scaling="common",
            n_chains=4 if is_final else 2,
            n_warmup=self.n_draws // 12,
            n_draws=math.ceil(self.n_draws / 40),
            thinning=3 if is_final else 1,
        )
        return Recipe(
            n_screened, self.n_components, self.n_tree_components, net.set_params(**shared), trees.set_params(**shared)
        )

    def _weigh(self, X: Matrix, codes: np.ndarray, folds: list[Fold], recipe: Recipe) -> Pool:
        """A model that falls far behind is spared the remaining folds."""
        n_classes = len(self.classes_)
        self.held_out_errors_: dict[str, float] = {}
        if not folds:
            return Pool(dict.fromkeys(MEMBERS, 1 / len(MEMBERS)), np.zeros(n_classes))
        evidence = {name: np.empty((0, n_classes)) for name in MEMBERS}
        truth = np.empty(0, int)
        for train, held in folds:
            found = Members(list(evidence), recipe, X[train], codes[train], n_classes).evidence(X[held])
            evidence = {name: np.vstack([evidence[name], found[name]]) for name in evidence}
            truth = np.concatenate([truth, codes[held]])
            for name, values in evidence.items():
                is_wrong = values.argmax(1) != truth
                self.held_out_errors_[name] = float(np.average(is_wrong, weights=balancing_weights(truth)))
            evidence = {name: evidence[name] for name in contenders(evidence, truth)}
        return fit_pool(evidence, truth)

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """The pooled probabilities. They assume the training rows' class shares, as any other model's do.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return softmax(self._pool(self._members.evidence(X)) + self._log_shares, axis=1)
