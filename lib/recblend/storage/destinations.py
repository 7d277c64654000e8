"""Validation of output paths, which precedes all computation."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import pyarrow as pa
import pyarrow.parquet as pq

from recblend.errors import OutputError
from recblend.storage import markers, partitions
from recblend.storage.paths import StoragePath, iterate_link_targets

RECORD = "_recblend.json"
#: The names that Spark, Dask, DuckDB, pyarrow, Polars and Hive give the parts of one table.
_PART_FILE = re.compile(
    r"(part[-._]\d+([-._].*)?|data_\d+|[0-9a-f]{32}-\d+|0000\d+(_\d+)?)\.parquet"
)
_MARKER = re.compile(
    r"\..*\.crc|\.DS_Store|_recblend\.json|_SUCCESS|_(common_)?metadata|_(committed|started)_\w+"
    r"|_temporary|_recblend\.incomplete"
)
#: File extensions of formats that a table is not written in, or not as a directory.
_OTHER_FORMAT = re.compile(
    r"\.(csv|tsv|psv|tab|txt|dat|inter|(nd)?json|jsonl|xml|ya?ml|html?|xls[xmb]?|ods|orc|avro"
    r"|arrow|feather|ipc|pkl|pickle|np[yz]|h5|hdf5?|db|sqlite3?|duckdb"
    r"|gz|gzip|bz2|xz|zst|zstd|lz4|zip|tar|tgz|7z)$",
    re.IGNORECASE,
)


def validate_directory_name(directory: StoragePath, output_format: str | None) -> None:
    """Refuse a Parquet or Delta directory whose extension names another format."""
    if extension := _OTHER_FORMAT.search(directory.name):
        raise OutputError(
            f"The output {directory} ends in {extension[0]}, but would be a Parquet or Delta "
            "directory. For one file, use .csv, .tsv or .jsonl, with or without .gz. "
            "For a directory, use no extension."
        )
    if directory.name.lower().endswith(".delta") and output_format is None:
        raise OutputError(f"The output {directory} ends in .delta. Pass --format delta.")


def validate_no_overlap(targets: Sequence[StoragePath], inputs: Iterable[StoragePath]) -> None:
    """Raise if an output equals, contains or lies inside an input or another output."""
    for first, second in combinations(targets, 2):
        if first.contains(second) or second.contains(first):
            raise OutputError(f"The outputs {first} and {second} overlap. Use separate paths.")
    for input_path in inputs:
        for link_target in iterate_link_targets(input_path):
            link_note = "" if link_target == input_path else f", to which {input_path} links"
            for target in targets:
                if relation := _describe_overlap(target, link_target):
                    raise OutputError(
                        f"The output {target} {relation} the input {link_target}{link_note}. "
                        "Use another path."
                    )


def _describe_overlap(path: StoragePath, other: StoragePath) -> str | None:
    if path.contains(other):
        return "is" if path == other else "holds"
    return "lies inside" if other.contains(path) else None


def validate_writable(path: StoragePath) -> None:
    """Raise unless the nearest existing ancestor is a writable directory outside any table."""
    for ancestor in path.iterate_ancestors():
        if (ancestor / "_delta_log").exists():
            raise OutputError(f"{path} lies inside the Delta table {ancestor}. Use another path.")
    directory = next(filter(StoragePath.exists, path.iterate_ancestors()), None)
    if directory is None:
        return
    if not directory.is_dir():
        raise OutputError(f"{path} cannot be written, because {directory} is a file.")
    if directory.is_local and not os.access(directory.path, os.W_OK | os.X_OK):
        raise OutputError(f"{path} cannot be written: there is no permission to write {directory}.")
    has_marker = any((directory / name).exists() for name in (RECORD, "_SUCCESS"))
    entries = directory.list_entries() if has_marker else []
    if any(_PART_FILE.fullmatch(entry.path.name) for entry in entries):
        raise OutputError(f"{path} lies inside the table {directory}. Use another path.")


def validate_overwrite(path: StoragePath, overwrite: bool) -> None:
    """Raise unless `overwrite` allows replacing `path`, which exists."""
    if not overwrite:
        raise OutputError(f"The output {path} exists. Pass --overwrite to replace it.")


def validate_replaceable(
    path: StoragePath, subtables: Sequence[str], replaced: StoragePath
) -> None:
    """Raise unless `replaced` is one Parquet table, a partition of one, or holds `subtables`.

    `subtables` are relative paths, which may be nested. Not all of them need to exist.
    """
    if not path.is_dir():
        if path.exists() and _read_column_names(path) is None:
            raise OutputError(f"The output {path} is a file that is no table. Use another path.")
        return
    children = {name.partition("/")[0] for name in subtables}
    for child, _, _ in path.list_entries():
        if child.name in children:
            prefix = f"{child.name}/"
            nested = [name.removeprefix(prefix) for name in subtables if name.startswith(prefix)]
            validate_replaceable(child, nested, child)
    parts = [part for part in _iterate_part_files(path, list(children)) if replaced.contains(part)]
    # A record proves that recblend wrote the directory. Without one, the schemas must agree.
    if not (replaced / RECORD).exists() and len(set(map(_read_column_names, parts)) - {None}) > 1:
        raise OutputError(
            f"The output {path} holds files with different columns, so it is not one table and "
            "will not be replaced. Use another path."
        )


def find_other_partition_file(table: StoragePath, replaced: StoragePath) -> StoragePath | None:
    """Return a data file of `table` outside the partition `replaced`, if there is one."""
    for child, is_dir, _ in table.list_entries():
        if not is_dir and _PART_FILE.fullmatch(child.name):
            return child
        is_other = is_dir and child != replaced and partitions.parse_directory_name(child.name)
        if is_other and not markers.is_incomplete(child):
            file = find_other_partition_file(child, replaced)
            if file:
                return file
    return None


def _iterate_part_files(directory: StoragePath, subtables: Sequence[str]) -> Iterator[StoragePath]:
    for child, is_dir, _ in directory.list_entries():
        if is_dir and partitions.parse_directory_name(child.name):
            yield from _iterate_part_files(child, ())
        elif not is_dir and _PART_FILE.fullmatch(child.name):
            yield child
        elif child.name not in subtables and not _MARKER.fullmatch(child.name):
            raise OutputError(
                f"The output {directory} holds '{child.name}', which is no part of a table, "
                "so it will not be replaced. Use another path."
            )


def _read_column_names(file: StoragePath) -> tuple[str, ...] | None:
    try:
        with file.open() as stream:
            return tuple(pq.read_schema(stream).names)
    except pa.ArrowException:
        return None
