"""Staging a table as one CSV or JSON Lines file, with or without gzip."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from recblend import sql
from recblend.backends import types
from recblend.backends.protocols import Backend, Executor, ResultRows
from recblend.plan import Relation, build_query, union_all
from recblend.storage.paths import StoragePath
from recblend.storage.staging import Stage
from recblend.tables.writers import csv_lines, json_lines
from recblend.tables.writers.base import verify_staged_count


class TextFormat(NamedTuple):
    """The format of a text output. `separator` is None for JSON Lines."""

    separator: str | None
    is_compressed: bool


def detect_format(file_name: str) -> TextFormat | None:
    """Return the text format that a file's extension names, if it names one."""
    match = re.search(r"\.(csv|tsv|jsonl|ndjson)(\.gz)?$", file_name.lower())
    return TextFormat({"csv": ",", "tsv": "\t"}.get(match[1]), bool(match[2])) if match else None


def stage_file(
    backend: Backend, stage: Stage, rows: ResultRows, text_format: TextFormat, header: Sequence[str]
) -> tuple[StoragePath, int]:
    """Stage and verify the file. Return it, and the number of cells escaped as formulas.

    `header` replaces the column names of a CSV file, unless it is empty.
    """
    scalar_indexes = [i for i, field in enumerate(rows.schema) if not types.is_list(field.type)]
    order = [f"c{index}" for index in rows.order or scalar_indexes]
    if text_format.separator:
        lines = _build_csv_lines(backend.executor, rows, order, text_format.separator, header)
    else:
        line = json_lines.format_line(_list_columns(rows), rows.schema)
        lines = _select_lines(rows.number_columns(), order, line)
        lines = backend.executor.materialize(lines)
    query = """select count(if(is_data, 1, null)) as row_count, sum(formula_count) as formula_count,
        sum(octet_length(line) + 1) as byte_count from $lines"""
    totals = backend.executor.collect_row(build_query(query, lines=lines))
    verify_staged_count(stage, totals["row_count"], rows.row_count, "rows")

    directory = stage.directory / "table"
    sort_keys = ["is_data", *(f"order{index}" for index in range(len(order)))]
    backend.writer.write_lines(lines, sort_keys, text_format.is_compressed, directory)
    files = [path for path, _, _ in directory.list_entries() if path.name.startswith("part-")]
    expected_size = int(totals["byte_count"] or 0)
    actual_size = files[0].get_size() if files else 0
    if text_format.is_compressed and actual_size:
        actual_size = _read_uncompressed_size(files[0], expected_size)
    verify_staged_count(stage, actual_size, expected_size, "bytes")
    verify_staged_count(stage, len(files), 1, "files")
    return files[0], int(totals["formula_count"] or 0)


def _build_csv_lines(
    executor: Executor,
    rows: ResultRows,
    order: Sequence[str],
    separator: str,
    header: Sequence[str],
) -> Relation:
    relation = rows.number_columns()
    csv_lines.validate_lists(executor, relation, rows.schema, ", ".join(order))
    csv_lines.validate_pairs(executor, relation, rows.schema, ", ".join(order))
    line, formula_count = csv_lines.format_line(_list_columns(rows), rows.schema.types, separator)
    data_lines = executor.materialize(_select_lines(relation, order, line, formula_count))

    header = header or csv_lines.choose_header(executor, relation, rows.schema)
    names = [sql.quote_literal(name) for name in header]
    line, formula_count = csv_lines.format_line(names, [pa.string()] * len(names), separator)
    header_line = _select_lines(
        build_query("select 1"), ["null"] * len(order), line, formula_count, is_data=False
    )
    return union_all([data_lines, header_line])


def _list_columns(rows: ResultRows) -> list[str]:
    return [f"c{index}" for index in range(len(rows.schema))]


def _select_lines(
    rows: Relation, order: Sequence[str], line: str, formula_count: str = "0", is_data: bool = True
) -> Relation:
    sort_keys = "".join(f", {key} as order{index}" for index, key in enumerate(order))
    columns = f"{is_data} as is_data{sort_keys}, {line} as line, {formula_count} as formula_count"
    return build_query(f"select {columns} from $rows", rows=rows)


def _read_uncompressed_size(file: StoragePath, expected_size: int) -> int:
    """Read the size in a gzip file's trailer, which holds only the low 32 bits."""
    with file.open() as stream:
        stream.seek(-4, os.SEEK_END)
        return (expected_size >> 32 << 32) + int.from_bytes(stream.read(4), "little")
