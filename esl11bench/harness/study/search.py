"""Search spaces: for each parameter a list of values or a range, and the candidates that a budget buys."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Self, TypeAlias

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_serializer,
    model_validator,
)

from esl11bench.errors import unknown

_KINDS = "uniform", "log_uniform", "integer"
_SPELLINGS = {"loguniform": "log_uniform", "reciprocal": "log_uniform", "int": "integer", "randint": "integer"}
_MOST_LISTED_INTEGERS = 1000


class Range(BaseModel):
    """Written as `{ log_uniform = [0.001, 10] }`. Both ends are included."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    kind: str
    low: float
    high: float

    @model_validator(mode="before")
    @classmethod
    def _from_table(cls, table: Mapping[str, object]) -> dict[str, object]:
        if len(table) != 1:
            raise ValueError("write a range as { uniform = [LOW, HIGH] }, or with log_uniform or integer")
        [(written, ends)] = table.items()
        kind = str(written).strip().lower().replace("-", "_")
        kind = _SPELLINGS.get(kind, kind)
        if kind not in _KINDS:
            raise unknown("kind of range", str(written), _KINDS)
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise ValueError(f"{kind} takes two numbers, [LOW, HIGH]")
        return {"kind": kind, "low": ends[0], "high": ends[1]}

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if not self.low < self.high:
            raise ValueError(f"a range must rise, but {self.low:g} is not below {self.high:g}")
        if self.kind == "log_uniform" and self.low <= 0:
            raise ValueError("a log_uniform range must start above zero")
        if self.kind == "integer" and not all(end.is_integer() and abs(end) <= 2**53 for end in (self.low, self.high)):
            raise ValueError("the ends of an integer range must be whole numbers")
        return self

    @model_serializer
    def _as_table(self) -> dict[str, list[int | float]]:
        return {self.kind: [self.at(0.0), self.at(1.0)]}

    def at(self, share: float) -> float:
        """The value that has this share of the range below it."""
        if self.kind == "integer":
            count = int(self.high - self.low) + 1
            return int(self.low) + min(int(share * count), count - 1)
        if self.kind == "log_uniform":
            value = self.low ** (1 - share) * self.high**share
        else:
            value = self.low * (1 - share) + self.high * share
        return min(max(value, self.low), self.high)


def _as_written(choices: object) -> object:
    """Python's ways of saying the same: any sequence, or one of three frozen SciPy distributions."""
    if hasattr(choices, "dist") and hasattr(choices, "support"):
        return {choices.dist.name: [float(end) for end in choices.support()]}
    if isinstance(choices, Iterable) and not isinstance(choices, str | Mapping | Range):
        return choices.tolist() if hasattr(choices, "tolist") else list(choices)
    return choices


def _form(choices: object) -> str:
    return "range" if isinstance(choices, Mapping | Range) else "list"


Values: TypeAlias = Annotated[list[object], Field(min_length=1)]
Choices: TypeAlias = Annotated[
    Annotated[Values, Tag("list")] | Annotated[Range, Tag("range")], Discriminator(_form), BeforeValidator(_as_written)
]


def first_choice(choices: Sequence[object] | Range) -> object:
    return choices.at(0.5) if isinstance(choices, Range) else choices[0]


def candidates(search: Mapping[str, Sequence[object] | Range], budget: int, seed: int) -> list[dict[str, object]]:
    """The whole grid if the budget allows; else each parameter's first choice, and then a random sample."""
    from sklearn.model_selection import ParameterGrid, ParameterSampler

    first = {key: first_choice(choices) for key, choices in search.items()}
    lists = {key: values for key, choices in search.items() if (values := _listed(choices)) is not None}
    n_combinations = math.prod(len(values) for values in lists.values())
    if len(lists) < len(search) or n_combinations > 2**62:
        others = _latin_hypercube(search, budget - 1, seed)
    elif n_combinations <= budget:
        return list(ParameterGrid(lists))
    else:
        others = [sample for sample in ParameterSampler(lists, budget, random_state=seed) if sample != first]
    return [first, *others][:budget]


def _listed(choices: Sequence[object] | Range) -> Sequence[object] | None:
    """Every value, if there are few enough, so that none is tried twice."""
    if not isinstance(choices, Range):
        return choices
    if choices.kind == "integer" and choices.high - choices.low < _MOST_LISTED_INTEGERS:
        return list(range(int(choices.low), int(choices.high) + 1))
    return None


def _latin_hypercube(search: Mapping[str, Sequence[object] | Range], count: int, seed: int) -> list[dict[str, object]]:
    """One value from each of `count` equal parts of every range, so that a small budget leaves no large gap."""
    import numpy as np

    rng = np.random.default_rng(seed)
    samples: list[dict[str, object]] = [{} for _ in range(count)]
    for key in sorted(search):
        choices = search[key]
        for sample, part in zip(samples, rng.permutation(count), strict=True):
            share = float(part + rng.random()) / count
            sample[key] = choices.at(share) if isinstance(choices, Range) else choices[int(share * len(choices))]
    return samples
