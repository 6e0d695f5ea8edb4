"""Figures of scores, ranks and times. In those that sum up several data sets, every set weighs alike."""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from esl11bench.harness.report.analysis import MOST_COMPARED, Analysis, Findings
from esl11bench.harness.report.drawing import (
    GREY,
    SMALL,
    Picture,
    add_legend,
    fix_layout,
    looks,
    panels,
    plain_log_ticks,
)
from esl11bench.harness.report.exhibits.base import MOST_SETS_DRAWN, SETS_IN_A_FIGURE, for_each_feature_set
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.text import batches, fixed, label, score_title, unit
from esl11bench.harness.stats.ranks import ALPHA, nemenyi_groups, pareto_front

_MOST_ROWS, _MOST_NAMED = 30, 16
_LONGEST_NAME = 20
# Where a point's name may go: across and up, in points, from the nearest places to those that need a line to it.
_DIRECTIONS = (1, 0), (-1, 0), (0, 1), (0, -1), (0.7, 0.7), (-0.7, 0.7), (0.7, -0.7), (-0.7, -0.7)
_OFFSETS = [(distance * across, distance * up) for distance in (5, 12, 20) for across, up in _DIRECTIONS]
_FILLS: Final = "full", "none", "left", "bottom"  # of the markers of each feature set


def _draw_scores(ax: Axes, analyses: list[Analysis], dataset: str, methods: list[str]) -> None:
    study, style = analyses[0].study, looks(analyses[0].study)
    for number, analysis in enumerate(analyses):
        for row, method in enumerate(methods):
            y = row + min(0.3, 0.9 / len(analyses)) * (number - (len(analyses) - 1) / 2)
            performance = analysis.performance(dataset, method)
            if performance is None:
                state = analysis.summary(dataset, method).state
                ax.text(0.03, y, state, transform=ax.get_yaxis_transform(), va="center", size=SMALL, style="italic")
                continue
            across = unit(study.metric) * np.array(performance.interval() or [performance.score])
            ax.plot(across, [y] * len(across), markevery=[0], fillstyle=_FILLS[number], mew=0.7, **style[method])
    ax.set(title=label(study.set_label(dataset), 16), ylim=(len(methods) - 0.4, -0.6), yticks=[])
    ax.locator_params("x", nbins=2 if study.metric.has_units else 3, min_n_ticks=2)
    ax.grid(axis="x")


def score_figures(findings: Findings) -> Iterator[Picture]:
    study, analyses = findings.study, findings.analyses
    methods = analyses[0].all_methods[:_MOST_ROWS]
    for datasets in batches(list(study.datasets)[:MOST_SETS_DRAWN], SETS_IN_A_FIGURE):
        figure, axes = panels(len(datasets), 2, 0.5 + len(methods) * (0.045 + 0.065 * len(analyses)), 0.2)
        for ax, dataset in zip(axes, datasets, strict=True):
            _draw_scores(ax, analyses, dataset, methods)
        for ax in axes[::2]:
            ax.set_yticks(range(len(methods)), [label(study.label(method), _LONGEST_NAME) for method in methods])
        figure.supxlabel(label(score_title(study.metric), 50))
        if len(analyses) > 1:
            lines = [Line2D([], [], color=GREY, marker="o", fillstyle=fill, mew=0.7) for fill in _FILLS]
            add_legend(figure, {f"{name} features": line for name, line in zip(study.features, lines, strict=False)})
        yield Picture("errors", "Scores by set and method", caption("errors", study, _MOST_ROWS), figure)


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


def name_points(ax: Axes, points: list[tuple[Line2D, str]], all_points: Sequence[Line2D]) -> None:
    """Put each name in the nearest place where it covers no point or other name, or else leave it out."""
    centres = [ax.transData.transform(line.get_xydata())[0] for line in all_points]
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
        name_points(ax, named, ax.lines[1:])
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
