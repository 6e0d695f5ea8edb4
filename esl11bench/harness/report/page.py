"""Every table and figure of a study, and the page that holds them."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from esl11bench.harness.console import printable
from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.conclusion import conclusion
from esl11bench.harness.report.drawing import COLUMN_WIDTH, Picture, report_style
from esl11bench.harness.report.exhibits import (
    curves,
    details,
    digits,
    mnist_table,
    models,
    pairs,
    published,
    ranking_figures,
    scores,
    simulations,
)
from esl11bench.harness.report.exhibits.base import Exhibit
from esl11bench.harness.report.focus import statement
from esl11bench.harness.report.latex import escape, to_latex
from esl11bench.harness.report.protocol import caveats
from esl11bench.harness.report.table import Table, frame_to_csv, to_csv, to_markdown
from esl11bench.harness.results.frames import ranks_frame, scores_frame
from esl11bench.harness.results.study import StoredStudy

SECTIONS: dict[str, list[type[Exhibit]]] = {
    "Results": [
        pairs.FocusTable,
        scores.RankTable,
        scores.Leaderboard,
        ranking_figures.CriticalDifferenceFigure,
        ranking_figures.EloFigure,
        ranking_figures.TimeFigure,
        ranking_figures.WinRateFigure,
        published.PublishedErrors,
        mnist_table.MnistTable,
        published.PublishedScores,
        scores.PaperTable,
        simulations.MedianTable,
        curves.LearningCurveFigure,
        ranking_figures.ScoresFigure,
    ],
    "Evidence": [
        ranking_figures.PairwiseOddsFigure,
        pairs.FocusBySetTable,
        pairs.PairsTable,
        pairs.WinRateTable,
        pairs.LeaveOneOutTable,
        pairs.ContestsTable,
        scores.IntervalTable,
        curves.LearningCurveTable,
    ],
    "Models": [
        simulations.SweepsFigure,
        simulations.BoundariesFigure,
        simulations.WeightsFigure,
        simulations.RidgesFigure,
        digits.EpochsFigure,
        digits.ArchitecturesFigure,
        digits.FiltersFigure,
        digits.MistakesFigure,
        models.CalibrationFigure,
        models.RelevanceFigure,
        details.SelectionTable,
    ],
    "Health": [details.SamplerTable, details.WarningsTable],
    "Failures": [details.FailuresTable],
    "Provenance": [scores.MetricTable, details.MethodsTable, details.SettingsTable, details.ProvenanceTable],
}
_MOST_TRACEBACKS = 20
_FOLDED_ROWS = 32  # a longer table starts folded


class _Image(NamedTuple):
    name: str
    title: str
    caption: str
    svg: str
    is_narrow: bool


class Page:
    """Gathers tables and pictures, with the files of each."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self._sections: dict[str, list[Table | _Image]] = {}

    def add_section(self, heading: str, parts: Iterable[Table | Picture]) -> None:
        shown = self._sections.setdefault(heading, [])
        with report_style():
            for part in parts:
                if isinstance(part, Picture):
                    shown.append(self._add_picture(part))
                elif part.rows:
                    for kind, write in ("csv", to_csv), ("md", to_markdown), ("tex", to_latex):
                        self.files[f"tables/{part.name}.{kind}"] = write(part).encode()
                    shown.append(part)

    def _add_picture(self, picture: Picture) -> _Image:
        forms = picture.files()
        self.files |= {f"figures/{picture.name}.{kind}": content for kind, content in forms.items()}
        svg, is_narrow = base64.b64encode(forms["svg"]).decode(), picture.figure.get_figwidth() <= COLUMN_WIDTH
        return _Image(picture.name, picture.title, picture.caption, svg, is_narrow)

    def html(
        self, title: str, description: str, paragraphs: Sequence[str], notes: Sequence[str], texts: Mapping[str, str]
    ) -> bytes:
        """`texts` are the tracebacks, by cell."""
        loader = jinja2.FileSystemLoader(Path(__file__).parent)
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        page = environment.get_template("report.html.j2").render(
            title=title,
            description=description,
            conclusion=paragraphs,
            caveats=notes,
            sections={name: parts for name, parts in self._sections.items() if parts or name == "Failures"},
            tracebacks=texts,
            folded_rows=_FOLDED_ROWS,
        )
        return printable(page).encode()


def _tracebacks(study: StoredStudy) -> dict[str, str]:
    distinct = {(identity.method, cell.traceback): identity for identity, cell in study.cells.items() if cell.traceback}
    return {str(identity): text for (_, text), identity in list(distinct.items())[:_MOST_TRACEBACKS]}


def report_files(study: StoredStudy) -> dict[str, bytes]:
    """By their paths in a results folder."""
    findings, page, manifest = Findings(study), Page(), study.manifest
    for heading, kinds in SECTIONS.items():
        page.add_section(heading, (exhibit.make() for kind in kinds for exhibit in kind.applicable(findings)))
    html = page.html(manifest.name, manifest.description, conclusion(findings), caveats(study), _tracebacks(study))
    if manifest.focus:
        paragraphs = [escape(statement(analysis, manifest.focus)) for analysis in findings.analyses]
        page.files["tables/focus-statement.tex"] = "\n\n".join(paragraphs).encode() + b"\n"
    return page.files | {
        "scores.csv": frame_to_csv(scores_frame(study)).encode(),
        "ranks.csv": frame_to_csv(ranks_frame(study)).encode(),
        "report.html": html,
    }
