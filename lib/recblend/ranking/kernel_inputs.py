"""Ranked tables, the truth and the rules as inputs of the vectorized plan's kernels."""

from collections.abc import Sequence

import pyarrow as pa

from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.kernels.filters import RowFilter
from recblend.ranking import lists, truth
from recblend.ranking.rules import Rules
from recblend.tables.table import Table
from recblend.tables.vectorized import KernelInputs, collect_items


def add_ranked_tables(
    inputs: KernelInputs, tables: Sequence[Table], *, with_scores: bool
) -> list[int]:
    """Add tables with their `key`, and `with_scores` also with a `score` unless it is that key."""
    has_scores = with_scores and not all(table.key_is_score for table in tables)
    return [
        inputs.add_table(
            table, {"key": "key"} | ({"score": lists.select_score(table)} if has_scores else {})
        )
        for table in tables
    ]


def add_truth(inputs: KernelInputs, table: Table) -> int:
    """Add held-out pairs, with a `gain` unless it is 1 for all of them."""
    is_graded = table.has_column("label") or table.has_column("grade")
    return inputs.add_table(table, {"gain": truth.select_gain(table)} if is_graded else {})


def build_row_filter(
    executor: Executor, inputs: KernelInputs, rules: Rules, default_users: Sequence[int] = ()
) -> RowFilter:
    """Add the rules' tables. Without `rules.users`, only users of `default_users` get rows."""
    catalogs = [rules.catalog] if rules.catalog else []

    def add_pair_tables(tables: Sequence[Table]) -> list[int]:
        return [inputs.add_table(table) for table in tables if table.has_column("user")]

    def collect_item_tables(tables: Sequence[Table]) -> pa.Array | None:
        return collect_items(executor, [table for table in tables if not table.has_column("user")])

    return RowFilter(
        seen_inputs=add_pair_tables(rules.seen),
        excluded_pair_inputs=add_pair_tables(rules.exclude),
        allowed_pair_inputs=add_pair_tables(catalogs),
        excluded_items=collect_item_tables(rules.exclude),
        allowed_items=collect_item_tables(catalogs),
        target_user_inputs=add_pair_tables([rules.users]) if rules.users else default_users,
    )


def get_id_field(table: Table, role: str) -> pa.Field:
    """Return the `user` or `item` column of a kernel's output."""
    return pa.field(role, types.to_portable_type(table.types[role]))
