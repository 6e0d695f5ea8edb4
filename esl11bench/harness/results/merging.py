"""New studies from stored ones: merged, cut down, or ranked by another metric. The sources are never changed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from esl11bench.errors import InputError, unknown
from esl11bench.harness.results.manifest import DatasetInfo, Entry, Manifest, MethodInfo, Reference
from esl11bench.harness.results.records import Cell, Identity, Record, Usage
from esl11bench.harness.results.store import digest
from esl11bench.harness.results.study import NO_SCORE, OK, StoredStudy
from esl11bench.harness.stats.metrics import Metric
from esl11bench.harness.stats.scorers import fingerprint, is_own_scorer

_SETTINGS = {"estimator", "params", "before", "search", "staged", "swept"}


def find_names(kind: str, wanted: Sequence[str], labels: Mapping[str, str]) -> list[str]:
    """By name or display name, and failing that in any letter case. `labels` holds the display name of each."""
    found = []
    for given in wanted:
        matches = [given] if given in labels else []
        matches = matches or [name for name, label in labels.items() if given == label]
        folded = given.strip().casefold()
        matches = matches or [name for name, label in labels.items() if folded in (name.casefold(), label.casefold())]
        if len(matches) != 1:
            raise unknown(kind, given, labels)
        found.append(matches[0])
    if not found:
        raise InputError(f"Name at least one {kind}. Choose from: {', '.join(labels)}")
    return list(dict.fromkeys(found))


def _changed(study: StoredStudy, **changes: object) -> StoredStudy:
    return StoredStudy(study.manifest.model_copy(update=changes), study.records, study.metric)


def narrowed(study: StoredStudy, datasets: Sequence[str], methods: Sequence[str]) -> StoredStudy:
    """With only those of the given sets and methods that it has, in the given order."""
    manifest = study.manifest
    kept_sets = {name: manifest.datasets[name] for name in datasets if name in manifest.datasets}
    kept_methods = {name: manifest.methods[name] for name in methods if name in manifest.methods}
    cells = [entry for entry in manifest.cells if entry.identity.dataset in kept_sets]
    return _changed(
        study,
        datasets=kept_sets,
        methods=kept_methods,
        cells=[entry for entry in cells if entry.identity.method in kept_methods],
        selections=[entry for entry in manifest.selections if entry.identity.dataset in kept_sets],
        focus=manifest.focus if manifest.focus in kept_methods else None,
    )


def with_note(study: StoredStudy, note: str) -> StoredStudy:
    return _changed(study, notes=[*study.manifest.notes, note])


def focused(study: StoredStudy, method: str) -> StoredStudy:
    if len(study.methods) < 2:
        raise InputError(f"{method} is the only method, so it has no rival to be set against")
    return _changed(study, focus=method)


def ranked_by(study: StoredStudy, metric: Metric, *, is_own: bool) -> StoredStudy:
    """The values of a scorer of the user's own are put in copies of the cells, so that they outlast its code."""
    changes: dict[str, object] = {"metric": metric.name}
    records = dict(study.records)
    if metric.name != study.manifest.metric:
        changes["rope"] = None  # it was in the old metric's units
        changes["tuned_for"] = study.manifest.tuned_for or study.manifest.metric
    if is_own and metric.whole:
        changes["greater_is_better"] = study.manifest.greater_is_better | {metric.name: metric.sign < 0}
        datasets = {name: about.model_copy(deep=True) for name, about in study.datasets.items()}
        changes["datasets"] = datasets
        for name, about in datasets.items():
            about.scorer_fingerprints[metric.name] = fingerprint(metric, study.rehearsal(name))
        for identity, file in study.manifest.cells:
            if identity in study.cells and (predictions := study.predictions(identity)):
                cell = study.cells[identity]
                records[file] = cell.model_copy(update={"scores": cell.scores | {metric.name: metric(predictions)}})
    result = StoredStudy(study.manifest.model_copy(update=changes), records, metric)
    states = {summary.state for summary in result.summaries.values()}
    if NO_SCORE in states and OK not in states:
        raise InputError(
            f"No stored cell gives the metric {metric.name}. It may need probabilities or a predictive distribution "
            "that these methods lack, or predictions, which reference scores do not keep."
        )
    return result


def check_stored_scores(studies: Mapping[str, StoredStudy], metric: Metric, cure: str) -> None:
    """Without its code, a scorer of the user's own serves only if every folder stored that very scorer's values."""
    if metric.whole or not is_own_scorer(metric.name):
        return
    first_seen: dict[str, tuple[str, str | None]] = {}  # by the data's digest, a folder and its fingerprint
    for folder, study in studies.items():
        if metric.name not in study.manifest.greater_is_better:
            raise InputError(f"{folder} was not scored by {metric.name}. {cure}")
        for about in study.datasets.values():
            found = about.scorer_fingerprints.get(metric.name)
            earlier, expected = first_seen.setdefault(about.digest, (folder, found))
            if found != expected:
                raise InputError(f"{earlier} and {folder} were scored by different scorers named {metric.name}. {cure}")


def _split_digests(study: StoredStudy, dataset: str) -> dict[int, str]:
    """Format 1 has them only in its cells."""
    if listed := study.datasets[dataset].split_digests:
        return dict(enumerate(listed))
    return {
        identity.split: cell.ingredients.split
        for identity, cell in study.run_cells.items()
        if identity.dataset == dataset and identity.train_size is None
    }


def why_incomparable(first: StoredStudy, second: StoredStudy, dataset: str) -> str | None:
    """Why scores on a set that both studies have cannot be set side by side."""
    ours, theirs = first.datasets[dataset], second.datasets[dataset]
    if ours.digest != theirs.digest:
        shapes = [f"{about.n_rows:,} rows and {about.n_columns:,} columns" for about in (ours, theirs)]
        detail = " against ".join(shapes) if shapes[0] != shapes[1] else "in values, groups or weights"
        return f"the data of {dataset} differ ({detail})"
    digests = _split_digests(first, dataset), _split_digests(second, dataset)
    shared = digests[0].keys() & digests[1].keys()
    if ours.n_splits != theirs.n_splits or any(digests[0][split] != digests[1][split] for split in shared):
        ways = [f"{study.manifest.splitting(dataset)} with seed {study.manifest.seed}" for study in (first, second)]
        return f"the splits of {dataset} differ ({' against '.join(ways)})"
    return None


def tasks_differ(first: StoredStudy, second: StoredStudy) -> str:
    if first.manifest.board or second.manifest.board:
        return "only one is of a public leaderboard"
    return "one is of classification and the other of regression"


def _check_mergeable(studies: Mapping[str, StoredStudy]) -> None:
    for (first_name, first), (second_name, second) in combinations(studies.items(), 2):
        reasons = [why_incomparable(first, second, name) for name in first.datasets if name in second.datasets]
        if first.manifest.task != second.manifest.task:
            reasons.insert(0, tasks_differ(first, second))
        references = first.manifest.reference, second.manifest.reference
        if len({(found.version, found.processor, found.made) for found in references if found}) > 1:
            reasons.append("they hold different editions of the reference scores")
        with_components = [study.manifest for study in (first, second) if "pca" in study.manifest.features]
        if len({manifest.pca_sees_test_rows for manifest in with_components}) > 1:
            reasons.append("the principal components of only one saw the test rows")
        if reason := next(filter(None, reasons), None):
            raise InputError(f"Cannot merge {first_name} with {second_name}: {reason}.")


def _agree(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """But for rounding, which may change with the machine or the inputs' order in memory."""
    if first is None or second is None:
        return first is second
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=1e-9 * np.abs(first).max())


def _same_predictions(first: Cell, second: Cell) -> bool:
    if first.used == second.used and first.ingredients == second.ingredients:  # whatever else differs is chance
        return True
    arrays = "predicted", "probabilities", "log_density"
    return all(_agree(getattr(first, name), getattr(second, name)) for name in arrays)


def _code_digests(about: MethodInfo, cells: Iterable[Cell]) -> dict[str, str]:
    """Digests of the user's modules that a method ran, of the files that it read, and of an object that was given."""
    package = (about.estimator or "").partition(":")[0].partition(".")[0]
    found: dict[str, str] = {}
    for cell in cells:
        used = cell.used or Usage()
        found |= {name: code for name, code in used.modules.items() if name.partition(".")[0] != "esl11bench"}
        found |= used.files
        if package in used.packages and package != "sklearn":  # the user's model may be installed
            found[package] = used.packages[package]
        if about.estimator is None:
            found["the object"] = cell.ingredients.settings
    return found


def _is_same_method(first: StoredStudy, second: StoredStudy, method: str) -> bool:
    """Whether two folders mean one thing by a name. Edited code counts as the same only if it changed no prediction."""
    described = [study.manifest.methods[method] for study in (first, second)]
    if len({digest(about.model_dump(include=_SETTINGS)) for about in described}) > 1:
        return False
    ours, theirs = (
        {identity: cell for identity, cell in study.run_cells.items() if identity.method == method}
        for study in (first, second)
    )
    shared = [identity for identity in ours.keys() & theirs.keys() if ours[identity].is_ok and theirs[identity].is_ok]
    if not all(_same_predictions(ours[identity], theirs[identity]) for identity in shared):
        return False
    if len(shared) == min(len(ours), len(theirs)):
        return True
    our_code, their_code = _code_digests(described[0], ours.values()), _code_digests(described[1], theirs.values())
    return all(our_code[name] == their_code[name] for name in our_code.keys() & their_code.keys())


def _merged_names(studies: Mapping[str, StoredStudy]) -> dict[tuple[str, str], str]:
    """By folder and method. Different methods under one name each gain the name of their folder."""
    versions: dict[str, list[list[str]]] = defaultdict(list)  # by method, the folders of each version
    for folder, study in studies.items():
        for method in study.methods:
            for folders in versions[method]:
                if all(_is_same_method(studies[other], study, method) for other in folders):
                    folders.append(folder)
                    break
            else:
                versions[method].append([folder])
    return {
        (folder, method): method if len(groups) == 1 else f"{method} ({folders[0]})"
        for method, groups in versions.items()
        for folders in groups
        for folder in folders
    }


def _worth(record: Record | None) -> int:
    """Of two copies of a cell, one that ran well is kept before one that failed, and that before none."""
    if record is None:
        return 0
    return 2 if getattr(record, "is_ok", True) else 1


class _Merger:
    def __init__(self, first: Manifest) -> None:
        self.manifest = first.model_copy(update={"reference": None, "focus": None}, deep=True)
        self.manifest.methods, self.manifest.datasets, self.manifest.merged_conditions = {}, {}, []
        self.records: dict[str, Record] = {}
        self.files: dict[Identity, str] = {}

    def add(self, folder: str, study: StoredStudy, names: Mapping[str, str]) -> None:
        ours, theirs = self.manifest, study.manifest
        ours.features += [features for features in theirs.features if features not in ours.features]
        ours.pca_sees_test_rows |= theirs.pca_sees_test_rows
        ours.greater_is_better |= theirs.greater_is_better
        ours.notes += theirs.notes
        for run in theirs.conditions:
            renamed_methods = [names[method] for method in run.methods if method in names]
            ours.merged_conditions.append(run.model_copy(update={"methods": renamed_methods}))
        if ours.commit != theirs.commit:
            ours.commit = None
        if not ours.published.source:
            ours.published = theirs.published
        for method, about in theirs.methods.items():
            name = names[method]
            if name != method:
                label = about.label and about.label + name.removeprefix(method)
                about = about.model_copy(update={"family": name, "label": label})
                ours.notes.append(
                    f"The folders hold different methods named {method}, so each bears its folder's name."
                )
            kept = ours.methods.setdefault(name, about.model_copy())
            kept.label = kept.label or about.label
            kept.is_own |= about.is_own
        for name, dataset in theirs.datasets.items():
            known = ours.datasets.setdefault(name, dataset.model_copy(update={"splitting": theirs.splitting(name)}))
            known.skipped = known.skipped | {names.get(method, method): why for method, why in dataset.skipped.items()}
            known.file = known.file or dataset.file
            known.label = known.label or dataset.label
            if dataset.file:
                self.records.setdefault(dataset.file, study.targets[name])
        for identity, file in theirs.cells + theirs.selections:
            renamed = identity._replace(method=names.get(identity.method, ""))
            self._add_record(renamed, file, study.records.get(file), folder)
        if theirs.reference:
            self._add_reference(theirs.reference, study, names)

    def _add_record(self, identity: Identity, file: str, record: Record | None, folder: str) -> None:
        if identity in self.files and _worth(record) <= _worth(self.records.get(self.files[identity])):
            return
        if file in self.records:  # another folder has a different record under this name
            file = f"{file.removesuffix('.npz')}-{digest(folder)}.npz"
        self.files[identity] = file
        if record:
            self.records[file] = record

    def _add_reference(self, reference: Reference, study: StoredStudy, names: Mapping[str, str]) -> None:
        if self.manifest.reference is None:
            self.manifest.reference = reference.model_copy(update={"cells": []})
        ours = self.manifest.reference
        ours.local_calibration_seconds = ours.local_calibration_seconds or reference.local_calibration_seconds
        present = {cell.identity for cell in ours.cells}
        for identity, cell in study.reference_cells.items():
            renamed = identity._replace(method=names[identity.method])
            if renamed not in present:
                ours.cells.append(cell.model_copy(update={"identity": renamed}))


def _differences(studies: Mapping[str, StoredStudy]) -> list[str]:
    """What a reader must be told, though it does not stop a merge."""
    notes = [f"Merged from {', '.join(studies)}."]
    aspects: dict[str, Callable[[Manifest], object]] = {
        "the metric that they were tuned for": lambda manifest: manifest.tuned_for or manifest.metric,
        "their tuning budget": lambda manifest: manifest.tuning.model_dump(),
        "their version of esl11bench": lambda manifest: manifest.version,
        "their commit": lambda manifest: manifest.commit,
        "their seed": lambda manifest: manifest.seed,
        "their threads for a cell": lambda manifest: manifest.threads,
        "the form of their inputs": lambda manifest: manifest.protocol.inputs,
    }
    for aspect, value in aspects.items():
        values = {folder: str(value(study.manifest)) for folder, study in studies.items()}
        if len(set(values.values())) > 1:
            notes.append(f"The folders differ in {aspect}: {'; '.join(f'{v} in {f}' for f, v in values.items())}.")
    names_by_digest = defaultdict(set)
    for study in studies.values():
        for name, about in study.datasets.items():
            names_by_digest[about.digest].add(name)
    twins = [sorted(names) for names in names_by_digest.values() if len(names) > 1]
    return notes + [f"{' and '.join(names)} hold the same rows, so they are not separate evidence." for names in twins]


def _label_apart(described: Mapping[str, MethodInfo | DatasetInfo]) -> None:
    """Two folders may each have given the same label to something else."""
    uses = Counter(about.label or name for name, about in described.items())
    for name, about in described.items():
        if about.label and uses[about.label] > 1:
            about.label = f"{about.label} ({name})"


def merged(studies: Mapping[str, StoredStudy]) -> StoredStudy:
    """`studies` are by the names of their folders. The first gives the metric."""
    first = next(iter(studies.values()))
    if len(studies) == 1:
        return first
    _check_mergeable(studies)
    names, merger = _merged_names(studies), _Merger(first.manifest)
    for folder, study in studies.items():
        merger.add(folder, study, {method: names[folder, method] for method in study.methods})
    manifest, entries = merger.manifest, [Entry(*pair) for pair in merger.files.items()]
    manifest.name = " + ".join(dict.fromkeys(study.manifest.name for study in studies.values()))
    manifest.notes = list(dict.fromkeys(manifest.notes + _differences(studies)))
    _label_apart(manifest.methods)
    _label_apart(manifest.datasets)
    manifest.cells = [entry for entry in entries if entry.identity.method]
    manifest.selections = [entry for entry in entries if not entry.identity.method]
    return StoredStudy(manifest, merger.records)
