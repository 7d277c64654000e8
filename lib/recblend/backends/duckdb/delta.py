"""Delta tables, through the deltalake package."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError

from recblend import sql
from recblend.backends import types
from recblend.backends.duckdb.sources import ScanHandle, build_parquet_scan, select_by_position
from recblend.backends.protocols import DeltaLayout, Scan, get_partition_sql_type
from recblend.errors import InputError, RecblendError
from recblend.plan import TableScan
from recblend.storage import listing, partitions, paths, s3
from recblend.storage.paths import StoragePath

#: The table features that deltalake 1.8 reads and writes. Any other needs Spark.
_SUPPORTED_FEATURES = {
    "appendOnly",
    "changeDataFeed",
    "checkConstraints",
    "checkpointProtection",
    "columnMapping",
    "deletionVectors",
    "domainMetadata",
    "generatedColumns",
    "inCommitTimestamp",
    "invariants",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
#: The last writer version without a list of features. It implies identityColumns.
_IDENTITY_WRITER_VERSION = 6


def open_table(table: StoragePath, version: int | None = None) -> DeltaTable:
    """Return one version of a table, by default the latest."""
    delta = DeltaTable(_to_uri(table), version, storage_options=_get_storage_options(table))
    _validate_features(table, delta.protocol().reader_features or [], "read")
    return delta


def validate_writable(table: StoragePath) -> None:
    """See `Writer.validate_delta_writable`."""
    protocol = open_table(table).protocol()
    has_identity = protocol.min_writer_version == _IDENTITY_WRITER_VERSION
    features = ["identityColumns"] if has_identity else protocol.writer_features or []
    _validate_features(table, features, "write")


def _validate_features(table: StoragePath, features: Iterable[str], action: str) -> None:
    if unsupported := sorted(set(features) - _SUPPORTED_FEATURES):
        raise RecblendError(
            f"The embedded engine cannot {action} the Delta table {table}, which uses "
            f"{', '.join(unsupported)}. Use --engine spark."
        )


def _get_storage_options(table: StoragePath) -> dict[str, str] | None:
    """Give deltalake the S3 endpoint that all other files use, even if it has no TLS."""
    endpoint = s3.get_endpoint()
    if endpoint is None or paths.get_scheme(table.path) not in paths.S3_SCHEMES:
        return None
    allow_http = {"AWS_ALLOW_HTTP": "true"} if endpoint.startswith("http://") else {}
    return {"AWS_ENDPOINT_URL": endpoint} | allow_http


def _to_uri(table: StoragePath) -> str:
    if match := re.search(r"[][|\x00-\x1f]", table.path):  # the deltalake package panics at these
        raise RecblendError(
            f"The embedded engine cannot reach a Delta table whose path holds {match[0]!r}: "
            f"{table}. Use another path, or --engine spark."
        )
    # deltalake parses a URL, in which #, ? and % are not part of the path.
    return Path(table.path).as_uri() if table.is_local else quote(table.path, safe="/:@=")


def _get_layout(delta: DeltaTable) -> DeltaLayout:
    schema = types.normalize_schema(pa.schema(delta.schema().to_arrow()))
    return DeltaLayout(schema, delta.metadata().partition_columns)


def read_layout(table: StoragePath) -> DeltaLayout:
    """See `Reader.read_delta_layout`."""
    return _get_layout(open_table(table))


def scan_table(
    table: StoragePath,
    version: int,
    selection: Mapping[str, str],
    make_copy_path: Callable[[], str],
) -> Scan:
    """See `Reader.scan_delta`. `make_copy_path` gives a path for a temporary Parquet file."""
    delta = open_table(table, version)
    schema, partition_columns = _get_layout(delta)
    paths = _list_plain_files(delta, schema) if table.is_local and not partition_columns else []
    if not paths:
        pruning = {name: value for name, value in selection.items() if name in partition_columns}
        paths = [make_copy_path()]
        with pq.ParquetWriter(paths[0], schema, compression="none", use_dictionary=False) as file:
            for batch in _read_batches(delta, table, pruning):
                file.write_batch(batch.select(schema.names).cast(schema))
    select = select_by_position(build_parquet_scan(paths), len(schema))
    return Scan(
        TableScan(ScanHandle(select, paths), paths), schema, partition_columns, is_pruned=True
    )


def _read_batches(
    delta: DeltaTable, table: StoragePath, selection: Mapping[str, str]
) -> Iterator[pa.RecordBatch]:
    stream = delta.scan(predicate=build_predicate(delta, selection))
    try:
        yield from pa.RecordBatchReader.from_stream(stream)
    except pa.ArrowInvalid as error:  # any error of deltalake's, after Arrow's C interface
        raise InputError(f"The Delta table {table} cannot be read: {error!s:.500}") from None


def build_predicate(delta: DeltaTable, selection: Mapping[str, str]) -> str | None:
    """Return the SQL with which deltalake scans the selected partitions, or None for all rows."""
    sql_types = {
        field.name: get_partition_sql_type(field.type) for field in _get_layout(delta).schema
    }
    conditions = [
        partitions.build_condition(value, _quote_identifier(name), sql_types.get(name))
        for name, value in selection.items()
    ]
    return " and ".join(conditions) or None


def _list_plain_files(delta: DeltaTable, schema: pa.Schema) -> list[str]:
    """Return the live files if they can be read directly: no deleted row, no changed column."""
    protocol = delta.protocol()
    if protocol.min_reader_version > 1 and protocol.reader_features != ["timestampNtz"]:
        return []
    paths = sorted(delta.file_uris())
    has_same_schema = all(types.normalize_schema(pq.read_schema(path)) == schema for path in paths)
    return paths if has_same_schema else []


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def commit_rows(
    rows: Iterable[pa.Table],
    schema: pa.Schema,
    table: StoragePath,
    partition: Mapping[str, str],
    record: str,
    read_version: int | None,
) -> bool:
    """See `Writer.commit_delta`."""
    if read_version is None:
        return _create_table(rows, schema, table, partition, record)
    delta = open_table(table)
    if delta.version() != read_version:
        return False
    table_schema = pa.schema(delta.schema().to_arrow())
    keeps_schema = bool(partition) or types.normalize_schema(table_schema) == schema
    if not keeps_schema:
        schema = pa.schema(_copy_constraint_and_comment(field, table_schema) for field in schema)
    predicate = " and ".join(
        f"{_quote_identifier(name)} = {sql.quote_literal(value)}"
        for name, value in partition.items()
    )
    try:
        write_deltalake(
            delta,
            _make_reader(rows, schema),
            mode="overwrite",
            partition_by=list(partition) or None,
            predicate=predicate or None,
            schema_mode=None if keeps_schema else "overwrite",
            commit_properties=CommitProperties(custom_metadata={"userMetadata": record}),
        )
    except DeltaError as error:
        if "concurrent" not in str(error).lower():
            raise
        return False
    return True


def _create_table(
    rows: Iterable[pa.Table],
    schema: pa.Schema,
    table: StoragePath,
    partition: Mapping[str, str],
    record: str,
) -> bool:
    """Commit version 0, or return False if another writer has. A retry would commit on top."""
    properties = CommitProperties(custom_metadata={"userMetadata": record}, max_commit_retries=0)
    try:
        write_deltalake(
            _to_uri(table),
            _make_reader(rows, schema),
            mode="error",
            partition_by=list(partition) or None,
            storage_options=_get_storage_options(table),
            commit_properties=properties,
        )
    except DeltaError:
        if listing.get_latest_version(table) is None:
            raise
        return False
    return True


def _make_reader(rows: Iterable[pa.Table], schema: pa.Schema) -> pa.RecordBatchReader:
    columns = (batch.columns for table in rows for batch in table.to_batches())
    batches = (pa.RecordBatch.from_arrays(arrays, schema=schema) for arrays in columns)
    return pa.RecordBatchReader.from_batches(schema, batches)


def _copy_constraint_and_comment(field: pa.Field, table_schema: pa.Schema) -> pa.Field:
    if field.name not in table_schema.names:
        return field
    old_field = table_schema.field(field.name)
    comment = {key: text for key, text in (old_field.metadata or {}).items() if key == b"comment"}
    return field.with_nullable(old_field.nullable).with_metadata(comment)
