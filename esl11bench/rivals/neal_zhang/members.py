"""The four models: a Bayesian net and diffusion trees, each on screened features and on principal components."""

from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from esl11bench.aliases import Matrix
from esl11bench.estimators.bayesian import BayesianNetClassifier
from esl11bench.estimators.components import PrincipalComponents
from esl11bench.estimators.diffusion import DiffusionTreeClassifier
from esl11bench.estimators.screen import UnivariateScreen
from esl11bench.pickling import stored
from esl11bench.rivals.neal_zhang.pooling import evidence_of

NET_SCREENED = "net on screened features"
NET_COMPONENTS = "net on components"
TREES_SCREENED = "trees on screened features"
TREES_COMPONENTS = "trees on components"
MEMBERS = [NET_SCREENED, NET_COMPONENTS, TREES_SCREENED, TREES_COMPONENTS]
_MOST_TREE_ROWS = 6000


class Recipe(NamedTuple):
    n_screened: int
    n_components: int
    n_tree_components: int
    net: BayesianNetClassifier  # both unfitted
    trees: DiffusionTreeClassifier


def _spread_rows(codes: np.ndarray) -> np.ndarray:
    """A tree's predictions cost by its rows, so a large set is thinned evenly within each class."""
    step = 1 + (len(codes) - 1) // _MOST_TREE_ROWS
    return np.sort(np.concatenate([np.flatnonzero(codes == code)[::step] for code in np.unique(codes)]))


@stored("neal-zhang members")
class Members:
    """The named models and the features that they take, all fitted to the same rows."""

    def __init__(self, names: list[str], recipe: Recipe, X: Matrix, codes: np.ndarray, n_classes: int) -> None:
        self._names = names
        self._n_tree_components = recipe.n_tree_components
        self._shares = np.bincount(codes, minlength=n_classes).clip(1) / len(codes)
        if {NET_SCREENED, TREES_SCREENED} & set(names):
            self._screen = UnivariateScreen(recipe.n_screened, task="classification").fit(X, codes)
        if TREES_SCREENED in names:
            self._screened_axes = PrincipalComponents(recipe.n_tree_components).fit(self._screen.transform(X))
        if {NET_COMPONENTS, TREES_COMPONENTS} & set(names):
            self._axes = PrincipalComponents(recipe.n_components).fit(X)

        self.models: dict[str, BayesianNetClassifier | DiffusionTreeClassifier] = {}
        for name, inputs in self._inputs(X).items():
            if name in (NET_SCREENED, NET_COMPONENTS):
                self.models[name] = clone(recipe.net).fit(inputs, codes)
            else:
                rows = _spread_rows(codes)
                self.models[name] = clone(recipe.trees).fit(inputs[rows], codes[rows])

    def _inputs(self, X: Matrix) -> dict[str, Matrix]:
        inputs = {}
        if hasattr(self, "_screen"):
            inputs[NET_SCREENED] = self._screen.transform(X)
        if hasattr(self, "_screened_axes"):
            inputs[TREES_SCREENED] = self._screened_axes.transform(inputs[NET_SCREENED])
        if hasattr(self, "_axes"):
            inputs[NET_COMPONENTS] = self._axes.transform(X)
            inputs[TREES_COMPONENTS] = inputs[NET_COMPONENTS][:, : self._n_tree_components]
        return {name: inputs[name] for name in self._names}

    def evidence(self, X: Matrix) -> dict[str, np.ndarray]:
        found = {}
        for name, inputs in self._inputs(X).items():
            probabilities = np.zeros((X.shape[0], len(self._shares)))
            probabilities[:, self.models[name].classes_] = self.models[name].predict_proba(inputs)
            found[name] = evidence_of(probabilities, self._shares)
        return found
