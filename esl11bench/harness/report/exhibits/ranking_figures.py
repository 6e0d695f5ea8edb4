"""Figures of scores, ranks and times. In those that sum up several data sets, every set weighs alike."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from esl11bench.harness.report.analysis import MOST_COMPARED, Analysis
from esl11bench.harness.report.drawing import GREY, SMALL, Picture, add_legend, looks, panels, plain_log_ticks
from esl11bench.harness.report.exhibits.base import Exhibit, ForEachFeatureSet, ForEachFewDatasets
from esl11bench.harness.report.exhibits.pairs import WIN_RATES
from esl11bench.harness.report.protocol import time_text
from esl11bench.harness.report.text import direction, label, score_title, sentences, unit
from esl11bench.harness.stats.ranks import ALPHA, nemenyi_groups, pareto_front

_MOST_ROWS = 30
_LONGEST_NAME = 20


def _fill(line: Line2D, feature_set: int) -> Line2D:
    """Markers are solid for the first feature set, hollow for the second and half filled for the others."""
    line.set(markersize=4, markeredgewidth=0.7)
    if feature_set == 1:
        line.set(markerfacecolor="white")
    elif feature_set == 2:
        line.set(fillstyle="left", markerfacecoloralt="white")
    elif feature_set == 3:
        line.set(fillstyle="bottom", markerfacecoloralt="white")
    return line


class ScoresFigure(ForEachFewDatasets):
    def applies(self) -> bool:
        return True

    def _draw(self, ax: Axes, dataset: str, methods: list[str]) -> None:
        style = looks(self.study)
        for number, analysis in enumerate(self.analyses):
            for row, method in enumerate(methods):
                y = row + min(0.3, 0.9 / len(self.analyses)) * (number - (len(self.analyses) - 1) / 2)
                performance = analysis.performance(dataset, method)
                if performance is None:
                    state = analysis.summary(dataset, method).state
                    ax.text(0.03, y, state, transform=ax.get_yaxis_transform(), va="center", size=SMALL, style="italic")
                    continue
                across = unit(self.metric) * np.array(performance.interval() or [performance.score])
                [line] = ax.plot(across, np.full(len(across), y), markevery=[0], **style[method])
                _fill(line, number)
        ax.set_title(label(self.study.set_label(dataset), _LONGEST_NAME))
        ax.locator_params("x", nbins=2 if self.metric.has_units else 3, min_n_ticks=2)
        ax.grid(axis="x")

    def make(self) -> Picture:
        study = self.study
        methods = (self.analysis.methods + self.analysis.unranked)[:_MOST_ROWS]
        height = 0.5 + len(methods) * (0.045 + 0.065 * len(self.analyses))
        figure, axes = panels(len(self.datasets), 2, height, 0.2)
        for ax, dataset in zip(axes, self.datasets, strict=True):
            self._draw(ax, dataset, methods)
            ax.set(ylim=(len(methods) - 0.4, -0.6), yticks=[])
        for ax in axes[::2]:
            ax.set_yticks(range(len(methods)), [label(study.label(method), _LONGEST_NAME) for method in methods])
        figure.supxlabel(label(score_title(self.metric), 50))
        if len(self.analyses) > 1:
            keys = {}
            for number, features in enumerate(study.features):
                keys[f"{features} features"] = _fill(Line2D([], [], color=GREY, marker="o"), number)
            add_legend(figure, keys)
        caption = sentences(
            direction(self.metric),
            "Lines are 95% intervals. Overlap does not mean a tie: the paired tables are sharper.",
            f"Only the {_MOST_ROWS} best-ranked methods are drawn." if len(study.methods) > _MOST_ROWS else "",
        )
        return Picture(f"errors{self.part}", "Scores by set and method", caption, figure)


class CriticalDifferenceFigure(ForEachFeatureSet):
    def applies(self) -> bool:
        return self.analysis.has_rank_tests and len(self.analysis.methods) <= _MOST_ROWS

    def _draw_scale(self, ax: Axes, depth: float) -> None:
        difference, n_methods = self.analysis.critical_difference, len(self.analysis.methods)
        fits = difference <= n_methods - 1
        ends = [1, min(1 + difference, n_methods)]
        ax.plot(ends, [-2, -2], color="black", marker="|" if fits else "", clip_on=False)
        ax.text(1, -2.4, f"critical difference {difference:.2f}" + ("" if fits else ", beyond the scale"), size=6.5)
        ax.set(xlim=(1, n_methods), ylim=(depth, -3), yticks=[], xticks=range(1, n_methods + 1, 1 + n_methods // 15))
        ax.spines[["left", "bottom"]].set_visible(False)
        ax.spines["top"].set(visible=True, position=("data", 0))
        ax.xaxis.tick_top()

    def make(self) -> Picture:
        analysis, style = self.analysis, looks(self.study)
        means, is_significant = analysis.ranks.mean(0), analysis.friedman.p_value < ALPHA
        groups = nemenyi_groups(means, analysis.critical_difference if is_significant else np.inf)
        top = 1 + 0.45 * len(groups)
        figure, [ax] = panels(1, 1, 0.125 * (len(means) + top + 3), 0.1)
        # All names are on the left, where they leave the scale most of a narrow column.
        for row, (mean, method) in enumerate(zip(means, analysis.methods, strict=True)):
            y = top + row
            ax.plot([mean, mean, 1], [0, y, y], markevery=[0], clip_on=False, lw=0.7, zorder=3, **style[method])
            name = f"{label(self.study.label(method), 24)} ({mean:.2f})"
            ax.annotate(name, (1, y), (-3, 0), textcoords="offset points", ha="right", va="center", size=6.5)
        for number, span in enumerate(groups):
            ax.plot(span, [0.7 + 0.45 * number] * 2, color="black", linewidth=2, zorder=4)
        self._draw_scale(ax, top + len(means) - 0.5)
        caption = sentences(
            "Mean ranks, best on the left.",
            "A thick bar joins methods that Friedman's and Nemenyi's tests do not separate.",
            "" if is_significant else "Here Friedman's test is not significant, so one bar joins them all.",
        )
        name, title = f"critical-difference-{analysis.features}", f"Critical difference{analysis.suffix}"
        return Picture(name, title, caption, figure)


class EloFigure(ForEachFeatureSet):
    def applies(self) -> bool:
        return self.analysis.has_ratings

    def make(self) -> Picture:
        analysis, style = self.analysis, looks(self.study)
        ratings = np.transpose(analysis.ratings)
        order = np.argsort(-ratings[:, 0].round(6), kind="stable")
        figure, [ax] = panels(1, 1, 0.14 * len(order), 0.5)
        for row, column in enumerate(order):
            ax.plot(ratings[column], [row] * 3, markevery=[0], **style[analysis.methods[column]])
        ax.set_yticks(range(len(order)), [label(analysis.labels[column], 24) for column in order])
        ax.set(xlabel="Elo rating", ylim=(len(order) - 0.4, -0.6))
        ax.locator_params("x", nbins=5)
        ax.grid(axis="x")
        caption = (
            f"Fitted to wins on single splits. Lines are 95% intervals from resampling the {len(analysis.sets)} sets, "
            "and are too narrow if the sets are few. Ratings depend on which other methods are in the study."
        )
        return Picture(f"elo-{analysis.features}", f"Elo{analysis.suffix}", caption, figure)


def typical_seconds(analysis: Analysis) -> dict[str, float]:
    """Each method's geometric mean, over the sets on which all have a time. A method that mostly failed has none."""
    seconds = [[analysis.summary(name, method).seconds for method in analysis.methods] for name in analysis.sets]
    times = np.reshape(seconds, analysis.losses.shape)
    known = np.isfinite(times) & np.isfinite(analysis.losses)
    drawn = 2 * known.sum(0) > len(analysis.sets)
    if not known[:, drawn].all(1).any():
        drawn = known.all(0)
    if not drawn.any() or not analysis.sets:
        return {}
    shared = times[known[:, drawn].all(1)][:, drawn]
    methods = [method for method, is_drawn in zip(analysis.methods, drawn, strict=True) if is_drawn]
    return dict(zip(methods, np.exp(np.log(shared.clip(1e-6)).mean(0)).tolist(), strict=True))


class TimeFigure(Exhibit):
    def applies(self) -> bool:
        return any(map(typical_seconds, self.analyses))

    def _draw(self, ax: Axes, analysis: Analysis) -> dict[str, Line2D]:
        study, times, keys = self.study, typical_seconds(analysis), {}
        methods, seconds = list(times), np.array(list(times.values()))
        columns = [analysis.methods.index(method) for method in methods]
        if len(study.datasets) > 1:
            shown = analysis.normalised_scores[columns]
            front = pareto_front(seconds, -shown)
        else:
            shown = unit(self.metric) * np.array([analysis.summary(analysis.sets[0], name).score for name in methods])
            front = pareto_front(seconds, analysis.losses[0, columns])
        ax.step(seconds[front], shown[front], where="post", color=GREY, linestyle="--")
        families = defaultdict(list)
        for point, method in enumerate(methods):
            families[study.manifest.methods[method].family].append(point)
        for family, members in list(families.items())[:_MOST_ROWS]:
            points, method = sorted(members, key=seconds.__getitem__), methods[members[0]]
            swept = study.manifest.methods[method].swept
            line = "-" if len(swept) == 1 else ""
            [key] = ax.plot(seconds[points], shown[points], linestyle=line, markersize=4.5, **looks(study)[method])
            keys[family if swept else study.label(method)] = key
        ax.set(xscale="log", title=analysis.suffix.lstrip(", "))
        ax.grid()
        return keys

    def make(self) -> Picture:
        study, usable = self.study, [analysis for analysis in self.analyses if typical_seconds(analysis)]
        figure, axes = panels(len(usable), 1, 2.0 if len(usable) == 1 else 1.5, sharex=True, sharey=True)
        keys: dict[str, Line2D] = {}
        for ax, analysis in zip(axes, usable, strict=True):
            keys |= self._draw(ax, analysis)
        plain_log_ticks(axes[0].xaxis)
        add_legend(figure, keys)
        scale = direction(self.metric)
        if len(study.datasets) > 1:
            figure.supylabel("Normalised score")
            axes[-1].set_xlabel("Seconds, geometric mean over sets")
            scale = (
                "On each set the best method scores 1, and the worst or a failure 0; the means are drawn. Times are "
                "over the sets on which all the methods drawn finished."
            )
        else:
            figure.supylabel(label(score_title(self.metric)))
            axes[-1].set_xlabel("Mean seconds")
        caption = f"{scale} The dashed line is the Pareto front. {time_text(study)}"
        return Picture("error-against-time", "Score against time", caption, figure)


def _draw_matrix(ax: Axes, shares: np.ndarray, names: list[str], colours: str) -> None:
    """In per cent, with the diagonal blank."""
    count, names = len(names), [label(name, _LONGEST_NAME) for name in names]
    shown = np.where(np.eye(count, dtype=bool), np.nan, shares[:count, :count])
    mesh = ax.pcolormesh(np.arange(count), np.arange(count), shown, cmap=colours, vmin=0, vmax=1)
    size = min(7, 66 / count)
    for (row, column), share in np.ndenumerate(shown):
        if row != column:
            ink = "white" if sum(mesh.get_cmap()(share)[:3]) < 1.4 else "black"
            ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", size=size, color=ink, in_layout=False)
    ax.set_xticks(range(count), names, rotation=45, ha="right", rotation_mode="anchor", size=SMALL)
    ax.set_yticks(range(count), names, size=SMALL)
    ax.set_ylim(count - 0.5, -0.5)


def _matrix_height(count: int) -> float:
    return 0.5 + min(0.28 * count, 2.3)


class WinRateFigure(ForEachFeatureSet):
    def applies(self) -> bool:
        return self.analysis.has_rank_tests and len(self.analysis.methods) > 2

    def make(self) -> Picture:
        analysis, names = self.analysis, self.analysis.labels[:MOST_COMPARED]
        figure, [ax] = panels(1, 1, _matrix_height(len(names)))
        _draw_matrix(ax, analysis.win_shares.mean(0), names, "RdBu")
        return Picture(f"win-rates-{analysis.features}", f"Pairwise win rates{analysis.suffix}", WIN_RATES, figure)


class PairwiseOddsFigure(Exhibit):
    def applies(self) -> bool:
        return any(analysis.odds for analysis in self.analyses)

    def make(self) -> Picture:
        usable = [analysis for analysis in self.analyses if analysis.odds]
        figure, axes = panels(len(usable), 1, _matrix_height(len(usable[0].methods)))
        for ax, analysis in zip(axes, usable, strict=True):
            names = analysis.labels[:MOST_COMPARED]
            chances = np.zeros((len(names), len(names)))
            for (first, second), odds in analysis.odds.items():
                chances[first, second] = odds.first_better
                chances[second, first] = odds.second_better
            _draw_matrix(ax, chances, names, "Blues")
            ax.set_title(analysis.suffix.lstrip(", "))
        caption = (
            "The chance, in per cent, that the row's method is practically better than the column's, by the Bayesian "
            f"signed-rank test, with gaps within {usable[0].rope_text} as equivalent. On few sets these chances are "
            "overconfident."
        )
        return Picture("pairwise", "Pairwise probabilities", caption, figure)
