"""`retrieve`: one source's top-N table, from a log."""

from dataclasses import replace
from typing import Any, NotRequired, cast

import pyarrow as pa

from recblend.backends.protocols import ResultRows
from recblend.config.retrieval import RetrieveOptions
from recblend.context import RunContext, RunResult, RunSummary
from recblend.errors import InputError
from recblend.plan import Relation, build_query
from recblend.ranking.rules import Rules
from recblend.retrieval import sources
from recblend.retrieval.events import EventLog
from recblend.tables import specs
from recblend.tables.table import build_output_schema


class RetrieveSummary(RunSummary):
    """What `retrieve --json` prints."""

    source: str
    k: int
    #: Whether the log has times. If not, the source used counts.
    has_times: bool
    rows: int
    #: These three are absent for a list without users.
    users: NotRequired[int]
    short_lists: NotRequired[int]
    users_without_list: NotRequired[int]


def get_table_specs(options: RetrieveOptions) -> dict[str, specs.TableSpec]:
    """Return the spec of each option's table."""
    return {
        "inputs": replace(specs.HISTORY, may_be_empty=False),
        "seen": specs.SEEN,
        "exclude": specs.EXCLUDE,
        "catalog": replace(specs.CATALOG, optional=("user",)),
        "users": specs.USERS,
    }


def run_retrieve(context: RunContext, options: RetrieveOptions) -> RunResult[RetrieveSummary]:
    """Return the source's lists as the table `top`."""
    executor, tables = context.executor, context.validate_tables()
    (history,) = tables["inputs"]
    rules = Rules(
        seen=tables["seen"],
        exclude=tables["exclude"],
        catalog=tables.get_single("catalog"),
        users=tables.get_single("users"),
    )
    tables.require_shared(tables["catalog"], [history], ["item"])
    tables.require_shared(tables["catalog"], [history, *tables["users"]], ["user"])
    tables.require_shared(tables["seen"], [history, *tables["users"]])
    tables.require_shared(tables["exclude"], [history, *tables["users"], *tables["catalog"]])
    context.report_step("Retrieving")
    log = EventLog(executor, [history], options.inputs, options)
    # A list without users also serves users who are not in the log, as a model or a fallback.
    rule_tables = [table for table in tables.tables if table is not history]
    is_global = options.source == "trending" and not any(t.has_column("user") for t in rule_tables)
    if is_global:
        id_roles, rows = ["item"], _select_global_list(log, rules, options.k)
    else:
        id_roles = ["user", "item"]
        rows = sources.select_lists(log, options.source, rules, options.k, [history])
    top = executor.materialize_by_user(rows)
    counts = executor.collect_row(
        build_query(
            f"""select count(*) as row_count, count_if(rank = 1) as list_count,
                count_if(rank = {options.k}) as full_count from $top""",
            top=top,
        )
    )
    if not counts["row_count"]:
        raise InputError(
            f"{options.source} lists no item: the log, --seen and the rules leave none."
        )
    summary: dict[str, Any] = {
        "source": options.source,
        "k": options.k,
        "rows": counts["row_count"],
    }
    if not is_global:
        summary["users"] = int(counts["list_count"])
        summary["short_lists"] = summary["users"] - int(counts["full_count"])
        summary["users_without_list"] = tables.target_user_count - summary["users"]
    summary |= {"has_times": log.has_times, **context.summarize_run(tables)}
    fields = [*map(history.get_field, id_roles), ("rank", pa.int32()), ("score", pa.float64())]
    order = (1,) if is_global else (0, 2)
    schema = build_output_schema(fields, id_roles)
    result = ResultRows(rows if context.returns_lazy else top, schema, summary["rows"], order)
    return RunResult(cast(RetrieveSummary, summary), {"top": result})


def _select_global_list(log: EventLog, rules: Rules, length: int) -> Relation:
    """Return `item, rank, score`: the trending items, without users."""
    order = f"order by score desc, {log.item_order}"
    return build_query(
        f"""select item, cast(row_number() over ({order}) as int) as rank, score
        from (select * from $items {order} limit {length})""",
        items=sources.filter_items(sources.select_trending_items(log), rules),
    )
