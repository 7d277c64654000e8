"""The optional time column of a history."""

import pyarrow as pa

from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import Relation, build_query
from recblend.tables import columns, values
from recblend.tables.features import MISSING_VALUES
from recblend.tables.source import HEAD_ROWS, Column, Source
from recblend.tables.table import Table


def select_events(
    executor: Executor, log: Table, time_column: str | None, max_bad_rows: float
) -> Relation:
    """Return a log's `user, item, time`. The time is null if it is empty or has no column.

    Unreadable times are null too, and an error if they exceed the fraction `max_bad_rows`.
    """
    column_by_name = {name: key for key, name in log.names.items() if key.startswith("other")}
    header = list(column_by_name)
    names = columns.match_columns("time", header, time_column)
    names = names or columns.match_columns("time", header)
    data_types = {name: log.types[column_by_name[name]] for name in names}
    names = [name for name in names if data_types[name] != pa.null()]
    if not names:
        return log.select("user, item, cast(null as double) as time")
    # A date takes precedence over a time of day.
    name = min(names, key=lambda name: pa.types.is_time(data_types[name]))
    column, source = Column(column_by_name[name], data_types[name]), Source(log.name, log.rows, {})
    examples = source.read_head(executor, [column.raw])[0] if types.is_text(column.type) else []
    time = values.parse_time(source, "time", column, examples)
    while True:
        rows = log.select(f"user, item, {column.raw}, {time.sql} as time")
        # One value for each prefix, so that every combination of day and month is among them.
        invalid_groups = executor.collect_rows(
            build_query(
                f"""select min(text) as example, min(cause) as cause, count(*) as row_count
                from (select cast({column.raw} as string) as text, {time.cause} as cause
                    from $rows where {time.is_invalid})
                where lower(text) not in ({MISSING_VALUES})
                group by substr(text, 1, 5) order by example limit {HEAD_ROWS}""",
                rows=rows,
            )
        )
        examples += [group["example"] for group in invalid_groups]
        previous, time = time, values.parse_time(source, "time", column, examples)
        if time == previous:
            break
    invalid_count = sum(group["row_count"] for group in invalid_groups)
    if invalid_count > max_bad_rows * log.row_count or len(invalid_groups) == HEAD_ROWS:
        raise InputError(
            f"{log.name}: {invalid_groups[0]['cause']}. The column '{name}' is the source of the "
            "time features. Correct it or remove it, or skip such times with --max-bad-rows SHARE."
        )
    return build_query(
        f"select user, item, if({time.is_invalid}, null, cast(time as double)) as time from $rows",
        rows=rows,
    )
