"""`split`: hold out parts of a log."""

from collections.abc import Mapping
from decimal import Decimal
from typing import cast

import pyarrow as pa

from recblend.backends.protocols import Executor, ResultRows
from recblend.config.periods import format_period_size
from recblend.config.splitting import PARTS, SplitOptions, format_window_name
from recblend.context import RunContext, RunResult
from recblend.errors import InputError
from recblend.plan import PartitionByUser, Relation, build_query
from recblend.splitting import by_time, by_user, kcore
from recblend.splitting.summary import PartsSummary, SplitSummary
from recblend.tables import specs
from recblend.tables.table import Table
from recblend.tables.timeline import Time, Timeline, format_date
from recblend.tables.values import DATE_TYPE

#: One window's rows, each with its `part`, and their summary.
_Window = tuple[Relation, PartsSummary]


def get_table_specs(options: SplitOptions) -> dict[str, specs.TableSpec]:
    """Return the spec of each option's table."""
    return {"inputs": specs.WHOLE_LOG if options.by == "random" else specs.TIMED_LOG}


def run_split(context: RunContext, options: SplitOptions) -> RunResult[SplitSummary]:
    """Return the tables `train`, `valid` and `test`, or `window-1/train` and so on."""
    inputs = context.validate_tables()
    log, dropped_counts = inputs["inputs"][0], None
    rows: Relation = PartitionByUser(log.select(", ".join(log.columns)), log.row_count)
    if options.min_count > 1:
        context.report_step("Dropping rare users and items")
        rows, dropped_counts = kcore.filter_k_core(context.executor, log, options.min_count)
    context.report_step("Splitting")
    rows = by_user.add_sort_keys(rows, options.seed, _format_sort_time(options))
    if options.by == "time":
        windows = _split_by_time(context.executor, log, rows, options)
    else:
        windows = _split_by_user(context, log, rows, options)

    _, latest = windows[-1]
    summary = cast(SplitSummary, {"by": options.by, **latest, **context.summarize_run(inputs)})
    if dropped_counts:
        summary["below_min_count"] = dropped_counts
    schema, columns = pa.schema(map(log.get_field, log.layout)), ", ".join(log.layout)
    tables = {}
    for number, (window_rows, window_summary) in enumerate(windows, 1):
        prefix = ""
        if options.windows:
            summary.setdefault("windows", {})[format_window_name(number)] = window_summary
            prefix = f"{format_window_name(number)}/"
        for part, row_count in window_summary["rows"].items():
            query = build_query(f"select {columns} from $t where part = '{part}'", t=window_rows)
            tables[prefix + part] = ResultRows(query, schema, row_count)
    return RunResult(summary, tables)


def _format_sort_time(options: SplitOptions) -> str:
    """Return SQL for the time that decides a row's part."""
    if options.by == "random":
        return "0"
    return "time" if options.repeats == "keep" else "min(time) over (partition by user, item)"


def _split_by_user(
    context: RunContext, log: Table, rows: Relation, options: SplitOptions
) -> list[_Window]:
    assert isinstance(options.valid, float)
    assert isinstance(options.test, float)
    executor, columns = context.executor, ", ".join(log.layout)
    ranked = executor.materialize_by_user(
        build_query(
            f"select {columns}, sort_time, item_rank, max_rank from $rows",
            rows=by_user.rank_items(rows),
        )
    )
    windows: list[_Window] = []
    for later_windows in reversed(range(options.windows or 1)):
        rows = by_user.assign_parts(ranked, options.valid, options.test, later_windows)
        summary = PartsSummary(rows=_select_row_counts(_count_parts(executor, rows, "sort_time")))
        cause = "No user has enough items, and each keeps one in train"
        _validate_row_counts(options, summary["rows"], len(windows) + 1, cause)
        if options.by == "last" and context.needs_summary:
            summary["tied_users"] = by_user.count_tied_users(executor, rows)
        windows.append((rows, summary))
    return windows


def _split_by_time(
    executor: Executor, log: Table, rows: Relation, options: SplitOptions
) -> list[_Window]:
    rows = executor.materialize_by_user(rows)
    timeline = Timeline.from_rows(executor, log, rows)
    windows: list[_Window] = []
    for cutoffs in by_time.CutoffFinder(executor, rows, timeline, options).find_windows():
        window_rows = by_time.assign_parts(rows, cutoffs)
        parts = _count_parts(executor, window_rows, "time")
        summary = PartsSummary(rows=_select_row_counts(parts))
        summary["repeats_dropped"] = parts.get(None, (0, 0))[0]
        cause = timeline.describe()
        if summary["repeats_dropped"]:
            cause += ", and repeats of earlier pairs are dropped without --repeats keep"
        _validate_row_counts(options, summary["rows"], len(windows) + 1, cause)
        test_start = _to_json_number(parts["test"][1]) if "test" in parts else None
        valid_start = _to_json_number(parts["valid"][1]) if "valid" in parts else test_start
        summary["starts"] = {"valid": valid_start, "test": test_start}
        if log.types["time"] == DATE_TYPE:
            summary["start_dates"] = {
                part: None if start is None else format_date(start)
                for part, start in summary["starts"].items()
            }
        windows.append((window_rows, summary))
    return windows


def _count_parts(
    executor: Executor, rows: Relation, time_column: str
) -> dict[str | None, tuple[int, Time]]:
    """Return the row count and the earliest time of each part that has rows."""
    query = f"""select part, count(*) as row_count, min({time_column}) as start_time
        from $rows group by part"""
    parts = executor.collect_rows(build_query(query, rows=rows))
    return {row["part"]: (row["row_count"], row["start_time"]) for row in parts}


def _select_row_counts(parts: Mapping[str | None, tuple[int, Time]]) -> dict[str, int]:
    return {part: parts[part][0] if part in parts else 0 for part in PARTS}


def _validate_row_counts(
    options: SplitOptions, row_counts: Mapping[str, int], window_number: int, cause: str
) -> None:
    """Reject a split in which train, or a part with a size above 0, is empty."""
    sizes = {"valid": options.valid, "test": options.test}
    for part in ("test", "train", "valid"):
        if sizes.get(part, True) and not row_counts[part]:
            flags = " ".join(f"--{name} {format_period_size(size)}" for name, size in sizes.items())
            window = f" of {format_window_name(window_number)}" if options.windows else ""
            remedy = "use fewer --windows" if options.windows else "set one to 0"
            raise InputError(
                f"{flags} leaves {part}{window} empty. {cause}. Change the sizes, or {remedy}."
            )


def _to_json_number(time: Time) -> float:
    if isinstance(time, Decimal):
        return int(time) if time == int(time) else float(time)
    return time
