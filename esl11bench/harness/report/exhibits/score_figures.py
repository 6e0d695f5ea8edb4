"""Each method's score and interval, in a small panel for each data set."""

from collections.abc import Iterator, Sequence

from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.canvas.files import text_width
from esl11bench.harness.report.canvas.panels import TICKS_ROOM, TITLE_ROOM, TO_LABEL, Panel, Scales, add_legend
from esl11bench.harness.report.canvas.scales import Scale, linear_scale
from esl11bench.harness.report.canvas.shapes import Box, Canvas, Filling, Line, Marker, Text
from esl11bench.harness.report.drawing import GREY, SMALL, Picture, column_canvas, looks
from esl11bench.harness.report.exhibits.base import MOST_SETS_DRAWN, SETS_IN_A_FIGURE
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.text import batches, label, score_title, unit

_MOST_ROWS, _LONGEST_NAME = 30, 20
_FILLINGS: tuple[Filling, ...] = "full", "none", "left", "bottom"  # of the markers of each feature set
_BETWEEN, _PADDING = 14, 2  # in points: between two panels, and inside one above and below its rows


def _row_height(findings: Findings) -> float:
    return 3.6 + 4.7 * len(findings.analyses)


def _draw_set(canvas: Canvas, box: Box, findings: Findings, dataset: str, methods: Sequence[str]) -> None:
    study, n_kinds, row_height = findings.study, len(findings.analyses), _row_height(findings)
    scores, states = {}, []
    for row, method in enumerate(methods):
        for number, analysis in enumerate(findings.analyses):
            shift = min(0.3, 0.9 / n_kinds) * (number - (n_kinds - 1) / 2)
            y = box.top + _PADDING + (row + 0.5 + shift) * row_height
            if performance := analysis.performance(dataset, method):
                shown = performance.interval() or [performance.score] * 3
                scores[method, number, y] = [unit(study.metric) * value for value in shown]
            else:
                state = analysis.summary(dataset, method).state
                states.append(Text(state, (box.left + 2, y), "start", SMALL, colour="#555555"))
    values = [value for values in scores.values() for value in values]
    scale = linear_scale(values, 1 / 16, 2 if study.metric.has_units else 3)
    panel = Panel(canvas, box, Scales(scale, Scale(0, 1, {}), label(study.set_label(dataset), 16)))
    panel.draw_axes(has_grid=True)
    canvas.add(*states)
    style = looks(study)
    for (method, number, y), shown in scores.items():
        at, low, high = map(panel.across, shown)
        canvas.add(Line([(low, y), (high, y)], style[method]["color"], 1))
        canvas.add(*Marker(**style[method], filling=_FILLINGS[number]).at((at, y)))


def _draw_sets(findings: Findings, datasets: Sequence[str]) -> Canvas:
    study, canvas, row_height = findings.study, column_canvas(), _row_height(findings)
    if len(findings.analyses) > 1:
        kinds = zip(study.features, _FILLINGS, strict=False)
        add_legend(canvas, {f"{name} features": Marker("o", GREY, filling=filling) for name, filling in kinds})
    methods = findings.analyses[0].all_methods[:_MOST_ROWS]
    names = [label(study.label(method), _LONGEST_NAME) for method in methods]
    margin = TO_LABEL + 2 + max(map(text_width, names), default=0)
    pitch = (canvas.width - margin) / min(2, len(datasets))
    for first in range(0, len(datasets), 2):
        top = canvas.height + TITLE_ROOM
        bottom = top + row_height * len(methods) + 2 * _PADDING
        for row, name in enumerate(names):
            canvas.add(Text(name, (margin - TO_LABEL, top + _PADDING + (row + 0.5) * row_height), "end"))
        for column, dataset in enumerate(datasets[first : first + 2]):
            left = margin + column * pitch
            _draw_set(canvas, Box(left, top, left + pitch - _BETWEEN, bottom), findings, dataset, methods)
        canvas.height = bottom + TICKS_ROOM + 2
    canvas.add_row(label(score_title(study.metric), 50))
    return canvas


def score_figures(findings: Findings) -> Iterator[Picture]:
    for datasets in batches(list(findings.study.datasets)[:MOST_SETS_DRAWN], SETS_IN_A_FIGURE):
        words = caption("errors", findings.study, _MOST_ROWS)
        yield Picture("errors", "Scores by set and method", words, _draw_sets(findings, datasets))
