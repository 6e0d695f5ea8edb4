"""Scores and times across runs."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from esl11bench.harness.report import text
from esl11bench.harness.report.drawing import PAGE_WIDTH, SMALL, Picture, add_legend, looks_of, panels, plain_log_ticks
from esl11bench.harness.report.page import Page
from esl11bench.harness.report.table import Table, frame_to_csv
from esl11bench.harness.report.text import label, listing, number, score, score_title, sentences
from esl11bench.harness.results.merging import why_incomparable
from esl11bench.harness.results.study import NOT_RUN, OK, SKIPPED, StoredStudy, is_one_kind, processor

_COLUMNS = [
    "run", "dataset", "features", "method", "status", "metric", "score", "cpu_seconds", "seconds",
    "source", "finished", "version", "machine", "commit", "dirty", "predict_seconds", "peak_mb",
]  # fmt: skip
_SETS_IN_A_FIGURE = 4
_MOST_SETS = 48
_MOST_TICKS = 20


def _in_order_of_commits(runs: Mapping[str, StoredStudy]) -> dict[str, StoredStudy]:
    """As given, unless every run recorded a commit."""
    commits = {run: commit for run, study in runs.items() if (commit := study.manifest.commit)}
    if len(commits) < len(runs):
        return dict(runs)
    return {run: runs[run] for run in sorted(runs, key=lambda run: (commits[run].time, commits[run].n_ancestors))}


def _mean(values: Iterable[float | None]) -> float:
    """NaN if there are none, or one is missing."""
    return float(np.mean(np.array(list(values) or [None], float)))


class History:
    """Runs that have one metric, by the names of their folders."""

    def __init__(self, runs: Mapping[str, StoredStudy]) -> None:
        self.runs = runs = _in_order_of_commits(runs)
        self._commits = {run: str(study.manifest.commit or "") for run, study in runs.items()}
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
        reference, commit = study.manifest.reference, study.manifest.commit
        code = [commit.hash, commit.is_dirty] if commit else [None, None]
        for key, summary in study.summaries.items():
            if summary.state in (NOT_RUN, SKIPPED):
                continue
            cells = [study.cells[identity] for identity in study.splits(*key)]
            times = _mean(cell.cpu_seconds for cell in cells), _mean(cell.wall_seconds for cell in cells)
            costs = _mean(cell.predict_seconds for cell in cells), _mean(cell.peak_mb for cell in cells)
            if reference and summary.is_reference:
                origin = ["reference", reference.made, reference.version, reference.processor]
            else:
                finished = max((cell.finished for cell in cells), default="")
                versions, machines = {cell.version for cell in cells}, {cell.machine for cell in cells}
                origin = ["run", finished, listing(sorted(versions)), listing(sorted(machines))]
            yield [run, *key, summary.state, self.metric.name, summary.score, *times, *origin, *code, *costs]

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
        if any(commit.endswith("+") for commit in self._commits.values()):
            notes.append("A + after a commit marks a run whose code had changes that were not committed.")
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
                names = [self.set_labels[dataset], self._name(features, method), run.run, self._commits[run.run]]
                rows.append([*names, shown, number(getattr(run, self._time_column))])
        header = ["Data set", "Method", "Run", "Commit", score_title(self.metric), self._time_title]
        caption = sentences("Means over splits.", text.direction(self.metric), *self.caveats()[:6])
        return Table("history", "Scores and times across runs", caption, header, rows, 4).without_blank_columns()

    def _runs_table(self) -> Table:
        rows = []
        for run, study in self.runs.items():
            finished = max((cell.finished for cell in study.run_cells.values()), default="")
            facts = [finished, study.manifest.version, listing(study.machines), f"{len(study.cells):,}"]
            rows.append([run, self._commits[run], *facts])
        caption = "In the order of their commits." if all(self._commits.values()) else "In the order given."
        header = ["Run", "Commit", "Finished", "Version", "Machine", "Cells"]
        return Table("runs", "Runs", caption, header, rows, 5).without_blank_columns()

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
        commits = list(self._commits.values())
        shown = commits if all(commits) and len(set(commits)) > 1 else list(self.runs)
        names = [label(shown[tick], 12) for tick in ticks]
        for ax, title in (scores, label(score_title(self.metric), 20)), (times, self._time_title):
            ax.set(title=label(self.set_labels[dataset], 40), ylabel=title, xlim=(-0.3, len(self.runs) - 0.7))
            ax.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", size=SMALL)
            ax.grid()
        return keys

    def _figures(self) -> Iterator[Picture]:
        datasets = list(dict.fromkeys(self.frame["dataset"]))[:_MOST_SETS]
        for position, first in enumerate(range(0, len(datasets), _SETS_IN_A_FIGURE)):
            some = datasets[first : first + _SETS_IN_A_FIGURE]
            keys: dict[str, Line2D] = {}
            figure, axes = panels(2 * len(some), 2, 1.3, 0.5, width=PAGE_WIDTH, sharex=True)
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
        html = page.html("History", "", [opening], self.caveats())
        return page.files | {"history.csv": frame_to_csv(self.frame).encode(), "history.html": html}
