"""Run a NumPy kernel over tables, and validate them with the counts of that same pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.kernels.arrow import join_chunks
from recblend.kernels.partitions import UserPartition
from recblend.kernels.statistics import CountingKernel, merge_statistics
from recblend.plan import InvalidRowsError, MapUsers, Query, Relation, UserInput, build_query
from recblend.tables import statistics, validation
from recblend.tables.table import Table, union_tables
from recblend.tables.validation import ResolvedTables, TableSet, ValidatedTables


@dataclass
class KernelInputs:
    """Collects the inputs of a kernel. Each method returns the index of the new input."""

    inputs: list[UserInput] = field(default_factory=list)
    table_indices: dict[Table, int] = field(default_factory=dict)

    def add_table(self, table: Table, numbers: Mapping[str, str] = {}) -> int:
        """Add a table's ids, and columns of `numbers`, each as SQL by name."""
        schema, rows = build_kernel_schema(table, list(numbers)), table.all_rows
        stored = rows.stored if isinstance(rows, Query) else None
        if stored and not set(numbers) <= set(stored.columns):
            stored = None
        if any(name != value for name, value in numbers.items()):
            values = ", ".join(f"{numbers.get(name, name)} as {name}" for name in schema.names)
            rows = build_query(f"select {values}, is_invalid from $rows", rows=rows)
        self.table_indices[table] = len(self.inputs)
        self.inputs.append(UserInput(rows, schema, stored, table.row_count))
        return len(self.inputs) - 1

    def add_rows(self, rows: Relation, like: Table, numbers: Sequence[str] = ()) -> int:
        """Add computed rows with `user` and `item` of the types of `like`, and `numbers`."""
        is_invalid = "user is null or item is null as is_invalid"
        rows = build_query(f"select *, {is_invalid} from $rows", rows=rows)
        self.inputs.append(UserInput(rows, build_kernel_schema(like, numbers)))
        return len(self.inputs) - 1


@dataclass(frozen=True)
class KernelStep:
    """A kernel turns a partition into rows of `schema`, and into one more small result."""

    inputs: KernelInputs
    kernel: Callable[[UserPartition], tuple[pa.Table, Any]]
    schema: pa.Schema

    def build_relation(self) -> MapUsers:
        """Return the kernel's rows as a plan. The tables must be validated."""
        inputs = [replace(entry, stored=None) for entry in self.inputs.inputs]
        return MapUsers(inputs, CountingKernel(self.kernel), self.schema)


def run_kernel(executor: Executor, step: KernelStep) -> tuple[Relation, list[Any]]:
    """Return a kernel's materialized rows and its result for each partition of validated tables."""
    relation = step.build_relation()
    try:
        rows, results = executor.map_users(replace(relation, inputs=step.inputs.inputs))
    except InvalidRowsError:  # values that are valid, but only as SQL reads them
        rows, results = executor.map_users(relation)
    return rows, [result for _, result in results]


def validate_and_run_kernel(
    executor: Executor, resolved: ResolvedTables, build_step: Callable[[TableSet], KernelStep]
) -> tuple[ValidatedTables, Relation, list[Any]]:
    """As `run_kernel`, for tables that are not validated yet. Valid ones are read only once.

    At any doubtful row, SQL validates the tables. That either raises the error that names the row,
    or repairs them for a second pass.
    """
    try:
        counts = _count_item_tables(executor, resolved)
        step = build_step(resolved)
        indices, kernel_tables = step.inputs.table_indices, list(step.inputs.table_indices)
        for table in resolved.tables:
            if table not in counts and table not in indices:
                step.inputs.add_table(table)
        bits = {
            indices[table]: 1 << index
            for index, table in enumerate(resolved.tables)
            if table not in counts
        }
        kernel = CountingKernel(
            step.kernel, bits, sum(1 << index for index in resolved.target_indices)
        )
        rows, results = executor.map_users(MapUsers(step.inputs.inputs, kernel, step.schema))
    except InvalidRowsError:
        tables = validation.validate_tables(executor, resolved)
        return tables, *run_kernel(executor, build_step(tables))
    parts = [part for part, _ in results]
    counts |= {
        table: merge_statistics(parts, index) for table, index in indices.items() if index in bits
    }
    tables = validation.validate_tables(
        executor, resolved, [counts[table] for table in resolved.tables]
    )
    validated = dict(zip(resolved.tables, tables.tables, strict=True))
    if any(validated[table].columns != table.columns for table in kernel_tables):
        return tables, *run_kernel(executor, build_step(tables))  # such as labels from ratings
    return tables, rows, [result for _, result in results]


def collect_items(executor: Executor, tables: Sequence[Table]) -> pa.Array | None:
    """Return the items of some tables, for every worker to hold. None if there are no tables."""
    if not tables:
        return None
    items = build_query("select distinct item from $rows", rows=union_tables(tables, "item"))
    column = executor.collect_table(items)["item"]
    return join_chunks(column.cast(_get_kernel_type(tables[0].types["item"])))


def _count_item_tables(executor: Executor, resolved: ResolvedTables) -> dict[Table, Any]:
    """Count the tables that have no users, which are no part of the pass."""
    tables = [table for table in resolved.tables if not table.has_column("user")]
    counts = statistics.compute_statistics(executor, tables, ()) if tables else []
    if any(entry.invalid_count for entry in counts):
        raise InvalidRowsError
    return dict(zip(tables, counts, strict=True))


def _get_kernel_type(id_type: pa.DataType) -> pa.DataType:
    id_type = types.to_portable_type(id_type)
    if pa.types.is_integer(id_type):
        return pa.int64()
    return pa.large_string() if types.is_text(id_type) else id_type


def build_kernel_schema(table: Table, numbers: Sequence[str]) -> pa.Schema:
    """Return the types in which a kernel gets a table's ids and `numbers`."""
    ids = [role for role in ("user", "item") if table.has_column(role)]
    fields = [(role, _get_kernel_type(table.types[role])) for role in ids]
    return pa.schema([*fields, *((name, pa.float64()) for name in numbers)])
