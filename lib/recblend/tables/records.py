"""Reading the record that a Parquet or Delta output keeps about the run that wrote it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recblend.backends.protocols import Backend
from recblend.config.tables import Input
from recblend.storage import listing, partitions
from recblend.storage.destinations import RECORD
from recblend.storage.paths import StoragePath

Record = dict[str, Any]


def read_record(backend: Backend, table: Input, base: Path | None) -> Record | None:
    """Return the record of a table or partition. None for a frame, text or a foreign table."""
    if table.path is None:
        return None
    path, version = listing.split_version(table.path)
    version = table.version if version is None else version
    if path.startswith("table:"):
        locations = backend.reader.scan_catalog(path.removeprefix("table:"), version)[1]
    else:
        locations = [backend.reader.resolve_path(path, base)]
    if not locations:
        return None
    contents = listing.list_table_files(locations[0], table.partition)
    if len(contents.delta_tables) == 1:
        return _read_delta_record(contents.delta_tables[0], version, contents.selection)
    paths = [file.path for file in contents.files]
    if len({file.parent for file in paths}) != 1 or not paths[0].name.endswith(".parquet"):
        return None
    if not (record_file := paths[0].parent / RECORD).exists():
        return None
    with record_file.open() as stream:
        return _parse_record(stream.read())


def _read_delta_record(
    table: StoragePath, version: int | None, selection: Mapping[str, str]
) -> Record | None:
    """Return the record of the last commit up to `version` that wrote the selected partition."""
    latest_version = listing.get_latest_version(table) if version is None else version
    for commit_version in range(latest_version or 0, -1, -1):
        commit_file = table / "_delta_log" / f"{commit_version:020}.json"
        if not commit_file.exists():  # removed by log retention
            break
        with commit_file.open() as stream:
            actions = [json.loads(line) for line in stream.read().splitlines() if line.strip()]
        commit_infos = (action["commitInfo"] for action in actions if "commitInfo" in action)
        commit_info: Record = next(commit_infos, {})
        record = _parse_record(commit_info.get("userMetadata") or "")
        # Compaction adds files without changing rows.
        added = [action["add"] for action in actions if "add" in action]
        written = [file["partitionValues"] for file in added if file["dataChange"]]
        if record:  # under column mapping, only the record has the logical column names
            output = StoragePath(record["counts"].get("output", ""))
            written.append(partitions.split_partition(output)[1])
        if any(_is_selected(partition, selection) for partition in written):
            return record
    return None


def _is_selected(partition: Mapping[str, str | None], selection: Mapping[str, str]) -> bool:
    return all(
        partitions.is_selected(pattern, partition.get(column) or "")
        for column, pattern in selection.items()
    )


def _parse_record(text: str | bytes) -> Record | None:
    """Return None unless `text` is a record: any writer can set a commit's `userMetadata`."""
    try:
        record = json.loads(text)
    except ValueError:
        return None
    return record if isinstance(record, dict) and "record-version" in record else None
