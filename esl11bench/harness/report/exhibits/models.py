"""Figures of how well probabilities are calibrated, and which inputs matter."""

from functools import cached_property

import numpy as np
from matplotlib.axes import Axes

from esl11bench.harness.report.analysis import Analysis, Findings
from esl11bench.harness.report.drawing import COLOURS, GREY, Picture, add_legend, looks, panels
from esl11bench.harness.report.exhibits.base import ForEachFewDatasets
from esl11bench.harness.report.text import label
from esl11bench.harness.results.records import Identity, Selection
from esl11bench.harness.stats.metrics import pool

_MOST_CURVES = 8
_MOST_BINS = 10
_ROWS_A_BIN = 25
_TOP_INPUTS = 20

Curve = tuple[np.ndarray, np.ndarray]


def reliability(probabilities: np.ndarray, truth: np.ndarray, n_bins: int, weights: np.ndarray | None = None) -> Curve:
    """Mean stated and observed chances in bins of like size: of the second class, or else of the likeliest."""
    weights = np.ones(len(truth)) if weights is None else weights
    chosen = np.ones(len(truth), int) if probabilities.shape[1] == 2 else probabilities.argmax(1)
    stated = probabilities[np.arange(len(truth)), chosen]
    edges = np.quantile(stated, np.arange(1, n_bins) / n_bins)  # equal probabilities share a bin
    bins = np.searchsorted(edges, stated)
    totals = np.bincount(bins, weights)
    used = totals > 0
    stated_sums, observed_sums = np.bincount(bins, weights * stated), np.bincount(bins, weights * (truth == chosen))
    return stated_sums[used] / totals[used], observed_sums[used] / totals[used]


class CalibrationFigure(ForEachFewDatasets):
    MOST_SETS = 12

    @classmethod
    def analyses_apart(cls, findings: Findings) -> list[Analysis]:
        return findings.analyses

    def _curve(self, dataset: str, method: str) -> Curve | None:
        performance = self.analysis.performance(dataset, method)
        if performance is None or not performance.tested:
            return None
        pooled = pool([predictions for _, predictions in performance.tested])
        if pooled.probabilities is None:
            return None
        n_rows = len(np.unique(np.concatenate([rows for rows, _ in performance.tested])))
        n_bins = int(np.clip(n_rows // _ROWS_A_BIN, 2, _MOST_BINS))
        return reliability(pooled.probabilities, pooled.truth, n_bins, pooled.weights)

    @cached_property
    def curves(self) -> dict[str, dict[str, Curve]]:
        """By data set, then method."""
        fitted_here = {cell.method for cell in self.study.run_cells}
        methods = [method for method in self.analysis.methods if method in fitted_here][:_MOST_CURVES]
        found: dict[str, dict[str, Curve]] = {}
        for dataset in self.datasets:
            for method in methods:
                if curve := self._curve(dataset, method):
                    found.setdefault(dataset, {})[method] = curve
        return found

    def applies(self) -> bool:
        return bool(self.curves)

    def make(self) -> Picture:
        study, style, keys = self.study, looks(self.study), {}
        figure, axes = panels(len(self.curves), 2, 2.4 if len(self.curves) == 1 else 1.35)
        for ax, (dataset, by_method) in zip(axes, self.curves.items(), strict=True):
            ax.axline((1, 1), slope=1, color=GREY, linestyle="--")
            ax.set_title(label(study.set_label(dataset), 22))
            ax.locator_params(nbins=4)
            for method, curve in by_method.items():
                [keys[study.label(method)]] = ax.plot(*curve, linewidth=0.8, markersize=2.5, **style[method])
        figure.supxlabel("Stated probability")
        figure.supylabel("Observed share")
        add_legend(figure, keys)
        caption = (
            "Test rows in bins of like size; on the dashed line, probabilities mean what they say. With more than two "
            f"classes, the probability is that of the likeliest. At most {self.MOST_SETS} sets, and the {_MOST_CURVES} "
            "best-ranked methods that were fitted here, are drawn."
        )
        name = f"calibration-{self.analysis.features}{self.part}"
        return Picture(name, f"Calibration{self.analysis.suffix}", caption, figure)


class RelevanceFigure(ForEachFewDatasets):
    MOST_SETS = 12

    def _selections(self) -> dict[str, Selection]:
        found = {name: self.study.selections.get(Identity(name, "ard", "", 0)) for name in self.datasets}
        return {name: selection for name, selection in found.items() if selection and selection.is_ok}

    def applies(self) -> bool:
        return bool(self._selections())

    def _draw(self, ax: Axes, dataset: str, selection: Selection) -> None:
        relevances, offered, kept, names = selection.relevances, selection.offered, selection.columns, selection.names
        assert relevances is not None and offered is not None and kept is not None and names is not None
        top = np.argsort(-relevances, kind="stable")[:_TOP_INPUTS]
        is_probe, ticks = self.study.targets[dataset].is_probe, []
        for position in top:
            tick = label(names[position], 16)
            ticks.append(f"{tick} (probe)" if is_probe is not None and is_probe[offered[position]] else tick)
        ax.barh(range(len(top)), relevances[top], color=np.where(np.isin(offered[top], kept), COLOURS[0], "#bbbbbb"))
        ax.set_yticks(range(len(top)), ticks, size=5.5)
        ax.set_title(f"{label(self.study.set_label(dataset), 18)}\n{len(kept)} of {len(offered)} kept", size=7)
        ax.set_ylim(len(top) - 0.4, -0.6)
        ax.locator_params("x", nbins=3)

    def make(self) -> Picture:
        selections = self._selections()
        figure, axes = panels(len(selections), 2, 2.3)
        for ax, (dataset, selection) in zip(axes, selections.items(), strict=True):
            self._draw(ax, dataset, selection)
        figure.supxlabel("Posterior root mean square of an input's weights")
        caption = (
            f"The {_TOP_INPUTS} most relevant inputs on the first split, by name or column number. Blue ones were "
            "kept, and grey ones cut."
        )
        return Picture(f"relevances{self.part}", "ARD relevances", caption, figure)
