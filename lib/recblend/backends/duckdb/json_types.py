"""Column types for JSON files, where DuckDB's own inference differs from Spark's."""

import duckdb
from duckdb.sqltypes import DuckDBPyType

from recblend import sql
from recblend.backends.duckdb.database import Database
from recblend.config import limits
from recblend.storage.text import build_nesting_error

_WIDE_INTEGER = "DECIMAL(38, 0)"


def infer_columns(database: Database, call_prefix: str, file_name: str) -> str:
    """The `columns` argument that completes `call_prefix`, an unclosed call of `read_json`."""
    description = database.fetch_table(
        f"""select column_name, column_type from (describe from {call_prefix}, sample_size = -1,
        maximum_sample_files = -1, map_inference_threshold = -1, field_appearance_threshold = 0,
        maximum_depth = {limits.JSON_NESTING + 2}))"""
    )

    def infer_type(name: str, data_type: DuckDBPyType, path: tuple[str | None, ...]) -> str:
        """The type of the values at `path` in a column. In a path, None is a list's element."""
        if data_type.id in ("list", "struct") and len(path) + 1 >= limits.JSON_NESTING:
            raise build_nesting_error(file_name)
        if data_type.id == "list":
            return f"{infer_type(name, data_type.child, (*path, None))}[]"
        if data_type.id == "struct":
            fields = (
                f"{_quote_identifier(key)} {infer_type(name, child, (*path, key))}"  # type: ignore[arg-type]
                for key, child in data_type.children
            )
            return f"STRUCT({', '.join(fields)})"
        if data_type.id == "double":  # also inferred for integers past 64 bits
            is_integer = _has_only_integers(database, call_prefix, name, path)
            return _WIDE_INTEGER if is_integer else "DOUBLE"
        if data_type.id == "hugeint":
            return _WIDE_INTEGER
        # Dates, UUIDs and mixed values stay text.
        return str(data_type) if data_type.id in ("boolean", "bigint", "ubigint") else "VARCHAR"

    names, type_names = (column.to_pylist() for column in description.columns)
    columns = []
    for name, type_name in zip(names, type_names, strict=True):
        sql_type = infer_type(name, duckdb.sqltype(type_name), ())
        columns.append(f"{sql.quote_literal(name)}: {sql.quote_literal(sql_type)}")
    return f"{{{', '.join(columns)}}}"


def _has_only_integers(
    database: Database, call_prefix: str, name: str, path: tuple[str | None, ...]
) -> bool:
    """Whether all values at `path` are integer literals. The scan ends at the first that is not."""
    text_type = "VARCHAR"
    for key in reversed(path):
        if key is None:
            text_type = f"{text_type}[]"
        else:
            text_type = f"STRUCT({_quote_identifier(key)} {text_type})"
    columns = f"{{{sql.quote_literal(name)}: {sql.quote_literal(text_type)}}}"
    values = f"select #1 as v from {call_prefix}, columns = {columns})"
    for key in path:
        value = "unnest(v)" if key is None else f"v[{sql.quote_literal(key)}]"
        values = f"select {value} as v from ({values})"
    is_integer = sql.match_pattern("v", "-?[0-9]{1,38}")
    return not len(database.fetch_table(f"select 1 from ({values}) where not {is_integer} limit 1"))


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
