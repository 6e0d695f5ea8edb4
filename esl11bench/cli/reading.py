"""The commands that only read stored results."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from esl11bench.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from esl11bench.harness.results.study import StoredStudy

Folders = Annotated[list[Path], Argument(metavar="DIR...", show_default=False)]
MetricName = Annotated[
    list[str] | None,
    Option("--metric", metavar="NAME", help="One of ours, a scikit-learn scorer's name, or your scorer's module:name."),
]
Methods = Annotated[list[str] | None, Option("--methods", metavar="A,B", help="Keep only these methods.")]
Datasets = Annotated[list[str] | None, Option("--datasets", metavar="A,B", help="Keep only these data sets.")]


def only_one(flag: str, values: list[str] | None) -> str | None:
    """Such options are read as lists, since otherwise the last of two would win without a word."""
    if not values:
        return None
    if len(set(values)) > 1:
        raise InputError(f"{flag} is given as {' and as '.join(dict.fromkeys(values))}, but there can be only one")
    return values[0]


def show_summary(study: "StoredStudy", folder: Path | None, console: "Console") -> int:
    """Print the main tables, and return the exit code. `folder` holds the report."""
    from esl11bench.harness.console import say
    from esl11bench.harness.report.analysis import Findings
    from esl11bench.harness.report.exhibits import board, pairs, published, scores
    from esl11bench.harness.report.protocol import paragraphs, reference_text
    from esl11bench.harness.report.table import to_terminal
    from esl11bench.harness.results.board import placings

    findings = Findings(study)
    exhibits = [scores.mean_tables, published.error_table, published.score_tables, scores.rank_table]
    if study.manifest.board:
        exhibits = [board.extract_table, board.shared_table]
    for exhibit in *exhibits, pairs.focus_table:
        for table in exhibit(findings):
            to_terminal(table, console)
    for paragraph in paragraphs("board", "conclusion", placings(study)) if study.manifest.board else ():
        say(console, f"\n{paragraph}")
    if study.reference_cells:
        say(console, reference_text(study))
    n_failed = sum(not cell.is_ok for cell in study.run_cells.values())
    if n_failed:
        say(console, f"{n_failed:,} cells failed. The report has their tracebacks, and --retry-failed runs them again.")
    say(console, f"Report: {folder / 'report.html'}" if folder else "Nothing was written. For a report, give --out.")
    return 1 if n_failed else 0


def report(
    folders: Folders,
    metric: MetricName = None,
    methods: Methods = None,
    datasets: Datasets = None,
    focus: Annotated[list[str] | None, Option(metavar="METHOD", help="Test this method against each rival.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write a new results folder here.")] = None,
) -> None:
    """Rebuild the tables and figures from stored cells.

    They can be merged, cut down or ranked anew. Nothing is fitted.

    Without --out, one folder's own report is rewritten, and several folders are only printed. No cell is ever changed.

    \b
    Examples:
      esl11bench report results/quick
      esl11bench report results/monday results/tuesday --metric roc_auc --focus Mine --out paper
    """
    from esl11bench.harness.console import plain_console
    from esl11bench.harness.report.api import report_on

    console = plain_console()
    study, written = report_on(
        folders, only_one("--metric", metric), methods, datasets, only_one("--focus", focus), out, console
    )
    raise Exit(show_summary(study, written, console))


def history(
    folders: Folders,
    metric: MetricName = None,
    methods: Methods = None,
    datasets: Datasets = None,
    out: Annotated[Path, Option(metavar="DIR", help="For the table, the plot and their page.")] = Path("history"),
) -> None:
    """Show scores and times across runs, as a table and a plot.

    The runs are in the order of their git commits, or else as given.

    Example: esl11bench history results/monday results/tuesday
    """
    from esl11bench.harness.console import plain_console, say
    from esl11bench.harness.report.api import history_of
    from esl11bench.harness.report.table import to_terminal

    console = plain_console()
    table = history_of(folders, only_one("--metric", metric), methods, datasets, out).table()
    to_terminal(table, console, len(table.rows))
    say(console, f"Plot: {out / 'figures' / 'history.pdf'}\nPage: {out / 'history.html'}")


def diff(
    old: Path,
    new: Path,
    metrics: Annotated[
        list[str] | None, Option(metavar="A,B", help="The scores to test, the main one first. By default, all.")
    ] = None,
    slower: Annotated[float, Option(metavar="RATIO", help="How many times more processor time fails.")] = 1.5,
    larger: Annotated[float, Option(metavar="RATIO", help="How many times more memory fails.")] = 1.25,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also write a summary in Markdown here.")] = None,
) -> None:
    """Find regressions between two results folders.

    Shows what got worse, slower or larger, failed or vanished. Exits with 1 on a regression.

    Example: esl11bench diff results/before results/after --markdown summary.md
    """
    from esl11bench.harness.console import plain_console, say
    from esl11bench.harness.report import api

    changes = api.diff(old, new, metrics=metrics, slower=slower, larger=larger)
    if markdown:
        try:
            markdown.write_text(changes.to_markdown(), "utf-8")
        except OSError as error:
            raise InputError(f"--markdown: cannot write {markdown}: {error.strerror}") from None
    say(plain_console(), changes)
    raise Exit(1 if changes.is_regression else 0)
