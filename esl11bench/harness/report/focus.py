"""One method against each of its rivals."""

from typing import NamedTuple

import numpy as np

from esl11bench.harness.report.analysis import Analysis
from esl11bench.harness.report.text import counted, listing, p_equals, sentences
from esl11bench.harness.stats import ranks
from esl11bench.harness.stats.comparison import Contrast, contrast

BETTER, WORSE, NOT_SHOWN, UNTESTABLE = "better", "worse", "not shown", "cannot be tested"


class Meeting(NamedTuple):
    """With one rival on one set."""

    dataset: str
    rival: str
    contrast: Contrast  # of the focus method's loss minus the rival's
    corrected: float  # by Holm, over every set and rival

    @property
    def verdict(self) -> str:
        if self.corrected >= ranks.ALPHA:
            return NOT_SHOWN
        return BETTER if self.contrast.gap.estimate < 0 else WORSE


class Duel(NamedTuple):
    """With one rival, over the sets on which both were run."""

    rival: str
    wins: int
    ties: int
    losses: int
    n_failures: int  # sets on which either had no score
    p_value: float | None
    is_ahead: bool
    could_pass: bool  # whether any outcome on so few sets could survive the correction
    corrected: float | None = None  # by Holm, over the rivals

    @property
    def verdict(self) -> str:
        if self.corrected is None:
            return UNTESTABLE
        if self.corrected < ranks.ALPHA:
            return BETTER if self.is_ahead else WORSE
        return NOT_SHOWN if self.could_pass else "too few sets"


def _contrast(analysis: Analysis, dataset: str, method: str, rival: str) -> Contrast | None:
    ours, theirs = analysis.performance(dataset, method), analysis.performance(dataset, rival)
    return contrast(ours, theirs) if ours and theirs else None


def _rivals(analysis: Analysis, method: str) -> list[str]:
    return [rival for rival in analysis.methods + analysis.unranked if rival != method]


def meetings(analysis: Analysis, method: str) -> list[Meeting]:
    found = [
        Meeting(dataset, rival, tested, 1.0)
        for dataset in analysis.study.datasets
        for rival in _rivals(analysis, method)
        if (tested := _contrast(analysis, dataset, method, rival))
    ]
    corrected = ranks.holm(np.array([meeting.contrast.p_value for meeting in found]))
    return [meeting._replace(corrected=float(p)) for meeting, p in zip(found, corrected, strict=True)]


def _duel(analysis: Analysis, method: str, rival: str) -> Duel:
    """Across sets the test is Wilcoxon's. A study of one set has only that set's own test."""
    study = analysis.study
    shared = [
        dataset
        for dataset in study.datasets
        if not any(study.has_no_say(analysis.summary(dataset, side)) for side in (method, rival))
    ]
    ours, theirs = analysis.comparable(study.losses(analysis.features, shared, [method, rival])).T
    gaps = ranks.differences(ours, theirs)
    if len(study.datasets) == 1:
        tested = _contrast(analysis, shared[0], method, rival) if shared else None
        p_value, could_pass = tested.p_value if tested else None, True
    else:
        p_value = ranks.wilcoxon(ours, theirs) if shared else None
        could_pass = len(shared) >= ranks.sets_for_wilcoxon(len(study.methods) - 1)
    return Duel(
        rival,
        wins=int((gaps < 0).sum()),
        ties=int((gaps == 0).sum()),
        losses=int((gaps > 0).sum()),
        n_failures=int((np.isnan(ours) | np.isnan(theirs)).sum()),
        p_value=p_value,
        is_ahead=bool(ranks.signed_ranks(ours, theirs).sum() < 0),
        could_pass=could_pass,
    )


def duels(analysis: Analysis, method: str) -> list[Duel]:
    found = [_duel(analysis, method, rival) for rival in _rivals(analysis, method)]
    tested = [duel for duel in found if duel.p_value is not None]
    corrected = ranks.holm(np.array([duel.p_value for duel in tested], float))
    by_rival = {duel.rival: float(p) for duel, p in zip(tested, corrected, strict=True)}
    return [duel._replace(corrected=by_rival.get(duel.rival)) for duel in found]


def _within_sets(analysis: Analysis, method: str) -> str:
    study, found, parts = analysis.study, meetings(analysis, method), []
    for verdict in BETTER, WORSE:
        sets_by_rival: dict[str, list[str]] = {}
        for meeting in found:
            if meeting.verdict == verdict:
                sets_by_rival.setdefault(meeting.rival, []).append(study.set_label(meeting.dataset))
        parts += [f"{verdict} than {study.label(rival)} on {listing(names)}" for rival, names in sets_by_rival.items()]
    if not parts:
        return "Nor is a difference shown within any one set." if found else ""
    return (
        f"Within single sets, after Holm's correction over all {len(found)} comparisons, it is significantly "
        f"{'; '.join(parts)}. That says nothing of other data."
    )


def statement(analysis: Analysis, method: str) -> str:
    """No more than the tests show."""
    study, found = analysis.study, duels(analysis, method)
    name, n_sets = study.label(method), len(study.datasets)

    def rivals(verdict: str) -> str:
        chosen = [duel for duel in found if duel.verdict == verdict]
        if verdict in (BETTER, WORSE):
            return listing([f"{study.label(duel.rival)} ({p_equals(duel.corrected or 0)})" for duel in chosen], 30)
        return listing([study.label(duel.rival) for duel in chosen], 30)

    where = f"On {study.set_label(next(iter(study.datasets)))}" if n_sets == 1 else f"Across {n_sets} data sets"
    test = "a paired test" if n_sets == 1 else "Wilcoxon's signed-rank test"
    opening = f"{where}{analysis.suffix}, by {analysis.metric.title},"
    claims = [f"significantly {verdict} than {rivals(verdict)}" for verdict in (BETTER, WORSE) if rivals(verdict)]
    correction = f"{test} at the 5% level, with Holm's correction for {counted(len(found), 'rival')}"
    if claims:
        parts = [f"{opening} {name} is {', and '.join(claims)}, by {correction}."]
    else:
        parts = [f"{opening} no difference between {name} and any rival is shown by {correction}."]
    if claims and rivals(NOT_SHOWN):
        parts.append(f"No difference is shown from {rivals(NOT_SHOWN)}.")
    if rivals(NOT_SHOWN):
        parts.append("That does not show that they are equal.")
    if rivals(UNTESTABLE):
        parts.append(f"It cannot be tested against {rivals(UNTESTABLE)}.")
    if any(duel.n_failures for duel in found) and n_sets > 1:
        parts.append("A set on which a method failed or timed out counts as a loss for it.")
    if n_sets == 1:
        parts.append("One data set says nothing about others.")
    elif not any(duel.could_pass for duel in found):
        needed = ranks.sets_for_wilcoxon(len(study.methods) - 1)
        parts += [f"On fewer than {needed} sets no outcome could show one.", _within_sets(analysis, method)]
    return sentences(*parts)
