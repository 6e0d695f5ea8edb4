"""Dividing a suite's methods into those that the reference has scored and those to fit here."""

from dataclasses import dataclass, field

from esl11bench.errors import InputError
from esl11bench.harness.data.catalogue import SUITE_SETS
from esl11bench.harness.data.suites import find_set, suite_names
from esl11bench.harness.reference.calibration import calibration_seconds
from esl11bench.harness.reference.shipped import Shipped, recipe
from esl11bench.harness.results.manifest import DatasetInfo, Manifest, Reference
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.harness.stats.metrics import metrics_for
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.describing import describe_study
from esl11bench.harness.study.methods import DEFAULT_METHODS, choose_methods
from esl11bench.harness.study.spec import PRESETS, Study, builtin_specs, read_study


@dataclass
class Division:
    """A method comes whole from the reference or not at all, so that no mean mixes two machines' fits."""

    study: Study
    task: str
    to_fit: Study
    notes: list[str] = field(default_factory=list)  # for the console and the report
    methods: list[Method] = field(default_factory=list)  # those that come from the reference
    datasets: dict[str, DatasetInfo] = field(default_factory=dict)
    reference: Reference | None = None


def read_preset(suite: str) -> Study:
    study, _ = read_study(str(PRESETS[suite]))
    return study


def suite_task(suite: str) -> str:
    return "classification" if SUITE_SETS[suite_names(suite)[0]].classes else "regression"


def builtin_method(name: str, study: Study, task: str) -> Method | None:
    """With the study's amendments. None unless the name stands for just one built-in method."""
    if name.strip().casefold().replace("_", "-") not in builtin_specs():
        return None
    methods = choose_methods(study.model_copy(update={"methods": [name]}), [], task)
    return None if methods[0].swept else methods[0]


def divide(study: Study) -> Division:
    """Reads no data set, and imports no method.

    A method that the reference lacks is fitted if the user chose or changed it. If it is only on the preset's list it
    is left out, since nobody asked for what may be hours of fitting.
    """
    suite = study.suite or ""
    task = suite_task(suite)
    if obstacle := _obstacle(study, task):
        return Division(study, task, study, [f"Every method is fitted here, since the reference scores {obstacle}."])
    preset = read_preset(suite)
    shipped = Shipped.read(suite)
    n_splits = _splits_by_set(study)
    served, cells, to_fit, lacking, left_out = [], [], [], [], []
    for name in [*DEFAULT_METHODS[task], *study.method] if study.methods is None else study.methods:
        method = builtin_method(name, study, task)
        if method is None:
            to_fit.append(name)
        elif method in served:
            continue
        elif found := _cells_of(method, study, shipped, n_splits):
            served.append(method)
            cells += found
        elif study.methods == preset.methods and _is_as_in_preset(method, study, preset, task):
            left_out.append(_with_gaps(method, shipped, n_splits))
        else:
            to_fit.append(name)
            lacking.append(method.name)
    if left_out and not served:
        return Division(study, task, study, ["Every method is fitted here, since the reference has none of them."])

    division = Division(study, task, study.model_copy(update={"methods": to_fit}), methods=served)
    if served:
        division.reference = _reference(shipped, served, cells)
        division.datasets = {name: _first_splits(shipped.about.datasets[name], n) for name, n in n_splits.items()}
        division.notes += _caveats(study, preset, served, division.reference)
    if lacking:
        division.notes.append(f"Fitted here, as the reference lacks these sets or settings: {', '.join(lacking)}.")
    if left_out:
        division.notes.append(
            f"Left out, as the reference lacks some or all of their cells: {', '.join(left_out)}. "
            "To fit them, name them with --methods, or give --refit."
        )
    return division


def join(manifest: Manifest, division: Division) -> None:
    """Add the reference's methods and cells to the manifest of what is fitted here."""
    manifest.notes += division.notes
    if division.reference is None:
        return
    served = describe_study(division.study, division.task, division.methods).methods
    for name in manifest.methods:
        if name in served:
            raise InputError(f"Your estimator has the name of the built-in {name}. Use --estimator NAME=module:name.")
    # Without fits of its own, a report has no other times to stand beside, and is the same on every machine.
    local_seconds = calibration_seconds() if manifest.methods else None
    manifest.reference = division.reference.model_copy(update={"local_calibration_seconds": local_seconds})
    manifest.methods = served | manifest.methods
    manifest.datasets = division.datasets | manifest.datasets


def _obstacle(study: Study, task: str) -> str | None:
    """Why no reference score can stand in this study, as the end of a sentence about them."""
    for source in study.datasets:
        member = find_set(source.name or "")
        if source.path or member is None or member.suite != study.suite:
            return f"do not cover {source.path or source.name}"
    if len(_splits_by_set(study)) != len(study.datasets) or not study.datasets:
        return "need a list of distinct data sets"
    if study.protocol.kind != "standard":
        return "are for the standard splits"
    if study.protocol.train_sizes:
        return "hold no learning curves"
    if set(study.features) != {"all"}:
        return "use all the features"
    if study.metric and study.metric not in metrics_for(task):
        return f"hold only {', '.join(metrics_for(task))}"
    return None


def _splits_by_set(study: Study) -> dict[str, int]:
    members = [find_set(source.name or "") for source in study.datasets]
    return {member.name: min(member.splits, study.protocol.splits or member.splits) for member in members if member}


def _cells_of(method: Method, study: Study, shipped: Shipped, n_splits: dict[str, int]) -> list[Cell]:
    """Empty unless the reference has them all, with the settings that the study asks for."""
    made = shipped.about.methods.get(method.name)
    if made is None or made.recipe != recipe(method, study.tuning):
        return []
    wanted = [Identity(name, "all", method.name, split) for name, n in n_splits.items() for split in range(n)]
    if not all(identity in shipped.cells for identity in wanted):
        return []
    return [shipped.cells[identity] for identity in wanted]


def _with_gaps(method: Method, shipped: Shipped, n_splits: dict[str, int]) -> str:
    """The method's name, and the sets that it lacks if they are few enough to leave out instead."""
    gaps = [name for name, n in n_splits.items() if Identity(name, "all", method.name, n - 1) not in shipped.cells]
    if 0 < len(gaps) <= len(n_splits) / 2:
        return f"{method.name} (it lacks {', '.join(gaps)})"
    return method.name


def _is_as_in_preset(method: Method, study: Study, preset: Study, task: str) -> bool:
    standard = builtin_method(method.name, preset, task)
    return standard is not None and recipe(standard, preset.tuning) == recipe(method, study.tuning)


def _first_splits(info: DatasetInfo, n_splits: int) -> DatasetInfo:
    if n_splits == info.n_splits:
        return info
    changes = {"n_splits": n_splits, "split_digests": info.split_digests[:n_splits]}
    return info.model_copy(update=changes | {"protocol": "holdout", "splitting": f"{n_splits} of its standard splits"})


def _reference(shipped: Shipped, served: list[Method], cells: list[Cell]) -> Reference:
    sources = [shipped.about.methods[method.name] for method in served]
    return Reference(
        version=" and ".join(sorted({source.version for source in sources})),
        processor=" and ".join(sorted({source.processor for source in sources})),
        made=max(source.made for source in sources),
        calibration_seconds=shipped.about.calibration_seconds,
        cells=cells,
    )


def _caveats(study: Study, preset: Study, served: list[Method], reference: Reference) -> list[str]:
    names = ", ".join(method.name for method in served)
    notes = [f"From the reference scores of esl11bench {reference.version}, and not fitted here: {names}."]
    if study.metric != preset.metric:
        notes.append(f"The reference's methods were tuned for {preset.metric}. --refit tunes them for your metric.")
    if study.seed != preset.seed:
        notes.append(f"The reference's methods were fitted with seed {preset.seed}. The splits are the same.")
    return notes
