"""How an estimator's `fit` takes what comes beside X and y, such as weights."""

import inspect
from collections.abc import Iterator

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from esl11bench.harness.study.building import fitting_classes

# scikit-learn's wrappers, by the class that defines `fit`. The others refuse all keywords without metadata routing.
_COMMITTEES = {"StackingClassifier", "StackingRegressor", "VotingClassifier", "VotingRegressor"}
_PASS_KEYWORDS_ON = {"BaseSearchCV", "BaseSuccessiveHalving", "RFE", "TransformedTargetRegressor"}


def relative_weights(weights: np.ndarray) -> np.ndarray:
    """The weights in the unit that makes those above zero average one, so that each row counts as about one case."""
    if not weights.any():
        return weights
    shares = weights / weights.max()
    # Rounding removes the last digits, which depend on the unit, and which a long fit would amplify.
    return (shares / shares[shares > 0].mean()).astype(np.float32).astype(float)


def weight_options(estimator: BaseEstimator, weights: np.ndarray | None) -> dict[str, object]:
    """The keywords that bring the weights to the final estimator, and to each earlier step that takes them.

    There are none unless the final estimator takes them.
    """
    keyword = None if weights is None else _weight_keyword(estimator)
    if weights is None or keyword is None:
        return {}
    return {each: relative_weights(weights) for each in [keyword, *_step_keywords(estimator)]}


def _weight_keyword(estimator: BaseEstimator) -> str | None:
    """Our trained nets take `row_weights`, since scikit-learn's name promises the same fit as repeated rows give."""
    return fit_keyword(estimator, "sample_weight") or fit_keyword(estimator, "row_weights")


def _step_keywords(estimator: BaseEstimator) -> Iterator[str]:
    """The keyword of each step that takes weights, in a pipeline or in a wrapper that passes its keywords on to one."""
    if sklearn.get_config()["enable_metadata_routing"]:  # then the steps ask for what they take
        return
    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps:
            yield from (f"{name}__{keyword}" for keyword in _step_keywords(step))
    elif hasattr(estimator, "fit") and (keyword := _weight_keyword(estimator)):
        yield from _step_keywords(_wrapped(estimator)) if "__" in keyword else [keyword]


def fit_keyword(estimator: BaseEstimator, argument: str) -> str | None:
    """The keyword that brings an argument to the final estimator's `fit`, or None if that does not take it."""
    if isinstance(estimator, Pipeline):
        name, final = estimator.steps[-1]
        keyword = fit_keyword(final, argument)
        if keyword is None or sklearn.get_config()["enable_metadata_routing"]:
            return keyword
        return f"{name}__{keyword}"
    parameters = inspect.signature(estimator.fit).parameters
    if argument in parameters:
        return argument
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    kind = next(iter(fitting_classes(estimator)), object)
    owner = kind.__name__ if kind.__module__.startswith("sklearn.") else None
    if owner in _COMMITTEES:  # these pass on this one keyword, to every member
        members = [*dict(estimator.estimators).values(), getattr(estimator, "final_estimator", None)]
        keywords = {fit_keyword(member, argument) for member in members if hasattr(member, "fit")}
        return argument if keywords == {"sample_weight"} else None
    if owner and owner not in _PASS_KEYWORDS_ON and not sklearn.get_config()["enable_metadata_routing"]:
        return None
    inner = _wrapped(estimator)
    return None if inner is None else fit_keyword(inner, argument)


def _wrapped(estimator: BaseEstimator) -> BaseEstimator | None:
    """The estimator to which a search or a target transformer passes its keywords on."""
    inner = (getattr(estimator, attribute, None) for attribute in ("estimator", "regressor"))
    return next((each for each in inner if hasattr(each, "fit")), None)
