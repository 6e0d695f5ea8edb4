"""`compare`: the user's own data, and their own estimators."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike
from rich.console import Console

from esl11bench.errors import InputError
from esl11bench.harness.arguments import (
    Names,
    PathLike,
    Search,
    Sizes,
    amended_methods,
    console_for,
    given_estimators,
    given_metric,
    listed,
    listed_sizes,
    one_or_many,
    results_folder,
    search_tables,
    splitting_keys,
    with_settings,
    without_none,
)
from esl11bench.harness.execution.running import RunOptions
from esl11bench.harness.results.stored import Results
from esl11bench.harness.running import Request, carry_out
from esl11bench.harness.study.sources import short_name
from esl11bench.harness.study.spec import Column, Reading, checked, validated
from esl11bench.harness.tables import GivenTables, name_tables

if TYPE_CHECKING:
    from distributed import Client

_ORIGIN = "In the options"


def _columns(columns: Column | Sequence[Column]) -> list[Column]:
    if isinstance(columns, str):
        return list(columns.split(","))
    return one_or_many(columns)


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
    options = RunOptions(jobs, timeout, retry_failed, client)
    tests: list[PathLike] = one_or_many(test)
    splitters = without_none(folds=folds, holdout=holdout, test=tests or None, split=split, cv=cv)
    if len(splitters) > 1:
        first, second, *_ = splitters
        raise InputError(f"Choose `{first}` or `{second}`, not both: each says how to split the rows")

    for_rows = {"group": groups, "time": time, "split": split, "weights": weights}
    columns = {key: value for key, value in for_rows.items() if isinstance(value, str | int)}
    arrays = {key: value for key, value in for_rows.items() if key not in columns and value is not None}
    spellings: list[object] = one_or_many(missing)  # such as -999
    reading = without_none(
        target=target,
        task=task,
        drop=_columns(drop),
        keep=_columns(keep),
        categorical=_columns(categorical),
        numeric=_columns(numeric),
        missing=[str(spelling) for spelling in spellings],
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        header=header,
        sheet=sheet,
        day_first=day_first,
    )
    tables = GivenTables(name_tables(data, y), checked(Reading, {**reading, **columns}, _ORIGIN), arrays, tests)

    metric_name, scorer = given_metric(metric)
    protocol = without_none(
        repeats=repeats, holdout=holdout, split_copies=split_copies, train_sizes=listed_sizes(train_sizes)
    )
    fields = without_none(
        name=_study_name(tables.items),
        methods=listed(methods),
        features=listed(features),
        inputs=inputs,
        labels=labels,
        metric=metric_name,
        seed=seed,
        protocol=protocol | (splitting_keys(cv) if folds is None else {"kind": "folds", "folds": folds}),
        method=search_tables(search),
    )
    study = validated(with_settings(fields, settings), _ORIGIN)
    if study.suite:
        raise InputError("`suite` applies to a study of a suite's data sets, not to your own")
    return carry_out(
        Request(
            study=study,
            tables=None if study.datasets else tables,
            estimators=given_estimators(estimators),
            amended=amended_methods(search, settings),
            scorer=scorer,
            out=results_folder(out, study.name),
            options=options,
            console=console_for(verbose),
            dry_run=dry_run,
        )
    )
