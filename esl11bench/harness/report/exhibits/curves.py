"""Learning curves: scores against the number of training rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from esl11bench.harness.report import text
from esl11bench.harness.report.analysis import Analysis, Findings
from esl11bench.harness.report.drawing import Picture, add_legend, looks, panels, plain_log_ticks
from esl11bench.harness.report.exhibits.base import MOST_SETS_DRAWN, SETS_IN_A_FIGURE, for_each_feature_set, row_names
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import label, score_title
from esl11bench.harness.results.study import StoredStudy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_MOST_CURVES = 16


class Point(NamedTuple):
    n_rows: int  # the mean over splits
    mean: float  # NaN if any split failed
    spread: float


def curves(study: StoredStudy, dataset: str, features: str) -> dict[str, list[Point]]:
    """Give each method's curve. It ends with all the training rows, unless a point has them already."""
    sizes = sorted({cell.train_size for cell in study.cells if cell.dataset == dataset and cell.train_size is not None})
    found = {}
    for method in study.methods if sizes else ():
        points: list[Point] = []
        for size in [*sizes, None]:
            cells = study.splits(dataset, features, method, size)
            scores = study.split_scores(cells, study.metric)
            scores = scores[~np.isnan(scores)]
            if len(scores):
                n_rows = round(np.mean([study.cells[cell].n_train or 0 for cell in cells]))
                spread = float(scores.std(ddof=1)) if len(scores) > 1 else math.nan
                if not points or n_rows > points[-1].n_rows:
                    points.append(Point(n_rows, float(scores.mean()), spread))
            elif size is not None:
                points.append(Point(size, math.nan, math.nan))
        if any(math.isfinite(point.mean) for point in points):
            found[method] = points
    return found


def _draw(ax: Axes, analysis: Analysis, by_method: dict[str, list[Point]], most_ticks: int) -> dict[str, Line2D]:
    style, keys, unit = looks(analysis.study), {}, text.unit(analysis.metric)
    for method in analysis.all_methods[:_MOST_CURVES]:
        if method in by_method:
            sizes, means, spreads = np.transpose(by_method[method])
            [keys[analysis.study.label(method)]] = ax.plot(sizes, unit * means, **style[method])
            low, high = np.clip([means - spreads, means + spreads], *analysis.metric.bounds)
            ax.fill_between(sizes, unit * low, unit * high, color=style[method]["color"], alpha=0.12, linewidth=0)
    ax.set_xscale("log")
    plain_log_ticks(ax.xaxis, most_ticks)
    ax.locator_params("y", nbins=5)
    ax.grid()
    return keys


@for_each_feature_set
def learning_curve_figures(analysis: Analysis) -> Iterator[Picture]:
    study = analysis.study
    by_set = [(name, found) for name in study.datasets if (found := curves(study, name, analysis.features))]
    for some in text.batches(by_set[:MOST_SETS_DRAWN], SETS_IN_A_FIGURE):
        keys: dict[str, Line2D] = {}
        figure, axes = panels(len(some), 2, 2.0 if len(some) == 1 else 1.35)
        for ax, (dataset, by_method) in zip(axes, some, strict=True):
            keys |= _draw(ax, analysis, by_method, 7 if len(some) == 1 else 4)
            ax.set_title(label(study.set_label(dataset), 22))
        figure.supxlabel("Training rows")
        figure.supylabel(label(score_title(study.metric)))
        add_legend(figure, keys)
        name = f"learning-curve-{analysis.features}" if analysis.suffix else "learning-curve"
        yield Picture(name, f"Learning curves{analysis.suffix}", caption("learning_curve_figure", study), figure)


def learning_curve_table(findings: Findings) -> Iterator[Table]:
    study, rows = findings.study, []
    for dataset in study.datasets:
        for features in study.features:
            for method, points in curves(study, dataset, features).items():
                for n_rows, mean, spread in points:
                    shown = text.score_and_spread(study.metric, mean, spread) or "no score"
                    rows.append([*row_names(study, dataset, features, method), str(n_rows), shown])
    header = ["Data set", "Features", "Method", "Training rows", score_title(study.metric)]
    words = caption("learning_curve_table", study)
    yield Table("learning-curve", "Scores by training size", words, header, rows, 3).without_blank_columns()
