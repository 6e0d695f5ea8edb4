"""The commands that list data sets and presets."""

import os
from typing import Annotated

from typer import Argument, Exit, Typer

from esl11bench.cli.running import DataDir
from esl11bench.errors import InputError, unknown

datasets = Typer(no_args_is_help=True, help="List, download and check data sets.\n\nExample: esl11bench datasets list")
studies = Typer(no_args_is_help=True, help="List and show the preset studies.\n\nExample: esl11bench studies list")


def _published(names: list[str]) -> list[str]:
    """The catalogue's names for these sets. A suite's name stands for all its sets."""
    from esl11bench.harness.data.catalogue import CATALOGUE
    from esl11bench.harness.data.suites import SUITES, suite_names
    from esl11bench.harness.data.tabarena.published import SCORE_FILES
    from esl11bench.harness.data.tabarena.sets import TABARENA

    spellings = {name.lower(): name for name in CATALOGUE}
    found = []
    for name in names:
        if name.lower() in SUITES:
            found += suite_names(name.lower())
        elif name.lower() == TABARENA:  # its sets are OpenML's, and have no hashes here
            found += SCORE_FILES
        elif name.lower() in spellings:
            found.append(spellings[name.lower()])
        else:
            raise unknown("published data set", name, [*CATALOGUE, *SUITES])
    return found


@datasets.command("list")
def list_datasets(data_dir: DataDir = None) -> None:
    """Show every data set, with its source and terms.

    The list also says whether each set's files are here.

    Example: esl11bench datasets list
    """
    from esl11bench.harness.data.catalogue import CATALOGUE, NO_CACHE, SUITE_SETS, DataFolder
    from esl11bench.harness.data.load import DERIVED, OFFLINE
    from esl11bench.harness.data.tabarena.sets import ARENA_SETS, ArenaLoader

    folder = DataFolder.choose(data_dir)
    where = "with no home folder to download them to" if folder.root == NO_CACHE else f"in {folder.root}"
    heading = None
    for name, entry in CATALOGUE.items():
        member = SUITE_SETS.get(name)
        group = f"The suite {member.suite}:" if member else f"Published sets, {where}:"
        if group != heading:
            print(group)
            heading = group
        n_here = sum(os.path.isfile(folder.home(name) / file) for file in entry.sha256)  # noqa: PTH113
        half = f"; {member.half} half" if member else ""
        print(f"  {name:17} {entry.title}; {entry.shape}{half} ({n_here} of {len(entry.sha256)} files here)")
        print(f"  {'':17} {entry.addresses[0]}")
        print(f"  {'':17} Terms: {entry.terms}. Cite: {entry.citation}")
    print("The suite tabarena, from OpenML, where each set states its own terms:")
    for name, about in ARENA_SETS.items():
        here = "; here" if ArenaLoader(folder).is_local(about) else ""
        print(
            f"  {name:17} OpenML task {about.openml_task}; {about.rows:,} x {about.inputs:,}; {about.half} half{here}"
        )
    print("Made from published sets:")
    for name, description in DERIVED.items():
        print(f"  {name:17} {description}")
    print("With no download:")
    for name, make in OFFLINE.items():
        print(f"  {name:17} {make.__doc__}")


@datasets.command()
def fetch(names: Annotated[list[str], Argument(metavar="NAME...")], data_dir: DataDir = None) -> None:
    """Download data sets, or whole suites, to the cache.

    Damaged files are replaced.

    Example: esl11bench datasets fetch arcene madelon
    """
    from esl11bench.harness.data.catalogue import DataFolder
    from esl11bench.harness.data.load import load_dataset
    from esl11bench.harness.data.tabarena.sets import ARENA_SETS, TABARENA

    folder = DataFolder.choose(data_dir)
    for name in _published(names):
        print(f"{name} is in {folder.checked(name)}")
    for name in ARENA_SETS if TABARENA in map(str.lower, names) else ():
        print(f"{name} has {len(load_dataset(f'{TABARENA}/{name}', data_dir).y):,} rows")


@datasets.command()
def verify(names: Annotated[list[str] | None, Argument(metavar="[NAME]...")] = None, data_dir: DataDir = None) -> None:
    """Check files against their published hashes.

    Exits with 2 if a file is altered, or if a set that you name lacks one.

    Example: esl11bench datasets verify --data-dir data
    """
    from esl11bench.harness.data.catalogue import CATALOGUE, DataFolder

    folder = DataFolder.choose(data_dir)
    is_faulty = False
    if not folder.is_cache and not folder.root.is_dir():
        raise InputError(f"There is no folder {folder.root}")
    for name in _published(names or list(CATALOGUE)):
        states = {file: folder.state(name, file) for file in CATALOGUE[name].sha256}
        faults = {file: state for file, state in states.items() if state != "ok"}
        if not names and set(states.values()) == {"missing"}:
            print(f"{name}: not here")
            continue
        print(f"{name}: {len(states) - len(faults)} of {len(states)} files ok")
        for file, state in faults.items():
            print(f"  {folder.complaint(name, file, state)}")
            if names or state == "altered":
                is_faulty = True
    raise Exit(2 if is_faulty else 0)


@studies.command("list")
def list_studies() -> None:
    """Show the presets, and the built-in methods.

    Example: esl11bench studies list
    """
    from esl11bench.harness.study.spec import PRESETS, builtin_specs, read_study

    for name in PRESETS:
        print(f"{name:16}{read_study(str(PRESETS[name]))[0].description}")
    print(f"\nBuilt-in methods: {', '.join(builtin_specs())}")


@studies.command()
def show(name: str) -> None:
    """Print a preset's TOML, to copy and edit.

    Example: esl11bench studies show nips2003 > mine.toml
    """
    from esl11bench.harness.study.spec import find_study, read_study

    read_study(name)
    print(find_study(name).read_text("utf-8"), end="")
