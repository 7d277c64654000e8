"""A few users' lists, which the report shows side by side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from recblend.backends.protocols import Executor
from recblend.plan import Relation, build_query, union_all
from recblend.ranking import lists, truth
from recblend.ranking.history import get_history_tables
from recblend.tables.table import Table, union_tables
from recblend.tables.validation import ValidatedTables

USER_COUNT, MAX_ITEMS = 4, 10


class SampleItem(TypedDict):
    """An item of a list. It is a hit if the truth has it for that user."""

    item: str
    title: str | None
    is_hit: bool


class SampleList(TypedDict):
    """The first items of one user in one table, of `length` in all."""

    name: str
    is_blend: bool
    length: int
    items: list[SampleItem]


def collect_sample_lists(
    executor: Executor, tables: ValidatedTables, blend: Table
) -> dict[str, list[SampleList]]:
    """Return, by user: the history, each model's unseen items, the blend, and the truth."""
    truth_table, logs = tables.get_single("truth"), get_history_tables(tables)
    users = executor.materialize(_select_users(blend, truth_table))

    def filter_users(table: Table) -> Table:
        sample = "select a.* from $rows a semi join $users b on a.user = b.user"
        rows = build_query(sample, rows=table.all_rows, users=users)
        return replace(table, all_rows=rows, row_count=USER_COUNT * table.max_list_length)

    def remove_seen(table: Table) -> Relation:
        rows = filter_users(table).select("user, item, key")
        return lists.remove_pairs(rows, [filter_users(seen) for seen in tables["seen"]])

    columns = [(table.name, remove_seen(table)) for table in (*tables["inputs"], blend)]
    blend_index = len(columns) - 1 + bool(logs)
    if logs:
        history = union_tables([filter_users(log) for log in logs], "user, item, 0e0 as key")
        columns.insert(0, ("history", history))
    if truth_table:
        relevant = f"{truth.select_gain(truth_table)} > 0"
        columns.append(
            ("truth", filter_users(truth_table).select("user, item, 0e0 as key", relevant))
        )
    rows = union_all(
        build_query(f"select user, {index} as model, item, key, 0e0 as score from $rows", rows=rows)
        for index, (_, rows) in enumerate(columns)
    )
    rows = lists.add_length(lists.add_ranks(lists.drop_repeats(rows), blend))
    rows = _annotate_rows(rows, tables, len(columns) - 1 if truth_table else -1)

    samples: dict[str, list[SampleList]] = defaultdict(
        lambda: [
            SampleList(name=name, is_blend=index == blend_index, length=0, items=[])
            for index, (name, _) in enumerate(columns)
        ]
    )
    for row in executor.collect_rows(rows):
        sample = samples[str(row["user"])][row["model"]]
        sample["length"] = row["n"]
        is_hit = row["is_relevant"] and bool(logs) <= row["model"] <= blend_index
        sample["items"].append(SampleItem(item=str(row["item"]), title=row["title"], is_hit=is_hit))
    return dict(samples)


def _select_users(blend: Table, truth_table: Table | None) -> Relation:
    """Return the same users in every run that has them, and those of the truth first."""
    parts: Sequence[Relation] = [blend.select("user, 1 as source", "key = 1")]
    if truth_table:
        parts = [*parts, truth_table.select("user, 2 as source")]
    return build_query(
        f"""select user
        from (select user, min(source) as low, max(source) as high from $rows group by user)
        where low = 1 order by high desc, xxhash64(cast(user as string)) limit {USER_COUNT}""",
        rows=union_all(parts),
    )


def _annotate_rows(rows: Relation, tables: ValidatedTables, truth_index: int) -> Relation:
    """Add `is_relevant` and `title` to the first rows of each list, and order them."""
    rows = build_query(
        f"""select * from (select *, max(if(model = {truth_index}, 1, 0))
            over (partition by user, item) = 1 as is_relevant from $rows)
        where rank <= {MAX_ITEMS}""",
        rows=rows,
    )
    catalog, order = tables.get_single("catalog"), "order by user, model, rank"
    if not (catalog and catalog.has_column("title")):
        return build_query(f"select *, cast(null as string) as title from $rows {order}", rows=rows)
    return build_query(
        f"select a.*, title from $rows a left join $titles b on a.item = b.item {order}",
        rows=rows,
        titles=build_query(
            "select item, min(title) as title from $rows group by item", rows=catalog.rows
        ),
    )
