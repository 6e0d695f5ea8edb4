"""Dividing a suite's cells into those that the shipped scores give and those to fit here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product

from esl11bench.errors import unknown
from esl11bench.harness.data.catalogue import SUITE_SETS
from esl11bench.harness.data.suites import SUITES, find_set, suite_names
from esl11bench.harness.data.tabarena.sets import TABARENA
from esl11bench.harness.reference.calibration import calibration_seconds
from esl11bench.harness.reference.shipped import Provenance, Shipped, recipe
from esl11bench.harness.results.manifest import DatasetInfo, Manifest, Reference
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.harness.stats.metrics import MIXED, metrics_for
from esl11bench.harness.stats.scorers import check_metric, from_other_scores, rehearsal
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.methods import GivenEstimator, choose_methods
from esl11bench.harness.study.plan import Spared
from esl11bench.harness.study.sources import source_names
from esl11bench.harness.study.spec import PRESETS, Source, Study, read_study

BOOK_PRESETS = ("nips2003", "zip", "mnist")
SHIPPING_PRESETS = (*SUITES, TABARENA, *BOOK_PRESETS)  # those that may have shipped scores
STAND_INS = {"gisette": "gisette-valid"}  # which a reference holds if it was made without the whole set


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
    spared: Spared = field(default_factory=Spared)


@cache
def read_preset(suite: str) -> Study:
    if suite not in SHIPPING_PRESETS:
        raise unknown("suite", suite, SHIPPING_PRESETS)
    study, _ = read_study(str(PRESETS[suite]))
    return study


def suite_task(suite: str) -> str:
    if suite == TABARENA:
        return MIXED
    return "regression" if suite in SUITES and not SUITE_SETS[suite_names(suite)[0]].classes else "classification"


def suite_splits(suite: str, shipped: Shipped) -> dict[str, int]:
    """The suite's sets, by their names in the reference, with the number of splits of each."""
    if suite in SUITES:
        return {name: SUITE_SETS[name].splits for name in suite_names(suite)}
    return {shipped_name(name, shipped): 1 for name in source_names(read_preset(suite).datasets)}


def shipped_name(name: str, shipped: Shipped) -> str:
    stand_in = STAND_INS.get(name, name)
    return stand_in if stand_in in shipped.about.datasets and name not in shipped.about.datasets else name


def preset_method(suite: str, name: str) -> Method:
    """A built-in method, as the suite's preset amends it."""
    return choose_methods(read_preset(suite).model_copy(update={"methods": [name]}), [], suite_task(suite))[0]


def divide(study: Study, estimators: Sequence[GivenEstimator] = ()) -> Division:
    """Find the shipped scores that can serve a study. This reads no data set, and imports no method.

    A method that has none is fitted if the user chose or changed it. If it is only on the preset's list it is left
    out, since nobody asked for what may be hours of fitting.
    """
    suite = study.suite or ""
    preset, task, shipped = read_preset(suite), suite_task(suite), Shipped.read(suite)
    if not shipped.cells:
        return Division(task, [])
    sources, n_splits = _named_sources(study, shipped)
    if obstacle := _obstacle(study, preset, task, sources, n_splits):
        return Division(task, [f"Every method is fitted here, since the reference scores {obstacle}."])
    features = [name for name in preset.features if name in study.features]
    places = [
        Identity(name, chosen, "", split) for name, n in n_splits.items() for chosen in features for split in range(n)
    ]
    standard = {method.name: recipe(method, preset.tuning) for method in choose_methods(preset, [], task)}
    methods, cells, lacking, left_out = [], [], [], []
    for method in choose_methods(study, estimators, task):
        found = _cells_of(method, study, shipped, places)
        if not found and study.methods == preset.methods and standard.get(method.name) == recipe(method, study.tuning):
            left_out.append(_with_gaps(method, shipped, places))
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
            check_metric(study.metric, info.task, rehearsal(info.classes, None, is_weighted=False), name)
    is_all_served = len(served) == len(methods) and set(study.features) == set(features)
    to_load = [source for source in sources if source.name not in n_splits or not is_all_served]
    notes = _caveats(study, preset, served, reference)
    others = [str(source.name) for source in sources if source.name not in n_splits]
    if others and suite == TABARENA:  # those are its largest sets, and the board places each method by itself
        to_load = [] if is_all_served else to_load
        cells += [Identity(name, "all", method, 0) for name, method in product(others, served)]
        notes.append(f"The reference lacks {len(others)} of the sets. --refit fits its methods on those too.")
    elif others:
        notes.append(f"Every method is fitted here on the sets that the reference lacks: {', '.join(others)}.")
    if lacking:
        notes.append(f"Fitted here, as the reference lacks these sets or settings: {', '.join(lacking)}.")
    if left_out:
        notes.append(
            f"Left out, as the reference lacks some or all of their cells: {', '.join(left_out)}. "
            "To fit them, name them with --methods, or give --refit."
        )
    names = [str(source.name) for source in sources]
    columns = {identity: kept for identity, kept in shipped.about.columns.items() if identity.dataset in n_splits}
    return Division(task, notes, methods, to_load, names, datasets, reference, Spared(set(cells), columns))


def join(manifest: Manifest, division: Division) -> None:
    """Add the shipped cells and their data sets to the manifest of what is fitted here."""
    manifest.notes += division.notes
    if division.reference is None:
        return
    # Without fits of its own, a report has no other times to stand beside, and is the same on every machine.
    local_seconds = calibration_seconds() if manifest.cells else None
    manifest.reference = division.reference.model_copy(update={"local_calibration_seconds": local_seconds})
    places = {name.casefold(): place for place, name in enumerate(division.names)}
    absent = {source.name for source in division.to_load} - set(manifest.datasets)
    datasets = {name: info for name, info in division.datasets.items() if name not in absent} | manifest.datasets
    manifest.datasets = dict(sorted(datasets.items(), key=lambda item: places.get(item[0].casefold(), len(places))))


def _named_sources(study: Study, shipped: Shipped) -> tuple[list[Source], dict[str, int]]:
    """The study's data sets, each with its name; and for those of its suite, how many splits it asks for."""
    own = suite_splits(study.suite or "", shipped)
    spellings = {name.casefold(): name for name in own}
    if study.suite == TABARENA:  # its reference is made on the sets that could be had
        own = {name: n for name, n in own.items() if name in shipped.about.datasets}
    sources, n_splits = [], {}
    for name, source in zip(source_names(study.datasets), study.datasets, strict=True):
        if not source.path:
            member = find_set(name)
            name = spellings.get(shipped_name(name.strip().casefold(), shipped), member.name if member else name)
            if name in own:
                n_splits[name] = min(own[name], study.protocol.splits or own[name])
        sources.append(source.model_copy(update={"name": name}))
    return sources, n_splits


def _obstacle(study: Study, preset: Study, task: str, sources: list[Source], n_splits: dict[str, int]) -> str | None:
    """Why no shipped score can stand in this study, as the end of a sentence about them."""
    if not n_splits:
        return "cover none of these data sets"
    if len({source.name for source in sources}) < len(sources):
        return "need a list of distinct data sets"
    if any(
        getattr(study.protocol, key) != getattr(preset.protocol, key) for key in ("kind", "repeats", "holdout", "cv")
    ):
        return "are for the standard splits"
    if study.protocol.train_sizes:
        return "hold no learning curves"
    if not set(preset.features) & set(study.features):
        return "use all the features" if preset.features == ["all"] else "are on other features"
    if preset.features != ["all"] and study.selection != preset.selection:
        return "are on features that were selected in another way"
    stored = dict.fromkeys(metrics_for(task), 0.5)
    if study.metric and study.metric not in stored and math.isnan(from_other_scores(study.metric, stored)):
        return f"hold only {', '.join(stored)}, from which {study.metric} does not follow"
    return None


def _cells_of(method: Method, study: Study, shipped: Shipped, places: list[Identity]) -> list[Identity]:
    """The method's shipped cells. Empty unless it has them all, with the settings that the study asks for."""
    made = shipped.about.methods.get(method.name)
    if made is None or made.recipe != recipe(method, study.tuning):
        return []
    wanted = [place._replace(method=method.name) for place in places]
    return wanted if all(identity in shipped.cells for identity in wanted) else []


def _with_gaps(method: Method, shipped: Shipped, places: list[Identity]) -> str:
    """The method's name, and the sets that it lacks if they are few enough to leave out instead."""
    gaps = dict.fromkeys(place.dataset for place in places if place._replace(method=method.name) not in shipped.cells)
    if 0 < len(gaps) <= len({place.dataset for place in places}) / 2:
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
    tuned_for = preset.metric or "error"
    if (study.metric or tuned_for) != tuned_for:
        notes.append(f"The reference's methods were tuned for {tuned_for}. --refit tunes them for your metric.")
    if preset.keep:
        notes.append("The figures of a method's epochs, weights and mistakes need its fit. --refit draws them.")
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
