"""What changed between two results folders."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from esl11bench.errors import InputError
from esl11bench.harness.report import regressions
from esl11bench.harness.report.exhibits.details import library_versions
from esl11bench.harness.report.regressions import Levels, Rise
from esl11bench.harness.report.table import Table, to_markdown
from esl11bench.harness.report.text import counted, listing, markdown, number, score, score_title
from esl11bench.harness.results.merging import check_stored_scores, tasks_differ, why_incomparable
from esl11bench.harness.results.records import Cell, Identity, Selection
from esl11bench.harness.results.study import StoredStudy, is_one_kind, processor
from esl11bench.harness.stats.comparison import Performance, paired_gap, unpaired_gap
from esl11bench.harness.stats.metrics import METRICS, Metric

# Smaller changes are within a shared machine's jitter.
_NOISE_SECONDS = 0.5
_NOISE_SECONDS_TO_PREDICT = 0.2
_NOISE_MB = 50
_ROUNDING = 1e-6
_REGRESSIONS = "Worse", "Slower", "Larger", "Failed", "Vanished"
_OTHER_CHANGES = "Better", "Faster", "Smaller", "Mended", "Versions", "Notes"
_MOST_LINES = 40
_MOST_ROWS = 200


@dataclass
class Changes:
    """What `diff` found. It prints as the command's output.

    Attributes
    ----------
    n_compared : int
        How many cells both folders have.
    found : dict of list of str
        A line for each change, under headings such as "Worse" and "Slower".
    scores : list of list of str
        For each score that moved, clearly or not: its cells, its name, and its old and new values.
    """

    n_compared: int = 0
    found: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    scores: list[list[str]] = field(default_factory=list)

    @property
    def is_regression(self) -> bool:
        """Whether anything got worse, slower or larger, failed or vanished."""
        return any(self.found[kind] for kind in _REGRESSIONS)

    def _sections(self) -> Iterable[tuple[str, list[str]]]:
        for kind in _REGRESSIONS + _OTHER_CHANGES:
            if entries := self.found[kind]:
                more = [f"and {len(entries) - _MOST_LINES} more"] if len(entries) > _MOST_LINES else []
                yield kind, entries[:_MOST_LINES] + more

    def _verdict(self) -> str:
        verdict = "There is a regression." if self.is_regression else "No regression."
        return f"{counted(self.n_compared, 'cell')} compared. {verdict}"

    def __str__(self) -> str:
        sections = ["\n  ".join([f"{kind}:", *entries]) for kind, entries in self._sections()]
        return "\n".join([*sections, self._verdict()])

    def to_markdown(self) -> str:
        """A summary for a pull request: the verdict, each change, and a table of the scores that moved."""
        parts = [f"## {self._verdict()}"]
        for kind, entries in self._sections():
            parts += [f"### {kind}", "\n".join(f"- {markdown(entry)}" for entry in entries)]
        if self.scores:
            shown = self.scores[:_MOST_ROWS]
            caption = f"Means over splits, for {len(shown):,} of {len(self.scores):,}. Some may have moved by luck."
            table = Table("diff", "Scores that moved", caption, ["Cells", "Score", "Old", "New"], shown, 2)
            parts += ["### Scores", to_markdown(table).rstrip()]
        return "\n\n".join(parts) + "\n"


class _Time(NamedTuple):
    """Seconds, or NaN where they were not stored."""

    processor: float
    clock: float


def _whole_time(record: Cell | Selection) -> _Time:
    clock = record.wall_seconds if isinstance(record, Cell) else record.seconds
    return _Time(*np.array([record.cpu_seconds, clock], float))


def _predicting_time(record: Cell | Selection) -> _Time:
    seconds = [record.predict_cpu_seconds, record.predict_seconds] if isinstance(record, Cell) else [0, 0]
    return _Time(*np.array(seconds, float))


_TIMES = (
    ("of processor time", _whole_time, _NOISE_SECONDS),
    ("of processor time to predict", _predicting_time, _NOISE_SECONDS_TO_PREDICT),
)


def _name(identity: Identity) -> str:
    return str(identity).replace(f" / split {identity.split}", "")


def _by_method_and_set(cells: Iterable[Identity]) -> dict[Identity, list[list[Identity]]]:
    """For each method and feature set, the splits of each data set."""
    groups: dict[Identity, dict[str, list[Identity]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        groups[cell._replace(dataset="All data sets", split=0)][cell.dataset].append(cell)
    return {method: list(by_set.values()) for method, by_set in groups.items()}


class _Comparison:
    def __init__(self, old: StoredStudy, new: StoredStudy, slower: float, larger: float) -> None:
        self.old, self.new, self.slower, self.larger = old, new, slower, larger
        self.changes = Changes(len(old.cells.keys() & new.cells.keys()))
        self._old_records: dict[Identity, Cell | Selection] = {**old.cells, **old.selections}
        self._new_records: dict[Identity, Cell | Selection] = {**new.cells, **new.selections}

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

    def ran_well_in_both(self) -> list[Identity]:
        old, new = self._old_records, self._new_records
        return [key for key, record in old.items() if record.is_ok and key in new and new[key].is_ok]

    def has_moved(self, cells: list[Identity], metric: Metric) -> bool:
        before, after = (study.split_scores(cells, metric) for study in (self.old, self.new))
        return not np.allclose(before, after, rtol=_ROUNDING, atol=0, equal_nan=True)

    def _is_paired(self, dataset: str, before: Performance, after: Performance) -> bool:
        """Whether two runs with different splits tested the same rows, so that they still pair row by row."""
        if not (before.evidence and after.evidence):
            return False
        rows = [np.sort(np.concatenate([rows for rows, _ in side.tested])) for side in (before, after)]
        was, now = self.old.targets[dataset], self.new.targets[dataset]
        same_targets = all(np.array_equal(getattr(was, key), getattr(now, key)) for key in ("y", "groups", "weights"))
        return same_targets and np.array_equal(rows[0], rows[1])

    def _measure(self, cells: list[Identity], metric: Metric) -> tuple[str, Rise] | None:
        """The change of a score on one data set, in words and in numbers. None if it cannot be tested."""
        name, dataset = _name(cells[0]), cells[0].dataset
        before, after = self.old.performance(cells, metric), self.new.performance(cells, metric)
        if before is None:
            return None
        if after is None:
            self.note("Failed", f"{name}: it no longer gives a {metric.title}")
            return None
        was, now = score(metric, before.score), score(metric, after.score)
        self.changes.scores.append([name, score_title(metric), was, now])
        line = f"{name}: {metric.title}{', %,' if metric.counts_mistakes else ''} {was} -> {now}"
        is_split_alike = why_incomparable(self.old, self.new, dataset) is None
        is_paired = is_split_alike or self._is_paired(dataset, before, after)
        gap = paired_gap(after, before) if is_paired else unpaired_gap(after, before)
        if gap is None:
            self.note("Notes", f"{line}, which nothing stored can test")
            return None
        return line, regressions.relative_rise(gap, before, after, is_split_alike)

    def compare_scores(self, method: Identity, sets: list[list[Identity]], metric: Metric, levels: Levels) -> None:
        measured = [found for cells in sets if (found := self._measure(cells, metric))]
        if not measured:
            return
        rises = [rise for _, rise in measured]
        for kind, changes in ("Worse", rises), ("Better", [rise.reversed() for rise in rises]):
            if regressions.rose_overall(changes, levels):
                count = f"{sum(change.size > 0 for change in changes)} of the {len(changes)} sets where it moved"
                self.note(kind, f"{_name(method)}: {metric.title} is {kind.lower()} on {count}")
            for (line, _), is_clear in zip(measured, regressions.rose_by_set(changes, levels), strict=True):
                if is_clear:
                    self.note(kind, line)

    def _compare_time(
        self, name: str, keys: list[Identity], title: str, time_of: Callable[[Cell | Selection], _Time], noise: float
    ) -> bool:
        """Note a change in a sum of times, and say whether there was one.

        Where processor time was not stored, the clock bounds it from above, and so can still prove a change one way.
        """
        old, new = [self._old_records[key] for key in keys], [self._new_records[key] for key in keys]
        before, after = (np.array([time_of(record) for record in work]) for work in (old, new))
        was, now = _Time(*before.sum(axis=0)), _Time(*after.sum(axis=0))
        ratio = self.slower * regressions.jitter_allowance(before[:, 0], after[:, 0])

        def exceeds(more: float, less: float) -> bool:
            return more - less > noise and more > ratio * less

        at_most_before = was.clock * self.old.manifest.threads if math.isnan(was.processor) else was.processor
        at_most_after = now.clock * self.new.manifest.threads if math.isnan(now.processor) else now.processor
        if exceeds(now.processor, at_most_before):
            kind, line = "Slower", f"{name}: {number(at_most_before)} s -> {number(now.processor)} s {title}"
        elif exceeds(was.processor, at_most_after):
            kind, line = "Faster", f"{name}: {number(was.processor)} s -> {number(at_most_after)} s {title}"
        elif exceeds(now.clock, was.clock):
            line = f"{name}: {number(was.clock)} s -> {number(now.clock)} s by the clock, but not {title}"
            kind, line = "Notes", f"{line}; not counted, since the machine may have been busy"
        else:
            return False
        processors = {processor(record.machine) for record in (*old, *new)}
        if kind != "Notes" and ("" in processors or not is_one_kind(processors)):  # a reference cell names none
            kind, line = "Notes", f"{line}, on another processor, so not counted"
        self.note(kind, line)
        return True

    def compare_times(self, method: Identity, sets: list[list[Identity]]) -> None:
        """On each data set, and failing that on all together, where changes too small to trust alone add up."""
        for time in _TIMES:
            changed = [self._compare_time(_name(keys[0]), keys, *time) for keys in sets]
            if len(sets) > 1 and not any(changed):
                self._compare_time(_name(method), [key for keys in sets for key in keys], *time)

    def compare_memory(self, keys: list[Identity]) -> None:
        """By the least peak of any split, since the first fits on a machine also compile."""
        was, now = (
            min(records[key].peak_mb or math.inf for key in keys) for records in (self._old_records, self._new_records)
        )
        less, more = sorted([was, now])
        if more < math.inf and more - less > _NOISE_MB and more > self.larger * less:
            self.note("Larger" if now > was else "Smaller", f"{_name(keys[0])}: peak memory {was:,} MB -> {now:,} MB")

    def note_circumstances(self) -> None:
        old, new = self.old, self.new
        if old.manifest.commit != new.manifest.commit:
            self.note("Versions", f"commit: {old.manifest.commit or 'unknown'} -> {new.manifest.commit or 'unknown'}")
        before, after = library_versions(old), library_versions(new)
        for name in sorted(before.keys() | after.keys()):
            if before[name] != after[name]:
                was, now = (listing(sorted(versions[name])) or "unused" for versions in (before, after))
                self.note("Versions", f"{name}: {was} -> {now}")
        if old.machines != new.machines:
            self.note("Notes", f"The machines differ: {listing(old.machines)} -> {listing(new.machines)}")
        for name in filter(new.datasets.__contains__, old.datasets):
            if reason := why_incomparable(old, new, name):
                self.note("Notes", f"Less can be detected, since {reason}")
        if n_added := len(new.cells.keys() - old.cells.keys()):
            self.note("Notes", f"New cells: {n_added:,}")


def compare_studies(
    old: StoredStudy, new: StoredStudy, slower: float = 1.5, larger: float = 1.25, metrics: Sequence[Metric] = ()
) -> Changes:
    """The first of `metrics` is the main score. By default they are the old study's own, and then all of ours."""
    if old.manifest.task != new.manifest.task:
        raise InputError(f"These studies cannot be compared: {tasks_differ(old, new)}")
    ours = [metric for metric in old.metrics if metric.name in METRICS and metric.name != old.metric.name]
    main, *others = metrics or [old.metric, *ours]
    cure = "Score both by one metric first, with `report DIR --metric NAME --out NEW`."
    for metric in main, *others:
        check_stored_scores({"OLD": old, "NEW": new}, metric, cure)
    comparison = _Comparison(old, new, slower, larger)
    comparison.compare_statuses()
    methods = _by_method_and_set(comparison.ran_well_in_both())
    for scores, levels in ([main], regressions.MAIN_SCORE), (others, regressions.OTHER_SCORES):
        tests = [
            (method, moved, metric)
            for method, sets in methods.items()
            for metric in scores
            if method.method and (moved := [cells for cells in sets if comparison.has_moved(cells, metric)])
        ]
        for test in tests:  # the levels are divided among them, or a large study would always show a regression
            comparison.compare_scores(*test, levels.divided(len(tests)))
    for method, sets in methods.items():
        comparison.compare_times(method, sets)
        for keys in sets:
            comparison.compare_memory(keys)
    comparison.note_circumstances()
    return comparison.changes
