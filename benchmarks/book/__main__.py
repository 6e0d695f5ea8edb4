"""Fit what the book's presets lack, and rewrite the manual's tables and figures from the stored scores.

    python -m benchmarks.book                                    # all that is missing, cheapest first
    python -m benchmarks.book mnist-full --methods committee-7   # some of it
    python -m benchmarks.book nips2003 --again                   # after a change to the methods' code
    python -m benchmarks.book --take results/mnist-full          # fit nothing; store what another run has finished
    python -m benchmarks.book --pages                            # fit nothing
    python -m benchmarks.book --status                           # change nothing; show what is missing

Each method is stored as soon as it has finished. Until then its cells are kept under --work, so an interrupted
command goes on from there when it is given again, without --again.
"""

import argparse
import shutil
import sys
from pathlib import Path

from benchmarks.book import fitting, pages
from benchmarks.book.store import BOOK, CHANGED, STORED, Store
from esl11bench import InputError
from esl11bench.errors import unknown
from esl11bench.harness.report.exhibits.mnist_table import mnist_rows
from esl11bench.harness.results.manifest import MANIFEST
from esl11bench.harness.results.study import NOT_RUN

MOST_MINUTES = 120  # a row of the MNIST table that is estimated to take longer is fitted only if it is named


def chosen(store: Store, options: argparse.Namespace) -> list[str]:
    """The methods that are asked for. A sweep goes by the name that its members share."""
    if options.methods:
        return [name for name, method in store.methods.items() if method.family in options.methods]
    longest = {row.method for row in mnist_rows() if float(row.minutes) > MOST_MINUTES}
    return [name for name in store.methods if options.take or name not in longest]


def show_status(store: Store) -> None:
    print(f"{store.name}: {len(store.with_state(STORED))} of {len(store.methods)} methods are stored")
    for state in NOT_RUN, CHANGED:
        if families := dict.fromkeys(store.methods[name].family for name in store.with_state(state)):
            print(f"  {state}: {', '.join(families)}")


def forget(store: Store, options: argparse.Namespace) -> None:
    names = chosen(store, options)
    store.drop(names)
    for name in [] if options.take else names:
        shutil.rmtree(options.work / store.home(name).name / store.methods[name].family, ignore_errors=True)


def take(options: argparse.Namespace) -> None:
    folders = [path.parent for path in sorted(options.take.rglob(MANIFEST))] or [options.take]
    studies = {folder: fitting.read_folder(folder) for folder in folders}
    for name in options.presets if options.again else ():
        forget(Store(name), options)
    # A run that selected features comes before those that were given them.
    for folder, study in sorted(studies.items(), key=lambda item: not item[1].manifest.selections):
        taken, stored = [], set()
        for store in map(Store, options.presets):
            taken += fitting.take(store, chosen(store, options), study)
            if store.name == study.manifest.name:
                stored = set(store.with_state(STORED))
        print(f"From {folder}: {', '.join(taken) or 'nothing new'}")
        if left := sorted({identity.method for identity in study.run_cells} - stored - set(taken)):
            print(f"  Left, as unfinished, failed, not asked for or fitted with other settings: {', '.join(left)}")


def fit(options: argparse.Namespace) -> list[str]:
    """Returns the faults. One preset's does not stop the others."""
    faults = []
    if options.again:
        fitting.check_commit()
    for name in options.presets if options.again else ():
        forget(Store(name), options)
    for store in map(Store, options.presets):
        if names := [name for name in chosen(store, options) if store.state(name) != STORED]:
            fitting.check_commit()
            try:
                failed = fitting.fit(store, names, options.work, options.jobs)
                faults += [f"{store.name}: {name} failed." for name in failed]
            except InputError as error:
                faults.append(f"{store.name}: {error}")
    return faults


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.book", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("presets", nargs="*", metavar="PRESET", help=f"default: all of {', '.join(BOOK)}")
    parser.add_argument(
        "--methods", type=lambda text: text.split(","), metavar="A,B", help="default: all but those of over two hours"
    )
    parser.add_argument("--again", action="store_true", help="first remove the methods' stored scores")
    parser.add_argument("--jobs", type=int, help="cells at a time; default: one for each core")
    parser.add_argument("--work", type=Path, default=Path("results/book"), help="where cells are kept")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--take", type=Path, metavar="DIR", help="a results folder, or a folder that holds several")
    instead.add_argument("--pages", action="store_true", help="only rewrite the manual")
    instead.add_argument("--status", action="store_true", help="only show what is missing")
    options = parser.parse_args(arguments)
    if options.again and (not options.presets or options.pages or options.status):
        parser.error("--again needs the names of presets, and does not go with --pages or --status")
    for name in set(options.presets) - set(BOOK):
        raise unknown("preset of the book", name, BOOK)
    options.presets = [name for name in BOOK if name in (options.presets or BOOK)]
    if options.methods:
        families = {method.family for name in options.presets for method in Store(name).methods.values()}
        for name in set(options.methods) - families:
            raise unknown("method", name, sorted(families))
    return options


def main(arguments: list[str] | None = None) -> None:
    faults = []
    try:
        options = parse(arguments)
        if options.take:
            take(options)
        elif not (options.pages or options.status):
            faults = fit(options)
    except InputError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The finished cells are kept, and the same command without --again goes on from there.")
    if not options.status:
        pages.rewrite()
    for name in [] if options.pages else options.presets:
        show_status(Store(name))
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
