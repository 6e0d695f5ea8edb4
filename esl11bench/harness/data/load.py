"""Data sets by name."""

import os
from collections.abc import Callable

import numpy as np

from esl11bench.errors import InputError, unknown
from esl11bench.harness.data import digits, nips, offline, simulations, suites
from esl11bench.harness.data.catalogue import SUITE_SETS, DataFolder
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.tabarena.sets import TABARENA, Absent, ArenaLoader, find_arena_set

OFFLINE: dict[str, Callable[[np.random.Generator], Dataset]] = {
    make.__name__.replace("_", "-"): make
    for make in (
        offline.cancer_probes,
        offline.digits_probes,
        offline.hypercube,
        offline.large_generated,
        simulations.sigmoids,
        simulations.sigmoids_redrawn,
        simulations.radial,
        simulations.two_ridges,
        simulations.mixture_generated,
    )
}
_FROM_FILES: dict[str, Callable[[DataFolder, np.random.Generator], Dataset]] = {
    "gisette-valid": lambda folder, _: nips.load_gisette_valid(folder),
    "zip": lambda folder, _: digits.load_zip(folder),
    "zip-shifted": digits.load_zip_shifted,
    "mnist": lambda folder, _: digits.load_mnist(folder),
    "mixture": simulations.load_mixture,
}
DERIVED = {
    "gisette-valid": "Gisette's 1,000 validation rows, split 700/300",
    "zip-shifted": "Le Cun's protocol of 1989 applied to ZIP digits, drawn 20 times",
}
NAMES = (*nips.NAMES, *_FROM_FILES, *OFFLINE, *SUITE_SETS)


def _load_from_arena(name: str, folder: DataFolder) -> Dataset:
    loader = ArenaLoader(folder)
    try:
        return loader.load(find_arena_set(name))
    except Absent as cause:
        raise InputError(f"{name} is not in {loader.home}, and {cause}") from None


def load_dataset(name: str, data_dir: str | os.PathLike[str] | None = None, *, seed: int = 0) -> Dataset:
    """Read or generate one of the sets that `esl11bench datasets list` shows.

    Parameters
    ----------
    name : str
        In any letter case. One of TabArena's is named as in ``tabarena/diabetes``.
    data_dir : path, optional
        A folder that is only read; by default, the one that ESL11BENCH_DATA names. With neither, missing files are
        downloaded to the user's cache.
    seed : int
        Matters only to what is generated. It does not change the splits of a suite's set.

    Returns
    -------
    Dataset
        With `X` and `y`, and in `fixed_splits` the training and test rows of each split that the set comes with.

    Examples
    --------
    >>> data = load_dataset("hypercube")
    >>> data.X_train.shape, data.X_test.shape
    ((400, 100), (600, 100))
    """
    name = name.strip().lower()
    folder = DataFolder.choose(data_dir)
    if name.startswith(f"{TABARENA}/"):
        return _load_from_arena(name.partition("/")[2], folder)
    if member := suites.find_set(name):
        return suites.load_suite_set(member, folder)
    if name in nips.NAMES:
        return nips.load_challenge(name, folder)
    rng = np.random.default_rng([seed, *name.encode()])
    if name in OFFLINE:
        return OFFLINE[name](rng)
    if name in _FROM_FILES:
        return _FROM_FILES[name](folder, rng)
    raise unknown("data set", name, NAMES)
