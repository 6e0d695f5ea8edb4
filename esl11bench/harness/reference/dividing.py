"""Dividing a suite's cells into those that the shipped scores give and those to fit here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from esl11bench.harness.data.catalogue import SUITE_SETS
from esl11bench.harness.data.suites import find_set, suite_names
from esl11bench.harness.reference.calibration import calibration_seconds
from esl11bench.harness.reference.shipped import Provenance, Shipped, recipe
from esl11bench.harness.results.manifest import DatasetInfo, Manifest, Reference
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.harness.stats.metrics import metrics_for
from esl11bench.harness.stats.scorers import check_metric, from_other_scores, rehearsal
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.methods import GivenEstimator, choose_methods
from esl11bench.harness.study.sources import source_names
from esl11bench.harness.study.spec import PRESETS, Source, Study, read_study


@dataclass
class Division:
    """On the suite's sets, a method's scores are all shipped or all fitted, so that no mean mixes two editions."""

    task: str
    notes: list[str]  # for the console and the report
    methods: list[Method] = field(default_factory=list)  # those to rank, whether shipped or fitted
    to_load: list[Source] = field(default_factory=list)  # the data sets that have a cell to fit
    names: list[str] = field(default_factory=list)  # of all the study's data sets
    datasets: dict[str, DatasetInfo] = field(default_factory=dict)  # those that have shipped scores
    reference: Reference | None = None  # None if no shipped score serves, and the study is fitted as it stands


def read_preset(suite: str) -> Study:
    study, _ = read_study(str(PRESETS[suite]))
    return study


def suite_task(suite: str) -> str:
    return "classification" if SUITE_SETS[suite_names(suite)[0]].classes else "regression"


def preset_method(suite: str, name: str) -> Method:
    """A built-in method, as the suite's preset amends it."""
    return choose_methods(read_preset(suite).model_copy(update={"methods": [name]}), [], suite_task(suite))[0]


def divide(study: Study, estimators: Sequence[GivenEstimator] = ()) -> Division:
    """Find the shipped scores that can serve a study. This reads no data set, and imports no method.

    A method that has none is fitted if the user chose or changed it. If it is only on the preset's list it is left
    out, since nobody asked for what may be hours of fitting.
    """
    suite = study.suite or ""
    task = suite_task(suite)
    sources, n_splits = _named_sources(study)
    if obstacle := _obstacle(study, task, sources, n_splits):
        return Division(task, [f"Every method is fitted here, since the reference scores {obstacle}."])
    preset = read_preset(suite)
    shipped = Shipped.read(suite)
    standard = {method.name: recipe(method, preset.tuning) for method in choose_methods(preset, [], task)}
    methods, cells, lacking, left_out = [], [], [], []
    for method in choose_methods(study, estimators, task):
        found = _cells_of(method, study, shipped, n_splits)
        if not found and study.methods == preset.methods and standard.get(method.name) == recipe(method, study.tuning):
            left_out.append(_with_gaps(method, shipped, n_splits))
            continue
        methods.append(method)
        cells += found
        if not found and method.is_builtin:
            lacking.append(method.name)
    if not cells:
        return Division(task, ["Every method is fitted here, since the reference has none of them as they are set."])

    served = {identity.method: shipped.about.methods[identity.method] for identity in cells}
    reference = _reference(shipped, served, [shipped.cells[identity] for identity in cells])
    datasets = {name: _first_splits(shipped.about.datasets[name], n) for name, n in n_splits.items()}
    if study.metric:
        for name, info in datasets.items():
            check_metric(study.metric, task, rehearsal(info.classes, None, is_weighted=False), name)
    is_all_served = len(served) == len(methods) and set(study.features) == {"all"}
    to_load = [source for source in sources if source.name not in n_splits or not is_all_served]
    notes = _caveats(study, preset, served, reference)
    if others := [str(source.name) for source in sources if source.name not in n_splits]:
        notes.append(f"Every method is fitted here on the sets that the reference lacks: {', '.join(others)}.")
    if lacking:
        notes.append(f"Fitted here, as the reference lacks these sets or settings: {', '.join(lacking)}.")
    if left_out:
        notes.append(
            f"Left out, as the reference lacks some or all of their cells: {', '.join(left_out)}. "
            "To fit them, name them with --methods, or give --refit."
        )
    return Division(task, notes, methods, to_load, [str(source.name) for source in sources], datasets, reference)


def join(manifest: Manifest, division: Division) -> None:
    """Add the shipped cells and their data sets to the manifest of what is fitted here."""
    manifest.notes += division.notes
    if division.reference is None:
        return
    # Without fits of its own, a report has no other times to stand beside, and is the same on every machine.
    local_seconds = calibration_seconds() if manifest.cells else None
    manifest.reference = division.reference.model_copy(update={"local_calibration_seconds": local_seconds})
    places = {name.casefold(): place for place, name in enumerate(division.names)}
    datasets = division.datasets | manifest.datasets
    manifest.datasets = dict(sorted(datasets.items(), key=lambda item: places.get(item[0].casefold(), len(places))))


def _named_sources(study: Study) -> tuple[list[Source], dict[str, int]]:
    """The study's data sets, each with its name; and for those of its suite, how many splits it asks for."""
    sources, n_splits = [], {}
    for name, source in zip(source_names(study.datasets), study.datasets, strict=True):
        member = None if source.path else find_set(name)
        sources.append(source.model_copy(update={"name": member.name if member else name}))
        if member and member.suite == study.suite:
            n_splits[member.name] = min(member.splits, study.protocol.splits or member.splits)
    return sources, n_splits


def _obstacle(study: Study, task: str, sources: list[Source], n_splits: dict[str, int]) -> str | None:
    """Why no shipped score can stand in this study, as the end of a sentence about them."""
    if not n_splits:
        return "cover none of these data sets"
    if len({source.name for source in sources}) < len(sources):
        return "need a list of distinct data sets"
    if study.protocol.kind != "standard":
        return "are for the standard splits"
    if study.protocol.train_sizes:
        return "hold no learning curves"
    if "all" not in study.features:
        return "use all the features"
    stored = dict.fromkeys(metrics_for(task), 0.5)
    if study.metric and study.metric not in stored and math.isnan(from_other_scores(study.metric, stored)):
        return f"hold only {', '.join(stored)}, from which {study.metric} does not follow"
    return None


def _cells_of(method: Method, study: Study, shipped: Shipped, n_splits: dict[str, int]) -> list[Identity]:
    """The method's shipped cells. Empty unless it has them all, with the settings that the study asks for."""
    made = shipped.about.methods.get(method.name)
    if made is None or made.recipe != recipe(method, study.tuning):
        return []
    wanted = [Identity(name, "all", method.name, split) for name, n in n_splits.items() for split in range(n)]
    return wanted if all(identity in shipped.cells for identity in wanted) else []


def _with_gaps(method: Method, shipped: Shipped, n_splits: dict[str, int]) -> str:
    """The method's name, and the sets that it lacks if they are few enough to leave out instead."""
    gaps = [name for name, n in n_splits.items() if Identity(name, "all", method.name, n - 1) not in shipped.cells]
    if 0 < len(gaps) <= len(n_splits) / 2:
        return f"{method.name} (it lacks {', '.join(gaps)})"
    return method.name


def _first_splits(info: DatasetInfo, n_splits: int) -> DatasetInfo:
    if n_splits == info.n_splits:
        return info
    changes = {"n_splits": n_splits, "split_digests": info.split_digests[:n_splits]}
    return info.model_copy(update=changes | {"protocol": "holdout", "splitting": f"{n_splits} of its standard splits"})


def _reference(shipped: Shipped, served: dict[str, Provenance], cells: list[Cell]) -> Reference:
    return Reference(
        version=" and ".join(sorted({made.version for made in served.values()})),
        processor=" and ".join(sorted({made.processor for made in served.values()})),
        made=max(made.made for made in served.values()),
        calibration_seconds=shipped.about.calibration_seconds,
        cells=cells,
    )


def _some(names: list[str], served: dict[str, Provenance]) -> str:
    """The names, or if they are most of the methods that are served, the exceptions."""
    others = [name for name in served if name not in names]
    if len(others) >= len(names):
        return ", ".join(names)
    return f"all methods but {', '.join(others)}" if others else "all methods"


def _caveats(study: Study, preset: Study, served: dict[str, Provenance], reference: Reference) -> list[str]:
    notes = [f"From the reference scores of esl11bench {reference.version}, and not fitted here: {', '.join(served)}."]
    if study.metric != preset.metric:
        notes.append(f"The reference's methods were tuned for {preset.metric}. --refit tunes them for your metric.")
    if study.seed != preset.seed:
        notes.append(f"The reference's methods were fitted with seed {preset.seed}. The splits are the same.")
    if names := [name for name, made in served.items() if made.seeded_by_name]:
        notes.append(f"--refit uses other seeds than those that made the reference scores of {_some(names, served)}.")
    if names := [name for name, made in served.items() if not made.libraries]:
        notes.append(
            f"The library versions that made the reference scores of {_some(names, served)} were not recorded."
        )
    if any(made.reproduced_with for made in served.values()):
        notes.append("In their place, the report gives any versions with which a refitted cell had the same score.")
    return notes
