"""Rewrite the reference scores that ship with the package.

    python -m benchmarks.reference                                # every cell that the presets list and it lacks
    python -m benchmarks.reference tabular --methods svm --again  # after a change to that method's code
    python -m benchmarks.reference tabular --methods svm --drop   # the same, with no time to fit it now
    python -m benchmarks.reference --status

Each method's cells are merged into the reference as soon as it has finished. Until then they are kept under --work,
so an interrupted command loses one cell at most, and the same command goes on from there.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from esl11bench import load_dataset
from esl11bench.harness.console import plain_console
from esl11bench.harness.data.catalogue import SUITE_SETS
from esl11bench.harness.data.suites import HALVES, SUITES, find_set, suite_names
from esl11bench.harness.execution.running import Runner, RunOptions
from esl11bench.harness.reference.calibration import calibration_seconds
from esl11bench.harness.reference.dividing import preset_method, read_preset
from esl11bench.harness.reference.shipped import FOLDER, About, Provenance, Shipped, recipe
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.harness.results.store import open_store
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.study.methods import check_library
from esl11bench.harness.study.plan import make_plan

CPU_LIMIT = 900  # seconds for a cell. Processor time, so that a busy machine times nothing out
NUMERICAL_LIBRARIES = ("catboost", "lightgbm", "numba", "numpy", "scikit-learn", "scipy", "xgboost")


def current_recipe(suite: str, name: str) -> str:
    return recipe(preset_method(suite, name), read_preset(suite).tuning)


def lacking_sets(shipped: Shipped, suite: str, method: str) -> list[str]:
    made = shipped.about.methods.get(method)
    if made is None or made.recipe != current_recipe(suite, method):
        return suite_names(suite)
    return [
        name
        for name in suite_names(suite)
        if any(Identity(name, "all", method, split) not in shipped.cells for split in range(SUITE_SETS[name].splits))
    ]


def library_versions(cells: Iterable[Cell]) -> dict[str, str]:
    """The versions of the libraries that the cells' workers imported, but for those that compute nothing."""
    versions = {name: version for cell in cells for name, version in cell.libraries.items()}
    return {name: versions[name] for name in sorted(versions) if name.lower().startswith(NUMERICAL_LIBRARIES)}


def fit(suite: str, method: str, datasets: list[str], folder: Path, jobs: int | None) -> Shipped:
    """A cell that timed out is a result. Any other failure is a fault to mend, and is not shipped."""
    preset = read_preset(suite)
    chosen = preset_method(suite, method)
    check_library(chosen)
    plan = make_plan(preset, [load_dataset(name) for name in datasets], [chosen])
    options = RunOptions(jobs=jobs, retry_failed=True, cpu_timeout=CPU_LIMIT)
    with Runner(options, plain_console(), threads=1, folders=[]) as runner:
        schedule = runner.schedule(plan, folder)
        with open_store(folder) as store:
            records = runner.run(plan, schedule, store)
    study = StoredStudy(plan.manifest, records)
    manifest = study.as_reference(calibration_seconds())
    reference = manifest.reference
    cells = {cell.identity: cell for cell in reference.cells if cell.status in ("ok", "timeout")}
    made = Provenance(
        recipe=current_recipe(suite, method),
        version=reference.version,
        processor=reference.processor,
        made=reference.made,
        libraries=library_versions(study.run_cells.values()),
    )
    about = About(
        calibration_seconds=round(reference.calibration_seconds, 4),
        metrics=list(dict.fromkeys(metric for cell in cells.values() for metric in cell.scores)),
        methods={method: made},
        datasets=manifest.datasets,
    )
    return Shipped(about, cells)


def merge(suite: str, newer: Shipped, into: Path) -> None:
    shipped = Shipped.read(suite, into)
    shipped.merge(newer)
    if shipped.cells:
        shipped.write(suite, into)


def rewrite(suite: str, method: str, options: argparse.Namespace) -> None:
    names = suite_names(suite, options.half)
    if options.datasets:
        names = [name for name in names if SUITE_SETS[name] in map(find_set, options.datasets.split(","))]
    shipped = Shipped.read(suite, options.into)
    if (options.again or options.drop) and method in shipped.about.methods:
        shipped.drop(method)  # on every set and at once, so that no score of the old code is left beside the new
        shipped.write(suite, options.into)
    lacking = lacking_sets(shipped, suite, method)
    names = [name for name in names if name in lacking]
    if names and not options.drop:
        merge(suite, fit(suite, method, names, options.work / suite / method, options.jobs), options.into)


def show_status(suite: str, folder: Path) -> None:
    shipped = Shipped.read(suite, folder)
    print(suite)
    for method in dict.fromkeys([*read_preset(suite).methods, *shipped.about.methods]):
        cells = [cell for identity, cell in shipped.cells.items() if identity.method == method]
        lacking = lacking_sets(shipped, suite, method)
        halves = []
        for half in HALVES:
            names = suite_names(suite, half)
            halves.append(f"{half} {len(set(names) - set(lacking)):2} of {len(names)}")
        seconds = sum(cell.cpu_seconds or 0 for cell in cells)
        n_timed_out = sum(cell.status == "timeout" for cell in cells)
        print(f"  {method:20}{', '.join(halves)}; {seconds:6,.0f} CPU seconds; {n_timed_out} cells timed out")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"default: {', '.join(SUITES)}")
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
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    for suite in options.suites or SUITES:
        if options.merge:
            merge(suite, Shipped.read(suite, options.merge), options.into)
        elif not options.status:
            for method in options.methods.split(",") if options.methods else read_preset(suite).methods:
                rewrite(suite, preset_method(suite, method).name, options)
        show_status(suite, options.into)


if __name__ == "__main__":
    main()
