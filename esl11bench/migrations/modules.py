"""The modules that older pickles name, and that no longer exist. Each holds only the classes that a pickle can name."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Self

# For each old module, the module where its classes now live, and their names.
MOVED = {
    "fitting.distortion": ("training.distortion", ("Distortion",)),
    "sampling.priors.settings": ("bayes.priors", ("GroupPrior", "NetPrior")),
    "study.digit_parts": ("digits.parts", ("RadialBasis", "Shrink")),
    "study.trees": ("rivals.trees", ("BoostedRegressionTrees", "BoostedTrees")),
}
# Inner classes that pickles without a version name. They load as relics, which `migrations.pickles` reads.
_RETIRED = {
    "fitting.chain": ("Chain", "Draw"),
    "fitting.descent": ("Descender",),
    "fitting.objective": ("Problem",),
    "fitting.prior": ("Hyperprior", "Precisions", "Prior"),
    "fitting.pursuit": ("Model", "Ridge"),
    "fitting.rowspace": ("RowSpace",),
    "fitting.scaling": ("Inputs", "Scaler"),
    "fitting.training": ("Training",),
    "fitting.transition": ("State", "Trajectory", "Tuning"),
    "kernels.leapfrog": ("Particle",),
    "kernels.tables": ("Tables",),
}
_OLD_PACKAGES = {"fitting", "sampling", "sampling.priors", "study"}


class Relic:
    """What a pickle held of a retired class: a tuple's items, or an object's attributes."""

    items: tuple[object, ...]

    def __new__(cls, *items: object) -> Self:
        relic = super().__new__(cls)
        if items:
            relic.items = items
        return relic


class _OldModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != "esl11bench" or name not in {*MOVED, *_RETIRED, *_OLD_PACKAGES}:
            return None
        spec = ModuleSpec(fullname, self, origin=__file__, is_package=name in _OLD_PACKAGES)
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.partition(".")[2]
        home, moved_classes = MOVED.get(name, ("", ()))
        for moved in moved_classes:
            setattr(module, moved, getattr(import_module(f"esl11bench.{home}"), moved))
        for retired in _RETIRED.get(name, ()):
            setattr(module, retired, type(retired, (Relic,), {}))


def find_old_modules() -> None:
    """Let `pickle` import them. It imports this package first, which calls this."""
    sys.meta_path.append(_OldModules())
