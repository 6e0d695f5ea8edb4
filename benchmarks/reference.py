"""Rewrite the reference scores that ship with the package.

    python -m benchmarks.reference                                # every cell that the presets list and it lacks
    python -m benchmarks.reference tabular --methods svm --again  # after a change to that method's code
    python -m benchmarks.reference tabular --methods svm --drop   # the same, with no time to fit it now
    python -m benchmarks.reference tabarena                       # on those of its sets that can be had
    python -m benchmarks.reference --status

Each method's cells are merged into the reference as soon as it has finished. Until then they are kept under --work,
so an interrupted command loses one cell at most, and the same command goes on from there. Afterwards
`python -m benchmarks.book --pages` rewrites the manual's tables. That command also fits nips2003, zip and mnist.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from benchmarks.manual import current_commit
from esl11bench import load_dataset
from esl11bench.harness.console import plain_console
from esl11bench.harness.data.catalogue import DataFolder
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.suites import HALVES, SUITES, in_half
from esl11bench.harness.data.tabarena.sets import ARENA_SETS, TABARENA, ArenaLoader
from esl11bench.harness.execution.running import Runner, RunOptions
from esl11bench.harness.reference.arena import load_sets
from esl11bench.harness.reference.calibration import calibration_seconds
from esl11bench.harness.reference.dividing import (
    BOOK_PRESETS,
    SHIPPING_PRESETS,
    preset_method,
    read_preset,
    suite_splits,
    suite_task,
)
from esl11bench.harness.reference.shipped import FOLDER, About, KeptColumns, Provenance, Shipped, conditions, recipe
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.harness.results.store import open_store
from esl11bench.harness.results.study import StoredStudy, processor
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.methods import check_library
from esl11bench.harness.study.plan import Plan, Spared, make_plan
from esl11bench.harness.study.spec import Source, Study

CPU_LIMIT = 900  # seconds for a cell of a standard suite. Processor time, so that a busy machine times nothing out
NUMERICAL_LIBRARIES = ("catboost", "lightgbm", "numba", "numpy", "scikit-learn", "scipy", "xgboost")


def current_recipe(suite: str, name: str) -> str:
    return recipe(preset_method(suite, name), read_preset(suite).tuning)


def lacking_sets(shipped: Shipped, suite: str, method: str) -> list[str]:
    made, n_splits = shipped.about.methods.get(method), suite_splits(suite, shipped)
    if made is None or made.recipe != current_recipe(suite, method):
        return list(n_splits)
    features = read_preset(suite).features
    return [
        name
        for name, count in n_splits.items()
        if any(Identity(name, kind, method, split) not in shipped.cells for kind in features for split in range(count))
    ]


def load(suite: str, names: list[str]) -> list[Dataset]:
    """With ESL11BENCH_DATA, TabArena's sets are those in that folder, and OpenML is not asked for the rest."""
    if suite != TABARENA:
        return [load_dataset(name) for name in names]
    folder = DataFolder.choose()
    wanted = [name for name in names if folder.is_cache or ArenaLoader(folder).is_local(ARENA_SETS[name])]
    return load_sets([Source(name=name) for name in wanted], folder, plain_console())[0]


def library_versions(cells: Iterable[Cell]) -> dict[str, str]:
    """The versions of the libraries that the cells' workers imported, but for those that compute nothing."""
    versions = {name: version for cell in cells for name, version in cell.libraries.items()}
    return {name: versions[name] for name in sorted(versions) if name.lower().startswith(NUMERICAL_LIBRARIES)}


def run(plan: Plan, folder: Path, options: RunOptions) -> StoredStudy:
    """Bring an ordinary results folder up to date. It names the commit of this checkout."""
    plan.manifest.commit = current_commit()
    with Runner(options, plain_console(), threads=1, folders=[]) as runner:
        schedule = runner.schedule(plan, folder)
        with open_store(folder) as store:
            return StoredStudy(plan.manifest, runner.run(plan, schedule, store))


def as_shipped(study: StoredStudy, preset: Study, methods: list[Method], calibration: float | None) -> Shipped:
    """A cell that timed out is a result. Any other failure is a fault to mend, and is not shipped."""
    manifest, names = study.as_reference(), {method.name for method in methods}
    cells = {
        cell.identity: cell
        for cell in manifest.reference.cells
        if cell.identity.method in names and cell.status in ("ok", "timeout")
    }
    if "weights" in preset.keep:  # the book's tables count a net's links and weights
        for identity, cell in cells.items():
            cell.network = study.cells[identity].network
    made = {}
    for method in methods:
        if own := [study.cells[identity] for identity in cells if identity.method == method.name]:
            made[method.name] = Provenance(
                recipe=recipe(method, preset.tuning),
                conditions=conditions(preset),
                version=manifest.version,
                commit=str(study.manifest.commit or ""),
                processor=" and ".join(sorted({processor(cell.machine) for cell in own if cell.is_ok})),
                made=max(cell.finished[:10] for cell in own),
                libraries=library_versions(own),
            )
    about = About(
        calibration_seconds=calibration and round(calibration, 4),
        metrics=list(dict.fromkeys(metric for cell in cells.values() for metric in cell.scores)),
        methods=made,
        datasets=manifest.datasets,
        selections=[
            KeptColumns(
                dataset=at.dataset, features=at.features, split=at.split, columns=" ".join(map(str, kept.columns))
            )
            for at, kept in study.selections.items()
            if kept.is_ok
        ],
    )
    return Shipped(about, cells)


def fit(suite: str, method: str, datasets: list[Dataset], folder: Path, jobs: int | None, older: About) -> Shipped:
    """Features that the `older` scores were selected with are not selected again."""
    preset = read_preset(suite)
    chosen = preset_method(suite, method)
    check_library(chosen)
    plan = make_plan(preset, datasets, [chosen], task=suite_task(suite), spared=Spared(columns=older.columns))
    options = RunOptions(jobs=jobs, retry_failed=True, cpu_timeout=CPU_LIMIT if suite in SUITES else None)
    return as_shipped(run(plan, folder, options), preset, [chosen], calibration_seconds())


def merge(suite: str, newer: Shipped, into: Path) -> None:
    shipped = Shipped.read(suite, into)
    shipped.merge(newer)
    if shipped.cells:
        shipped.write(suite, into)


def drop(suite: str, methods: list[str], folder: Path) -> None:
    """On every set and at once, so that no score of the old code is left beside the new."""
    shipped = Shipped.read(suite, folder)
    if shipped.about.methods.keys() & set(methods):
        for method in methods:
            shipped.drop(method)
        shipped.write(suite, folder)


def rewrite(suite: str, method: str, options: argparse.Namespace) -> None:
    shipped = Shipped.read(suite, options.into)
    names = list(suite_splits(suite, shipped))
    if options.half:
        names = in_half(names, options.half, suite)
    if options.datasets:
        names = [name for name in names if name.casefold() in options.datasets.casefold().split(",")]
    lacking = lacking_sets(shipped, suite, method)
    if datasets := load(suite, [name for name in names if name in lacking]):
        newer = fit(suite, method, datasets, options.work / suite / method, options.jobs, shipped.about)
        merge(suite, newer, options.into)


def show_status(suite: str, folder: Path) -> None:
    shipped = Shipped.read(suite, folder)
    names = list(suite_splits(suite, shipped))
    parts = {"sets": names} if suite in BOOK_PRESETS else {half: in_half(names, half, suite) for half in HALVES}
    print(suite)
    for method in dict.fromkeys([*read_preset(suite).methods, *shipped.about.methods]):
        cells = [cell for identity, cell in shipped.cells.items() if identity.method == method]
        lacking = set(lacking_sets(shipped, suite, method))
        counts = ", ".join(f"{part} {len(set(sets) - lacking):2} of {len(sets)}" for part, sets in parts.items())
        seconds = sum(cell.cpu_seconds or 0 for cell in cells)
        n_timed_out = sum(cell.status == "timeout" for cell in cells)
        print(f"  {method:20}{counts}; {seconds:6,.0f} CPU seconds; {n_timed_out} cells timed out")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"{', '.join(SHIPPING_PRESETS)}; default: the first four"
    )
    parser.add_argument("--methods", metavar="A,B", help="default: those of the suite's preset")
    parser.add_argument("--datasets", metavar="A,B")
    parser.add_argument("--half", choices=HALVES)
    parser.add_argument("--again", action="store_true", help="first remove all the methods' cells from the suite")
    parser.add_argument("--drop", action="store_true", help="remove them, and fit nothing")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--work", type=Path, default=Path("results/reference"), help="where cells are kept")
    parser.add_argument("--into", type=Path, default=FOLDER, help="the reference to change; default: the package's")
    parser.add_argument("--merge", type=Path, metavar="DIR", help="fit nothing; take in a reference made elsewhere")
    parser.add_argument("--status", action="store_true", help="fit nothing; show what the reference has")
    options = parser.parse_args(arguments)
    if unknown := set(options.suites) - set(SHIPPING_PRESETS):
        parser.error(f"there is no suite {unknown.pop()}")
    for suite in options.suites or (SHIPPING_PRESETS if options.status else SUITES):
        names = options.methods.split(",") if options.methods else read_preset(suite).methods
        methods = [preset_method(suite, name).name for name in names]
        if options.merge:
            merge(suite, Shipped.read(suite, options.merge), options.into)
        elif not options.status:
            if options.again or options.drop:
                drop(suite, methods, options.into)
            for method in [] if options.drop else methods:
                rewrite(suite, method, options)
        show_status(suite, options.into)


if __name__ == "__main__":
    main()
