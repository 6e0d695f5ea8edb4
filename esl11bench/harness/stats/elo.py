"""Win rates and Elo ratings, in which every data set weighs alike."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from esl11bench.harness.stats.ranks import rank_rows

MEAN_RATING = 1000
_POINTS = 400 / math.log(10)  # 400 points are odds of 10 to 1
_RESAMPLES = 1000
_MOST_STEPS = 100


class Ratings(NamedTuple):
    rating: np.ndarray
    low: np.ndarray
    high: np.ndarray


def win_shares(losses: np.ndarray) -> np.ndarray:
    """From one set's losses by (split, method), the share of splits on which each method beats each other.

    A tie counts half, and NaN loses.
    """
    ranks = rank_rows(losses)
    return (1 + np.sign(ranks[:, None, :] - ranks[:, :, None]).mean(0)) / 2


def _fit(wins: np.ndarray, n_sets: int) -> np.ndarray:
    """Bradley and Terry's model by Newton's method, for each table of `wins`, shaped (table, method, method).

    Each method also draws one game, shared among its rivals. Otherwise one that never loses has no finite rating.
    """
    n_methods = wins.shape[-1]
    prior_games = 1 / (n_methods - 1)
    games = n_sets + prior_games
    won = (wins + prior_games / 2).sum(-1)
    strengths = np.zeros(won.shape)
    for _ in range(_MOST_STEPS):
        chances = expit(strengths[:, :, None] - strengths[:, None, :])
        variances = games * chances * (1 - chances)
        information = variances.sum(-1)[:, :, None] * np.eye(n_methods) - variances
        gradient = won - games * chances.sum(-1)
        step = np.linalg.solve(information + 1, gradient[:, :, None])[:, :, 0]  # the 1 holds their mean at zero
        longest = np.abs(step).max(1, keepdims=True)
        strengths += step / np.maximum(longest, 1)
        if longest.max() < 1e-9:
            break
    return MEAN_RATING + _POINTS * strengths


def elo(shares: np.ndarray) -> Ratings:
    """From win shares by (set, method, method), with 95% intervals from resampling the sets."""
    n_sets = len(shares)
    counts = np.random.default_rng(0).multinomial(n_sets, np.full(n_sets, 1 / n_sets), _RESAMPLES)
    low, high = np.quantile(_fit(np.tensordot(counts, shares, 1), n_sets), [0.025, 0.975], axis=0)
    return Ratings(_fit(shares.sum(0)[None], n_sets)[0], low, high)
