"""Scanning tables on Spark."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from recblend.backends.protocols import DeltaLayout, Reader, Scan
from recblend.backends.spark import delimited, delta, hadoop, json_files, parquet, sources
from recblend.errors import InputError
from recblend.plan import TableScan
from recblend.storage.listing import DataFile
from recblend.storage.paths import StoragePath, get_scheme
from recblend.storage.text import Dialect


class SparkReader(Reader):
    """Reads every path and catalog table that the session can access."""

    def __init__(self, session: SparkSession) -> None:
        self.session = session
        self._is_connect = "connect" in type(session).__module__

    def resolve_path(self, path: str, base: Path | None = None) -> StoragePath:
        return hadoop.resolve_path(None if self._is_connect else self.session, path, base)

    def scan_parquet(self, files: Sequence[DataFile], schema: pa.Schema) -> Scan:
        return parquet.scan_parquet(self.session, files, schema)

    def scan_text(self, files: Sequence[DataFile], dialect: Dialect) -> Scan:
        return delimited.scan_text(self.session, files, dialect)

    def scan_json(self, files: Sequence[DataFile], encoding: str, *, lines: bool) -> Scan:
        return json_files.scan_json(self.session, files, encoding, lines=lines)

    def scan_delta(self, table: StoragePath, version: int, selection: Mapping[str, str]) -> Scan:
        frame = delta.read_table(self.session, table, version)
        detail = delta.describe_table(self.session, table)
        scan = sources.scan_frame(frame, detail["partitionColumns"])
        # Later protocols can delete rows from a file, or rename and widen its columns.
        if detail["minReaderVersion"] > 1 or scan.partitions or self._is_connect:
            return scan
        assert isinstance(scan.rows, TableScan)
        rows = replace(scan.rows, arrow_source=partial(delta.list_data_files, frame))
        return replace(scan, rows=rows)

    def scan_catalog(self, name: str, version: int | None) -> tuple[Scan, list[StoragePath]]:
        catalog, reader = self.session.catalog, self.session.read
        if not catalog.tableExists(name):
            raise InputError(f"The catalog has no table {name}.")
        # `tableExists` has parsed `name` as an identifier.
        description = self.session.sql(f"describe extended {name}")
        locations = [row[1] for row in description.where("col_name = 'Location'").collect()]
        # Over Spark Connect all outputs are local, so none can overlap a remote location.
        paths = [
            self.resolve_path(url)
            for url in locations
            if not self._is_connect or get_scheme(url) == "file"
        ]
        frame = (reader if version is None else reader.option("versionAsOf", version)).table(name)
        partition_columns = [
            column.name for column in catalog.listColumns(name) if column.isPartition
        ]
        return sources.scan_frame(frame, partition_columns), paths

    def scan_frame(self, frame: Any) -> Scan:
        if isinstance(frame, pa.Table):
            return sources.scan_arrow(self.session, frame)
        return sources.scan_frame(frame)

    def read_delta_layout(self, table: StoragePath) -> DeltaLayout:
        schema = sources.scan_frame(delta.read_table(self.session, table)).schema
        return DeltaLayout(schema, delta.describe_table(self.session, table)["partitionColumns"])
