"""Which of a plan's cells are stored and still hold, and why each of the others must run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console

from esl11bench.harness.console import say
from esl11bench.harness.execution.usage import Observer
from esl11bench.harness.results.records import Cell, Ingredients, Selection
from esl11bench.harness.results.store import Store, digest
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.keys import Job
from esl11bench.harness.study.plan import Plan

_NEW = "new"
_MOST_NAMED = 8
_CHANGES = {
    "data": "the data changed",
    "seed": "the seed changed",
    "split": "the split changed",
    "settings": "the method's settings changed",
    "tuning": "the tuning budget or metric changed",
    "selection": "the feature selection changed",
}


@dataclass
class Schedule:
    """What a results folder already holds of a plan, and what remains to be run.

    Attributes
    ----------
    stored : dict
        By file, the records that still hold.
    due : dict
        The jobs that must run, each with the reason.
    """

    stored: dict[str, Cell | Selection] = field(default_factory=dict)
    due: dict[Job, str] = field(default_factory=dict)
    _moves: list[tuple[str, str]] = field(default_factory=list)

    @property
    def due_methods(self) -> list[Method]:
        """The methods and feature selectors that have something to run."""
        return list({id(job.task.method): job.task.method for job in self.due}.values())

    def announce(self, console: Console) -> None:
        families: dict[str, Counter[str]] = defaultdict(Counter)
        for job, reason in self.due.items():
            if job.is_cell:
                families[reason][job.task.method.family] += 1
        cells = [record for record in self.stored.values() if isinstance(record, Cell)]
        n_due = sum(counts.total() for counts in families.values())
        n_cells = len(cells) + n_due
        say(console, f"{n_cells:,} cells: {len(cells):,} already stored, {n_due:,} to run.")
        for reason, counts in families.items():
            if reason != _NEW or n_due < n_cells:
                more = ", ..." if len(counts) > _MOST_NAMED else ""
                say(console, f"  {counts.total():,} of {', '.join(list(counts)[:_MOST_NAMED])}{more}: {reason}")
        if n_failed := sum(not cell.is_ok for cell in cells):
            say(console, f"  {n_failed:,} of the stored cells failed; --retry-failed runs them again.")

    def arrange(self, store: Store) -> None:
        """Set stale records aside, so that no report shows them, and bring back those that hold again."""
        for old, new in self._moves:
            store.move(old, new)
        self._moves.clear()


def make_schedule(plan: Plan, folder: Path, observer: Observer, retry_failed: bool) -> Schedule:
    """Look each of a plan's jobs up in a results folder, without writing anything."""
    schedule = Schedule()
    by_identity = defaultdict(list)
    for kind in "cells", "selections":
        for path in (folder / kind).glob("*.npz"):
            file = f"{kind}/{path.name}"
            by_identity[_identity_part(file)].append(file)
    for job in plan.jobs:
        found = _look_up(job, by_identity[_identity_part(job.file)], folder, observer, schedule._moves)
        if isinstance(found, str):
            schedule.due[job] = found
        elif retry_failed and not found.is_ok:
            schedule.due[job] = "failed before"
        else:
            schedule.stored[job.file] = found
    return schedule


def _identity_part(file: str) -> str:
    return file.partition("-")[0]


def _read(job: Job, path: Path) -> Cell | Selection | None:
    return Cell.read(path) if job.is_cell else Selection.read(path)


def _faults(job: Job, record: Cell | Selection | None, observer: Observer) -> list[str]:
    if record is None or record.ingredients != job.ingredients:
        return ["the stored file is damaged"]
    if record.used is None:
        return ["it could not be started before"]
    return observer.changes(record.used)


def _look_up(
    job: Job, earlier: list[str], folder: Path, observer: Observer, moves: list[tuple[str, str]]
) -> Cell | Selection | str:
    """The job's record, or the reason why it must run. `earlier` are the files of the same identity."""
    stem = job.file.removesuffix(".npz")
    faults = []
    if job.file in earlier:
        record = _read(job, folder / job.file)
        faults = _faults(job, record, observer)
        if record and not faults:
            return record
        if record and record.used:
            moves.append((job.file, f"{stem}-{digest(record.used.model_dump())}.npz"))
    for file in earlier:
        if file.startswith(f"{stem}-"):
            record = _read(job, folder / file)
            its_faults = _faults(job, record, observer)
            if record and not its_faults:
                moves.append((file, job.file))
                return record
            faults = faults or its_faults
    if faults or not earlier:
        return " and ".join(faults) or _NEW
    latest = _read(job, max((folder / file for file in earlier), key=lambda path: path.stat().st_mtime))
    return _asked_differently(latest.ingredients, job.ingredients) if latest else _NEW


def _asked_differently(old: Ingredients, new: Ingredients) -> str:
    if old.code:
        return "it was stored by an earlier version of esl11bench"
    changed = [name for name in _CHANGES if getattr(old, name) != getattr(new, name)]
    if "data" in changed or "seed" in changed:  # the others follow from these
        changed = [name for name in changed if name in ("data", "seed")]
    return " and ".join(_CHANGES[name] for name in changed) or _NEW
