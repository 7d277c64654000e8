"""What a blended list may hold, who gets one, and what fills it when it falls short."""

from collections.abc import Sequence
from dataclasses import dataclass

from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query, union_all
from recblend.ranking import lists
from recblend.tables.table import Table, partition_tables, union_tables


@dataclass(frozen=True)
class Rules:
    """The tables beside the models'. `max_per_segment` is the one cap that SQL can apply."""

    seen: Sequence[Table] = ()
    exclude: Sequence[Table] = ()
    catalog: Table | None = None
    max_per_segment: int | None = None
    users: Table | None = None
    fallback: Table | None = None
    #: `item, segment` with one row for an item, if that is not the catalog's `segment` column.
    segments: Relation | None = None

    @property
    def _blocked_pairs(self) -> list[Table]:
        return [*self.seen, *(table for table in self.exclude if table.has_column("user"))]

    @property
    def has_segment_fallback(self) -> bool:
        """Whether each user's fallback is that of their segment in `users`."""
        fallback = self.fallback
        return (
            fallback is not None
            and fallback.has_column("segment")
            and not fallback.has_column("user")
        )

    @property
    def _allowed_pairs(self) -> PartitionByUser | None:
        return (
            partition_tables([self.catalog])
            if self.catalog and self.catalog.has_column("user")
            else None
        )

    @property
    def _audience(self) -> str:
        """SQL for the key that joins `users` to the fallback. Null segments match each other."""
        return "coalesce(segment, '')" if self.has_segment_fallback else "''"

    def filter_eligible(self, rows: Relation) -> Relation:
        """Return the rows whose item may go to their user."""
        rows = self._filter_items(rows)
        if self._allowed_pairs:
            rows = build_query(
                "select a.* from $rows a semi join $pairs b on a.user = b.user and a.item = b.item",
                rows=rows,
                pairs=self._allowed_pairs,
            )
        return lists.remove_pairs(rows, self._blocked_pairs)

    def _filter_items(self, rows: Relation) -> Relation:
        if excluded := [table for table in self.exclude if not table.has_column("user")]:
            rows = _join_on_item(rows, "anti", union_tables(excluded, "item"))
        return _join_on_item(rows, "semi", self.catalog.rows) if self.catalog else rows

    def select_target_users(self, models: Sequence[Table]) -> PartitionByUser:
        """Return the users who get a list, each any number of times."""
        tables = [self.users] if self.users else models
        parts = (build_query("select user from $rows", rows=table.all_rows) for table in tables)
        return PartitionByUser(union_all(parts), sum(table.row_count for table in tables))

    def add_segment(self, rows: Relation) -> Relation:
        """Add each item's `segment` in the catalog."""
        assert self.catalog is not None
        return build_query(
            "select a.*, b.segment from $rows a left join $segments b on a.item = b.item",
            rows=rows,
            segments=self.segments or self.catalog.select("distinct item, segment"),
        )

    def apply_cap(self, items: Relation, order: str) -> Relation:
        """Return each user's best items of each segment, with their `uncapped_rank` among all."""
        items = build_query(
            f"""select *, row_number() over (partition by user order by {order}) as uncapped_rank,
            row_number() over (partition by user, segment order by {order}) as nth from $items""",
            items=self.add_segment(items),
        )
        return build_query(
            f"select * from $items where segment is null or nth <= {self.max_per_segment}",
            items=items,
        )

    def select_eligible_fallback(self) -> Relation:
        """Return the fallback for everyone or by segment, as distinct `audience, item, key`."""
        assert self.fallback is not None
        items = build_query(
            "select audience, item, min(key) as key from $rows group by audience, item",
            rows=self.fallback.select(f"{self._audience} as audience, item, key"),
        )
        return self._filter_items(items)

    def select_fallback_items(self, k: int) -> Relation:
        """Return the rows of `select_eligible_fallback` with their `min_blocked`.

        A list of k can need an item only if its user has at least `min_blocked` items blocked.
        """
        assert self.fallback is not None
        items = self.select_eligible_fallback()
        order = f"order by key, {lists.build_item_order(self.fallback)}"
        over_cap = "0"
        if self.max_per_segment:
            nth = f"row_number() over (partition by audience, segment {order})"
            items, over_cap = (
                self.add_segment(items),
                f"if(segment is null, 0, {nth} - {self.max_per_segment})",
            )
        items = build_query(
            f"select audience, item, key, {over_cap} as over_cap from $items", items=items
        )
        earlier = f"{order} rows between unbounded preceding and 1 preceding"
        before = f"count(if(over_cap > 0, null, 1)) over (partition by audience {earlier})"
        return build_query(
            f"""select audience, item, key, greatest(over_cap, {before} + 1 - {k}, 0) as min_blocked
            from $items""",
            items=items,
        )

    def select_fallback_rows(self, fallback_items: Relation, models: Sequence[Table]) -> Relation:
        """`user, item, key`: for each user to serve, the fallback items that could be needed."""
        users = self.select_target_users(models)
        if self.users and self.has_segment_fallback:
            users = partition_tables([self.users], "user, segment")
        rows = build_query(
            f"select distinct user, {self._audience} as audience, 0 as blocked from $users",
            users=users,
        )
        if self._allowed_pairs:  # which bound the rows, so that no `min_blocked` is needed
            rows = build_query(
                """select a.user, b.item, key from $users a join $pairs b on a.user = b.user
                join $fallback_items c on b.item = c.item and a.audience = c.audience""",
                users=rows,
                pairs=build_query(
                    "select distinct user, item from $rows", rows=self._allowed_pairs
                ),
                fallback_items=fallback_items,
            )
            return lists.remove_pairs(rows, self._blocked_pairs)
        if self._blocked_pairs:
            rows = build_query(
                """select a.user, audience, count(b.item) as blocked from $users a
                left join $pairs b on a.user = b.user group by a.user, audience""",
                users=rows,
                pairs=_join_on_item(partition_tables(self._blocked_pairs), "semi", fallback_items),
            )
        rows = build_query(
            "select user, audience, explode(sequence(0, blocked)) as min_blocked from $rows",
            rows=rows,
        )
        rows = build_query(
            """select user, item, key
            from $rows a join $fallback_items b
            on a.min_blocked = b.min_blocked and a.audience = b.audience""",
            rows=rows,
            fallback_items=fallback_items,
        )
        return lists.remove_pairs(rows, self._blocked_pairs)

    def count_removed_rows(self, models: Sequence[Table]) -> dict[str, Relation]:
        """For each rule that is set, the count `n` of the models' rows that break it."""
        rows, remaining = union_tables(models), {}
        if self.exclude:
            remaining["exclude"] = Rules(exclude=self.exclude).filter_eligible(rows)
        if self.catalog:
            remaining["catalog"] = Rules(catalog=self.catalog).filter_eligible(rows)
        count = "select (select count(*) from $rows) - count(*) as n from $left"
        return {name: build_query(count, rows=rows, left=left) for name, left in remaining.items()}


def validate_single_segment(executor: Executor, catalog: Table | None) -> None:
    """An item may have only one value in the catalog's column."""
    if catalog is None or not catalog.has_column("segment"):
        return
    ambiguous_items = build_query(
        "select item from $rows group by item having count(*) > 1 order by item limit 1",
        rows=catalog.select("distinct item, segment"),
    )
    for row in executor.collect_rows(ambiguous_items):
        raise InputError(
            f"{catalog.name} gives item {row['item']} several values of "
            f"'{catalog.names['segment']}'. Keep one row for each item."
        )


def filter_users(rows: Relation, users: PartitionByUser) -> Relation:
    """Return the rows of these users."""
    return build_query(
        "select a.* from $rows a semi join $users b on a.user = b.user", rows=rows, users=users
    )


def _join_on_item(rows: Relation, join: str, items: Relation) -> Relation:
    return build_query(
        f"select a.* from $rows a {join} join $items b on a.item = b.item", rows=rows, items=items
    )
