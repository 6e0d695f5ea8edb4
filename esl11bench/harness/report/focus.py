"""One method against each of its rivals."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from esl11bench.harness.report.analysis import Analysis
from esl11bench.harness.stats import ranks
from esl11bench.harness.stats.comparison import Contrast, contrast

BETTER, WORSE, NOT_SHOWN, UNTESTABLE = "better", "worse", "not shown", "cannot be tested"


class SetResult(NamedTuple):
    """The comparison with one rival on one data set."""

    dataset: str
    rival: str
    contrast: Contrast  # of the focus method's loss minus the rival's
    corrected: float  # the p-value after Holm's correction over every set and rival

    @property
    def verdict(self) -> str:
        if self.corrected >= ranks.ALPHA:
            return NOT_SHOWN
        return BETTER if self.contrast.gap.estimate < 0 else WORSE


class OverallResult(NamedTuple):
    """The comparison with one rival over the data sets on which both were run."""

    rival: str
    wins: int
    ties: int
    losses: int
    n_failures: int  # sets on which either had no score
    p_value: float | None
    is_ahead: bool
    could_pass: bool  # whether any outcome on so few sets could survive the correction
    corrected: float | None = None  # the p-value after Holm's correction over the rivals

    @property
    def verdict(self) -> str:
        if self.corrected is None:
            return UNTESTABLE
        if self.corrected < ranks.ALPHA:
            return BETTER if self.is_ahead else WORSE
        return NOT_SHOWN if self.could_pass else "too few sets"


class Focus:
    """The tests of one method, named beforehand, against every other."""

    def __init__(self, analysis: Analysis, method: str) -> None:
        self.analysis, self.method = analysis, method
        self.rivals = [rival for rival in analysis.all_methods if rival != method]
        self.sets_needed = ranks.sets_for_wilcoxon(max(1, len(self.rivals)))

    def _contrast(self, dataset: str, rival: str) -> Contrast | None:
        ours, theirs = self.analysis.performance(dataset, self.method), self.analysis.performance(dataset, rival)
        return contrast(ours, theirs) if ours and theirs else None

    @cached_property
    def by_set(self) -> list[SetResult]:
        pairs = [(dataset, rival) for dataset in self.analysis.study.datasets for rival in self.rivals]
        tested = {pair: found for pair in pairs if (found := self._contrast(*pair))}
        corrected = ranks.holm(np.array([found.p_value for found in tested.values()]))
        return [SetResult(*pair, tested[pair], float(p)) for pair, p in zip(tested, corrected, strict=True)]

    def _against(self, rival: str) -> OverallResult:
        """Test by Wilcoxon's signed ranks across sets, or in a study of one set, by that set's own paired test."""
        analysis, study, sides = self.analysis, self.analysis.study, [self.method, rival]
        shared = [
            name for name in study.datasets if not any(study.has_no_say(analysis.summary(name, m)) for m in sides)
        ]
        ours, theirs = analysis.comparable(study.losses(analysis.features, shared, sides)).T
        gaps = ranks.differences(ours, theirs)
        if len(study.datasets) == 1:
            tested = self._contrast(shared[0], rival) if shared else None
            p_value = tested.p_value if tested else None
        else:
            p_value = ranks.wilcoxon(ours, theirs) if shared else None
        return OverallResult(
            rival,
            wins=int((gaps < 0).sum()),
            ties=int((gaps == 0).sum()),
            losses=int((gaps > 0).sum()),
            n_failures=int((np.isnan(ours) | np.isnan(theirs)).sum()),
            p_value=p_value,
            is_ahead=bool(ranks.signed_ranks(ours, theirs).sum() < 0),
            could_pass=len(study.datasets) == 1 or len(shared) >= self.sets_needed,
        )

    @cached_property
    def overall(self) -> list[OverallResult]:
        results = [self._against(rival) for rival in self.rivals]
        p_values = {result.rival: result.p_value for result in results if result.p_value is not None}
        corrected = dict(zip(p_values, ranks.holm(np.array(list(p_values.values()))).tolist(), strict=True))
        return [result._replace(corrected=corrected.get(result.rival)) for result in results]
