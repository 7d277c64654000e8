"""Cutting a log into consecutive windows of a history and a truth."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from recblend.backends.protocols import Executor
from recblend.config.periods import format_period_size
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.splitting import by_time, by_user
from recblend.tables import specs
from recblend.tables.table import Table
from recblend.tables.timeline import Timeline


class BacktestWindow(NamedTuple):
    """The events before a cutoff, and the pairs of the period after it."""

    #: The log's earlier rows, with all its columns.
    history: Table
    #: The distinct `user, item` pairs of the period, for users who have a history.
    truth: Table


def cut_backtest_windows(
    executor: Executor,
    log: Table,
    size: int | timedelta,
    max_count: int,
    *,
    keeps_repeats: bool = True,
    seed: int = 0,
) -> list[BacktestWindow]:
    """Return the last `max_count` windows of `log`, oldest first, without those of an empty truth.

    `size` is the duration of each truth, or a count of each user's last events. `seed` orders
    events with equal times, and so all events of a log without times. Without `keeps_repeats`,
    a truth omits the pairs of its history.
    """
    if isinstance(size, timedelta):
        window_rows = _cut_by_time(executor, log, size, max_count)
    else:
        window_rows = _cut_by_user(executor, log, size, max_count, seed)
    windows = [_build_window(executor, log, rows, keeps_repeats) for rows in window_rows]
    windows = [window for window in reversed(windows) if window.truth.row_count]
    if not windows:
        raise InputError(
            f"A backtest of {format_period_size(size)} holds out nothing: no user of {log.name} "
            f"has {'an event' if keeps_repeats else 'a new item'} in that period and an event "
            "before it."
        )
    return windows


def _cut_by_time(executor: Executor, log: Table, size: timedelta, count: int) -> list[Relation]:
    """Return each window's rows with their `part`, newest first. A null time counts as oldest."""
    if not log.has_column("time"):
        raise InputError(
            f"{log.name} has no time column, which a backtest of {format_period_size(size)} "
            "needs. Name it with --columns time=NAME, or give a count of items for each user."
        )
    timeline = Timeline.from_rows(executor, log, log.rows)
    end, windows = by_time.Cutoff(timeline.max_time, is_exclusive=True), []
    for _ in range(count):
        start = end._replace(time=timeline.subtract_duration(end.time, size))
        part = f"if({start.format_condition('time')}, 'test', 'train')"
        is_in_window = f"time is null or not {end.format_condition('time')}"
        windows.append(log.select(f"*, {part} as part", is_in_window))
        end = start
    return windows


def _cut_by_user(
    executor: Executor, log: Table, size: int, count: int, seed: int
) -> list[Relation]:
    """Return each window's rows with their `part`, newest first."""
    rows = PartitionByUser(log.select(", ".join(log.columns)), log.row_count)
    keyed = by_user.add_sort_keys(rows, seed, "time" if log.has_column("time") else "0")
    ranked = executor.materialize_by_user(by_user.rank_items(keyed))
    return [by_user.assign_parts(ranked, 0, size, later_windows) for later_windows in range(count)]


def _build_window(
    executor: Executor, log: Table, rows: Relation, keeps_repeats: bool
) -> BacktestWindow:
    history = build_query(
        f"select {', '.join(log.columns)} from $rows where part = 'train'", rows=rows
    )
    pairs = build_query(
        """select user, item, max(part = 'train') as in_history, max(part = 'test') as in_truth
        from $rows group by user, item""",
        rows=PartitionByUser(
            build_query("select user, item, part from $rows", rows=rows), log.row_count
        ),
    )
    truth = build_query(
        f"""select user, item from (
            select *, max(in_history) over (partition by user) as has_history from $pairs)
        where has_history and in_truth {"" if keeps_repeats else "and not in_history"}""",
        pairs=pairs,
    )
    truth_table = Table(
        f"the truth from {log.name}",
        specs.TRUTH,
        executor.materialize_by_user(truth),
        ["user", "item"],
        {role: log.names[role] for role in ("user", "item")},
        {role: log.types[role] for role in ("user", "item")},
    )
    return BacktestWindow(
        _recount_rows(executor, replace(log, all_rows=history)),
        _recount_rows(executor, truth_table),
    )


def _recount_rows(executor: Executor, table: Table) -> Table:
    counts = build_query(
        """select coalesce(sum(length), 0) as row_count, count(*) as user_count,
            coalesce(max(length), 0) as max_list_length
        from (select count(*) as length from $rows group by user)""",
        rows=table.rows,
    )
    row_count, user_count, max_list_length = map(int, executor.collect_row(counts).values())
    return replace(
        table, row_count=row_count, user_count=user_count, max_list_length=max_list_length
    )
