"""Writing results on the embedded engine."""

import gzip
from collections.abc import Mapping, Sequence
from contextlib import nullcontext

from recblend.backends.duckdb.executor import DuckDBExecutor
from recblend.backends.duckdb.tables import cast_tables
from recblend.backends.protocols import ResultRows, Writer
from recblend.plan import Relation, build_query
from recblend.storage.paths import StoragePath


class DuckDBWriter(Writer):
    """Writes Parquet with Arrow, and Delta with the deltalake package."""

    def __init__(self, executor: DuckDBExecutor) -> None:
        self._executor = executor

    def write_parquet(self, rows: ResultRows, directory: StoragePath) -> None:
        directory.make_directory()
        self._executor.write_files(rows, directory)

    def write_lines(
        self, lines: Relation, order: Sequence[str], use_gzip: bool, directory: StoragePath
    ) -> None:
        query = f"select line || chr(10) from $lines order by {', '.join(order)}"
        directory.make_directory()
        with (
            (directory / "part-00000").open("wb") as file,
            gzip.GzipFile("", "wb", 6, file, mtime=0) if use_gzip else nullcontext(file) as stream,
        ):
            for table in self._executor.stream_tables(build_query(query, lines=lines)):
                stream.write("".join(table[0].to_pylist()).encode())

    def require_delta(self) -> None:
        """Return the deltalake package is a required dependency."""

    def validate_delta_writable(self, table: StoragePath) -> None:
        from recblend.backends.duckdb import delta

        delta.validate_writable(table)

    def commit_delta(
        self,
        rows: ResultRows,
        table: StoragePath,
        partition: Mapping[str, str],
        record: str,
        read_version: int | None,
    ) -> bool:
        from recblend.backends.duckdb import delta

        tables = cast_tables(self._executor.stream_tables(rows.relation), rows.schema)
        return delta.commit_rows(tables, rows.schema, table, partition, record, read_version)
