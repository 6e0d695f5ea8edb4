"""A study's methods, placed among the published entries of a public leaderboard.

The published entries are rated among themselves, and each of the study's methods in a fit of its own with them. So no
rating depends on which other methods were run.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from esl11bench.harness.results.manifest import Board
from esl11bench.harness.results.records import Identity
from esl11bench.harness.results.study import NOT_RUN, StoredStudy
from esl11bench.harness.stats import elo
from esl11bench.harness.stats.metrics import ARENA_ERROR

HALVES = "development", "test"
_LEAST_SETS_TO_RESAMPLE = 5


class Standing(NamedTuple):
    entry: str  # the name that is shown
    method: str | None  # None for a published entry
    elo: float
    low: float  # the ends of a 95% interval, or NaN
    high: float
    rank: int  # among all the standings
    n_filled: int  # sets on which it has no score, and takes the anchor's
    seconds: float  # a geometric mean over the sets on which it has a score
    tuning: str = ""
    is_pretrained: bool = False


@dataclass(frozen=True)
class Ranking:
    """The standings on some sets, best first."""

    sets: list[str]
    standings: list[Standing]

    @property
    def ours(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.method is not None]

    @property
    def published(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.method is None]

    def place_alone(self, standing: Standing) -> int:
        """The rank that one of the study's methods would have if no other had been run."""
        return 1 + sum(other.elo > standing.elo for other in self.published)

    def same_entry(self, standing: Standing) -> Standing | None:
        key = standing.entry, standing.method
        return next((other for other in self.standings if (other.entry, other.method) == key), None)


def error_on(study: StoredStudy, dataset: str, method: str) -> float:
    """The board's score, whichever metric the report was asked for. NaN if the cell failed or cannot give it."""
    identity = Identity(dataset, "all", method, 0)
    return study.score(identity, ARENA_ERROR) if identity in study.cells else math.nan


def published_errors(board: Board, sets: list[str]) -> np.ndarray:
    """By (set, entry), with NaN where an entry has none."""
    return np.array([[entry.errors.get(name, np.nan) for entry in board.entries.values()] for name in sets])


def _typical(seconds: list[float]) -> float:
    known = [time for time in seconds if math.isfinite(time)]
    return float(np.exp(np.log(np.maximum(known, 1e-6)).mean())) if known else math.nan


class Placings:
    """The rankings of a study that has a board.

    Attributes
    ----------
    fitted : set of str
        The methods whose scores are not shipped ones.
    whole : Ranking
        On the sets that every method which was fitted has been run on. Shipped scores that lack one are left out.
    halves : dict of Ranking
        On each half of those sets, if they are of both halves.
    shared : Ranking or None
        On the sets that every method has been run on, if `whole` leaves out a method.
    """

    def __init__(self, study: StoredStudy) -> None:
        assert study.manifest.board
        self.study, self.board = study, study.manifest.board
        self.fitted = {entry.identity.method for entry in study.manifest.cells}
        sets, shared = self._sets_of(self.fitted or set(study.methods)), self._sets_of(set(study.methods))
        self.whole = self._ranking(sets)
        by_half = {half: [name for name in sets if self.board.halves[name] == half] for half in HALVES}
        self.halves = {half: self._ranking(by_half[half]) for half in HALVES if all(by_half.values())}
        self.shared = self._ranking(shared) if shared and shared != sets else None

    def _has_run(self, dataset: str, method: str) -> bool:
        return self.study.summaries[dataset, "all", method].state != NOT_RUN

    def _sets_of(self, methods: set[str]) -> list[str]:
        return [name for name in self.study.datasets if all(self._has_run(name, method) for method in methods)]

    def _ranking(self, sets: list[str]) -> Ranking:
        if not sets:
            return Ranking([], [])
        study, board = self.study, self.board
        theirs, anchor = published_errors(board, sets), list(board.entries).index(board.anchor)

        def rate(errors: np.ndarray) -> elo.Ratings:
            filled = np.where(np.isnan(errors), errors[:, [anchor]], errors)
            return elo.anchored(filled, anchor, len(board.entries), len(sets) >= _LEAST_SETS_TO_RESAMPLE)

        standings = []
        ratings = rate(theirs)
        for column, (name, entry) in enumerate(board.entries.items()):
            rating, low, high = (values[column] for values in ratings)
            seconds = _typical([entry.seconds.get(dataset, math.nan) for dataset in sets])
            filled = int(np.isnan(theirs[:, column]).sum())
            standing = Standing(name, None, rating, low, high, 0, filled, seconds)
            standings.append(standing._replace(tuning=entry.tuning, is_pretrained=entry.is_pretrained))
        for method in study.methods:
            if all(self._has_run(name, method) for name in sets):
                errors = np.array([error_on(study, name, method) for name in sets])
                rating, low, high = (values[-1] for values in rate(np.column_stack([theirs, errors])))
                seconds = _typical([study.summaries[name, "all", method].seconds for name in sets])
                filled = int(np.isnan(errors).sum())
                standings.append(Standing(study.label(method), method, rating, low, high, 0, filled, seconds))
        standings.sort(key=lambda standing: -standing.elo)
        ranked = [one._replace(rank=1 + sum(other.elo > one.elo for other in standings)) for one in standings]
        return Ranking(sets, ranked)

    def frame(self) -> pd.DataFrame:
        """The rows of arena.csv."""
        rows = []
        for standing in self.whole.standings:
            source = "published" if standing.method is None else "run"
            row = [standing.entry, standing.elo, standing.rank, source, standing.low, standing.high]
            row += [len(self.whole.sets), standing.n_filled, standing.seconds, standing.tuning or None]
            row.append(standing.is_pretrained if standing.method is None else None)
            for half in HALVES:
                on_half = self.halves[half].same_entry(standing) if self.halves else None
                row += [on_half.elo, on_half.rank] if on_half else [math.nan, None]
            rows.append(row)
        by_half = [f"{column}_{half}" for half in HALVES for column in ("elo", "rank")]
        columns = ["entry", "elo", "rank", "source", "elo_low", "elo_high", "sets", "filled_in", "seconds", "tuning"]
        return pd.DataFrame(rows, columns=[*columns, "pretrained", *by_half])


@lru_cache(maxsize=1)
def placings(study: StoredStudy) -> Placings:
    """Worked out once for the page, the files and the terminal."""
    return Placings(study)
