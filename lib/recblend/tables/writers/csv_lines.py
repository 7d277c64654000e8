"""SQL that formats a table as the lines of a CSV file, which read back as the same values."""

from collections.abc import Sequence

import pyarrow as pa

from recblend import sql
from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.errors import OutputError
from recblend.plan import Relation, build_query
from recblend.storage import cells
from recblend.tables import columns, list_cells, shapes
from recblend.tables.readers.headerless import are_impressions
from recblend.tables.source import HEAD_ROWS, Column

#: A list cell without any of this is split at its spaces alone.
_LIST_SYNTAX = r".*[,;|:(\[{].*|N\d+-[01]( .*)?"
_LIST_REMEDY = "Write .jsonl or Parquet, or use another layout, such as --layout long."


def format_line(
    values: Sequence[str], data_types: Sequence[pa.DataType], separator: str
) -> tuple[str, str]:
    """Return SQL for a row's line, and for its number of cells that are escaped as formulas."""
    fields, formula_counts = [], ["0"]
    for value, data_type in zip(values, data_types, strict=True):
        field = _format_cell(value, data_type)
        if _has_text(data_type):
            formula_counts.append(f"if({cells.is_formula(field)}, 1, 0)")
            field = cells.escape_cell(field, is_list=types.is_list(data_type))
            field = cells.quote_cell(field, separator)
        fields.append(field)
    return f" || {sql.quote_literal(separator)} || ".join(fields), " + ".join(formula_counts)


def choose_header(executor: Executor, rows: Relation, schema: pa.Schema) -> list[str]:
    """Return the column names. Lists that could be read as titles get the name `items`."""
    names, last_type = schema.names, schema.types[-1]
    if len(names) != 2 or not _is_text_list(last_type) or columns.match_columns("items", names[1:]):
        return names
    head = _read_head(executor, rows, _format_cell("c1", last_type), "c0")
    is_unambiguous = shapes.reads_as_lists(head) and not any("[" in cell for cell in head)
    return names if is_unambiguous else [names[0], "items"]


def validate_lists(executor: Executor, rows: Relation, schema: pa.Schema, order: str) -> None:
    """Raise if a list of text ids would read back as other ids. `order` is the file's order."""
    for index, data_type in enumerate(schema.types):
        if not _is_text_list(data_type):
            continue
        column = f"c{index}"
        cell = _format_cell(column, data_type)
        query = f"""select bool_or(instr(array_join({column}, ''), ' ') > 0) as has_space,
            bool_or({sql.match_pattern(cell, _LIST_SYNTAX)}) as has_syntax from $rows"""
        flags = executor.collect_row(build_query(query, rows=rows))
        if flags["has_space"]:
            raise OutputError(
                f"An id has a space in it, so a CSV list cannot hold it. {_LIST_REMEDY}"
            )
        if flags["has_syntax"] and (example := _find_misread_cell(executor, rows, column, order)):
            raise OutputError(
                f"The list '{example:.100}' would read back from CSV as other ids, because its ids "
                f"hold list syntax, such as a comma, ; or |. {_LIST_REMEDY}"
            )


def validate_pairs(executor: Executor, rows: Relation, schema: pa.Schema, order: str) -> None:
    """Raise if a table with one text item for each user would read back as lists."""
    if len(schema) != 2 or not types.is_text(schema.types[1]):
        return
    query = f"select c0, c1 from $rows order by {order} limit {HEAD_ROWS}"
    head = executor.collect_rows(build_query(query, rows=rows))
    items = [row["c1"] for row in head if row["c1"]]
    if len({row["c0"] for row in head}) == len(head) and shapes.items_read_as_lists(items):
        example = next(item for item in items if len(item.split()) > 1 or "," in item)
        raise OutputError(
            f"The id '{example:.100}' would read back from CSV as a list of ids, because each "
            "user has one row. Use --layout long."
        )


def _find_misread_cell(executor: Executor, rows: Relation, column: str, order: str) -> str | None:
    """Parse the cells of a list column as the reader will, and return one whose ids change."""
    cell = _format_cell(column, pa.list_(pa.string()))
    escaped = cells.escape_cell(cell, is_list=True)
    rows = build_query(f"select *, {cell} as cell, {escaped} as escaped from $rows", rows=rows)
    examples = _read_head(executor, rows, "escaped", order)
    if are_impressions(examples):
        return examples[0]
    stored_column = Column("escaped", pa.string(), is_parsed=True, is_escaped=True)
    parsed = list_cells.parse_cells(rows, stored_column, examples, "list")
    rows = build_query(f"select *, {parsed.values} as ids from $rows", rows=parsed.rows)
    is_equal = f"array_size(ids) = array_size({column}) and array_join(ids, ' ') = cell"
    query = (
        f"select min(cell) as cell from $rows where cell <> '' and not coalesce({is_equal}, false)"
    )
    return executor.collect_row(build_query(query, rows=rows))["cell"]


def _read_head(executor: Executor, rows: Relation, cell: str, order: str) -> list[str]:
    """Return the cells from which the reader will infer the column's syntax."""
    query = f"select {cell} as head_cell from $rows order by {order} limit {HEAD_ROWS}"
    head = executor.collect_rows(build_query(query, rows=rows))
    return [row["head_cell"] for row in head if row["head_cell"]]


def _format_cell(value: str, data_type: pa.DataType) -> str:
    if not types.is_list(data_type):
        return f"coalesce(cast({value} as string), '')"
    elements = f"transform({value}, lambda element: cast(element as string))"
    return f"coalesce(array_join({elements}, ' '), '')"


def _is_text_list(data_type: pa.DataType) -> bool:
    return types.is_list(data_type) and types.is_text(data_type.value_type)


def _has_text(data_type: pa.DataType) -> bool:
    return types.is_text(data_type) or _is_text_list(data_type)
