"""`compare`: the user's own data, and their own estimators."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike
from rich.console import Console

from esl11bench.errors import InputError
from esl11bench.harness.arguments import (
    Arguments,
    Names,
    PathLike,
    Search,
    Sizes,
    amended_methods,
    naming_the_option,
    one_or_many,
    option_name,
    settings_layer,
    study_layers,
)
from esl11bench.harness.results.stored import Results
from esl11bench.harness.running import Request, carry_out
from esl11bench.harness.study.sources import short_name
from esl11bench.harness.study.spec import Column, Layer, Reading, Study, checked
from esl11bench.harness.tables import GivenTables, name_tables

if TYPE_CHECKING:
    from distributed import Client


def _given_tables(arguments: Arguments) -> GivenTables:
    """The data, with the arguments that say how to read it."""
    layers, arrays = [], {}
    for key in Reading.model_fields:
        value = arguments["groups" if key == "group" else key]
        if key in ("drop", "keep", "categorical", "numeric"):
            value = value.split(",") if isinstance(value, str) else one_or_many(value)
        elif key == "missing":
            value = [str(spelling) for spelling in one_or_many(value)]  # such as -999
        if key in ("group", "time", "split", "weights") and not isinstance(value, str | int | None):
            arrays[key] = value
        elif value is not None:
            layers.append(Layer(option_name(key), {key: value}))
    items = name_tables(arguments["data"], arguments["y"])
    return GivenTables(items, checked(Reading, *layers), arrays, one_or_many(arguments["test"]))


def _study_name(items: Mapping[str, object]) -> str:
    only = next(iter(items.values())) if len(items) == 1 else None
    return short_name(Path(only)) if isinstance(only, str | os.PathLike) else "comparison"


def compare(
    data: object,
    y: ArrayLike | None = None,
    *,
    target: Column | None = None,
    groups: Column | ArrayLike | None = None,
    time: Column | ArrayLike | None = None,
    split: Column | ArrayLike | None = None,
    weights: Column | ArrayLike | None = None,
    task: str | None = None,
    drop: Column | Sequence[Column] = (),
    keep: Column | Sequence[Column] = (),
    categorical: Column | Sequence[Column] = (),
    numeric: Column | Sequence[Column] = (),
    missing: str | Sequence[str] = (),
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    day_first: bool | None = None,
    estimators: object = (),
    inputs: str | None = None,
    search: Search | None = None,
    methods: Names | None = None,
    features: Names = "all",
    labels: Mapping[str, str] | None = None,
    metric: object = None,
    folds: int | None = None,
    repeats: int = 1,
    holdout: float | None = None,
    test: PathLike | Sequence[PathLike] = (),
    cv: object = None,
    split_copies: bool | None = None,
    train_sizes: Sizes | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    out: PathLike | bool | None = None,
    dry_run: bool = False,
    jobs: int | None = None,
    timeout: float | None = None,
    retry_failed: bool = False,
    client: "str | Client | None" = None,
    verbose: bool | Console = True,
) -> Results:
    """Rank your estimators against the built-in methods.

    Parameters
    ----------
    data, y
        X and y; or one data set, a list of them, or a dict of them by name. A data set is a path, a
        pandas, polars or Arrow table that holds its target, a tuple (X, y) or (X, y, groups), or what
        `load_dataset` returns.
    target : str or int, optional
        A column's name, or its number from 1. By default, the last.
    groups, time, split, weights : str or array, optional
        Each is a column's name or, with X and y, a value for each row. A group stays on one side of every
        split. With `time`, training rows always precede test rows. `split` holds "train" and "test", or each
        row's fold. Weights count in fitting and in scores.
    task, drop, keep, categorical, numeric, missing, encoding, separator, decimal, header, sheet, day_first
        How to read the table, as the options of `esl11bench compare`.
    estimators
        Instances, classes, factories or "module:name" texts: one, a list, or a dict by name.
    inputs : {"matrix", "frame"}, optional
        What your estimators are given: by default numbers, or a DataFrame with its names, categories and NaN.
    search : dict, optional
        By method and then by parameter, a list of values or a range: ``{"log_uniform": [0.01, 100]}``, the same
        with "uniform" or "integer", or SciPy's `loguniform`, `uniform` or `randint`. The budget is the rivals'.
    methods : list of str, optional
        The built-in methods to run; by default, five. An empty list runs only your estimators.
    features : list of {"all", "screened", "ard", "pca"}
        The sets of features to compare on.
    labels : dict, optional
        What tables and figures show in place of the names of methods and data sets.
    metric : str or scorer, optional
        What tunes and ranks: one of ours, one of scikit-learn's scorers, or what `make_scorer` returns, itself or
        as "module:name". By default the error rate, or squared error for a continuous target.
    folds, repeats, holdout
        Five stratified folds, unless the set has a fixed split or `holdout` gives a share to test on.
    test : path or list of paths, optional
        A file of test rows for each file in `data`.
    cv : splitter or list of (training rows, test rows), optional
        Any scikit-learn splitter, in place of the folds.
    split_copies : bool, optional
        Let copies of a row fall on both sides of a split. By default no row is tested after training on its copy.
    train_sizes : list of int, optional
        Also train on nested subsets of these sizes, for learning curves.
    seed : int
        Decides the splits and every random start.
    settings : dict, optional
        Other keys of a study file, such as ``{"tuning": {"candidates": 20}}``.
    out : path or True, optional
        A folder for the stored cells and the report, or True for results/NAME. Without it nothing is kept.
    dry_run : bool
        Check everything and say which cells would run, but fit and write nothing.
    jobs, timeout, retry_failed
        Worker processes (by default, one a core), seconds allowed for a cell, and whether to rerun failures.
    client : dask.distributed.Client or str, optional
        A cluster to run on, or its scheduler's address.
    verbose : bool or rich.console.Console
        Whether, or where, to show what was understood of the data, and progress.

    Returns
    -------
    Results
        With the tables `scores`, `ranks` and `predictions`. After a dry run, of the cells that were stored.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_wine(return_X_y=True)
    >>> results = compare(X, y, estimators=[DummyClassifier(), GaussianNB()], methods=[], folds=2, verbose=False)
    >>> results.ranks["method"].tolist()
    ['GaussianNB', 'DummyClassifier']
    """
    arguments = dict(locals())
    splitters = {"folds": folds, "holdout": holdout, "test": test or None, "split": split, "cv": cv}
    given = [name for name, value in splitters.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"Choose `{given[0]}` or `{given[1]}`, not both: each says how to split the rows")
    tables = _given_tables(arguments)
    layers = [*study_layers(arguments), settings_layer(settings)]  # last, since other arguments have defaults
    study = checked(Study, Layer("The data's name", {"name": _study_name(tables.items)}), *layers)
    if study.suite:
        raise InputError("`suite` applies to a study of a suite's data sets, not to your own")
    request = Request(study=study, tables=None if study.datasets else tables, amended=amended_methods(layers))
    with naming_the_option(arguments):
        return carry_out(request, arguments)
