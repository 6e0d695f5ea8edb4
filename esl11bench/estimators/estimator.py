"""What every estimator of this package promises: a fit is all or nothing, and a pickle outlives the code."""

import functools
from collections import ChainMap
from collections.abc import Callable
from numbers import Integral
from typing import ClassVar, Concatenate, ParamSpec, TypeVar

from numpy.random import RandomState
from sklearn.base import BaseEstimator

from esl11bench.estimators.settings import (
    BOOLEAN,
    COUNT,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    SEQUENCE,
    Allowed,
    SettingError,
    Settings,
    instance_of,
    whole,
)
from esl11bench.migrations.pickles import VERSION_KEY, upgraded
from esl11bench.pickling import PICKLE_VERSION, Fields, flatten, restore

Arguments = ParamSpec("Arguments")
Model = TypeVar("Model", bound="Estimator")


class Estimator(BaseEstimator):
    """`_allowed` has the settings that several estimators share. A subclass lists those that it adds or changes."""

    _allowed: ClassVar[Settings] = {
        "n_jobs": Allowed("a whole number", lambda value: isinstance(value, Integral)) | NONE,
        "verbose": BOOLEAN | whole(0),
        "random_state": whole(0, 2**32 - 1) | instance_of(RandomState) | NONE,
        "image_shape": SEQUENCE | NONE,
        "n_estimators": COUNT,
        "n_neighbors": COUNT,
        "n_candidates": COUNT,
        "n_components": COUNT,
        "n_chains": COUNT,
        "n_draws": COUNT,
        "max_epochs": COUNT,
        "max_iter": COUNT,
        "pretraining_epochs": whole(0),
        "n_steps": whole(0),
        "learning_rate": POSITIVE,
        "alpha": POSITIVE,
        "weight_decay": NOT_NEGATIVE,
        "tol": NOT_NEGATIVE,
        "batch_size": COUNT | NONE,
    }

    @classmethod
    def allowed_settings(cls) -> Settings:
        """The values that each setting may take.

        Returns
        -------
        dict
            By the setting's name.
        """
        return dict(ChainMap(*(vars(ancestor).get("_allowed", {}) for ancestor in cls.__mro__)))

    def check_settings(self) -> None:
        """Raise an InputError that names the first setting with a wrong value, if there is one."""
        allowed = self.allowed_settings()
        for name, value in self.get_params(deep=False).items():
            if name in allowed and not allowed[name].includes(value):
                setting = f"The {name!r} parameter of {type(self).__name__}"
                raise SettingError(f"{setting} must be {allowed[name].description}, not {value!r}")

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
