"""Elo against time, for a study's methods and the published entries."""

import math
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.drawing import GREY, SMALL, Picture, fix_layout, looks, panels, plain_log_ticks
from esl11bench.harness.report.exhibits.board import landmarks, words
from esl11bench.harness.report.exhibits.ranking_figures import name_points
from esl11bench.harness.results.board import Standing, placings

_DARK = "#555555"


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
        ax.vlines(one.seconds, one.low, one.high, style[one.method]["color"], linewidth=0.8, gid=f"{gid}-interval")
        [line] = ax.plot(
            one.seconds, one.elo, markersize=5.5, mec="black", mew=0.6, zorder=3, gid=gid, **style[one.method]
        )
        ours.append((line, one.entry))
    ax.set(xscale="log", xmargin=0.1, ylabel="Elo", xlabel="Seconds, geometric mean over sets")
    ax.grid()
    plain_log_ticks(ax.xaxis)
    _add_key(ax)
    fix_layout(figure)
    name_points(ax, ours + theirs, ax.lines)
    yield Picture("elo-against-time", "Elo against time", words("against_time", found), figure)
