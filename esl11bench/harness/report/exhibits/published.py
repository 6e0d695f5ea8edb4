"""Our scores beside published ones, which are always labelled as such."""

import math
from collections.abc import Iterator

import numpy as np

from esl11bench.harness.report import text
from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.exhibits import mnist_table
from esl11bench.harness.report.exhibits.base import dataset_name, for_each_dataset, method_name
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import fixed, number
from esl11bench.harness.results.manifest import PublishedScore
from esl11bench.harness.results.study import OK, StoredStudy
from esl11bench.harness.stats.metrics import METRICS, Metric, metrics_for


def _error_row(study: StoredStudy, dataset: str, method: str, theirs: float | None) -> list[str]:
    name, error, accuracy, links, weights, seconds = method, "not run", "", "", "", ""
    if method in study.methods:
        summary = study.summaries[dataset, study.features[0], method]
        name, error = method_name(study, method), summary.state
        if cells := study.splits(dataset, study.features[0], method):
            percent = 100 * study.split_scores(cells, METRICS["error"]).mean()
            error, accuracy, seconds = fixed(percent), fixed(100 - percent), number(summary.seconds)
            if network := study.cells[cells[0]].network:
                links, weights = f"{network.links:,}", f"{network.weights:,}"
    their_error, their_accuracy = ("", "") if theirs is None else (f"{theirs:g}", f"{100 - theirs:g}")
    return [name, links, weights, error, their_error, accuracy, their_accuracy, seconds]


@for_each_dataset
def error_table(study: StoredStudy, dataset: str) -> Iterator[Table]:
    errors = study.manifest.published.errors.get(dataset, {})
    if dataset == mnist_table.DATASET and mnist_table.cites_mnist_table(study):  # rows not run have their own table
        errors = {
            row.method: float(row.error) for row in mnist_table.mnist_rows() if row.method in study.methods
        } | errors
    if not errors or study.manifest.task != "classification":
        return
    rows = [_error_row(study, dataset, name, errors.get(name)) for name in dict.fromkeys([*errors, *study.methods])]
    header = [
        "Method", "Links", "Weights", "Our error", "Published error", "Our accuracy", "Published accuracy", "Seconds",
    ]  # fmt: skip
    title = f"Beside published figures, on {study.set_label(dataset)}"
    yield Table("published", title, caption("published_errors", study, dataset), header, rows).without_blank_columns()


def _our_score(study: StoredStudy, metric: Metric, dataset: str, method: str) -> str:
    cells = study.splits(dataset, study.features[0], method)
    if not cells:
        return study.summaries[dataset, study.features[0], method].state
    scores = study.split_scores(cells, metric)
    se = scores.std(ddof=1) / math.sqrt(len(scores)) if len(scores) > 1 else math.nan
    return text.score_and_spread(metric, scores.mean(), se)


def _their_score(score: PublishedScore | None) -> str:
    if score is None:
        return ""
    if score.se is None:
        return f"{score.value:g}"
    shown = [np.format_float_positional(value + 0.0, min_digits=2) for value in (score.value, score.se)]
    return f" {text.PLUS_MINUS} ".join(shown)


def score_tables(findings: Findings) -> Iterator[Table]:
    """Yield a table for each metric that has published figures."""
    study = findings.study
    for metric in (METRICS[name] for name in metrics_for(study.manifest.task)):
        by_set, rows = study.manifest.published.scores.get(metric.name, {}), []
        datasets = [name for name in study.datasets if name in by_set]
        if not datasets:
            continue
        for method in study.methods:
            cells = [_our_score(study, metric, dataset, method) for dataset in datasets]
            states = [study.summaries[dataset, study.features[0], method].state for dataset in datasets]
            if any(cell and cell != state for cell, state in zip(cells, states, strict=True)) or OK not in states:
                rows.append([method_name(study, method), *cells])
        papers = list(dict.fromkeys(paper for dataset in datasets for paper in by_set[dataset]))
        for paper in papers:
            rows.append([f"{paper}, published", *(_their_score(by_set[dataset].get(paper)) for dataset in datasets)])
        title = f"{text.score_title(metric)}, beside published figures"
        header = ["Method", *(dataset_name(study, dataset) for dataset in datasets)]
        words = caption("published_scores", study, metric, datasets)
        yield Table(f"published-{metric.name}", title, words, header, rows, n_closing=len(papers))
