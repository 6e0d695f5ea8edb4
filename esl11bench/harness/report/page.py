"""Every table and figure of a study, and the page that holds them."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from esl11bench.harness.console import printable
from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.drawing import Picture, looks, report_style
from esl11bench.harness.report.exhibits import (
    board,
    curves,
    details,
    digits,
    models,
    pairs,
    published,
    scores,
    simulations,
)
from esl11bench.harness.report.exhibits import ranking_figures as figures
from esl11bench.harness.report.exhibits.mnist_table import mnist_table
from esl11bench.harness.report.exhibits.score_figures import score_figures
from esl11bench.harness.report.focus import Focus
from esl11bench.harness.report.latex import escape, to_latex
from esl11bench.harness.report.protocol import TEMPLATES, caveats, paragraphs, protocol_text, template_environment
from esl11bench.harness.report.table import Entry, Table, frame_to_csv, to_csv, to_markdown
from esl11bench.harness.results.board import placings
from esl11bench.harness.results.frames import ranks_frame, scores_frame
from esl11bench.harness.results.study import StoredStudy

Sections = dict[str, list[Callable[[Findings], Iterable[Table | Picture]]]]

SECTIONS: Sections = {
    "Leaderboard": [scores.leaderboard, figures.time_figure],
    "Results": [
        pairs.focus_table,
        published.error_table,
        mnist_table,
        published.score_tables,
        scores.paper_table,
        simulations.median_table,
        scores.rank_table,
        curves.learning_curve_figures,
        figures.critical_difference_figure,
        figures.pairwise_figure,
    ],
    # The page shows these one data set at a time, so the first column of each names the set.
    "Data sets": [
        scores.interval_table,
        pairs.gap_table,
        pairs.focus_by_set_table,
        scores.metric_table,
        curves.learning_curve_table,
        details.settings_table,
    ],
    "Evidence": [score_figures, pairs.pairs_table, pairs.win_rate_table, pairs.leave_one_out_table],
    "Models": [
        simulations.sweeps_figure,
        simulations.boundaries_figure,
        simulations.weights_figure,
        simulations.ridges_figure,
        digits.epochs_figure,
        digits.architectures_figure,
        digits.filters_figure,
        digits.mistakes_figure,
        models.calibration_figures,
        models.relevance_figures,
        details.selection_table,
    ],
    "Health": [details.sampler_table, details.warnings_table],
    "Failures": [details.failures_table],
    "Provenance": [details.methods_table, details.provenance_table],
}
# On a public board the rivals are the published entries, so the tests among the study's own methods give way.
BOARD_SECTIONS: Sections = {
    "Leaderboard": [board.extract_table, figures.elo_time_figure],
    "Results": [
        board.halves_table,
        board.shared_table,
        pairs.focus_table,
        board.whole_table,
        board.by_set_table,
        curves.learning_curve_figures,
    ],
    **{heading: SECTIONS[heading] for heading in ("Data sets", "Health", "Failures", "Provenance")},
}


class _Image(NamedTuple):
    name: str
    title: str
    caption: str
    svg: bytes
    is_narrow: bool

    def address(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"

    def inline(self) -> str:
        """Give the drawing as an element of the page, for the script to reach into. Its text is already escaped."""
        return re.sub(r".*?(?=viewBox=)", "<svg ", self.svg.decode(), count=1, flags=re.DOTALL)


class Page:
    """Gathers tables and pictures, with the files of each. Without a study, it names no methods or data sets."""

    def __init__(self, study: StoredStudy | None = None) -> None:
        self.files: dict[str, bytes] = {}
        self._study = study
        self._sections: dict[str, list[Table | _Image]] = {}
        self._uses: Counter[str] = Counter()

    def add_section(self, heading: str, parts: Iterable[Table | Picture]) -> None:
        shown = self._sections.setdefault(heading, [])
        with report_style():
            for part in parts:
                if isinstance(part, Picture):
                    name, forms = self._unused("figures", part.name), part.files()
                    self.files |= {f"figures/{name}.{kind}": content for kind, content in forms.items()}
                    shown.append(_Image(name, part.title, part.caption, forms["svg"], part.is_narrow))
                elif part.rows:
                    part = replace(part, name=self._unused("tables", part.name))
                    for kind, write in ("csv", to_csv), ("md", to_markdown), ("tex", to_latex):
                        self.files[f"tables/{part.name}.{kind}"] = write(part).encode()
                    shown.append(part)

    def _unused(self, folder: str, name: str) -> str:
        """Number the second and later parts of one name."""
        self._uses[f"{folder}/{name}"] += 1
        count = self._uses[f"{folder}/{name}"]
        return name if count == 1 else f"{name}-{count}"

    def html(self, title: str, description: str, conclusion: Sequence[str], notes: Sequence[str]) -> bytes:
        script = (TEMPLATES / "page.js").read_text("utf-8")
        environment = template_environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.tests["entry"] = lambda cell: isinstance(cell, Entry)
        page = environment.get_template("page.html.j2").render(
            title=title,
            description=description,
            conclusion=conclusion,
            caveats=notes,
            sections={name: parts for name, parts in self._sections.items() if parts or name == "Failures"},
            study=self._study,
            looks=self._study and looks(self._study),
            protocol=protocol_text(self._study) if self._study else "",
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        return printable(page).encode()


def report_files(study: StoredStudy) -> dict[str, bytes]:
    """Make the files of a report, by their paths in a results folder."""
    findings, page, manifest = Findings(study), Page(study), study.manifest
    for heading, exhibits in (BOARD_SECTIONS if manifest.board else SECTIONS).items():
        page.add_section(heading, (part for exhibit in exhibits for part in exhibit(findings)))
    focused = [Focus(analysis, manifest.focus) for analysis in findings.analyses if manifest.focus]
    if statements := [escape(" ".join(paragraphs("conclusion", "statement", focus))) for focus in focused]:
        page.files["tables/focus-statement.tex"] = "\n\n".join(statements).encode() + b"\n"
    if manifest.board:
        page.files["arena.csv"] = frame_to_csv(placings(study).frame()).encode()
        conclusion = paragraphs("board", "conclusion", placings(study))
    else:
        conclusion = paragraphs("conclusion", "conclusion", findings, focused)
    return page.files | {
        "scores.csv": frame_to_csv(scores_frame(study)).encode(),
        "ranks.csv": frame_to_csv(ranks_frame(study)).encode(),
        "report.html": page.html(manifest.name, manifest.description, conclusion, caveats(study)),
    }
