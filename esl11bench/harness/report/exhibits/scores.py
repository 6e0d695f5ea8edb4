"""The main tables: the leaderboard, ranks and times, and scores by data set."""

import math
from collections.abc import Iterator

import numpy as np

from esl11bench.harness.report import text
from esl11bench.harness.report.analysis import Analysis, Findings, footnote_signs, has_failed
from esl11bench.harness.report.exhibits.base import (
    dataset_name,
    features_name,
    for_each_feature_set,
    method_name,
    row_names,
)
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.table import Entry, Table
from esl11bench.harness.report.text import fixed, number, score, score_title
from esl11bench.harness.results.frames import ranks_frame
from esl11bench.harness.results.study import OK
from esl11bench.harness.stats.ranks import tied_ranks

_SETS_ACROSS_A_TERMINAL = 5
_METRIC_HEADINGS = {
    "error": "Error, %", "ber": "BER, %", "log_loss": "Log loss", "brier": "Brier", "auc": "AUC",
    "mse": "MSE", "rmse": "RMSE", "nll": "NLL", "crps": "CRPS", "coverage": "Coverage",
}  # fmt: skip


def _score_or_state(analysis: Analysis, dataset: str, method: str, shown: str | None = None) -> str:
    """Show a score, as `shown` if that is given, or else say why there is none."""
    summary = analysis.summary(dataset, method)
    shown = (shown or score(analysis.metric, summary.score)) if summary.state == OK else summary.state
    return text.sentences(shown, *footnote_signs(analysis.study, [summary]))


def _places(losses: np.ndarray) -> list[str]:
    """Number the methods from the best. Those that tie share the better place."""
    ranks = tied_ranks(losses)
    return [str(1 + np.count_nonzero(ranks < rank)) for rank in ranks]


def _rows_on_one_set(analysis: Analysis, dataset: str) -> Iterator[list[str]]:
    """Yield each method's place, name, score, interval and seconds, best first."""
    metric, marks, (best, gaps) = analysis.metric, analysis.marks(dataset), analysis.gaps_to_best(dataset)
    in_order = [best, *(gap.method for gap in gaps)]
    scored = {method: found for method in in_order if best and (found := analysis.performance(dataset, method))}
    places = dict(zip(scored, _places(np.array([found.loss for found in scored.values()])), strict=True))
    intervals = {method: interval for method, found in scored.items() if (interval := found.interval())}
    ends = [end for interval in intervals.values() for end in interval if math.isfinite(end)] or [0]
    for method in dict.fromkeys([*scored, *analysis.all_methods]):
        span = ""
        if interval := intervals.get(method):
            bar = np.interp(interval, [min(ends), max(ends)], [0, 1]).tolist()
            span = Entry(text.span(metric, interval.low, interval.high), bar=bar)
        shown = Entry(_score_or_state(analysis, dataset, method), mark=marks.get(method))
        seconds = number(analysis.summary(dataset, method).seconds)
        yield [places.get(method, ""), method_name(analysis.study, method), shown, span, seconds]


def _rows_across_sets(analysis: Analysis) -> Iterator[dict[str, str]]:
    """Yield each ranked method's cells by their headings, best first."""
    study, n_methods = analysis.study, len(analysis.methods)
    for column, (method, place) in enumerate(zip(analysis.methods, _places(analysis.mean_ranks), strict=True)):
        rank, summaries = analysis.mean_ranks[column], [analysis.summary(name, method) for name in analysis.sets]
        name = method_name(study, method, footnote_signs(study, summaries))
        row = {"Place": place, "Method": name, "Mean rank": fixed(rank)}
        if analysis.has_rank_tests:
            interval = np.clip(rank + analysis.critical_difference * np.array([0, -0.5, 0.5]), 1, n_methods)
            bar = np.interp(interval, [1, n_methods], [0, 1]).tolist()
            row["Rank interval"] = Entry(f"{interval[1]:.1f} to {interval[2]:.1f}", bar=bar)
        if analysis.has_ratings:
            rating, low, high = (values[column] for values in analysis.ratings)
            win_rate = (analysis.win_shares[:, column].mean(0).sum() - 0.5) / (n_methods - 1)  # it ties with itself
            row["Elo"], row["95% interval"] = fixed(rating, 0), f"{low:.0f} to {high:.0f}"
            row["Win rate, %"] = fixed(100 * win_rate, 1)
        failures = [summary.state for summary in summaries if has_failed(study, summary)]
        yield row | {
            "Normalised score": fixed(analysis.normalised_scores[column]),
            "Typical seconds": number(analysis.typical_seconds.get(method)),
            "Sets timed out": str(failures.count("timeout") or ""),
            "Sets failed": str(len(failures) - failures.count("timeout") or ""),
        }


@for_each_feature_set
def leaderboard(analysis: Analysis) -> Iterator[Table]:
    if analysis.only_set is not None:
        header = ["Place", "Method", score_title(analysis.metric), "95% interval", "Seconds"]
        rows = list(_rows_on_one_set(analysis, analysis.only_set))
    else:
        standings = list(_rows_across_sets(analysis)) if analysis.sets else []
        for method in analysis.all_methods[len(standings) :]:
            standings.append({"Place": "", "Method": method_name(analysis.study, method), "Mean rank": "not ranked"})
        header = list(standings[0])
        rows = [[standing.get(heading, "") for heading in header] for standing in standings]
    name, title = f"leaderboard-{analysis.features}", f"Leaderboard{analysis.suffix}"
    yield Table(name, title, caption("leaderboard", analysis), header, rows, 2).without_blank_columns()


def rank_table(findings: Findings) -> Iterator[Table]:
    study, rows = findings.study, []
    for ours in ranks_frame(study).itertuples():
        summaries = [study.summaries[dataset, ours.features, ours.method] for dataset in study.datasets]
        seconds = number(ours.mean_seconds)
        if math.isfinite(ours.se_seconds):
            seconds += f" ({number(ours.se_seconds, 2)})"
        source = "reference" if any(summary.is_reference for summary in summaries) else "run"
        book = study.manifest.published.ranks.get(ours.features, {}).get(ours.method)
        theirs = [f"{book.rank:.1f}", f"{book.minutes:g} ({book.se:g})"] if book else ["", ""]
        names = [features_name(study, ours.features), method_name(study, ours.method, footnote_signs(study, summaries))]
        rank = fixed(ours.mean_rank) or "not ranked"
        rows.append([*names, source if study.reference_cells else "", rank, seconds, *theirs])
    header = ["Features", "Method", "Source", "Mean rank", "Seconds", "Published rank", "Published minutes"]
    yield Table("ranks", "Rank and time", caption("ranks", study), header, rows, 3).without_blank_columns()


def _mean_and_spread(analysis: Analysis, dataset: str, method: str) -> str:
    shown = None
    if performance := analysis.performance(dataset, method):
        # Over several splits this is their standard deviation, and with one it stays the standard error.
        spread = performance.standard_error * math.sqrt(np.isfinite(performance.by_split).sum())
        shown = text.score_and_spread(analysis.metric, performance.score, spread)
    return _score_or_state(analysis, dataset, method, shown)


@for_each_feature_set
def paper_table(analysis: Analysis) -> Iterator[Table]:
    """Tabulate means and spreads, with the longer of the sets and the methods running down the page."""
    study, methods = analysis.study, analysis.all_methods
    rows: list[list[str]] = []
    for dataset in study.datasets:
        marks = analysis.marks(dataset)
        cells = [Entry(_mean_and_spread(analysis, dataset, method), mark=marks.get(method)) for method in methods]
        rows.append([dataset_name(study, dataset), *cells])
    if analysis.has_rank_tests:
        rows.append(["Mean rank", *map(fixed, analysis.mean_ranks), *[""] * (len(methods) - len(analysis.methods))])
    name = f"paper-{analysis.features}" if analysis.suffix else "paper"
    title = score_title(analysis.metric) + analysis.suffix
    header = ["Data set", *(method_name(study, method) for method in methods)]
    table = Table(name, title, caption("paper", analysis), header, rows, n_closing=int(analysis.has_rank_tests))
    yield table.transposed("Method") if len(rows) <= len(methods) else table


def mean_tables(findings: Findings) -> Iterator[Table]:
    """Tabulate the means alone, in parts that fit a terminal."""
    study, rows = findings.study, []
    for analysis in findings.analyses:
        for method in study.methods:
            cells = [_score_or_state(analysis, dataset, method) for dataset in study.datasets]
            rows.append([features_name(study, analysis.features), study.label(method), *cells])
    header = ["Features", "Method", *map(study.set_label, study.datasets)]
    table = Table("means", score_title(study.metric), caption("means", study), header, rows, 2)
    yield from table.without_blank_columns().in_parts(_SETS_ACROSS_A_TERMINAL)


def interval_table(findings: Findings) -> Iterator[Table]:
    study = findings.study
    rows = [
        [dataset_name(study, dataset), features_name(study, analysis.features), *row]
        for dataset in study.datasets
        for analysis in findings.analyses
        for row in _rows_on_one_set(analysis, dataset)
    ]
    header = ["Data set", "Features", "Place", "Method", score_title(study.metric), "95% interval", "Seconds"]
    yield Table("scores", "Scores and times", caption("scores", study), header, rows, 4).without_blank_columns()


def metric_table(findings: Findings) -> Iterator[Table]:
    """Tabulate every score, whichever one the ranking uses."""
    study, rows = findings.study, []
    for key in study.summaries:
        if cells := study.splits(*key):
            row = row_names(study, *key)
            for metric in study.metrics:
                scores = study.split_scores(cells, metric)
                mean = math.nan if np.isnan(scores).all() else scores[~np.isnan(scores)].mean()
                row.append(fixed(100 * mean) if metric.counts_mistakes else number(mean))
            rows.append(row)
    header = ["Data set", "Features", "Method", *(_METRIC_HEADINGS.get(m.name, m.name) for m in study.metrics)]
    yield Table("metrics", "All metrics", caption("metrics", study), header, rows, 3).without_blank_columns()
