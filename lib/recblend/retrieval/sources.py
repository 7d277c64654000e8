"""The sources: for each user, the best eligible items by one signal of the history."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from recblend.plan import Relation, build_query
from recblend.ranking.rules import Rules, filter_users
from recblend.retrieval import covisitation
from recblend.retrieval.events import EventLog
from recblend.tables import specs
from recblend.tables.table import Table


def select_lists(
    log: EventLog, source: str, rules: Rules, length: int, user_tables: Sequence[Table]
) -> Relation:
    """Return a per-user plan of `user, item, rank, score`, with up to `length` rows for a user.

    The users are those of `rules.users`, or else of `user_tables`. Only `trending` has lists for
    users without a history.
    """
    if source == "trending":
        rows = _score_trending(log, rules, length, user_tables)
    else:
        rows = _score_repeat(log) if source == "repeat" else _score_covisit(log, rules)
        rows = filter_users(rows, rules.select_target_users(())) if rules.users else rows
        rows = rules.filter_eligible(rows)
    order = f"score desc, {log.item_order}"
    if rules.max_per_segment:
        rows = rules.apply_cap(rows, order)
    rank = f"cast(row_number() over (partition by user order by {order}) as int)"
    return build_query(
        f"""select user, item, rank, score from (select *, {rank} as rank from $rows)
        where rank <= {length}""",
        rows=rows,
    )


def select_trending_items(log: EventLog) -> Relation:
    """Return `item, score`: each item's share of the recent events."""
    return build_query("select item, share_medium as score from $items", items=log.items)


def build_model_table(log: EventLog, name: str, rows: Relation, id_columns: Sequence[str]) -> Table:
    """Describe rows of `id_columns` and `score` as a model's table, without its counts."""
    history = log.tables[0]
    return Table(
        name=name,
        spec=specs.MODEL,
        all_rows=build_query(
            f"""select {", ".join(id_columns)}, score, 0 - score as key, false as is_invalid
            from $rows""",
            rows=rows,
        ),
        columns=(*id_columns, "score", "key"),
        names={role: history.names[role] for role in id_columns} | {"score": "score"},
        types={role: history.types[role] for role in id_columns} | {"score": pa.float64()},
        key_is_score=True,
        is_ordered_by_score=True,
    )


def filter_items(rows: Relation, rules: Rules) -> Relation:
    """Apply the rules that are the same for all users to rows with an `item`."""
    exclude = [table for table in rules.exclude if not table.has_column("user")]
    catalog = rules.catalog if rules.catalog and not rules.catalog.has_column("user") else None
    return Rules(exclude=exclude, catalog=catalog).filter_eligible(rows)


def _score_repeat(log: EventLog) -> Relation:
    """A pair's decayed count. The item's trending score orders the items of one visit."""
    return build_query(
        """select user, a.item, pair_decayed + score as score
        from $pairs a join $items b on a.item = b.item""",
        pairs=log.pairs,
        items=select_trending_items(log),
    )


def _score_covisit(log: EventLog, rules: Rules) -> Relation:
    eligible = filter_items(log.similarities, rules)
    # Neighbors are chosen among the eligible items, so that a small catalog still fills the lists.
    neighbors = (
        log.neighbors
        if eligible is log.similarities
        else log.executor.materialize(covisitation.select_neighbors(eligible, log.item_order))
    )
    return build_query(
        "select user, item, affinity_recent as score from $rows",
        rows=covisitation.select_affinities(log.pairs, neighbors, ["affinity_recent"]),
    )


def _score_trending(
    log: EventLog, rules: Rules, length: int, user_tables: Sequence[Table]
) -> Relation:
    """As a fallback does, this gives each user only the items that a full list could need."""
    items = build_model_table(log, "trending", select_trending_items(log), ["item"])
    rules = replace(rules, fallback=items)
    fallback_items = log.executor.materialize(rules.select_fallback_items(length))
    return build_query(
        "select user, item, 0 - key as score from $rows",
        rows=rules.select_fallback_rows(fallback_items, user_tables),
    )
