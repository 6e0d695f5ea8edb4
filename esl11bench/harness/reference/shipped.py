"""The two files of a suite's reference: SUITE.csv has a row for each cell, and SUITE.json says how they were made."""

import csv
import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from esl11bench.errors import InputError
from esl11bench.harness.results.manifest import DatasetInfo
from esl11bench.harness.results.records import Cell, Identity, Ingredients, NetworkSummary, SamplerDiagnostics
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.keys import digest
from esl11bench.harness.study.spec import Study, Tuning

FOLDER = Path(__file__).with_name("scores")
TIMES = ("cpu_seconds", "tune_seconds", "fit_seconds", "predict_seconds")
_PLAIN = ("status", "n_train", "n_test", "n_features", *TIMES, "message")  # columns that are fields of a cell
_SHAPING = {"estimator", "inputs", "params", "before", "search", "while_tuning", "staged"}


def recipe(method: Method, tuning: Tuning) -> str:
    """A digest of the settings that shape a method's scores. Its code is checked by refitting, in the tests."""
    parts: list[object] = []
    for spec in filter(None, [method.spec, method.spec.regression]):  # both, where a study has sets of both tasks
        parts.append(spec.model_dump(include=_SHAPING, exclude_defaults=True))
        parts.append(tuning.model_dump() if spec.is_tuned else None)
    return digest(parts)


def conditions(study: Study) -> str:
    """A digest of what a study holds the same for all its methods."""
    return digest(study.model_dump(include={"protocol", "seed", "selection", "metric"}, exclude_defaults=True))


class Provenance(BaseModel):
    """Of one method's cells."""

    recipe: str
    conditions: str = ""  # empty if not recorded
    version: str
    commit: str = ""  # likewise. It ends in a plus sign if the code had changes on top of it
    processor: str
    made: str  # the date
    libraries: dict[str, str] = {}  # the versions that made them
    reproduced_with: dict[str, str] = {}  # where those were not recorded, versions under which a refitted cell agreed
    seeded_by_name: bool = False  # its cells' seeds depended on the method's name, so a refit draws other numbers

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the libraries that made the cells or, failing those, reproduced one."""
        return self.libraries or self.reproduced_with

    def matches(self, newer: "Provenance") -> bool:
        """Whether newer cells have the same settings and libraries, and so may stand beside these."""
        same_libraries = all(newer.versions.get(name, version) == version for name, version in self.versions.items())
        return same_libraries and self.recipe == newer.recipe and self.conditions in ("", newer.conditions)


class KeptColumns(BaseModel):
    """A selection of features. It ships so that a user's model meets the very columns that the shipped methods did."""

    dataset: str
    features: str
    split: int
    columns: str  # numbers from 0, with spaces between

    @property
    def identity(self) -> Identity:
        return Identity(self.dataset, self.features, "", self.split)


class About(BaseModel):
    calibration_seconds: float | None = None  # every time in the file is on the scale of a machine that takes this
    metrics: list[str] = []
    methods: dict[str, Provenance] = {}
    datasets: dict[str, DatasetInfo] = {}
    selections: list[KeptColumns] = []

    @property
    def columns(self) -> dict[Identity, np.ndarray]:
        return {kept.identity: np.array(kept.columns.split(), np.int64) for kept in self.selections}


@dataclass
class Shipped:
    about: About = field(default_factory=About)
    cells: dict[Identity, Cell] = field(default_factory=dict)

    @classmethod
    def read(cls, suite: str, folder: Path | None = None) -> Self:
        """Empty if the suite has no reference."""
        path = (folder or FOLDER) / f"{suite}.json"
        if not path.is_file():
            return cls()
        shipped = cls(About.model_validate_json(path.read_bytes()))
        with path.with_suffix(".csv").open(encoding="utf-8", newline="") as table:
            for row in csv.DictReader(table):
                identity = Identity(row["dataset"], row.get("features", "all"), row["method"], int(row["split"]))
                shipped.cells[identity] = _cell(identity, row, shipped.about)
        return shipped

    def write(self, suite: str, folder: Path) -> None:
        table = io.StringIO()
        columns = ["method", "dataset", "split", *self.about.metrics, *_PLAIN, "settings", "sampler"]
        columns += ["features"] if self.about.selections else []
        columns += ["network"] if any(cell.network for cell in self.cells.values()) else []
        writer = csv.DictWriter(table, columns, lineterminator="\n", extrasaction="ignore")
        writer.writeheader()
        for identity in sorted(self.cells, key=lambda identity: (identity.method, identity)):
            writer.writerow(_row(identity, self.cells[identity]))
        about = self.about.model_dump_json(indent=1, exclude_defaults=True) + "\n"
        folder.mkdir(parents=True, exist_ok=True)
        for suffix, text in ("csv", table.getvalue()), ("json", about):
            partial = folder / f"{suite}.partial"
            partial.write_text(text, "utf-8")
            partial.replace(folder / f"{suite}.{suffix}")

    def drop(self, method: str) -> None:
        self.about.methods.pop(method, None)
        self.cells = {identity: cell for identity, cell in self.cells.items() if identity.method != method}
        if not self.cells:  # no score rests on them any more, so the next fit selects afresh
            self.about.selections = []

    def merge(self, newer: "Shipped") -> None:
        """Take in newer cells. A method whose older cells were made in another way loses them all."""
        own, theirs = self.about, newer.about
        scale = 1.0
        processors = {made.processor for about in (own, theirs) for made in about.methods.values()}
        if len(processors) > 1 and own.calibration_seconds and theirs.calibration_seconds:
            scale = own.calibration_seconds / theirs.calibration_seconds
        own.calibration_seconds = own.calibration_seconds or theirs.calibration_seconds
        own.metrics = list(dict.fromkeys(own.metrics + theirs.metrics))
        own.datasets = own.datasets | theirs.datasets
        for method, made in theirs.methods.items():
            if method in own.methods and not own.methods[method].matches(made):
                self.drop(method)
            # Older cells that stay keep what is known of them, which may be less than is known of the newer.
            kept = own.methods.get(method, made).model_dump(include={"libraries", "reproduced_with", "seeded_by_name"})
            if any(identity.method == method and identity not in newer.cells for identity in self.cells):
                older = own.methods[method]
                kept |= {
                    "commit": _both(older.commit, made.commit),
                    "processor": _both(older.processor, made.processor),
                }
            own.methods[method] = made.model_copy(update=kept)
        selections = {older.identity: older for older in own.selections}
        for selection in theirs.selections:
            if selections.setdefault(selection.identity, selection) != selection:
                raise InputError(f"The newer scores are on other features than the older: {selection.identity}")
        own.selections = list(selections.values())
        for identity, cell in newer.cells.items():
            times = {name: scale * getattr(cell, name) for name in TIMES if getattr(cell, name) is not None}
            self.cells[identity] = cell.model_copy(update=times)


def _both(older: str, newer: str) -> str:
    """Each name once, or none if either is unknown."""
    names = dict.fromkeys(f"{older} and {newer}".split(" and "))
    return " and ".join(names) if older and newer else ""


def _row(identity: Identity, cell: Cell) -> dict[str, object]:
    row: dict[str, object] = identity._asdict()
    row |= {metric: f"{score:.10g}" for metric, score in cell.scores.items()}
    row |= {name: getattr(cell, name) for name in _PLAIN}
    row |= {name: f"{getattr(cell, name):.3g}" for name in TIMES if getattr(cell, name) is not None}
    row["settings"] = json.dumps(cell.settings, sort_keys=True) if cell.settings else None
    row["sampler"] = cell.sampler.model_dump_json() if cell.sampler else None
    row["network"] = cell.network.model_dump_json() if cell.network else None
    return row


def _cell(identity: Identity, row: dict[str, str], about: About) -> Cell:
    made = about.methods[identity.method]
    fields: dict[str, object] = {name: row[name] for name in _PLAIN if row[name]}
    fields["scores"] = {metric: float(row[metric]) for metric in about.metrics if row[metric]}
    fields["ingredients"] = Ingredients(libraries=made.versions)
    fields["settings"] = json.loads(row["settings"] or "{}")
    if row["sampler"]:
        fields["sampler"] = SamplerDiagnostics.model_validate_json(row["sampler"])
    if row.get("network"):
        fields["network"] = NetworkSummary.model_validate_json(row["network"])
    return Cell.model_validate(fields | {"identity": identity, "source": "reference"})
