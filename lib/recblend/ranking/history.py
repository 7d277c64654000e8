"""The counts of a history: users for each item, and items for each user."""

from collections.abc import Sequence
from dataclasses import dataclass

from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.tables.table import Table, partition_tables
from recblend.tables.validation import ValidatedTables

MISSING_HISTORY_MESSAGE = "This blend uses the counts of a log. Give --seen or --history."
#: A history with less than this fraction of the pairs that a blend was tuned on is another log.
MIN_PAIR_FRACTION = 0.5


@dataclass(frozen=True)
class History:
    """A log's distinct pairs, and their counts."""

    #: `item, item_user_count`
    items: Relation
    #: `user, user_item_count`
    users: PartitionByUser
    pair_count: int
    #: `user, item`
    pairs: Relation

    @classmethod
    def from_tables(cls, executor: Executor, tables: Sequence[Table]) -> "History":
        """Count the distinct pairs in the union of `tables`."""
        pairs = executor.materialize_by_user(
            build_query("select distinct * from $rows", rows=partition_tables(tables))
        )
        items, users = (
            executor.materialize(
                build_query(f"select {key}, count(*) as {name} from $pairs group by 1", pairs=pairs)
            )
            for key, name in (("item", "item_user_count"), ("user", "user_item_count"))
        )
        totals = executor.collect_row(
            build_query(
                "select count(*) as users, sum(user_item_count) as pairs from $users", users=users
            )
        )
        return cls(items, PartitionByUser(users, totals["users"]), int(totals["pairs"] or 0), pairs)

    def validate_size(self, tuned_pair_count: int, user_fraction: float = 1) -> None:
        """Raise if the log is much smaller than the one that a blend was tuned with."""
        if self.pair_count < MIN_PAIR_FRACTION * tuned_pair_count * user_fraction:
            raise InputError(
                f"This blend was tuned on a log of {tuned_pair_count:,} pairs, and would take its "
                f"popularity from one of {self.pair_count:,}. "
                "Give the whole log as --seen or --history."
            )

    def join_counts(self, rows: Relation) -> Relation:
        """Add the logarithms `popularity` of each row's item and `activity` of its user."""
        return build_query(
            """select a.*, ln(1 + coalesce(item_user_count, 0)) as popularity,
                ln(1 + coalesce(user_item_count, 0)) as activity
            from $rows a left join $users u on a.user = u.user
            left join $items i on a.item = i.item""",
            rows=rows,
            users=self.users,
            items=self.items,
        )


def get_history_tables(tables: ValidatedTables) -> list[Table]:
    """Return the tables of `--history`, or else those of `--seen`."""
    return tables["history"] or tables["seen"]


def load_history(executor: Executor, tables: ValidatedTables) -> History | None:
    """Count the pairs of the history, if there is one."""
    logs = get_history_tables(tables)
    return History.from_tables(executor, logs) if logs else None
