"""For the simulated examples: medians, sweeps, decision boundaries, weights and ridge functions."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes

from esl11bench.harness.report.drawing import COLOURS, GREY, PAGE_WIDTH, Picture, looks, panels, plain_log_ticks
from esl11bench.harness.report.exhibits.base import Exhibit, ForEachDataset
from esl11bench.harness.report.protocol import protocol_text
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import label, number, score_title, sentences, unit
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import METRICS

_MOST_MODELS = 6
_MOST_PANELS = 12
_NO_UNITS = "least-squares"
_AXIS_NAMES = {"hidden_layer_sizes": "hidden units"}


def _bayes_error(study: StoredStudy, dataset: str) -> float | None:
    known = study.targets[dataset].truth if dataset in study.targets else {}
    return float(known["bayes_error"]) if "bayes_error" in known else None


def _is_relative(study: StoredStudy, dataset: str) -> bool:
    return study.metric.name == "mse" and bool(_bayes_error(study, dataset))


def _by_split(study: StoredStudy, dataset: str) -> dict[str, np.ndarray]:
    """Each method's scores as they are shown: squared errors are over the Bayes error, where that is known."""
    floor = _bayes_error(study, dataset)
    scale = 1 / floor if floor and _is_relative(study, dataset) else unit(study.metric)
    found = {}
    for method in study.methods:
        scores = study.split_scores(study.splits(dataset, study.features[0], method), study.metric)
        if len(scores) and not np.isnan(scores).any():
            found[method] = scale * scores
    return found


class MedianTable(Exhibit):
    def _floors(self) -> dict[str, float]:
        floors = {name: _bayes_error(self.study, name) for name in self.study.datasets}
        return {name: floor for name, floor in floors.items() if floor is not None}

    def applies(self) -> bool:
        return self.metric.name in ("mse", "error") and bool(self._floors())

    def make(self) -> Table:
        study, floors, rows = self.study, self._floors(), []
        by_set = [_by_split(study, name) for name in floors]
        for method in study.methods:
            medians = [number(float(np.median(scores[method]))) if method in scores else "" for scores in by_set]
            rows.append([study.label(method), *medians])
        rows.append(["(the Bayes error itself)", *(number(unit(self.metric) * floor) for floor in floors.values())])
        what = "Squared error over the Bayes error" if self.metric.name == "mse" else score_title(self.metric)
        header = ["Method", *map(study.set_label, floors)]
        return Table("medians", "Medians over splits", f"{what}. {protocol_text(study)}", header, rows, n_closing=1)


class SweepsFigure(ForEachDataset):
    def applies(self) -> bool:
        study = self.study
        has_sweeps = any(about.swept for about in study.manifest.methods.values())
        return has_sweeps and study.datasets[self.dataset].n_splits > 1 and bool(_by_split(study, self.dataset))

    def _groups(self, methods: list[str]) -> dict[tuple[str, str], dict[str, str]]:
        """By a panel's title and axis, the method at each tick. Methods without a sweep share the last panel."""
        groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        unswept = {}
        for method in methods:
            about = self.study.manifest.methods[method]
            if not about.swept:
                unswept[label(self.study.label(method), 20)] = method
                continue
            (axis, value), *others = about.swept.items()
            title = ", ".join([about.family, *(f"{name} {level}" for name, level in others)])
            ticks = groups[title, _AXIS_NAMES.get(axis, axis)]
            if axis == "hidden_layer_sizes" and _NO_UNITS in methods:
                ticks["0"] = _NO_UNITS
            ticks[label(value, 10)] = method
        if unswept:
            groups["", ""] = unswept
        return groups

    def _draw(self, ax: Axes, ticks: dict[str, str], scores: dict[str, np.ndarray]) -> None:
        style = looks(self.study)
        samples = [scores[method] for method in ticks.values()]
        boxes = ax.boxplot(samples, patch_artist=True, medianprops={"color": "black"}, flierprops={"markersize": 2.5})
        for box, method in zip(boxes["boxes"], ticks.values(), strict=True):
            box.set(facecolor=(style[method]["color"], 0.45), edgecolor=style[method]["color"])
        positions = range(1, len(ticks) + 1)
        if sum(map(len, ticks)) > 24:
            ax.set_xticks(positions, list(ticks), rotation=35, ha="right")
        else:
            ax.set_xticks(positions, list(ticks))
        ax.grid(axis="y")

    def make(self) -> Picture:
        scores, is_relative = _by_split(self.study, self.dataset), _is_relative(self.study, self.dataset)
        groups = list(self._groups(list(scores)).items())[:_MOST_PANELS]
        figure, axes = panels(len(groups), 3, 2.2, width=PAGE_WIDTH, sharey=True)
        for ax, ((title, axis), ticks) in zip(axes, groups, strict=True):
            self._draw(ax, ticks, scores)
            ax.set(title=label(title, 40), xlabel=label(axis))
            if is_relative:
                ax.axhline(1, color=GREY, linestyle="--")
                ax.set_yscale("log")
        if is_relative:
            plain_log_ticks(axes[0].yaxis)
        figure.supylabel("Test error over the Bayes error" if is_relative else score_title(self.metric))
        caption = sentences(
            f"Boxes span the {self.study.datasets[self.dataset].n_splits} splits or starts.",
            "Zero hidden units is least squares." if _NO_UNITS in scores else "",
        )
        return Picture(f"sweeps{self.part}", f"Sweeps on {self.set_label}", caption, figure)


class BoundariesFigure(ForEachDataset):
    def applies(self) -> bool:
        return bool(self.first_cells("grid"))

    def _draw(self, ax: Axes, chances: np.ndarray) -> None:
        known = self.study.targets[self.dataset].truth
        across, up = np.moveaxis(known["grid"], -1, 0)
        ax.contourf(across, up, chances, [-1, 0.5, 2], colors=[COLOURS[6], COLOURS[2]], alpha=0.15)
        ax.contour(across, up, chances, [0.5], colors="black", linewidths=1.1)
        ax.contour(across, up, known["grid_probability"], [0.5], colors=COLOURS[7], linestyles="dashed", linewidths=1.1)
        for code, (colour, marker) in enumerate([(COLOURS[0], "o"), (COLOURS[1], "^")]):
            x, y = known["points"][known["point_classes"] == code].T
            ax.scatter(x, y, 7, facecolors="none", edgecolors=colour, marker=marker, linewidths=0.6)

    def make(self) -> Picture:
        study, cells = self.study, list(self.first_cells("grid").items())[:_MOST_MODELS]
        height = 2.5 if len(cells) > 2 else 3.2
        figure, axes = panels(len(cells), 3, height, width=PAGE_WIDTH, sharex=True, sharey=True)
        for ax, (method, cell) in zip(axes, cells, strict=True):
            self._draw(ax, cell.extras["grid"])
            error = study.score(Identity(self.dataset, self.features, method, 0), METRICS["error"])
            ax.set_title(f"{label(study.label(method))}\ntest error {error:.3f}")
        caption = (
            "The first start's boundary is solid. The Bayes boundary is dashed; its test error is "
            f"{_bayes_error(study, self.dataset):.3f}."
        )
        return Picture(f"boundaries{self.part}", f"Decision boundaries on {self.set_label}", caption, figure)


class WeightsFigure(ForEachDataset):
    def _two_layer_nets(self) -> list[tuple[str, Cell]]:
        cells = self.first_cells("weights_1").items()
        return [(method, cell) for method, cell in cells if "weights_2" not in cell.extras][:_MOST_MODELS]

    def applies(self) -> bool:
        return bool(self._two_layer_nets())

    def make(self) -> Picture:
        nets = self._two_layer_nets()
        figure, axes = panels(2 * len(nets), 2, 1.45, width=PAGE_WIDTH)
        for (method, cell), left, right in zip(nets, axes[::2], axes[1::2], strict=True):
            hidden, output = cell.extras["weights_0"], cell.extras["weights_1"].T
            reach = max(np.abs(hidden).max(), np.abs(output).max())
            for ax, matrix, layer in (left, hidden, "hidden"), (right, output, "output"):
                mesh = ax.pcolormesh(matrix, cmap="RdBu_r", vmin=-reach, vmax=reach, edgecolors="white", linewidth=0.5)
                title = f"{label(self.study.label(method), 26)}: into {layer} units"
                ax.set(title=title, ylim=(len(matrix), 0), xlabel="hidden unit")
            units = [str(number) for number in range(1, hidden.shape[1] + 1)]
            left.set_xticks(np.arange(len(units)) + 0.5, units)
            left.set_yticks(np.arange(len(hidden)) + 0.5, ["bias", *(f"x{n}" for n in range(1, len(hidden)))])
            right.set_xticks(np.arange(len(units) + 1) + 0.5, ["bias", *units])
            right.set_yticks(np.arange(len(output)) + 0.5, [f"y{n + 1}" for n in range(len(output))])
            figure.colorbar(mesh, ax=right, aspect=8)
        caption = "The first start of each net. Note that each net has its own scale."
        return Picture(f"weights{self.part}", "Weights", caption, figure)


class RidgesFigure(ForEachDataset):
    def applies(self) -> bool:
        return bool(self.first_cells("ridges"))

    def make(self) -> Picture:
        terms = [
            (method, direction, curve)
            for method, cell in self.first_cells("ridges").items()
            for direction, curve in zip(cell.extras["directions"], cell.extras["ridges"], strict=True)
        ][:_MOST_PANELS]
        figure, axes = panels(len(terms), 2, 1.9, width=PAGE_WIDTH)
        for ax, (method, direction, curve) in zip(axes, terms, strict=True):
            ax.plot(*curve, color=COLOURS[0])
            weights = [f"{weight:.3f}" for weight in direction[:4]]
            if len(direction) > 4:
                weights.append("...")
            xlabel = f"projection on ({', '.join(weights)})"
            ax.set(title=label(self.study.label(method)), xlabel=xlabel, ylabel="contribution")
            ax.grid()
        caption = "The directions and functions recovered on the first split."
        return Picture(f"ridges{self.part}", f"Ridge functions on {self.set_label}", caption, figure)
