"""What the functions that make tables and figures share."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from esl11bench.harness.report.analysis import Analysis, Findings
from esl11bench.harness.report.table import Entry
from esl11bench.harness.report.text import sentences
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.harness.results.study import StoredStudy

Part = TypeVar("Part")
SETS_IN_A_FIGURE, MOST_SETS_DRAWN = 8, 48


def for_each_feature_set(make: Callable[[Analysis], Iterator[Part]]) -> Callable[[Findings], Iterator[Part]]:
    return lambda findings: (part for analysis in findings.analyses for part in make(analysis))


def for_each_dataset(make: Callable[[StoredStudy, str], Iterator[Part]]) -> Callable[[Findings], Iterator[Part]]:
    return lambda findings: (part for name in findings.study.datasets for part in make(findings.study, name))


def method_name(study: StoredStudy, method: str, signs: Iterable[str] = ()) -> Entry:
    return Entry(sentences(study.label(method), *signs), method=method)


def dataset_name(study: StoredStudy, dataset: str) -> Entry:
    return Entry(study.set_label(dataset), dataset=dataset)


def features_name(study: StoredStudy, features: str) -> str:
    """Name a feature set, but leave it blank in a study that selects none, so that its column is dropped."""
    return "" if study.features == ["all"] else features


def row_names(study: StoredStudy, dataset: str, features: str, method: str) -> list[str]:
    """Give the cells for the columns Data set, Features and Method."""
    return [dataset_name(study, dataset), features_name(study, features), method_name(study, method)]


def first_cells(study: StoredStudy, dataset: str, having: str | None = None) -> dict[str, Cell]:
    """Give each method's cell on the first split and feature set, if it ran well and kept the array `having`."""
    cells = {}
    for method in study.methods:
        cell = study.run_cells.get(Identity(dataset, study.features[0], method, 0))
        if cell and cell.is_ok and (having is None or len(cell.extras.get(having, ()))):
            cells[method] = cell
    return cells
