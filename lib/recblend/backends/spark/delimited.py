"""Scanning delimited text on Spark."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recblend.backends.protocols import Scan, add_partition_columns
from recblend.backends.spark import hadoop
from recblend.backends.spark.files import (
    WIDE_ENCODINGS,
    describe_files,
    load_files,
    make_readable,
    supports_encoding,
)
from recblend.backends.spark.sources import (
    quote_column,
)
from recblend.config import limits
from recblend.errors import InputError
from recblend.plan import TableScan
from recblend.storage.listing import DataFile
from recblend.storage.text import (
    WHITESPACE,
    Dialect,
    build_line_length_error,
)

_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"
#: Windows-1252 differs from ISO-8859-1 in these bytes only.
_CP1252_BYTES = bytes(range(0x80, 0xA0))


class _LineProperties(NamedTuple):
    """What the lines of some files require of Spark's CSV parser."""

    #: Whether some line ends inside quotes. Spark cannot read such a file in splits.
    is_multiline: bool
    #: Whether an unquoted cell starts or ends with a control character, which the parser trims.
    has_edge_controls: bool = False


def _inspect_lines(
    session: SparkSession, files: Sequence[DataFile], dialect: Dialect, file_name: str
) -> _LineProperties:
    """Validate line lengths and quotes, in the pass that finds the lines' properties."""
    quote, separator = dialect.quote, re.escape(dialect.separator)
    cell_start, cell_end = f"(^|{separator})", f"({separator}|$)"
    has_quotes = dialect.separator != WHITESPACE
    raw_line = F.col("value")
    line = raw_line if dialect.escape == quote else F.regexp_replace(raw_line, r"\\.", "")
    unpaired = F.length(F.regexp_replace(line, f"[^{quote}]+", "")) % 2 == 1
    is_unpaired = F.lit(has_quotes) & raw_line.contains(quote) & unpaired
    is_too_long = F.octet_length(raw_line) > limits.LINE_BYTES
    opens_quote = is_unpaired & line.rlike(f"{cell_start}[ \t]*{quote}")
    lines = session.read.text([hadoop.to_escaped_uri(file.path) for file in files])
    opening, closes, has_long_line, has_edge_controls = (
        lines.where(is_too_long | is_unpaired | raw_line.rlike(_CONTROL))
        .select(
            F.min(F.when(opens_quote, F.substring(line, 1, 60))),
            F.max(is_unpaired & line.rlike(f"{quote}[ \t]*{cell_end}")),
            F.max(is_too_long),
            F.max(raw_line.rlike(f"{cell_start}[ \t]*{_CONTROL}|{_CONTROL}[ \t]*{cell_end}")),
        )
        .collect()[0]
    )
    if has_long_line:
        raise build_line_length_error(file_name)
    if opening and not closes:
        raise InputError(f"{file_name} has a quote that never closes: {opening}")
    padding = " " if dialect.separator == "\t" else "[ \t]"
    padded_quote = (
        f"{cell_start}({padding}+{quote}|{quote}[ \t])|([ \t]{quote}|{quote}{padding}+){cell_end}"
    )
    # Only the parser's own trimming tells a space inside quotes from one outside.
    if has_edge_controls and has_quotes and not lines.where(raw_line.rlike(padded_quote)).isEmpty():
        raise InputError(
            f"{file_name} has spaces next to quotes, and an unquoted cell that starts or ends with "
            "a control character. Spark would drop that character: quote such cells, or use "
            "--engine duckdb."
        )
    return _LineProperties(bool(opening), bool(has_edge_controls))


def _validate_row_length(rows: DataFrame, width: int, file_name: str) -> None:
    """As the check of line lengths, for files whose rows are not their lines of bytes."""
    row = F.concat_ws(",", *(f"c{index}" for index in range(width)))
    if not rows.where(F.octet_length(row) > limits.LINE_BYTES).isEmpty():
        raise build_line_length_error(file_name)


def _translate_cp1252(name: str) -> Column:
    """Return the Windows-1252 text of a column that was decoded as ISO-8859-1."""
    return F.translate(
        quote_column(name),
        _CP1252_BYTES.decode("iso8859-1"),
        _CP1252_BYTES.decode("cp1252", "replace"),
    )


def scan_text(session: SparkSession, files: Sequence[DataFile], dialect: Dialect) -> Scan:
    """See `Reader.scan_text`."""
    is_whole_line = dialect.separator == WHITESPACE
    names = ["line"] if is_whole_line else dialect.header
    text_schema = pa.schema((name, pa.string()) for name in names)
    schema, partition_columns = add_partition_columns(text_schema, files)
    via_latin1 = dialect.encoding == "cp1252" and not supports_encoding(session, "cp1252")
    encoding = "iso8859-1" if via_latin1 else dialect.encoding
    file_name = describe_files(files)
    files, charset = make_readable(session, files, encoding, by_line=False)
    is_multiline, has_edge_controls = (
        _LineProperties(is_multiline=True)
        if charset.lower().startswith(WIDE_ENCODINGS)
        else _inspect_lines(session, files, dialect, file_name)
    )
    cells = [f"__{index}" for index in range(len(names))]
    file_schema = T.StructType([T.StructField(name, T.StringType()) for name in [*cells, "ragged"]])
    decode = _translate_cp1252 if via_latin1 else quote_column
    values = list(map(decode, cells))
    if has_edge_controls:
        values = [F.nullif(F.btrim(value, F.lit(" \t")), F.lit("")) for value in values]
    values += map(quote_column, partition_columns)
    columns = [value.alias(f"c{index}") for index, value in enumerate(values)]
    # The row counter restarts in each task, so the split's offset comes first. It is scaled so
    # that the counter of a task that reads many splits cannot reach the next task's offset.
    order = F.col("_metadata.file_block_start") * 1024 + F.monotonically_increasing_id() % 2**33
    has_row_order = len(files) == 1
    extra_columns = [order.alias("row_order")] if has_row_order or dialect.header_can_be_id else []
    extra_columns += (
        [F.col("_metadata.file_path").alias("file_id")] if dialect.header_can_be_id else []
    )

    def read(reader: DataFrameReader, paths: list[str]) -> DataFrame:
        reader = reader.options(
            sep="\x01" if is_whole_line else dialect.separator,
            quote="" if is_whole_line else dialect.quote,
            escape=dialect.escape,
            encoding=charset,
            multiLine=is_multiline,
            ignoreLeadingWhiteSpace=not has_edge_controls,
            ignoreTrailingWhiteSpace=not has_edge_controls,
            columnNameOfCorruptRecord="ragged",
            columnPruning=False,  # with it, extra fields vanish unreported
        )
        return reader.csv(paths).select(*columns, decode("ragged").alias("ragged"), *extra_columns)

    frame = load_files(session, files, partition_columns, file_schema, read)
    if is_multiline:
        _validate_row_length(frame, len(cells), file_name)
    return Scan(TableScan(frame), schema, partition_columns, has_row_order=has_row_order)
