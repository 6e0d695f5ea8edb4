"""What can be done with stored results, with no refit. The commands call these."""

import os
import pkgutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import Console

from esl11bench.errors import InputError
from esl11bench.harness.addresses import as_metric_name
from esl11bench.harness.console import plain_console, say
from esl11bench.harness.report.build import write_report
from esl11bench.harness.report.diff import Changes, compare_studies
from esl11bench.harness.report.text import listing
from esl11bench.harness.results import merging
from esl11bench.harness.results.manifest import MANIFEST, find_manifest, read_manifest
from esl11bench.harness.results.store import check_folder, open_store
from esl11bench.harness.results.stored import Results
from esl11bench.harness.results.study import NOT_RUN, StoredStudy
from esl11bench.harness.stats import scorers
from esl11bench.harness.stats.metrics import Metric

if TYPE_CHECKING:
    from esl11bench.harness.report.history import History

Folder = str | os.PathLike[str]
Names = str | Sequence[str]

_SCORE_ANEW = "Give --metric a score that can be computed from their predictions."


def _paths(folders: Folder | Sequence[Folder]) -> list[Path]:
    """Each once, however it is spelled."""
    given = [folders] if isinstance(folders, str | os.PathLike) else folders
    if not given:
        raise InputError("Give at least one results folder")
    unique: dict[Path, Path] = {}
    for path in map(Path, given):
        unique.setdefault(path.resolve(), path)
    return list(unique.values())


def _read(paths: list[Path]) -> dict[str, StoredStudy]:
    """By the shortest ends of their paths that tell them apart."""
    parts = [path.resolve().parts for path in paths]
    depth = 1
    while len({own[-depth:] for own in parts}) < len(parts):
        depth += 1
    return {Path(*own[-depth:]).as_posix(): StoredStudy.read(path) for own, path in zip(parts, paths, strict=True)}


def _split(given: Names, whole_names: Collection[str] = ()) -> list[str]:
    """Text is split at its commas, unless it is one of `whole_names`."""
    names = []
    for text in [given] if isinstance(given, str) else given:
        names += [text] if text in whole_names else [part.strip() for part in text.split(",") if part.strip()]
    return names


def _chosen(kind: str, wanted: Names | None, labels: dict[str, str]) -> list[str]:
    if wanted is None:
        return list(labels)
    return merging.find_names(kind, _split(wanted, [*labels, *labels.values()]), labels)


@contextmanager
def importing_from(folders: Sequence[str] = ()) -> Iterator[None]:
    """Find the user's modules in these folders and in the working one, as a study does, and leave no files there."""
    search_path, no_bytecode = list(sys.path), sys.dont_write_bytecode
    sys.path[:0] = [*folders, str(Path.cwd())]
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = search_path, no_bytecode


def _import_scorer(address: str) -> scorers.Scorer:
    """Only ever an address that the user gave, never one from the results."""
    try:
        with importing_from():
            return pkgutil.resolve_name(address)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot import the metric {address}: {type(error).__name__}: {error}") from None


def _own_metric(study: StoredStudy, metric: str | scorers.Scorer) -> Metric:
    if not isinstance(metric, str):
        return scorers.scorer_metric(scorers.scorer_name(metric), metric)
    try:
        scorer = _import_scorer(metric)
    except InputError:
        if metric not in study.manifest.greater_is_better:
            raise
        return study.find_metric(metric)  # its values were stored
    return scorers.scorer_metric(metric, scorer)


def _ranked_by(study: StoredStudy, metric: str | scorers.Scorer) -> StoredStudy:
    if isinstance(metric, str):
        metric = as_metric_name(metric)
    if isinstance(metric, str) and not scorers.is_own_scorer(metric):
        for dataset, about in study.datasets.items():
            scorers.check_metric(metric, about.task, study.rehearsal(dataset), dataset)
        return merging.ranked_by(study, scorers.find_metric(metric), is_own=False)
    own = _own_metric(study, metric)
    try:
        return merging.ranked_by(study, own, is_own=True)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The metric {own.name} failed: {type(error).__name__}: {error}") from None


def _stored_metric(study: StoredStudy, name: str) -> Metric:
    """A metric that the study's cells can give without any code of the user's."""
    return study.find_metric(name) if scorers.is_own_scorer(name) else _ranked_by(study, name).metric


def _noting_left_out(study: StoredStudy, kind: str, labels: dict[str, str], kept: list[str]) -> StoredStudy:
    """A report that was cut down must not pass for the whole, least of all where it replaces the folder's own."""
    left_out = [label for name, label in labels.items() if name not in kept]
    if not left_out:
        return study
    return merging.with_note(study, f"These {kind} were run too, but are left out here: {listing(left_out, 20)}.")


def _with_datasets(studies: dict[str, StoredStudy], wanted: Names | None) -> dict[str, StoredStudy]:
    """A folder that has none of them is dropped."""
    if wanted is None:
        return studies
    labels = {name: study.set_label(name) for study in studies.values() for name in study.datasets}
    datasets = _chosen("data set", wanted, labels)
    cut = {folder: merging.narrowed(study, datasets, study.methods) for folder, study in studies.items()}
    return {
        folder: _noting_left_out(study, "data sets", labels, datasets)
        for folder, study in cut.items()
        if study.datasets
    }


def _method_labels(study: StoredStudy) -> dict[str, str]:
    return {method: study.label(method) for method in study.methods}


def _check_ranked(merge: StoredStudy) -> None:
    if any(merge.ranked_sets(features) for features in merge.features):
        return
    absent = {f"{name} lacks {method}" for (name, _, method), run in merge.summaries.items() if run.state == NOT_RUN}
    raise InputError(
        f"Cannot merge these folders: their data sets differ, and none has every method ({listing(sorted(absent))}). "
        "Methods of one name whose code or settings differ are kept apart. Keep those that they share with --methods."
    )


def _derived(
    studies: dict[str, StoredStudy], metric: str | scorers.Scorer | None, methods: Names | None, focus: str | None
) -> StoredStudy:
    study = merging.merged(studies)
    if methods is not None:
        labels = _method_labels(study)
        study = merging.narrowed(study, list(study.datasets), _chosen("method", methods, labels))
        study = _noting_left_out(study, "methods", labels, study.methods)
    if metric is not None:
        study = _ranked_by(study, metric)
    merging.check_stored_scores(studies, study.metric, _SCORE_ANEW)
    if len(studies) > 1:
        _check_ranked(study)
    if focus is not None:
        [method] = merging.find_names("method", [focus], _method_labels(study))
        study = merging.focused(study, method)
    return study


def _check_destination(out: Path, sources: list[Path]) -> None:
    if out.resolve() in [source.resolve() for source in sources]:
        raise InputError(f"{out} is one of the folders being read, which are never changed. Give --out another.")
    check_folder(out)
    if (manifest := find_manifest(out)) and not manifest.sources:
        raise InputError(f"{out} holds the results of a run, which this would replace. Give --out another folder.")


def _write_folder(study: StoredStudy, sources: list[str], out: Path, console: Console) -> StoredStudy:
    """A whole results folder, which stands without its sources."""
    manifest = study.manifest.model_copy(update={"sources": sources})
    study = StoredStudy(manifest, study.records, study.metric)
    files = [about.file for about in manifest.datasets.values()]
    files += [entry.file for entry in manifest.selections + manifest.cells]
    with open_store(out) as store:
        for file in files:
            if file and file in study.records:
                store.write(file, study.records[file].to_bytes())
        store.write(MANIFEST, manifest.to_bytes())
        write_report(study, store, console)
    return study


def report_on(
    folders: Folder | Sequence[Folder],
    metric: str | scorers.Scorer | None,
    methods: Names | None,
    datasets: Names | None,
    focus: str | None,
    out: Folder | None,
    console: Console,
) -> tuple[StoredStudy, Path | None]:
    """The study that `make_report` describes, and the folder that now holds its report."""
    paths = _paths(folders)
    for path in paths:
        read_manifest(path)
    in_place = len(paths) == 1 and (out is None or Path(out).resolve() == paths[0].resolve())
    if out is not None and not in_place:
        _check_destination(Path(out), paths)
    with ExitStack() as stack:
        store = stack.enter_context(open_store(paths[0])) if in_place else None
        studies = _with_datasets(_read(paths), datasets)
        study = _derived(studies, metric, methods, focus)
        if store:
            write_report(study, store, console)
            if methods is not None or datasets is not None:
                say(
                    console,
                    f"Only what you chose is now in the tables of {paths[0]}. A plain `report` restores the rest.",
                )
            return study, paths[0]
    if out is None:
        return study, None
    return _write_folder(study, list(studies), Path(out), console), Path(out)


def make_report(
    folders: Folder | Sequence[Folder],
    *,
    metric: str | scorers.Scorer | None = None,
    methods: Names | None = None,
    datasets: Names | None = None,
    focus: str | None = None,
    out: Folder | None = None,
) -> Results:
    """Merge, cut down or re-rank stored results, and write their report. Nothing is fitted.

    Parameters
    ----------
    folders : path or sequence of paths
        Results folders. Any data set that two share must have the same data and splits. Their cells never change.
    metric : str or scorer, optional
        One of ours, the name of one of scikit-learn's scorers, or a `make_scorer` object or its `module:name`.
        By default, the first folder's.
    methods, datasets : str or sequence of str, optional
        Those to keep, by name or display name.
    focus : str, optional
        A method to set against each rival.
    out : path, optional
        Where to write a new results folder. Without it, one folder's own tables and figures are rewritten, and
        several folders are merged in memory only.

    Returns
    -------
    Results
        The scores, ranks and predictions that remain.
    """
    return Results(*report_on(folders, metric, methods, datasets, focus, out, plain_console(quiet=True)))


def history_of(
    folders: Folder | Sequence[Folder],
    metric: str | scorers.Scorer | None,
    methods: Names | None,
    datasets: Names | None,
    out: Folder | None,
) -> "History":
    from esl11bench.harness.report.history import History  # Matplotlib is slow to import

    if out is not None and find_manifest(Path(out)):
        raise InputError(f"{out} is a results folder, whose report this would replace. Give --out another folder.")
    runs = _with_datasets(_read(_paths(folders)), datasets)
    if len({study.manifest.task for study in runs.values()}) > 1:
        raise InputError("Some of these runs are of classification and others of regression")
    labels = {method: study.label(method) for study in runs.values() for method in study.methods}
    kept = _chosen("method", methods, labels)
    runs = {run: merging.narrowed(study, list(study.datasets), kept) for run, study in runs.items()}
    if metric is None:
        first = next(iter(runs.values())).metric
        runs = {run: StoredStudy(study.manifest, study.records, first) for run, study in runs.items()}
    else:
        runs = {run: _ranked_by(study, metric) for run, study in runs.items()}
    merging.check_stored_scores(runs, next(iter(runs.values())).metric, _SCORE_ANEW)
    found = History(runs)
    if out is not None:
        with open_store(Path(out)) as store:
            store.replace_outputs(found.files())
    return found


def history(
    folders: Folder | Sequence[Folder],
    *,
    metric: str | scorers.Scorer | None = None,
    methods: Names | None = None,
    datasets: Names | None = None,
    out: Folder | None = None,
) -> pd.DataFrame:
    """Scores and times across runs.

    Parameters
    ----------
    folders : path or sequence of paths
        Results folders. They are shown in the order of their git commits if all recorded one, and otherwise as given.
    metric, methods, datasets : optional
        As for `make_report`.
    out : path, optional
        A folder for the table, the plot, and a page that holds both.

    Returns
    -------
    DataFrame
        A row for each run, data set, feature set and method: its `status`; its `score`, `cpu_seconds`,
        wall-clock `seconds`, `predict_seconds` and `peak_mb` as means over splits, and the run's `commit` and whether
        the code was `dirty`.
    """
    return history_of(folders, metric, methods, datasets, out).frame


def diff(
    old: Folder, new: Folder, *, metrics: Names | None = None, slower: float = 1.5, larger: float = 1.25
) -> Changes:
    """What got worse, slower or larger, failed or vanished between two results folders.

    Parameters
    ----------
    old, new : path
        Results folders.
    metrics : str or sequence of str, optional
        The scores to test, the main one first. By default, the old folder's metric and then every other of ours.
    slower, larger : float
        How many times more processor time, and memory, counts as a regression.

    Returns
    -------
    Changes
        It prints as the command's output, and has `is_regression` and `to_markdown()`.
    """
    for option, ratio in ("--slower", slower), ("--larger", larger):
        if not ratio > 1:
            raise InputError(f"{option} must be above 1, not {ratio}")
    before, after = StoredStudy.read(Path(old)), StoredStudy.read(Path(new))
    if metrics is None:
        return compare_studies(before, after, slower, larger)
    names = dict.fromkeys(map(as_metric_name, _split(metrics)))
    if not names:
        raise InputError("--metrics names no score")
    return compare_studies(before, after, slower, larger, [_stored_metric(before, name) for name in names])
