"""Checks on tables that run on the Airflow worker, without a Spark job."""

import datetime
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from airflow.sdk import ObjectStoragePath

from recblend.errors import InputError
from recblend.storage import listing, partitions, paths
from recblend.storage.paths import StoragePath
from recblend_airflow import hadoop

#: The operations in a Delta table's history that add rows, unlike OPTIMIZE or VACUUM.
_WRITE_OPERATIONS = re.compile("WRITE|MERGE|UPDATE|AS SELECT|REPLACE TABLE|COPY INTO|RESTORE|CLONE")
_MAX_COMMITS = 100
#: A blend is compared with the newest one within this number of days before it.
_LOOKBACK_DAYS = 7


def resolve_url(url: str) -> StoragePath:
    """Resolve local, S3 and Hadoop URLs as the job does, and others through Airflow."""
    scheme = paths.get_scheme(url)
    if scheme is None:
        raise InputError(f"Airflow cannot inspect {url}. Give the table's path.")
    if scheme == "file":
        return paths.resolve_local_path(url)
    if scheme in paths.S3_SCHEMES:
        return paths.resolve_s3_path(url)
    if hadoop.is_hadoop_url(url):
        return hadoop.locate_path(url)
    return StoragePath(url.rstrip("/"), ObjectStoragePath(url).fs)


def get_wait_reason(url: str, written_since: datetime.date | None = None) -> str | None:
    """Return why the table or partition at `url` is not ready, or None if it is.

    A Delta table must also have been written on the day `written_since` or later, if that is given.
    """
    unversioned_url, version = listing.split_version(url)
    path = resolve_url(unversioned_url)
    table, partition = partitions.split_partition(path)
    latest_version = listing.get_latest_version(table)
    if latest_version is None:
        return _get_directory_wait_reason(path, table)
    if version is not None and version > latest_version:
        return f"its latest version is {latest_version}"
    delta = _open_delta_table(table, version)
    if not _has_rows(delta, partition):
        return "it has no rows"
    if written_since and version is None and not _was_written(delta, written_since):
        return f"it has not been written since {written_since} began"
    return None


def _get_directory_wait_reason(path: StoragePath, table: StoragePath) -> str | None:
    if not path.exists():
        return "it does not exist"
    if not path.is_dir():
        return None
    try:
        files = [file.path for file in listing.list_table_files(path, {}).files]
    except InputError as error:
        return str(error)
    if not files:
        return "it has no files"
    if (path / "_SUCCESS").exists():
        return None
    # Spark's partitionBy marks only the root, which may still have an earlier job's marker.
    newest = max(file.fs.modified(file.path) for file in files)
    for directory in filter(table.contains, path.iterate_ancestors()):
        marker = directory / "_SUCCESS"
        if marker.exists() and marker.fs.modified(marker.path) >= newest:
            is_writing = (directory / "_temporary").exists()
            return f"a job is still writing {directory}" if is_writing else None
    return "no _SUCCESS is newer than its files"


def _open_delta_table(table: StoragePath, version: int | None = None) -> Any:
    from recblend.backends.duckdb import delta

    return delta.open_table(table, version)


def _has_rows(delta: Any, partition: Mapping[str, str]) -> bool:
    from recblend.backends.duckdb.delta import build_predicate

    stream = delta.scan(predicate=build_predicate(delta, partition))
    # Unlike deltalake's own iterator, PyArrow's releases the GIL while it waits for storage.
    return any(batch.num_rows for batch in pa.RecordBatchReader.from_stream(stream))


def _was_written(delta: Any, since: datetime.date) -> bool:
    start = datetime.datetime.combine(since, datetime.time(), datetime.UTC).timestamp()
    return any(
        _WRITE_OPERATIONS.search(commit.get("operation", ""))
        and commit.get("timestamp", 0) >= 1000 * start
        for commit in delta.history(_MAX_COMMITS)
    )


def find_previous_lists(output: str, day: datetime.date) -> str | None:
    """Return the latest partition of `output` before `day`, within `_LOOKBACK_DAYS`."""
    table = resolve_url(output)
    if listing.get_latest_version(table) is None:
        return None
    delta = _open_delta_table(table)
    days = (str(day - datetime.timedelta(offset + 1)) for offset in range(_LOOKBACK_DAYS))
    return next(
        (
            f"{output}/dt={previous_day}"
            for previous_day in days
            if _has_rows(delta, {"dt": previous_day})
        ),
        None,
    )


def find_latest_blend(directory: str, day: datetime.date) -> str | None:
    """Return the newest tuned blend in `directory` that is dated before `day`."""
    names = (entry.path.name for entry in resolve_url(directory).list_entries())
    dated_names = (name for name in names if re.fullmatch(r"\d{4}-\d\d-\d\d\.yaml", name))
    newest = max((name for name in dated_names if name < day.isoformat()), default=None)
    return newest and f"{directory}/{newest}"
