"""Making an estimator from a method's description. This imports the user's code, so it belongs in a worker.

Here and throughout `study`, scikit-learn is imported where it is used, since a report of shipped scores needs none.
"""

import importlib
import inspect
import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

from esl11bench.errors import InputError, unknown
from esl11bench.harness.study.spec import MethodSpec

# An estimator, class, factory or scorer of the user's, of which nothing is known until it is tried.
Foreign: TypeAlias = Any

# What scikit-learn, XGBoost, LightGBM, CatBoost and others call the number of threads.
_THREAD_PARAMETERS = {"n_jobs", "nthread", "nthreads", "n_threads", "num_thread", "num_threads", "thread_count"}


@dataclass(frozen=True)
class Method:
    name: str
    spec: MethodSpec
    family: str  # the name before a sweep's values were added
    swept: dict[str, object] = field(default_factory=dict)
    pickled: bytes | None = None  # an object given from Python, in place of spec.estimator
    is_builtin: bool = False
    task: str = ""  # of the data set that it is about to meet


def locate(address: str) -> Foreign:
    """What `module:name` names."""
    module_name, _, attribute = address.partition(":")
    if not module_name or not attribute:
        raise InputError(f"{address!r} should be module:name, such as mymodule:MyModel")
    module = importlib.import_module(module_name)
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [name for name in dir(module) if not name.startswith("_")]
        raise unknown(f"name in {module_name} such as", attribute, public) from None


def addresses(value: object) -> Iterator[str]:
    """Every `make` within some settings."""
    if isinstance(value, dict):
        if "make" in value:
            yield str(value["make"])
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from addresses(item)


def made(value: object) -> Foreign:
    """A table with the key `make` stands for a call, with its other keys as arguments."""
    if isinstance(value, list):
        return [made(item) for item in value]
    if not isinstance(value, dict):
        return value
    arguments = {key: made(item) for key, item in value.items() if key != "make"}
    return locate(value["make"])(**arguments) if "make" in value else arguments


def build(method: Method, changes: Mapping[str, object], seed: int | None = None, threads: int = 1) -> Foreign:
    """A fresh estimator. Every `random_state` that was left open gets the seed, and every `n_jobs` the threads."""
    from sklearn.pipeline import make_pipeline

    source = pickle.loads(method.pickled) if method.pickled else locate(method.spec.estimator or "")
    estimator = _instance(source, made({**method.spec.params, **changes}), method.task)
    if method.spec.before:
        estimator = make_pipeline(*made(method.spec.before), estimator)
    for key, value in parameters(estimator).items():
        name = key.rpartition("__")[2]
        if name == "random_state" and value is None:
            _set(estimator, key, seed)
        elif name in _THREAD_PARAMETERS and value != threads:
            _set(estimator, key, threads)
    for part in estimator, *parameters(estimator).values():
        for name in _unlisted_parameters(part) & _THREAD_PARAMETERS:
            part.set_params(**{name: threads})
    return estimator


def last_step(estimator: Foreign) -> Foreign:
    from sklearn.pipeline import Pipeline

    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


def fitting_classes(estimator: Foreign) -> list[Foreign]:
    """Those of the estimator's classes that define `fit`, starting with the one whose `fit` is called."""
    return [kind for kind in inspect.getmro(type(estimator)) if "fit" in vars(kind)]


def _instance(source: Foreign, params: Mapping[str, object], task: str) -> Foreign:
    from sklearn.base import clone

    is_class = inspect.isclass(source)
    direct = {}
    if is_class or (callable(source) and not hasattr(source, "fit")):
        accepted = inspect.signature(source).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
        direct = {key: value for key, value in params.items() if key in accepted or (takes_any and "__" not in key)}
        if "task" in accepted and accepted["task"].default is inspect.Parameter.empty:
            direct.setdefault("task", task)  # so that one factory can serve sets of both tasks
        source = source(**direct)
    # An instance is used for many fits, and a factory may hand out one object again and again.
    estimator = source if is_class else clone(source, safe=False)
    known = {*parameters(estimator), *_unlisted_parameters(estimator)}
    for key, value in params.items():
        if key in direct:
            continue
        if key not in known:
            raise unknown("parameter", key, sorted(known) or ["(it has none)"])
        _set(estimator, key, value)
    return estimator


def parameters(estimator: Foreign) -> dict[str, Foreign]:
    """An estimator's parameters, with those of the estimators within it, or its attributes if it lists none."""
    return dict(estimator.get_params() if hasattr(estimator, "get_params") else getattr(estimator, "__dict__", {}))


def _unlisted_parameters(estimator: Foreign) -> set[str]:
    """The parameters that its constructor takes but `get_params` omits, as CatBoost's does those at default."""
    if type(estimator).__module__.partition(".")[0] == "sklearn" or inspect.isclass(estimator):
        return set()
    if hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
        with suppress(ValueError, TypeError):  # a compiled constructor has no signature
            accepted = inspect.signature(type(estimator)).parameters.values()
            named = {item.name for item in accepted if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY)}
            return named - set(estimator.get_params())
    return set()


def _set(estimator: Foreign, key: str, value: object) -> None:
    if hasattr(estimator, "set_params"):
        estimator.set_params(**{key: value})
    else:
        setattr(estimator, key, value)
