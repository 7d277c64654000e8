"""The `select` that scans each file format."""

import glob
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from recblend import sql
from recblend.backends import types
from recblend.backends.duckdb import json_types, quoting
from recblend.backends.duckdb.database import Database
from recblend.backends.protocols import Scan, add_partition_columns
from recblend.backends.scratch import ScratchDirectory
from recblend.plan import TableScan
from recblend.storage import text
from recblend.storage.listing import DataFile
from recblend.storage.text import WHITESPACE, Dialect

#: Above `limits.LINE_BYTES`, so that only `quoting` rejects a line.
_MAX_LINE_BYTES = 2**24
#: A row has at least this many characters in as many fields, which is all that a message shows.
_MESSAGE_FIELD_COUNT = 200
#: Testing a cell before trimming it is faster to run but slower to plan, so only this many get it.
_FAST_TRIM_COLUMN_COUNT = 64


@dataclass(frozen=True)
class ScanHandle:
    """The handle of a `TableScan`. `user` names the user column of materialized files."""

    select: str
    parquet_files: Sequence[str] = ()
    user: str | None = None

    def get_value_ranges(self, column: str) -> list[tuple[int, int, int]]:
        """Return each row group's minimum, maximum and row count. Empty for non-integers."""
        ranges = []
        for footer in map(pq.read_metadata, self.parquet_files):
            paths = [leaf.path for leaf in footer.schema]
            if column not in paths:
                return []
            for group in map(footer.row_group, range(footer.num_row_groups)):
                statistics = group.column(paths.index(column)).statistics
                if statistics and statistics.has_min_max and isinstance(statistics.min, int):
                    ranges.append((statistics.min, statistics.max, group.num_rows))
                elif group.num_rows:
                    return []
        return ranges


def _format_paths(paths: Sequence[str]) -> str:
    return f"[{', '.join(sql.quote_literal(glob.escape(path)) for path in paths)}]"


def build_parquet_scan(paths: Sequence[str], options: str = "") -> str:
    """Return the table function that reads exactly these files."""
    # Statistics leave NaN out. If DuckDB trusted them, it would skip the checks for it.
    options = f"hive_partitioning = false, can_have_nan = true{options}"
    return f"read_parquet({_format_paths(paths)}, {options})"


def select_by_position(source: str, width: int, *extra_columns: str) -> str:
    """Return a `select` that calls a source's first columns c0, c1 and so on."""
    columns = [f"#{index + 1} as c{index}" for index in range(width)]
    return f"select {', '.join([*columns, *extra_columns])} from {source}"


class FileScanner:
    """Scans files. Those that DuckDB cannot read as they are get a temporary copy."""

    def __init__(self, database: Database, scratch: ScratchDirectory) -> None:
        self._database, self._scratch = database, scratch

    def scan_parquet(self, files: Sequence[DataFile], file_schema: pa.Schema) -> Scan:
        """See `Reader.scan_parquet`."""
        paths = list(map(self._get_local_path, files))
        schema, partitions = add_partition_columns(file_schema, files)
        extra_columns = _select_partition_values(files, partitions, len(file_schema))
        if has_row_order := len(files) == 1:
            extra_columns.append("file_row_number as row_order")
        select = select_by_position(build_parquet_scan(paths), len(file_schema), *extra_columns)
        return Scan(TableScan(ScanHandle(select, paths), paths), schema, partitions, has_row_order)

    def scan_text(self, files: Sequence[DataFile], dialect: Dialect) -> Scan:
        """See `Reader.scan_text`."""
        paths = [self._get_utf8_path(file, dialect.encoding) for file in files]
        for file, path in zip(files, paths, strict=True):
            quoting.validate_line_length(file.path, path)
        is_whole_line = dialect.separator == WHITESPACE
        names = ["line"] if is_whole_line else dialect.header
        quoted = [path for path in paths if not is_whole_line and quoting.has_quotes(path, dialect)]
        has_plain_quotes = partial(quoting.has_plain_quotes, dialect=dialect)
        # DuckDB reads a file in parallel only if no row spans lines.
        irregular = [path for path in quoted if not has_plain_quotes(path, line_breaks=False)]
        is_normalized = not all(has_plain_quotes(path, line_breaks=True) for path in irregular)
        if is_normalized:
            paths = [
                self._copy_normalized(*pair, dialect) for pair in zip(files, paths, strict=True)
            ]
        for file, path in zip(files, paths, strict=True) if irregular else ():
            quoting.validate_row_length(file.path, path, dialect)
        width, separator = len(names), sql.quote_literal(dialect.separator)
        quote, escape = (dialect.quote, dialect.escape) if quoted else ("", "")
        fields = [f"f{index}" for index in range(width + 1)]
        source = f"""read_csv({_format_paths(paths)}, auto_detect = false, header = false,
            columns = {{{", ".join(f"{field}: 'varchar'" for field in fields)}}},
            delim = {"chr(1)" if is_whole_line else separator},
            quote = {sql.quote_literal(quote)}, escape = {sql.quote_literal(escape)},
            nullstr = chr(2), null_padding = true, strict_mode = false, parallel = {not irregular},
            max_line_size = {_MAX_LINE_BYTES}, buffer_size = {2 * _MAX_LINE_BYTES},
            hive_partitioning = false, compression = 'none')"""
        values = fields if is_normalized else [_trim_field(index) for index in range(width)]
        cells = [f"nullif({values[index]}, '') as c{index}" for index in range(width)]
        for index in dialect.unused_indexes:  # DuckDB plans an expression even if it prunes it
            cells[index] = f"{fields[index]} as c{index}"
        file_schema = pa.schema((name, pa.string()) for name in names)
        schema, partitions = add_partition_columns(file_schema, files)
        cells += _select_partition_values(files, partitions, width)
        row = f"concat_ws({separator}, {', '.join(fields[:_MESSAGE_FIELD_COUNT])})"
        cells.append(f"if({fields[-2]} is null or {fields[-1]} is not null, {row}, null) as ragged")
        if (has_row_order := len(files) == 1) or dialect.header_can_be_id:
            cells.append("row_number() over () as row_order")
        if dialect.header_can_be_id:
            cells.append("file_index as file_id")
        select = f"select {', '.join(cells)} from {source}"
        return Scan(TableScan(ScanHandle(select)), schema, partitions, has_row_order)

    def scan_json(self, files: Sequence[DataFile], encoding: str, *, lines: bool) -> Scan:
        """See `Reader.scan_json`."""
        paths = _format_paths([self._get_utf8_path(file, encoding) for file in files])
        call_prefix = f"""read_json({paths}, format = '{"newline_delimited" if lines else "array"}',
            records = true, hive_partitioning = false, compression = 'uncompressed'"""
        columns = json_types.infer_columns(self._database, call_prefix, str(files[0].path))
        source = f"{call_prefix}, columns = {columns})"
        empty_table = self._database.fetch_table(f"from {source} limit 0")
        file_schema = types.normalize_schema(empty_table.schema)
        schema, partitions = add_partition_columns(file_schema, files)
        extra_columns = _select_partition_values(files, partitions, len(file_schema))
        select = select_by_position(source, len(file_schema), *extra_columns)
        return Scan(TableScan(ScanHandle(select)), schema, partitions)

    def _get_local_path(self, file: DataFile) -> str:
        if file.path.is_local:
            return file.path.path
        copy = self._scratch.make_directory() / "copy"
        with file.path.open() as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target, 2**23)
        return str(copy)

    def _get_utf8_path(self, file: DataFile, encoding: str) -> str:
        if encoding == "utf-8" and not text.get_compression(file.path):
            return self._get_local_path(file)
        copy = str(self._scratch.make_directory() / "copy")
        text.copy_as_utf8(file.path, encoding, copy)
        return copy

    def _copy_normalized(self, file: DataFile, path: str, dialect: Dialect) -> str:
        copy = str(self._scratch.make_directory() / "copy")
        quoting.copy_normalized(file.path, path, dialect, copy)
        return copy


def _trim_field(index: int) -> str:
    field = f"f{index}"
    trimmed = f"trim({field}, ' \t')"
    if index >= _FAST_TRIM_COLUMN_COUNT:
        return trimmed
    return f"if({field} < '!' or {field} like '% ' or {field} like '%\t', {trimmed}, {field})"


def _select_partition_values(
    files: Sequence[DataFile], names: Sequence[str], first_index: int
) -> list[str]:
    columns = []
    for index, name in enumerate(names, first_index):
        values = sql.build_array(sql.quote_literal(file.partition[name]) for file in files)
        value = f"{values}[cast(file_index as bigint) + 1]"
        columns.append(f"nullif({value}, '__HIVE_DEFAULT_PARTITION__') as c{index}")
    return columns
