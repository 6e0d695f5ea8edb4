"""Tables of what happened inside the cells, and where they came from."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.exhibits.base import dataset_name, method_name, row_names
from esl11bench.harness.report.protocol import caption, protocol_text, reference_text
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import fixed, listing, number
from esl11bench.harness.results.records import Cell, SamplerDiagnostics, Selection
from esl11bench.harness.results.study import StoredStudy

_MOST_WARNINGS = 30


def _cells_by_method(study: StoredStudy) -> dict[tuple[str, str, str], list[Cell]]:
    """Group the cells by data set, features and method, leaving out the points of learning curves."""
    groups = defaultdict(list)
    for identity, cell in study.cells.items():
        if identity.train_size is None:
            groups[identity[:3]].append(cell)
    return groups


def _spelled(settings: Mapping[str, object]) -> str:
    return "; ".join(f"{key} = {json.dumps(value, default=str, ensure_ascii=False)}" for key, value in settings.items())


def _selection_row(study: StoredStudy, dataset: str, step: str, selections: list[Selection]) -> list[str]:
    kept = [selection.columns for selection in selections if selection.columns is not None]
    is_probe, probes = study.targets[dataset].is_probe, ["", ""]
    if is_probe is not None and step != "pca":  # a component is none of the columns
        among_kept = float(np.mean([is_probe[columns].mean() for columns in kept]))
        probes = [fixed(100 * is_probe.mean(), 1), fixed(100 * among_kept, 1)]
    n_offered = np.mean([selection.n_offered or 0 for selection in selections])
    n_kept = np.mean([len(columns) for columns in kept])
    times = np.array([one.cpu_seconds if study.has_processor_times else one.seconds for one in selections], float)
    return [dataset_name(study, dataset), step, f"{n_offered:,.0f}", f"{n_kept:,.0f}", *probes, number(times.mean(), 2)]


def selection_table(findings: Findings) -> Iterator[Table]:
    study, by_step = findings.study, defaultdict(list)
    for identity, selection in study.selections.items():
        if selection.is_ok and identity.train_size is None:
            by_step[identity.dataset, identity.features].append(selection)
    rows = [_selection_row(study, dataset, step, selections) for (dataset, step), selections in by_step.items()]
    header = ["Data set", "Step", "Offered", "Kept", "Probes, % of all", "Probes, % of kept", "Seconds"]
    yield Table("selection", "Feature selection", caption("selection", study), header, rows, 2).without_blank_columns()


def _worst(choose: Callable[[list[float]], float], values: Iterable[float | None], decimals: int = 2) -> str:
    known = [value for value in values if value is not None]
    return fixed(choose(known), decimals) if known else ""


def _sampler_health(fits: list[SamplerDiagnostics]) -> list[str]:
    statuses = sorted(Counter(fit.status for fit in fits).items())
    judged = [fit.mixed for fit in fits if fit.mixed is not None]
    return [
        ", ".join(f"{count} {status}" if len(fits) > 1 else status for status, count in statuses),
        f"{sum(judged)} of {len(judged)}" if judged else "",
        _worst(min, (fit.acceptance for fit in fits)),
        str(sum(fit.divergences for fit in fits)),
        _worst(max, (fit.rhat for fit in fits)),
        _worst(max, (fit.rhat_log_likelihood for fit in fits)),
        _worst(min, (fit.ess for fit in fits), 0),
    ]


def sampler_table(findings: Findings) -> Iterator[Table]:
    study, rows = findings.study, []
    for key, cells in _cells_by_method(study).items():
        if fits := [cell.sampler for cell in cells if cell.sampler]:
            rows.append([*row_names(study, *key), *_sampler_health(fits)])
    header = [
        "Data set", "Features", "Method", "Status", "Fully mixed", "Acceptance", "Divergences", "R-hat",
        "Likelihood R-hat", "ESS",
    ]  # fmt: skip
    yield Table("sampler", "Sampler health", caption("sampler", study), header, rows, 4).without_blank_columns()


def methods_table(findings: Findings) -> Iterator[Table]:
    study, by_family = findings.study, {}
    for method, about in study.manifest.methods.items():
        parts = {
            "first": ", ".join(str(step.get("make", "")) for step in about.before),
            "fixed": _spelled({key: value for key, value in about.params.items() if key not in about.swept}),
            "swept": ", ".join(about.swept),
            "searched": _spelled(about.search),
            "rounds chosen": about.staged,
            "budget": caption("method_budget", study, method),
        }
        details = [
            about.estimator or "an object from Python",
            *(f"{kind}: {how}" for kind, how in parts.items() if how),
        ]
        by_family[about.family] = [about.family if about.swept else method_name(study, method), " / ".join(details)]
    yield Table(
        "methods", "Methods", protocol_text(study), ["Method", "Estimator and settings"], [*by_family.values()], 2
    )


def settings_table(findings: Findings) -> Iterator[Table]:
    study, rows = findings.study, []
    for key, cells in _cells_by_method(study).items():
        if chosen := Counter(_spelled(dict(sorted(cell.settings.items()))) for cell in cells if cell.settings):
            rows.append([*row_names(study, *key), chosen.most_common(1)[0][0]])
    header = ["Data set", "Features", "Method", "Settings"]
    yield Table("settings", "Tuned settings", caption("settings", study), header, rows, 4).without_blank_columns()


def failures_table(findings: Findings) -> Iterator[Table]:
    study, rows = findings.study, []
    for identity, cell in study.cells.items():
        if not cell.is_ok:
            size = "" if identity.train_size is None else f", {identity.train_size} rows"
            rows.append([*row_names(study, *identity[:3]), f"{identity.split}{size}", cell.status, cell.message])
    header = ["Data set", "Features", "Method", "Split", "Status", "Message"]
    yield Table("failures", "Failed cells", caption("failures", study), header, rows, 6).without_blank_columns()


def warnings_table(findings: Findings) -> Iterator[Table]:
    study = findings.study
    counts = Counter((identity.method, warning) for identity, cell in study.cells.items() for warning in cell.warnings)
    commonest = counts.most_common(_MOST_WARNINGS)
    rows = [[method_name(study, method), warning, str(count)] for (method, warning), count in commonest]
    yield Table("warnings", "Warnings", caption("warnings", study), ["Method", "Warning", "Cells"], rows, 2)


def library_versions(study: StoredStudy, of_reference: bool = False) -> dict[str, set[str]]:
    """Give the versions of each library behind the cells that were fitted here, or else behind the shipped ones."""
    versions = defaultdict(set)
    for cell in (study.reference_cells if of_reference else study.run_cells).values():
        for name, version in ({"esl11bench": cell.version} | cell.libraries).items():
            if version:
                versions[name].add(version)
    return versions


def _versions_text(versions: Mapping[str, set[str]]) -> str:
    return ", ".join(f"{name} {listing(sorted(found))}" for name, found in versions.items())


def provenance_table(findings: Findings) -> Iterator[Table]:
    study = findings.study
    finished = sorted(cell.finished for cell in study.run_cells.values() if cell.finished)
    items = {
        "Versions": _versions_text(library_versions(study)),
        "Commit": str(study.manifest.commit or ""),
        "Machines": listing(study.machines),
        "Cells finished": " to ".join(finished[:1] + finished[-1:]),
        "Reference": reference_text(study),
        "Libraries of the reference": _versions_text(library_versions(study, of_reference=True)),
        "Made from": listing(study.manifest.sources, 30),
    }
    rows = [[item, value] for item, value in items.items() if value]
    for name, about in study.datasets.items():
        classes = f", {len(about.classes)} classes" if about.classes else ""
        facts = [f"{about.n_rows:,} rows, {about.n_columns:,} columns{classes}", f"digest {about.digest}"]
        facts += [f"{method} does not apply: {reason}" for method, reason in about.skipped.items()]
        rows.append([f"Data: {study.set_label(name)}", "; ".join(facts)])
    yield Table("provenance", "Provenance", protocol_text(study), ["Item", "Value"], rows, 2)
