"""A history's events, aggregated by pair, item and user.

An event's *age* is the fraction of the log that is later, so that nothing depends on the unit of
time. A user's *visit* is all of that user's events at one time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from recblend import sql
from recblend.backends.protocols import Executor
from recblend.config.tables import Input, TableOptions
from recblend.plan import PartitionByUser, Relation, build_query, union_all
from recblend.ranking.lists import build_item_order
from recblend.retrieval import covisitation
from recblend.retrieval.fixed_point import SCALE, to_fixed_point
from recblend.tables.table import Table
from recblend.tables.times import select_events

#: The ages at which an event's weight halves: for its pair, and for its item's three trends.
PAIR_HALF_LIFE = 0.3
ITEM_HALF_LIVES = {"short": 0.01, "medium": 0.04, "long": 0.15}
#: Times are rounded to this many ticks, which bounds the one window that has no partition.
_TICK_COUNT = 2**20
_PRIME = 2**31 - 1


@dataclass(frozen=True, eq=False)
class EventLog:
    """The union of a history's tables. Each property is computed when it is first read."""

    executor: Executor
    tables: Sequence[Table]
    #: The options of each of the `tables`, and of the run.
    table_options: Sequence[Input]
    options: TableOptions

    @property
    def row_count(self) -> int:
        """The number of events."""
        return sum(table.row_count for table in self.tables)

    @property
    def item_order(self) -> str:
        """SQL for the order of items that tie."""
        return build_item_order(self.tables[0])

    @cached_property
    def _rows(self) -> Relation:
        """`user, item, time`."""
        time_columns = (
            (self.options.columns | table.columns).get("time") for table in self.table_options
        )
        parts = (
            select_events(self.executor, table, time_column, self.options.max_bad_rows)
            for table, time_column in zip(self.tables, time_columns, strict=True)
        )
        return self.executor.materialize(union_all(parts))

    @cached_property
    def _tick(self) -> str | None:
        """SQL for the tick of a `time`, or None unless there are different times."""
        span = self.executor.collect_row(
            build_query("select min(time) as low, max(time) as high from $rows", rows=self._rows)
        )
        if span["low"] == span["high"]:
            return None
        low, width = sql.format_double(span["low"]), sql.format_double(span["high"] - span["low"])
        return f"floor((time - {low}) / {width} * {_TICK_COUNT})"

    @property
    def has_times(self) -> bool:
        """Whether the events have at least two different times."""
        return self._tick is not None

    @cached_property
    def _ages(self) -> Relation:
        """`tick, age`. Half of the events at a tick count as later."""
        ticks = build_query(
            f"""select {self._tick} as tick, count(*) as n from $rows
            where time is not null group by 1""",
            rows=self._rows,
        )
        later = "sum(n) over (order by tick desc rows between unbounded preceding and current row)"
        return self.executor.materialize(
            build_query(
                f"""select tick, (cast({later} as double) - n / 2e0) / sum(n) over () as age
                from $ticks""",
                ticks=ticks,
            )
        )

    def _add_age(self, rows: Relation) -> Relation:
        """Add the `age` to rows of `user, item, time`."""
        if not self.has_times:
            return build_query(
                "select user, item, 0e0 as time, cast(null as double) as age from $rows", rows=rows
            )
        return build_query(
            f"select a.*, age from $rows a left join $ages b on {self._tick} = b.tick",
            rows=rows,
            ages=self._ages,
        )

    def _sum_decayed(self, half_life: float) -> str:
        """Return SQL for the sum of the events' weights. An event without a time is the oldest."""
        exponent = f"coalesce(age, 1e0) / {sql.format_double(half_life)}" if self.has_times else "0"
        return f"cast(sum(greatest({to_fixed_point(f'pow(0.5e0, {exponent})')}, 1)) as bigint)"

    @cached_property
    def items(self) -> Relation:
        """One row for each item.

        item_event_count, item_timed_count      its events, and those of them with a time
        count_5, count_20                       its events with an age under 5% and 20%
        last_age, first_age                     the ages of its latest and earliest event
        share_short, share_medium, share_long   its fraction of all weights, at each half-life
        share_all                               its fraction of all events
        item_hash                               a pseudorandom integer
        """
        sums = (f"{self._sum_decayed(age)} as sum_{name}" for name, age in ITEM_HALF_LIVES.items())
        items = self.executor.materialize(
            build_query(
                f"""select item, count(*) as item_event_count, count(age) as item_timed_count,
                    count(if(age < 0.05e0, 1, null)) as count_5,
                    count(if(age < 0.2e0, 1, null)) as count_20,
                    min(age) as last_age, max(age) as first_age, {", ".join(sums)}
                from $events group by item""",
                events=self._add_age(self._rows),
            )
        )
        sums = (f"cast(sum(sum_{name}) as double) as total_{name}" for name in ITEM_HALF_LIVES)
        totals = self.executor.collect_row(
            build_query(f"select {', '.join(sums)} from $items", items=items)
        )
        shares = (
            f"sum_{name} / {sql.format_double(totals[f'total_{name}'])} as share_{name}"
            for name in ITEM_HALF_LIVES
        )
        return self.executor.materialize(
            build_query(
                f"""select *, {", ".join(shares)},
                    item_event_count / {sql.format_double(self.row_count)} as share_all,
                    pmod(xxhash64(cast(item as string)) % {_PRIME}, {_PRIME}) as item_hash
                from $items""",
                items=items,
            )
        )

    @cached_property
    def pairs(self) -> PartitionByUser:
        """One row for each user and item.

        pair_count, pair_decayed        its events, and the sum of their weights
        pair_visits                     the user's visits that hold the item
        pair_last_age, pair_first_age   the ages of its latest and earliest event
        later_visits, first_visit       the user's visits after its latest and earliest event
        later_items                     the user's items whose latest event is later
        recency_rank                    from 1 for the user's latest item, without ties
        """
        events = build_query(
            """select *, dense_rank() over (partition by user order by time desc nulls last) - 1
                as visit from $events""",
            events=self._add_age(PartitionByUser(self._rows, self.row_count)),
        )
        pairs = build_query(
            f"""select user, item, count(*) as pair_count, count(distinct visit) as pair_visits,
                {self._sum_decayed(PAIR_HALF_LIFE)} / {sql.format_double(SCALE)}
                    as pair_decayed,
                min(age) as pair_last_age, max(age) as pair_first_age,
                min(visit) as later_visits, max(visit) as first_visit
            from $events group by user, item""",
            events=events,
        )
        # The items of one visit are shuffled, in another order for each user.
        user_hash = f"1 + sum(item_hash) over (partition by user) % {_PRIME - 1}"
        pairs = build_query(
            f"""select a.*, cast(item_hash * ({user_hash}) % {_PRIME} as int) as tie_breaker
            from $pairs a join $items b on a.item = b.item""",
            pairs=pairs,
            items=self.items,
        )
        by_recency = "partition by user order by later_visits"
        without_ties = f"{by_recency}, pair_count desc, tie_breaker, {self.item_order}"
        pairs = build_query(
            f"""select *, rank() over ({by_recency}) - 1 as later_items,
                row_number() over ({without_ties}) as recency_rank
            from $pairs""",
            pairs=pairs,
        )
        return PartitionByUser(self.executor.materialize_by_user(pairs), self.row_count)

    @cached_property
    def similarities(self) -> Relation:
        """`origin, item, similarity`, for every two items that are linked."""
        links = self.executor.materialize(covisitation.select_links(self.pairs))
        return covisitation.select_similarities(links)

    @cached_property
    def neighbors(self) -> Relation:
        """The highest `similarities` of each origin."""
        return self.executor.materialize(
            covisitation.select_neighbors(self.similarities, self.item_order)
        )

    def select_users(self) -> Relation:
        """Return `user, user_last_age, user_visits, user_repeat_rate`, as a per-user plan."""
        return build_query(
            """select user, min(pair_last_age) as user_last_age,
                max(first_visit) + 1 as user_visits,
                1 - count(*) / cast(sum(pair_count) as double) as user_repeat_rate
            from $pairs group by user""",
            pairs=self.pairs,
        )
