"""From a source's columns to a data set, with an account of what was understood."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from esl11bench.aliases import Matrix
from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import MOST_LEVELS, MOST_VALUES, Dataset, take_rows
from esl11bench.harness.data.tables.columns import ColumnReader, Values, Wanted
from esl11bench.harness.data.tables.content import Content, Text, as_text
from esl11bench.harness.data.tables.options import ReadOptions, find_all, some
from esl11bench.harness.data.tables.roles import read_target, read_times, why_doubtful, why_useless


class Table(NamedTuple):
    data: Dataset
    account: list[str]


def _wanted(names: list[str], roles: dict[str, int], options: ReadOptions) -> dict[int, Wanted]:
    """What each column that has a role or a stated type is read as."""
    for first, second in (options.drop, options.keep), (options.categorical, options.numeric):
        if clash := find_all(first, names) & find_all(second, names):
            raise InputError(f"The column {names[min(clash)]} is given to options that contradict each other.")
    if options.target is None and roles["target"] in find_all(options.drop, names):
        raise InputError("The last column is the target, so it cannot be dropped. Name another with --target.")
    wanted: dict[int, Wanted] = dict.fromkeys(roles.values(), "labels")
    wanted[roles["target"]] = "labels" if options.task == "classification" else "any"
    wanted |= dict.fromkeys(find_all(options.categorical, names), "categories")
    wanted |= dict.fromkeys([*find_all(options.numeric, names), roles.get("weights", -1)], "numbers")
    return wanted


def _read_columns(
    content: Content, options: ReadOptions, reader: ColumnReader
) -> tuple[dict[str, Values], dict[str, tuple[str, Values]]]:
    """The inputs by name, and the other columns, with their names, by role."""
    roles, repeats = options.roles(content.names), Counter(content.names)
    wanted = _wanted(content.names, roles, options)
    dropped, kept = find_all(options.drop, content.names), find_all(options.keep, content.names)
    inputs: dict[str, Values] = {}
    others: dict[str, tuple[str, Values]] = {}
    for position, (name, column) in enumerate(zip(content.names, content.columns, strict=True)):
        if not name or repeats[name] > 1:
            name = f"{name} ({position + 1})" if name else f"column {position + 1}"
        if position in dropped and position not in roles.values():
            reader.notes["left out (as asked)"].append(name)
            continue
        if column is None:
            continue
        values = reader.read(name, column, wanted.get(position, "any"))
        why = None if position in wanted else why_useless(content, position, values)
        if position in roles.values():
            others |= {role: (name, values) for role in roles if roles[role] == position}
        elif why and position not in kept:
            reader.notes[f"left out ({why})"].append(name)
        elif why and isinstance(column, Text) and isinstance(values, pd.Categorical):
            inputs[name] = pd.Series(values, dtype=object)  # text, for an estimator that takes a frame
        else:
            inputs[name] = pd.Categorical(values) if values.dtype.kind == "M" else values
            if doubt := why_doubtful(position, values):
                reader.notes[f"kept, though it may hold {doubt} (see --drop)"].append(name)
    return inputs, others


def _with_matrix(content: Content, inputs: dict[str, Values], reader: ColumnReader) -> Matrix | None:
    """The matrix beside the other inputs. With missing values it cannot stay one, and its columns join `inputs`."""
    if isinstance(content.matrix, np.ndarray):
        matrix = stored = reader.checked("It", content.matrix)
    else:
        matrix = sparse.coo_array(content.matrix)
        matrix.data = stored = reader.checked("It", matrix.data, matrix.row)
    if any(values.dtype.kind == "f" and np.isnan(values).any() for values in (stored, *inputs.values())):
        if matrix.shape[0] * matrix.shape[1] > MOST_VALUES:
            raise InputError(f"Missing values cannot be imputed in a matrix of over {MOST_VALUES:,} values.")
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        names = content.matrix_names or [f"column {number + 1}" for number in range(dense.shape[1])]
        inputs.update(zip(names, dense.T, strict=True))
        return None
    if isinstance(matrix, np.ndarray):
        return matrix
    if inputs:
        encoded = pd.get_dummies(pd.DataFrame(inputs), prefix_sep=": ", sparse=True, dtype=float)
        matrix = sparse.hstack([matrix, encoded.astype(pd.SparseDtype(float, 0)).sparse.to_coo()])
        content.matrix_names += list(encoded.columns)
    matrix = sparse.csr_array(matrix)
    matrix.eliminate_zeros()  # XGBoost tells a stored zero from an absent one
    has_few_zeros = 3 * matrix.nnz > matrix.shape[0] * matrix.shape[1]
    return matrix.toarray() if has_few_zeros and content.unit == "line" else matrix


def _table_of(inputs: dict[str, Values], remarks: list[str]) -> np.ndarray | pd.DataFrame:
    """An array if every value is a known number; else a frame, to be encoded inside each fold."""
    levels = {name: len(pd.unique(values)) for name, values in inputs.items() if values.dtype.kind != "f"}
    if levels:
        remarks.append(f"categories, encoded inside each fold: {some(list(levels))}")
    if n_missing := sum(np.count_nonzero(pd.isna(values)) for values in inputs.values()):
        remarks.append(f"missing values, imputed inside each fold: {n_missing:,}")
    if not levels and not n_missing:
        return np.array(list(inputs.values())).T
    frame = pd.DataFrame(inputs)
    if len(frame) * sum(min(count, MOST_LEVELS) for count in levels.values()) > 4 * MOST_VALUES:
        raise InputError(f"Its categories would encode to over {4 * MOST_VALUES:,} values, the limit.")
    return frame


def _with_role(data: Dataset, content: Content, role: str, name: str, values: Values, remarks: list[str]) -> Dataset:
    """`values` are those of the rows that are kept."""
    rows = np.asarray(data.source_rows)
    if len(blank := rows[pd.isna(values)]):
        raise InputError(f"The {role} column, {name}, has no value at {content.place(blank[0])}. Every row needs one.")
    if role == "group":
        groups = pd.factorize(values)[0]
        remarks.append(f"{groups.max() + 1:,} groups, each kept on one side of every split")
        return replace(data, groups=groups)
    remarks.append(f"{role}, not an input: {name}")
    if role == "time":
        return replace(data, times=read_times(name, values))
    if role == "split":
        return replace(data, folds=as_text(values).cells.to_numpy().astype(str))
    if values.min() < 0:
        raise InputError(f"The weights column, {name}, is negative at {content.place(rows[values.argmin()])}.")
    if not values.any():
        raise InputError(f"The weights in {name} are all zero.")
    return replace(data, weights=np.asarray(values))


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
    if not content.lines or (len(content.names) < 2 and content.matrix is None):
        raise InputError("It needs rows, a target and at least one other column.")
    reader = ColumnReader(content, options)
    inputs, others = _read_columns(content, options, reader)
    content.columns.clear()  # text takes more memory than its numbers
    matrix = None if content.matrix is None else _with_matrix(content, inputs, reader)
    remarks += [f"{note}: {some(columns)}" for note, columns in reader.notes.items()]
    if not inputs and (matrix is None or not matrix.shape[1]):
        raise InputError(f"No input column is left: {'; '.join(remarks)}. --keep overrides that.")
    X = _table_of(inputs, remarks) if matrix is None else matrix
    target_name, labels = others.pop("target")
    rows, y, task = read_target(target_name, labels, options.task, remarks)
    data = Dataset(
        name,
        take_rows(X, rows) if len(rows) < len(labels) else X,
        y,
        task,
        feature_names=tuple(inputs if matrix is None else content.matrix_names) or None,
        index=pd.Index(rows) if content.index is None else content.index[rows],
        source_rows=rows,
        n_source_rows=len(labels),
    )
    for role, (column, values) in others.items():
        data = _with_role(data, content, role, column, values[rows], remarks)
    if content.n_train is not None:
        data = replace(data, n_train=int(np.count_nonzero(rows < content.n_train)))
        _check_fixed_split(data, remarks)
    head = f"{name}: {len(rows):,} rows, {X.shape[1]:,} input columns"
    return Table(data, [head, *(f"  {remark}" for remark in remarks)])
