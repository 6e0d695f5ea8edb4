"""What every table or figure of a report has in common.

A subclass says when it `applies`, and can `make` a table or a picture. Its base says how many there are: one for the
study, one for each feature set, one for each data set, or one for each few data sets.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Self

from esl11bench.harness.report.analysis import Analysis, Findings
from esl11bench.harness.report.table import Table
from esl11bench.harness.results.records import Cell, Identity

if TYPE_CHECKING:
    from esl11bench.harness.report.drawing import Picture


class Exhibit(ABC):
    """One for the whole study."""

    def __init__(self, findings: Findings) -> None:
        self.study, self.analyses, self.metric = findings.study, findings.analyses, findings.study.metric

    @classmethod
    def candidates(cls, findings: Findings) -> Iterator[Self]:
        yield cls(findings)

    @classmethod
    def applicable(cls, findings: Findings) -> list[Self]:
        return [exhibit for exhibit in cls.candidates(findings) if exhibit.applies()]

    @abstractmethod
    def applies(self) -> bool: ...

    @abstractmethod
    def make(self) -> "Table | Picture": ...

    def features_label(self, features: str) -> str:
        """Blank in a study that selects none, so that the column is dropped."""
        return "" if self.study.features == ["all"] else features


class ForEachFeatureSet(Exhibit):
    def __init__(self, findings: Findings, analysis: Analysis) -> None:
        super().__init__(findings)
        self.analysis = analysis

    @classmethod
    def candidates(cls, findings: Findings) -> Iterator[Self]:
        return (cls(findings, analysis) for analysis in findings.analyses)


def _part(position: int) -> str:
    return f"-{position + 1}" if position else ""


class ForEachDataset(Exhibit):
    """`part` tells its files apart. These show the first feature set."""

    def __init__(self, findings: Findings, dataset: str, position: int) -> None:
        super().__init__(findings)
        self.dataset, self.part = dataset, _part(position)
        self.features = self.study.features[0]
        self.set_label = self.study.set_label(dataset)

    @classmethod
    def candidates(cls, findings: Findings) -> Iterator[Self]:
        return (cls(findings, dataset, position) for position, dataset in enumerate(findings.study.datasets))

    def first_cells(self, having: str | None = None) -> dict[str, Cell]:
        """Each method's first split, if it ran well and kept the array that `having` names."""
        cells = {}
        for method in self.study.methods:
            cell = self.study.run_cells.get(Identity(self.dataset, self.features, method, 0))
            if cell and cell.is_ok and (having is None or len(cell.extras.get(having, ()))):
                cells[method] = cell
        return cells


class ForEachFewDatasets(Exhibit):
    """So that each fits a page. `part` tells its files apart."""

    SETS_IN_ONE: ClassVar[int] = 6
    MOST_SETS: ClassVar[int | None] = 48

    def __init__(self, findings: Findings, datasets: list[str], position: int, analysis: Analysis) -> None:
        super().__init__(findings)
        self.datasets, self.part, self.analysis = datasets, _part(position), analysis

    @classmethod
    def analyses_apart(cls, findings: Findings) -> list[Analysis]:
        """By default one exhibit shows every feature set."""
        return findings.analyses[:1]

    @classmethod
    def candidates(cls, findings: Findings) -> Iterator[Self]:
        names = list(findings.study.datasets)[: cls.MOST_SETS]
        for analysis in cls.analyses_apart(findings):
            for position, first in enumerate(range(0, len(names), cls.SETS_IN_ONE)):
                yield cls(findings, names[first : first + cls.SETS_IN_ONE], position, analysis)
