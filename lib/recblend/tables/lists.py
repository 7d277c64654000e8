"""Exploding one row for each user, with a list of items, into one row for each item."""

import re
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from recblend import sql
from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.plan import build_query
from recblend.tables import columns, list_cells
from recblend.tables.readers.headerless import are_impressions
from recblend.tables.source import Column, Source

_PARALLEL_ROLES = ("score", "rank", "label", "rating", "grade", "time")
_LIST_SYNTAX = (
    " is not a list of values that are separated all by commas or all by spaces, such as [7, 3], "
    "['a b', 'c'] or [(7, 4.5), (3, 4.1)], with no escape, ellipsis or other text"
)


def explode_lists(executor: Executor, source: Source, name: str) -> tuple[Source, str]:
    """Explode the list column `name` and its parallel lists. Also return the item's column."""
    examples = _read_examples(executor, source, name)
    names = [name, *_find_parallel_lists(source, name, examples)]
    source, parsed_arrays = _parse_arrays(source, names, examples)
    names, arrays = list(parsed_arrays), list(parsed_arrays.values())
    list_columns = ", ".join(f"{array.raw} as list{index}" for index, array in enumerate(arrays))
    rows = build_query(f"select *, {list_columns} from $rows", rows=source.rows)
    rows = build_query(
        """select *, coalesce(array_size(list0), 0) = 0 as empty,
        explode(sequence(1, greatest(array_size(list0), 1))) as list_position from $rows""",
        rows=rows,
    )
    entries = {
        column_name: Column(
            f"try_element_at(list{index}, list_position)", array.type.value_type, array.is_parsed
        )
        for index, (column_name, array) in enumerate(zip(names, arrays, strict=True))
    }
    length_errors = [
        f"""if(array_size(list0) = array_size(list{index}) or empty, null, 'a list has '
        || array_size(list0) || ' items and ' || coalesce(array_size(list{index}), 0)
        || {sql.quote_literal(f" values in {column_name}")})"""
        for index, column_name in enumerate(names[1:], 1)
    ]
    entry, named_columns = entries.pop(name), _strip_parent_name(source.named_columns, name)
    fields = entry.get_fields() or {"item": entry}
    has_score = bool(columns.match_columns("score", list(fields)))
    if source.spec.is_ranked and "rating" in fields and not has_score:
        named_columns = {"score": "rating"} | named_columns  # as Spark's ALS writes it
    item = find_item_field(source, name)
    if item is None:
        score_field = columns.find_column(name, list(fields), "score", named_columns)
        unknown = [field for field in fields if field != score_field]
        if len(unknown) != 1:
            raise InputError(
                f"{source.name}: '{name}' has no item among {', '.join(fields)}. "
                + columns.format_remedy("item", f"{name}.NAME", {}, source.prefix)
            )
        item = unknown[0]
    if len(names) == 1 and are_impressions(examples[name]):
        fields = _split_impression(entry)
    exploded_columns = {**source.drop_column(name).columns, **fields, **entries}
    row_error = f"coalesce({', '.join([source.row_error, *length_errors])})"
    source = replace(
        source,
        rows=rows,
        columns=exploded_columns,
        named_columns=named_columns,
        row_error=row_error,
    )
    return source, item


def find_item_field(source: Source, name: str) -> str | None:
    """Return the field that holds the item, if this column is an array of structs with one."""
    data_type = source.all_columns[name].type
    if not (types.is_list(data_type) and pa.types.is_struct(data_type.value_type)):
        return None
    named_columns = _strip_parent_name(source.named_columns, name)
    return columns.find_column(source.name, data_type.value_type.names, "item", named_columns)


def _strip_parent_name(named_columns: Mapping[str, str], parent: str) -> dict[str, str]:
    return {role: name.removeprefix(f"{parent}.") for role, name in named_columns.items()}


def _read_examples(executor: Executor, source: Source, name: str) -> dict[str, list[str]]:
    """Return the first text cells of the list column and of those that may be parallel to it."""
    all_columns = source.all_columns
    names, nested = [name], list(source.nested)
    for role in _PARALLEL_ROLES:
        names += columns.find_candidate_columns(source.header, role, source.named_columns, nested)
    examples: dict[str, list[str]] = {column_name: [] for column_name in names}
    text_columns = [
        column_name for column_name in examples if types.is_text(all_columns[column_name].type)
    ]
    heads = source.read_head(
        executor, [all_columns[column_name].raw for column_name in text_columns]
    )
    return examples | dict(zip(text_columns, heads, strict=True))


def _find_parallel_lists(source: Source, name: str, examples: Mapping[str, list[str]]) -> list[str]:
    """Return the columns with a score, a label or the like for each item of a list."""
    separator = list_cells.detect_separator(examples[name]) or " "
    numbers = rf"[-\d.e+]+( ?[ {separator}] ?[-\d.e+]+)+"
    return [
        column_name
        for column_name, cells in examples.items()
        if column_name != name
        and (
            types.is_list(source.all_columns[column_name].type)
            or any(list_cells.is_structured(cell) or re.fullmatch(numbers, cell) for cell in cells)
        )
    ]


def _validate_score_order(source: Source, name: str, examples: list[str]) -> None:
    """Raise if the scores in pairs increase, as distances do. Sorting would reverse the lists."""
    is_descending = source.spec.is_ranked and not source.lower_is_better
    if is_descending and list_cells.are_scores_ascending(examples):
        raise InputError(
            f"{source.name}: in the lists of '{name}' the scores rise, as distances or ranks do. "
            f"If the first item is the best, pass --lower-is-better {source.name}. Otherwise "
            "write each list with its highest score first."
        )


def _split_impression(entry: Column) -> dict[str, Column]:
    """Return the item and the label of `N123-0`. An entry without a label gets an invalid one."""
    item = f"regexp_extract({entry.raw}, '^[^-]*', 0)"
    label = f"regexp_extract({entry.raw}, '^[^-]*-([01])$', 1)"
    return {
        "item": Column(item, entry.type, entry.is_parsed),
        "label": Column(label, entry.type, is_parsed=True),
    }


def _parse_arrays(
    source: Source, names: list[str], examples: Mapping[str, list[str]]
) -> tuple[Source, dict[str, Column]]:
    """Parse the columns `names` into arrays, and the first one's pairs into ids and scores."""
    arrays = {name: source.all_columns[name] for name in names}
    for index, name in enumerate(names):
        column = arrays[name]
        if types.is_list(column.type):
            continue
        parsed = list_cells.parse_cells(source.rows, column, examples[name], f"cell{index}")
        arrays[name] = Column(parsed.values, pa.list_(pa.string()), column.is_parsed)
        role = "score" if source.spec.is_ranked else "rating"
        has_pairs = index == 0 and any(map(list_cells.has_scores, examples[name]))
        if has_pairs and not source.find_column(role):
            _validate_score_order(source, name, examples[name])
            arrays[role] = Column(parsed.scores, pa.list_(pa.string()), is_parsed=True)
        cause = f"""{sql.quote_literal(f"in the column '{name}', the cell ")}
            || substr({column.raw}, 1, 200) || {sql.quote_literal(_LIST_SYNTAX)}"""
        row_error = f"coalesce({source.row_error}, if({parsed.is_invalid}, {cause}, null))"
        query = f"select *, {row_error} as list_error{index} from $rows"
        rows = build_query(query, rows=parsed.rows)
        source = replace(source, rows=rows, row_error=f"list_error{index}")
    return source, arrays
