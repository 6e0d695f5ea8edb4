"""Useless features that look like useful ones, as in the NIPS 2003 challenge."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.errors import InputError


def add_probes(
    X: MatrixLike, n_probes: int, random_state: int | np.random.Generator | None = None
) -> tuple[Matrix, np.ndarray]:
    """Add columns that are real ones with their rows shuffled, then shuffle the order of all columns.

    Parameters
    ----------
    X : array or sparse matrix, shaped (row, column)
    n_probes : int
        How many columns to add.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    wider : array or CSR array
        Sparse if X is.
    is_probe : array of bool
        Which of its columns are the added ones.

    Examples
    --------
    >>> wider, is_probe = add_probes(np.eye(4), 6, random_state=0)
    >>> wider.shape, int(is_probe.sum())
    ((4, 10), 6)
    """
    real = sparse.csc_array(X) if sparse.issparse(X) else np.asarray(X)
    if real.ndim != 2 or real.shape[1] == 0 or n_probes < 0:
        raise InputError("add_probes needs a matrix with columns, and a count that is not negative")
    rng = np.random.default_rng(random_state)
    n_rows, n_columns = real.shape
    probes = real[:, rng.integers(n_columns, size=n_probes)]
    order = rng.permutation(n_columns + n_probes)
    is_probe = order >= n_columns
    if isinstance(probes, np.ndarray):
        return np.hstack([real, rng.permuted(probes, axis=0)])[:, order], is_probe
    for start, stop in pairwise(probes.indptr):
        probes.indices[start:stop] = np.sort(rng.choice(n_rows, stop - start, replace=False))
        rng.shuffle(probes.data[start:stop])
    return sparse.hstack([real, probes], "csc")[:, order].tocsr(), is_probe
