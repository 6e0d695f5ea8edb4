"""Bringing the state in an older pickle up to the plain form of today's."""

from esl11bench.errors import InputError
from esl11bench.migrations.modules import Relic
from esl11bench.network.layout import Layout, lay_out
from esl11bench.pickling import KIND, PICKLE_VERSION, Fields, flatten

VERSION_KEY = "esl11bench.pickle_version"

# Of each class that release 0.1.0 pickled: its kind, and the names of its items if it was a tuple.
_RELICS = {
    "Descender": ("descender", ()),
    "Inputs": ("inputs", ("X", "offsets")),
    "Model": ("ridge model", ("intercept", "ridges", "mean_square", "freedom")),
    "Problem": ("problem", ()),
    "Ridge": ("ridge", ("direction", "centre", "spread", "curve")),
    "RowSpace": ("row space", ()),
    "Scaler": ("scaler", ()),
    "Training": ("training", ()),
}


def upgraded(state: Fields) -> Fields:
    """The state without its version, in the form that `plain.restore` reads."""
    state = dict(state)
    version = state.pop(VERSION_KEY, 0)
    if version > PICKLE_VERSION:
        raise InputError(
            f"This model was pickled in format {version}, which is newer than the format {PICKLE_VERSION} "
            "that this esl11bench reads. Upgrade esl11bench."
        )
    if version == 0:
        state = {name: _from_relics(value) for name, value in state.items()}
    return state


def _from_relics(value: object) -> object:
    if isinstance(value, list):
        return [_from_relics(item) for item in value]
    if isinstance(value, Layout):
        return flatten(lay_out(value.network))
    if not isinstance(value, Relic):
        return flatten(value)
    kind, item_names = _RELICS[type(value).__name__]
    fields = dict(zip(item_names, value.items, strict=True)) if item_names else vars(value)
    return {KIND: kind} | {name.lstrip("_"): _from_relics(field) for name, field in fields.items()}
