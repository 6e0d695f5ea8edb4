"""Every row of the MNIST table, beside our error where the study has one."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from esl11bench.harness.report.exhibits.base import Exhibit
from esl11bench.harness.report.protocol import protocol_text
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import fixed, sentences
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import METRICS

DATASET = "mnist"
SOURCE = "the whole MNIST table of LeCun, Cortes and Burges"  # a study asks for the rows by this `published.source`


class Row(NamedTuple):
    system: str
    reference: str
    error: str  # per cent, to the published number of digits
    method: str  # in `mnist-full`
    minutes: str  # of one processor, estimated for all the training images

    @property
    def title(self) -> str:
        return f"{self.system} ({self.reference})" if self.reference else self.system


@cache
def mnist_rows() -> tuple[Row, ...]:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        return tuple(Row(**fields) for fields in csv.DictReader(file))


def cites_mnist_table(study: StoredStudy) -> bool:
    return study.manifest.published.source == SOURCE and DATASET in study.datasets


class MnistTable(Exhibit):
    def applies(self) -> bool:
        return cites_mnist_table(self.study)

    def _ours(self, method: str) -> tuple[str, str]:
        """Our error and its training rows, or why there is none."""
        study, features = self.study, self.study.features[0]
        if method not in study.methods:
            return "not in this run", ""
        cells = study.splits(DATASET, features, method)
        if not cells:
            return study.summaries[DATASET, features, method].state, ""
        n_train = study.cells[cells[0]].n_train
        return fixed(100 * study.split_scores(cells, METRICS["error"]).mean()), f"{n_train:,}" if n_train else ""

    def make(self) -> Table:
        rows = [[row.title, row.method, row.error, *self._ours(row.method), row.minutes] for row in mnist_rows()]
        header = [
            "Published system",
            "Our method",
            "Published error",
            "Our error",
            "Training rows",
            "Estimated minutes",
        ]
        caption = sentences(
            f"Errors are percentages. Published figures are from {SOURCE}, and were not run here.",
            "For a row that is not in this run, give its method to --methods.",
            "Minutes are rough estimates for all 60,000 training images, on one core of an AMD EPYC.",
            protocol_text(self.study),
        )
        return Table("mnist-table", f"All {len(rows)} rows of the MNIST table", caption, header, rows, 2)
