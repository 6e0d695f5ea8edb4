"""Tables of what happened inside the cells, and where they came from."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from esl11bench.harness.report.exhibits.base import Exhibit
from esl11bench.harness.report.protocol import protocol_text, reference_text
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import fixed, listing, number
from esl11bench.harness.results.manifest import MethodInfo
from esl11bench.harness.results.records import Cell, Identity, SamplerDiagnostics, Selection
from esl11bench.harness.results.study import StoredStudy

_MOST_WARNINGS = 30


def _names(study: StoredStudy, identity: Identity) -> tuple[str, str, str]:
    return study.set_label(identity.dataset), identity.features, study.label(identity.method)


def _whole_cells(study: StoredStudy) -> dict[Identity, Cell]:
    """Without the points of learning curves."""
    return {identity: cell for identity, cell in study.cells.items() if identity.train_size is None}


def _spelled(settings: Mapping[str, object]) -> str:
    return "; ".join(f"{key} = {json.dumps(value, default=str, ensure_ascii=False)}" for key, value in settings.items())


class SelectionTable(Exhibit):
    def applies(self) -> bool:
        return any(selection.is_ok for selection in self.study.selections.values())

    def _row(self, dataset: str, step: str, selections: list[Selection]) -> list[str]:
        kept = [selection.columns for selection in selections if selection.columns is not None]
        is_probe, probes = self.study.targets[dataset].is_probe, ["", ""]
        if is_probe is not None and step != "pca":  # a component is none of the columns
            among_kept = float(np.mean([is_probe[columns].mean() for columns in kept]))
            probes = [fixed(100 * is_probe.mean(), 1), fixed(100 * among_kept, 1)]
        n_offered = np.mean([selection.n_offered or 0 for selection in selections])
        n_kept = np.mean([len(columns) for columns in kept])
        seconds = float(np.mean([selection.seconds or 0 for selection in selections]))
        return [self.study.set_label(dataset), step, f"{n_offered:,.0f}", f"{n_kept:,.0f}", *probes, number(seconds, 2)]

    def make(self) -> Table:
        by_step = defaultdict(list)
        for identity, selection in self.study.selections.items():
            if selection.is_ok and identity.train_size is None:
                by_step[identity.dataset, identity.features].append(selection)
        rows = [self._row(dataset, step, selections) for (dataset, step), selections in by_step.items()]
        header = ["Data set", "Step", "Offered", "Kept", "Probes, % of all", "Probes, % of kept", "Seconds"]
        steps = "Each step but pca" if self.study.manifest.pca_sees_test_rows else "Each step"
        caption = (
            f"Means over splits. {steps} sees training rows only; probes are counted where they are known. "
            f"{protocol_text(self.study)}"
        )
        return Table("selection", "Feature selection", caption, header, rows, 2).without_blank_columns()


def _worst(choose: Callable[[list[float]], float], values: Iterable[float | None], decimals: int = 2) -> str:
    known = [value for value in values if value is not None]
    return fixed(choose(known), decimals) if known else ""


class SamplerTable(Exhibit):
    def applies(self) -> bool:
        return any(cell.sampler for cell in self.study.cells.values())

    @staticmethod
    def _health(fits: list[SamplerDiagnostics]) -> list[str]:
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

    def make(self) -> Table:
        by_method = defaultdict(list)
        for identity, cell in _whole_cells(self.study).items():
            if cell.sampler:
                by_method[_names(self.study, identity)].append(cell.sampler)
        rows = [[*names, *self._health(fits)] for names, fits in by_method.items()]
        header = [
            "Data set", "Features", "Method", "Status", "Fully mixed", "Acceptance", "Divergences", "R-hat",
            "Likelihood R-hat", "ESS",
        ]  # fmt: skip
        caption = (
            "The worst over splits. R-hat and effective sample size (ESS) are medians over predictions. "
            f"{protocol_text(self.study)}"
        )
        return Table("sampler", "Sampler health", caption, header, rows, 4).without_blank_columns()


class MethodsTable(Exhibit):
    def applies(self) -> bool:
        return True

    @staticmethod
    def _details(about: MethodInfo) -> str:
        parts = {
            "first": ", ".join(str(step.get("make", "")) for step in about.before),
            "fixed": _spelled({key: value for key, value in about.params.items() if key not in about.swept}),
            "swept": ", ".join(about.swept),
            "searched": _spelled(about.search),
            "rounds chosen": about.staged,
            "budget": about.budget,
        }
        given = [f"{kind}: {what}" for kind, what in parts.items() if what]
        return " / ".join([about.estimator or "an object from Python", *given])

    def make(self) -> Table:
        by_family = {}
        for method, about in self.study.manifest.methods.items():
            by_family[about.family] = [about.family if about.swept else self.study.label(method), self._details(about)]
        header = ["Method", "Estimator and settings"]
        return Table("methods", "Methods", protocol_text(self.study), header, list(by_family.values()), 2)


class SettingsTable(Exhibit):
    def applies(self) -> bool:
        return any(cell.settings for cell in self.study.cells.values())

    def make(self) -> Table:
        chosen: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
        for identity, cell in _whole_cells(self.study).items():
            if cell.settings:
                chosen[_names(self.study, identity)][_spelled(dict(sorted(cell.settings.items())))] += 1
        rows = [[*names, counts.most_common(1)[0][0]] for names, counts in chosen.items()]
        caption = f"The commonest choice over splits; scores.csv has each. {protocol_text(self.study)}"
        return Table("settings", "Tuned settings", caption, ["Data set", "Features", "Method", "Settings"], rows, 4)


class FailuresTable(Exhibit):
    def applies(self) -> bool:
        return not all(cell.is_ok for cell in self.study.cells.values())

    def make(self) -> Table:
        rows = []
        for identity, cell in self.study.cells.items():
            if not cell.is_ok:
                size = "" if identity.train_size is None else f", {identity.train_size} rows"
                rows.append([*_names(self.study, identity), f"{identity.split}{size}", cell.status, cell.message])
        header = ["Data set", "Features", "Method", "Split", "Status", "Message"]
        caption = f"A method is ranked last on a set where any split failed. {protocol_text(self.study)}"
        return Table("failures", "Failed cells", caption, header, rows, 6)


class WarningsTable(Exhibit):
    def applies(self) -> bool:
        return any(cell.warnings for cell in self.study.cells.values())

    def make(self) -> Table:
        counts: Counter[tuple[str, str]] = Counter()
        for identity, cell in self.study.cells.items():
            counts.update((self.study.label(identity.method), warning) for warning in cell.warnings)
        rows = [[*key, str(count)] for key, count in counts.most_common(_MOST_WARNINGS)]
        caption = f"The commonest warnings from estimators. {protocol_text(self.study)}"
        return Table("warnings", "Warnings", caption, ["Method", "Warning", "Cells"], rows, 2)


def library_versions(study: StoredStudy) -> dict[str, set[str]]:
    versions = defaultdict(set)
    for cell in study.run_cells.values():
        versions["esl11bench"].add(cell.version)
        for name, version in cell.libraries.items():
            versions[name].add(version)
    return versions


class ProvenanceTable(Exhibit):
    def applies(self) -> bool:
        return True

    def make(self) -> Table:
        study = self.study
        finished = sorted(cell.finished for cell in study.run_cells.values())
        versions = [f"{name} {' and '.join(sorted(found))}" for name, found in library_versions(study).items()]
        items = {
            "Versions": ", ".join(versions),
            "Machines": listing(study.machines),
            "Cells finished": " to ".join(finished[:1] + finished[-1:]),
            "Reference": reference_text(study),
            "Made from": listing(study.manifest.sources, 30),
        }
        rows = [[item, value] for item, value in items.items() if value]
        for name, about in study.datasets.items():
            classes = f", {len(about.classes)} classes" if about.classes else ""
            facts = [f"{about.n_rows:,} rows, {about.n_columns:,} columns{classes}", f"digest {about.digest}"]
            facts += [f"{method} does not apply: {reason}" for method, reason in about.skipped.items()]
            rows.append([f"Data: {study.set_label(name)}", "; ".join(facts)])
        return Table("provenance", "Provenance", protocol_text(study), ["Item", "Value"], rows, 2)
