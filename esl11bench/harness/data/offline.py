"""Sets in the style of the challenge that need no download."""

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.probes import add_probes


def _with_probes(
    name: str, X: np.ndarray, y: np.ndarray, n_probes: int, n_train: int, note: str, rng: np.random.Generator
) -> Dataset:
    X, is_probe = add_probes(X.astype(np.float32), n_probes, rng)
    parts = train_test_split(np.arange(len(y)), train_size=n_train, stratify=y, random_state=rng.integers(2**31))
    order = np.concatenate(parts)
    notes = (f"{name} is {note}, with {n_probes:,} probes added.",)
    return Dataset(name, X[order], y[order], n_train=n_train, is_probe=is_probe, notes=notes)


def cancer_probes(rng: np.random.Generator) -> Dataset:
    """scikit-learn's breast cancer set, with probes"""
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return _with_probes("cancer-probes", X, y, 170, 200, "the Wisconsin breast cancer data", rng)


def digits_probes(rng: np.random.Generator) -> Dataset:
    """The 3s and 8s of scikit-learn's digits, with probes"""
    X, y = datasets.load_digits(return_X_y=True)
    kept = np.isin(y, (3, 8))
    return _with_probes("digits-probes", X[kept], y[kept], 236, 150, "the 3s and 8s of UCI's optical digits", rng)


def hypercube(rng: np.random.Generator) -> Dataset:
    """Generated clusters on a hypercube, in the style of Madelon"""
    X, y = datasets.make_classification(
        1000,
        12,
        n_informative=4,
        n_redundant=8,
        n_clusters_per_class=4,
        class_sep=1.5,
        random_state=rng.integers(2**31),
    )
    return _with_probes("hypercube", X, y, 88, 400, "generated in the style of Madelon", rng)


def large_generated(rng: np.random.Generator) -> Dataset:
    """Generated, of Gisette's shape and density, for timing"""
    latent, y = datasets.make_classification(
        7000, 40, n_informative=40, n_redundant=0, n_clusters_per_class=4, class_sep=2, random_state=rng.integers(2**31)
    )
    signal = latent @ rng.standard_normal((40, 2500))
    signal = signal / signal.std(0) + rng.standard_normal(signal.shape)
    X = np.rint(500 * (signal - np.quantile(signal, 0.87))).clip(0, 999)
    return _with_probes("large-generated", X, y, 2500, 6000, "generated, for timing at Gisette's size", rng)
