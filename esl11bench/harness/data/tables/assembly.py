"""From a source's columns to a data set, with an account of what was understood."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from esl11bench.aliases import Matrix
from esl11bench.columns.rules import Rules, Use
from esl11bench.columns.schema import Column, Schema
from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import Dataset, level_limit, take_rows
from esl11bench.harness.data.tables.content import Content
from esl11bench.harness.data.tables.options import ReadOptions, find_all, some
from esl11bench.harness.data.tables.reader import TableReader, Values, as_text, gathered, values_of
from esl11bench.harness.data.tables.roles import as_spelled, read_target, why_no_input, with_role


class Table(NamedTuple):
    data: Dataset
    account: list[str]


def _uses(names: list[str], roles: dict[str, int], options: ReadOptions) -> dict[int, Use]:
    """What each column that has a role or a stated type is wanted as."""
    for first, second in (options.drop, options.keep), (options.categorical, options.numeric):
        if clash := find_all(first, names) & find_all(second, names):
            raise InputError(f"The column {names[min(clash)]} is given to options that contradict each other.")
    if options.target is None and roles["target"] in find_all(options.drop, names):
        raise InputError("The last column is the target, so it cannot be dropped. Name another with --target.")
    uses: dict[int, Use] = dict.fromkeys(roles.values(), "label")
    uses[roles["target"]] = "label" if options.task == "classification" else "target"
    uses |= dict.fromkeys(find_all(options.categorical, names), "category")
    uses[roles.get("time", -1)] = "time"
    uses |= dict.fromkeys([*find_all(options.numeric, names), roles.get("weights", -1)], "number")
    return uses


def _distinct_names(names: list[str]) -> list[str]:
    """A name that is empty or repeated is told apart by its column's number."""
    repeats = Counter(names)
    distinct = [
        f"column {number}" if not name else f"{name} ({number})" if repeats[name] > 1 else name
        for number, name in enumerate(names, start=1)
    ]
    return distinct if len(set(distinct)) == len(names) else _distinct_names(distinct)


class _Assembler:
    """Learns the schema of a source, one column at a time, and keeps the values of its inputs."""

    def __init__(self, content: Content, options: ReadOptions) -> None:
        self.content, self.options = content, options
        self.names = _distinct_names(content.names)
        self.roles = options.roles(content.names)
        self.uses = _uses(content.names, self.roles, options)
        self.dropped, self.kept = find_all(options.drop, content.names), find_all(options.keep, content.names)
        self.rules = Rules(content.place, options.missing, options.decimal, options.day_first, content.separator)
        self.rules.look_over([cells for cells in content.columns if cells is not None])
        self.inputs: dict[str, Values] = {}
        self.texts: list[int] = []

    def with_cells(self, position: int) -> tuple[Column, pd.Series]:
        return self.rules.read(self.names[position], self.content.columns[position], self.uses.get(position, "input"))

    def _left_out(self, position: int, reason: str) -> Column:
        self.rules.notes[f"left out ({reason})"].append(self.names[position])
        return Column(self.names[position], "unused", reason)

    def _column(self, position: int, target: Values) -> Column:
        name = self.names[position]
        if position in self.roles.values():
            return Column(name, "unused", "it has a role")
        if position in self.dropped:
            return self._left_out(position, "as asked")
        if self.content.columns[position] is None:
            return Column(name, "unused", "it is stored in the matrix")
        column, cells = self.with_cells(position)
        is_wanted = position in self.kept or position in self.uses
        if column.kind == "unused" and not is_wanted:
            return self._left_out(position, column.reason)
        if column.kind == "unused" and cells.dtype != "category":
            self.inputs[name] = as_text(cells)
            self.texts.append(position)
            return column
        if column.kind == "unused":
            column = self.rules.learn(name, cells, "category")
        values = values_of(column, cells, self.content)
        if not is_wanted and (reason := why_no_input(self.content, position, column, values, target)):
            return self._left_out(position, reason)
        self.inputs[name] = values
        return column

    def read_inputs(self, target: Values) -> TableReader:
        schema = Schema(tuple(self._column(position, target) for position in range(len(self.names))))
        matrix = self.content.matrix
        in_matrix = None if matrix is None else range(self.content.first_index, matrix.shape[1])
        names, texts = tuple(self.content.names), tuple(self.texts)
        return TableReader(schema, names, self.options, self.roles, texts, in_matrix, self.content.separator)


def _account_of_inputs(schema: Schema, X: Matrix | pd.DataFrame) -> list[str]:
    most = level_limit(X) if isinstance(X, pd.DataFrame) else 0
    crowded = [position for position in schema.positions("category") if 0 < most < len(schema.columns[position].levels)]
    groups = {
        "dates, as days since 1970": schema.positions("date"),
        "durations or times of day, as seconds": schema.positions("duration"),
        "categories, encoded inside each fold": schema.positions("category"),
        f"only the {most} commonest levels get a column each": crowded,
    }
    lines = [
        f"{what}: {some([schema.names[position] for position in found])}" for what, found in groups.items() if found
    ]
    if isinstance(X, pd.DataFrame) and (n_missing := X.size - X.count().sum()):
        lines.append(f"missing values, imputed inside each fold: {n_missing:,}")
    return lines


def _check_fixed_split(data: Dataset, remarks: list[str]) -> None:
    trained, tested = set(data.y_train.tolist()), set(data.y_test.tolist())
    if not trained or not tested:
        raise InputError("The training or the test file has no usable rows.")
    if data.groups is not None and set(data.groups[: data.n_train]) & set(data.groups[data.n_train :]):
        raise InputError("Some groups are in both the training and the test file.")
    remarks.append(f"{len(data.y_train):,} rows train and {len(data.y_test):,} test")
    if data.task == "regression":
        return
    if not trained & tested:
        raise InputError(f"The test file's classes ({some(sorted(tested))}) are not those of the training file.")
    if tested - trained:
        remarks.append(f"classes only in the test file, which can never be predicted: {some(sorted(tested - trained))}")
    if trained - tested:
        remarks.append(f"classes only in the training file: {some(sorted(trained - tested))}")


def assemble(name: str, content: Content, options: ReadOptions, remarks: list[str]) -> Table:
    if len(content.names) < 2 and content.matrix is None:
        hint = " If that is wrong, name the --separator." if content.separator else ""
        raise InputError(f"It has only one column, but needs a target and an input.{hint}")
    if not content.lines:
        raise InputError("It has no rows of data.")
    assembler = _Assembler(content, options)
    others = {role: assembler.with_cells(position) for role, position in assembler.roles.items()}
    target, parsed = others.pop("target")
    labels, target_cells = values_of(target, parsed, content), content.columns[assembler.roles["target"]]
    reader = assembler.read_inputs(labels)
    content.columns.clear()  # text takes more memory than its numbers
    X = gathered(content, assembler.inputs, options)
    remarks += [f"{note}: {some(columns)}" for note, columns in assembler.rules.notes.items()]
    if X.ndim < 2 or not X.shape[1]:
        raise InputError(f"No input column is left: {'; '.join(remarks)}. --keep overrides that.")
    remarks += _account_of_inputs(reader.schema, X)
    rows, y, task = read_target(str(target.name), labels, options.task, remarks)
    if task == "classification" and content.unit == "row":
        y = as_spelled(y, target_cells, rows)
    has_matrix = content.matrix is not None and not isinstance(X, pd.DataFrame)
    data = Dataset(
        name,
        take_rows(X, rows) if len(rows) < len(labels) else X,
        y,
        task,
        feature_names=tuple(content.matrix_names if has_matrix else assembler.inputs) or None,
        index=pd.Index(rows) if content.index is None else content.index[rows],
        source_rows=rows,
        n_source_rows=len(labels),
        reader=reader,
    )
    if content.weights is not None and "weights" in others:
        remarks.append("the weights that end the rows are not used, since --weights names others")
    elif content.weights is not None:
        others["weights"] = Column("the braces that end each row"), pd.Series(content.weights)
    for role, (column, cells) in others.items():
        data = with_role(data, content, role, column, cells, remarks)
    if content.n_train is not None:
        data = replace(data, n_train=int(np.count_nonzero(rows < content.n_train)))
        _check_fixed_split(data, remarks)
    head = f"{name}: {len(rows):,} rows, {X.shape[1]:,} input columns"
    return Table(data, [head, *(f"  {remark}" for remark in remarks)])
