"""Reading JSON Lines, JSON arrays and JSON documents."""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import pyarrow as pa

from recblend.backends.protocols import Backend
from recblend.config import limits
from recblend.errors import InputError
from recblend.storage import text
from recblend.storage.listing import DataFile
from recblend.tables import columns
from recblend.tables.source import Source, combine_sources


@dataclass(frozen=True)
class JsonLayout:
    """JSON `lines`, an `array` of objects, or one `document`."""

    encoding: str
    form: str


def detect_json_form(head: str) -> str | None:
    """Return the `JsonLayout.form` of a file that starts with `head`, or None if it is no JSON."""
    if re.match(r"\s*\[\s*[{\]]", head):
        return "array"
    if not re.match(r'\s*\{\s*["}]', head):
        return None
    if re.search(r"\}\s*[\r\n]\s*\{", head):  # another object follows the first
        return "lines"
    by_key = re.match(r'\s*\{\s*"[^"]*"\s*:\s*\{', head) and not re.search(r'":\s*\[', head)
    return "document" if by_key or "\n" in head.strip() else "lines"


def validate_nesting(name: str, json_text: str, form: str) -> None:
    """Raise if the brackets outside strings nest deeper than `limits.JSON_NESTING`."""
    brackets = re.findall(r"[][{}]", re.sub(r'"(?:[^"\\]|\\.)*+"?', "", json_text))
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in brackets)
    if max(depths, default=0) - (form == "array") > limits.JSON_NESTING:
        raise text.build_nesting_error(name)


def read_json(backend: Backend, name: str, files: Sequence[DataFile], layout: JsonLayout) -> Source:
    """Read JSON files that share one layout."""
    if layout.form == "document":
        parts = {
            str(file.path): _read_document(backend, name, file, layout.encoding) for file in files
        }
        return combine_sources(parts)
    scan = backend.reader.scan_json(files, layout.encoding, lines=layout.form == "lines")
    return replace(Source.from_scan(name, scan), is_text=True)


def _read_document(backend: Backend, name: str, file: DataFile, encoding: str) -> Source:
    """Read `{user: {item: score}}` (ranx), `{column: {row: value}}` (pandas), or one row."""
    is_keyed_by_user = False
    try:
        with io.TextIOWrapper(file.path.open_decompressed(), encoding) as stream:
            json_text = stream.read().removeprefix("\ufeff")
        validate_nesting(str(file.path), json_text, "document")
        document = json.loads(json_text)
        entries = document.values()
        if not all(isinstance(entry, dict) for entry in entries):
            table = pa.Table.from_pylist([document])
        elif all(columns.match_columns(role, list(document)) for role in ("user", "item")):
            table = pa.table({key: list(entry.values()) for key, entry in document.items()})
        else:
            is_keyed_by_user = True
            items = pa.array(map(list, entries), pa.list_(pa.string()))
            scores = pa.array((list(entry.values()) for entry in entries), pa.list_(pa.float64()))
            table = pa.table({"user": list(document), "item": items, "score": scores})
    except InputError:
        raise
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"{file.path} cannot be read as JSON in {encoding}: {error}.") from None
    for column, value in file.partition.items():
        table = table.append_column(column, pa.repeat(value, len(table)))
    source = Source.from_scan(name, backend.reader.scan_frame(table))
    # Ids that are keys may be numbers, since JSON can write keys only as text.
    by_name = {
        key: replace(column, is_parsed=is_keyed_by_user) for key, column in source.columns.items()
    }
    return replace(source, columns=by_name, partitions=list(file.partition))
