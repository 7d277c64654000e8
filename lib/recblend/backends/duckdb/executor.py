"""Plans on DuckDB. Materialized results are Parquet files in the scratch directory."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import duckdb
import pyarrow as pa

from recblend import sql
from recblend.backends.duckdb import map_users
from recblend.backends.duckdb.database import Database
from recblend.backends.duckdb.partitioning import Partitioner
from recblend.backends.duckdb.sources import ScanHandle, build_parquet_scan
from recblend.backends.duckdb.tables import (
    SCRATCH_ENCODING,
    cast_tables,
    read_row_groups,
    write_tables,
)
from recblend.backends.protocols import Executor, ResultRows
from recblend.backends.scratch import ScratchDirectory
from recblend.backends.vectorized.reading import BatchConverter, Segment, list_segments
from recblend.errors import EngineError, InputError, RecblendError
from recblend.kernels.runs import has_users
from recblend.plan import (
    Leaf,
    MapBatches,
    MapUsers,
    PartitionByUser,
    Relation,
    TableScan,
    UserInput,
    build_query,
    find_user_inputs,
    render_plan,
)
from recblend.storage.paths import StoragePath

#: Yields some of a result's rows. One thread runs it.
Task = Callable[[], Iterator[pa.Table]]
_CAUSES = {
    "No space left|Disk quota|File too large": "The disk is full",
    "Permission denied|Read-only file system": "Access was refused",
    "Out of Memory": "There is too little memory for one user's rows",
    "[Ii]nvalid (unicode|UTF-8)": "An input is not all UTF-8; name its encoding with --encoding",
    "CSV|JSON|[Pp]arquet|[Ss]nappy|TProtocol": "An input cannot be read",
}


class DuckDBExecutor(Executor):
    """Runs SQL in DuckDB, and functions in threads of this process."""

    def __init__(self, database: Database, scratch: ScratchDirectory) -> None:
        self._database, self._scratch = database, scratch
        self._partitioner = Partitioner(database, scratch, self._render_select)
        self._materialized: dict[Relation, TableScan] = {}

    def stream_tables(self, relation: Relation) -> Iterator[pa.Table]:
        """Yield a result in order, some rows at a time."""
        return self._database.stream_tables(self._render_select(relation))

    def collect_table(self, relation: Relation) -> pa.Table:
        if isinstance(relation, MapBatches):
            return self.to_arrow(ResultRows(relation, relation.schema))
        return self._database.fetch_table(self._render_select(relation))

    def materialize(self, relation: Relation) -> TableScan:
        if _is_materialized(relation):
            assert isinstance(relation, TableScan)
            return relation
        if not isinstance(relation, MapBatches | MapUsers):
            return self._copy_results([self._render_select(relation)])
        if relation not in self._materialized:
            self._materialized[relation] = (
                self.map_users(relation)[0]
                if isinstance(relation, MapUsers)
                else self._write_scratch_files(self._plan_tasks(relation), relation.schema)
            )
        return self._materialized[relation]

    def materialize_by_user(self, relation: Relation) -> TableScan:
        if isinstance(relation, MapBatches | MapUsers | TableScan):
            return self.materialize(relation)
        return self._copy_results(self._render_partitions(relation))

    def map_users(self, step: MapUsers) -> tuple[TableScan, list[Any]]:
        segments = [s for entry in enumerate(step.inputs) for s in self._list_segments(*entry)]
        schemas, results = [step_input.schema for step_input in step.inputs], []

        def run_task(task: map_users.Task) -> Iterator[pa.Table]:
            for rows, result in map(step.function, filter(has_users, task())):
                results.append(result)
                yield rows

        tasks = map_users.plan_tasks(self._database, self._scratch, segments, schemas)
        return self._write_scratch_files(
            [partial(run_task, t) for t in tasks], step.schema
        ), results

    def write_files(self, rows: ResultRows, directory: StoragePath) -> None:
        """Write a result as Parquet files, one for each task."""
        # Scores are nearly all distinct, so building a dictionary of them would be wasted.
        repetitive = [field.name for field in rows.schema if not pa.types.is_floating(field.type)]
        tasks = self._plan_tasks(rows.relation)
        self._write_tasks(tasks, rows.schema, directory, use_dictionary=repetitive)

    def to_arrow(self, rows: ResultRows) -> pa.Table:
        results = self._database.map_tasks(
            lambda task: list(cast_tables(self._database.make_interruptible(task()), rows.schema)),
            self._plan_tasks(rows.relation),
        )
        tables = list(chain.from_iterable(results))
        return pa.concat_tables(tables) if tables else rows.schema.empty_table()

    def to_lazy_frame(self, rows: ResultRows) -> Any:
        raise InputError('Only engine="spark" returns a lazy DataFrame.')

    def get_progress(self) -> tuple[int, int]:
        return self._database.completed_tasks, self._database.total_tasks

    def translate_error(self, error: Exception) -> RecblendError | None:
        message = " ".join(str(error).split("\n\n")[0].split())
        if type(error).__module__ in ("_internal", "deltalake.exceptions"):
            return RecblendError(f"Delta refused: {message:.500}")
        if not isinstance(error, duckdb.Error):
            return None
        for pattern, cause in _CAUSES.items():
            if re.search(pattern, message) and not isinstance(error, duckdb.BinderException):
                error_type = InputError if cause.startswith("An input") else RecblendError
                return error_type(f"{cause}: {message.partition('Error: ')[2] or message:.500}")
        return EngineError(f"DuckDB failed: {message:.500}\n--verbose shows more.")

    def close(self) -> None:
        self._database.close()
        self._scratch.close()

    def _render_select(
        self, relation: Relation, partition: Mapping[PartitionByUser, str] = {}
    ) -> str:
        """Return a plan's SQL. `partition` has a `select` of some users for each per-user input."""

        def render_leaf(leaf: Leaf) -> str:
            if isinstance(leaf, PartitionByUser):
                return partition.get(leaf) or self._render_select(leaf.source)
            return (leaf if isinstance(leaf, TableScan) else self.materialize(leaf)).handle.select

        return render_plan(relation, render_leaf, cte_keyword="as not materialized")

    def _render_partitions(self, relation: Relation) -> list[str]:
        partitions = self._partitioner.partition_inputs(find_user_inputs(relation))
        return [self._render_select(relation, partition) for partition in partitions]

    def _plan_tasks(self, relation: Relation) -> list[Task]:
        relation = self._materialized.get(relation, relation)
        if _is_materialized(relation):
            paths = self.materialize(relation).handle.parquet_files
            return [partial(read_row_groups, path) for path in paths]
        if not isinstance(relation, MapBatches):
            return [partial(self._database.stream_tables, self._render_select(relation))]
        function = relation.function

        def map_partition(select: str) -> Iterator[pa.Table]:
            rows = self._database.fetch_table(f"select * from ({select}) order by user")
            return function(iter([rows]))

        def map_file(path: str) -> Iterator[pa.Table]:
            return function(read_row_groups(path))

        if relation.needs_whole_users:
            return [partial(map_partition, s) for s in self._render_partitions(relation.source)]
        paths = self.materialize(relation.source).handle.parquet_files
        return [partial(map_file, path) for path in paths]

    def _list_segments(self, index: int, user_input: UserInput) -> list[Segment]:
        if stored := user_input.stored:
            return list_segments(
                index, BatchConverter(user_input.schema, stored.columns), stored.source
            )
        converter, rows = BatchConverter(user_input.schema), user_input.rows
        if not _is_materialized(rows):
            rows = build_query(f"select {', '.join(converter.column_names)} from $rows", rows=rows)
        return list_segments(index, converter, self.materialize_by_user(rows).handle.parquet_files)

    def _copy_results(self, selects: Sequence[str]) -> TableScan:
        directory = self._scratch.make_directory()
        paths = [f"{directory}/{index}.parquet" for index in range(len(selects))]
        statements = [
            f"""copy ({select}) to {sql.quote_literal(path)} (format parquet,
            compression uncompressed, dictionary_size_limit 0, write_bloom_filter false)"""
            for select, path in zip(selects, paths, strict=True)
        ]
        self._database.map_tasks(self._database.execute, statements)
        return _scan_scratch_files(paths)

    def _write_scratch_files(self, tasks: Sequence[Task], schema: pa.Schema) -> TableScan:
        directory = StoragePath(str(self._scratch.make_directory()))
        return _scan_scratch_files(self._write_tasks(tasks, schema, directory, **SCRATCH_ENCODING))

    def _write_tasks(
        self, tasks: Sequence[Task], schema: pa.Schema, directory: StoragePath, **encoding: Any
    ) -> list[str]:
        def write_file(index: int) -> str:
            file = directory / f"part-{index:05}.parquet"
            write_tables(
                self._database.make_interruptible(tasks[index]()), schema, file, **encoding
            )
            return file.path

        return self._database.map_tasks(write_file, range(len(tasks)))


def _is_materialized(relation: Relation) -> bool:
    return isinstance(relation, TableScan) and relation.handle.user is not None


def _scan_scratch_files(paths: Sequence[str]) -> TableScan:
    return TableScan(ScanHandle(f"select * from {build_parquet_scan(paths)}", paths, "user"))
