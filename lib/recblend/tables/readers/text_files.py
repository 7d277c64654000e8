"""Detecting whether a text file is delimited or JSON, and where its header is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from recblend.backends.protocols import Backend
from recblend.config.tables import LAST_FIELD
from recblend.errors import InputError
from recblend.storage import text
from recblend.storage.listing import DataFile
from recblend.storage.paths import StoragePath
from recblend.storage.text import WHITESPACE, Dialect
from recblend.tables import columns
from recblend.tables.readers import headerless
from recblend.tables.readers.delimited import (
    COMPARED_COLUMN_COUNT,
    read_delimited,
)
from recblend.tables.readers.json_files import (
    JsonLayout,
    detect_json_form,
    read_json,
    validate_nesting,
)
from recblend.tables.source import Source
from recblend.tables.specs import TableSpec

_ID_ROLES = "user", "item", "items"


Layout = Dialect | JsonLayout


def detect_layout(
    table_name: str,
    file: StoragePath,
    spec: TableSpec,
    named_columns: Mapping[str, str],
    encoding: str | None,
) -> Layout | None:
    """Detect a text file's layout, or return None if it is blank."""
    name, data = f"{table_name} ({file.name})", text.read_head(file)
    if not data.strip():
        return None
    head, encoding = text.decode_head(name, data, encoding)
    if form := detect_json_form(head):
        validate_nesting(name, head, form)
        return JsonLayout(encoding, form)
    lines = text.split_lines(head)
    if not lines:
        raise InputError(f"{name} is empty: it has no rows.")
    required_roles = [role for role in spec.required if role in ("user", "item")]
    id_roles = required_roles or ["user", "item"]  # a table of features has either, or both

    names = {role: name for role, name in named_columns.items() if not name.isdecimal()}

    def count_roles(cells: Sequence[str]) -> int:
        roles = set()
        for role in (*id_roles, "items"):
            if columns.find_candidate_columns(cells, role, names):
                roles.add("item" if role == "items" else role)
        return len(roles.intersection(id_roles))

    quote = "'" if re.match(r"'[^']*'[,;\t|]", lines[0]) else '"'
    separators = [*text.SEPARATORS, WHITESPACE] if len(required_roles) > 1 else text.SEPARATORS
    candidates = [Dialect(encoding, separator, quote, quote) for separator in separators]
    header_dialect, role_count = text.find_header(lines, candidates, count_roles)
    header_dialect = _classify_columns(header_dialect, spec, names)
    if role_count >= max(len(required_roles), 1):
        return replace(header_dialect, header_can_be_id=_can_header_be_id(lines, header_dialect))
    positions = {role: int(name) for role, name in named_columns.items() if name.isdecimal()}
    field_count = max(positions.values(), default=0)
    field_roles = {position: role for role, position in positions.items() if role != LAST_FIELD}

    def is_user_column_name(cell: str) -> bool:
        return bool(columns.find_candidate_columns([cell], "user", names))

    sample = headerless.Sample(
        name,
        lines[: text.SAMPLE_LINES],
        candidates[0],
        field_roles,
        field_count,
        spec.has_relevance,
        is_user_column_name,
    )
    if dialect := headerless.detect_dialect(sample):
        return dialect
    has_header_below_title = role_count and len(header_dialect.preamble) > 1
    if required_roles and not has_header_below_title:
        headerless.validate_no_padded_title(sample)
    if role_count or not required_roles:
        return header_dialect
    raise _build_missing_header_error(sample, required_roles)


def _build_missing_header_error(sample: headerless.Sample, roles: Sequence[str]) -> InputError:
    by_name = ",".join(f"{role}=NAME" for role in roles)
    if len(roles) > 1:
        by_position = headerless.suggest_columns(sample)
        by_position += ", or --columns user,items for a user and a list"
    else:
        by_position = f"--columns {roles[0]}, or `columns: [{roles[0]}]` for this table in a recipe"
    return InputError(
        f"{sample.name} has no header that names the {' and '.join(roles)}. Its first row is: "
        f"{sample.lines[0].strip():.200}. If that is a header, say which is which with --columns "
        f"{by_name}. If it is data, list the columns: {by_position}."
    )


def _classify_columns(dialect: Dialect, spec: TableSpec, names: Mapping[str, str]) -> Dialect:
    """Add the `id_indexes` and `unused_indexes` that keep the SQL for a wide table small."""
    header = dialect.header
    if len(header) <= COMPARED_COLUMN_COUNT:
        return dialect
    names = {**names, **dict(spec.named_columns)}
    by_role = {
        role: columns.find_candidate_columns(header, role, names)
        for role in [*columns.STANDARD_NAMES, *names]
    }
    id_names = {name for role in _ID_ROLES for name in by_role[role]}
    unused_names = set(header).difference([""], *by_role.values())
    if spec.keeps_all_columns:
        unused_names = set()
    indexes = range(COMPARED_COLUMN_COUNT, len(header))
    return replace(
        dialect,
        id_indexes=tuple(index for index in indexes if header[index] in id_names),
        unused_indexes=frozenset(index for index in indexes if header[index] in unused_names),
    )


def _can_header_be_id(lines: Sequence[str], dialect: Dialect) -> bool:
    """Return whether a repeat of the header is an id, and not the header of a concatenated file."""
    if sum(map(bool, dialect.header)) > 1:
        return False
    values = {"".join(row) for row in set(text.parse_rows(lines, dialect)) - set(dialect.preamble)}
    return not (values and all(map(str.isdecimal, values)))


def read_text_files(
    backend: Backend, name: str, files: Sequence[DataFile], layout: Layout
) -> Source:
    """Read files that share one layout."""
    if isinstance(layout, Dialect):
        return read_delimited(backend, name, files, layout)
    return read_json(backend, name, files, layout)
