"""Tables of how far the differences between methods can be trusted."""

from collections.abc import Iterator

from esl11bench.harness.report.analysis import MOST_COMPARED, Analysis
from esl11bench.harness.report.exhibits.base import dataset_name, for_each_feature_set, method_name
from esl11bench.harness.report.focus import NOT_SHOWN, UNTESTABLE, Focus
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import chance, fixed, listing, score, span
from esl11bench.harness.stats.bayes import Odds
from esl11bench.harness.stats.ranks import leave_one_out


def _chances(odds: Odds | None) -> list[str]:
    return [fixed(share) for share in odds] if odds else ["", "", ""]


@for_each_feature_set
def focus_table(analysis: Analysis) -> Iterator[Table]:
    study = analysis.study
    if study.manifest.focus is None:
        return
    focus, rows = Focus(analysis, study.manifest.focus), []
    for result in focus.overall:
        counts = [str(count) for count in (result.wins, result.ties, result.losses)]
        p_values = ["" if p_value is None else chance(p_value) for p_value in (result.p_value, result.corrected)]
        rows.append([method_name(study, result.rival), *counts, *p_values, result.verdict])
    name = f"focus-{analysis.features}" if analysis.suffix else "focus"
    title = f"{study.label(focus.method)} against each rival{analysis.suffix}"
    header = ["Rival", "Wins", "Ties", "Losses", "p", "Holm p", "Verdict"]
    yield Table(name, title, caption("focus_overall", focus), header, rows)


@for_each_feature_set
def focus_by_set_table(analysis: Analysis) -> Iterator[Table]:
    study, metric, method, rows = analysis.study, analysis.metric, analysis.study.manifest.focus, []
    if method is None:
        return
    for result in Focus(analysis, method).by_set:
        gap = result.contrast.gap
        names = [dataset_name(study, result.dataset), method_name(study, result.rival)]
        lead = [score(metric, -gap.estimate), span(metric, -gap.high, -gap.low)]
        rows.append([*names, *lead, chance(result.contrast.p_value), chance(result.corrected), result.verdict])
    header = ["Data set", "Rival", "Lead", "95% interval", "p", "Holm p", "Verdict"]
    title = f"{study.label(method)} on each set{analysis.suffix}"
    yield Table(f"focus-by-set-{analysis.features}", title, caption("focus_by_set", study, method), header, rows, 2)


@for_each_feature_set
def pairs_table(analysis: Analysis) -> Iterator[Table]:
    if not analysis.has_rank_tests:
        return
    has_nemenyi = len(analysis.sets) >= analysis.sets_for_nemenyi and analysis.friedman.testable
    rows = []
    for pair in analysis.pairs:
        names = [method_name(analysis.study, analysis.methods[side]) for side in pair]
        gap = fixed(analysis.mean_ranks[pair[1]] - analysis.mean_ranks[pair[0]])
        nemenyi = "differ" if pair in analysis.separated_by_nemenyi else NOT_SHOWN
        holm = chance(analysis.holm[pair]) if analysis.holm else UNTESTABLE
        rows.append([*names, gap, nemenyi if has_nemenyi else UNTESTABLE, holm, *_chances(analysis.odds.get(pair))])
    header = [
        "First",
        "Second",
        "Rank gap",
        "Nemenyi",
        "Wilcoxon-Holm p",
        "First better",
        "Equivalent",
        "Second better",
    ]
    name, title = f"pairs-{analysis.features}", f"Pairs across sets{analysis.suffix}"
    yield Table(name, title, caption("pairs", analysis, MOST_COMPARED), header, rows, 2).without_blank_columns()


@for_each_feature_set
def win_rate_table(analysis: Analysis) -> Iterator[Table]:
    if not analysis.has_rank_tests:
        return
    names = [method_name(analysis.study, method) for method in analysis.methods[:MOST_COMPARED]]
    rates, rows = 100 * analysis.win_shares.mean(0), []
    for row, name in enumerate(names):
        rows.append([name, *("" if column == row else fixed(rates[row, column], 1) for column in range(len(names)))])
    words = caption("win_rates", analysis, MOST_COMPARED)
    yield Table(f"win-rates-{analysis.features}", f"Win rates{analysis.suffix}", words, ["Method", *names], rows)


@for_each_feature_set
def gap_table(analysis: Analysis) -> Iterator[Table]:
    study, metric, rows = analysis.study, analysis.metric, []
    for dataset in study.datasets:
        best, results = analysis.gaps_to_best(dataset)
        for result in results:
            outcome = ["", "", UNTESTABLE]
            if result.contrast:
                gap, low, high = result.contrast.gap
                outcome = [score(metric, gap), span(metric, low, high), "yes" if result.is_clear else "no"]
            names = [dataset_name(study, dataset), study.label(best), method_name(study, result.method)]
            rows.append([*names, *outcome, *_chances(result.odds)])
    header = ["Data set", "Best", "Other", "Gap", "95% interval", "Clear", "Best better", "Equivalent", "Other better"]
    name, title = f"paired-{analysis.features}", f"Against the best{analysis.suffix}"
    words = caption("paired", analysis, any(row[-1] for row in rows))
    yield Table(name, title, words, header, rows, 3).without_blank_columns()


@for_each_feature_set
def leave_one_out_table(analysis: Analysis) -> Iterator[Table]:
    if not analysis.has_rank_tests:
        return
    left_out, rows = ["none", *(dataset_name(analysis.study, dataset) for dataset in analysis.sets)], []
    for dataset, means in zip(left_out, [analysis.mean_ranks, *leave_one_out(analysis.ranks)], strict=True):
        order = sorted(zip(means.round(9), analysis.labels, strict=True))
        rows.append([dataset, listing([f"{method} ({rank:.2f})" for rank, method in order], 8)])
    name, title = f"leave-one-out-{analysis.features}", f"Leaving a set out{analysis.suffix}"
    yield Table(name, title, caption("leave_one_out", analysis.study), ["Set left out", "Order"], rows, 2)
