"""Streams of Arrow tables, and the Parquet files that hold them."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recblend.backends import types
from recblend.storage.paths import StoragePath

_ROW_GROUP_BYTES = 2**24
#: Files in the scratch directory are read once or twice, so encoding them would not pay.
SCRATCH_ENCODING = {"compression": "none", "use_dictionary": False}


def read_row_groups(path: str) -> Iterator[pa.Table]:
    """Yield each row group of a Parquet file."""
    with pq.ParquetFile(path) as file:
        for index in range(file.num_row_groups):
            yield file.read_row_group(index, use_threads=False)


def write_tables(
    tables: Iterable[pa.Table], schema: pa.Schema, path: StoragePath, **encoding: Any
) -> None:
    """Write one Parquet file. Small tables are joined into row groups of a useful size."""
    with path.open("wb") as stream, pq.ParquetWriter(stream, schema, **encoding) as writer:
        pending, byte_count = [], 0
        for table in cast_tables(tables, schema):
            pending.append(table)
            byte_count += table.nbytes
            if byte_count >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(pending))
                pending, byte_count = [], 0
        if byte_count:
            writer.write_table(pa.concat_tables(pending))


def cast_tables(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """Give the columns of each table the names and types of `schema`, by position."""
    for table in tables:
        columns = map(_cast_column, table.columns, schema.types)
        yield pa.Table.from_arrays(list(columns), schema=schema)


def _cast_column(column: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray:
    if data_type == pa.null():
        return pa.chunked_array([pa.nulls(len(column))])
    if data_type != pa.uuid() or not types.is_text(column.type):
        return column if column.type == data_type else column.cast(data_type)
    values = (text and bytes.fromhex(text.replace("-", "")) for text in column.to_pylist())
    return pa.chunked_array([pa.array(values, data_type)])
