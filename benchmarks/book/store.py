"""A preset's stored scores. They have the format of the shipped ones, and are those where the preset ships any."""

from collections.abc import Iterable
from functools import cached_property
from itertools import product
from pathlib import Path

from esl11bench.harness.data.suites import SUITES
from esl11bench.harness.data.tabarena.sets import TABARENA
from esl11bench.harness.reference import shipped
from esl11bench.harness.reference.dividing import SHIPPING_PRESETS, shipped_name, suite_task
from esl11bench.harness.reference.shipped import Provenance, Shipped, conditions, recipe
from esl11bench.harness.report.exhibits.mnist_table import mnist_rows
from esl11bench.harness.results.manifest import Reference
from esl11bench.harness.results.records import Cell, Identity
from esl11bench.harness.results.study import NOT_RUN, StoredStudy
from esl11bench.harness.study.describing import describe_study
from esl11bench.harness.study.methods import choose_methods
from esl11bench.harness.study.sources import source_names
from esl11bench.harness.study.spec import PRESETS, Protocol, Study, read_study

FOLDER = Path(__file__).with_name("scores")
WINNER_FOLDS = "nips2003-winner-folds"
# Cheapest first.
BOOK = (
    "ppr", "mixture", "simulated", "ensembles", "nips2003-winner", "lecun1989", "nips2003", WINNER_FOLDS, "zip",
    "nips2003-cv", "mnist", "mnist-full",
)  # fmt: skip
STORED, CHANGED = "stored", "not run with today's settings"
_REGRESSIONS = "ppr", "simulated"


def book_preset(name: str) -> Study:
    """The preset as the manual shows it: `mnist-full` has its costly rows too, after the cheap ones."""
    if name == WINNER_FOLDS:
        changes = {"name": name, "protocol": Protocol(kind="folds", folds=3)}
        return book_preset("nips2003-winner").model_copy(update=changes)
    preset, _ = read_study(str(PRESETS[name]))
    if name == "mnist-full":
        minutes = dict.fromkeys(preset.methods, 10.0) | {row.method: float(row.minutes) for row in mnist_rows()}
        return preset.model_copy(update={"methods": sorted(minutes, key=minutes.get)})
    return preset


class Store:
    """What is stored of one preset. Only a method with every cell, under today's settings, counts as stored."""

    def __init__(self, name: str) -> None:
        self.name, self.preset = name, book_preset(name)
        self.ships = name in SHIPPING_PRESETS
        self.folder = shipped.FOLDER if self.ships else FOLDER
        self.task = "regression" if name in _REGRESSIONS else suite_task(name)
        self.methods = {method.name: method for method in choose_methods(self.preset, [], self.task)}
        self.scores = Shipped.read(name, self.folder)
        self._shares_with = Store("mnist") if name == "mnist-full" else None

    @property
    def sets(self) -> list[str]:
        """By their stored names. TabArena's are those that could be had."""
        names = [shipped_name(name, self.scores) for name in source_names(self.preset.datasets)]
        return [name for name in names if self.name != TABARENA or name in self.scores.about.datasets]

    def _key(self, method: str) -> tuple[str, str]:
        return recipe(self.methods[method], self.preset.tuning), conditions(self.preset)

    def home(self, method: str) -> "Store":
        """Where the method's scores are kept, so that one which two presets share is fitted once."""
        other = self._shares_with
        return other if other and method in other.methods and other._key(method) == self._key(method) else self

    def made(self, method: str) -> Provenance | None:
        return self.home(method).scores.about.methods.get(method)

    def state(self, method: str) -> str:
        home, made = self.home(method), self.made(method)
        if made is None or method not in self.methods:
            return NOT_RUN
        todays_recipe, todays_conditions = self._key(method)
        is_unrecorded = not made.conditions and self.name in (*SUITES, TABARENA)
        if made.recipe != todays_recipe or not (is_unrecorded or made.conditions == todays_conditions):
            return CHANGED
        for name, features in product(home.sets, self.preset.features):
            info = home.scores.about.datasets.get(name)
            splits = range(info.n_splits if info else 1)
            if any(Identity(name, features, method, split) not in home.scores.cells for split in splits):
                return NOT_RUN
        return STORED

    def with_state(self, state: str) -> list[str]:
        return [method for method in self.methods if self.state(method) == state]

    def cells(self, method: str) -> list[Cell]:
        return [cell for identity, cell in self.home(method).scores.cells.items() if identity.method == method]

    @cached_property
    def study(self) -> StoredStudy:
        """The stored methods, in the form that a report reads. Ask for it once the store has stopped changing."""
        methods = self.with_state(STORED)
        manifest = describe_study(self.preset, self.task, [self.methods[method] for method in methods])
        for home in map(self.home, methods):
            manifest.datasets |= {name: home.scores.about.datasets[name] for name in home.sets}
        cells = [cell for method in methods for cell in self.cells(method)]
        manifest.reference = Reference(version="", processor="", cells=cells)
        return StoredStudy(manifest, {})

    def add(self, newer: Shipped) -> None:
        self.scores.merge(newer)
        self.scores.write(self.name, self.folder)

    def drop(self, methods: Iterable[str]) -> None:
        for method in methods:
            home = self.home(method)
            if method in home.scores.about.methods:
                home.scores.drop(method)
                home.scores.write(home.name, home.folder)
