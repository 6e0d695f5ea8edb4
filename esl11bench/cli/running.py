"""The commands that fit models."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import esl11bench
from esl11bench.cli.reading import only_one, show_summary
from esl11bench.errors import InputError

if TYPE_CHECKING:
    from esl11bench.harness.results.stored import Results

# These are read as lists, so that giving one twice is refused.
_SINGLE_OPTIONS = {name: f"--{name}" for name in ("metric", "target", "time", "split", "weights", "sheet")}
_SINGLE_OPTIONS["groups"] = "--group"

Out = Annotated[Path | None, Option(metavar="DIR", help="The results folder. Default: results/NAME.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Worker processes. Default: one a core.")]
Seed = Annotated[int | None, Option(metavar="N", help="Decides the splits and every random start.")]
Methods = Annotated[str | None, Option(metavar="A,B", help="The built-in methods to run, or `none`.")]
Features = Annotated[str | None, Option(metavar="A,B", help="Any of all, screened, ard and pca.")]
Estimators = Annotated[
    list[str] | None,
    Option(
        "--estimator",
        metavar="MODULE:NAME",
        help="Your class, factory or instance, importable from here. Repeatable. LABEL=MODULE:NAME renames it.",
    ),
]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="Stop a cell after this long.")]
RetryFailed = Annotated[bool, Option("--retry-failed", help="Run the stored cells that failed again.")]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set any key of a study file, such as tuning.folds=5. Repeatable."),
]
DataDir = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="A folder of data sets, which is only read. Default: ESL11BENCH_DATA, or else download to the cache.",
    ),
]
Inputs = Annotated[
    str | None,
    Option(
        metavar="matrix|frame",
        help="What your estimators are given: numbers (the default), or a DataFrame with names, categories and NaN.",
    ),
]
Metric = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Tune and rank by this: error, ber, log_loss, brier or auc; for a continuous target mse, rmse, nll, crps "
        "or coverage; any of scikit-learn's scorers; or MODULE:NAME of a make_scorer object.",
    ),
]
SplitCopies = Annotated[
    bool | None, Option("--split-copies", help="Let copies of a row fall on both sides of a split.")
]
TrainSizes = Annotated[
    str | None, Option(metavar="100,300", help="Also train on nested subsets of these sizes, for learning curves.")
]
Labels = Annotated[
    list[str] | None, Option("--label", metavar="NAME=TEXT", help="Show a method or data set as TEXT. Repeatable.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Check everything, say which cells would run, and stop.")]


def _labels(assignments: list[str] | None) -> dict[str, str]:
    labels = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--label {assignment}: write NAME=TEXT, such as boosted-trees=XGBoost")
        labels[name.strip()] = text.strip()
    return labels


def _carry_out(function: Callable[..., "Results"], options: dict[str, Any]) -> None:
    """Call `run_study` or `compare` with a command's options, which are named as its arguments are."""
    from esl11bench.harness.console import plain_console
    from esl11bench.harness.study.spec import parse_assignments

    console = plain_console()
    for name in _SINGLE_OPTIONS.keys() & options.keys():
        options[name] = only_one(_SINGLE_OPTIONS[name], options[name])
    options["labels"] = _labels(options["labels"])
    options["settings"] = parse_assignments(options["settings"] or ())
    options["out"] = options["out"] or True
    results = function(**options, verbose=console)
    if not options["dry_run"]:
        assert results.folder
        raise Exit(show_summary(results.study, results.folder, console))


def run(
    study: Annotated[str, Argument(help="A preset (see `studies list`) or a TOML file.")] = "quick",
    datasets: Annotated[str | None, Option(metavar="A,B", help="The data sets to run on.")] = None,
    half: Annotated[str | None, Option(metavar="development|test", help="One half of a suite's data sets.")] = None,
    refit: Annotated[
        bool, Option("--refit", help="Fit a suite's built-in methods here, in place of their reference scores.")
    ] = False,
    estimators: Estimators = None,
    inputs: Inputs = None,
    methods: Methods = None,
    features: Features = None,
    metric: Metric = None,
    split_copies: SplitCopies = None,
    train_sizes: TrainSizes = None,
    labels: Labels = None,
    data_dir: DataDir = None,
    dry_run: DryRun = False,
    out: Out = None,
    jobs: Jobs = None,
    seed: Seed = None,
    timeout: Timeout = None,
    retry_failed: RetryFailed = False,
    client: Scheduler = None,
    settings: Assignments = None,
) -> None:
    """Run a study, and write its report.

    Cells that are already stored are skipped.

    \b
    Examples:
      esl11bench run nips2003 --jobs 2
      esl11bench run tabular --half development --estimator mymodule:MyModel
      esl11bench run tabarena --estimator mymodule:MyModel
    """
    _carry_out(esl11bench.run_study, dict(locals()))


def compare(
    data: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="CSV, TSV, text, ARFF, LIBSVM, xlsx or Parquet, compressed or not."),
    ],
    target: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A name, or a number from 1. Default: the last.")
    ] = None,
    estimators: Estimators = None,
    inputs: Inputs = None,
    methods: Methods = None,
    features: Features = None,
    metric: Metric = None,
    folds: Annotated[int | None, Option(metavar="K", help="Stratified folds, or blocks of time. Default: 5.")] = None,
    repeats: Annotated[int, Option(metavar="N", help="Repeat the folds or the split.", show_default=False)] = 1,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="Test on this share of the rows, in place of folds.")
    ] = None,
    test: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Test on this file, in place of folds. One for each FILE.")
    ] = None,
    split: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="It holds `train` and `test`, or each row's fold.")
    ] = None,
    time: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Train only on rows that are earlier than the test rows.")
    ] = None,
    groups: Annotated[
        list[str] | None,
        Option("--group", metavar="COLUMN", help="Keep rows that share this value on one side of every split."),
    ] = None,
    weights: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Each row's weight, in fitting and in scores.")
    ] = None,
    split_copies: SplitCopies = None,
    train_sizes: TrainSizes = None,
    labels: Labels = None,
    task: Annotated[
        str | None, Option(metavar="KIND", help="classification or regression. Default: told from the target.")
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave this column out. Repeatable.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Use a column that would be left out. Repeatable.")
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Read this column as categories. Repeatable.")
    ] = None,
    numeric: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Read this column as numbers. Repeatable.")
    ] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Another spelling of a missing value. Repeatable.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of a text file, such as cp1252 or utf-16.")] = None,
    separator: Annotated[
        str | None, Option(metavar="CHARACTER", help="Or `tab` or `space`. Default: told from the file.")
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="A point or a comma. Default: told from the file.")
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Default: told from the file.", show_default=False)
    ] = None,
    sheet: Annotated[list[str] | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read dates such as 01/02/2024.")
    ] = None,
    dry_run: DryRun = False,
    out: Out = None,
    jobs: Jobs = None,
    seed: Seed = None,
    timeout: Timeout = None,
    retry_failed: RetryFailed = False,
    client: Scheduler = None,
    settings: Assignments = None,
) -> None:
    """Rank your estimators and the built-in methods on your own files.

    \b
    Examples:
      esl11bench compare a.csv b.arff --target y --estimator mymodule:MyModel
      esl11bench compare visits.xlsx --group patient --metric auc --repeats 3
      esl11bench compare sales.csv --time day --weights volume --metric r2
    """
    _carry_out(esl11bench.compare, dict(locals()))
