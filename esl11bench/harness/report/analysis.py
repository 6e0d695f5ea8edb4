"""The statistics of a stored study, for each of its feature sets."""

import math
from collections.abc import Collection
from functools import cache, cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from esl11bench.harness.report.table import Mark
from esl11bench.harness.results.study import OK, StoredStudy, Summary
from esl11bench.harness.stats import bayes, elo, ranks
from esl11bench.harness.stats.comparison import Contrast, Performance, contrast, is_close, is_tie

MOST_COMPARED = 16  # with more methods, pairs are formed among the best-ranked only
_LEAST_SETS_TO_RESAMPLE = 3
_MOST_RATED = 40
_ROPES = {"brier": 0.005, "neg_brier_score": 0.005, "mse": 0.02, "neg_mean_squared_error": 0.02}
_USUAL_ROPE = 0.01


class GapToBest(NamedTuple):
    """How a method compares with the best one on one data set."""

    method: str
    contrast: Contrast | None  # of its loss minus the best's; None if nothing stored can test that
    odds: bayes.Odds | None  # over folds, with the best first
    is_tie: bool
    is_clear: bool  # it is significantly worse
    is_close: bool


def has_failed(study: StoredStudy, summary: Summary) -> bool:
    return summary.state != OK and not study.has_no_say(summary)


def footnote_signs(study: StoredStudy, summaries: Collection[Summary]) -> list[str]:
    """Give the signs that these scores carry, which `legend` in captions.j2 explains."""
    applies = {
        "*": any(has_failed(study, summary) for summary in summaries),
        "\N{DAGGER}": any(summary.sampler_in_doubt for summary in summaries),
        "\N{DOUBLE DAGGER}": any(summary.ignored_weights for summary in summaries),
    }
    return [sign for sign in applies if applies[sign]]


class Analysis:
    """One feature set. `methods` are the ranked ones, best first, and `sets` those that they have all been run on."""

    def __init__(self, study: StoredStudy, features: str) -> None:
        self.study, self.features, self.metric = study, features, study.metric
        self.suffix = "" if study.features == ["all"] else f", {features} features"  # for titles
        ranked = sorted(study.ranked_methods(features))
        self.sets = study.ranked_sets(features) if ranked else []
        losses = study.losses(features, self.sets, ranked)
        by_set = ranks.rank_rows(losses)
        order = np.argsort(by_set.sum(0), kind="stable")
        self.methods = [ranked[column] for column in order]
        self.labels = [study.label(method) for method in self.methods]
        self.all_methods = self.methods + [method for method in study.methods if method not in ranked]
        self.losses, self.ranks = losses[:, order], by_set[:, order]
        self.mean_ranks = self.ranks.sum(0) / max(1, len(self.sets))
        self.leaders = self._leaders(self.mean_ranks)
        self.pairs = list(combinations(range(min(len(ranked), MOST_COMPARED)), 2))
        self.has_scores = not np.isnan(losses).all()
        self.has_rank_tests = len(self.sets) > 1 and len(ranked) > 1
        self.has_ratings = len(self.sets) >= _LEAST_SETS_TO_RESAMPLE and 1 < len(ranked) <= _MOST_RATED
        self.sets_for_holm = ranks.sets_for_wilcoxon_holm(max(2, len(ranked)))
        given = study.manifest.rope
        self.rope = _ROPES.get(self.metric.name, _USUAL_ROPE) if given is None else given
        self.performance, self.gaps_to_best = cache(self._performance), cache(self._gaps_to_best)

    @property
    def only_set(self) -> str | None:
        """The data set that the ranking rests on, where there is just one."""
        names = self.sets or list(self.study.datasets)
        return names[0] if len(names) == 1 else None

    def summary(self, dataset: str, method: str) -> Summary:
        return self.study.summaries[dataset, self.features, method]

    def _performance(self, dataset: str, method: str) -> Performance | None:
        if self.summary(dataset, method).state != OK:
            return None
        return self.study.performance(self.study.splits(dataset, self.features, method), self.metric)

    def _gaps_to_best(self, dataset: str) -> tuple[str, list[GapToBest]]:
        """Find the best method on a set, and compare each other method that has a score with it, best first."""
        scored = {method: found for method in self.all_methods if (found := self.performance(dataset, method))}
        if not scored:
            return "", []
        winner, *others = sorted(scored, key=lambda method: float(f"{scored[method].loss:.12g}"))
        # The best was picked after the fact, so a gap is clear only at a level divided among all pairs.
        best, alpha = scored[winner], ranks.ALPHA / max(1, math.comb(len(scored), 2))
        rope = self.rope * best.loss if self.metric.has_units else self.rope
        results = []
        for method in others:
            other = scored[method]
            gaps = best.split_losses - other.split_losses
            gaps = gaps[np.isfinite(gaps)]
            share = best.test_share or other.test_share
            odds = bayes.correlated_t(gaps, share, rope) if share and len(gaps) > 1 else None
            tested = contrast(other, best)
            is_clear = bool(tested and tested.is_clear(alpha))
            results.append(GapToBest(method, tested, odds, is_tie(best, other), is_clear, is_close(best, tested)))
        return winner, results

    def marks(self, dataset: str) -> dict[str, Mark]:
        """Mark, by method, the best on a set, any that tie with it, and those that are close to it."""
        best, gaps = self.gaps_to_best(dataset)
        marks: dict[str, Mark] = {best: "best"} if best else {}
        return marks | {gap.method: "best" if gap.is_tie else "close" for gap in gaps if gap.is_tie or gap.is_close}

    def comparable(self, losses: np.ndarray) -> np.ndarray:
        """Put losses on a scale that compares across sets: the logarithm, if they are in each set's own units."""
        return np.log(np.maximum(losses, 1e-300)) if self.metric.has_units else losses

    @cached_property
    def friedman(self) -> ranks.Friedman:
        return ranks.friedman(self.ranks)

    @property
    def critical_difference(self) -> float:
        return ranks.critical_difference(*self.ranks.shape)

    @property
    def sets_for_nemenyi(self) -> int:
        return ranks.sets_for_nemenyi(len(self.methods))

    @cached_property
    def holm(self) -> dict[tuple[int, int], float]:
        """The corrected p-value of each pair. There are none where the sets are too few for any pair to pass."""
        return ranks.wilcoxon_holm(self.comparable(self.losses)) if len(self.sets) >= self.sets_for_holm else {}

    @cached_property
    def separated_by_nemenyi(self) -> list[tuple[int, int]]:
        means = self.mean_ranks
        pairs = combinations(range(len(means)), 2) if self.friedman.p_value < ranks.ALPHA else ()
        return [(first, second) for first, second in pairs if means[second] - means[first] >= self.critical_difference]

    @cached_property
    def odds(self) -> dict[tuple[int, int], bayes.Odds]:
        losses = self.comparable(self.losses)
        pairs = self.pairs if len(self.sets) >= _LEAST_SETS_TO_RESAMPLE else []
        return {(a, b): bayes.signed_rank(ranks.differences(losses[:, a], losses[:, b]), self.rope) for a, b in pairs}

    def _leaders(self, mean_ranks: np.ndarray) -> list[str]:
        return [method for method, rank in zip(self.methods, mean_ranks, strict=True) if rank < mean_ranks.min() + 1e-9]

    def sets_that_decide_the_lead(self) -> list[str]:
        without_each = zip(self.sets, ranks.leave_one_out(self.ranks), strict=True)
        return [name for name, means in without_each if self._leaders(means) != self.leaders]

    def _split_losses(self, dataset: str) -> np.ndarray:
        """Give the losses by (split, method). As in the ranks, a method that failed on any split has failed on all."""
        losses = np.full((self.study.datasets[dataset].n_splits, len(self.methods)), np.nan)
        for column, method in enumerate(self.methods):
            if performance := self.performance(dataset, method):
                losses[:, column] = self.metric.losses(performance.by_split)
        scored = ~np.isnan(losses).all(1)
        return losses[scored] if scored.any() else losses

    @cached_property
    def win_shares(self) -> np.ndarray:
        """The share of splits on which each method beats each other, by (set, method, method)."""
        return np.array([elo.win_shares(self._split_losses(dataset)) for dataset in self.sets])

    @cached_property
    def ratings(self) -> elo.Ratings:
        return elo.elo(self.win_shares)

    @cached_property
    def normalised_scores(self) -> np.ndarray:
        """Each method's normalised score, as a mean over the sets."""
        return ranks.normalised_scores(self.losses).mean(0)

    @cached_property
    def typical_seconds(self) -> dict[str, float]:
        """Each method's geometric mean time, over the sets on which all have one. One that mostly failed has none."""
        seconds = [[self.summary(name, method).seconds for method in self.methods] for name in self.sets]
        times = np.reshape(seconds, self.losses.shape)
        known = np.isfinite(times) & np.isfinite(self.losses)
        timed = 2 * known.sum(0) > len(self.sets)
        if not known[:, timed].all(1).any():
            timed = known.all(0)
        if not timed.any() or not self.sets:
            return {}
        shared = times[known[:, timed].all(1)][:, timed]
        methods = [method for method, is_timed in zip(self.methods, timed, strict=True) if is_timed]
        return dict(zip(methods, np.exp(np.log(shared.clip(1e-6)).mean(0)).tolist(), strict=True))


class Findings:
    """A study, with the analysis of each of its feature sets."""

    def __init__(self, study: StoredStudy) -> None:
        self.study = study
        self.analyses = [Analysis(study, features) for features in study.features]
