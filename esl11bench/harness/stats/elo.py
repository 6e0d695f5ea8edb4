"""Win rates and Elo ratings, in which every data set weighs alike."""

import math
from typing import NamedTuple

import numpy as np

from esl11bench.harness.stats.ranks import rank_rows

MEAN_RATING = 1000
_POINTS = 400 / math.log(10)  # 400 points are odds of 10 to 1
_RESAMPLES = 1000
_BOARD_RESAMPLES = 200  # fewer, as each is a fit of a whole board
_BOARD_DRAWS = 0.01  # so few that they move no finite rating by a point
_MOST_STEPS = 1000
_LAST_STEP = 1e-5  # Newton's method leaves about its square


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


def _fit(wins: np.ndarray, n_sets: int, draws: float = 1.0, start: np.ndarray | float = MEAN_RATING) -> np.ndarray:
    """Bradley and Terry's model by Newton's method, for each table of `wins`, shaped (table, method, method).

    Each method also draws `draws` games, shared among its rivals. Otherwise one that never loses has no finite rating.
    """
    n_methods = wins.shape[-1]
    prior_games = draws / (n_methods - 1)
    games = n_sets + prior_games
    won = (wins + prior_games / 2).sum(-1)
    strengths = np.zeros(won.shape) + (start - MEAN_RATING) / _POINTS
    unsettled = np.arange(len(wins))
    for _ in range(_MOST_STEPS):
        odds = np.exp(strengths[unsettled])
        chances = odds[:, :, None] / (odds[:, :, None] + odds[:, None, :])
        variances = games * chances * (1 - chances)
        information = variances.sum(-1)[:, :, None] * np.eye(n_methods) - variances
        gradient = won[unsettled] - games * chances.sum(-1)
        step = np.linalg.solve(information + 1, gradient[:, :, None])[:, :, 0]  # the 1 holds their mean at zero
        longest = np.abs(step).max(1)
        strengths[unsettled] += step / np.maximum(longest, 1)[:, None]
        unsettled = unsettled[longest > _LAST_STEP]
        if not len(unsettled):
            break
    return MEAN_RATING + _POINTS * strengths


def _resampled_wins(shares: np.ndarray, n_resamples: int) -> np.ndarray:
    n_sets = len(shares)
    counts = np.random.default_rng(0).multinomial(n_sets, np.full(n_sets, 1 / n_sets), n_resamples)
    return np.tensordot(counts, shares, 1)


def elo(shares: np.ndarray) -> Ratings:
    """From win shares by (set, method, method), with 95% intervals from resampling the sets."""
    low, high = np.quantile(_fit(_resampled_wins(shares, _RESAMPLES), len(shares)), [0.025, 0.975], axis=0)
    return Ratings(_fit(shares.sum(0)[None], len(shares))[0], low, high)


def anchored(losses: np.ndarray, anchor: int, n_published: int, with_intervals: bool) -> Ratings:
    """A public board's ratings, from losses by (set, entry), with the entry in column `anchor` at 1000.

    The intervals are of each entry's lead over the median of the first `n_published`. Its lead over the anchor would
    carry that one entry's luck into every interval.
    """
    ours, theirs = losses[:, :, None], losses[:, None, :]
    shares = (ours < theirs) + (ours == theirs) / 2  # the board takes no two errors as equal for being close
    [fitted] = _fit(shares.sum(0)[None], len(shares), _BOARD_DRAWS)
    ratings = (fitted - fitted[anchor] + MEAN_RATING).round(4)  # so that entries with equal wins tie
    if not with_intervals:
        return Ratings(ratings, *np.full((2, len(ratings)), np.nan))
    resampled = _fit(_resampled_wins(shares, _BOARD_RESAMPLES), len(shares), _BOARD_DRAWS, fitted)
    resampled += np.median(ratings[:n_published]) - np.median(resampled[:, :n_published], axis=1, keepdims=True)
    return Ratings(ratings, *np.quantile(resampled, [0.025, 0.975], axis=0))
