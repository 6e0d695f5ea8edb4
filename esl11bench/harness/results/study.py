"""A manifest with the records that it names. Reading them runs no stored code: they hold only JSON and arrays."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from esl11bench.errors import InputError
from esl11bench.harness.results.manifest import MANIFEST, Entry, Manifest, Reference, read_manifest
from esl11bench.harness.results.records import Cell, Identity, Record, Selection, Targets
from esl11bench.harness.stats.comparison import Performance
from esl11bench.harness.stats.metrics import METRICS, Metric, Predictions, metrics_for, suits
from esl11bench.harness.stats.scorers import find_metric, from_other_scores, rehearsal, stored_metric

OK, NOT_RUN, NO_SCORE, SKIPPED = "ok", "not run", "no score", "does not apply"
Kind = TypeVar("Kind", Cell, Selection)


class Summary(NamedTuple):
    """One method on one data set. `state` is one of the four above, or the status of a cell that failed."""

    state: str
    score: float = math.nan  # the mean over splits
    seconds: float = math.nan
    sampler_in_doubt: bool = False
    ignored_weights: bool = False
    is_reference: bool = False


def _of_kind(kind: type[Kind], entries: Iterable[Entry], records: Mapping[str, Record]) -> dict[Identity, Kind]:
    return {identity: record for identity, file in entries if isinstance(record := records.get(file), kind)}


class StoredStudy:
    def __init__(self, manifest: Manifest, records: Mapping[str, Record], metric: Metric | None = None) -> None:
        """`records` are by file. `metric` is given only for a scorer of the user's own whose code is at hand."""
        self.manifest, self.records = manifest, records
        self.metric = metric or self.find_metric(manifest.metric)
        self.methods = list(manifest.methods)
        self.features = manifest.features
        self.datasets = manifest.datasets
        self.targets = {
            name: record
            for name, about in self.datasets.items()
            if isinstance(record := records.get(about.file or ""), Targets)
        }
        self.selections = _of_kind(Selection, manifest.selections, records)
        self.run_cells = _of_kind(Cell, manifest.cells, records)
        self.n_missing = len(manifest.cells) - len(self.run_cells)
        self.reference_cells = self._reference_cells()
        self.cells = self.run_cells | self.reference_cells
        self._labels = {name: np.array(about.classes) for name, about in self.datasets.items() if about.classes}
        self._scores: dict[tuple[Identity, str], float] = {}

    @classmethod
    def read(cls, folder: Path) -> "StoredStudy":
        manifest = read_manifest(folder)
        found: dict[str, Record | None] = {}
        for name, about in manifest.datasets.items():
            if about.file:
                found[about.file] = Targets.read(folder / about.file)
                if found[about.file] is None:
                    raise InputError(f"{folder} is damaged: the record of {name} cannot be read. Run the study again.")
        if not _is_consistent(manifest):
            raise InputError(f"{folder} is damaged: {MANIFEST} lists cells that it cannot hold. Run the study again.")
        found |= {file: Cell.read(folder / file) for _, file in manifest.cells}
        found |= {file: Selection.read(folder / file) for _, file in manifest.selections}
        return cls(manifest, {file: record for file, record in found.items() if record is not None})

    def _reference_cells(self) -> dict[Identity, Cell]:
        """But for a method that this study runs itself on that set."""
        planned = {entry.identity[:3] for entry in self.manifest.cells}
        cells = {}
        for cell in self.manifest.reference.cells if self.manifest.reference else ():
            identity = cell.identity
            if identity is None or identity[:3] in planned or identity.features not in self.features:
                continue
            if identity.dataset in self.datasets and identity.method in self.manifest.methods:
                cells[identity] = cell
        return cells

    def label(self, method: str) -> str:
        return self.manifest.methods[method].label or method

    def set_label(self, dataset: str) -> str:
        return self.datasets[dataset].label or dataset

    def find_metric(self, name: str) -> Metric:
        if name in self.manifest.greater_is_better:
            return stored_metric(name, self.manifest.greater_is_better[name])
        return find_metric(name)

    @cached_property
    def metrics(self) -> list[Metric]:
        """Ours that suit the task, and any other that was asked for."""
        usual = [name for name in metrics_for(self.manifest.task) if name != "rmse"]
        names = dict.fromkeys([*usual, *self.manifest.greater_is_better, self.metric.name])
        return [self.metric if name == self.metric.name else self.find_metric(name) for name in names]

    def predictions(self, identity: Identity) -> Predictions | None:
        """None for a failed cell, or one from the reference."""
        cell = self.cells[identity]
        if not cell.is_ok or identity.dataset not in self.targets:
            return None
        return cell.predictions(self.targets[identity.dataset], self._labels.get(identity.dataset))

    def rehearsal(self, dataset: str) -> Predictions:
        """Made-up predictions to try a scorer on."""
        classes, targets = self.datasets[dataset].classes, self.targets.get(dataset)
        if targets is None:
            return rehearsal(classes, None, is_weighted=False)
        return rehearsal(classes, targets.y, is_weighted=targets.weights is not None)

    def score(self, identity: Identity, metric: Metric) -> float:
        """NaN if the cell cannot give it."""
        if (identity, metric.name) not in self._scores:
            stored = self.cells[identity].scores
            if metric.name in stored:
                value = stored[metric.name]
            elif metric.name in METRICS and not suits(metric.name, self.datasets[identity.dataset].task):
                value = math.nan
            elif predictions := self.predictions(identity):
                value = metric(predictions)
            else:
                value = from_other_scores(metric.name, stored)
            self._scores[identity, metric.name] = value
        return self._scores[identity, metric.name]

    def _wanted(self, dataset: str, features: str, method: str, train_size: int | None) -> list[Identity]:
        splits = range(self.datasets[dataset].n_splits)
        return [Identity(dataset, features, method, split, train_size) for split in splits]

    def splits(self, dataset: str, features: str, method: str, train_size: int | None = None) -> list[Identity]:
        """Empty unless every split ran well, so that no mean flatters a method by leaving out its failures."""
        wanted = self._wanted(dataset, features, method, train_size)
        return wanted if all(cell in self.cells and self.cells[cell].is_ok for cell in wanted) else []

    def split_scores(self, cells: Iterable[Identity], metric: Metric) -> np.ndarray:
        return np.array([self.score(cell, metric) for cell in cells])

    def performance(self, cells: list[Identity], metric: Metric) -> Performance | None:
        """Over some splits of one set and method. None if they have no score."""
        by_split = self.split_scores(cells, metric)
        if np.isnan(by_split).all():
            return None
        dataset, tested, shares = cells[0].dataset, [], []
        for identity in cells:
            cell, predictions = self.cells[identity], self.predictions(identity)
            if predictions and cell.rows is not None:
                tested.append((cell.rows, predictions))
            if cell.n_train and cell.n_test:
                shares.append(cell.n_test / (cell.n_train + cell.n_test))
        # Without predictions, the spread over splits is the only evidence, however they were made.
        is_resampled = len(shares) > 1 and (self.datasets[dataset].protocol != "fixed" or not tested)
        groups = self.targets[dataset].groups if dataset in self.targets else None
        return Performance(metric, by_split, tested, groups, float(np.mean(shares)) if is_resampled else None)

    @cached_property
    def has_processor_times(self) -> bool:
        """Cells of format 1 have only times by the clock, and one table must not mix the two kinds."""
        return all(cell.cpu_seconds is not None for cell in self.cells.values() if cell.is_ok)

    def seconds(self, cell: Cell) -> float:
        """The time to tune, fit and predict. A reference cell's is scaled to this machine, or else is NaN."""
        seconds = cell.cpu_seconds if self.has_processor_times else cell.wall_seconds
        if seconds is None:
            return math.nan
        if cell.source == "run" or not self.run_cells:
            return seconds
        assert self.manifest.reference
        return seconds * (self.manifest.reference.time_scale or math.nan)

    def _any_method_scores(self, identity: Identity) -> bool:
        alike = (identity._replace(method=method) for method in self.methods)
        return any(cell in self.cells and not math.isnan(self.score(cell, self.metric)) for cell in alike)

    def _summarise(self, dataset: str, features: str, method: str) -> Summary:
        wanted = self._wanted(dataset, features, method, None)
        cells = [self.cells[identity] for identity in wanted if identity in self.cells]
        is_reference = any(cell.source == "reference" for cell in cells)
        if failed := [cell.status for cell in cells if not cell.is_ok]:
            return Summary(failed[0], is_reference=is_reference)
        if len(cells) < len(wanted):
            return Summary(SKIPPED if method in self.datasets[dataset].skipped else NOT_RUN)
        scores = self.split_scores(wanted, self.metric)
        unscored = [identity for identity, score in zip(wanted, scores, strict=True) if math.isnan(score)]
        # A split that no method can be scored on is passed over. To pass over any other would flatter this one.
        scores = scores[:0] if any(map(self._any_method_scores, unscored)) else scores[~np.isnan(scores)]
        return Summary(
            state=OK if len(scores) else NO_SCORE,
            score=float(scores.mean()) if len(scores) else math.nan,
            seconds=float(np.mean([self.seconds(cell) for cell in cells])),
            sampler_in_doubt=any(cell.sampler and cell.sampler.status != "ok" for cell in cells),
            ignored_weights=any(cell.ignored_weights for cell in cells),
            is_reference=is_reference,
        )

    @cached_property
    def summaries(self) -> dict[tuple[str, str, str], Summary]:
        """By data set, features and method."""
        return {
            (dataset, features, method): self._summarise(dataset, features, method)
            for dataset in self.datasets
            for features in self.features
            for method in self.methods
        }

    def has_no_say(self, summary: Summary) -> bool:
        """Whether a score is absent through no fault of the method's, so that it is not ranked last for that."""
        if summary.state == NO_SCORE:
            return self.metric.is_optional or summary.is_reference
        return summary.state in (NOT_RUN, SKIPPED)

    def ranked_methods(self, features: str) -> list[str]:
        """Those that could have had a score on every set."""

        def is_left_out(method: str) -> bool:
            summaries = (self.summaries[dataset, features, method] for dataset in self.datasets)
            return any(summary.state != NOT_RUN and self.has_no_say(summary) for summary in summaries)

        return [method for method in self.methods if not is_left_out(method)]

    def ranked_sets(self, features: str) -> list[str]:
        """Those that every ranked method has been run on."""
        methods = self.ranked_methods(features)
        return [
            dataset
            for dataset in self.datasets
            if all(self.summaries[dataset, features, method].state != NOT_RUN for method in methods)
        ]

    def losses(self, features: str, datasets: list[str], methods: list[str]) -> np.ndarray:
        """Shaped (data set, method). Lower is better, and NaN marks a method without a score."""
        scores = [self.summaries[dataset, features, method].score for dataset in datasets for method in methods]
        return self.metric.losses(np.reshape(scores, (len(datasets), len(methods))))

    @cached_property
    def machines(self) -> list[str]:
        """That ran this study's own cells."""
        return sorted({cell.machine for cell in self.run_cells.values() if cell.is_ok})

    def as_reference(self, calibration_seconds: float | None = None) -> Manifest:
        """The study with scores in place of its records, as it can ship with the package."""
        cells = []
        for identity, cell in self.cells.items():
            scores = {name: self.score(identity, METRICS[name]) for name in metrics_for(self.manifest.task)}
            scores = {name: value for name, value in scores.items() if name != "rmse" and not math.isnan(value)}
            facts = cell.model_dump(exclude={"used", "ingredients", "traceback", "warnings", "network", "machine"})
            cells.append(Cell.model_validate(facts | {"identity": identity, "source": "reference", "scores": scores}))
        reference = Reference(
            version=self.manifest.version,
            processor=" and ".join(sorted({processor(machine) for machine in self.machines})),
            made=max((cell.finished[:10] for cell in cells), default=""),
            calibration_seconds=calibration_seconds,
            cells=cells,
        )
        datasets = {
            name: about.model_copy(update={"file": None, "origin": None}) for name, about in self.datasets.items()
        }
        methods = {name: about.model_copy(update={"recipe": None}) for name, about in self.manifest.methods.items()}
        local: dict[str, object] = {"cells": [], "selections": [], "commit": None}
        changes = {"datasets": datasets, "methods": methods, "reference": reference}
        return self.manifest.model_copy(update=local | changes)


def processor(machine: str) -> str:
    return machine.partition(", host ")[0]


def is_one_kind(processors: Collection[str]) -> bool:
    """A record that names no generation, as those of release 0.1.0 do not, matches any."""
    generation = re.compile(r" \(family \d+ model \d+\)")
    names = {generation.sub("", described) for described in processors}
    generations = {found for described in processors for found in generation.findall(described)}
    return len(names) <= 1 and len(generations) <= 1


def _is_consistent(manifest: Manifest) -> bool:
    stored = {name for name, about in manifest.datasets.items() if about.file}
    if not all(entry.identity.dataset in stored for entry in manifest.cells + manifest.selections):
        return False
    if (board := manifest.board) and not (board.anchor in board.entries and board.halves.keys() >= stored):
        return False
    named = {entry.identity.method for entry in manifest.cells} | {manifest.focus}
    return named - {None} <= set(manifest.methods)
