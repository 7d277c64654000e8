"""The k-core of a log: the largest subset in which every user and item has k pairs or more."""

from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.tables.table import Table

_COUNTS = """select count(distinct user) as users, count(distinct item) as items,
    count(*) as pairs from $pairs"""


def filter_k_core(
    executor: Executor, log: Table, min_count: int
) -> tuple[Relation, dict[str, int]]:
    """Return the k-core's rows by user, and the counts of dropped users, items and pairs."""
    pairs = executor.materialize(log.select("distinct user, item"))
    initial_counts = counts = executor.collect_row(build_query(_COUNTS, pairs=pairs))
    previous_counts = None
    while counts != previous_counts:
        frequent_pairs = build_query(
            f"""select user, item from (
                select *, count(*) over (partition by user) as user_item_count,
                    count(*) over (partition by item) as item_user_count from $pairs)
            where user_item_count >= {min_count} and item_user_count >= {min_count}""",
            pairs=pairs,
        )
        pairs = executor.materialize(frequent_pairs)
        previous_counts, counts = counts, executor.collect_row(build_query(_COUNTS, pairs=pairs))
    if not counts["pairs"]:
        raise InputError(f"--min-count {min_count} leaves nothing of {log.name}.")
    rows = build_query(
        "select a.* from $rows a semi join $pairs b on a.user = b.user and a.item = b.item",
        rows=PartitionByUser(log.select(", ".join(log.columns)), log.row_count),
        pairs=PartitionByUser(pairs, log.row_count),
    )
    return rows, {name: initial_counts[name] - counts[name] for name in counts}
