"""The values that an estimator's settings may take, and the checks of settings and of row weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from esl11bench.errors import InputError

Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False)
def with_constructor(estimator: Class) -> Class:
    """Give an estimator the constructor that scikit-learn asks for: it only stores the settings that the class lists.

    As in any dataclass, the settings after `_: KW_ONLY` are keywords, and a subclass inherits its parent's.
    """
    return dataclass(estimator, eq=False, repr=False)  # type: ignore[return-value]


class SettingError(InputError, TypeError):
    """A setting has a wrong value or type. Like scikit-learn's own, it is both a ValueError and a TypeError."""


@dataclass(frozen=True)
class Allowed:
    """A set of values, and the words for it in an error message. `a | b` allows the values of either."""

    description: str
    includes: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        description = f"{self.description} or {other.description}"
        return Allowed(description, lambda value: self.includes(value) or other.includes(value))


Settings = dict[str, Allowed]


def whole(least: int, most: float = math.inf) -> Allowed:
    limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    return Allowed(
        f"a whole number {limits}", lambda value: isinstance(value, Integral) and least <= int(value) <= most
    )


def real(
    *, at_least: float = -math.inf, above: float = -math.inf, at_most: float = math.inf, below: float = math.inf
) -> Allowed:
    """The finite numbers within the given limits."""

    def includes(value: object) -> bool:
        return isinstance(value, Real) and at_least <= float(value) <= at_most and above < float(value) < below

    limits = {"of at least": at_least, "above": above, "at most": at_most, "below": below}
    phrases = [f"{words} {limit:g}" for words, limit in limits.items() if math.isfinite(limit)]
    return Allowed(f"a number {' and '.join(phrases)}", includes)


def one_of(*words: str) -> Allowed:
    return Allowed(" or ".join(map(repr, words)), lambda value: isinstance(value, str) and value in words)


def instance_of(kind: type) -> Allowed:
    return Allowed(f"a {kind.__name__}", lambda value: isinstance(value, kind))


NONE = Allowed("None", lambda value: value is None)
AUTO = one_of("auto")
BOOLEAN = Allowed("True or False", lambda value: isinstance(value, bool | np.bool_))
SEQUENCE = Allowed("a sequence", lambda value: hasattr(value, "__len__") and not isinstance(value, str))
COUNT = whole(1)
POSITIVE = real(above=0)
NOT_NEGATIVE = real(at_least=0)
FRACTION = real(at_least=0, below=1)


def checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    """One finite weight for each row, none negative and not all zero. None stands for ones."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has the shape {weights.shape}, but there are {n_rows} rows")
    if (weights < 0).any():
        raise InputError("Negative values in sample_weight are not allowed")
    if not weights.any():
        raise InputError("sample_weight is zero for every row; at least one weight must be above zero")
    return weights


def unit_mean(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    """Weights that average one where they are not zero, so that their unit cannot change what a penalty means."""
    weights = checked_weights(sample_weight, n_rows)
    weights = weights / weights.max()
    return weights / weights[weights > 0].mean()
