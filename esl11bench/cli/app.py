"""The commands, gathered."""

from typing import Annotated

import typer

from esl11bench import __version__
from esl11bench.cli import catalogues, compiling, reading, running

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in running.run, running.compare, reading.report, reading.history, reading.diff:
    app.command()(command)
app.command("compile")(compiling.compile_now)
app.add_typer(catalogues.datasets, name="datasets")
app.add_typer(catalogues.studies, name="studies")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"esl11bench {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Rank Bayesian neural nets, trees, ensembles and your own models, fairly.

    \b
    Examples:
      esl11bench run
      esl11bench compare patients.csv --target outcome

    Exit codes: 0 done; 1 failed cells or a regression; 2 bad input; 130 interrupted.
    """
