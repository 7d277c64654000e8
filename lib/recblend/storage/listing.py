"""Resolving a path to data files and Delta tables. No data file is skipped silently."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from recblend.errors import InputError
from recblend.storage import markers, partitions, staging
from recblend.storage.paths import DirectoryEntry, StoragePath

_MARKER = re.compile(r"\._.*|\..*\.crc|_recblend\.json|.*_\$folder\$")
_WRITER_MARKER = re.compile(r"_temporary|_SUCCESS|_recblend\.incomplete|.*\._COPYING_")
_DATA_FILE = re.compile(r".*\.(parquet|csv|tsv|txt|jsonl?|gz|bz2)")


@dataclass(frozen=True)
class DataFile:
    """A file of a table, with the partition values in its path."""

    path: StoragePath
    partition: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Listing:
    """The contents of a path. `selection` holds the requested value of each partition column."""

    selection: dict[str, str]
    roots: list[StoragePath] = field(default_factory=list)
    files: list[DataFile] = field(default_factory=list)
    delta_tables: list[StoragePath] = field(default_factory=list)


def get_latest_version(table: StoragePath) -> int | None:
    """Return a Delta table's last commit, or None if this is no Delta table."""
    names = (entry.path.name for entry in (table / "_delta_log").list_entries())
    return max((int(n[:20]) for n in names if re.fullmatch(r"\d{20}\.json", n)), default=None)


def split_version(path: str) -> tuple[str, int | None]:
    """Split `table@v3` into the path and the version."""
    match = re.fullmatch(r"(.+)@v(\d+)", path)
    return (match[1], int(match[2])) if match else (path, None)


def _split_selection(path: StoragePath) -> tuple[StoragePath, dict[str, str]]:
    """As `split_partition`, but a file or a Delta table may have a name such as `lr=0.1`."""
    partition: dict[str, str] = {}
    while parsed := partitions.parse_directory_name(path.name):
        if (path / "_delta_log").is_dir() or (path.exists() and not path.is_dir()):
            break
        partition, path = parsed | partition, path.parent
    return path, partition


def find_delta_tables(path: StoragePath) -> list[StoragePath]:
    """Return the Delta tables that a path names, or that a glob reaches into."""
    table = _split_selection(path)[0]
    is_delta = cache(lambda directory: (directory / "_delta_log").is_dir())
    if table.exists():
        return [table] if is_delta(table) and get_latest_version(table) is not None else []
    directories = []
    for match in table.expand_glob():
        directories += [match, *match.iterate_ancestors()]
    return list(filter(is_delta, dict.fromkeys(directories)))


def list_table_files(path: StoragePath, requested: Mapping[str, str]) -> Listing:
    """List the files and Delta tables at `path`, in the partitions that `requested` selects."""
    table, selection = _split_selection(path)
    listing = Listing(selection | dict(requested), delta_tables=find_delta_tables(path))
    if not listing.delta_tables and path.exists():
        listing.roots = [path]
    else:
        matches = table.expand_glob()
        listing.roots = [root for root in matches if root == table or _is_data_file(root)]
    for delta_table in listing.delta_tables:
        matches = [root for root in listing.roots if delta_table.contains(root)]
        listing.roots = [root for root in listing.roots if root not in matches]
        if matches != [delta_table]:
            listing.selection |= _get_glob_selection(table, delta_table, matches)
    files = {root for root in listing.roots if not root.is_dir()}
    for directory in {file.parent for file in files - {path}}:
        # Of the files that the glob does not match, only a writer's markers count.
        entries = [
            entry
            for entry in directory.list_entries()
            if entry.path in files or _WRITER_MARKER.fullmatch(entry.path.name)
        ]
        _validate_complete(directory, entries)
    directories = {root.parent if root in files else root for root in listing.roots}
    table_roots = {partitions.split_partition(directory)[0] for directory in directories}
    for root in table_roots - directories:
        if markers.is_incomplete(root):
            raise _make_incomplete_error(root)
    if path not in files:  # a single named file needs no other
        _validate_not_displaced(path, directories, listing.selection)
    for root in listing.roots:
        if root in files:
            listing.files.append(DataFile(root, {} if root == path else _get_partition(root)))
        else:
            listing.files += _iterate_data_files(root, listing.selection)
    return listing


def _make_incomplete_error(directory: StoragePath) -> InputError:
    return InputError(
        f"{directory} is incomplete: the run that writes it has failed or is still running. "
        "Wait for that run, or repeat it."
    )


def _validate_not_displaced(
    path: StoragePath, directories: Iterable[StoragePath], selection: Mapping[str, str]
) -> None:
    """Refuse a table that lacks a selected directory because a run was killed while swapping it."""
    tables = {partitions.split_partition(directory)[0] for directory in (path, *directories)}
    if not path.exists():  # a glob such as logs/day*/*.parquet names its tables in an ancestor
        tables |= {directory for directory in path.iterate_ancestors() if not directory.exists()}
    for table in tables:
        for target, old_contents in staging.find_displaced(table):
            if _is_selected(partitions.split_partition(target)[1], selection):
                raise InputError(
                    f"{target} is missing because the run that replaces it was killed or is still "
                    f"running. Repeat that run, or rename {old_contents} to {target}."
                )


def _is_selected(partition: Mapping[str, str], selection: Mapping[str, str]) -> bool:
    return all(
        partitions.is_selected(selection.get(column, "*"), value)
        for column, value in partition.items()
    )


def _get_partition(file: StoragePath) -> dict[str, str]:
    return partitions.split_partition(file.parent)[1]


def _is_data_file(match: StoragePath) -> bool:
    name = match.name
    return name[0] not in "._" or bool(_DATA_FILE.fullmatch(name) and not _MARKER.fullmatch(name))


def _get_glob_selection(
    glob: StoragePath, table: StoragePath, matches: Sequence[StoragePath]
) -> dict[str, str]:
    """Return the partitions that `glob` selects inside a Delta table."""
    for directory in {match.parent for match in matches if not match.is_dir()}:
        files = [entry.path for entry in directory.list_entries() if not entry.is_dir]
        visible = {file for file in files if file.name[0] not in "._"}
        if any(_DATA_FILE.fullmatch(file.name) for file in visible - set(matches)):
            raise InputError(
                f"{glob} picks some files of the Delta table {table}, where only the log says "
                f"which rows count. Give {table}, or one of its partitions."
            )
    selection: dict[str, str] = {}
    has_directories = any(match.is_dir() for match in matches)
    for segment in glob.path.split("/")[table.path.count("/") + 1 :]:
        partition = partitions.parse_directory_name(segment)
        selection |= partition
        if not partition and segment.strip("*") and has_directories:
            raise InputError(f"{glob}: select a Delta table's partitions as {table}/COLUMN=VALUE.")
    return selection


def _iterate_data_files(directory: StoragePath, selection: Mapping[str, str]) -> Iterator[DataFile]:
    entries = directory.list_entries()
    _validate_complete(directory, entries)
    # A hidden file is data if it has a table's extension or its siblings', unlike _stats.json.
    files = [entry.path for entry in entries if not entry.is_dir]
    extensions = {_get_extension(file) for file in files if file.name[0] not in "._"}
    extensions |= {"parquet", "csv", "tsv", "jsonl", "gz", "bz2"}
    for path, is_dir, size in entries:
        if not is_dir:
            if size and _is_data_file(path) and _get_extension(path) in extensions:
                yield DataFile(path, _get_partition(path))
        elif path.name == "_delta_log" and get_latest_version(directory) is not None:
            raise InputError(f"{directory} is a Delta table of its own. Give its path by itself.")
        elif partition := partitions.parse_directory_name(path.name):
            if _is_selected(partition, selection):
                yield from _iterate_data_files(path, selection)
        elif path.name[0] not in "._" and path.list_entries():
            raise InputError(
                f"{directory} holds the directory '{path.name}', so it is not one table. "
                "Give the path of one table, or a glob."
            )


def _get_extension(file: StoragePath) -> str:
    return file.name.rpartition(".")[2]


def _validate_complete(directory: StoragePath, entries: Sequence[DirectoryEntry]) -> None:
    @cache
    def has_success_marker() -> bool:
        roots = directory, partitions.split_partition(directory)[0]
        return any((root / "_SUCCESS").exists() for root in roots)

    names = {entry.path.name for entry in entries}
    if markers.INCOMPLETE in names and names.isdisjoint((markers.SUCCESS, "_delta_log")):
        raise _make_incomplete_error(directory)
    for path, is_dir, size in entries:
        name, reason = path.name, None
        if name == "_delta_log" and get_latest_version(directory) is None:
            reason = "its _delta_log has no commit"
        elif name.endswith("._COPYING_"):
            reason = f"'{name}' is being copied"
        elif name == "_temporary" and not has_success_marker():
            reason = "it has _temporary and no _SUCCESS"
        elif not (is_dir or size or name[0] in "._" or _MARKER.fullmatch(name)):
            # Spark writes empty text files for empty partitions, but never empty Parquet files.
            is_harmless = not name.endswith(".parquet") and has_success_marker()
            reason = None if is_harmless else f"'{name}' is empty"
        if reason:
            raise InputError(f"{directory} seems to be still being written: {reason}.")
