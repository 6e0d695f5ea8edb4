"""The arguments that `compare` and `run_study` share, as the keys of a study file."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar, cast

import cloudpickle
from rich.console import Console

from esl11bench.errors import InputError
from esl11bench.harness.console import plain_console
from esl11bench.harness.stats.scorers import scorer_name
from esl11bench.harness.study.keys import pickle_digest
from esl11bench.harness.study.methods import GivenEstimator
from esl11bench.harness.study.scoring import PickledScorer
from esl11bench.harness.study.spec import Settings, merged

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Sizes: TypeAlias = str | int | Iterable[int]
Search: TypeAlias = Mapping[str, Mapping[str, object]]
Item = TypeVar("Item")


class GivenMetric(NamedTuple):
    name: str | None
    scorer: PickledScorer | None = None


def without_none(**fields: object) -> Settings:
    return {key: value for key, value in fields.items() if value is not None}


def one_or_many(value: Item | Iterable[Item] | None) -> list[Item]:
    """What is of the wrong type is left for the study's own checks to name."""
    if value is None:
        return []
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [cast(Item, value)]
    return list(value)


def listed(names: Names | None) -> list[str] | None:
    """A text is split at commas, and `none` is an empty list."""
    if names is None:
        return None
    if not isinstance(names, str):
        return one_or_many(names)
    stripped = [name.strip() for name in names.split(",")]
    return [name for name in stripped if name.lower() not in ("", "none")]


def listed_sizes(sizes: Sizes | None) -> list[object] | None:
    if sizes is None:
        return None
    items: list[object] = one_or_many(listed(sizes) if isinstance(sizes, str) else sizes)
    if not items:
        raise InputError("Give train sizes as numbers of rows, such as 100,300,1000")
    return items


def given_estimators(estimators: object) -> list[GivenEstimator]:
    """One, a list or a dict by name. A text may bring its name, as in NAME=module:name."""
    if isinstance(estimators, Mapping):
        return [GivenEstimator(str(name), estimator) for name, estimator in estimators.items()]
    if estimators is None:
        return []
    given = []
    for estimator in estimators if isinstance(estimators, list | tuple) else [estimators]:
        if isinstance(estimator, str):
            name, _, address = estimator.rpartition("=")
            given.append(GivenEstimator(name or None, address))
        else:
            given.append(GivenEstimator(None, estimator))
    return given


def given_metric(metric: object) -> GivenMetric:
    """A `make_scorer` object is named after the function that it wraps."""
    if metric is None or isinstance(metric, str):
        return GivenMetric(metric)
    if not callable(metric) or not hasattr(metric, "_score_func"):
        raise InputError("A metric is a name, a module:name, or what sklearn.metrics.make_scorer returns")
    name = scorer_name(metric)
    try:
        pickled = cloudpickle.dumps(metric)
    except Exception as error:
        raise InputError(f"The metric {name} cannot be pickled ({error}). Give its module:name.") from None
    return GivenMetric(name, PickledScorer(pickle_digest(pickled), pickled))


def search_tables(search: Search | None) -> Settings | None:
    if search is None:
        return None
    if not isinstance(search, Mapping) or not all(isinstance(space, Mapping) for space in search.values()):
        raise InputError('`search` is a dict by method, then by parameter, such as {"svm": {"C": [0.1, 1]}}')
    return {name: {"search": dict(space)} for name, space in search.items()}


def with_settings(fields: Settings, settings: Mapping[str, object] | None) -> Settings:
    if not isinstance(settings, Mapping | None):
        raise InputError('`settings` is a dict of the keys of a study file, such as {"tuning": {"folds": 5}}')
    return merged(fields, settings or {})


def amended_methods(search: Search | None, settings: Mapping[str, object] | None) -> list[str]:
    tables = (settings or {}).get("method")
    return list(dict.fromkeys([*(search or ()), *(tables if isinstance(tables, Mapping) else ())]))


def splitting_keys(cv: object) -> Settings:
    """As in scikit-learn, a number means that many folds."""
    if cv is None:
        return {}
    if isinstance(cv, Integral):
        return {"kind": "folds", "folds": int(cv)}
    return {"cv": list(cv) if isinstance(cv, Iterator) else cv}


def results_folder(out: PathLike | bool | None, study_name: str) -> Path | None:
    if out is None or out is False:
        return None
    if out is True:
        return Path("results", re.sub(r"[^\w-]+", "-", study_name).strip("-")[:80] or "study")
    return Path(out)


def console_for(verbose: bool | Console) -> Console:
    return verbose if isinstance(verbose, Console) else plain_console(stderr=True, quiet=not verbose)
