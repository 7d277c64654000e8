"""A validated table, whose columns are named by role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from recblend.backends import types
from recblend.plan import PartitionByUser, Relation, build_query, union_all
from recblend.tables.specs import TableSpec


@dataclass(frozen=True, eq=False)
class Table:
    """`all_rows` has those of these columns that apply.

    user, item      ids; the item is null only in the one row of a user whose list is empty
    key             the order within a list, best first
    score           higher is better
    label, grade, rating, time, segment
    part            the partition that the row is in
    other0, ...     the rest of the user's columns, if `spec.keeps_all_columns`
    """

    name: str
    spec: TableSpec
    all_rows: Relation
    columns: Sequence[str]
    #: The user's name for each of our columns, and under `items` that of a list column.
    names: Mapping[str, str]
    #: The types of `user` and `item`, and of the other columns.
    types: Mapping[str, pa.DataType]
    #: Whether `key` is just the negated score.
    key_is_score: bool = False
    #: Whether the order follows the scores, and no rank overrules them.
    is_ordered_by_score: bool = False
    #: Our columns in the order of the user's own.
    layout: Sequence[str] = field(default=())
    row_count: int = 0
    user_count: int = 0
    max_list_length: int = 0

    def has_column(self, column: str) -> bool:
        """Return whether the table has this column of ours."""
        return column in self.columns

    @property
    def rows(self) -> Relation:
        """The rows, without those that stand for empty lists."""
        if "items" not in self.names:
            return self.all_rows
        return build_query("select * from $rows where item is not null", rows=self.all_rows)

    def select(self, columns: str, where: str = "true") -> Relation:
        """Return a query of `columns` over the rows that satisfy `where`."""
        return build_query(f"select {columns} from $rows where {where}", rows=self.rows)

    def is_text(self, role: str) -> bool:
        """Return whether the `user` or `item` ids are text."""
        return types.to_sql_type(self.types[role]) == "string"

    def get_field(self, column: str) -> pa.Field:
        """Return a column under the user's name for it."""
        return pa.field(self.names[column], self.types[column])


def union_tables(tables: Sequence[Table], columns: str = "user, item") -> Relation:
    """Return the rows of several tables as one relation."""
    return union_all(table.select(columns) for table in tables)


def partition_tables(tables: Sequence[Table], columns: str = "user, item") -> PartitionByUser:
    """Return the rows of `union_tables` as the input of a per-user plan."""
    return PartitionByUser(union_tables(tables, columns), sum(table.row_count for table in tables))


def build_output_schema(
    fields: Sequence[Any], id_roles: Sequence[str] = ("user", "item")
) -> pa.Schema:
    """Return an output's schema, whose first fields are the ids under the input's column names.

    An id column whose name another column has, in any letter case, takes its role as its name.
    """
    schema = pa.schema(fields)
    for index, role in reversed(list(enumerate(id_roles))):
        names = [name.casefold() for name in schema.names]
        if names.count(names[index]) > 1:
            schema = schema.set(index, schema.field(index).with_name(role))
    return schema
