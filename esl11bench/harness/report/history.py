"""Scores and times across runs."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from esl11bench.harness.report import text
from esl11bench.harness.report.drawing import SMALL, Picture, add_legend, looks_of, panels, plain_log_ticks
from esl11bench.harness.report.page import Page
from esl11bench.harness.report.table import Table, frame_to_csv
from esl11bench.harness.report.text import label, listing, number, score, score_title, sentences
from esl11bench.harness.results.merging import why_incomparable
from esl11bench.harness.results.study import NOT_RUN, OK, SKIPPED, StoredStudy, is_one_kind, processor

_COLUMNS = [
    "run", "dataset", "features", "method", "status", "metric", "score", "cpu_seconds", "seconds",
    "source", "finished", "version", "machine",
]  # fmt: skip
_SETS_IN_A_FIGURE = 4
_MOST_SETS = 48
_MOST_TICKS = 6


class History:
    """`runs` are by the names of their folders, in order, and all have the same metric."""

    def __init__(self, runs: Mapping[str, StoredStudy]) -> None:
        self.runs = runs
        self.metric = next(iter(runs.values())).metric
        self.labels = {method: study.label(method) for study in runs.values() for method in study.methods}
        self.set_labels = {name: study.set_label(name) for study in runs.values() for name in study.datasets}
        self.frame = pd.DataFrame([row for run in runs for row in self._rows(run)], columns=_COLUMNS)
        self._selects = set(self.frame["features"]) != {"all"}
        # Format 1 has no processor times, and one plot must not mix two kinds.
        has_cpu = self.frame.loc[self.frame["status"] == OK, "cpu_seconds"].notna().all()
        self._time_column, self._time_title = (
            ("cpu_seconds", "Processor seconds") if has_cpu else ("seconds", "Seconds")
        )

    def _rows(self, run: str) -> Iterator[list[object]]:
        study = self.runs[run]
        reference = study.manifest.reference
        for key, summary in study.summaries.items():
            if summary.state in (NOT_RUN, SKIPPED):
                continue
            cells = [study.cells[identity] for identity in study.splits(*key)]
            cpu = np.mean([math.nan if cell.cpu_seconds is None else cell.cpu_seconds for cell in cells] or math.nan)
            wall = np.mean([cell.wall_seconds for cell in cells] or math.nan)
            if reference and summary.is_reference:
                origin = ["reference", reference.made, reference.version, reference.processor]
            else:
                finished = max((cell.finished for cell in cells), default="")
                versions, machines = {cell.version for cell in cells}, {cell.machine for cell in cells}
                origin = ["run", finished, listing(sorted(versions)), listing(sorted(machines))]
            yield [run, *key, summary.state, self.metric.name, summary.score, cpu, wall, *origin]

    def caveats(self) -> list[str]:
        notes = []
        for dataset in self.set_labels:
            having = [run for run, study in self.runs.items() if dataset in study.datasets]
            for earlier, later in pairwise(having):
                if reason := why_incomparable(self.runs[earlier], self.runs[later], dataset):
                    notes.append(f"From {earlier} to {later}, {reason}, so those scores are not like for like.")
        processors = sorted({processor(machine) for machine in self.frame["machine"] if machine})
        if not is_one_kind(processors):
            notes.append(f"Times come from different processors, so they are not comparable: {listing(processors)}.")
        if self._time_column == "seconds":
            notes.append("Some runs stored no processor time, so times are by the clock, which a busy machine slows.")
        return notes

    def _name(self, features: str, method: str) -> str:
        return f"{self.labels[method]}, {features}" if self._selects else self.labels[method]

    def table(self) -> Table:
        rows = []
        for (dataset, features, method), runs in self.frame.groupby(["dataset", "features", "method"], sort=False):
            for run in runs.itertuples():
                shown = score(self.metric, run.score) if run.status == OK else run.status
                names = [self.set_labels[dataset], self._name(features, method), run.run]
                rows.append([*names, shown, number(getattr(run, self._time_column))])
        header = ["Data set", "Method", "Run", score_title(self.metric), self._time_title]
        caption = sentences("Means over splits.", text.direction(self.metric), *self.caveats()[:6])
        return Table("history", "Scores and times across runs", caption, header, rows, 3)

    def _runs_table(self) -> Table:
        rows = []
        for run, study in self.runs.items():
            finished = max((cell.finished for cell in study.run_cells.values()), default="")
            rows.append([run, finished, study.manifest.version, listing(study.machines), f"{len(study.cells):,}"])
        return Table("runs", "Runs", "In the order given.", ["Run", "Finished", "Version", "Machine", "Cells"], rows, 4)

    def _draw(self, scores: Axes, times: Axes, dataset: str) -> dict[str, Line2D]:
        pairs = self.frame[["features", "method"]].drop_duplicates().itertuples(index=False)
        style, keys = looks_of({name: name for name in (self._name(*pair) for pair in pairs)}), {}
        for (features, method), runs in self.frame[self.frame["dataset"] == dataset].groupby(["features", "method"]):
            name, by_run = self._name(features, method), runs.set_index("run").reindex(list(self.runs))
            [keys[name]] = scores.plot(text.unit(self.metric) * by_run["score"].to_numpy(float), **style[name])
            times.plot(by_run[self._time_column].to_numpy(float).clip(1e-6), **style[name])
        if np.isfinite(times.dataLim.intervaly).all():
            times.set_yscale("log")
            plain_log_ticks(times.yaxis, 5)
        ticks = np.unique(np.linspace(0, len(self.runs) - 1, _MOST_TICKS).round().astype(int))
        names = [label(list(self.runs)[tick], 12) for tick in ticks]
        for ax, title in (scores, label(score_title(self.metric), 20)), (times, self._time_title):
            ax.set(title=label(self.set_labels[dataset], 18), ylabel=title, xlim=(-0.3, len(self.runs) - 0.7))
            ax.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", size=SMALL)
            ax.grid()
        return keys

    def _figures(self) -> Iterator[Picture]:
        datasets = list(dict.fromkeys(self.frame["dataset"]))[:_MOST_SETS]
        for position, first in enumerate(range(0, len(datasets), _SETS_IN_A_FIGURE)):
            some = datasets[first : first + _SETS_IN_A_FIGURE]
            keys: dict[str, Line2D] = {}
            figure, axes = panels(2 * len(some), 2, 1.3, 0.5, sharex=True)
            for dataset, scores, times in zip(some, axes[::2], axes[1::2], strict=True):
                keys |= self._draw(scores, times, dataset)
            add_legend(figure, keys)
            caption = "Means over splits. A gap in a line is a run in which that method failed or was absent."
            yield Picture(f"history-{position + 1}" if position else "history", "Across runs", caption, figure)

    def files(self) -> dict[str, bytes]:
        page = Page()
        page.add_section("History", self._figures())
        page.add_section("History", [self.table(), self._runs_table()])
        opening = f"{text.counted(len(self.runs), 'run')}, scored by {self.metric.title}."
        html = page.html("History", "", [opening], self.caveats(), {})
        return page.files | {"history.csv": frame_to_csv(self.frame).encode(), "history.html": html}
