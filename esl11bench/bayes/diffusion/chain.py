"""A Markov chain over trees, the columns' variances and the rate of divergence."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from esl11bench.bayes.diffusion.trees import Draw, blank_messages, gathered
from esl11bench.kernels.diffusion.moves import Model, Scratch, regraft
from esl11bench.kernels.diffusion.tree import Tree

DIVERGENCE_SHAPE = 2.0  # of its Gamma prior
DIVERGENCE_RATE = 2.0
_VALUES_AT_ONCE = 1 << 18  # subtrees times columns in one call of the kernel, so that Ctrl-C is heard
_SHORTEST_STEP = 3.0  # of a log variance's proposals, times the root of the number of rows
_LONGEST_STEP = 30.0


class LogVariancePrior(NamedTuple):
    """Two normal levels: the columns spread about a centre, which is itself in doubt."""

    mean: float
    centre_deviation: float
    spread: float


DIFFUSION_PRIOR = LogVariancePrior(mean=0.0, centre_deviation=1.5, spread=1.5)
NOISE_PRIOR = LogVariancePrior(mean=-2.0, centre_deviation=1.5, spread=1.5)


@dataclass
class LogVariances:
    prior: LogVariancePrior
    centre: float
    columns: np.ndarray

    def log_priors(self, columns: np.ndarray) -> np.ndarray:
        return -0.5 * np.square((columns - self.centre) / self.prior.spread)

    def update_centre(self, rng: np.random.Generator) -> None:
        mean, deviation, spread = self.prior
        precision = 1 / deviation**2 + len(self.columns) / spread**2
        pull = mean / deviation**2 + self.columns.sum() / spread**2
        self.centre = rng.normal(pull / precision, 1 / math.sqrt(precision))


class Chain:
    """`least_noise` is added to each column's noise, or repeated values would have an unbounded density."""

    def __init__(
        self, X: np.ndarray, least_noise: np.ndarray, neighbours: np.ndarray, tree: Tree, rng: np.random.Generator
    ) -> None:
        self.X = X
        self.tree = tree
        log_variances = np.log(X.var(0) + least_noise)
        self.diffusion = LogVariances(DIFFUSION_PRIOR, DIFFUSION_PRIOR.mean, log_variances + DIFFUSION_PRIOR.mean)
        self.noise = LogVariances(NOISE_PRIOR, NOISE_PRIOR.mean, log_variances + NOISE_PRIOR.mean)
        self.divergence = DIVERGENCE_SHAPE / DIVERGENCE_RATE
        self._least_noise = least_noise
        self._neighbours = neighbours
        self._rng = rng
        self._harmonic = np.concatenate([[0, 0], np.cumsum(1 / np.arange(1, len(X)))])
        self._scratch = Scratch(blank_messages(X), np.zeros(2 * len(X)), np.zeros(len(X) + 1, np.int64))

    def sweep(self) -> None:
        self._move_subtrees()
        self._update_divergence()
        self._update_variances()

    def draw(self) -> Draw:
        return Draw(self.tree.parents.copy(), self.tree.depths.copy(), *self._variances(), self.divergence)

    def _variances(self) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(self.diffusion.columns), np.exp(self.noise.columns) + self._least_noise

    def _move_subtrees(self) -> None:
        diffusion, noise = self._variances()
        inside, _ = gathered(self.tree, self.X, diffusion, noise)
        model = Model(diffusion, self.divergence, self._harmonic, self._neighbours)
        nodes = self._rng.permutation(2 * len(self.X) - 1)
        step = max(1, _VALUES_AT_ONCE // len(diffusion))
        for first in range(0, len(nodes), step):
            regraft(nodes[first : first + step], self.tree, inside, model, self._scratch, self._rng)

    def _update_divergence(self) -> None:
        parents, _, depths, _, counts = self.tree
        branches = slice(len(self.X), -1)
        exposure = (depths[branches] - depths[parents[branches]]) @ self._harmonic[counts[branches]]
        self.divergence = self._rng.gamma(DIVERGENCE_SHAPE + len(self.X) - 1, 1 / (DIVERGENCE_RATE + exposure))

    def _log_likelihoods(self) -> np.ndarray:
        return gathered(self.tree, self.X, *self._variances())[1]

    def _update_variances(self) -> None:
        """Given the tree the columns are independent, so each takes its own Metropolis step, all at once."""
        rng = self._rng
        n_rows, n_columns = self.X.shape
        log_likelihoods = self._log_likelihoods()
        for variances in self.diffusion, self.noise:
            old = variances.columns
            steps = np.exp(rng.uniform(np.log(_SHORTEST_STEP), np.log(_LONGEST_STEP), n_columns)) / math.sqrt(n_rows)
            new = variances.columns = old + np.minimum(steps, variances.prior.spread) * rng.standard_normal(n_columns)
            proposed = self._log_likelihoods()
            gains = proposed - log_likelihoods + variances.log_priors(new) - variances.log_priors(old)
            is_accepted = gains > -rng.standard_exponential(n_columns)
            variances.columns = np.where(is_accepted, new, old)
            log_likelihoods = np.where(is_accepted, proposed, log_likelihoods)
            variances.update_centre(rng)
