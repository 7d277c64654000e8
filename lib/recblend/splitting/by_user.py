"""Splitting each user's items by their rank in a random or a chronological order."""

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.plan import Relation, build_query

#: Added before rounding down, so that a half rounds up despite floating-point error.
ROUNDING_OFFSET = 0.500000001


def add_sort_keys(rows: Relation, seed: int, sort_time: str) -> Relation:
    """Add the seeded `hash_key` of each row's pair, and the SQL expression `sort_time`."""
    hash_key = f"xxhash64({sql.format_bigint(seed)}, cast(user as string), cast(item as string))"
    return build_query(
        f"select *, {hash_key} as hash_key, {sort_time} as sort_time from $rows", rows=rows
    )


def rank_items(rows: Relation) -> Relation:
    """Add each row's `item_rank` within its user by the sort keys, and the user's `max_rank`."""
    ranked = build_query(
        """select *, dense_rank() over (
            partition by user order by sort_time nulls first, hash_key, item) as item_rank
        from $rows""",
        rows=rows,
    )
    return build_query(
        "select *, max(item_rank) over (partition by user) as max_rank from $rows", rows=ranked
    )


def assign_parts(ranked: Relation, valid: float, test: float, later_windows: int) -> Relation:
    """Add each row's `part`, without the test rows of the `later_windows`.

    `valid` and `test` are fractions below 1, or counts. A user's first item is always in train.
    """
    test_count, valid_count = _format_item_count(test), _format_item_count(valid)
    end_rank = f"max_rank - {later_windows} * {test_count}"
    return build_query(
        f"""select *, case when item_rank = 1 then 'train'
            when item_rank > {end_rank} - {test_count} then 'test'
            when item_rank > {end_rank} - {test_count} - {valid_count} then 'valid'
            else 'train' end as part
        from $ranked where item_rank = 1 or item_rank <= {end_rank}""",
        ranked=ranked,
    )


def _format_item_count(size: float) -> str:
    if size >= 1:
        return sql.format_double(size)
    return f"floor(max_rank * {sql.format_double(size)} + {sql.format_double(ROUNDING_OFFSET)})"


def count_tied_users(executor: Executor, rows: Relation) -> int:
    """Return the number of users who have items with equal times in different parts."""
    tied_users = build_query(
        """select count(distinct user) as user_count
        from (select user from $rows group by user, sort_time having min(part) <> max(part))""",
        rows=rows,
    )
    return int(executor.collect_row(tied_users)["user_count"])
