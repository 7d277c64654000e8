"""Validating a result's schema against the Parquet or Delta table that it is added to."""

from collections.abc import Sequence

import pyarrow as pa

from recblend.backends import types
from recblend.backends.protocols import Executor, ResultRows
from recblend.errors import OutputError
from recblend.plan import build_query
from recblend.storage.paths import StoragePath


def validate_partition_names(column_names: Sequence[str], partition_names: Sequence[str]) -> None:
    """Raise if a partition name equals a column name in any letter case."""
    used_names = {name.casefold(): name for name in column_names}
    for name in partition_names:
        if name.casefold() in used_names:
            raise OutputError(
                f"partition: the result has a column '{used_names[name.casefold()]}' of its own. "
                f"Use another name than '{name}'."
            )
        used_names[name.casefold()] = name


def validate_column_names(
    table: StoragePath, table_names: Sequence[str], result_names: Sequence[str]
) -> None:
    """Raise unless the result has the table's columns, in any order."""
    if set(table_names) != set(result_names):
        raise OutputError(
            f"{table} has the columns {', '.join(table_names)}, and this result has "
            f"{', '.join(result_names)}. Write it to another table."
        )


def validate_column_types(
    executor: Executor, table: StoragePath, rows: ResultRows, schema: pa.Schema
) -> None:
    """Raise unless each column of `rows`, named c0, c1 and so on, fits its type in `schema`."""
    for index, column in enumerate(rows.schema):
        result_type = types.to_portable_type(column.type)
        table_type = schema.field(column.name).type
        target_type = types.to_portable_type(table_type)
        if not _is_castable(executor, rows, f"c{index}", result_type, target_type):
            raise OutputError(
                f"{table} keeps '{column.name}' as {table_type}, and this result "
                f"has {result_type}, which does not fit. Make the ids agree, or use another table."
            )


def cast_integers(rows: ResultRows, schema: pa.Schema) -> ResultRows:
    """Cast `rows` to the validated types of `schema`, which has the same column order."""
    expressions = []
    for index, data_type in enumerate(schema.types):
        expression = f"c{index}"
        if types.is_number(data_type):
            expression = f"cast(c{index} as {types.to_sql_type(data_type)})"
        elif types.is_list(data_type) and types.is_number(data_type.value_type):
            element = f"cast(element as {types.to_sql_type(data_type.value_type)})"
            expression = f"transform(c{index}, lambda element: {element})"
        expressions.append(f"{expression} as d{index}")
    relation = build_query(f"select {', '.join(expressions)} from $rows", rows=rows.relation)
    return ResultRows(relation, schema, rows.row_count)


def _is_castable(
    executor: Executor,
    rows: ResultRows,
    column: str,
    source_type: pa.DataType,
    target_type: pa.DataType,
) -> bool:
    """Return whether the types are equal, or are integer types and no value overflows."""
    if source_type == target_type:
        return True
    if types.is_list(source_type) and types.is_list(target_type):
        column, source_type, target_type = (
            f"explode({column})",
            source_type.value_type,
            target_type.value_type,
        )
    if not (_is_integral(source_type) and _is_integral(target_type)):
        return False
    overflows = build_query(
        f"""select 1 from (select {column} as value from $rows) where value is not null
        and try_cast(value as {types.to_sql_type(target_type)}) is null limit 1""",
        rows=rows.relation,
    )
    return not executor.collect_rows(overflows)


def _is_integral(data_type: pa.DataType) -> bool:
    return pa.types.is_integer(data_type) or getattr(data_type, "scale", None) == 0
