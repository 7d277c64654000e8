"""Scanning JSON on Spark."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recblend.backends.protocols import Scan, add_partition_columns
from recblend.backends.spark import hadoop
from recblend.backends.spark.files import describe_files, load_files, make_readable
from recblend.backends.spark.sources import quote_column, scan_frame
from recblend.config import limits
from recblend.storage.listing import DataFile
from recblend.storage.text import (
    build_nesting_error,
)


def _has_deep_line(session: SparkSession, paths: list[str], max_depth: int) -> bool:
    """Whether a line of JSON nests deeper than `max_depth`. Schema inference can hang on one."""
    line = F.col("value")
    brackets = F.regexp_replace(F.regexp_replace(line, r"\\.", ""), r'"[^"]*"|[^"\[\]{}]+', "")
    brackets = F.translate(brackets, "{}", "[]")
    for _ in range(max_depth):  # each replacement removes the innermost level
        brackets = F.replace(brackets, F.lit("[]"))
    opening_count = F.length(F.regexp_replace(line, r"[^\[{]+", ""))
    deep_lines = session.read.text(paths).where(
        (opening_count > max_depth) & brackets.contains("[]")
    )
    return not deep_lines.isEmpty()


def _compute_depth(data_type: T.DataType) -> int:
    if isinstance(data_type, T.ArrayType):
        return 1 + _compute_depth(data_type.elementType)
    if isinstance(data_type, T.StructType):
        return 1 + max((_compute_depth(field.dataType) for field in data_type), default=0)
    return 0


def scan_json(
    session: SparkSession, files: Sequence[DataFile], encoding: str, *, lines: bool
) -> Scan:
    """See `Reader.scan_json`."""
    file_name = describe_files(files)
    files, charset = make_readable(session, files, encoding, by_line=lines)
    options = {"mode": "FAILFAST", "multiLine": str(not lines)}
    if charset.upper() != "UTF-8":
        options |= {"encoding": charset} | ({"lineSep": "\n"} if lines else {})
    paths = [hadoop.to_escaped_uri(file.path) for file in files]
    if _has_deep_line(session, paths, limits.JSON_NESTING + (not lines)):
        raise build_nesting_error(file_name)
    file_schema = session.read.options(**options).json(paths).schema
    if _compute_depth(file_schema) > limits.JSON_NESTING:  # nested across lines
        raise build_nesting_error(file_name)
    name_schema = pa.schema((name, pa.null()) for name in file_schema.names)
    _, partition_columns = add_partition_columns(name_schema, files)
    columns = [quote_column(name) for name in [*file_schema.names, *partition_columns]]

    def read(reader: DataFrameReader, paths: list[str]) -> DataFrame:
        return reader.options(**options).json(paths).select(columns)

    return scan_frame(
        load_files(session, files, partition_columns, file_schema, read), partition_columns
    )
