"""The checks on the tables of `--pin` and `--boost`."""

from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import build_query
from recblend.tables.table import Table


def validate_pins(executor: Executor, pins: Table) -> None:
    """Require ranks from 1, one item for each rank, and one rank for each item."""
    _validate_values(executor, pins, "rank", "rank >= 1 and rank % 1 = 0", "a whole number from 1")
    _validate_unique(executor, pins, "rank", "item")
    _validate_unique(executor, pins, "item", "rank")


def validate_boosts(executor: Executor, boosts: Table) -> None:
    """Require one positive boost for each item."""
    expected = "above 0, with 1 for no change. To remove an item, use --exclude"
    _validate_values(executor, boosts, "boost", "boost > 0", expected)
    _validate_unique(executor, boosts, "item", "boost")


def _validate_values(
    executor: Executor, table: Table, column: str, condition: str, expected: str
) -> None:
    invalid = build_query(
        f"select item, {column} from $rows where not ({condition}) order by 1, 2 limit 1",
        rows=table.select("*", "not is_invalid"),
    )
    for row in executor.collect_rows(invalid):
        raise InputError(
            f"{table.name}: the {column} of item {row['item']} is {row[column]:g}. "
            f"It must be {expected}."
        )


def _validate_unique(executor: Executor, table: Table, key: str, column: str) -> None:
    keys = f"user, {key}" if table.has_column("user") else key
    conflicts = build_query(
        f"""select {keys}, min({column}) as low, max({column}) as high from $rows
        group by {keys} having min({column}) <> max({column}) order by {keys} limit 1""",
        rows=table.select("*", "not is_invalid"),
    )
    for row in executor.collect_rows(conflicts):
        row = {name: f"{v:g}" if isinstance(v, float) else v for name, v in row.items()}
        user = f" for user {row['user']}" if "user" in row else ""
        raise InputError(
            f"{table.name} gives {key} {row[key]} two {column}s{user}: {row['low']} and "
            f"{row['high']}. Keep one."
        )
