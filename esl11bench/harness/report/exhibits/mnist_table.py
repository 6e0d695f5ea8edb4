"""Every row of the MNIST table, beside our error where the study has one."""

import csv
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.protocol import caption
from esl11bench.harness.report.table import Table
from esl11bench.harness.report.text import fixed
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


def _our_error(study: StoredStudy, method: str) -> tuple[str, str]:
    """Give our error and the number of training rows, or else say why there is none."""
    if method not in study.methods:
        return "not in this run", ""
    cells = study.splits(DATASET, study.features[0], method)
    if not cells:
        return study.summaries[DATASET, study.features[0], method].state, ""
    n_train = study.cells[cells[0]].n_train
    return fixed(100 * study.split_scores(cells, METRICS["error"]).mean()), f"{n_train:,}" if n_train else ""


def mnist_table(findings: Findings) -> Iterator[Table]:
    study = findings.study
    if cites_mnist_table(study):
        rows = [[row.title, row.method, row.error, *_our_error(study, row.method), row.minutes] for row in mnist_rows()]
        header = [
            "Published system",
            "Our method",
            "Published error",
            "Our error",
            "Training rows",
            "Estimated minutes",
        ]
        title = f"All {len(rows)} rows of the MNIST table"
        yield Table("mnist-table", title, caption("mnist_table", study, DATASET), header, rows, 2)
