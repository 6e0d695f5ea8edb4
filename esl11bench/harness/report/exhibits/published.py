"""Our scores beside published ones, which are always labelled as such."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from esl11bench.harness.report import text
from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.exhibits import mnist_table
from esl11bench.harness.report.exhibits.base import Exhibit, ForEachDataset
from esl11bench.harness.report.protocol import protocol_text, time_text
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import fixed, number, sentences
from esl11bench.harness.results.manifest import PublishedScore
from esl11bench.harness.results.study import OK, StoredStudy
from esl11bench.harness.stats.metrics import METRICS, Metric, metrics_for


def _published_errors(study: StoredStudy) -> dict[str, dict[str, float]]:
    """By data set, then method. The MNIST table's rows that were not run have an exhibit of their own."""
    errors = study.manifest.published.errors
    if not mnist_table.cites_mnist_table(study):
        return errors
    listed = {row.method: float(row.error) for row in mnist_table.mnist_rows() if row.method in study.methods}
    return errors | {mnist_table.DATASET: listed | errors.get(mnist_table.DATASET, {})}


class PublishedErrors(ForEachDataset):
    @classmethod
    def candidates(cls, findings: Findings) -> Iterator[Self]:
        compared = [name for name in findings.study.datasets if name in _published_errors(findings.study)]
        return (cls(findings, dataset, position) for position, dataset in enumerate(compared))

    def applies(self) -> bool:
        return self.study.manifest.task == "classification"

    def _row(self, method: str, theirs: float | None) -> list[str]:
        study = self.study
        name, error, accuracy, links, weights, seconds = method, "not run", "", "", "", ""
        if method in study.methods:
            summary = study.summaries[self.dataset, self.features, method]
            name, error = study.label(method), summary.state
            if cells := study.splits(self.dataset, self.features, method):
                percent = 100 * study.split_scores(cells, METRICS["error"]).mean()
                error, accuracy, seconds = fixed(percent), fixed(100 - percent), number(summary.seconds)
                if network := study.cells[cells[0]].network:
                    links, weights = f"{network.links:,}", f"{network.weights:,}"
        their_error, their_accuracy = ("", "") if theirs is None else (f"{theirs:g}", f"{100 - theirs:g}")
        return [name, links, weights, error, their_error, accuracy, their_accuracy, seconds]

    def make(self) -> Table:
        study, published = self.study, self.study.manifest.published
        errors = _published_errors(study)[self.dataset]
        rows = [self._row(method, errors.get(method)) for method in dict.fromkeys([*errors, *study.methods])]
        header = [
            "Method", "Links", "Weights", "Our error", "Published error", "Our accuracy", "Published accuracy",
            "Seconds",
        ]  # fmt: skip
        caption = sentences(
            f"Errors and accuracies are percentages. Published figures are from {published.source};",
            "a row that was not run shows those alone.",
            protocol_text(study),
            time_text(study),
            *study.datasets[self.dataset].notes,
        )
        title = f"Beside published figures, on {self.set_label}"
        return Table(f"published{self.part}", title, caption, header, rows).without_blank_columns()


class PublishedScores(Exhibit):
    """One for each metric that has published columns."""

    def __init__(self, findings: Findings, shown: Metric) -> None:
        super().__init__(findings)
        self.shown = shown
        by_set = self.study.manifest.published.scores[shown.name]
        self.published = {name: by_set[name] for name in self.study.datasets if name in by_set}

    @classmethod
    def candidates(cls, findings: Findings) -> Iterator[Self]:
        manifest = findings.study.manifest
        return (
            cls(findings, METRICS[name]) for name in metrics_for(manifest.task) if name in manifest.published.scores
        )

    def applies(self) -> bool:
        return bool(self.published)

    def _ours(self, dataset: str, method: str) -> str:
        features = self.study.features[0]
        cells = self.study.splits(dataset, features, method)
        if not cells:
            return self.study.summaries[dataset, features, method].state
        scores = self.study.split_scores(cells, self.shown)
        if np.isnan(scores).any():
            return ""
        se = scores.std(ddof=1) / math.sqrt(len(scores)) if len(scores) > 1 else math.nan
        return text.score_and_spread(self.shown, scores.mean(), se)

    @staticmethod
    def _theirs(score: PublishedScore | None) -> str:
        if score is None:
            return ""
        if score.se is None:
            return f"{score.value:g}"
        shown = [np.format_float_positional(value + 0.0, min_digits=2) for value in (score.value, score.se)]
        return f" {text.PLUS_MINUS} ".join(shown)

    def make(self) -> Table:
        study, rows = self.study, []
        for method in study.methods:
            cells = [self._ours(dataset, method) for dataset in self.published]
            states = [study.summaries[dataset, study.features[0], method].state for dataset in self.published]
            if any(cell and cell != state for cell, state in zip(cells, states, strict=True)) or OK not in states:
                rows.append([study.label(method), *cells])
        papers = list(dict.fromkeys(name for scores in self.published.values() for name in scores))
        for name in papers:
            rows.append([f"{name}, published", *(self._theirs(own.get(name)) for own in self.published.values())])
        caption = sentences(
            f"Ours are means {text.PLUS_MINUS} standard errors over splits.",
            text.direction(self.shown),
            f"Published figures were not run here, and are not ranked. They are from {study.manifest.published.source}",
        )
        return Table(
            f"published-{self.shown.name}",
            f"{text.score_title(self.shown)}, beside published figures",
            f"{caption.rstrip('.')}. {protocol_text(study, self.shown)}",
            ["Method", *map(study.set_label, self.published)],
            rows,
            n_closing=len(papers),
        )
