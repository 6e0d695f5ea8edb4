"""Learning curves: scores against the number of training rows."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from esl11bench.harness.report import text
from esl11bench.harness.report.analysis import Analysis, Findings
from esl11bench.harness.report.drawing import Picture, add_legend, looks, panels
from esl11bench.harness.report.exhibits.base import Exhibit, ForEachFewDatasets
from esl11bench.harness.report.protocol import protocol_text
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import label, score_title, sentences
from esl11bench.harness.results.study import StoredStudy

_MOST_CURVES = 16


class Point(NamedTuple):
    n_rows: int  # the mean over splits
    mean: float  # NaN if any split failed
    spread: float


def _sizes(study: StoredStudy, dataset: str) -> list[int]:
    return sorted({cell.train_size for cell in study.cells if cell.dataset == dataset and cell.train_size is not None})


def curves(study: StoredStudy, dataset: str, features: str) -> dict[str, list[Point]]:
    """By method. Each ends with all the training rows, unless a point has them already."""
    sizes, found = _sizes(study, dataset), {}
    for method in study.methods:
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
        if sizes and any(math.isfinite(point.mean) for point in points):
            found[method] = points
    return found


def _spaced(sizes: list[int], most: int) -> list[int]:
    """Those far enough apart on a logarithmic axis for their labels not to touch."""
    least_step, ticks = math.log(sizes[-1] / sizes[0]) / most, [sizes[-1]]
    for size in reversed(sizes[:-1]):
        if math.log(ticks[-1] / size) >= least_step:
            ticks.append(size)
    return ticks


class LearningCurveFigure(ForEachFewDatasets):
    @classmethod
    def analyses_apart(cls, findings: Findings) -> list[Analysis]:
        return findings.analyses

    def _curves(self) -> dict[str, dict[str, list[Point]]]:
        by_set = {dataset: curves(self.study, dataset, self.analysis.features) for dataset in self.datasets}
        return {dataset: found for dataset, found in by_set.items() if found}

    def applies(self) -> bool:
        return bool(self._curves())

    def _draw(self, ax: Axes, by_method: dict[str, list[Point]], most_ticks: int) -> dict[str, Line2D]:
        style, keys, unit = looks(self.study), {}, text.unit(self.metric)
        for method in (self.analysis.methods + self.analysis.unranked)[:_MOST_CURVES]:
            if method in by_method:
                sizes, means, spreads = np.transpose(by_method[method])
                [keys[self.study.label(method)]] = ax.plot(sizes, unit * means, **style[method])
                low, high = np.clip([means - spreads, means + spreads], *self.metric.bounds)
                ax.fill_between(sizes, unit * low, unit * high, color=style[method]["color"], alpha=0.12, linewidth=0)
        ax.set_xscale("log")
        ticks = _spaced(sorted({point.n_rows for points in by_method.values() for point in points}), most_ticks)
        ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
        ax.locator_params("y", nbins=5)
        ax.grid()
        return keys

    def make(self) -> Picture:
        by_set = self._curves()
        keys: dict[str, Line2D] = {}
        is_alone = len(by_set) == 1
        figure, axes = panels(len(by_set), 2, 2.0 if is_alone else 1.35)
        for ax, (dataset, by_method) in zip(axes, by_set.items(), strict=True):
            keys |= self._draw(ax, by_method, 7 if is_alone else 3)
            ax.set_title(label(self.study.set_label(dataset), 22))
        figure.supxlabel("Training rows")
        figure.supylabel(label(score_title(self.metric)))
        add_legend(figure, keys)
        caption = sentences(
            "Training sets are nested, and each is scored on the same test rows. Bands are one standard deviation",
            "over splits. A point is missing where a split failed.",
            text.direction(self.metric),
        )
        features = f"-{self.analysis.features}" if self.analysis.suffix else ""
        return Picture(
            f"learning-curve{features}{self.part}", f"Learning curves{self.analysis.suffix}", caption, figure
        )


class LearningCurveTable(Exhibit):
    def applies(self) -> bool:
        return any(cell.train_size is not None for cell in self.study.cells)

    def make(self) -> Table:
        study, rows = self.study, []
        for dataset in study.datasets:
            for features in study.features:
                for method, points in curves(study, dataset, features).items():
                    names = [study.set_label(dataset), self.features_label(features), study.label(method)]
                    for n_rows, mean, spread in points:
                        shown = text.score_and_spread(self.metric, mean, spread)
                        rows.append([*names, str(n_rows), shown or "no score"])
        header = ["Data set", "Features", "Method", "Training rows", score_title(self.metric)]
        caption = f"Mean {text.PLUS_MINUS} standard deviation over splits. {protocol_text(study)}"
        return Table("learning-curve", "Scores by training size", caption, header, rows, 3).without_blank_columns()
