"""What a study shows, and what it cannot, in plain sentences."""

from collections.abc import Iterable, Iterator

import numpy as np

from esl11bench.harness.report.analysis import Analysis, Findings
from esl11bench.harness.report.focus import statement
from esl11bench.harness.report.text import counted, listing, p_equals, score
from esl11bench.harness.results.study import NO_SCORE, SKIPPED, StoredStudy
from esl11bench.harness.stats.comparison import Performance
from esl11bench.harness.stats.ranks import ALPHA, leave_one_out


def _named(study: StoredStudy, methods: Iterable[str]) -> str:
    return listing([study.label(method) for method in dict.fromkeys(methods)])


def _score_text(performance: Performance) -> str:
    metric, interval = performance.metric, performance.interval()
    sign = "%" if metric.counts_mistakes else ""
    text = score(metric, performance.score) + sign
    if interval is None or not np.isfinite(interval).all():
        return text
    return f"{text} (95% interval {score(metric, interval.low)}{sign} to {score(metric, interval.high)}{sign})"


def _on_one_set(analysis: Analysis, dataset: str) -> list[str]:
    study, (best, contests) = analysis.study, analysis.contests(dataset)
    performance = analysis.performance(dataset, best) if best else None
    if performance is None:
        return [f"no method has a score on {study.set_label(dataset)}."]
    tied = [contest.method for contest in contests if contest.is_tie]
    if tied:
        verb = "share the best"
    elif contests:
        verb = "has the best"
    else:
        verb = "is the only method with a score; it has the"
    sentences = [
        f"{_named(study, [best, *tied])} {verb} {analysis.metric.title} on {study.set_label(dataset)}: "
        f"{_score_text(performance)}."
    ]
    others = [contest for contest in contests if not contest.is_tie]
    if beaten := [contest.method for contest in others if contest.is_clear]:
        sentences.append(f"That is clearly better than {_named(study, beaten)}.")
    if close := [contest.method for contest in others if not contest.is_clear]:
        sentences.append(f"These data cannot tell it apart from {_named(study, close)}.")
    return [*sentences, "One data set says nothing about others, so ranks cannot be tested."]


def _friedman_text(analysis: Analysis) -> str:
    friedman = analysis.friedman
    if not friedman.testable:
        return f"Whether the ranks differ cannot be tested on {len(analysis.sets)} sets."
    test = f"permutation Friedman test, {p_equals(friedman.p_value)}"
    if friedman.p_value < ALPHA:
        return f"The ranks differ by more than chance ({test})."
    return f"The order could be chance ({test}), which does not show that the methods are equal."


def _pairs_text(analysis: Analysis, test: str, needed: int, passed: list[tuple[int, int]]) -> str:
    if len(analysis.sets) < needed:
        return f"By {test}, pairs cannot be tested: that needs {needed} sets."
    labels = analysis.labels
    if len(passed) <= 6:
        named = [f"{labels[first]} from {labels[second]}" for first, second in passed]
        return f"{test} separates {listing(named) or 'no pair'}."
    rest = [label for other, label in enumerate(labels) if other and (0, other) not in passed]
    leader = f"but not {labels[0]} from {listing(rest, 12)}" if rest else f"and {labels[0]} from every other method"
    return f"{test} separates {len(passed)} of {len(labels) * (len(labels) - 1) // 2} pairs, {leader}."


def _across_sets(analysis: Analysis) -> list[str]:
    study, means, sets = analysis.study, analysis.ranks.mean(0), counted(len(analysis.sets), "data set")
    leaders = analysis.leaders(means)
    if len(analysis.methods) == 1:
        return [f"{analysis.labels[0]} is the only method to be ranked."]
    if len(leaders) == len(analysis.methods):
        return [f"all methods tie in mean rank on {sets}."]
    verb = "has" if len(leaders) == 1 else "share"
    runner_up = len(leaders)
    everyone = [(first, second) for second in range(len(means)) for first in range(second)]
    by_nemenyi = [pair for pair in everyone if analysis.nemenyi_separates(*pair)]
    by_holm = [pair for pair, p_value in analysis.holm.items() if p_value < ALPHA]
    upsets = [
        study.set_label(name)
        for name, rest in zip(analysis.sets, leave_one_out(analysis.ranks), strict=True)
        if analysis.leaders(rest) != leaders
    ]
    steadiness = "The lead is the same whichever set is left out."
    if upsets:
        steadiness = f"The lead changes if any one of these is left out: {listing(upsets)}."
    return [
        f"{_named(study, leaders)} {verb} the best mean rank by {analysis.metric.title} on {sets}: {means[0]:.2f} of "
        f"{len(means)} methods, ahead of {analysis.labels[runner_up]} at {means[runner_up]:.2f}.",
        _friedman_text(analysis),
        _pairs_text(analysis, "Nemenyi's test", analysis.sets_for_nemenyi, by_nemenyi),
        _pairs_text(analysis, "Wilcoxon-Holm", analysis.sets_for_holm, by_holm),
        steadiness,
    ]


def _summary(analysis: Analysis) -> str:
    study = analysis.study
    if len(study.datasets) == 1 or len(analysis.sets) == 1:
        sentences = _on_one_set(analysis, (analysis.sets or list(study.datasets))[0])
    elif not analysis.sets or np.isnan(analysis.losses).all():
        sentences = ["no data set has scores to rank."]
    else:
        sentences = _across_sets(analysis)
    left_out = [study.set_label(name) for name in study.datasets if name not in analysis.sets]
    if left_out and analysis.sets:
        sentences.append(f"The ranks leave out {listing(left_out)}, which not every method has been run on.")
    return f"With {analysis.features.replace('ard', 'ARD').replace('pca', 'PCA')} features, {' '.join(sentences)}"


def _troubles(study: StoredStudy) -> Iterator[str]:
    cells, title = study.cells, study.metric.title
    last = "a method is ranked last on a set where it"
    if failed := [identity.method for identity, cell in cells.items() if cell.status in ("error", "crashed")]:
        yield f"{_named(study, failed)} failed in {counted(len(failed), 'cell')}; {last} failed."
    if late := [identity.method for identity, cell in cells.items() if cell.status == "timeout"]:
        yield f"{_named(study, late)} timed out in {counted(len(late), 'cell')}; {last} timed out."
    if unsure := [identity.method for identity, cell in cells.items() if cell.sampler and cell.sampler.status != "ok"]:
        count = counted(len(unsure), "cell")
        yield f"{_named(study, unsure)} had a sampler that was stuck or had not converged in {count}."
    if unweighted := [identity.method for identity, cell in cells.items() if cell.ignored_weights]:
        yield f"{_named(study, unweighted)} cannot take weights: fitted without them, but scored with them."
    unscored = [(key[2], summary) for key, summary in study.summaries.items() if summary.state == NO_SCORE]
    if put_last := [method for method, summary in unscored if not study.has_no_say(summary)]:
        yield f"{_named(study, put_last)} gave no {title}, which may need probabilities. That ranks last."
    if excused := [method for method, summary in unscored if study.has_no_say(summary)]:
        yield f"Left out of the ranking, for giving no {title}: {_named(study, excused)}."
    if skipped := [key[2] for key, summary in study.summaries.items() if summary.state == SKIPPED]:
        yield f"Left out of the ranking, for not applying to every set: {_named(study, skipped)}."


def conclusion(findings: Findings) -> list[str]:
    study, paragraphs = findings.study, []
    if study.n_missing:
        paragraphs.append(f"The study is unfinished: {study.n_missing:,} of its cells are not run.")
    if focus := study.manifest.focus:
        paragraphs += [statement(analysis, focus) for analysis in findings.analyses]
    return [*paragraphs, *map(_summary, findings.analyses), *_troubles(study)]
