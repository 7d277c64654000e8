"""A table, or one partition of it, as one Delta commit."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from recblend import sql
from recblend.backends import types
from recblend.backends.protocols import Backend, ResultRows
from recblend.errors import OutputError
from recblend.plan import build_query
from recblend.storage import listing, markers, object_store, partitions
from recblend.storage.paths import StoragePath
from recblend.storage.staging import Stage
from recblend.tables.writers import schemas
from recblend.tables.writers.base import Publish

#: An attempt fails only if another run has committed, so this many runs can write concurrently.
COMMIT_ATTEMPTS = 20


def stage_commit(
    backend: Backend,
    stage: Stage,
    staged: ResultRows,
    partition: Mapping[str, str],
    record: Mapping[str, Any],
    overwrite: bool,
) -> Publish:
    """Prepare the commit of verified rows, whose columns are c0, c1 and so on."""
    root, record_json = stage.root, json.dumps(record)

    def conform_rows(version: int | None) -> ResultRows:
        joins_table = partition and version is not None
        table_schema = backend.reader.read_delta_layout(root).schema if joins_table else None
        return _conform_to_table(backend, root, staged, partition, table_schema)

    initial_version = listing.get_latest_version(root)
    initial_rows, staged_table = conform_rows(initial_version), stage.directory / "delta"
    # A new table appears whole, with no files of a killed run in it.
    if is_staged := initial_version is None and root.renames_atomically:
        backend.writer.commit_delta(initial_rows, staged_table, partition, record_json, None)

    def publish() -> None:
        if is_staged:
            replace = overwrite and not partition and listing.get_latest_version(root) is None
            if stage.publish(staged_table, replace=replace):
                return
        for _ in range(COMMIT_ATTEMPTS):
            version = listing.get_latest_version(root)
            if version is None:
                has_conflict = is_staged or (root / markers.SUCCESS).exists()
            elif overwrite:
                has_conflict = False
            else:
                has_conflict = not partition or has_partition(backend, root, partition)
            if has_conflict:
                raise OutputError(f"Another run wrote {root} meanwhile. It is left as it is.")
            rows = initial_rows if version == initial_version else conform_rows(version)
            if version is None:  # data files precede the log, and alone would look like Parquet
                (root / markers.INCOMPLETE).write_text(stage.directory.name)
            if backend.writer.commit_delta(rows, root, partition, record_json, version):
                if version is None:
                    object_store.remove_marker(root)
                return
        raise OutputError(f"Other runs keep changing {root}; this one gave up.")

    return publish


def has_partition(backend: Backend, table: StoragePath, partition: Mapping[str, str]) -> bool:
    """Return whether a table has rows in this partition."""
    schema = backend.reader.read_delta_layout(table).schema
    selection = {
        name: _normalize_partition_value(backend, table, schema.field(name), value)
        for name, value in partition.items()
    }
    scan = backend.reader.scan_delta(table, listing.get_latest_version(table) or 0, selection)
    condition = " and ".join(
        partitions.build_equality(value, f"c{scan.schema.names.index(name)}")
        for name, value in selection.items()
    )
    query = build_query(f"select 1 from $rows where {condition} limit 1", rows=scan.rows)
    return bool(backend.executor.collect_rows(query))


def _normalize_partition_value(
    backend: Backend, table: StoragePath, column: pa.Field, value: str
) -> str:
    """Return `value` in the canonical text of `column`'s type: the integer 01 is 1."""
    sql_type = types.to_sql_type(column.type)
    query = f"select cast(try_cast({sql.quote_literal(value)} as {sql_type}) as string) as value"
    normalized = backend.executor.collect_row(build_query(query))["value"]
    if normalized is None or not partitions.is_exact(value, sql_type):
        raise OutputError(f"{table} keeps '{column.name}' as {sql_type}, and {value} is not one.")
    return str(normalized)


def _conform_to_table(
    backend: Backend,
    table: StoragePath,
    rows: ResultRows,
    partition: Mapping[str, str],
    table_schema: pa.Schema | None,
) -> ResultRows:
    """Add the partition columns to `rows`, in the order and types of `table_schema`."""
    result_schema = pa.schema(
        (field.name, types.to_portable_type(field.type)) for field in rows.schema
    )
    values = {name: f"c{index}" for index, name in enumerate(result_schema.names)}
    values |= {name: sql.quote_literal(value) for name, value in partition.items()}
    schema = table_schema or pa.schema(
        [*result_schema, *((name, pa.string()) for name in partition)]
    )
    schemas.validate_column_names(table, schema.names, list(values))
    for name, value in partition.items():
        literal = sql.quote_literal(
            _normalize_partition_value(backend, table, schema.field(name), value)
        )
        values[name] = f"cast({literal} as {types.to_sql_type(schema.field(name).type)})"
    schemas.validate_column_types(backend.executor, table, rows, schema)
    columns = ", ".join(f"{values[name]} as d{index}" for index, name in enumerate(schema.names))
    relation = build_query(f"select {columns} from $rows", rows=rows.relation)
    return ResultRows(relation, schema, rows.row_count)
