"""Where on a tree a new row would leave the others, and how its neighbours there vote."""

from typing import NamedTuple

import numpy as np

from esl11bench.bayes.diffusion.trees import Draw, blank_messages, downwards, gathered, linked_tree
from esl11bench.kernels.diffusion.edges import fill_hazards, fill_votes, scatter

POINTS_ON_AN_EDGE = 3
_DENSITIES_AT_ONCE = 1 << 20
_FAINTEST_VOTE = 1e-200
_FAINTEST_LOG_SHARE = -60.0  # spares exp its slow path


class Places(NamedTuple):
    """Points at which a new path may diverge. Together they give its row a mixture of Gaussian densities."""

    edges: np.ndarray
    offsets: np.ndarray  # in depth, from the top of the edge
    log_priors: np.ndarray
    means: np.ndarray  # (place, column)
    variances: np.ndarray


class DrawnTree:
    """A draw, with the rows that it was fitted to."""

    def __init__(self, draw: Draw, X: np.ndarray) -> None:
        # A memory-mapped model's arrays are read-only, and the kernels would be compiled again for them.
        self._draw = draw = draw._replace(diffusion=np.array(draw.diffusion))
        self._X = X
        self._tree = linked_tree(draw.parents, draw.depths)
        self._downwards = downwards(self._tree)
        self._inside, _ = gathered(self._tree, X, draw.diffusion, draw.noise)

    def places(self, n_points: int = POINTS_ON_AN_EDGE) -> Places:
        """Each edge's points divide its prior chance equally."""
        tree, inside, draw = self._tree, self._inside, self._draw
        outside = blank_messages(self._X)
        scatter(outside, self._downwards, tree, inside, draw.diffusion)
        hazards = np.zeros(len(tree.parents))
        fill_hazards(hazards, self._downwards, tree, draw.divergence)

        n_edges = len(tree.parents) - 1
        edges = np.arange(n_edges).repeat(n_points)
        quantiles = np.tile((np.arange(n_points) + 0.5) / n_points, n_edges)
        parents = tree.parents[edges]
        rates = draw.divergence / tree.counts[edges]
        leaving = -np.expm1(-rates * (tree.depths[edges] - tree.depths[parents]))
        offsets = -np.log1p(-quantiles * leaving) / rates
        log_priors = np.log(tree.counts[edges] / len(self._X) * leaving / n_points) - hazards[edges]

        heights = tree.heights[parents] * np.exp(-offsets)
        upper_variances = outside.variances[edges] + np.outer(tree.heights[parents] - heights, draw.diffusion)
        lower_variances = inside.variances[edges] + np.outer(heights - tree.heights[edges], draw.diffusion)
        pulls = upper_variances / (upper_variances + lower_variances)
        means = outside.means[edges] + pulls * (inside.means[edges] - outside.means[edges])
        variances = pulls * lower_variances + np.outer(heights, draw.diffusion) + draw.noise
        return Places(edges, offsets, log_priors, means, variances)

    def _votes(self, ballots: np.ndarray, sharpness: float) -> tuple[np.ndarray, np.ndarray]:
        below, beyond = np.zeros((2, 2 * len(ballots), ballots.shape[1]))
        below[: len(ballots)] = ballots
        fill_votes(below, beyond, self._downwards, self._tree, sharpness)
        return below, beyond

    def left_out_shares(self, ballots: np.ndarray, sharpness: float) -> np.ndarray:
        """How the other rows vote on each fitted row. `ballots` is one at each row's class, if it has one."""
        _, beyond = self._votes(ballots, sharpness)
        return _shares(beyond[: len(ballots)])

    def shares(self, X: np.ndarray, ballots: np.ndarray, sharpness: float) -> np.ndarray:
        """How the fitted rows vote on each new one, averaged over the posterior of its place."""
        edges, offsets, log_priors, means, variances = self.places()
        below, beyond = self._votes(ballots, sharpness)
        by_place = _shares(below[edges] + beyond[edges] * np.exp(-sharpness * offsets)[:, None])
        # A log density is linear in a row's squares and values, so one product gives them all.
        constants = log_priors - 0.5 * (np.log(variances) + means**2 / variances).sum(1)
        coefficients = np.column_stack([-0.5 / variances, means / variances, constants])
        terms = np.column_stack([X**2, X, np.ones(len(X))])
        votes = np.empty((len(X), ballots.shape[1]))
        step = max(1, _DENSITIES_AT_ONCE // len(edges))
        for first in range(0, len(X), step):
            densities = terms[first : first + step] @ coefficients.T
            densities -= densities.max(1, keepdims=True)
            np.maximum(densities, _FAINTEST_LOG_SHARE, out=densities)
            votes[first : first + step] = np.exp(densities, out=densities) @ by_place
        return _shares(votes)


def _shares(votes: np.ndarray) -> np.ndarray:
    votes = votes + _FAINTEST_VOTE  # all the rows nearby may be unlabelled
    return votes / votes.sum(1, keepdims=True)
