"""Reading delimited text whose dialect is known."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from recblend import sql
from recblend.backends.protocols import Backend
from recblend.config import limits
from recblend.errors import InputError
from recblend.plan import Relation, build_query, union_all
from recblend.storage.listing import DataFile
from recblend.storage.text import WHITESPACE, Dialect
from recblend.tables.source import Column, Source

#: Empty rows and header rows are recognized by this many leading columns and the id columns.
COMPARED_COLUMN_COUNT = 64


def read_delimited(
    backend: Backend, name: str, files: Sequence[DataFile], dialect: Dialect
) -> Source:
    """Read delimited files that share one dialect."""
    header = [column_name for column_name in dialect.header if column_name]
    if len(set(header)) < len(header):
        raise InputError(f"{name} has two columns with one name: {', '.join(dialect.header)}.")
    if len(dialect.header) > limits.TEXT_COLUMNS:
        raise InputError(f"{name} has over {limits.TEXT_COLUMNS:,} columns.")
    has_item_fields = dialect.form == "rest" and dialect.separator != WHITESPACE
    scan = backend.reader.scan_text(
        files, replace(dialect, separator=WHITESPACE) if has_item_fields else dialect
    )
    rows, width = scan.rows, len(dialect.header)
    if dialect.separator == WHITESPACE:
        rows, cells, ragged = _split_whitespace_fields(rows, dialect)
    elif has_item_fields:
        rows, cells, ragged = _split_item_fields(rows, dialect)
    else:
        cells, ragged = [f"c{index}" for index in range(width)], "ragged"
        trailing_cells = cells[dialect.header.index(header[-1]) + 1 :]
        if trailing_cells:
            row = f"concat_ws({sql.quote_literal(dialect.separator)}, {', '.join(cells)})"
            ragged = (
                f"coalesce(ragged, if(coalesce({', '.join(trailing_cells)}) is null, null, {row}))"
            )
    by_name = {
        column_name: Column(cell, pa.string(), is_parsed=True, is_escaped=True)
        for column_name, cell in zip(dialect.header, cells, strict=True)
        if column_name
    }
    if has_item_fields:
        by_name["items"] = Column("item_fields", pa.list_(pa.string()), is_parsed=True)
    first_index = len(scan.schema) - len(scan.partitions)
    for index, column_name in enumerate(scan.partitions, first_index):
        by_name[column_name] = Column(f"c{index}", pa.string())
    cause = sql.quote_literal(f"a row does not have the header's {len(header)} fields: ")
    return Source(
        name,
        _select_data_rows(rows, cells, dialect),
        by_name,
        partitions=scan.partitions,
        has_row_order=scan.has_row_order,
        row_error=f"({cause} || substr(rtrim({ragged}), 1, 200))",
        is_text=True,
        has_header=any(set(header) <= set(row) for row in dialect.preamble),
        form=dialect.form,
    )


def _split_whitespace_fields(lines: Relation, dialect: Dialect) -> tuple[Relation, list[str], str]:
    """Split lines at whitespace. Return the rows, SQL for each cell, and SQL for a ragged row."""
    line, width = "replace(c0, '\ufeff', '')", len(dialect.header)
    is_data = f"{line} not like '#%'" if dialect.form else "true"
    word = sql.quote_literal("[^ \t]+")
    words = f"regexp_extract_all({line}, {word}, 0)"
    rows = build_query(f"select *, {words} as words from $lines where {is_data}", lines=lines)
    cells = [f"try_element_at(words, {index + 1})" for index in range(width)]
    if dialect.form == "rest":
        rest = sql.quote_literal(f"(?s)^(?:[^ \t]+[ \t]+){{{width - 1}}}(.*)")
        cells[-1] = f"nullif(replace(regexp_extract({line}, {rest}, 1), '\t', ' '), '')"
    min_count = width - (dialect.form == "rest")
    is_valid = f"array_size(words) {'>=' if dialect.form else '='} {min_count}"
    return rows, cells, f"if({is_valid}, null, c0)"


def _split_item_fields(lines: Relation, dialect: Dialect) -> tuple[Relation, list[str], str]:
    """As `_split_whitespace_fields`, for delimited lines that end in one item for each field.

    The rows get those items as the array `item_fields`.
    """
    quote, separator, leading_count = dialect.quote, dialect.separator, len(dialect.header) - 1
    line = f"(replace(c0, '\ufeff', '') || {sql.quote_literal(separator)})"
    quoted = f"{quote}(?:[^{quote}]|{quote}{quote})*{quote}"
    field = f" *({quoted}|.*?) *{re.escape(separator)}"

    def unquote(cell: str) -> str:
        inner = f"substr({cell}, 2, length({cell}) - 2)"
        unescaped = f"replace({inner}, {sql.quote_literal(quote * 2)}, {sql.quote_literal(quote)})"
        return f"nullif(if({sql.match_pattern(cell, quoted)}, {unescaped}, {cell}), '')"

    fields = f"regexp_extract_all({line}, {sql.quote_literal(f'(?s){field}')}, 1)"
    fields = f"transform({fields}, lambda field: {unquote('field')})"
    rows = build_query(f"select *, {fields} as fields from $lines", lines=lines)
    positions = f"sequence({leading_count + 1}, greatest(array_size(fields), {leading_count + 1}))"
    items = f"transform({positions}, lambda field_index: try_element_at(fields, field_index))"
    items = f"filter({items}, lambda field: field is not null)"  # short lists are padded
    rows = build_query(f"select *, {items} as item_fields from $rows", rows=rows)
    cells = [f"try_element_at(fields, {index + 1})" for index in range(leading_count)]
    cells.append("try_element_at(item_fields, 1)")
    has_open_quote = sql.match_pattern(line, f"(?:.*{re.escape(separator)})? *{quote}[^{quote}]*")
    is_paired = f"(length(c0) - length(replace(c0, {sql.quote_literal(quote)}, ''))) % 2 = 0"
    is_valid = f"array_size(fields) >= {leading_count} and ({is_paired} or not {has_open_quote})"
    return rows, cells, f"if({is_valid}, null, c0)"


def _select_data_rows(rows: Relation, cells: Sequence[str], dialect: Dialect) -> Relation:
    """Drop empty rows, the header and the titles above it, in whichever file or split."""
    indexes = sorted({*range(min(len(cells), COMPARED_COLUMN_COUNT)), *dialect.id_indexes})

    def equals_row(row: Sequence[str]) -> str:
        first, *_ = values = [*row, *[""] * len(cells)]
        # Not every reader takes a byte order mark off the first cell.
        spellings = first, f"\ufeff{first}", f"\ufeff{dialect.quote}{first}{dialect.quote}"
        tests = [f"coalesce({cells[0]}, '') in ({', '.join(map(sql.quote_literal, spellings))})"]
        tests += [f"coalesce({cells[i]}, '') = {sql.quote_literal(values[i])}" for i in indexes[1:]]
        return f"({' and '.join(tests)})"

    conditions = [f"coalesce({', '.join(cells[index] for index in indexes)}) is not null"]
    conditions += [f"not {equals_row(row)}" for row in dict.fromkeys(dialect.preamble)]
    data_rows = build_query(f"select * from $rows where {' and '.join(conditions)}", rows=rows)
    if not dialect.header_can_be_id:
        return data_rows
    header_row = dialect.preamble[-1]
    # A cell with a byte order mark sorts last, and is the header.
    repeats = build_query(
        f"""select *, row_number() over (partition by file_id order by c0 desc, row_order)
        as occurrence from $rows where {equals_row(header_row)}""",
        rows=rows,
    )
    header_count = dialect.preamble.count(header_row)
    repeats = build_query(f"select * from $rows where occurrence > {header_count}", rows=repeats)
    data_rows = build_query("select *, 0 as occurrence from $rows", rows=data_rows)
    return union_all([data_rows, repeats])
