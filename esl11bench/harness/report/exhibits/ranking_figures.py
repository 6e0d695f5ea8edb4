"""Figures of scores, ranks and times. In those that sum up several data sets, every set weighs alike."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from esl11bench.harness.report.analysis import MOST_COMPARED, Analysis, Findings
from esl11bench.harness.report.drawing import (
    GREY,
    SMALL,
    Picture,
    fix_layout,
    looks,
    panels,
    plain_log_ticks,
)
from esl11bench.harness.report.exhibits.base import for_each_feature_set
from esl11bench.harness.report.exhibits.board import landmarks, words
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.text import fixed, label, score_title, unit
from esl11bench.harness.results.board import Standing, placings
from esl11bench.harness.stats.ranks import ALPHA, nemenyi_groups, pareto_front

_MOST_ROWS, _MOST_NAMED = 30, 16
_LONGEST_NAME = 20
_DARK = "#555555"
# Where a point's name may go: across and up, in points, from the nearest places to those that need a line to it.
_DIRECTIONS = (1, 0), (-1, 0), (0, 1), (0, -1), (0.7, 0.7), (-0.7, 0.7), (0.7, -0.7), (-0.7, -0.7)
_OFFSETS = [(distance * across, distance * up) for distance in (5, 12, 20) for across, up in _DIRECTIONS]


def _draw_rank_scale(ax: Axes, analysis: Analysis, depth: float) -> None:
    difference, n_methods = analysis.critical_difference, len(analysis.methods)
    fits = difference <= n_methods - 1
    ends = [1, min(1 + difference, n_methods)]
    ax.plot(ends, [-2, -2], color="black", marker="|" if fits else "", clip_on=False)
    ax.text(1, -2.4, f"critical difference {difference:.2f}" + ("" if fits else ", beyond the scale"), size=6.5)
    ax.set(xlim=(1, n_methods), ylim=(depth, -3), yticks=[], xticks=range(1, n_methods + 1, 1 + n_methods // 15))
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set(visible=True, position=("data", 0))
    ax.xaxis.tick_top()


@for_each_feature_set
def critical_difference_figure(analysis: Analysis) -> Iterator[Picture]:
    if not analysis.has_rank_tests or len(analysis.methods) > _MOST_ROWS:
        return
    means, style = analysis.mean_ranks, looks(analysis.study)
    groups = nemenyi_groups(means, analysis.critical_difference if analysis.friedman.p_value < ALPHA else np.inf)
    top = 1 + 0.45 * len(groups)
    figure, [ax] = panels(1, 1, 0.125 * (len(means) + top + 3), 0.1)
    # All names are on the left, where they leave the scale most of a narrow column.
    for row, (mean, method) in enumerate(zip(means, analysis.methods, strict=True)):
        y = top + row
        ax.plot([mean, mean, 1], [0, y, y], markevery=[0], clip_on=False, lw=0.7, zorder=3, **style[method])
        name = f"{label(analysis.labels[row], 24)} ({mean:.2f})"
        ax.annotate(name, (1, y), (-3, 0), textcoords="offset points", ha="right", va="center", size=6.5)
    for number, span in enumerate(groups):
        ax.plot(span, [0.7 + 0.45 * number] * 2, color="black", linewidth=2, zorder=4)
    _draw_rank_scale(ax, analysis, top + len(means) - 0.5)
    name, title = f"critical-difference-{analysis.features}", f"Critical difference{analysis.suffix}"
    yield Picture(name, title, caption("critical_difference", analysis), figure)


def _draw_times(ax: Axes, analysis: Analysis) -> list[tuple[Line2D, str]]:
    """Draw a point for each method, and return those to name, most important first. A sweep is named once."""
    study, style = analysis.study, looks(analysis.study)
    methods, seconds = list(analysis.typical_seconds), np.array(list(analysis.typical_seconds.values()))
    columns = [analysis.methods.index(method) for method in methods]
    if len(study.datasets) > 1:
        shown = analysis.normalised_scores[columns]
        front = pareto_front(seconds, -shown)
    else:
        shown = unit(study.metric) * np.array([analysis.summary(analysis.sets[0], name).score for name in methods])
        front = pareto_front(seconds, analysis.losses[0, columns])
    ax.step(seconds[front], shown[front], where="post", color=GREY, linestyle="--", linewidth=0.7)
    ax.set(xscale="log", title=analysis.suffix.lstrip(", "), xmargin=0.15, ymargin=0.12)
    ax.grid()
    named: dict[str, Line2D] = {}
    abouts = [study.manifest.methods[method] for method in methods]
    for point in sorted(range(len(methods)), key=lambda point: (not abouts[point].is_own, point not in front)):
        method, about = methods[point], abouts[point]
        gid = f"method-{study.methods.index(method)}-{analysis.features}"  # by which the page hides it
        size, edge = (6.5, "black") if about.is_own else (4.5, "none")
        [line] = ax.plot(seconds[point], shown[point], markersize=size, mec=edge, gid=gid, **style[method])
        named.setdefault(about.family if about.swept else study.label(method), line)
    return [(line, name) for name, line in named.items()]


def _name_points(ax: Axes, points: list[tuple[Line2D, str]], all_points: Sequence[Line2D]) -> None:
    """Put each name in the nearest place where it covers no point or other name, or else leave it out."""
    centres = [centre for line in all_points for centre in ax.transData.transform(line.get_xydata())]
    taken = [Bbox([centre - 3.5, centre + 3.5]) for centre in centres]
    for line, name in points[:_MOST_NAMED]:
        at, gid = np.ravel(line.get_xydata()).tolist(), line.get_gid() or f"point-{len(taken)}"
        note = ax.annotate(label(name, 24), at, (0, 0), textcoords="offset points", size=5.5, gid=f"{gid}-name")
        note.set_bbox({"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.3})
        for across, up in _OFFSETS:
            horizontal = "left" if across > 0 else "right" if across < 0 else "center"
            note.set(position=(across, up), ha=horizontal, va="bottom" if up > 0 else "top" if up < 0 else "center")
            box = note.get_window_extent()
            if ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) and not box.count_overlaps(taken):
                taken.append(box.padded(1))
                pointer = {
                    "arrowstyle": "-",
                    "color": GREY,
                    "lw": 0.4,
                    "shrinkA": 0,
                    "shrinkB": 3,
                    "gid": f"{gid}-line",
                }
                ax.annotate("", at, (across, up), textcoords="offset points", arrowprops=pointer, zorder=1)
                break
        else:
            note.remove()


def time_figure(findings: Findings) -> Iterator[Picture]:
    study, usable = findings.study, [analysis for analysis in findings.analyses if analysis.typical_seconds]
    if not usable:
        return
    height = 2.7 if len(usable) == 1 and len(study.methods) > 5 else 1.7
    figure, axes = panels(len(usable), 1, height, sharex=True, sharey=True)
    points = [_draw_times(ax, analysis) for ax, analysis in zip(axes, usable, strict=True)]
    plain_log_ticks(axes[0].xaxis)
    is_one_set = len(study.datasets) == 1
    figure.supylabel(label(score_title(study.metric)) if is_one_set else "Normalised score")
    seconds = "Processor seconds" if study.has_processor_times else "Seconds by the clock"
    axes[-1].set_xlabel(seconds if is_one_set else f"{seconds}, geometric mean over sets")
    fix_layout(figure)
    for ax, named in zip(axes, points, strict=True):
        _name_points(ax, named, ax.lines[1:])
    yield Picture("error-against-time", "Score against time", caption("error_against_time", study), figure)


def _draw_odds(ax: Axes, analysis: Analysis) -> None:
    """Draw the chance that each row's method is better than each column's, in per cent."""
    names = [label(name, _LONGEST_NAME) for name in analysis.labels[:MOST_COMPARED]]
    count, chances = len(names), np.full((len(names), len(names)), np.nan)
    for (first, second), odds in analysis.odds.items():
        chances[first, second], chances[second, first] = odds.first_better, odds.second_better
    ax.pcolormesh(np.arange(count), np.arange(count), chances, cmap="Blues", vmin=0, vmax=1)
    size = min(7, 66 / count)
    for (row, column), share in np.ndenumerate(chances):
        ink, shown = "white" if share > 0.65 else "black", fixed(100 * share, 0)
        ax.text(column, row, shown, ha="center", va="center", size=size, color=ink, in_layout=False)
    ax.set_xticks(range(count), names, rotation=45, ha="right", rotation_mode="anchor", size=SMALL)
    ax.set_yticks(range(count), names, size=SMALL)
    ax.set(ylim=(count - 0.5, -0.5), title=analysis.suffix.lstrip(", "))


def pairwise_figure(findings: Findings) -> Iterator[Picture]:
    if usable := [analysis for analysis in findings.analyses if analysis.odds]:
        figure, axes = panels(len(usable), 1, 0.5 + min(0.28 * len(usable[0].methods), 2.3))
        for ax, analysis in zip(axes, usable, strict=True):
            _draw_odds(ax, analysis)
        yield Picture("pairwise", "Pairwise probabilities", caption("pairwise", usable[0], MOST_COMPARED), figure)


def _draw_published(ax: Axes, standing: Standing, is_named: bool) -> Line2D:
    colour = _DARK if is_named else GREY
    marker = "^" if standing.is_pretrained else "o"
    face = "white" if standing.tuning == "default" else colour
    [line] = ax.plot(standing.seconds, standing.elo, marker=marker, markersize=3, mec=colour, mfc=face, mew=0.6)
    return line


def _add_key(ax: Axes) -> None:
    kinds = {
        "default": ("o", "white"),
        "tuned": ("o", GREY),
        "pretrained": ("^", "white"),
        "pretrained, tuned": ("^", GREY),
    }
    keys = [Line2D([], [], ls="", marker=marker, mec=GREY, mfc=face, mew=0.6) for marker, face in kinds.values()]
    spacing = {"columnspacing": 0.6, "handletextpad": 0.0, "borderaxespad": 0.1}
    title = "Published entries, timed on other machines"
    ax.figure.legend(keys, kinds, loc="outside upper center", ncols=4, title=title, fontsize=SMALL, **spacing)


def elo_time_figure(findings: Findings) -> Iterator[Picture]:
    study, found = findings.study, placings(findings.study)
    timed = [standing for standing in found.whole.standings if math.isfinite(standing.seconds)]
    if not timed:
        return
    figure, [ax] = panels(1, 1, 3.0)
    known, style = {one.entry for one in landmarks(found.whole)}, looks(study)
    ours, theirs = [], []
    for one in timed:
        if one.method is None:
            line = _draw_published(ax, one, one.entry in known)
            if one.entry in known:
                theirs.append((line, one.entry.replace("tuned + ensemble", "tuned, ens.")))
            continue
        gid = f"method-{study.methods.index(one.method)}-all"  # by which the page hides it
        if one.low < one.high:
            along = np.linspace(one.low, one.high, 9)  # no name is put over any of these points
            ax.plot([one.seconds] * len(along), along, color=style[one.method]["color"], lw=0.8, gid=f"{gid}-interval")
        [line] = ax.plot(
            one.seconds, one.elo, markersize=5.5, mec="black", mew=0.6, zorder=3, gid=gid, **style[one.method]
        )
        ours.append((line, one.entry))
    ax.set(xscale="log", xmargin=0.1, ylabel="Elo", xlabel="Seconds, geometric mean over sets")
    ax.grid()
    plain_log_ticks(ax.xaxis)
    _add_key(ax)
    fix_layout(figure)
    _name_points(ax, ours + theirs, ax.lines)
    yield Picture("elo-against-time", "Elo against time", words("against_time", found), figure)
