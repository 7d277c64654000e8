"""Conversion between Arrow and in-memory frames."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from recblend.errors import InputError


def get_frame_library(frame: Any) -> str:
    """Return the package that defines a frame's class, without importing any."""
    packages = (base.__module__.partition(".")[0] for base in type(frame).__mro__)
    return next(
        (name for name in packages if name in ("pandas", "polars", "pyarrow", "pyspark")), ""
    )


def to_arrow(name: str, frame: Any, *, exact: bool) -> pa.Table:
    """Convert a frame to Arrow. Unless `exact`, a column that Arrow cannot hold becomes text."""
    library = get_frame_library(frame)
    try:
        if library == "pandas" and frame.ndim == 2:
            # An index counts as columns only if it has names.
            levels = [level for level in frame.index.names if level not in (None, *frame.columns)]
            columns = [
                *frame.items(),
                *((level, frame.index.get_level_values(level)) for level in levels),
            ]
            arrays = [_convert_column(name, values, exact) for _, values in columns]
            return pa.table(arrays, names=[str(label) for label, _ in columns])
        if library == "polars" and hasattr(frame, "lazy"):
            return frame.lazy().collect().to_arrow()
        if hasattr(frame, "__arrow_c_stream__"):
            return _read_stream(name, frame)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{name} cannot be read as a table: {error}") from None
    raise InputError(
        f"{name} is a {type(frame).__name__}, not a path, a dictionary by user, or a pandas, "
        "Polars, Arrow or Spark table. For arrays, use from_arrays or from_scores."
    )


def _read_stream(name: str, stream: Any) -> pa.Table:
    table = pa.table(stream)
    # An exhausted reader looks like an empty table, which as `seen` would remove nothing.
    if isinstance(stream, pa.RecordBatchReader) and not table.num_rows:
        raise ValueError("the reader has no rows. It can be read only once; pass its read_all().")
    return table


def _convert_column(name: str, values: Any, exact: bool) -> pa.Array:
    """Convert one column of a pandas frame."""
    if hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values)
        if "extension<pandas." not in str(array.type):  # intervals and periods
            return array
    if exact:
        raise InputError(
            f"{name}: the column '{values.name}' holds mixed values, or a type that only pandas "
            "has. Drop it, or convert it to text."
        )
    return pa.array(values.astype("string"))


def from_arrow(table: pa.Table, library: str) -> Any:
    """Convert an Arrow table to a frame of `library`."""
    if library == "pyarrow":
        return table
    if library == "polars":
        import polars

        return polars.from_arrow(table)
    import pandas as pd

    frame = table.to_pandas()
    # With nulls these have become floats, which cannot hold all their values.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for index, column in enumerate(table.columns):
        if column.null_count and column.type in nullable:
            frame.isetitem(index, column.to_pandas(types_mapper=nullable.get))
    return frame
