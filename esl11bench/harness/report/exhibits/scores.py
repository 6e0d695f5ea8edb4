"""The main tables: ranks and times, ratings, and scores by set."""

import math

import numpy as np

from esl11bench.harness.report import text
from esl11bench.harness.report.analysis import Analysis
from esl11bench.harness.report.exhibits.base import Exhibit, ForEachFeatureSet, ForEachFewDatasets
from esl11bench.harness.report.protocol import has_failed, legend, marked, protocol_text, time_text
from esl11bench.harness.report.table import Mark, Table
from esl11bench.harness.report.text import fixed, number, score, score_title, sentences
from esl11bench.harness.results.frames import ranks_frame, select_seconds
from esl11bench.harness.results.study import OK
from esl11bench.harness.stats.elo import MEAN_RATING
from esl11bench.harness.stats.metrics import Metric

_MARKS = (
    "The best on each set is in bold, and those not significantly worse are underlined "
    "(a paired test at 5%, corrected for all pairs)."
)


class RankTable(Exhibit):
    def applies(self) -> bool:
        return True

    def _selection_text(self) -> str:
        parts = []
        for features in self.study.features:
            by_set: dict[str, list[float]] = {}
            for identity in self.study.run_cells:
                if features != "all" and identity.features == features and identity.train_size is None:
                    seconds = select_seconds(self.study, identity)
                    if math.isfinite(seconds):
                        by_set.setdefault(identity.dataset, []).append(seconds)
            if by_set:
                mean = np.mean([np.mean(times) for times in by_set.values()])
                parts.append(f"{number(float(mean), 2)} s for {features}")
        return f"Selecting features, shared by the methods, took a further {' and '.join(parts)}." if parts else ""

    def make(self) -> Table:
        study, published, rows = self.study, self.study.manifest.published, []
        for ours in ranks_frame(study).itertuples():
            summaries = [study.summaries[dataset, ours.features, ours.method] for dataset in study.datasets]
            seconds = number(ours.mean_seconds)
            if math.isfinite(ours.se_seconds):
                seconds += f" ({number(ours.se_seconds, 2)})"
            source = "reference" if any(summary.is_reference for summary in summaries) else "run"
            book = published.ranks.get(ours.features, {}).get(ours.method)
            rows.append(
                [
                    self.features_label(ours.features),
                    marked(study.label(ours.method), study, summaries),
                    source if study.reference_cells else "",
                    fixed(ours.mean_rank) or "not ranked",
                    seconds,
                    f"{book.rank:.1f}" if book else "",
                    f"{book.minutes:g} ({book.se:g})" if book else "",
                ]
            )
        caption = sentences(
            protocol_text(study),
            time_text(study),
            "Standard errors over the sets are in brackets." if len(study.datasets) > 1 else "",
            self._selection_text(),
            f"Published figures are from {published.source}, on its authors' machines." if published.ranks else "",
            legend(study),
        )
        header = ["Features", "Method", "Source", "Mean rank", "Seconds", "Published rank", "Published minutes"]
        return Table("ranks", "Rank and time", caption, header, rows, 3).without_blank_columns()


class Leaderboard(ForEachFeatureSet):
    def applies(self) -> bool:
        return self.analysis.has_ratings

    def make(self) -> Table:
        study, analysis, rows = self.study, self.analysis, []
        rating, low, high = analysis.ratings
        n_rivals = len(analysis.methods) - 1
        win_rates = (analysis.win_shares.mean(0).sum(1) - 0.5) / n_rivals  # a method ties with itself
        for column, method in enumerate(analysis.methods):
            summaries = [analysis.summary(dataset, method) for dataset in analysis.sets]
            n_late = sum(summary.state == "timeout" for summary in summaries)
            n_failed = sum(has_failed(study, summary) for summary in summaries) - n_late
            rows.append(
                [
                    marked(study.label(method), study, summaries),
                    fixed(analysis.ranks[:, column].mean()),
                    fixed(rating[column], 0),
                    f"{low[column]:.0f} to {high[column]:.0f}",
                    fixed(100 * win_rates[column], 1),
                    fixed(analysis.normalised_scores[column]),
                    str(n_late or ""),
                    str(n_failed or ""),
                ]
            )
        header = [
            "Method", "Mean rank", "Elo", "95% interval", "Win rate, %", "Normalised score",
            "Sets timed out", "Sets failed",
        ]  # fmt: skip
        caption = sentences(
            f"Every set weighs alike. Win rates and Elo count wins on single splits; Elo averages {MEAN_RATING}, 400",
            "points are odds of 10 to 1, and its intervals come from resampling the sets. On each set, the normalised",
            "score is 1 for the best method and 0 for the worst.",
            protocol_text(study),
            legend(study),
        )
        name, title = f"leaderboard-{analysis.features}", f"Leaderboard{analysis.suffix}"
        return Table(name, title, caption, header, rows).without_blank_columns()


def _entry(analysis: Analysis, dataset: str, method: str, shown: str) -> str:
    """`shown`, or what happened instead."""
    summary = analysis.summary(dataset, method)
    return marked(shown if summary.state == OK else summary.state, analysis.study, [summary])


class PaperTable(ForEachFeatureSet):
    """Means and spreads, with the longer of the sets and the methods running down the page."""

    def applies(self) -> bool:
        return True

    def _cell(self, dataset: str, method: str) -> str:
        performance, shown = self.analysis.performance(dataset, method), ""
        if performance:
            scores = performance.by_split[np.isfinite(performance.by_split)]
            if len(scores) > 1:
                spread = float(scores.std(ddof=1))
            elif performance.estimate:
                spread = performance.estimate.errors[0].size
            else:
                spread = math.nan
            shown = text.score_and_spread(self.metric, performance.score, spread)
        return _entry(self.analysis, dataset, method, shown)

    def _spread_text(self) -> str:
        counts = {about.n_splits > 1 for about in self.study.datasets.values()}
        over_splits = f"Mean {text.PLUS_MINUS} standard deviation over splits"
        over_rows = f"score {text.PLUS_MINUS} standard error over test rows"
        if counts == {True}:
            return f"{over_splits}."
        return f"{over_rows.capitalize()}." if counts == {False} else f"{over_splits}; with one split, {over_rows}."

    def make(self) -> Table:
        study, analysis = self.study, self.analysis
        methods, rows = analysis.methods + analysis.unranked, []
        marks: dict[tuple[int, int], Mark] = {}
        for row, dataset in enumerate(study.datasets):
            rows.append([study.set_label(dataset), *(self._cell(dataset, method) for method in methods)])
            marks |= {(row, 1 + methods.index(method)): mark for method, mark in analysis.marks(dataset).items()}
        if analysis.has_rank_tests:
            rows.append(["Mean rank", *map(fixed, analysis.ranks.mean(0)), *("" for _ in analysis.unranked)])
        table = Table(
            f"paper-{analysis.features}" if analysis.suffix else "paper",
            score_title(self.metric) + analysis.suffix,
            sentences(self._spread_text(), text.direction(self.metric), _MARKS, protocol_text(study), legend(study)),
            ["Data set", *map(study.label, methods)],
            rows,
            marks=marks,
            n_closing=int(analysis.has_rank_tests),
        )
        return table.transposed("Method") if len(rows) <= len(methods) else table


class ScoreTable(ForEachFewDatasets):
    """Means alone, for the terminal."""

    SETS_IN_ONE, MOST_SETS = 5, None

    def applies(self) -> bool:
        return True

    def _shown(self, analysis: Analysis, dataset: str, method: str) -> str:
        return score(self.metric, analysis.summary(dataset, method).score)

    def _marks(self) -> dict[tuple[int, int], Mark]:
        return {}

    def _explanation(self) -> str:
        return ""

    def make(self) -> Table:
        study, rows = self.study, []
        for analysis in self.analyses:
            for method in study.methods:
                cells = [_entry(analysis, name, method, self._shown(analysis, name, method)) for name in self.datasets]
                rows.append([self.features_label(analysis.features), study.label(method), *cells])
        caption = sentences(protocol_text(study), text.direction(self.metric), self._explanation(), legend(study))
        header = ["Features", "Method", *map(study.set_label, self.datasets)]
        table = Table(f"scores{self.part}", score_title(self.metric), caption, header, rows, 2, self._marks())
        return table.without_blank_columns()


class IntervalTable(ScoreTable):
    def _shown(self, analysis: Analysis, dataset: str, method: str) -> str:
        mean, performance = super()._shown(analysis, dataset, method), analysis.performance(dataset, method)
        interval = performance.interval() if performance else None
        return f"{mean} ({text.span(self.metric, interval)})" if interval else mean

    def _marks(self) -> dict[tuple[int, int], Mark]:
        methods = self.study.methods
        return {
            (number * len(methods) + methods.index(method), 2 + column): mark
            for number, analysis in enumerate(self.analyses)
            for column, dataset in enumerate(self.datasets)
            for method, mark in analysis.marks(dataset).items()
        }

    def _explanation(self) -> str:
        return f"95% intervals are in brackets. {_MARKS}"


class MetricTable(Exhibit):
    """Every score, whichever the ranking uses."""

    _HEADINGS = (
        ("error", "Error, %"), ("ber", "BER, %"), ("log_loss", "Log loss"), ("brier", "Brier"), ("auc", "AUC"),
        ("mse", "MSE"), ("rmse", "RMSE"), ("nll", "NLL"), ("crps", "CRPS"), ("coverage", "Coverage"),
    )  # fmt: skip

    def applies(self) -> bool:
        return any(cell.is_ok for cell in self.study.cells.values())

    def _mean(self, key: tuple[str, str, str], metric: Metric) -> str:
        scores = self.study.split_scores(self.study.splits(*key), metric)
        if np.isnan(scores).all():
            return ""
        mean = float(np.nanmean(scores))
        return fixed(100 * mean) if metric.counts_mistakes else number(mean)

    def make(self) -> Table:
        study, rows = self.study, []
        for dataset, features, method in study.summaries:
            if study.splits(dataset, features, method):
                means = [self._mean((dataset, features, method), metric) for metric in study.metrics]
                rows.append([study.set_label(dataset), self.features_label(features), study.label(method), *means])
        headings = dict(self._HEADINGS)
        header = ["Data set", "Features", "Method", *(headings.get(m.name, m.name) for m in study.metrics)]
        needs = "a predictive distribution" if study.manifest.task == "regression" else "probabilities"
        caption = f"Means over splits. A blank score needs {needs}. {protocol_text(study)}"
        return Table("metrics", "All metrics", caption, header, rows, 3).without_blank_columns()
