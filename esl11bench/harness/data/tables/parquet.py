"""Reading Parquet, which can expand a millionfold, and so is measured first."""

import io
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from esl11bench.columns.frames import TO_PANDAS
from esl11bench.harness.data.tables.content import Content, from_pandas
from esl11bench.harness.data.tables.options import ReadOptions, check_size, some


def _bounded_table(data: bytes) -> pa.Table:
    """With text as dictionaries, in which a value that repeats is held once."""
    file = parquet.ParquetFile(io.BytesIO(data))
    about, leaves = file.metadata, range(file.metadata.num_columns)
    chunks = [about.row_group(group).column(leaf) for group in range(about.num_row_groups) for leaf in leaves]
    n_bytes = sum(chunk.total_uncompressed_size for chunk in chunks)
    check_size(n_values=sum(chunk.num_values for chunk in chunks), n_columns=len(leaves), n_bytes=n_bytes)
    n_bytes = about.num_rows * sum(max(about.schema.column(leaf).length, 0) for leaf in leaves)  # of fixed widths
    check_size(n_bytes=n_bytes)
    # Arrow cannot read delta-coded text as a dictionary, so that is measured a few rows at a time.
    delta = {chunk.path_in_schema for chunk in chunks if any("BYTE_ARRAY" in name for name in chunk.encodings)}
    for batch in file.iter_batches(256, columns=list(delta)) if delta else ():
        n_bytes += batch.nbytes
        check_size(n_bytes=n_bytes)
    others = [leaf for leaf in leaves if about.schema.column(leaf).path not in delta]
    table = parquet.ParquetFile(io.BytesIO(data), read_dictionary=others).read(use_threads=False)
    texts = [chunk for column in table.columns if pa.types.is_dictionary(column.type) for chunk in column.chunks]
    n_bytes += sum(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0 for chunk in texts)
    check_size(n_bytes=n_bytes)
    return table


def read_parquet(data: bytes, remarks: list[str]) -> Content:
    remarks.append("Parquet")
    table, schema = _bounded_table(data), parquet.read_schema(io.BytesIO(data))
    nested = [field.name for field in schema if pa.types.is_nested(field.type)]
    if nested:
        remarks.append(f"lists and records are read as empty: {some(nested)}")
    pairs = zip(schema, table.columns, strict=True)
    columns = [pa.nulls(len(table)) if field.name in nested else column.cast(field.type) for field, column in pairs]
    frame = pa.table(columns, schema.names).to_pandas(**TO_PANDAS)
    saved = schema.pandas_metadata or {}
    for column in saved.get("columns", ()):
        if column["pandas_type"] == "categorical" and column["field_name"] in frame:
            frame[column["field_name"]] = frame[column["field_name"]].astype("category")
    # pandas saves an index last. It goes first, so that it is not taken for the target.
    is_index = [name in saved.get("index_columns", ()) or name.startswith("__index_level_") for name in schema.names]
    frame = frame.iloc[:, np.argsort(np.logical_not(is_index), kind="stable")]
    for index in saved.get("index_columns", ()):
        if isinstance(index, dict) and index["name"]:  # a range, of which only the ends are saved
            frame.insert(0, index["name"], index["start"] + index["step"] * np.arange(len(frame)))
    return replace(from_pandas(frame, ReadOptions()), index=None)
