"""Figures of how well probabilities are calibrated, and which inputs matter."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from esl11bench.harness.report.analysis import Analysis, Findings
from esl11bench.harness.report.canvas.panels import Scales, add_legend, add_panels
from esl11bench.harness.report.canvas.scales import linear_scale
from esl11bench.harness.report.canvas.shapes import Canvas, Line, Marker
from esl11bench.harness.report.drawing import COLOURS, GREY, Picture, column_canvas, looks, panels
from esl11bench.harness.report.exhibits.base import SETS_IN_A_FIGURE, for_each_feature_set
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.text import batches, label
from esl11bench.harness.results.records import Identity, Selection
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import pool

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SETS = 12
_MOST_CURVES = 8
_MOST_BINS = 10
_ROWS_A_BIN = 25
_TOP_INPUTS = 20

Curve = tuple[np.ndarray, np.ndarray]


def reliability(probabilities: np.ndarray, truth: np.ndarray, n_bins: int, weights: np.ndarray | None = None) -> Curve:
    """Give the mean stated and observed chances in bins of like size: of the second class, or of the likeliest."""
    weights = np.ones(len(truth)) if weights is None else weights
    chosen = np.ones(len(truth), int) if probabilities.shape[1] == 2 else probabilities.argmax(1)
    stated = probabilities[np.arange(len(truth)), chosen]
    edges = np.quantile(stated, np.arange(1, n_bins) / n_bins)  # equal probabilities share a bin
    bins = np.searchsorted(edges, stated)
    totals = np.bincount(bins, weights)
    used = totals > 0
    stated_sums, observed_sums = np.bincount(bins, weights * stated), np.bincount(bins, weights * (truth == chosen))
    return stated_sums[used] / totals[used], observed_sums[used] / totals[used]


def _calibration_curve(analysis: Analysis, dataset: str, method: str) -> Curve | None:
    performance = analysis.performance(dataset, method)
    if performance is None or not performance.tested:
        return None
    pooled = pool([predictions for _, predictions in performance.tested])
    if pooled.probabilities is None:
        return None
    n_rows = len(np.unique(np.concatenate([rows for rows, _ in performance.tested])))
    n_bins = int(np.clip(n_rows // _ROWS_A_BIN, 2, _MOST_BINS))
    return reliability(pooled.probabilities, pooled.truth, n_bins, pooled.weights)


def _draw_calibration(study: StoredStudy, by_set: dict[str, dict[str, Curve]]) -> Canvas:
    style, canvas = looks(study), column_canvas()
    markers = {method: Marker(**style[method], size=2.8) for curves in by_set.values() for method in curves}
    add_legend(canvas, {label(study.label(method), 26): marker for method, marker in markers.items()})
    height, n_intervals = (190, 5) if len(by_set) == 1 else (100, 3)
    all_scales = []
    for dataset, curves in by_set.items():
        scale = linear_scale(np.concatenate([np.ravel(curve) for curve in curves.values()]), 0.05, n_intervals)
        all_scales.append(Scales(scale, scale, label(study.set_label(dataset), 22)))
    drawn = add_panels(canvas, all_scales, 2, height, "Stated probability", "Observed share")
    for panel, curves in zip(drawn, by_set.values(), strict=True):
        panel.draw_axes()
        left, top, right, bottom = panel.box
        canvas.add(Line([(left, bottom), (right, top)], GREY, 1, is_dashed=True))
        for method, curve in curves.items():
            points = list(map(panel.place, *curve))
            canvas.add(Line(points, markers[method].color, 0.8))
            canvas.add(*(shape for point in points for shape in markers[method].at(point)))
    return canvas


@for_each_feature_set
def calibration_figures(analysis: Analysis) -> Iterator[Picture]:
    study, fitted_here = analysis.study, {cell.method for cell in analysis.study.run_cells}
    methods = [method for method in analysis.methods if method in fitted_here][:_MOST_CURVES]
    by_set = []
    for dataset in list(study.datasets)[:_MOST_SETS]:
        if curves := {method: curve for method in methods if (curve := _calibration_curve(analysis, dataset, method))}:
            by_set.append((dataset, curves))
    for some in batches(by_set, SETS_IN_A_FIGURE):
        words = caption("calibration", _MOST_SETS, _MOST_CURVES)
        canvas = _draw_calibration(study, dict(some))
        yield Picture(f"calibration-{analysis.features}", f"Calibration{analysis.suffix}", words, canvas)


def _draw_relevances(ax: Axes, study: StoredStudy, dataset: str, selection: Selection) -> None:
    relevances, offered, kept, names = selection.relevances, selection.offered, selection.columns, selection.names
    assert relevances is not None and offered is not None and kept is not None and names is not None
    top = np.argsort(-relevances, kind="stable")[:_TOP_INPUTS]
    is_probe, ticks = study.targets[dataset].is_probe, []
    for position in top:
        tick = label(names[position], 16)
        ticks.append(f"{tick} (probe)" if is_probe is not None and is_probe[offered[position]] else tick)
    ax.barh(range(len(top)), relevances[top], color=np.where(np.isin(offered[top], kept), COLOURS[0], "#bbbbbb"))
    ax.set_yticks(range(len(top)), ticks, size=5.5)
    ax.set_title(f"{label(study.set_label(dataset), 18)}\n{len(kept)} of {len(offered)} kept", size=7)
    ax.set_ylim(len(top) - 0.4, -0.6)
    ax.locator_params("x", nbins=3)


def relevance_figures(findings: Findings) -> Iterator[Picture]:
    study = findings.study
    first_splits = [(name, study.selections.get(Identity(name, "ard", "", 0))) for name in study.datasets]
    selections = [(name, selection) for name, selection in first_splits if selection and selection.is_ok]
    for some in batches(selections[:_MOST_SETS], SETS_IN_A_FIGURE):
        figure, axes = panels(len(some), 2, 2.3)
        for ax, (dataset, selection) in zip(axes, some, strict=True):
            _draw_relevances(ax, study, dataset, selection)
        figure.supxlabel("Posterior root mean square of an input's weights")
        yield Picture("relevances", "ARD relevances", caption("relevances", _TOP_INPUTS), figure)
