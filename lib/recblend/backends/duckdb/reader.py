"""Scanning tables on the embedded engine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from recblend.backends import types
from recblend.backends.duckdb.database import Database
from recblend.backends.duckdb.sources import FileScanner, ScanHandle
from recblend.backends.protocols import DeltaLayout, Reader, Scan
from recblend.backends.scratch import ScratchDirectory
from recblend.errors import InputError
from recblend.plan import TableScan
from recblend.storage import paths
from recblend.storage.listing import DataFile
from recblend.storage.paths import StoragePath
from recblend.storage.text import Dialect


class DuckDBReader(Reader):
    """Reads local files and S3."""

    def __init__(self, database: Database, scratch: ScratchDirectory) -> None:
        self._database, self._scratch = database, scratch
        self._files = FileScanner(database, scratch)

    def resolve_path(self, path: str, base: Path | None = None) -> StoragePath:
        return paths.locate_without_spark(path, base)

    def scan_parquet(self, files: Sequence[DataFile], schema: pa.Schema) -> Scan:
        return self._files.scan_parquet(files, schema)

    def scan_text(self, files: Sequence[DataFile], dialect: Dialect) -> Scan:
        return self._files.scan_text(files, dialect)

    def scan_json(self, files: Sequence[DataFile], encoding: str, *, lines: bool) -> Scan:
        return self._files.scan_json(files, encoding, lines=lines)

    def scan_delta(self, table: StoragePath, version: int, selection: Mapping[str, str]) -> Scan:
        from recblend.backends.duckdb import delta

        return delta.scan_table(
            table, version, selection, lambda: str(self._scratch.make_directory() / "copy")
        )

    def scan_catalog(self, name: str, version: int | None) -> tuple[Scan, list[StoragePath]]:
        raise InputError(f"The catalog table {name} needs --engine spark.")

    def scan_frame(self, frame: pa.Table) -> Scan:
        schema = types.normalize_schema(frame.schema)
        names = [f"c{index}" for index in range(len(schema))]
        readable_schema = pa.schema(zip(names, map(_to_readable_type, schema.types), strict=True))
        table = frame.rename_columns(names).cast(readable_schema)
        handle = ScanHandle(f"select * from {self._database.register_table(table)}")
        return Scan(TableScan(handle, table.rename_columns(schema.names)), schema)

    def read_delta_layout(self, table: StoragePath) -> DeltaLayout:
        from recblend.backends.duckdb import delta

        return delta.read_layout(table)


def _to_readable_type(data_type: pa.DataType) -> pa.DataType:
    """Return a type that DuckDB reads without loss."""
    if types.is_list(data_type):
        return pa.list_(_to_readable_type(data_type.value_type))
    if pa.types.is_duration(data_type):
        return pa.int64()
    return pa.float32() if pa.types.is_float16(data_type) else data_type
