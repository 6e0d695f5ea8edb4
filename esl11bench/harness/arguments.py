"""The arguments of `compare` and `run_study`, as layers of a study file's keys, so that an error can name its cause."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import cloudpickle

from esl11bench.errors import InputError
from esl11bench.harness.stats.scorers import scorer_name
from esl11bench.harness.study.keys import pickle_digest
from esl11bench.harness.study.methods import GivenEstimator
from esl11bench.harness.study.scoring import PickledScorer
from esl11bench.harness.study.spec import Layer, Settings

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Sizes: TypeAlias = str | int | Iterable[int]
Search: TypeAlias = Mapping[str, Mapping[str, object]]
Arguments: TypeAlias = Mapping[str, Any]  # those of one call, by name
Item = TypeVar("Item")

# The name that an error is about, as in "There is no column 'x'" or "The method x cannot be made".
_SUBJECT = re.compile(r"(There is no [\w, ]+ '|^The method |^The metric |^selection\.)(?P<name>(?<=')[^']+|[\w.-]+)")
_SPELLINGS = {
    "settings": "--set (`settings` in Python)",
    "labels": "--label",
    "groups": "--group",
    "estimators": "--estimator",
    "search": "`search`",
    "cv": "`cv`",
    "keys": "given as a keyword",
}


def option_name(*arguments: str) -> str:
    """How a message points to one of these arguments: by its option on the command line, if it has one."""
    return "In the option " + " or ".join(_SPELLINGS.get(name, f"--{name.replace('_', '-')}") for name in arguments)


def one_or_many(value: Item | Iterable[Item] | None) -> list[Item]:
    """A list of the values. What is of the wrong type is left for the study's own checks to name."""
    if value is None:
        return []
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [cast(Item, value)]
    return list(value)


def listed(names: Names | Sizes) -> list[Any]:
    """A list of the names or numbers. A text is split at commas, and `none` is an empty list."""
    if not isinstance(names, str):
        return one_or_many(names)
    stripped = [name.strip() for name in names.split(",")]
    return [name for name in stripped if name.lower() not in ("", "none")]


def study_layers(arguments: Arguments) -> list[Layer]:
    """The keys that each of the given arguments sets, but for `settings`."""
    keys = {name: _as_keys(name, value) for name, value in arguments.items() if value is not None}
    return [Layer(option_name(name), fields) for name, fields in keys.items() if fields]


def settings_layer(settings: Mapping[str, object] | None) -> Layer:
    """The keys that `settings` or --set gives."""
    if not isinstance(settings, Mapping | None):
        raise InputError('`settings` is a dict of the keys of a study file, such as {"tuning": {"folds": 5}}')
    return Layer(option_name("settings"), dict(settings or {}))


def _as_keys(argument: str, value: Any) -> Settings:
    """The keys of a study file that an argument stands for, if any."""
    match argument:
        case "methods" | "features":
            return {argument: listed(value)}
        case "inputs" | "labels" | "seed":
            return {argument: value}
        case "metric":
            return {"metric": scorer_name(value) if callable(value) else value}
        case "search":
            return {"method": _search_tables(value)}
        case "repeats" | "holdout" | "split_copies":
            return {"protocol": {argument: value}}
        case "train_sizes" if not listed(value):
            raise InputError("Give --train-sizes as numbers of rows, such as 100,300,1000")
        case "train_sizes":
            return {"protocol": {"train_sizes": listed(value)}}
        case "cv" if not isinstance(value, Integral):  # as in scikit-learn, a number means that many folds
            return {"protocol": {"cv": list(value) if isinstance(value, Iterator) else value}}
        case "cv" | "folds":
            return {"protocol": {"kind": "folds", "folds": value}}
    return {}


def _search_tables(search: Search) -> Settings:
    if not isinstance(search, Mapping) or not all(isinstance(space, Mapping) for space in search.values()):
        raise InputError('`search` is a dict by method, then by parameter, such as {"svm": {"C": [0.1, 1]}}')
    return {name: {"search": dict(space)} for name, space in search.items()}


def amended_methods(layers: Sequence[Layer]) -> list[str]:
    """The methods to which these layers give a search space or other settings."""
    return list(dict.fromkeys(name for _, fields in layers for name in cast(Settings, fields.get("method", {}))))


@contextmanager
def naming_the_option(arguments: Arguments) -> Iterator[None]:
    """Start an error about a name, such as a method's or a column's, with the options that gave that name."""
    try:
        yield
    except InputError as error:
        subject = _SUBJECT.search(str(error))
        if not subject:
            raise
        name = re.escape(subject["name"]).replace("_", "[ _-]")
        word = re.compile(rf"(?<![\w-]){name}(?![\w-])", re.IGNORECASE)
        options = {key: value for key, value in arguments.items() if key not in ("data", "y", "study")}
        culprits = [key for key, value in options.items() if any(map(word.search, _texts(value)))]
        if not culprits:
            raise
        raise InputError(f"{option_name(*culprits)}: {error}") from None


def _texts(value: object) -> Iterator[str]:
    """Every text within an argument, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)


def given_estimators(estimators: object) -> list[GivenEstimator]:
    """From one estimator, a list or a dict by name. A text may bring its name, as in NAME=module:name."""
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


def pickled_scorer(metric: Any) -> PickledScorer | None:
    """A metric that was given as an object, in the form in which workers get it."""
    if not callable(metric):
        return None
    try:
        pickled = cloudpickle.dumps(metric)
    except Exception as error:
        raise InputError(
            f"The metric {scorer_name(metric)} cannot be pickled ({error}). Give its module:name."
        ) from None
    return PickledScorer(pickle_digest(pickled), pickled)


def results_folder(out: PathLike | bool | None, study_name: str) -> Path | None:
    """Where results are kept, if anywhere."""
    if out is None or out is False:
        return None
    if out is True:
        return Path("results", re.sub(r"[^\w-]+", "-", study_name).strip("-")[:80] or "study")
    return Path(out)
