"""From the names and objects that a user gives to the methods of a study. Nothing is imported for it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from typing import NamedTuple

import cloudpickle

from esl11bench.errors import InputError, unknown
from esl11bench.harness.addresses import as_address
from esl11bench.harness.stats.metrics import MIXED
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.spec import MethodSpec, Settings, Study, builtin_specs

DEFAULT_METHODS = {
    "classification": ["bayesian-net", "boosted-trees", "boosted-nets", "random-forest", "bagged-nets"],
    "regression": ["bayesian-net", "boosted-trees", "projection-pursuit", "random-forest", "bagged-nets"],
    MIXED: ["bayesian-net"],
}
_LARGEST_SWEEP = 10_000


class GivenEstimator(NamedTuple):
    name: str | None
    estimator: object  # an instance, a class, a factory or "module:name"


def _overlaid(base: Settings, changes: Settings) -> Settings:
    """Tables merge, but a new `make` starts afresh."""
    result = dict(base)
    for key, value in changes.items():
        old = base.get(key)
        if isinstance(value, dict) and isinstance(old, dict) and "make" not in value:
            result[key] = _overlaid(old, value)
        else:
            result[key] = value
    return result


def _for_task(spec: MethodSpec, task: str) -> MethodSpec:
    """A table for regression stands alone, but for the library that it needs, its inputs and its budget."""
    if task != "regression" or spec.regression is None:
        return spec
    inherited = (spec.model_fields_set & {"needs", "inputs", "budget"}) - spec.regression.model_fields_set
    return spec.regression.model_copy(update={key: getattr(spec, key) for key in inherited})


def _with_inputs(spec: MethodSpec, study_inputs: str) -> MethodSpec:
    """The user's own estimator takes the study's form of inputs, unless it names one."""
    return spec.model_copy(update={"inputs": "frame" if (spec.inputs or study_inputs) == "frame" else None})


def _resolved(
    name: str, own: Mapping[str, MethodSpec], task: str, inputs: str = "matrix", trail: tuple[str, ...] = ()
) -> MethodSpec:
    """A method with all that it inherits. A study's table under a built-in name amends that method."""
    specs = builtin_specs() | dict(own)
    if name not in specs:
        raise unknown("method", name, specs)
    if name in trail:
        raise InputError(f"method.{name}.like leads back to {name}")
    spec = _for_task(specs[name], task)
    if spec.estimator:
        spec = _with_inputs(spec, inputs) if name in own else spec
        return spec.model_copy(update={"regression": None, "label": None})
    if spec.like and spec.like != name:
        base = _resolved(spec.like, own, task, inputs, (*trail, name))
    elif name in own and name in builtin_specs():
        base = _resolved(name, {}, task)
    else:
        raise InputError(f'method.{name} needs `estimator = "module:name"`, or `like` another method')
    fixed = spec.params.keys() | spec.sweep.keys()
    changes = {key: getattr(spec, key) for key in spec.model_fields_set - {"like", "regression", "label"}}
    changes["params"] = _overlaid(base.params, spec.params)
    changes.setdefault("search", {key: values for key, values in base.search.items() if key not in fixed})
    if spec.before and spec.inputs is None and (base.estimator or "").startswith("esl11bench"):
        # The user's transformers meet the inputs first, so the form that suits our estimator no longer decides.
        changes["inputs"] = "frame" if inputs == "frame" else None
    return base.model_copy(update=changes)


def _named(name: str, study: Study, task: str) -> Method:
    if task == MIXED:
        method, regression = _named(name, study, "classification"), _named(name, study, "regression").spec
        return replace(method, spec=method.spec.model_copy(update={"regression": regression}))
    spec = _resolved(name, study.method, task, study.inputs)
    is_ours = (spec.estimator or "").startswith("esl11bench")
    method = Method(name, spec, name)
    return replace(method, is_builtin=is_ours or is_unamended(method, task))


def meeting(method: Method, task: str) -> Method:
    """The form that a method takes on a data set of this task."""
    spec = method.spec.regression if task == "regression" and method.spec.regression else method.spec
    return replace(method, spec=spec.model_copy(update={"regression": None}), task=task)


def is_unamended(method: Method, task: str) -> bool:
    """Whether it is a built-in method, exactly as it ships."""
    if method.name not in builtin_specs() or method.pickled:
        return False
    return method.spec.model_dump() == _resolved(method.name, {}, task).model_dump()


def _given(name: str | None, estimator: object, study: Study) -> Method:
    """A method from the user's estimator, with any settings from the study's table of the same name."""
    address = pickled = None
    if isinstance(estimator, str):
        address = as_address(estimator)
        name = name or address.rpartition(":")[2]
    else:
        name = name or str(getattr(estimator, "__name__", type(estimator).__name__))
        try:
            pickled = cloudpickle.dumps(estimator)
        except Exception as error:
            raise InputError(f"{name} cannot be pickled ({error}). Give its class, or module:name.") from None
    spec = study.method.get(name, MethodSpec()).model_copy(update={"estimator": address, "regression": None})
    return Method(name, _with_inputs(spec, study.inputs), name, pickled=pickled)


def _at_values(spec: MethodSpec, swept: Settings) -> MethodSpec:
    params = spec.params | {key: value for key, value in swept.items() if key in spec.sweep}
    regression = spec.regression and _at_values(spec.regression, swept)
    return spec.model_copy(update={"params": params, "sweep": {}, "regression": regression})


def _swept(method: Method) -> list[Method]:
    sweep = method.spec.sweep
    if not sweep:
        return [method]
    if math.prod(len(values) for values in sweep.values()) > _LARGEST_SWEEP:
        raise InputError(f"method.{method.name}.sweep has over {_LARGEST_SWEEP:,} combinations, the limit")
    variants = []
    for values in product(*sweep.values()):
        swept = dict(zip(sweep, values, strict=True))
        spec = _at_values(method.spec, swept)
        name = f"{method.name} ({', '.join(map(str, values))})"
        variants.append(replace(method, name=name, spec=spec, swept=swept))
    return variants


def _check_spec(method: Method, task: str) -> None:
    spec = method.spec
    if task != MIXED and spec.task not in (None, task):
        raise InputError(f"The method {method.name} is for {spec.task}, but the target calls for {task}")
    if spec.staged and (spec.before or not isinstance(spec.params.get(spec.staged), int)):
        raise InputError(f"method.{method.name}.staged needs the most rounds in params.{spec.staged}, and no `before`")


def check_library(method: Method) -> None:
    needs = method.spec.needs
    if needs and find_spec(needs.module.partition(".")[0]) is None:
        cure = f"Run `pip install '.[{needs.extra}]'` in a clone of esl11bench" if needs.extra else "Install it"
        raise InputError(
            f"The method {method.name} needs {needs.module}, which is not installed. "
            f"{cure}, or leave the method out with --methods."
        )


def _loose(name: str) -> str:
    return name.strip().casefold().replace("_", "-")


def _listed_names(study: Study, given_names: set[str], task: str) -> list[str]:
    """The study's methods, spelled as they are defined. A table under a given estimator's name is that one's."""
    if study.methods is None:
        listed = DEFAULT_METHODS[task] + [name for name in study.method if name not in given_names]
    else:
        listed = study.methods
    spellings = {_loose(name): name for name in [*builtin_specs(), *study.method]}
    names = [name if name in study.method else spellings.get(_loose(name), name) for name in listed]
    return [
        name
        for name in dict.fromkeys(names)
        if name not in given_names or (name in builtin_specs() and name not in study.method)
    ]


def choose_methods(study: Study, estimators: Sequence[GivenEstimator], task: str) -> list[Method]:
    """The study's methods, then the given estimators."""
    given = [_given(name, estimator, study) for name, estimator in estimators]
    named = [_named(name, study, task) for name in _listed_names(study, {method.name for method in given}, task)]
    methods = [variant for method in named + given for variant in _swept(method)]
    if not methods:
        raise InputError("The study has no methods. Name some with --methods, or give --estimator.")
    name, count = Counter(method.name for method in methods).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} methods are named {name}. Name them apart, as in --estimator NAME=module:{name}")
    for method in methods:
        _check_spec(method, task)
    return [replace(method, task=task) for method in methods]
