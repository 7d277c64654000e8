"""Hive-style partition directories, such as dt=2027-01-01, and selections of them."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from recblend import sql
from recblend.storage.paths import StoragePath

_PARTITION_DIRECTORY = re.compile(r"(\w+)=(.+)")


def parse_directory_name(name: str) -> dict[str, str]:
    """Return the column and value in a directory's name, or an empty mapping."""
    match = _PARTITION_DIRECTORY.fullmatch(name)
    return {match[1]: unquote(match[2])} if match else {}


def split_partition(path: StoragePath) -> tuple[StoragePath, dict[str, str]]:
    """Split `path` into the table's root and the partition values below it."""
    partition: dict[str, str] = {}
    while parsed := parse_directory_name(path.name):
        partition, path = parsed | partition, path.parent
    return path, partition


def format_directory(partition: Mapping[str, str]) -> str:
    """Return the relative path of a partition, escaped as Spark escapes it."""
    escaped_characters = re.compile(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""")
    return "/".join(
        f"{name}={escaped_characters.sub(lambda char: f'%{ord(char[0]):02X}', value)}"
        for name, value in partition.items()
    )


def list_partition_columns(table: StoragePath) -> list[str]:
    """Return the partition columns of a directory of files."""
    for child, is_dir, _ in table.list_entries():
        if is_dir and (partition := parse_directory_name(child.name)):
            return [*partition, *list_partition_columns(child)]
    return []


def is_single_value(selector: str) -> bool:
    """Return whether `selector` is one value, and not a range `a..b` or a pattern `a*`."""
    return not re.search(r"\.\.|[*?]|\[.+\]", selector)


def is_selected(selector: str, value: str) -> bool:
    """Return whether `selector` matches a directory's `value`. See `build_condition` for rows."""
    first, is_range, last = selector.partition("..")
    if value == selector or not is_range:
        return value == selector or re.fullmatch(_translate_glob(selector), value) is not None
    if first.isdecimal() and last.isdecimal():
        return value.isdecimal() and int(first) <= int(value) <= int(last)
    return first <= value <= last


def build_equality(value: str, column: str, sql_type: str | None = None) -> str:
    """Return SQL for whether `column` equals `value`, the text in a directory's name.

    With the column's `sql_type`, any spelling of the value matches: `02` is the integer 2.
    """
    same_text = f"cast({column} as string) = {sql.quote_literal(value)}"
    if sql_type is None or not is_exact(value, sql_type):
        return same_text
    return f"({same_text} or {column} = try_cast({sql.quote_literal(value)} as {sql_type}))"


def is_exact(value: str, sql_type: str) -> bool:
    """False if `sql_type` is an integer type and `value` is no integer. DuckDB would round 7.6."""
    return not sql_type.endswith("int") or re.fullmatch(r"[+-]?\d+", value) is not None


def build_condition(selector: str, column: str, sql_type: str | None = None) -> str:
    """Return SQL for whether `selector` matches `column`. See `build_equality` for `sql_type`."""
    if is_single_value(selector):
        return build_equality(selector, column, sql_type)
    value, is_equal = f"cast({column} as string)", build_equality(selector, column)
    first, is_range, last = selector.partition("..")
    if not is_range:
        return f"({is_equal} or {sql.match_pattern(value, _translate_glob(selector))})"
    if first.isdecimal() and last.isdecimal():
        return f"try_cast({value} as bigint) between {int(first)} and {int(last)}"
    bounds = f"{sql.quote_literal(first)} and {sql.quote_literal(last)}"
    return f"({is_equal} or {value} between {bounds})"


def _translate_glob(glob: str) -> str:
    def translate_token(match: re.Match[str]) -> str:
        token = match[0]
        if len(token) > 1:
            return token.replace("[!", "[^")
        return {"*": ".*", "?": "."}.get(token) or re.escape(token)

    return re.sub(r"\[!?(?:\w(?:-\w)?)+\]|.", translate_token, glob)
