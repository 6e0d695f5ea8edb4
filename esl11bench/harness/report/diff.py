"""What changed between two results folders."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from esl11bench.errors import InputError
from esl11bench.harness.report.exhibits.details import library_versions
from esl11bench.harness.report.text import counted, listing, number, score
from esl11bench.harness.results.merging import check_stored_scores, why_incomparable
from esl11bench.harness.results.records import Cell, Identity, Selection
from esl11bench.harness.results.study import StoredStudy, is_one_kind, processor
from esl11bench.harness.stats.comparison import Performance, paired_gap, unpaired_gap
from esl11bench.harness.stats.ranks import ALPHA

_NOISE_SECONDS = 0.5  # a smaller change is within a shared machine's jitter
_REGRESSIONS = "Worse", "Slower", "Failed", "Vanished"
_MOST_LINES = 40

Work = list[Cell] | list[Selection]


@dataclass
class Changes:
    n_compared: int = 0
    found: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def is_regression(self) -> bool:
        return any(self.found[kind] for kind in _REGRESSIONS)

    def __str__(self) -> str:
        lines = []
        for kind in (*_REGRESSIONS, "Better", "Faster", "Mended", "Versions", "Notes"):
            entries = self.found[kind]
            if entries:
                lines += [f"{kind}:", *(f"  {entry}" for entry in entries[:_MOST_LINES])]
            if len(entries) > _MOST_LINES:
                lines.append(f"  and {len(entries) - _MOST_LINES} more")
        verdict = "There is a regression." if self.is_regression else "No regression."
        return "\n".join([*lines, f"{counted(self.n_compared, 'cell')} compared. {verdict}"])


def _name(identity: Identity) -> str:
    return str(identity).replace(f" / split {identity.split}", "")


def _by_method(cells: list[Identity]) -> list[list[Identity]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[cell._replace(split=0)].append(cell)
    return list(groups.values())


def _wall_seconds(record: Cell | Selection) -> float:
    return record.wall_seconds if isinstance(record, Cell) else record.seconds or 0.0


def _cpu_seconds(work: Work) -> float:
    """NaN if any of it was not recorded, as in format 1."""
    return sum(math.nan if record.cpu_seconds is None else record.cpu_seconds for record in work)


class _Comparison:
    def __init__(self, old: StoredStudy, new: StoredStudy, slower: float) -> None:
        self.old, self.new, self.slower, self.metric = old, new, slower, old.metric
        self.changes = Changes(len(old.cells.keys() & new.cells.keys()))

    def note(self, kind: str, line: str) -> None:
        self.changes.found[kind].append(line)

    def compare_statuses(self) -> None:
        for identity, before in self.old.cells.items():
            if identity not in self.new.cells:
                self.note("Vanished", str(identity))
            elif self.new.cells[identity].is_ok and not before.is_ok:
                self.note("Mended", str(identity))
        for identity, after in self.new.cells.items():
            if after.is_ok:
                continue
            if identity in self.old.cells and not self.old.cells[identity].is_ok:
                self.note("Notes", f"{identity}: {after.status}, as before. {after.message}")
            else:
                self.note("Failed", f"{identity}: {after.status}. {after.message}")

    def has_moved(self, cells: list[Identity]) -> bool:
        before, after = (study.split_scores(cells, self.metric) for study in (self.old, self.new))
        return not np.array_equal(before, after, equal_nan=True)

    def _is_paired(self, dataset: str, before: Performance, after: Performance) -> bool:
        if why_incomparable(self.old, self.new, dataset) is None:
            return True
        if not (before.evidence and after.evidence):
            return False
        # Other folds of the same rows still pair, row by row.
        rows = [np.sort(np.concatenate([rows for rows, _ in side.tested])) for side in (before, after)]
        was, now = self.old.targets[dataset], self.new.targets[dataset]
        same_targets = all(np.array_equal(getattr(was, key), getattr(now, key)) for key in ("y", "groups", "weights"))
        return same_targets and np.array_equal(rows[0], rows[1])

    def compare_scores(self, cells: list[Identity], alpha: float) -> None:
        metric, name = self.metric, _name(cells[0])
        before, after = self.old.performance(cells, metric), self.new.performance(cells, metric)
        if before is None:
            return
        if after is None:
            self.note("Failed", f"{name}: it no longer gives a {metric.title}")
            return
        if self._is_paired(cells[0].dataset, before, after):
            gap = paired_gap(after, before)
        else:
            gap = unpaired_gap(after, before)
            self.note("Notes", f"{name}: the test rows differ, so the comparison is not paired")
        title = f"{metric.title}, %," if metric.counts_mistakes else metric.title
        line = f"{name}: {title} {score(metric, before.score)} -> {score(metric, after.score)}"
        if gap is None:
            self.note("Notes", f"{line}, which nothing stored can test")
            return
        _, low, high = gap.interval(1 - alpha)
        rounding = 1e-6 * abs(before.score)
        if low > rounding:
            self.note("Worse", f"{line} (worse by {score(metric, low)} to {score(metric, high)})")
        elif high < -rounding:
            self.note("Better", f"{line} (better by {score(metric, -high)} to {score(metric, -low)})")

    def _differ(self, less: float, more: float) -> bool:
        return more - less > _NOISE_SECONDS and more > self.slower * less

    def compare_times(self, name: str, old: Work, new: Work) -> None:
        """By processor time. Without it, the clock bounds it from above, and so can still prove a change one way."""
        cpu = _cpu_seconds(old), _cpu_seconds(new)
        wall = sum(map(_wall_seconds, old)), sum(map(_wall_seconds, new))
        at_most_before = wall[0] * self.old.manifest.threads if math.isnan(cpu[0]) else cpu[0]
        at_most_after = wall[1] * self.new.manifest.threads if math.isnan(cpu[1]) else cpu[1]
        if self._differ(at_most_before, cpu[1]):
            kind, line = "Slower", f"{name}: {number(at_most_before)} s -> {number(cpu[1])} s of processor time"
        elif self._differ(at_most_after, cpu[0]):
            kind, line = "Faster", f"{name}: {number(cpu[0])} s -> {number(at_most_after)} s of processor time"
        else:
            if math.isnan(sum(cpu)) and self._differ(min(wall), max(wall)):
                reason = "not counted, since no processor time was stored and the machine may have been busy"
                self.note("Notes", f"{name}: {number(wall[0])} s -> {number(wall[1])} s by the clock; {reason}")
            return
        processors = {processor(record.machine) for record in (*old, *new)}
        if is_one_kind(processors) and "" not in processors:  # a reference cell names none
            self.note(kind, line)
        else:
            self.note("Notes", f"{line}, on another processor, so not counted")

    def note_circumstances(self) -> None:
        old, new = self.old, self.new
        before, after = library_versions(old), library_versions(new)
        for name in sorted(before.keys() | after.keys()):
            if before[name] != after[name]:
                was, now = (listing(sorted(versions[name])) or "unused" for versions in (before, after))
                self.note("Versions", f"{name}: {was} -> {now}")
        if old.machines != new.machines:
            self.note("Notes", f"The machines differ: {listing(old.machines)} -> {listing(new.machines)}")
        for name, about in old.datasets.items():
            if new.datasets.get(name, about).digest != about.digest:
                self.note("Notes", f"The data of {name} changed")
        if n_added := len(new.cells.keys() - old.cells.keys()):
            self.note("Notes", f"New cells: {n_added:,}")


def compare_studies(old: StoredStudy, new: StoredStudy, slower: float) -> Changes:
    """The splits of a set and method are pooled, and scored by the old study's metric."""
    if old.manifest.task != new.manifest.task:
        raise InputError("One study is of classification and the other of regression")
    cure = "Score both by one metric first, with `report DIR --metric NAME --out NEW`."
    check_stored_scores({"OLD": old, "NEW": new}, old.metric, cure)
    comparison = _Comparison(old, new, slower)
    comparison.compare_statuses()
    sound = [key for key, cell in old.cells.items() if cell.is_ok and key in new.cells and new.cells[key].is_ok]
    moved = list(filter(comparison.has_moved, _by_method(sound)))
    for cells in moved:  # the level is divided among them, or a large study would always show a regression
        comparison.compare_scores(cells, ALPHA / len(moved))
    for cells in _by_method(sound):
        comparison.compare_times(_name(cells[0]), [old.cells[key] for key in cells], [new.cells[key] for key in cells])
    shared = [key for key in old.selections if key in new.selections]
    for keys in _by_method([key for key in shared if old.selections[key].is_ok and new.selections[key].is_ok]):
        before, after = [old.selections[key] for key in keys], [new.selections[key] for key in keys]
        comparison.compare_times(_name(keys[0]), before, after)
    comparison.note_circumstances()
    return comparison.changes
