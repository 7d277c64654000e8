"""Held-out pairs, as the metrics see them."""

from collections.abc import Iterable, Sequence

from recblend.backends.protocols import Executor
from recblend.config.metrics import DISCOUNT
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.tables.table import Table, union_tables
from recblend.tables.validation import ValidatedTables


def select_gain(truth: Table) -> str:
    """Return the SQL for a row's gain, which is 0 where the item is not relevant."""
    is_relevant = "item is not null" + (" and label > 0" if truth.has_column("label") else "")
    return f"if({is_relevant}, {'greatest(grade, 0)' if truth.has_column('grade') else '1e0'}, 0)"


def select_gains(truth: Table) -> Relation:
    """`user, item, gain` for each distinct pair. The gain is 0 where the item is not relevant."""
    rows = build_query(
        f"select user, item, {select_gain(truth)} as gain from $rows", rows=truth.all_rows
    )
    return build_query(
        "select user, item, max(gain) as gain from $rows group by user, item",
        rows=PartitionByUser(rows, truth.row_count),
    )


def aggregate_users(pairs: Relation, ks: Iterable[int] = ()) -> Relation:
    """Each user of `gains`, with the number of `relevant` items and the `ideal{k}` DCG."""
    ideal = "".join(f", sum(if(rank <= {k}, gain * {DISCOUNT}, 0)) as ideal{k}" for k in ks)
    return build_query(
        f"""select user, count(if(gain > 0, 1, null)) as relevant{ideal}
        from (select *, row_number() over (partition by user order by gain desc) as rank
        from $pairs)
        group by user""",
        pairs=pairs,
    )


def add_gain(rows: Relation, pairs: Relation) -> Relation:
    """Add each listed item's `gain`."""
    return build_query(
        """select a.*, coalesce(gain, 0) as gain
        from $rows a left join $pairs b on a.user = b.user and a.item = b.item""",
        rows=rows,
        pairs=pairs,
    )


def count_seen_pairs(truth: Table, seen: Sequence[Table]) -> Relation:
    """The number of relevant `pairs`, and of those that are `seen` and so cannot be hit."""
    return build_query(
        """select count(*) as seen, (select count(*) from $pairs where gain > 0) as pairs
        from $pairs a semi join $seen b on a.user = b.user and a.item = b.item where gain > 0""",
        pairs=select_gains(truth),
        seen=union_tables(seen),
    )


def validate_seen(executor: Executor, tables: ValidatedTables) -> dict[str, int]:
    """Count the relevant pairs that `--seen` puts out of reach, and refuse if that is most."""
    judged, seen = tables.get_single("truth"), tables["seen"]
    if not (judged and seen):
        return {}
    counts = executor.collect_row(count_seen_pairs(judged, seen))
    if 2 * counts["seen"] > counts["pairs"]:
        raise InputError(
            f"--seen holds {counts['seen']:,} of the truth's {counts['pairs']:,} pairs, and no "
            "list can then hit them. Give as --seen only what came before the truth."
        )
    return {"truth_in_seen": counts["seen"]} if counts["seen"] else {}


def validate_history(
    executor: Executor, tables: ValidatedTables, max_fraction: float
) -> dict[str, int]:
    """Count the truth's relevant pairs in `--history`; over `max_fraction` is leakage.

    Repeat purchases put some of them there, and a log that includes the truth puts all.
    """
    truth_table, logs = tables.get_single("truth"), tables["history"]
    if not (truth_table and logs):
        return {}
    counts = executor.collect_row(count_seen_pairs(truth_table, logs))
    if counts["seen"] > max_fraction * counts["pairs"]:
        raise InputError(
            f"--history holds {counts['seen']:,} of the truth's {counts['pairs']:,} pairs, so "
            "its features would leak the truth. Give as --history only what came before the "
            "truth. If all those pairs are repeats of earlier events, pass "
            "--max-truth-in-history 1."
        )
    return {"truth_in_history": counts["seen"]} if counts["seen"] else {}
