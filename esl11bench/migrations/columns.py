"""Reading the record of a table's columns that a pickle held before there was a schema."""

from collections.abc import Hashable

from esl11bench.columns.schema import Column, Schema
from esl11bench.pickling import register


class _ColumnKinds:
    """Stands for the retired class, of which no new pickle holds an instance."""


def _schema(
    levels: dict[int, list[Hashable]], dates: list[int], durations: list[int], names: list[Hashable] | None
) -> Schema:
    """The old record listed, by position, the columns that did not hold numbers."""
    columns = []
    for position, name in enumerate(names or []):
        if position in levels:
            columns.append(Column(name, "category", levels=dict(enumerate(levels[position]))))
        else:
            columns.append(
                Column(name, "date" if position in dates else "duration" if position in durations else "number")
            )
    return Schema(tuple(columns))


register("column kinds", _ColumnKinds, vars, _schema)
