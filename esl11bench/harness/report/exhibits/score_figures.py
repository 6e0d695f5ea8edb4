"""Each method's score and interval, in a small panel for each data set.

The panels of a figure share one Axes, measured in inches. An Axes for each would take most of a report's time.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.drawing import COLUMN_WIDTH, GREY, SMALL, Picture, looks
from esl11bench.harness.report.exhibits.base import MOST_SETS_DRAWN, SETS_IN_A_FIGURE
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.text import batches, label, score_title, unit

_MOST_ROWS, _LONGEST_NAME = 30, 20
_FILLS: Final = "full", "none", "left", "bottom"  # of the markers of each feature set
# In inches: above a panel for its title, below it for its ticks, between two panels, and for a line of other text.
_ABOVE, _BELOW, _BETWEEN, _LINE = 0.2, 0.22, 0.2, 0.15
_TICK = 0.035

Point = tuple[float, float]


class _Panels:
    def __init__(self, findings: Findings, n_panels: int) -> None:
        self.study, self.analyses = findings.study, findings.analyses
        self.methods = self.analyses[0].all_methods[:_MOST_ROWS]
        self.row_height = 0.05 + 0.065 * len(self.analyses)
        self.height = self.row_height * len(self.methods) + 0.06
        self.pitch = _ABOVE + self.height + _BELOW
        self.top = _LINE * math.ceil(len(self.analyses) / 2) if len(self.analyses) > 1 else 0
        bottom = self.top + self.pitch * math.ceil(n_panels / 2) + _LINE
        self.figure = Figure((COLUMN_WIDTH, bottom))
        self.ax = self.figure.add_axes((0, 0, 1, 1), xlim=(0, COLUMN_WIDTH), ylim=(bottom, 0))
        self.ax.set_axis_off()
        self.ax.text(COLUMN_WIDTH / 2, bottom - 0.04, label(score_title(self.study.metric), 50), ha="center")
        self.names = [label(self.study.label(method), _LONGEST_NAME) for method in self.methods]
        self.left = 0.1 + max(map(self._width_of, self.names), default=0)
        self.width = (COLUMN_WIDTH - self.left) / min(2, n_panels) - _BETWEEN
        self.rules: dict[str, list[Sequence[Point]]] = defaultdict(list)  # by colour
        self.bars: dict[str, list[Sequence[Point]]] = defaultdict(list)  # by method
        self.points: dict[tuple[str, int], list[Point]] = defaultdict(list)  # by method and number of the feature set

    def _width_of(self, name: str) -> float:
        trial = self.ax.text(0, 0, name, size=6.5)
        width = trial.get_window_extent().width / self.figure.dpi
        trial.remove()
        return width

    def add(self, place: int, dataset: str) -> None:
        left = self.left + place % 2 * (self.width + _BETWEEN)
        top = self.top + place // 2 * self.pitch + _ABOVE
        self.ax.text(left + self.width / 2, top - 0.07, label(self.study.set_label(dataset), 16), ha="center", size=7.5)
        scores, n_kinds = {}, len(self.analyses)
        for row, (method, name) in enumerate(zip(self.methods, self.names, strict=True)):
            middle = top + 0.03 + (row + 0.5) * self.row_height
            if place % 2 == 0:
                self.ax.text(left - 0.06, middle, name, ha="right", va="center_baseline", size=6.5)
            for number, analysis in enumerate(self.analyses):
                y = middle + self.row_height * min(0.3, 0.9 / n_kinds) * (number - (n_kinds - 1) / 2)
                if performance := analysis.performance(dataset, method):
                    shown = performance.interval() or [performance.score] * 3
                    scores[method, number, y] = unit(self.study.metric) * np.array(shown)
                else:
                    state = analysis.summary(dataset, method).state
                    self.ax.text(left + 0.03, y, state, va="center", size=SMALL, style="italic", family="DejaVu Sans")
        limits = self._add_scale(left, top, [value for values in scores.values() for value in values])
        for (method, number, y), values in scores.items():
            at, low, high = np.interp(values, limits, [left, left + self.width]).tolist()
            self.points[method, number].append((at, y))
            self.bars[method].append([(low, y), (high, y)])

    def _add_scale(self, left: float, top: float, values: list[float]) -> tuple[float, float]:
        """Draw a panel's frame and ticks, and return the scores at its two sides."""
        bottom, right = top + self.height, left + self.width
        self.rules["black"].append([(left, top), (left, bottom), (right, bottom)])
        finite = [value for value in values if math.isfinite(value)]
        if not finite:
            return 0, 1
        locator = MaxNLocator(2 if self.study.metric.has_units else 3, steps=[1, 2, 2.5, 5, 10], min_n_ticks=2)
        low, high = locator.nonsingular(min(finite), max(finite))
        limits = low - (high - low) / 16, high + (high - low) / 16
        ticks = [tick for tick in locator.tick_values(*limits) if limits[0] <= tick <= limits[1]]
        for tick in ticks:
            x = float(np.interp(tick, limits, [left, right]))
            self.rules["#e6e6e6"].append([(x, top), (x, bottom)])
            self.rules["black"].append([(x, bottom), (x, bottom + _TICK)])
            self.ax.text(
                x, bottom + 0.15, f"{round(tick, 12 - int(math.log10(high - low))):z.8g}", ha="center", size=6.5
            )
        return limits

    def finished(self) -> Figure:
        style = looks(self.study)
        for colour in "#e6e6e6", "black":
            self.ax.add_collection(LineCollection(self.rules[colour], colors=colour, linewidths=0.6), autolim=False)
        for method, bars in self.bars.items():
            self.ax.add_collection(LineCollection(bars, colors=style[method]["color"], linewidths=1), autolim=False)
        for (method, number), points in self.points.items():
            self.ax.plot(*np.transpose(points), ls="", fillstyle=_FILLS[number], mew=0.7, **style[method])
        if len(self.analyses) > 1:
            keys = [Line2D([], [], color=GREY, marker="o", fillstyle=fill, mew=0.7) for fill in _FILLS]
            names = [f"{name} features" for name in self.study.features]
            self.figure.legend(
                keys[: len(names)], names, loc="upper center", ncols=2, borderaxespad=0, labelspacing=0.2
            )
        return self.figure


def score_figures(findings: Findings) -> Iterator[Picture]:
    for datasets in batches(list(findings.study.datasets)[:MOST_SETS_DRAWN], SETS_IN_A_FIGURE):
        panels = _Panels(findings, len(datasets))
        for place, dataset in enumerate(datasets):
            panels.add(place, dataset)
        words = caption("errors", findings.study, _MOST_ROWS)
        yield Picture("errors", "Scores by set and method", words, panels.finished())
