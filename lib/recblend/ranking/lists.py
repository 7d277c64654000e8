"""The relation that all ranking starts from: `ranked(user, model, item, rank, n, score)`.

Its rows also have the `key` that orders a list, and the statistics that `formulas.methods`
describes. Both engines leave out whichever windows a plan does not use.
"""

from collections.abc import Sequence

from recblend import sql
from recblend.kernels.ids import WHOLE_NUMBER_PATTERN
from recblend.plan import PartitionByUser, Relation, build_query, union_all
from recblend.tables.table import Table, partition_tables


def rank_tables(tables: Sequence[Table], seen: Sequence[Table], depth: int) -> Relation:
    """Each model's first `depth` unseen items for each user. Models are numbered from 0."""
    return add_statistics(
        cut_to_depth(drop_repeats(remove_pairs(union_models(tables), seen)), tables, depth)
    )


def union_models(tables: Sequence[Table]) -> Relation:
    """`user, model, item, key, score`, with each user's rows brought together.

    In a table without scores, the negated rank stands in for them.
    """
    alike = all(table.key_is_score for table in tables)  # then one number per row travels

    def tag_with_model(model: int, table: Table) -> Relation:
        return table.select(
            f"user, {model} as model, item, key"
            + ("" if alike else f", {select_score(table)} as score")
        )

    rows = PartitionByUser(
        union_all(tag_with_model(*indexed_table) for indexed_table in enumerate(tables)),
        sum(t.row_count for t in tables),
    )
    return build_query("select *, 0 - key as score from $rows", rows=rows) if alike else rows


def select_score(table: Table) -> str:
    """Return the SQL for a row's score. Where there is none, the negated rank stands in."""
    return "coalesce(score, 0 - key)" if table.has_column("score") else "0 - key"


def remove_pairs(rows: Relation, pairs: Sequence[Table]) -> Relation:
    """The rows whose user and item are in none of these tables."""
    if not pairs:
        return rows
    return build_query(
        "select a.* from $rows a anti join $pairs b on a.user = b.user and a.item = b.item",
        rows=rows,
        pairs=partition_tables(pairs),
    )


def drop_repeats(rows: Relation) -> Relation:
    """An item that a list repeats counts once, at its best."""
    return build_query(
        """select user, model, item, min(key) as key, max(score) as score
        from $rows group by user, model, item""",
        rows=rows,
    )


def build_item_order(table: Table) -> str:
    """The order of items that tie: by id, with whole numbers first and in numeric order."""
    if not table.is_text("item"):
        return "item"
    number = (
        f"if({sql.match_pattern('item', WHOLE_NUMBER_PATTERN)}, cast(item as decimal(38, 0)), null)"
    )
    return f"{number} nulls last, item"


def add_ranks(rows: Relation, table: Table) -> Relation:
    """Add each item's `rank` in its list, from 1. The table shows what type the items have."""
    order = f"partition by user, model order by key, {build_item_order(table)}"
    return build_query(f"select *, row_number() over ({order}) as rank from $rows", rows=rows)


def cut_to_depth(rows: Relation, tables: Sequence[Table], depth: int | None) -> Relation:
    """The first `depth` items of each list from these tables, `placed`."""
    cut = f"rank <= {depth}" if depth else "true"
    return build_query(f"select * from $rows where {cut}", rows=add_ranks(rows, tables[0]))


def add_length(rows: Relation, lists: str = "user, model") -> Relation:
    """Add `n`, the length of each list."""
    return build_query(f"select *, count(*) over (partition by {lists}) as n from $rows", rows=rows)


def add_statistics(rows: Relation, lists: str = "user, model") -> Relation:
    """Add the length of each list and the statistics of its scores.

    They are taken of x, which spans 0 to 1, so that scores such as 1e9 + 0.1 keep their digits.
    """
    window = f"window w as (partition by {lists})"
    rows = build_query(
        f"""select *, count(*) over w as n, min(score) over w as low, max(score) over w as high
        from $rows {window}""",
        rows=rows,
    )
    rows = build_query(
        "select *, if(high > low, (score - low) / (high - low), 0) as x from $rows", rows=rows
    )
    rows = build_query(
        f"select *, avg(x) over w as mean, stddev(x) over w as sd from $rows {window}", rows=rows
    )
    return build_query("select *, if(sd > 0, (x - mean) / sd, 0) as z from $rows", rows=rows)


def add_quick_z(rows: Relation, lists: str = "user, model") -> Relation:
    """Add `n` and `z` in one pass, and mark as `narrow` the lists where that could lose digits."""
    rows = build_query(
        f"""select *, count(*) over w as n, avg(score) over w as centre,
        stddev(score) over w as spread
        from $rows window w as (partition by {lists})""",
        rows=rows,
    )
    return build_query(
        """select *, if(spread > 0, (score - centre) / spread, 0) as z,
        coalesce(spread < 1e-3 * abs(centre) + 1e-100, false) as narrow from $rows""",
        rows=rows,
    )
