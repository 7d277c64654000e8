"""A model without a user column, such as bestsellers, is the same list for every user."""

from collections.abc import Sequence
from dataclasses import replace

from recblend.backends.protocols import Executor
from recblend.config import limits
from recblend.config.ensemble import EnsembleOptions
from recblend.config.tables import NO_COLUMN, TableOptions
from recblend.errors import InputError
from recblend.plan import build_query, union_all
from recblend.tables import columns
from recblend.tables.source import Source
from recblend.tables.specs import TableSpec
from recblend.tables.table import Table

GLOBAL_LIST = TableSpec(("item",), ("rank", "score"), is_ranked=True)


def detect_global_list(source: Source) -> Source:
    """Give a model's source the spec `GLOBAL_LIST` if none of its columns can be the user."""
    if source.find_column("user") or not source.find_column("item"):
        return source
    used_names = {source.find_column(role) for role in (*GLOBAL_LIST.roles, "model")}
    has_unused = any(not (name in used_names or columns.is_index(name)) for name in source.header)
    if has_unused and not _is_declared_global(source):
        raise InputError(_format_missing_user(source))
    return replace(source, spec=GLOBAL_LIST)


def validate_global_list(executor: Executor, source: Source, table: Table) -> None:
    """Reject a list that is too long, or whose repeated items suggest a lost user column."""
    counts = executor.collect_row(
        table.select("count(item) as row_count, count(distinct item) as item_count")
    )
    if counts["item_count"] < counts["row_count"] and not _is_declared_global(source):
        raise InputError(_format_missing_user(source, ", and repeats items"))
    if counts["row_count"] > limits.GLOBAL_LIST_LENGTH:
        raise InputError(
            f"{table.name} is one list for all users, and has {counts['row_count']:,} rows. "
            f"Keep its best {limits.GLOBAL_LIST_LENGTH:,} or fewer."
        )


def expand_global_lists(
    by_option: dict[str, list[Table]], options: TableOptions
) -> dict[str, list[Table]]:
    """Repeat each global list for `users`, or else for the other models' and the truth's users."""
    models = by_option.get("inputs", [])
    global_lists = [model for model in models if model.spec == GLOBAL_LIST]
    if not global_lists:
        return by_option
    user_tables = [model for model in models if model not in global_lists]
    if getattr(options, "retrieve", None):  # whose models have the history's users
        user_tables += by_option.get("history") or by_option.get("seen", ())
    if not isinstance(options, EnsembleOptions):  # whose truth must not change its rows
        user_tables += by_option.get("truth", ())
    user_tables = list(by_option.get("users") or user_tables)
    if not user_tables:
        option = "--users" if isinstance(options, EnsembleOptions) else "--truth"
        raise InputError(
            f"{global_lists[0].name} has no user column, so it is one list for all users. Give "
            f"those users with another model or with {option}."
        )
    expanded = [_join_users(m, user_tables) if m in global_lists else m for m in models]
    return {**by_option, "inputs": expanded}


def _join_users(table: Table, user_tables: Sequence[Table]) -> Table:
    users = union_all(
        build_query("select user from $rows where not is_invalid", rows=other.all_rows)
        for other in user_tables
    )
    rows = build_query(
        "select /*+ broadcast(b) */ a.user, b.* from $users a cross join $items b",
        users=build_query("select distinct user from $users", users=users),
        items=table.all_rows,
    )
    return replace(
        table,
        all_rows=rows,
        columns=["user", *table.columns],
        names={**table.names, "user": user_tables[0].names["user"]},
        types={**table.types, "user": user_tables[0].types["user"]},
    )


def _is_declared_global(source: Source) -> bool:
    return source.named_columns.get("user") == NO_COLUMN


def _format_missing_user(source: Source, detail: str = "") -> str:
    remedy = columns.format_remedy("user", "NAME", source.named_columns, source.prefix)
    return (
        f"{source.name} has no user column{detail}. {columns.format_columns(source.all_names)} "
        f"{remedy} If it is one list for all users, pass "
        f"--columns {source.prefix}.user={NO_COLUMN}."
    )
