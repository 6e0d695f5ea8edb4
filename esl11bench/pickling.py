"""Fitted state as dicts, lists, numbers and arrays, so that a pickle names no inner class.

A record is stored under its kind, a name that stays when the class moves. Its fields are then part of the pickle
format: changing them calls for a new `PICKLE_VERSION`, and a step in `migrations`.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

PICKLE_VERSION = 2
KIND = "esl11bench.kind"

Class = TypeVar("Class", bound=type)
Fields = dict[str, Any]  # of a record of any class


class _Codec(NamedTuple):
    kind: str
    fields_of: Callable[..., Fields]
    build: Callable[..., object]


_BY_CLASS: dict[type, _Codec] = {}
_BY_KIND: dict[str, _Codec] = {}


def register(kind: str, cls: type, fields_of: Callable[..., Fields], build: Callable[..., object]) -> None:
    """`build` takes as keywords the fields that `fields_of` gave."""
    _BY_CLASS[cls] = _BY_KIND[kind] = _Codec(kind, fields_of, build)


def stored(kind: str) -> Callable[[Class], Class]:
    """Register a dataclass, a named tuple, or a class whose attributes are all of its state."""

    def decorate(cls: Class) -> Class:
        if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
            register(kind, cls, _own_fields, cls)
        else:
            register(kind, cls, vars, partial(_with_attributes, cls))
        return cls

    return decorate


def _with_attributes(cls: type, /, **attributes: object) -> object:
    instance: object = object.__new__(cls)
    vars(instance).update(attributes)
    return instance


def _own_fields(record: object) -> Fields:
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.init}
    return record._asdict()  # type: ignore[attr-defined]


def flatten(value: object) -> Any:
    """Whatever is not registered, such as a user's own object, is left as it is."""
    codec = _BY_CLASS.get(type(value))
    if codec:
        return {KIND: codec.kind, **flatten(codec.fields_of(value))}
    return _map_items(flatten, value)


def restore(value: object) -> Any:
    if isinstance(value, dict) and KIND in value:
        fields = {name: restore(field) for name, field in value.items() if name != KIND}
        return _BY_KIND[value[KIND]].build(**fields)
    return _map_items(restore, value)


def _map_items(function: Callable[[object], object], value: object) -> object:
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    if type(value) is list:
        return [function(item) for item in value]
    if type(value) is tuple:
        return tuple(function(item) for item in value)
    return value


def _generator(state: Fields) -> np.random.Generator:
    bits = np.random.PCG64()
    bits.state = state  # type: ignore[assignment]
    return np.random.Generator(bits)


register("generator", np.random.Generator, lambda rng: {"state": rng.bit_generator.state}, _generator)
register(
    "sparse rows",
    sparse.csr_array,
    lambda rows: {"parts": (rows.data, rows.indices, rows.indptr), "shape": rows.shape},
    lambda parts, shape: sparse.csr_array(parts, shape),
)
