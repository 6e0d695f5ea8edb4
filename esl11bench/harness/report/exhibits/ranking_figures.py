"""Figures of scores, ranks and times. In those that sum up several data sets, every set weighs alike."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from esl11bench.harness.report.analysis import MOST_COMPARED, Analysis, Findings
from esl11bench.harness.report.canvas.files import text_width
from esl11bench.harness.report.canvas.panels import (
    TICK,
    TO_LABEL,
    Name,
    Panel,
    Scales,
    add_legend,
    add_panels,
    name_points,
)
from esl11bench.harness.report.canvas.scales import linear_scale, log_scale
from esl11bench.harness.report.canvas.shapes import BLACK, WHITE, Box, Canvas, Line, Marker, Point, Polygon, Text
from esl11bench.harness.report.drawing import GREY, SMALL, Picture, column_canvas, looks
from esl11bench.harness.report.exhibits.base import for_each_feature_set
from esl11bench.harness.report.exhibits.board import landmarks, words
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.text import fixed, label, score_title, unit
from esl11bench.harness.results.board import placings
from esl11bench.harness.stats.ranks import ALPHA, nemenyi_groups, pareto_front

_MOST_ROWS, _MOST_NAMED = 30, 16
_LONGEST_NAME = 20
_DARK = "#555555"
# ColorBrewer's blues, from a chance of 0 to one of 1.
_BLUES = ["f7fbff", "deebf7", "c6dbef", "9ecae1", "6baed6", "4292c6", "2171b5", "08519c", "08306b"]
_RANK_SCALE, _ROW_HEIGHT, _BAR_HEIGHT = 32, 9.3, 4  # in points: from the top to the scale, and of each name and bar


def _draw_rank_scale(canvas: Canvas, analysis: Analysis, left: float, step: float) -> None:
    """Draw the ranks from 1, which is at `left`, and above them the critical difference."""
    difference, n_methods = analysis.critical_difference, len(analysis.methods)
    fits = difference <= n_methods - 1
    ends = left, left + step * min(difference, n_methods - 1)
    canvas.add(Line([(x, 14) for x in ends], width=1))
    if fits:
        canvas.add(*(Line([(x, 12), (x, 16)], width=1) for x in ends))
    title = f"critical difference {difference:.2f}" + ("" if fits else ", beyond the scale")
    canvas.add(Text(title, (min(left, canvas.width - text_width(title) - 2), 7), "start"))
    canvas.add(Line([(left, _RANK_SCALE), (left + step * (n_methods - 1), _RANK_SCALE)]))
    for rank in range(1, n_methods + 1, 1 + n_methods // 15):
        x = left + step * (rank - 1)
        canvas.add(Line([(x, _RANK_SCALE), (x, _RANK_SCALE - TICK)]), Text(str(rank), (x, _RANK_SCALE - TO_LABEL - 3)))


@for_each_feature_set
def critical_difference_figure(analysis: Analysis) -> Iterator[Picture]:
    if not analysis.has_rank_tests or len(analysis.methods) > _MOST_ROWS:
        return
    means, style, canvas = analysis.mean_ranks, looks(analysis.study), column_canvas()
    groups = nemenyi_groups(means, analysis.critical_difference if analysis.friedman.p_value < ALPHA else np.inf)
    # All names are on the left, where they leave the scale most of a narrow column.
    names = [f"{label(name, 24)} ({mean:.2f})" for name, mean in zip(analysis.labels, means, strict=True)]
    left = 6 + max(map(text_width, names))
    step = (canvas.width - left - 8) / (len(means) - 1)
    _draw_rank_scale(canvas, analysis, left, step)
    canvas.height = _RANK_SCALE + _BAR_HEIGHT * (len(groups) + 1)
    for name, mean, method in zip(names, means, analysis.methods, strict=True):
        x, y = left + step * (mean - 1), canvas.height + _ROW_HEIGHT / 2
        canvas.add(Line([(x, _RANK_SCALE), (x, y), (left, y)], style[method]["color"], 0.7))
        canvas.add(*Marker(**style[method]).at((x, _RANK_SCALE)), Text(name, (left - 3, y), "end"))
        canvas.height += _ROW_HEIGHT
    for number, (low, high) in enumerate(groups):
        y = _RANK_SCALE + _BAR_HEIGHT * (number + 1.6)
        canvas.add(Line([(left + step * (low - 1) - 1, y), (left + step * (high - 1) + 1, y)], width=2))
    canvas.height += 2
    name, title = f"critical-difference-{analysis.features}", f"Critical difference{analysis.suffix}"
    yield Picture(name, title, caption("critical_difference", analysis), canvas)


class _Dot(NamedTuple):
    """A method in a plot against time."""

    seconds: float
    score: float
    marker: Marker
    name: str  # empty if it is to have none
    id: str  # by which the page hides it

    @property
    def is_drawn(self) -> bool:
        return 0 < self.seconds < math.inf and math.isfinite(self.score)


def _draw_dots(panel: Panel, dots: Sequence[_Dot], to_keep_clear: Sequence[Point] = ()) -> None:
    """The dots are in order of importance, in which they get room for their names."""
    places = {dot: panel.place(dot.seconds, dot.score) for dot in dots if dot.is_drawn}
    names = [Name(label(dot.name, 24), at, dot.id) for dot, at in places.items() if dot.name]
    name_points(panel, names[:_MOST_NAMED], [*places.values(), *to_keep_clear])
    for dot, at in reversed(places.items()):
        panel.canvas.add(*dot.marker.at(at, dot.id))


def _timed_methods(analysis: Analysis) -> tuple[list[_Dot], list[_Dot]]:
    """Give each method's dot, most important first, and those of the Pareto front. A sweep is named once."""
    study, style = analysis.study, looks(analysis.study)
    methods, seconds = list(analysis.typical_seconds), np.array(list(analysis.typical_seconds.values()))
    columns = [analysis.methods.index(method) for method in methods]
    if len(study.datasets) > 1:
        shown = analysis.normalised_scores[columns]
        front = pareto_front(seconds, -shown)
    else:
        shown = unit(study.metric) * np.array([analysis.summary(analysis.sets[0], name).score for name in methods])
        front = pareto_front(seconds, analysis.losses[0, columns])
    dots: dict[int, _Dot] = {}
    abouts = [study.manifest.methods[method] for method in methods]
    for point in sorted(range(len(methods)), key=lambda point: (not abouts[point].is_own, point not in front)):
        method, about = methods[point], abouts[point]
        marker = Marker(**style[method], size=6, edge=BLACK) if about.is_own else Marker(**style[method], size=3.8)
        name = about.family if about.swept else study.label(method)
        is_named = any(dot.name == name for dot in dots.values())
        id = f"method-{study.methods.index(method)}-{analysis.features}"
        dots[point] = _Dot(seconds[point], shown[point], marker, "" if is_named else name, id)
    return list(dots.values()), [dots[point] for point in front]


def _draw_front(panel: Panel, front: Sequence[_Dot]) -> None:
    places = [panel.place(dot.seconds, dot.score) for dot in front if dot.is_drawn]
    stairs = places[:1]
    for x, y in places[1:]:
        stairs += [(x, stairs[-1][1]), (x, y)]
    if len(stairs) > 1:
        panel.canvas.add(Line(stairs, GREY, 0.7, is_dashed=True))


def time_figure(findings: Findings) -> Iterator[Picture]:
    study, usable = findings.study, [analysis for analysis in findings.analyses if analysis.typical_seconds]
    if not usable:
        return
    timed = list(map(_timed_methods, usable))
    drawn = [dot for dots, _ in timed for dot in dots if dot.is_drawn]
    x, y = log_scale([dot.seconds for dot in drawn], 0.15), linear_scale([dot.score for dot in drawn], 0.12, 7)
    all_scales = [Scales(x, y, analysis.suffix.lstrip(", ")) for analysis in usable]
    seconds = "Processor seconds" if study.has_processor_times else "Seconds by the clock"
    if len(study.datasets) == 1:
        labels = seconds, label(score_title(study.metric))
    else:
        labels = f"{seconds}, geometric mean over sets", "Normalised score"
    canvas, height = column_canvas(), 202 if len(usable) == 1 and len(study.methods) > 5 else 130
    for panel, (dots, front) in zip(add_panels(canvas, all_scales, 1, height, *labels), timed, strict=True):
        panel.draw_axes(has_grid=True)
        _draw_front(panel, front)
        _draw_dots(panel, dots)
    yield Picture("error-against-time", "Score against time", caption("error_against_time", study), canvas)


def _blue(chance: float) -> str:
    channels = zip(*map(bytes.fromhex, _BLUES), strict=True)
    stops = np.linspace(0, 1, len(_BLUES))
    return "#" + bytes(round(np.interp(chance, stops, channel)) for channel in channels).hex()


def _draw_odds(canvas: Canvas, analysis: Analysis) -> None:
    """Draw the chance that each row's method is better than each column's, in per cent."""
    names = [label(name, _LONGEST_NAME) for name in analysis.labels[:MOST_COMPARED]]
    longest = max(text_width(name, SMALL) for name in names)
    left = longest + TO_LABEL + 3
    width = (canvas.width - 3 - left) / len(names)
    height = min(18, 165 / len(names))
    if analysis.suffix:
        canvas.add_row(analysis.suffix.lstrip(", "), 7.5, (left + canvas.width) / 2)
    top, bottom = canvas.height + 1, canvas.height + 1 + height * len(names)
    xs = [left + (number + 0.5) * width for number in range(len(names))]
    ys = [top + (number + 0.5) * height for number in range(len(names))]
    for (first, second), odds in analysis.odds.items():
        for row, column, chance in (first, second, odds.first_better), (second, first, odds.second_better):
            if math.isfinite(chance):
                at, ink = (xs[column], ys[row]), WHITE if chance > 0.65 else BLACK
                canvas.add(Polygon(Box.around(at, width, height).corners, _blue(chance)))
                canvas.add(Text(fixed(100 * chance, 0), at, size=min(7, width / 2.45), colour=ink))
    canvas.add(Line([(left, top), (left, bottom), (canvas.width - 3, bottom)]))
    for name, x, y in zip(names, xs, ys, strict=True):
        canvas.add(Line([(left - TICK, y), (left, y)]), Text(name, (left - TO_LABEL, y), "end", SMALL))
        canvas.add(Line([(x, bottom), (x, bottom + TICK)]), Text(name, (x, bottom + TO_LABEL), "end", SMALL, angle=45))
    canvas.height = bottom + TO_LABEL + longest / math.sqrt(2) + SMALL


def pairwise_figure(findings: Findings) -> Iterator[Picture]:
    if usable := [analysis for analysis in findings.analyses if analysis.odds]:
        canvas = column_canvas()
        for analysis in usable:
            _draw_odds(canvas, analysis)
        yield Picture("pairwise", "Pairwise probabilities", caption("pairwise", usable[0], MOST_COMPARED), canvas)


def _published_marker(is_pretrained: bool, is_tuned: bool, colour: str = GREY) -> Marker:
    return Marker("^" if is_pretrained else "o", colour if is_tuned else WHITE, 3, edge=colour)


def _add_key(canvas: Canvas) -> None:
    canvas.add_row("Published entries, timed on other machines")
    keys = {
        "default": _published_marker(is_pretrained=False, is_tuned=False),
        "tuned": _published_marker(is_pretrained=False, is_tuned=True),
        "pretrained": _published_marker(is_pretrained=True, is_tuned=False),
        "pretrained, tuned": _published_marker(is_pretrained=True, is_tuned=True),
    }
    add_legend(canvas, keys, SMALL)


def elo_time_figure(findings: Findings) -> Iterator[Picture]:
    study, found = findings.study, placings(findings.study)
    timed = [standing for standing in found.whole.standings if math.isfinite(standing.seconds)]
    if not timed:
        return
    known, style = {one.entry for one in landmarks(found.whole)}, looks(study)
    ours, theirs = {}, []
    for number, one in enumerate(timed):
        if one.method is None:
            name = one.entry.replace("tuned + ensemble", "tuned, ens.") if one.entry in known else ""
            marker = _published_marker(one.is_pretrained, one.tuning != "default", _DARK if name else GREY)
            theirs.append(_Dot(one.seconds, one.elo, marker, name, f"point-{number}"))
        else:
            marker, id = Marker(**style[one.method], size=5.5, edge=BLACK), study.methods.index(one.method)
            ours[_Dot(one.seconds, one.elo, marker, one.entry, f"method-{id}-all")] = one.low, one.high
    ratings = [*(one.elo for one in timed), *(end for ends in ours.values() for end in ends)]
    scales = Scales(log_scale([one.seconds for one in timed], 0.1), linear_scale(ratings, 0.05, 8))
    canvas = column_canvas()
    _add_key(canvas)
    [panel] = add_panels(canvas, [scales], 1, 200, "Seconds, geometric mean over sets", "Elo")
    panel.draw_axes(has_grid=True)
    along_intervals = []
    for dot, (low, high) in ours.items():
        if low < high:
            along = [panel.place(dot.seconds, rating) for rating in np.linspace(low, high, 9)]
            canvas.add(Line([along[0], along[-1]], dot.marker.color, 0.8, id=f"{dot.id}-interval"))
            along_intervals += along
    _draw_dots(panel, [*ours, *sorted(theirs, key=lambda dot: not dot.name)], along_intervals)
    yield Picture("elo-against-time", "Elo against time", words("against_time", found), canvas)
