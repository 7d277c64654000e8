"""Converting SQL, types and in-memory tables to Spark's."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkTypeError
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from recblend import sql
from recblend.backends import types
from recblend.backends.protocols import Scan
from recblend.plan import TableScan


def to_spark_sql(statement: str) -> str:
    """Translate a plan's SQL into Spark's dialect."""
    pieces = re.split(f"({sql.LITERAL})", statement)
    pieces[::2], pieces[1::2] = (
        map(_translate_syntax, pieces[::2]),
        map(_escape_literal, pieces[1::2]),
    )
    return "".join(pieces)


def _translate_syntax(code: str) -> str:
    in_order = r"sort_array(collect_list(struct(\2 as position, \1 as value))).value"
    code = re.sub(r"list_in_order\((\w+), (\w+)\)", in_order, code)
    return re.sub(r"lambda (\w+):", r"\1 ->", code)


def _escape_literal(literal: str) -> str:
    """Escape by code point each character that the parser or its ${variables} could interpret."""
    value = literal[1:-1].replace("''", "'")
    return "'" + re.sub(r"['\\${}]", lambda char: f"\\u{ord(char[0]):04x}", value) + "'"


def to_spark_type(data_type: pa.DataType) -> T.DataType:
    """Return the Spark type of an Arrow type."""
    return from_arrow_type(data_type, prefer_timestamp_ntz=True)


def quote_column(name: str) -> Column:
    """Return the column with exactly this name, dots and backticks included."""
    return F.col("`" + name.replace("`", "``") + "`")


def scan_frame(frame: DataFrame, partition_columns: Sequence[str] = ()) -> Scan:
    """Wrap a DataFrame as a scan."""
    schema = pa.schema((field.name, _to_arrow_type(field.dataType)) for field in frame.schema)
    numbered = frame.toDF(*(f"c{index}" for index in range(len(schema))))
    return Scan(TableScan(numbered), types.normalize_schema(schema), partition_columns)


def _to_arrow_type(data_type: T.DataType) -> pa.DataType:
    try:
        return (
            pa.string()
            if isinstance(data_type, T.CharType | T.VarcharType)
            else to_arrow_type(data_type)
        )
    except PySparkTypeError:
        return pa.binary()  # opaque to us, and passed through as it is


def can_hold(data_type: pa.DataType) -> bool:
    """Return whether Spark has a type for these values that it can also write."""
    return types.is_portable(data_type) and not any(
        pa.types.is_duration(leaf)
        or pa.types.is_time(leaf)
        or (isinstance(leaf, pa.BaseExtensionType) and leaf != pa.uuid())
        for leaf in types.list_leaf_types(data_type)
    )


def scan_arrow(session: SparkSession, table: pa.Table) -> Scan:
    """Move a table in memory into the session. A column that it cannot hold is null, and `lost`."""
    schema, lost = types.normalize_schema(table.schema), None
    columns: list[pa.ChunkedArray] = []
    for field, values in zip(schema, table.columns, strict=True):
        data_type = types.to_portable_type(field.type)
        if field.type == pa.uuid():
            values = pa.array([value and str(value) for value in values.to_pylist()], data_type)
        elif pa.types.is_uint64(field.type) and (pc.max(values).as_py() or 0) < 2**63:
            schema = schema.set(len(columns), field.with_type(data_type := pa.int64()))
        elif not can_hold(field.type):
            values, data_type, lost = (
                pa.nulls(len(table)),
                pa.string(),
                sql.quote_literal(field.name),
            )
        try:
            columns.append(values.cast(data_type))
        except pa.ArrowInvalid:  # times that are finer than microseconds
            columns.append(values.cast(data_type, safe=False))
            lost = sql.quote_literal(field.name)
    portable_table = pa.table(columns, [f"c{index}" for index in range(len(columns))])
    # Spark 3.5 takes no Arrow table, and Spark 4 fails on an empty one with a nested column.
    takes_arrow = hasattr(DataFrame, "toArrow") and len(portable_table) > 0
    rows = portable_table if takes_arrow else portable_table.to_pylist()
    frame = session.createDataFrame(rows, to_spark_type(pa.struct(portable_table.schema)))  # type: ignore
    return Scan(TableScan(frame), schema, lost_column=lost)
