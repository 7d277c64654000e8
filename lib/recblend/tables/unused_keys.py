"""Checks that no unused column of a rule's table is a key, which would make the rule global."""

from collections.abc import Mapping, Sequence

from recblend import sql
from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.config.tables import NO_COLUMN
from recblend.errors import InputError
from recblend.plan import build_query
from recblend.tables import columns
from recblend.tables.shapes import FlatSource
from recblend.tables.specs import ATTRIBUTE
from recblend.tables.table import Table, union_tables

_VALUE_ROLES = ("score", "rank", "label", "rating", "time")


def validate_rule_tables(
    executor: Executor,
    by_option: Mapping[str, Sequence[Table]],
    flat_sources: Mapping[Table, FlatSource],
) -> None:
    """Check the rules' tables that have no user column."""
    # With `--retrieve`, a run may have no inputs.
    user_options = ["inputs", "users"] if by_option.get("inputs") else ["history", "seen", "users"]
    user_tables = [table for option in user_options for table in by_option.get(option, ())]
    for option in ("exclude", "catalog", "fallback", "pin", "boost"):
        for table in by_option.get(option, ()):
            flat = flat_sources[table]
            if table.has_column("user") or not table.row_count:
                continue
            if option == "fallback":
                for users in by_option.get("users", ()):
                    _validate_no_shared_column(flat, flat_sources[users])
            if flat.source.named_columns.get("user") == NO_COLUMN:
                continue
            if name := _find_user_column(executor, table, flat, user_tables):
                per_user = (
                    f"To apply it to each user, pass --columns {option}.user={name}."
                    if "user" in table.spec.roles
                    else "For a rule by user, give the forbidden pairs as --exclude."
                )
                raise InputError(
                    f"{table.name}: the unused column '{name}' holds user ids. {per_user} "
                    f"To apply the table to all users, pass --columns {option}.user={NO_COLUMN}."
                )


def _list_unused_columns(flat: FlatSource) -> list[str]:
    """Return the columns without a role whose values could be ids."""
    source = flat.source
    skipped = {*flat.role_columns.values(), *source.partitions}
    skipped |= {
        name for role in _VALUE_ROLES for name in columns.match_columns(role, source.header)
    }
    return [
        name
        for name, column in source.columns.items()
        if name not in skipped
        and not columns.is_index(name)
        and types.to_sql_type(column.type) in ("string", "tinyint", "smallint", "int", "bigint")
    ]


def _validate_no_shared_column(fallback: FlatSource, users: FlatSource) -> None:
    is_opted_out = fallback.source.named_columns.get("segment") == NO_COLUMN
    if is_opted_out or "segment" in fallback.role_columns:
        return
    for name in _list_unused_columns(fallback):
        for other in columns.match_columns("segment", _list_unused_columns(users), name):
            raise InputError(
                f"{fallback.source.name} and {users.source.name} both have the unused column "
                f"'{name}'. For a fallback by its values, pass --columns fallback.segment={name},"
                f"users.segment={other}. For one fallback for all users, pass --columns "
                f"fallback.segment={NO_COLUMN}."
            )


def _find_user_column(
    executor: Executor, table: Table, flat: FlatSource, user_tables: Sequence[Table]
) -> str | None:
    """Return an unused column whose first values are user ids, if there is one."""
    source, names = flat.source, _list_unused_columns(flat)
    if not names:
        return None
    # Brands and stock counts are small integers, as user ids may be. They are attributes of the
    # item where a catalog or a fallback has each item once, so there integers are no evidence.
    counts_integers = table.spec.may_be_empty or _has_repeated_item(executor, table)
    cells = [f"cast({source.columns[name].raw} as string)" for name in names]
    samples = dict(zip(names, map(set, source.read_head(executor, cells)), strict=True))
    samples = {
        name: values
        for name, values in samples.items()
        if values and (counts_integers or not all(map(str.isdecimal, values)))
    }
    if not samples:
        return None
    ids = sql.build_array(map(sql.quote_literal, sorted(set().union(*samples.values()))))
    matched = build_query(
        "select distinct id from $users a semi join $candidates b on a.id = b.c0",
        users=union_tables(user_tables, "cast(user as string) as id"),
        candidates=build_query(f"select explode({ids}) as c0"),
    )
    user_ids = {row["id"] for row in executor.collect_rows(matched)}
    return next(
        (name for name, values in samples.items() if 2 * len(values & user_ids) >= len(values)),
        None,
    )


def _has_repeated_item(executor: Executor, table: Table) -> bool:
    groups = [name for name in table.columns if name == "segment" or name.startswith(ATTRIBUTE)]
    key = ", ".join(["item", *groups])
    repeats = f"select 1 from $rows group by {key} having count(*) > 1 limit 1"
    return bool(executor.collect_rows(build_query(repeats, rows=table.rows)))
