"""One pass in SQL over all of a run's tables, which counts their rows, users and invalid rows."""

from collections.abc import Collection, Sequence

from recblend import sql
from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.kernels.statistics import PADDED_PATTERN, TableStatistics
from recblend.plan import Relation, build_query, union_all
from recblend.tables.table import Table


def compute_statistics(
    executor: Executor, tables: Sequence[Table], target_indices: Collection[int]
) -> list[TableStatistics]:
    """Count each table. The users of the tables at `target_indices` are to get lists."""
    user_types = (types.to_sql_type(t.types["user"]) for t in tables if t.has_column("user"))
    user_type = next(user_types, "int")
    lists = build_query(
        "select *, bit_or(bit) over (partition by user) as owners from $lists",
        lists=union_all(_count_by_user(t, 1 << index, user_type) for index, t in enumerate(tables)),
    )
    is_target = f"(owners & {sum(1 << index for index in target_indices)}) <> 0"
    totals = build_query(
        f"""select bit, sum(row_count) as row_count, sum(invalid_count) as invalid_count,
            count(user) as user_count, max(row_count) as max_list_length,
            bit_or(if(user is null, 0, owners)) as user_peers,
            count_if({is_target}) as target_user_count,
            count_if({is_target} and (owners & (bit - 1)) = 0) as new_target_user_count,
            sum(padded_user) as padded_user, sum(padded_item) as padded_item
        from $lists group by bit""",
        lists=lists,
    )
    rows = {row.pop("bit"): row for row in executor.collect_rows(totals)}
    return [
        TableStatistics(**{name: int(value) for name, value in rows.get(1 << index, {}).items()})
        for index in range(len(tables))
    ]


def _count_by_user(table: Table, bit: int, user_type: str) -> Relation:
    def flag_padded(role: str) -> str:
        if not (table.has_column(role) and table.is_text(role)):
            return "0"
        return f"if({role} like '0%', if({sql.match_pattern(role, PADDED_PATTERN)}, 1, 0), 0)"

    user = "user" if table.has_column("user") else f"cast(null as {user_type})"
    return build_query(
        f"""select user, {sql.format_bigint(bit)} as bit, count(*) as row_count,
            count_if(is_invalid) as invalid_count, {flag_padded("user")} as padded_user,
            sum(padded) as padded_item
        from (select {user} as user, is_invalid, {flag_padded("item")} as padded from $rows)
        group by user""",
        rows=table.all_rows,
    )
