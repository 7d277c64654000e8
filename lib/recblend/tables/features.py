"""The tables of `--features`: numbers and categories by user, item or pair."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.tables import values
from recblend.tables.source import Column, Source
from recblend.tables.table import Table

#: SQL for the lower-case cells that count as empty.
MISSING_VALUES = "'', 'na', 'n/a', '#n/a', '<na>', 'nan', 'null', 'none'"


@dataclass(frozen=True)
class FeatureTable:
    """A table with one row for each value of its `keys`."""

    rows: Relation
    keys: list[str]
    #: The column of `rows` for each name in the input, for numbers and for text.
    numeric_columns: Mapping[str, str]
    text_columns: Mapping[str, str]


def validate_features(
    executor: Executor, table: Table, table_index: int, decimal: str | None
) -> FeatureTable:
    """Validate the keys and values of a table. Columns of other types are left out."""
    keys = [role for role in ("user", "item") if table.has_column(role)]
    if not keys or "items" in table.names:
        cause = f"'{table.names['items']}' reads as a list of items" if keys else "it has neither"
        raise InputError(
            f"{table.name} needs one row for each user, item or both, and {cause}. "
            "Rename its columns, or name the ids with --columns."
        )
    ids = ", ".join(keys)
    duplicates = build_query(
        f"select {ids} from $rows group by {ids} having count(*) > 1 order by {ids} limit 1",
        rows=table.rows,
    )
    for row in executor.collect_rows(duplicates):
        key = ", ".join(f"{role} {row[role]}" for role in keys)
        raise InputError(f"{table.name} has several rows for {key}. Keep one.")
    numbers = _parse_numeric_columns(executor, table, decimal)
    texts = {
        column: f"nullif(trim(both ' ' from {column}), '')"
        for column in table.layout
        if column not in (*keys, *numbers) and types.is_text(table.types[column])
    }
    if not (numbers or texts):
        raise InputError(f"{table.name} has no column of numbers or text beside its ids.")
    prefix = f"features{table_index}_"
    selected = (f"{value} as {prefix}{column}" for column, value in (numbers | texts).items())
    rows = table.select(", ".join([ids, *selected]))
    return FeatureTable(
        PartitionByUser(rows, table.row_count) if "user" in keys else executor.materialize(rows),
        keys,
        {table.names[column]: prefix + column for column in numbers},
        {table.names[column]: prefix + column for column in texts},
    )


def _parse_numeric_columns(executor: Executor, table: Table, decimal: str | None) -> dict[str, str]:
    """Return SQL for each numeric column. A text column is numeric if most cells are numbers."""
    source = Source(table.name, table.rows, {}, decimal=decimal)
    numbers, aggregates = {}, []
    for column in (name for name in table.layout if name not in ("user", "item")):
        data_type = table.types[column]
        is_text = types.is_text(data_type)
        if not (is_text or types.is_number(data_type) or data_type == pa.bool_()):
            continue
        head = source.read_head(executor, [column])[0] if is_text else []
        examples = [text for text in head if not any(map(str.isalpha, text))]
        name = table.names[column]
        value = values.parse_number(source, name, Column(column, data_type), examples).sql
        if is_text:
            value = f"case lower({column}) when 'true' then 1 when 'false' then 0 else {value} end"
        numbers[column] = f"if(isnan({value}), null, {value})"
        cell = f"cast({column} as string)"
        is_valid = f"coalesce(abs({numbers[column]}) < 3.4e38, false)"
        invalid_cell = (
            f"if(not {is_valid} and lower({cell}) not in ({MISSING_VALUES}), {cell}, null)"
        )
        aggregates.append(
            f"""count_if({is_valid}) as valid_{column}, count({invalid_cell}) as invalid_{column},
            min({invalid_cell}) as example_{column}"""
        )
    counts = executor.collect_row(table.select(", ".join(aggregates))) if aggregates else {}
    for column in list(numbers):
        invalid_count = counts[f"invalid_{column}"]
        if invalid_count > counts[f"valid_{column}"] and types.is_text(table.types[column]):
            del numbers[column]
        elif invalid_count:
            raise InputError(
                f"{table.name}: the column '{table.names[column]}' holds "
                f"'{counts[f'example_{column}']:.60}', which is no finite number. "
                "Correct it, or leave the cell empty."
            )
    return numbers
