"""Figures of nets on images: accuracy by epoch, architectures, filters and mistakes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from esl11bench.harness.report.drawing import COLOURS, PAGE_WIDTH, SMALL, Picture, add_legend, looks, panels
from esl11bench.harness.report.exhibits.base import first_cells, for_each_dataset
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.text import label
from esl11bench.harness.results.records import Identity, NetworkSummary
from esl11bench.harness.results.study import StoredStudy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LAYER_NAMES = {
    "Dense": "dense",
    "LocallyConnected": "local",
    "SharedWeight": "shared",
    "MaxPool": "max",
    "AveragePool": "mean",
}
_MOST_NETS = 30
_FILTERS_ACROSS = 16
_MISTAKES_ACROSS = 20


@for_each_dataset
def epochs_figure(study: StoredStudy, dataset: str) -> Iterator[Picture]:
    curves = {}
    for method in first_cells(study, dataset, "epoch_accuracy"):
        cells = [study.cells[cell] for cell in study.splits(dataset, study.features[0], method)]
        runs = [cell.extras["epoch_accuracy"] for cell in cells if "epoch_accuracy" in cell.extras]
        if runs and len(runs) == len(cells):
            longest = max(map(len, runs))
            curves[method] = 100 * np.mean([np.pad(run, (0, longest - len(run)), "edge") for run in runs], axis=0)
    if not curves:
        return
    figure, [ax] = panels(1, 1, 2.2)
    style, keys = looks(study), {}
    for method, curve in curves.items():
        [keys[study.label(method)]] = ax.plot(1 + np.arange(len(curve)), curve, markevery=0.1, **style[method])
    ax.set(xlabel="Epoch", ylabel="Test accuracy, %", title=label(study.set_label(dataset)))
    ax.grid()
    add_legend(figure, keys)
    yield Picture("epochs", "Test accuracy by epoch", caption("epochs"), figure)


class _Outline(NamedTuple):
    x: float
    wide: float
    tall: float


def _draw_layer(ax: Axes, x: float, shape: list[int], reach: int, name: str) -> _Outline:
    from matplotlib.patches import Rectangle

    maps, height, width = shape
    if height == width == 1:
        outline = _Outline(x, 0.12, 0.3 + 0.7 * min(1, math.log(maps + 1) / math.log(800)))
        n_sheets, size = 1, str(maps)
    else:
        side = 0.2 + 0.7 * height / reach
        outline = _Outline(x, side, side)
        n_sheets, size = min(maps, 4), f"{height} x {width}" if maps == 1 else f"{maps} x {height} x {width}"
    for sheet in reversed(range(n_sheets)):
        corner = x - outline.wide / 2 + 0.06 * sheet, -outline.tall / 2 + 0.06 * sheet
        ax.add_patch(Rectangle(corner, outline.wide, outline.tall, fc="#dcebf5", ec=COLOURS[0], lw=0.7, zorder=2))
    ax.text(x, -0.62, f"{size}\n{name}", ha="center", va="top", size=SMALL)
    return outline


def _draw_patch(ax: Axes, below: _Outline, above: _Outline, share: float) -> None:
    """Mark the part of the layer below that feeds one unit."""
    from matplotlib.patches import Polygon, Rectangle

    side = below.tall * min(1, share)
    ax.add_patch(Rectangle((below.x - side / 2, -side / 2), side, side, fill=False, ec=COLOURS[1], zorder=3))
    corners = [(below.x + side / 2, -side / 2), (below.x + side / 2, side / 2), (above.x, 0)]
    ax.add_patch(Polygon(corners, color=COLOURS[1], alpha=0.2, linewidth=0, zorder=3))


def _draw_full_connection(ax: Axes, below: _Outline, above: _Outline) -> None:
    from matplotlib.patches import Polygon

    left, right = below.x + below.wide / 2, above.x - above.wide / 2
    corners = [(left, -below.tall / 2), (left, below.tall / 2), (right, above.tall / 2), (right, -above.tall / 2)]
    ax.add_patch(Polygon(corners, color="grey", alpha=0.2, linewidth=0, zorder=1))


def _draw_network(ax: Axes, network: NetworkSummary) -> None:
    shapes = network.shapes
    reach = max(max(shape[1:]) for shape in shapes)
    below = _draw_layer(ax, 0, shapes[0], reach, "input")
    for depth, (kind, window) in enumerate(network.layers, start=1):
        name = _LAYER_NAMES.get(kind, label(kind))
        above = _draw_layer(ax, 2 * depth, shapes[depth], reach, f"{name} {window} x {window}" if window else name)
        if window:
            _draw_patch(ax, below, above, window / shapes[depth - 1][1])
        else:
            _draw_full_connection(ax, below, above)
        below = above


@for_each_dataset
def architectures_figure(study: StoredStudy, dataset: str) -> Iterator[Picture]:
    """Draw each distinct net on images once, under the names of the methods that use it."""
    distinct: dict[str, tuple[NetworkSummary, list[str]]] = {}
    for method, cell in first_cells(study, dataset).items():
        if cell.network and cell.network.shapes[0][1] > 1:
            distinct.setdefault(repr(cell.network), (cell.network, []))[1].append(study.label(method))
    if not (nets := list(distinct.values())[:_MOST_NETS]):
        return
    figure, axes = panels(len(nets), 1, 1.15, 0.1, width=PAGE_WIDTH)
    depth = max(6, *(len(network.layers) for network, _ in nets))
    for ax, (network, methods) in zip(axes, nets, strict=True):
        _draw_network(ax, network)
        sizes = f"{network.links:,} links, {network.weights:,} weights"
        ax.set_title(f"{label(', '.join(methods), 80)}: {sizes}", loc="left")
        ax.set(xlim=(-0.8, 2 * depth + 0.8), ylim=(-1.2, 0.75), aspect="equal", anchor="W")
        ax.axis("off")
    yield Picture("architectures", "Architectures", caption("architectures"), figure)


def _tile(ax: Axes, images: np.ndarray, across: int, colours: str, reach: float | None = None) -> None:
    for position, image in enumerate(images):
        tile = ax.imshow(image, colours, extent=(position, position + 0.9, 0, 0.9), interpolation="none")
        if reach:
            tile.set_clim(-reach, reach)
    ax.set(xlim=(0, across), ylim=(0, 0.9))
    ax.axis("off")


@for_each_dataset
def filters_figure(study: StoredStudy, dataset: str) -> Iterator[Picture]:
    if not (cells := list(first_cells(study, dataset, "filters").items())[:_MOST_NETS]):
        return
    figure, axes = panels(len(cells), 1, 0.6, 0.1, width=PAGE_WIDTH)
    for ax, (method, cell) in zip(axes, cells, strict=True):
        filters = cell.extras["filters"][:_FILTERS_ACROSS]
        largest = np.abs(filters).max((1, 2), keepdims=True) + 1e-30
        _tile(ax, filters / largest, _FILTERS_ACROSS, "RdBu_r", reach=1)
        ax.set_title(label(study.label(method)), loc="left", pad=2)
    yield Picture("filters", "First-layer filters", caption("filters", _FILTERS_ACROSS), figure)


@for_each_dataset
def mistakes_figure(study: StoredStudy, dataset: str) -> Iterator[Picture]:
    if not (cells := list(first_cells(study, dataset, "mistakes").items())[:_MOST_NETS]):
        return
    figure, axes = panels(len(cells), 1, 0.66, 0.1, width=PAGE_WIDTH)
    classes = study.datasets[dataset].classes
    for ax, (method, cell) in zip(axes, cells, strict=True):
        predictions = study.predictions(Identity(dataset, study.features[0], method, 0))
        assert predictions
        truth, predicted = predictions.truth, predictions.predicted
        images, wrong = cell.extras["mistakes"][:_MISTAKES_ACROSS], np.flatnonzero(truth != predicted)
        _tile(ax, images, _MISTAKES_ACROSS, "Greys")
        for position, row in enumerate(wrong[: len(images)]):
            pair = f"{classes[truth[row]]}\N{RIGHTWARDS ARROW}{classes[predicted[row]]}"
            ax.text(position + 0.45, -0.05, label(pair, 8), ha="center", va="top", size=SMALL)
        ax.set_title(f"{label(study.label(method))}: {len(wrong):,} wrong of {len(truth):,}", loc="left", pad=2)
    yield Picture("mistakes", "Misclassified images", caption("mistakes"), figure)
