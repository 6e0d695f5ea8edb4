"""The statistics of one feature set of a stored study."""

import math
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from esl11bench.harness.report.table import Mark
from esl11bench.harness.results.study import OK, StoredStudy, Summary
from esl11bench.harness.stats import bayes, elo, ranks
from esl11bench.harness.stats.comparison import Contrast, Performance, contrast, is_tie

MOST_COMPARED = 16  # with more methods, pairs are formed among the best-ranked only
LEAST_SETS_FOR_ODDS = 3
_MOST_RATED = 40
_ROPES = {"brier": 0.005, "neg_brier_score": 0.005, "mse": 0.02, "neg_mean_squared_error": 0.02}
_USUAL_ROPE = 0.01


class Contest(NamedTuple):
    """A method against the best on one set."""

    method: str
    contrast: Contrast | None  # of its loss minus the best's; None if nothing stored can test that
    odds: bayes.Odds | None  # over folds, with the best first
    is_tie: bool
    is_clear: bool


class Analysis:
    """`methods` are the ranked ones, best first, and `sets` those that they have all been run on."""

    def __init__(self, study: StoredStudy, features: str) -> None:
        self.study, self.features, self.metric = study, features, study.metric
        ranked = sorted(study.ranked_methods(features))
        self.sets = study.ranked_sets(features) if ranked else []
        losses = study.losses(features, self.sets, ranked)
        by_set = ranks.rank_rows(losses)
        order = np.argsort(by_set.sum(0), kind="stable")
        self.methods = [ranked[column] for column in order]
        self.losses, self.ranks = losses[:, order], by_set[:, order]
        self.unranked = [method for method in study.methods if method not in ranked]
        given = study.manifest.rope
        self.rope = _ROPES.get(self.metric.name, _USUAL_ROPE) if given is None else given
        self._performances: dict[tuple[str, str], Performance | None] = {}
        self._contests: dict[str, tuple[str, list[Contest]]] = {}

    @property
    def suffix(self) -> str:
        """For a title."""
        return "" if self.study.features == ["all"] else f", {self.features} features"

    @property
    def labels(self) -> list[str]:
        return [self.study.label(method) for method in self.methods]

    @property
    def rope_text(self) -> str:
        if self.metric.has_units:
            return f"{100 * self.rope:g}% of the {self.metric.title}"
        if not self.metric.counts_mistakes:
            return f"{self.rope:g}"
        return "1 percentage point" if self.rope == 0.01 else f"{100 * self.rope:g} percentage points"

    @property
    def has_rank_tests(self) -> bool:
        return len(self.sets) > 1 and len(self.methods) > 1

    def summary(self, dataset: str, method: str) -> Summary:
        return self.study.summaries[dataset, self.features, method]

    def summaries(self, method: str) -> list[Summary]:
        return [self.summary(dataset, method) for dataset in self.study.datasets]

    def performance(self, dataset: str, method: str) -> Performance | None:
        if self.summary(dataset, method).state != OK:
            return None
        if (dataset, method) not in self._performances:
            cells = self.study.splits(dataset, self.features, method)
            self._performances[dataset, method] = self.study.performance(cells, self.metric)
        return self._performances[dataset, method]

    def contests(self, dataset: str) -> tuple[str, list[Contest]]:
        """The best method on a set, and the others against it."""
        if dataset not in self._contests:
            self._contests[dataset] = self._hold_contests(dataset)
        return self._contests[dataset]

    def _hold_contests(self, dataset: str) -> tuple[str, list[Contest]]:
        """The best was picked after the fact, so a gap is clear only at a level divided among all pairs."""
        found = {method: self.performance(dataset, method) for method in self.methods + self.unranked}
        scored = {method: performance for method, performance in found.items() if performance}
        if not scored:
            return "", []
        winner, *others = sorted(scored, key=lambda method: float(f"{scored[method].loss:.12g}"))
        best, alpha = scored[winner], ranks.ALPHA / max(1, math.comb(len(scored), 2))
        rope = self.rope * best.loss if self.metric.has_units else self.rope
        contests = []
        for method in others:
            other, odds = scored[method], None
            gaps = best.split_losses - other.split_losses
            gaps = gaps[np.isfinite(gaps)]
            share = best.test_share or other.test_share
            if share and len(gaps) > 1:
                odds = bayes.correlated_t(gaps, share, rope)
            tested = contrast(other, best)
            contests.append(Contest(method, tested, odds, is_tie(best, other), bool(tested and tested.is_clear(alpha))))
        return winner, contests

    def marks(self, dataset: str) -> dict[str, Mark]:
        """By method: the best, and those tested against it and not shown to be worse."""
        best, contests = self.contests(dataset)
        marks: dict[str, Mark] = {best: "best"} if best else {}
        for contest in contests:
            if contest.is_tie:
                marks[contest.method] = "best"
            elif contest.contrast and not contest.is_clear:
                marks[contest.method] = "close"
        return marks

    def comparable(self, losses: np.ndarray) -> np.ndarray:
        """A loss in each set's own units is compared by its logarithm."""
        return np.log(np.maximum(losses, 1e-300)) if self.metric.has_units else losses

    @cached_property
    def friedman(self) -> ranks.Friedman:
        return ranks.friedman(self.ranks)

    @cached_property
    def critical_difference(self) -> float:
        return ranks.critical_difference(*self.ranks.shape)

    @cached_property
    def sets_for_nemenyi(self) -> int:
        return ranks.sets_for_nemenyi(len(self.methods))

    @property
    def sets_for_holm(self) -> int:
        return ranks.sets_for_wilcoxon_holm(len(self.methods))

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(min(len(self.methods), MOST_COMPARED)), 2))

    @cached_property
    def holm(self) -> dict[tuple[int, int], float]:
        """Empty where there are too few sets for any pair to pass."""
        return ranks.wilcoxon_holm(self.comparable(self.losses)) if len(self.sets) >= self.sets_for_holm else {}

    def nemenyi_separates(self, first: int, second: int) -> bool:
        gap = abs(self.ranks[:, first].mean() - self.ranks[:, second].mean())
        return bool(self.friedman.p_value < ranks.ALPHA and gap >= self.critical_difference)

    @cached_property
    def odds(self) -> dict[tuple[int, int], bayes.Odds]:
        losses = self.comparable(self.losses)
        pairs = self.pairs if len(self.sets) >= LEAST_SETS_FOR_ODDS else []
        return {(a, b): bayes.signed_rank(ranks.differences(losses[:, a], losses[:, b]), self.rope) for a, b in pairs}

    def leaders(self, mean_ranks: np.ndarray) -> list[str]:
        return [method for method, rank in zip(self.methods, mean_ranks, strict=True) if rank < mean_ranks.min() + 1e-9]

    def _split_losses(self, dataset: str) -> np.ndarray:
        """Shaped (split, method). As in the ranks, a method that failed on any split has failed on all."""
        losses = np.full((self.study.datasets[dataset].n_splits, len(self.methods)), np.nan)
        for column, method in enumerate(self.methods):
            if performance := self.performance(dataset, method):
                losses[:, column] = self.metric.losses(performance.by_split)
        scored = ~np.isnan(losses).all(1)
        return losses[scored] if scored.any() else losses

    @cached_property
    def win_shares(self) -> np.ndarray:
        """Shaped (set, method, method)."""
        return np.array([elo.win_shares(self._split_losses(dataset)) for dataset in self.sets])

    @property
    def has_ratings(self) -> bool:
        return len(self.sets) >= LEAST_SETS_FOR_ODDS and 1 < len(self.methods) <= _MOST_RATED

    @cached_property
    def ratings(self) -> elo.Ratings:
        return elo.elo(self.win_shares)

    @cached_property
    def normalised_scores(self) -> np.ndarray:
        """Each method's mean over the sets."""
        return ranks.normalised_scores(self.losses).mean(0)


class Findings:
    """A study, with the analysis of each of its feature sets."""

    def __init__(self, study: StoredStudy) -> None:
        self.study = study
        self.analyses = [Analysis(study, features) for features in study.features]
