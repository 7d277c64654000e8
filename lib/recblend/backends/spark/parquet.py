"""Parquet, with the schema that the footers gave.

That spares a Spark job for each table, and admits types that pandas writes and Spark's own
schema inference refuses.
"""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recblend.backends import types
from recblend.backends.protocols import Scan, add_partition_columns
from recblend.backends.spark.files import load_files
from recblend.backends.spark.sources import can_hold, quote_column, to_spark_type
from recblend.errors import InputError
from recblend.plan import TableScan
from recblend.storage.listing import DataFile

Decoder = Callable[[Column], Column]


def scan_parquet(session: SparkSession, files: Sequence[DataFile], file_schema: pa.Schema) -> Scan:
    """See `Reader.scan_parquet`. A column that Spark has no type for is null, and `lost`."""
    schema, partition_columns = add_partition_columns(file_schema, files)
    fields, values, losses = [], [], []
    for field in file_schema:
        value, name = quote_column(field.name), F.lit(field.name)
        if not can_hold(field.type):
            values.append(F.lit(None).cast("string"))
            losses.append(name)
            continue
        read_type = field.type
        if pa.float16() in types.list_leaf_types(read_type) and session.version.startswith("3."):
            raise InputError(
                f"Spark 3 cannot open {files[0].path}, whose column '{field.name}' has 16-bit "
                "floats. Save them as float32, or use --engine duckdb."
            )
        if any(map(_is_nanosecond_type, types.list_leaf_types(read_type))):
            if _is_int96(files[0], field.name):
                read_type = _to_instant_type(read_type)
            else:
                losses.append(F.when(_has_sub_microseconds(read_type, value), name))
        spark_type, decode = _get_decoder(read_type)
        fields.append(T.StructField(field.name, spark_type))
        values.append(decode(value) if decode else value)
    values += map(quote_column, partition_columns)
    columns = [value.alias(f"c{index}") for index, value in enumerate(values)]
    if losses:
        columns.append(F.coalesce(*losses).alias("lost"))
    if has_row_order := len(files) == 1:
        columns.append(F.col("_metadata.row_index").alias("row_order"))

    def read(reader: DataFrameReader, paths: list[str]) -> DataFrame:
        return reader.parquet(*paths).select(columns)

    frame = load_files(session, files, partition_columns, T.StructType(fields), read)
    paths = [str(file.path) for file in files]
    return Scan(
        TableScan(frame, paths),
        schema,
        partition_columns,
        has_row_order,
        "lost" if losses else None,
    )


def _is_int96(file: DataFile, name: str) -> bool:
    """Return whether a column has Spark's legacy INT96 times, which Arrow reports as `ns`."""
    with file.path.open() as stream:
        leaves = pq.read_metadata(stream).schema
    column_leaves = (leaf for leaf in leaves if f"{leaf.path}.".startswith(f"{name}."))
    return any(leaf.physical_type == "INT96" for leaf in column_leaves)


def _to_instant_type(data_type: pa.DataType) -> pa.DataType:
    if types.is_list(data_type):
        return pa.list_(_to_instant_type(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, _to_instant_type(field.type)) for field in data_type])
    return pa.timestamp("us", "UTC") if _is_nanosecond_type(data_type) else data_type


def _get_decoder(data_type: pa.DataType) -> tuple[T.DataType, Decoder | None]:
    """Return the Spark type to read a column as, and the function that decodes it, if any."""
    if types.is_list(data_type):
        element, decode = _get_decoder(data_type.value_type)
        return T.ArrayType(element), (lambda c: F.transform(c, decode)) if decode else None
    if pa.types.is_struct(data_type):
        parts = [(field.name, *_get_decoder(field.type)) for field in data_type]
        read_as = T.StructType([T.StructField(name, child_type) for name, child_type, _ in parts])

        def decode_struct(value: Column) -> Column:
            fields = (
                (decode(value[name]) if decode else value[name]).alias(name)
                for name, _, decode in parts
            )
            return F.when(value.isNotNull(), F.struct(*fields))

        return read_as, decode_struct if any(decode for _, _, decode in parts) else None
    if pa.types.is_float16(data_type):
        return T.BinaryType(), _decode_float16
    if data_type == pa.uuid():
        return T.BinaryType(), _decode_uuid
    if _is_nanosecond_type(data_type):
        return T.LongType(), lambda c: _decode_nanoseconds(c, zoned=data_type.tz is not None)
    if pa.types.is_null(data_type):
        return T.IntegerType(), None
    return to_spark_type(types.to_portable_type(data_type)), None


def _decode_uuid(data: Column) -> Column:
    return F.regexp_replace(F.lower(F.hex(data)), "(.{8})(.{4})(.{4})(.{4})(.*)", "$1-$2-$3-$4-$5")


def _is_nanosecond_type(data_type: pa.DataType) -> bool:
    return pa.types.is_timestamp(data_type) and data_type.unit == "ns"


def _has_sub_microseconds(data_type: pa.DataType, value: Column) -> Column:
    if types.is_list(data_type):
        return F.exists(value, lambda element: _has_sub_microseconds(data_type.value_type, element))
    if pa.types.is_struct(data_type):
        tests = (_has_sub_microseconds(field.type, value[field.name]) for field in data_type)
        return F.greatest(F.lit(False), *tests)
    return value % 1000 != 0 if _is_nanosecond_type(data_type) else F.lit(False)


def _decode_nanoseconds(nanos: Column, *, zoned: bool) -> Column:
    micros = F.call_function("div", nanos, F.lit(1000))
    if zoned:
        return F.timestamp_micros(micros)
    return F.expr("timestamp_ntz '1970-01-01'") + micros * F.expr("interval 1 microsecond")


def _decode_float16(data: Column) -> Column:
    """Decode a little-endian float16."""
    bits = F.conv(F.hex(F.concat(F.substring(data, 2, 1), F.substring(data, 1, 1))), 16, 10)
    bits = bits.cast("int")
    exponent, fraction = F.shiftright(bits, 10) % 32, bits % 1024
    magnitude = (
        F.when(exponent == 31, F.when(fraction == 0, float("inf")).otherwise(float("nan")))
        .when(exponent == 0, fraction * 2.0**-24)
        .otherwise((fraction + 1024) * F.pow(2.0, exponent - 25))
    )
    return F.when(bits >= 0x8000, -magnitude).otherwise(magnitude).cast("float")
