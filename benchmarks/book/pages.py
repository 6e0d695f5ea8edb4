"""The manual's pages and figures, as the stored scores give them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.book import chapter, suites
from benchmarks.book.store import BOOK, STORED, Store
from benchmarks.book.wording import code, provenance
from benchmarks.manual import ROOT, with_table
from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.suites import SUITES
from esl11bench.harness.data.tabarena.sets import TABARENA
from esl11bench.harness.reference.arena import read_board
from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.drawing import Picture, report_style
from esl11bench.harness.report.exhibits.ranking_figures import time_figure
from esl11bench.harness.report.exhibits.score_figures import score_figures
from esl11bench.harness.report.exhibits.simulations import sweeps_figure
from esl11bench.harness.results.records import Targets
from esl11bench.harness.results.store import digest

_ENLARGEMENT = 1.5  # the report's figures are sized for paper


class Drawing(NamedTuple):
    preset: str
    description: str
    draw: Callable[[Findings], Iterator[Picture]]  # the first is shown


def _sweeps(findings: Findings) -> Iterator[Picture]:
    for name in findings.study.datasets:
        findings.study.targets[name] = Targets(np.empty(0), truth={"bayes_error": np.array(chapter.bayes_error(name))})
    return sweeps_figure(findings)


DRAWINGS = {
    "nips2003-errors": Drawing("nips2003", "Each method's balanced error rate on each NIPS 2003 set", score_figures),
    "sigmoids-sweeps": Drawing("simulated", "Box plots of test error by hidden units and weight decay", _sweeps),
    "ensembles-times": Drawing(
        "ensembles", "Test error against processor time for four ways to use a net", time_figure
    ),
}


def _svg(drawing: Drawing, store: Store, path: Path) -> str:
    """Matplotlib's bytes depend on its version, so a figure names its scores, and is drawn only when they change."""
    scores = [(cell.identity, cell.scores, cell.cpu_seconds) for cell in store.study.cells.values()]
    stamp = f"<!-- Drawn from the scores {digest(scores)} -->\n"
    if path.is_file() and (drawn := path.read_text("utf-8")).endswith(stamp):
        return drawn
    with report_style():
        svg = next(drawing.draw(Findings(store.study))).files()["svg"].decode()
    return re.sub(r'[\d.]+(?=pt")', lambda size: f"{_ENLARGEMENT * float(size[0]):.0f}", svg, count=2) + stamp


def wanted(root: Path) -> dict[Path, str | None]:
    """What each file should hold, or None if it should not exist."""
    stores = {name: Store(name) for name in (*BOOK, *SUITES, TABARENA)}
    groups = [chapter.tables(stores), suites.tables(stores, (root / "docs/performance.md").read_text("utf-8"))]
    data = DataFolder.choose()
    if not data.is_cache and (data.root / TABARENA / "published").is_dir():
        groups.append(suites.arena_tables(stores[TABARENA], read_board(data)))
    else:
        print(
            "TabArena's tables are left as they are, since ESL11BENCH_DATA names no folder with its published scores."
        )
    files: dict[Path, str | None] = {}
    for name, drawing in DRAWINGS.items():
        store, path = stores[drawing.preset], root / "docs/figures" / f"{name}.svg"
        if len(store.with_state(STORED)) == len(store.methods):
            files[path] = _svg(drawing, store, path)
            shown = f"![{drawing.description}](figures/{path.name})\n\n{provenance(store)}"
        else:
            files[path], shown = None, f"The figure is absent, since not all of {code(store.name)} has been run."
        groups.append({"docs/reproducing.md": {name: shown}})
    for page, tables in (item for group in groups for item in group.items()):
        text = files.get(root / page) or (root / page).read_text("utf-8")
        for name, table in tables.items():
            text = with_table(text, name, table)
        files[root / page] = text
    return files


def outdated(root: Path) -> dict[Path, str | None]:
    held = {path: (path.read_text("utf-8") if path.is_file() else None, text) for path, text in wanted(root).items()}
    return {path: text for path, (before, text) in held.items() if before != text}


def rewrite(root: Path = ROOT) -> None:
    changes = outdated(root)
    for path, text in changes.items():
        if text is None:
            path.unlink()
        else:
            path.write_text(text, "utf-8")
    names = ", ".join(str(path.relative_to(root)) for path in changes)
    print(f"Rewrote {names}." if changes else "The manual already shows the stored scores.")
