"""For the simulated examples: medians, sweeps, decision boundaries, weights and ridge functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.drawing import COLOURS, GREY, PAGE_WIDTH, Picture, looks, panels, plain_log_ticks
from esl11bench.harness.report.exhibits.base import dataset_name, first_cells, for_each_dataset, method_name
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import label, number, score_title, unit
from esl11bench.harness.results.records import Identity
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import METRICS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
    """Give each method's scores as they are shown: squared errors are over the Bayes error, where that is known."""
    floor = _bayes_error(study, dataset)
    scale = 1 / floor if floor and _is_relative(study, dataset) else unit(study.metric)
    found = {}
    for method in study.methods:
        scores = study.split_scores(study.splits(dataset, study.features[0], method), study.metric)
        if len(scores) and not np.isnan(scores).any():
            found[method] = scale * scores
    return found


def median_table(findings: Findings) -> Iterator[Table]:
    study, rows = findings.study, []
    floors = {name: floor for name in study.datasets if (floor := _bayes_error(study, name)) is not None}
    if not floors or study.metric.name not in ("mse", "error"):
        return
    by_set = [_by_split(study, name) for name in floors]
    for method in study.methods:
        medians = [number(float(np.median(scores[method]))) if method in scores else "" for scores in by_set]
        rows.append([method_name(study, method), *medians])
    rows.append(["(the Bayes error itself)", *(number(unit(study.metric) * floor) for floor in floors.values())])
    header = ["Method", *(dataset_name(study, name) for name in floors)]
    yield Table("medians", "Medians over splits", caption("medians", study), header, rows, n_closing=1)


def _sweep_panels(study: StoredStudy, methods: list[str]) -> dict[tuple[str, str], dict[str, str]]:
    """Give the method at each tick, by a panel's title and axis. Methods without a sweep share the last panel."""
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    unswept = {}
    for method in methods:
        about = study.manifest.methods[method]
        if not about.swept:
            unswept[label(study.label(method), 20)] = method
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


def _draw_boxes(ax: Axes, study: StoredStudy, ticks: dict[str, str], scores: dict[str, np.ndarray]) -> None:
    style = looks(study)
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


@for_each_dataset
def sweeps_figure(study: StoredStudy, dataset: str) -> Iterator[Picture]:
    n_splits, is_relative = study.datasets[dataset].n_splits, _is_relative(study, dataset)
    has_sweeps = any(about.swept for about in study.manifest.methods.values())
    if not (has_sweeps and n_splits > 1 and (scores := _by_split(study, dataset))):
        return
    groups = list(_sweep_panels(study, list(scores)).items())[:_MOST_PANELS]
    figure, axes = panels(len(groups), 3, 2.2, width=PAGE_WIDTH, sharey=True)
    for ax, ((title, axis), ticks) in zip(axes, groups, strict=True):
        _draw_boxes(ax, study, ticks, scores)
        ax.set(title=label(title, 40), xlabel=label(axis))
        if is_relative:
            ax.axhline(1, color=GREY, linestyle="--")
            ax.set_yscale("log")
    if is_relative:
        plain_log_ticks(axes[0].yaxis)
    figure.supylabel("Test error over the Bayes error" if is_relative else score_title(study.metric))
    words = caption("sweeps", n_splits, _NO_UNITS in scores)
    yield Picture("sweeps", f"Sweeps on {study.set_label(dataset)}", words, figure)


def _draw_boundary(ax: Axes, known: dict[str, np.ndarray], chances: np.ndarray) -> None:
    across, up = np.moveaxis(known["grid"], -1, 0)
    ax.contourf(across, up, chances, [-1, 0.5, 2], colors=[COLOURS[6], COLOURS[2]], alpha=0.15)
    ax.contour(across, up, chances, [0.5], colors="black", linewidths=1.1)
    ax.contour(across, up, known["grid_probability"], [0.5], colors=COLOURS[7], linestyles="dashed", linewidths=1.1)
    for code, (colour, marker) in enumerate([(COLOURS[0], "o"), (COLOURS[1], "^")]):
        x, y = known["points"][known["point_classes"] == code].T
        ax.scatter(x, y, 7, facecolors="none", edgecolors=colour, marker=marker, linewidths=0.6)


@for_each_dataset
def boundaries_figure(study: StoredStudy, dataset: str) -> Iterator[Picture]:
    if not (cells := list(first_cells(study, dataset, "grid").items())[:_MOST_MODELS]):
        return
    figure, axes = panels(len(cells), 3, 2.5 if len(cells) > 2 else 3.2, width=PAGE_WIDTH, sharex=True, sharey=True)
    for ax, (method, cell) in zip(axes, cells, strict=True):
        _draw_boundary(ax, study.targets[dataset].truth, cell.extras["grid"])
        error = study.score(Identity(dataset, study.features[0], method, 0), METRICS["error"])
        ax.set_title(f"{label(study.label(method))}\ntest error {error:.3f}")
    words = caption("boundaries", _bayes_error(study, dataset))
    yield Picture("boundaries", f"Decision boundaries on {study.set_label(dataset)}", words, figure)


@for_each_dataset
def weights_figure(study: StoredStudy, dataset: str) -> Iterator[Picture]:
    """Draw the weights of the nets that have one hidden layer."""
    cells = first_cells(study, dataset, "weights_1").items()
    if not (nets := [(method, cell) for method, cell in cells if "weights_2" not in cell.extras][:_MOST_MODELS]):
        return
    figure, axes = panels(2 * len(nets), 2, 1.45, width=PAGE_WIDTH)
    for (method, cell), left, right in zip(nets, axes[::2], axes[1::2], strict=True):
        hidden, output = cell.extras["weights_0"], cell.extras["weights_1"].T
        reach = max(np.abs(hidden).max(), np.abs(output).max())
        for ax, matrix, layer in (left, hidden, "hidden"), (right, output, "output"):
            mesh = ax.pcolormesh(matrix, cmap="RdBu_r", vmin=-reach, vmax=reach, edgecolors="white", linewidth=0.5)
            title = f"{label(study.label(method), 26)}: into {layer} units"
            ax.set(title=title, ylim=(len(matrix), 0), xlabel="hidden unit")
        units = [str(number) for number in range(1, hidden.shape[1] + 1)]
        left.set_xticks(np.arange(len(units)) + 0.5, units)
        left.set_yticks(np.arange(len(hidden)) + 0.5, ["bias", *(f"x{n}" for n in range(1, len(hidden)))])
        right.set_xticks(np.arange(len(units) + 1) + 0.5, ["bias", *units])
        right.set_yticks(np.arange(len(output)) + 0.5, [f"y{n + 1}" for n in range(len(output))])
        figure.colorbar(mesh, ax=right, aspect=8)
    yield Picture("weights", "Weights", caption("weights"), figure)


@for_each_dataset
def ridges_figure(study: StoredStudy, dataset: str) -> Iterator[Picture]:
    terms = [
        (method, direction, curve)
        for method, cell in first_cells(study, dataset, "ridges").items()
        for direction, curve in zip(cell.extras["directions"], cell.extras["ridges"], strict=True)
    ][:_MOST_PANELS]
    if not terms:
        return
    figure, axes = panels(len(terms), 2, 1.9, width=PAGE_WIDTH)
    for ax, (method, direction, curve) in zip(axes, terms, strict=True):
        ax.plot(*curve, color=COLOURS[0])
        weights = [f"{weight:.3f}" for weight in direction[:4]]
        if len(direction) > 4:
            weights.append("...")
        xlabel = f"projection on ({', '.join(weights)})"
        ax.set(title=label(study.label(method)), xlabel=xlabel, ylabel="contribution")
        ax.grid()
    yield Picture("ridges", f"Ridge functions on {study.set_label(dataset)}", caption("ridges"), figure)
