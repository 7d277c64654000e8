"""What an engine can do. It knows nothing of recommenders."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from recblend.backends import types
from recblend.errors import RecblendError
from recblend.plan import MapUsers, Relation, build_query
from recblend.storage.listing import DataFile
from recblend.storage.paths import StoragePath
from recblend.storage.text import Dialect


@dataclass(frozen=True)
class Scan:
    """A table as it is stored. In `rows`, the schema's columns are called c0, c1 and so on."""

    rows: Relation
    schema: pa.Schema
    #: The columns that partition the table.
    partitions: Sequence[str] = ()
    #: Whether there is also a `row_order` that ascends through the one file.
    has_row_order: bool = False
    #: SQL for the name of a column whose value in this row the engine cannot hold, or null.
    lost_column: str | None = None
    #: Whether the rows outside the selected partitions are all left out already.
    is_pruned: bool = False


class ResultRows(NamedTuple):
    """A result: its plan, the names and types that its columns leave with, and its row count."""

    relation: Relation
    schema: pa.Schema
    row_count: int | None = None
    #: The indexes of the columns that order a text file; by default all, from left to right.
    order: Sequence[int] = ()
    #: How many more columns follow the schema's, only to give that order.
    sort_only_count: int = 0

    def number_columns(self) -> Relation:
        """Return the rows, with their columns called c0, c1 and so on."""
        names = ", ".join(f"c{index}" for index in range(len(self.schema) + self.sort_only_count))
        return build_query(f"select * from $rows t({names})", rows=self.relation)

    def sort_rows(self) -> "ResultRows":
        """Return the schema's columns alone, sorted."""
        columns, order = (
            ", ".join(f"c{index}" for index in indexes)
            for indexes in (range(len(self.schema)), self.order)
        )
        return ResultRows(
            build_query(
                f"select {columns} from $rows order by {order}", rows=self.number_columns()
            ),
            self.schema,
        )


class DeltaLayout(NamedTuple):
    """The columns of a Delta table, and those that partition it."""

    schema: pa.Schema
    partitions: Sequence[str]


class Executor(ABC):
    """Computes plans, and holds materialized results until it is closed."""

    @abstractmethod
    def collect_table(self, relation: Relation) -> pa.Table:
        """Return a small result."""

    def collect_rows(self, relation: Relation) -> list[dict[str, Any]]:
        """Return a small result, as a dictionary for each row."""
        return self.collect_table(relation).to_pylist()

    def collect_row(self, relation: Relation) -> dict[str, Any]:
        """Return a result of one row."""
        return self.collect_rows(relation)[0]

    @abstractmethod
    def materialize(self, relation: Relation) -> Relation:
        """Return the same rows, computed once however often they are used."""

    @abstractmethod
    def materialize_by_user(self, relation: Relation) -> Relation:
        """As `materialize`, for a plan in which no user's rows affect another's.

        Such rows enter through `PartitionByUser`, and the engine may take some users at a time.
        """

    @abstractmethod
    def map_users(self, step: MapUsers) -> tuple[Relation, list[Any]]:
        """Return a step's materialized rows, and its function's other result for each partition.

        Raises InvalidRowsError if an input has a row that is invalid, or that only SQL can read.
        """

    @abstractmethod
    def to_arrow(self, rows: ResultRows) -> pa.Table:
        """Return a whole result, in memory."""

    @abstractmethod
    def to_lazy_frame(self, rows: ResultRows) -> Any:
        """Return a result as a lazy frame of the engine's own, which stays valid after `close`."""

    @abstractmethod
    def get_progress(self) -> tuple[int, int]:
        """Return how many pieces of the current work are done, and how many there are."""

    @abstractmethod
    def translate_error(self, error: Exception) -> RecblendError | None:
        """Return an error of the engine's own in plain words, or None if it is not one."""

    @abstractmethod
    def close(self) -> None:
        """Stop all work, and let go of whatever was kept."""


class Reader(ABC):
    """Resolves paths and scans tables."""

    @abstractmethod
    def resolve_path(self, path: str, base: Path | None = None) -> StoragePath:
        """Where a path is. Relative ones start at `base`, if that is given."""

    @abstractmethod
    def scan_parquet(self, files: Sequence[DataFile], schema: pa.Schema) -> Scan:
        """Files with one schema. The values of their partitions follow it, as text."""

    @abstractmethod
    def scan_text(self, files: Sequence[DataFile], dialect: Dialect) -> Scan:
        """The header's cells as text, then the partitions; and `ragged`, a row that does not fit.

        Spaces around a cell go unless they are quoted. An empty cell is null. If the separator is
        whitespace, the one cell is the whole line.
        """

    @abstractmethod
    def scan_json(self, files: Sequence[DataFile], encoding: str, *, lines: bool) -> Scan:
        """JSON Lines, or files that each hold one array of objects."""

    @abstractmethod
    def scan_delta(self, table: StoragePath, version: int, selection: Mapping[str, str]) -> Scan:
        """One version of a Delta table. Rows outside the selected partitions may be left out."""

    @abstractmethod
    def scan_catalog(self, name: str, version: int | None) -> tuple[Scan, list[StoragePath]]:
        """Return a table of Spark's catalog, and where it is stored."""

    @abstractmethod
    def scan_frame(self, frame: Any) -> Scan:
        """Return an Arrow table, or a frame of the engine's own."""

    @abstractmethod
    def read_delta_layout(self, table: StoragePath) -> DeltaLayout:
        """Return what the latest version of a Delta table looks like."""


class Writer(ABC):
    """Writes results."""

    @abstractmethod
    def write_parquet(self, rows: ResultRows, directory: StoragePath) -> None:
        """Write one or more files into a new directory."""

    @abstractmethod
    def write_lines(
        self, lines: Relation, order: Sequence[str], use_gzip: bool, directory: StoragePath
    ) -> None:
        """Write the column `line`, sorted by `order`, as one UTF-8 file in a new directory."""

    @abstractmethod
    def require_delta(self) -> None:
        """Raise unless Delta tables can be read and written."""

    @abstractmethod
    def validate_delta_writable(self, table: StoragePath) -> None:
        """Raise if an existing Delta table uses a feature that this engine cannot write."""

    @abstractmethod
    def commit_delta(
        self,
        rows: ResultRows,
        table: StoragePath,
        partition: Mapping[str, str],
        record: str,
        read_version: int | None,
    ) -> bool:
        """Create or replace a table, or one partition, in one commit that carries `record`.

        The rows hold the partition's columns. `read_version` is the version that the caller
        checked, or None if there was no table. False if another writer has committed since.
        Columns that remain keep their comments and NOT NULL constraints.
        """


@dataclass(frozen=True)
class Backend:
    """One engine, for one run. Its `name` is `duckdb` or `spark`."""

    name: str
    executor: Executor
    reader: Reader
    writer: Writer


def get_partition_sql_type(data_type: pa.DataType) -> str | None:
    """The SQL type in which a partition's value is compared, or None to compare it as text."""
    is_time = pa.types.is_date(data_type) or pa.types.is_timestamp(data_type)
    is_typed = is_time or types.is_number(data_type) or pa.types.is_boolean(data_type)
    return types.to_sql_type(data_type) if is_typed else None


def add_partition_columns(
    schema: pa.Schema, files: Sequence[DataFile]
) -> tuple[pa.Schema, list[str]]:
    """A schema with the columns that only the files' directory names hold, and those columns."""
    stored = {name.casefold() for name in schema.names}
    names = [name for name in files[0].partition if name.casefold() not in stored]
    return pa.schema([*schema, *((name, pa.string()) for name in names)]), names
