"""From a study and its data to stored cells and a report."""

import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path

from rich.console import Console

from esl11bench.errors import unknown
from esl11bench.harness.arguments import Arguments, given_estimators, pickled_scorer, results_folder
from esl11bench.harness.console import plain_console, say
from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.tabarena.sets import TABARENA
from esl11bench.harness.execution.running import Runner, RunOptions, Schedule
from esl11bench.harness.reference import arena
from esl11bench.harness.reference.dividing import divide, join
from esl11bench.harness.report.build import prepare_report, refresh_report
from esl11bench.harness.results.store import check_folder, open_store
from esl11bench.harness.results.stored import Results
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import MIXED
from esl11bench.harness.stats.scorers import find_metric, is_own_scorer, rehearsal
from esl11bench.harness.study.building import addresses
from esl11bench.harness.study.checking import check_method, check_scorer, check_selector
from esl11bench.harness.study.describing import add_labels
from esl11bench.harness.study.methods import GivenEstimator, check_library, choose_methods, is_unamended
from esl11bench.harness.study.origins import record_code, record_sources
from esl11bench.harness.study.plan import Plan, common_task, make_plan
from esl11bench.harness.study.scoring import PickledScorer
from esl11bench.harness.study.sources import load_sources, source_names
from esl11bench.harness.study.spec import Reading, Source, Study, builtin_specs
from esl11bench.harness.study.splits import Split
from esl11bench.harness.study.splits.given import splitter_splits
from esl11bench.harness.tables import GivenTables

_MOST_LISTED_METHODS = 40


@dataclass(frozen=True, kw_only=True)
class Request:
    """A study, and where its data and estimators come from."""

    study: Study
    tables: GivenTables | None = None  # in place of the study's data sets
    amended: Sequence[str]  # the methods to which the call itself gave a search space or other settings
    refit: bool = False
    folder: Path = Path()  # from which the study's paths and estimators are found
    data_dir: Path | None = None


def carry_out(request: Request, arguments: Arguments) -> Results:
    """Run a study with the arguments that `compare` and `run_study` share. Nothing is written until all is checked."""
    study, verbose = request.study, arguments["verbose"]
    console = verbose if isinstance(verbose, Console) else plain_console(stderr=True, quiet=not verbose)
    options = RunOptions(arguments["jobs"], arguments["timeout"], arguments["retry_failed"], arguments["client"])
    out = results_folder(arguments["out"], study.name)
    if out:
        check_folder(out)
    if study.metric and not is_own_scorer(study.metric):
        find_metric(study.metric)  # a slip is found before the data are read
    meanwhile = prepare_report if out else lambda: None
    runner = Runner(options, console, threads=study.threads, folders=[Path(), request.folder], meanwhile=meanwhile)
    with runner, tempfile.TemporaryDirectory() as scratch:
        plan = _plan(
            request, given_estimators(arguments["estimators"]), pickled_scorer(arguments["metric"]), runner, console
        )
        folder = out or Path(scratch)
        schedule = runner.schedule(plan, folder)
        _check_due_methods(plan, schedule, runner, console)
        if arguments["dry_run"]:
            schedule.announce(console)
            _list_cells(plan, schedule, console)
            return Results(StoredStudy(plan.manifest, {**schedule.stored, **plan.dataset_records}), out, plan)
        with open_store(folder) as store:
            stored = StoredStudy(plan.manifest, runner.run(plan, schedule, store))
            if out:
                refresh_report(stored, store, console)
    return Results(stored, out, plan)


def _plan(
    request: Request,
    estimators: Sequence[GivenEstimator],
    scorer: PickledScorer | None,
    runner: Runner,
    console: Console,
) -> Plan:
    """The cells to fit here, with the reference scores of a suite in the manifest beside them."""
    study, board = request.study, None
    if study.suite == TABARENA and not request.tables:
        arena.check_study(study)
        board = arena.read_board(DataFolder.choose(request.data_dir))
    division = divide(study, estimators) if study.suite and not request.refit else None
    for note in division.notes if division else ():
        say(console, note)
    if division and division.reference:
        datasets, notes = _load(request, division.to_load, console)
        task = common_task(datasets, division.task)
        methods = division.methods
    else:
        datasets, notes = _load(request, study.datasets, console)
        task = common_task(datasets, MIXED if board else None)
        methods = choose_methods(study, estimators, task)
    _check_amended(request, [method.family for method in methods], console)
    spared = division.spared if division else None
    plan = make_plan(study, datasets, methods, scorer, partial(_run_splitter, runner), task, spared)
    plan.manifest.board = board
    plan.manifest.notes += notes
    for line in plan.account:
        say(console, line)
    if is_own_scorer(plan.manifest.metric):
        _check_own_scorer(plan, scorer, runner)
    if division:
        join(plan.manifest, division)
    add_labels(plan.manifest, study)
    record_code(plan.manifest, study, methods, estimators, request.folder)
    record_sources(plan.manifest, _sources(request), request.folder, request.data_dir)
    return plan


def _load(request: Request, sources: Sequence[Source], console: Console) -> tuple[list[Dataset], list[str]]:
    """The data sets, and notes on any that are left out."""
    if request.tables:
        return request.tables.load(console), []
    if request.study.suite == TABARENA:
        return arena.load_sets(sources, DataFolder.choose(request.data_dir), console)
    return load_sources(sources, request.folder, request.data_dir, request.study.seed, console), []


def _sources(request: Request) -> dict[str, Reading]:
    """How each data set is read, by name: a `Source`, unless it was given in memory."""
    tables = request.tables
    if tables is None:
        return dict(zip(source_names(request.study.datasets), request.study.datasets, strict=True))
    reading = tables.reading.model_dump(exclude_defaults=True)
    return {
        name: Source(**reading, path=Path(item), test=None if test is None else Path(test))
        if isinstance(item, str | os.PathLike)
        else tables.reading
        for (name, item), test in zip_longest(tables.items.items(), tables.tests)
    }


def _check_amended(request: Request, families: list[str], console: Console) -> None:
    """Refuse settings for an unknown method, since after a slip in its name it would run without them."""
    for name in request.amended:
        if name in families:
            continue
        spec = request.study.method[name]
        if name not in builtin_specs() and not (spec.estimator or spec.like):
            raise unknown("method to give settings to, named", name, families)
        say(console, f"{name} is given settings, but is not among the methods that are run.")


def _run_splitter(runner: Runner, data: Dataset, cv: object, seed: int) -> list[Split]:
    """Get a splitter's splits. One that a study names in the user's own module is imported only by a worker."""
    named = [cv] if isinstance(cv, str) else list(addresses(cv))
    if all(address.startswith("sklearn.") for address in named):
        return splitter_splits(data, cv, seed)
    return runner.call("The splitter in protocol.cv", named, splitter_splits, data, cv, seed)


def _check_own_scorer(plan: Plan, scorer: PickledScorer | None, runner: Runner) -> None:
    name = plan.manifest.metric
    rehearsals = {
        data.name: rehearsal(plan.manifest.datasets[data.name].classes, data.y, data.weights is not None)
        for data in plan.datasets.values()
    }
    if scorer:  # the caller has it already
        tried = check_scorer(name, scorer, rehearsals)
    else:
        tried = runner.call(f"The metric {name}", [name], check_scorer, name, None, rehearsals)
    plan.manifest.greater_is_better[name] = tried.greater_is_better
    for dataset, found in tried.fingerprints.items():
        plan.manifest.datasets[dataset].scorer_fingerprints = {name: found}


def _check_due_methods(plan: Plan, schedule: Schedule, runner: Runner, console: Console) -> None:
    """Try out each method that has cells to run. One that is built in needs no trial, and so no worker.

    Where the sets are of both tasks, a method that does only one of them is taken off the sets of the other.
    """
    selectors = {job.task.method.name: job.task.method for job in schedule.due if not job.is_cell}
    methods = {(job.task.method.name, job.task.method.task): job.task.method for job in schedule.due if job.is_cell}
    for method in methods.values():
        check_library(method)
    for selector in selectors.values():
        if selector.spec.params:
            runner.inspect(selector, check_selector, selector)
    for (name, task), method in methods.items():
        if is_unamended(method, task):
            continue
        has_other_sets = any(job.task.method.name == name and job.task.method.task != task for job in plan.jobs)
        if runner.inspect(method, check_method, method, task, has_other_sets) is False:
            say(console, f"{name} does not do {task}, so it skips those sets. A factory that takes `task` can do both.")
            plan.skip(name, task)
            schedule.due = {job: reason for job, reason in schedule.due.items() if job.task.method is not method}


def _list_cells(plan: Plan, schedule: Schedule, console: Console) -> None:
    cells = [job for job in plan.jobs if job.is_cell]
    families = Counter(job.task.method.family for job in cells)
    for family, n_cells in list(families.items())[:_MOST_LISTED_METHODS]:
        due = Counter(
            job.task.identity.dataset for job in cells if job.task.method.family == family and job in schedule.due
        )
        by_set = ", ".join(f"{name} {count:,}" for name, count in due.items())
        where = f" ({by_set})" if due and len(plan.datasets) > 1 else ""
        say(console, f"  {family}: {n_cells - due.total():,} stored, {due.total():,} to run{where}")
    if len(families) > _MOST_LISTED_METHODS:
        say(console, f"  and {len(families) - _MOST_LISTED_METHODS:,} more methods")
