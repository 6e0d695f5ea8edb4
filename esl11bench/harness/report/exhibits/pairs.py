"""Tables of how far the differences between methods can be trusted."""

from esl11bench.harness.report import focus
from esl11bench.harness.report.analysis import MOST_COMPARED
from esl11bench.harness.report.exhibits.base import ForEachFeatureSet
from esl11bench.harness.report.protocol import protocol_text
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import chance, fixed, listing, score, sentences
from esl11bench.harness.stats.bayes import Odds
from esl11bench.harness.stats.intervals import Interval
from esl11bench.harness.stats.metrics import Metric
from esl11bench.harness.stats.ranks import leave_one_out


def _chances(odds: Odds | None) -> list[str]:
    return [fixed(share) for share in odds] if odds else ["", "", ""]


def _gap(metric: Metric, gap: Interval) -> list[str]:
    low, high = score(metric, gap.low), score(metric, gap.high)
    return [score(metric, gap.estimate), f"{low} to {high}" if low and high else "unbounded"]


def _in_units(metric: Metric) -> str:
    return f"{metric.title}, in percentage points" if metric.counts_mistakes else metric.title


class FocusTable(ForEachFeatureSet):
    def applies(self) -> bool:
        return self.study.manifest.focus is not None

    def make(self) -> Table:
        study, method, rows = self.study, self.study.manifest.focus or "", []
        for duel in focus.duels(self.analysis, method):
            counts = [str(count) for count in (duel.wins, duel.ties, duel.losses)]
            p_values = ["" if p_value is None else chance(p_value) for p_value in (duel.p_value, duel.corrected)]
            rows.append([study.label(duel.rival), *counts, *p_values, duel.verdict])
        return Table(
            f"focus-{self.analysis.features}" if self.analysis.suffix else "focus",
            f"{study.label(method)} against each rival{self.analysis.suffix}",
            f"Wins, ties and losses count data sets. {focus.statement(self.analysis, method)}",
            ["Rival", "Wins", "Ties", "Losses", "p", "Holm p", "Verdict"],
            rows,
        )


class FocusBySetTable(FocusTable):
    def make(self) -> Table:
        study, method, rows = self.study, self.study.manifest.focus or "", []
        for meeting in focus.meetings(self.analysis, method):
            estimate, low, high = meeting.contrast.gap
            rows.append(
                [
                    study.set_label(meeting.dataset),
                    study.label(meeting.rival),
                    *_gap(self.metric, Interval(-estimate, -high, -low)),
                    chance(meeting.contrast.p_value),
                    chance(meeting.corrected),
                    meeting.verdict,
                ]
            )
        caption = sentences(
            f"The lead is how much better {study.label(method)} did in {_in_units(self.metric)}.",
            "Over resampled splits, p is the larger of a test paired by row and the corrected resampled t-test.",
            "Holm's correction is over all these rows.",
            protocol_text(study),
        )
        header = ["Data set", "Rival", "Lead", "95% interval", "p", "Holm p", "Verdict"]
        title = f"{study.label(method)} on each set{self.analysis.suffix}"
        return Table(f"focus-by-set-{self.analysis.features}", title, caption, header, rows, 2)


class PairsTable(ForEachFeatureSet):
    def applies(self) -> bool:
        return self.analysis.has_rank_tests

    def _nemenyi(self, first: int, second: int) -> str:
        analysis = self.analysis
        if len(analysis.sets) < analysis.sets_for_nemenyi or not analysis.friedman.testable:
            return focus.UNTESTABLE
        return "differ" if analysis.nemenyi_separates(first, second) else "not shown"

    def make(self) -> Table:
        analysis, rows = self.analysis, []
        mean_ranks, labels = analysis.ranks.mean(0), analysis.labels
        for first, second in analysis.pairs:
            rows.append(
                [
                    labels[first],
                    labels[second],
                    fixed(mean_ranks[second] - mean_ranks[first]),
                    self._nemenyi(first, second),
                    chance(analysis.holm[first, second]) if analysis.holm else focus.UNTESTABLE,
                    *_chances(analysis.odds.get((first, second))),
                ]
            )
        odds = f"Chances are from the Bayesian signed-rank test, with gaps within {analysis.rope_text} as equivalent."
        caption = sentences(
            f"On {len(analysis.sets)} data sets; Nemenyi's test needs {analysis.sets_for_nemenyi} or more and",
            f"Wilcoxon-Holm {analysis.sets_for_holm}.",
            odds if analysis.odds else "",
            f"Only the {MOST_COMPARED} best-ranked methods are shown." if len(labels) > MOST_COMPARED else "",
            protocol_text(self.study),
        )
        header = [
            "First", "Second", "Rank gap", "Nemenyi", "Wilcoxon-Holm p", "First better", "Equivalent", "Second better",
        ]  # fmt: skip
        title = f"Pairs across sets{analysis.suffix}"
        return Table(f"pairs-{analysis.features}", title, caption, header, rows, 2).without_blank_columns()


WIN_RATES = (
    "The percentage of splits on which the row's method beats the column's, with ties as half and every set "
    "weighing alike."
)


class WinRateTable(ForEachFeatureSet):
    def applies(self) -> bool:
        return self.analysis.has_rank_tests

    def make(self) -> Table:
        analysis, rows = self.analysis, []
        labels, rates = analysis.labels[:MOST_COMPARED], 100 * analysis.win_shares.mean(0)
        for row, label in enumerate(labels):
            cells = ["" if column == row else fixed(rates[row, column], 1) for column in range(len(labels))]
            rows.append([label, *cells])
        name, title = f"win-rates-{analysis.features}", f"Win rates{analysis.suffix}"
        return Table(name, title, f"{WIN_RATES} {protocol_text(self.study)}", ["Method", *labels], rows)


class ContestsTable(ForEachFeatureSet):
    def applies(self) -> bool:
        return any(self.analysis.contests(dataset)[1] for dataset in self.study.datasets)

    def make(self) -> Table:
        study, analysis, rows = self.study, self.analysis, []
        for dataset in study.datasets:
            best, contests = analysis.contests(dataset)
            for contest in contests:
                if contest.contrast:
                    outcome = [*_gap(self.metric, contest.contrast.gap), "yes" if contest.is_clear else "no"]
                else:
                    outcome = ["", "", focus.UNTESTABLE]
                names = [study.set_label(dataset), study.label(best), study.label(contest.method)]
                rows.append([*names, *outcome, *_chances(contest.odds)])
        over_folds = (
            "Over folds the correlated t-test must agree, and gives the chances, with gaps within "
            f"{analysis.rope_text} as equivalent."
        )
        caption = sentences(
            f"The gap is how much worse the other method did in {_in_units(self.metric)}, paired by test row, or by",
            "split where a score has no term for each row. It is clear if it survives a correction for all pairs on",
            "that set.",
            over_folds if any(row[-1] for row in rows) else "",
            protocol_text(study),
        )
        header = [
            "Data set", "Best", "Other", "Gap", "95% interval", "Clear", "Best better", "Equivalent", "Other better",
        ]  # fmt: skip
        title = f"Against the best on each set{analysis.suffix}"
        return Table(f"paired-{analysis.features}", title, caption, header, rows, 3).without_blank_columns()


class LeaveOneOutTable(ForEachFeatureSet):
    def applies(self) -> bool:
        return self.analysis.has_rank_tests

    def make(self) -> Table:
        analysis, rows = self.analysis, []
        left_out = ["none", *map(self.study.set_label, analysis.sets)]
        for name, means in zip(left_out, [analysis.ranks.mean(0), *leave_one_out(analysis.ranks)], strict=True):
            order = sorted(zip(means.round(9), analysis.labels, strict=True))
            rows.append([name, listing([f"{method} ({rank:.2f})" for rank, method in order], 8)])
        caption = f"Methods by mean rank when one set is left out. {protocol_text(self.study)}"
        title = f"Leaving a set out{analysis.suffix}"
        return Table(f"leave-one-out-{analysis.features}", title, caption, ["Set left out", "Order"], rows, 2)
