"""What every estimator of this package promises: a fit is all or nothing, and a pickle outlives the code."""

import functools
from collections.abc import Callable
from typing import ClassVar, Concatenate, ParamSpec, TypeVar

from sklearn.base import BaseEstimator

from esl11bench.migrations.pickles import VERSION_KEY, upgraded
from esl11bench.pickling import PICKLE_VERSION, Fields, flatten, restore

Arguments = ParamSpec("Arguments")
Model = TypeVar("Model", bound="Estimator")
Constraints = dict[str, list[object]]


class Estimator(BaseEstimator):
    _parameter_constraints: ClassVar[Constraints]

    def __getstate__(self) -> Fields:
        return flatten(super().__getstate__()) | {VERSION_KEY: PICKLE_VERSION}

    def __setstate__(self, state: Fields) -> None:
        super().__setstate__(restore(upgraded(state)))


def all_or_nothing(
    fit: Callable[Concatenate[Model, Arguments], Model],
) -> Callable[Concatenate[Model, Arguments], Model]:
    """If `fit` fails or is interrupted, leave the model as it was.

    Attributes are put back, not their contents: `fit` must replace what it changes, not write into it.
    """

    @functools.wraps(fit)
    def guarded(model: Model, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Model:
        before = dict(vars(model))
        try:
            return fit(model, *arguments, **keywords)
        except BaseException:
            model.__dict__ = before
            raise

    return guarded
