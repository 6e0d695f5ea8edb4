"""Study files that name an estimator by a module from which it has since moved."""

from typing import Any

from esl11bench.migrations.modules import MOVED

_NEW_MODULES = {f"esl11bench.{old}": f"esl11bench.{new}" for old, (new, _) in MOVED.items()}


def with_todays_addresses(value: Any) -> Any:
    """A study file's tables, with each `module:name` of a moved class brought up to date."""
    if isinstance(value, dict):
        return {key: with_todays_addresses(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_todays_addresses(item) for item in value]
    if isinstance(value, str):
        module, colon, name = value.partition(":")
        return _NEW_MODULES.get(module, module) + colon + name
    return value
