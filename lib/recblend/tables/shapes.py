"""Detecting a table's shape, and flattening it to one row for each user and item."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from recblend.backends import types
from recblend.backends.protocols import Executor
from recblend.errors import InputError
from recblend.tables import columns, list_cells, lists
from recblend.tables.readers.headerless import has_digit
from recblend.tables.source import Column, Source

#: The name of the time in a log of lists that has no times. It is no column of the output.
LIST_POSITION = "position in the list"


@dataclass(frozen=True)
class FlatSource:
    """A source with one row for each item, and the column of each role."""

    source: Source
    role_columns: Mapping[str, str]
    #: The column that held each user's items. Then the rows have a `list_position`, and a user
    #: with an empty list has one row, marked `empty`.
    list_column: str | None = None


@dataclass(frozen=True)
class _ShapeProbe:
    """A source whose user column is known, and perhaps its item column."""

    executor: Executor
    source: Source
    user: str
    item: str | None

    @property
    def other_columns(self) -> list[str]:
        """The columns other than the user, partitions and row numbers."""
        known = [self.user, *self.source.partitions]
        return _list_other_columns(self.source, known)

    def is_array(self, name: str) -> bool:
        return types.is_list(self.source.all_columns[name].type)

    def could_be_list(self, name: str) -> bool:
        """Return whether a column is an array, or text that is not a score."""
        column = self.source.all_columns[name]
        if not types.is_text(column.type):
            return self.is_array(name)
        cells = self.source.read_head(self.executor, [column.raw])[0]
        # Without an item column, 3101,4220 is two ids and not a number with a decimal comma.
        score = r"-?\d*[.,]\d+" if self.item not in (None, name) else r"-?\d*\.\d+|-?0,\d+"
        return not any(re.fullmatch(score, cell) for cell in cells)

    def has_scalar_rank(self) -> bool:
        """Return whether each row has one rank, and therefore one item."""
        names = columns.match_columns("rank", self.other_columns)
        expressions = [f"cast({self.source.columns[name].raw} as string)" for name in names]
        heads = self.source.read_head(self.executor, expressions)
        return any(cells and all(map(str.isdecimal, cells)) for cells in heads)

    def read_cells_by_user(self, name: str) -> list[str]:
        """Return a text column's first cells, if no user comes twice among them."""
        all_columns = self.source.all_columns
        if not types.is_text(all_columns[name].type):
            return []
        expressions = [f"cast({all_columns[self.user].raw} as string)", all_columns[name].raw]
        users, cells = self.source.read_head(self.executor, expressions)
        return cells if len(set(users)) == len(users) else []


def _detect_named_list(probe: _ShapeProbe) -> str | None:
    all_columns, name = list(probe.source.all_columns), probe.source.named_columns.get("items")
    matches = columns.match_columns("items", all_columns, name) if name else []
    return next(filter(probe.could_be_list, matches), None)


def _detect_item_array(probe: _ShapeProbe) -> str | None:
    return probe.item if probe.item and probe.is_array(probe.item) else None


def _detect_item_text(probe: _ShapeProbe) -> str | None:
    cells = probe.read_cells_by_user(probe.item) if probe.item else []
    example = next((cell for cell in cells if re.search("[ ,]", cell)), None)
    if not (probe.item and example):
        return None
    if all(cell[0] in "[({" and list_cells.is_structured(cell) for cell in cells):
        return None if probe.has_scalar_rank() else probe.item
    if probe.other_columns == [probe.item] and _are_delimited_ids(cells):
        return probe.item
    example = next((cell for cell in cells if " " in cell), None)
    if not example or probe.other_columns != [probe.item]:
        return None
    is_list = bool(columns.match_columns("items", [probe.item])) or reads_as_lists(cells)
    prefix = probe.source.prefix
    requested_name = probe.source.named_columns.get("item", "")
    if is_list is None and not columns.match_columns("item", [probe.item], requested_name):
        raise InputError(
            f"{probe.source.name}: '{example:.60}' could be one item or a list of them. For lists, "
            f"give --columns items={probe.item}; for single items, --columns item={probe.item}. "
            f"For this table alone, write {prefix}.items or {prefix}.item."
        )
    return probe.item if is_list else None


def _detect_struct_array(probe: _ShapeProbe) -> str | None:
    all_columns = [] if probe.item else probe.source.all_columns
    matches = [name for name in all_columns if lists.find_item_field(probe.source, name)]
    return matches[0] if len(matches) == 1 else None


def _detect_standard_list_name(probe: _ShapeProbe) -> str | None:
    name = None if probe.item else probe.source.find_column("items", [probe.user])
    return name if name and probe.could_be_list(name) else None


def _detect_only_other_column(probe: _ShapeProbe) -> str | None:
    if probe.item or len(probe.other_columns) != 1:
        return None
    name = probe.other_columns[0]
    cells = probe.read_cells_by_user(name)
    has_id_lists = all(re.fullmatch(r"[\w -]*", cell) for cell in cells) and reads_as_lists(cells)
    is_structured = cells and all(map(list_cells.is_structured, cells))
    return name if has_id_lists or is_structured or _are_delimited_ids(cells) else None


def _are_delimited_ids(cells: Sequence[str]) -> bool:
    """Whether cells are lists such as 3101,4220,5185, and not numbers such as 1,030 or 0,5."""
    is_list = (re.fullmatch(r"[\w-]+(, ?[\w-]+)*", cell) for cell in cells)
    if not all(is_list) or all(re.fullmatch(r"-?\d+(,\d+)?|\d{1,3}(,\d{3})+", c) for c in cells):
        return False
    parts = [part for cell in cells for part in cell.split(",")]
    return len(parts) > len(cells) and all(map(has_digit, parts))


#: Each returns the list column if the table has its shape, and the first match wins. A table that
#: none matches has one row for each item.
_LIST_DETECTORS = (
    _detect_named_list,  # --columns items=NAME
    _detect_item_array,  # item: [10, 11]
    _detect_item_text,  # item: "10 11" or "[10, 11]", but not "Star Wars"
    _detect_struct_array,  # events: [{aid: 10, ts: 0}, {aid: 11, ts: 1}]
    _detect_standard_list_name,  # prediction: "10 11" or [10, 11]
    _detect_only_other_column,  # anything: "10 11"
)


def reads_as_lists(cells: Sequence[str]) -> bool | None:
    """Return whether these cells, one for each user, are lists of ids, or None if ambiguous."""
    lengths = {len(cell.split()) for cell in cells}
    if max(lengths, default=0) < 2:
        return False
    if all(has_digit(word) for cell in cells for word in cell.split()):
        return True
    like_titles = not "".join(cells).isupper() and not any(cell[:1].islower() for cell in cells)
    return False if like_titles and len(lengths) > 1 else None


def items_read_as_lists(cells: Sequence[str]) -> bool:
    """Return whether these single items, one for each user, would be detected as lists."""
    return _are_delimited_ids(cells) or bool(reads_as_lists(cells))


def _list_other_columns(source: Source, known: Collection[str | None]) -> list[str]:
    return [name for name in source.header if name not in known and not columns.is_index(name)]


def flatten_source(executor: Executor, source: Source) -> FlatSource:
    """Explode a source's lists, if it has any, and find the column of each role."""
    spec, list_column = source.spec, None
    by_role = {role: source.find_column(role) for role in spec.roles if role in ("user", "item")}
    if (user := by_role.get("user")) and "item" in by_role:
        probe = _ShapeProbe(executor, source, user, by_role["item"])
        list_column = next(filter(None, (detect(probe) for detect in _LIST_DETECTORS)), None)
    if list_column:
        source, by_role["item"] = lists.explode_lists(executor, source, list_column)
    else:  # what `--columns items=NAME` names in other tables may be a score in this one
        named = {role: name for role, name in source.named_columns.items() if role != "items"}
        source = replace(source, named_columns=named)
    ids = list(filter(None, by_role.values()))
    by_role |= {role: source.find_column(role, ids) for role in spec.roles if role not in by_role}
    if spec.has_relevance and not by_role["grade"] and source.form == "qrels":
        by_role["grade"] = by_role["label"]
    elif spec.has_relevance and not (by_role["label"] or by_role["grade"]):
        by_role["grade"] = source.find_column("score", ids)
    if list_column and "time" in spec.required and not by_role["time"]:
        position = Column("cast(list_position as bigint)", pa.int64())
        source = replace(source, columns={**source.columns, LIST_POSITION: position})
        by_role["time"] = LIST_POSITION
    unassigned = _list_other_columns(source, by_role.values())
    if "segment" in spec.required and not by_role["segment"] and len(unassigned) == 1:
        by_role["segment"] = unassigned[0]
    for role in spec.required:
        if not by_role[role]:
            raise InputError(
                f"{source.name} has no {role} column. {columns.format_columns(source.all_names)} "
                + columns.format_remedy(role, "NAME", source.named_columns, source.prefix)
            )
    if user and user == by_role.get("item") and not list_column:
        raise InputError(f"{source.name}: the column '{user}' is both user and item.")
    return FlatSource(source, {role: name for role, name in by_role.items() if name}, list_column)
