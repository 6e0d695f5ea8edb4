"""How an estimator's `fit` takes what comes beside X and y, such as weights."""

import inspect

import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from esl11bench.harness.study.building import fitting_classes

# scikit-learn's wrappers, by the class that defines `fit`. The others refuse all keywords without metadata routing.
_COMMITTEES = {"StackingClassifier", "StackingRegressor", "VotingClassifier", "VotingRegressor"}
_PASS_KEYWORDS_ON = {"BaseSearchCV", "BaseSuccessiveHalving", "RFE", "TransformedTargetRegressor"}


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
    # Searches and target transformers pass their keywords on to the estimator that they wrap.
    for attribute in "estimator", "regressor":
        if hasattr(inner := getattr(estimator, attribute, None), "fit"):
            return fit_keyword(inner, argument)
    return None
