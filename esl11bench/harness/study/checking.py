"""Trying out methods and scorers, so that a fault in their description stops a study before it starts.

These calls import the user's code, so only a worker makes them.
"""

import inspect
import warnings
from typing import NamedTuple

from esl11bench.errors import InputError
from esl11bench.harness.stats.metrics import Predictions
from esl11bench.harness.stats.scorers import fingerprint, scorer_metric, takes_weights
from esl11bench.harness.study.building import Foreign, Method, build, fitting_classes, last_step
from esl11bench.harness.study.scoring import PickledScorer, load_scorer
from esl11bench.harness.study.search import Range


class TriedScorer(NamedTuple):
    greater_is_better: bool
    fingerprints: dict[str, str]  # by data set


def _cause(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _check_parameters(estimator: Foreign) -> None:
    """Raise the error that a wrong setting would cause in `fit`, if the estimator is ours or scikit-learn's."""
    final = last_step(estimator)
    classes = fitting_classes(final)
    known = [kind for library in ("sklearn.", "esl11bench.") for kind in classes if kind.__module__.startswith(library)]
    if not known:
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            known[0].fit(final, None, None)  # it checks the settings before it looks at the data
    except Exception as error:
        if isinstance(error, ValueError) and isinstance(error, TypeError):  # as only their errors of settings are
            raise


def _trial_estimator(method: Method) -> Foreign:
    spec = method.spec
    first = spec.first_choices()
    if spec.while_tuning:
        build(method, first | spec.while_tuning)
    estimator = build(method, first)
    ranges = {key: choices for key, choices in spec.search.items() if isinstance(choices, Range)}
    if spec.params or ranges:
        _check_parameters(estimator)
    for key, choices in ranges.items():
        for share in 1e-9, 1 - 1e-9:  # an end itself is all but never drawn, and may be an open one
            _check_parameters(build(method, first | {key: choices.at(share)}))
    return estimator


def check_method(method: Method, task: str, may_skip: bool = False) -> bool:
    """Say whether the method does the task. Unless it `may_skip` the task's sets, it is an error if it does not."""
    try:
        estimator = _trial_estimator(method)
    except (Exception, SystemExit) as error:
        origin = method.spec.estimator or "an object"
        raise InputError(f"The method {method.name} ({origin}) cannot be made. {_cause(error)}") from error
    kind = type(estimator).__name__
    if not hasattr(estimator, "fit"):
        raise InputError(f"The method {method.name} gives a {kind}, which has no `fit`")
    if not hasattr(estimator, "predict") and not hasattr(estimator, "predict_proba"):
        raise InputError(f"The method {method.name} gives a {kind}, which has no `predict`")
    ancestors = {ancestor.__name__ for ancestor in inspect.getmro(type(last_step(estimator)))}
    does_task = ("RegressorMixin" if task == "classification" else "ClassifierMixin") not in ancestors
    if not does_task and not may_skip:
        raise InputError(f"The method {method.name} does not do {task}, which the target calls for. See --task.")
    return does_task


def check_selector(selector: Method) -> None:
    try:
        _check_parameters(build(selector, {}))
    except ValueError as error:
        raise InputError(f"selection.{selector.name}: {error}") from None


def check_scorer(name: str, pickled: PickledScorer | None, rehearsals: dict[str, Predictions]) -> TriedScorer:
    """Try the user's scorer on made-up predictions for each data set."""
    try:
        scorer = load_scorer(name, pickled)
    except (Exception, SystemExit) as error:
        raise InputError(f"The metric {name} cannot be loaded. {_cause(error)}") from None
    metric = scorer_metric(name, scorer)
    fingerprints = {}
    for dataset, predictions in rehearsals.items():
        if predictions.weights is not None and not takes_weights(scorer):
            raise InputError(f"The metric {name} cannot take weights. Give its function a `sample_weight`.")
        try:
            fingerprints[dataset] = fingerprint(metric, predictions)
        except Exception as error:
            raise InputError(f"The metric {name} cannot score {dataset}. {_cause(error)}") from None
    return TriedScorer(metric.sign < 0, fingerprints)
