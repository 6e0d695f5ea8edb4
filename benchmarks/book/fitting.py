"""Filling a store: by fitting what it lacks, or from a results folder that has it."""

import subprocess
from pathlib import Path

from benchmarks.book.store import CHANGED, STORED, Store, book_preset
from benchmarks.manual import current_commit, git
from benchmarks.reference import as_shipped, run
from esl11bench import InputError, load_dataset
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.execution.machine import machine
from esl11bench.harness.execution.running import RunOptions
from esl11bench.harness.reference.calibration import calibration_seconds
from esl11bench.harness.reference.dividing import STAND_INS
from esl11bench.harness.results.study import StoredStudy, processor
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.plan import Plan, Spared, make_plan
from esl11bench.harness.study.spec import PRESETS


def check_commit() -> None:
    commit = current_commit()
    if commit is None or commit.is_dirty:
        raise InputError("Each stored score names its commit, so fit in a git checkout whose code is committed.")


def load(store: Store) -> list[Dataset]:
    """The preset's sets. A stand-in is accepted only where the tables name it."""
    datasets = [load_dataset(name, seed=store.preset.seed) for name in store.sets]
    for name, data in zip(store.sets, datasets, strict=True):
        if data.name not in (name, STAND_INS.get(name)):
            raise InputError(f"{store.name} needs {name}, and only {data.name} can be had. See docs/datasets.md.")
    return datasets


def _finished(study: StoredStudy, plan: Plan, methods: list[Method]) -> list[Method]:
    """Those of which the study has every planned cell. A file's name covers its data, split, seed and settings."""
    good = {file for identity, file in study.manifest.cells if file in study.records and study.cells[identity].is_ok}
    unfinished = {identity.method for identity, file in plan.manifest.cells if file not in good}
    return [method for method in methods if method.name not in unfinished]


def _add(store: Store, study: StoredStudy, methods: list[Method]) -> None:
    """Shipped times are set beside a user's own, so they need this machine's calibration."""
    if store.ships and set(map(processor, study.machines)) != {processor(machine())}:
        raise InputError(f"{store.name} ships its times, so take these cells in on the processor that fitted them.")
    store.add(as_shipped(study, store.preset, methods, calibration_seconds() if store.ships else None))


def fit(store: Store, names: list[str], work: Path, jobs: int | None) -> list[str]:
    """Fit and store these methods, one at a time or one sweep at a time. Returns those that failed."""
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(store.methods[name].family, []).append(name)
    datasets, failed = load(store), []
    store.drop(store.with_state(CHANGED))  # or features that were selected under other settings would stay
    for number, (family, members) in enumerate(families.items(), 1):
        check_commit()
        print(f"{store.name}: {family}, {number} of {len(families)}", flush=True)
        home = store.home(members[0])
        home.drop(members)
        methods = [home.methods[name] for name in members]
        plan = make_plan(home.preset, datasets, methods, spared=Spared(columns=home.scores.about.columns))
        study = run(plan, work / home.name / family, RunOptions(jobs=jobs, retry_failed=True))
        if finished := _finished(study, plan, methods):
            _add(home, study, finished)
        failed += [method.name for method in methods if method not in finished]
    return failed


def read_folder(folder: Path) -> StoredStudy:
    """A results folder, finished or not, whose commit a reader of the manual can check out."""
    study = StoredStudy.read(folder)
    commit = study.manifest.commit
    if commit is None or commit.is_dirty:
        raise InputError(f"{folder} was not run in a git checkout whose code was committed.")
    try:
        git("merge-base", "--is-ancestor", "--end-of-options", commit.hash, "HEAD")
    except (OSError, subprocess.CalledProcessError):
        raise InputError(f"{folder} was run at commit {commit}, which is not in this checkout's history.") from None
    return study


def take(store: Store, names: list[str], study: StoredStudy) -> list[str]:
    """Store those of the methods whose cells are the very ones that `fit` would make, and return their names."""
    names = [name for name in names if name in study.methods and store.state(name) != STORED]
    if not names or not {*store.sets, *map(STAND_INS.get, store.sets)} >= study.datasets.keys():
        return []
    # What a cell keeps for its figures is part of its file's name, but changes no score.
    source = book_preset(study.manifest.name) if study.manifest.name in PRESETS else store.preset
    preset = store.preset.model_copy(update={"keep": source.keep})
    methods, datasets, taken = [store.methods[name] for name in names], load(store), []
    spared = Spared(columns={} if study.manifest.selections else store.scores.about.columns)
    finished = _finished(study, make_plan(preset, datasets, methods, spared=spared), methods)
    if finished and study.manifest.selections:
        store.drop(store.with_state(CHANGED))
    for home in dict.fromkeys(store.home(method.name) for method in finished):
        own = [method for method in finished if store.home(method.name) is home]
        home.drop(method.name for method in own)
        _add(home, study, own)
        taken += [method.name for method in own]
    return taken
