"""A `MapUsers` step as a DataFrame. Executors read files with Arrow wherever it can reach them."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from recblend.backends.spark.workers import map_frame
from recblend.backends.vectorized import ranges, tasks
from recblend.backends.vectorized.reading import BatchConverter, Segment, list_segments
from recblend.plan import MapUsers, Relation, UserInput
from recblend.storage.paths import S3_SCHEMES, get_scheme

_LOGGER = logging.getLogger(__name__)
#: A worker's peak memory for each row of a shuffled task, and for each buffered row of a range.
_SHUFFLE_BYTES_PER_ROW, _RANGE_BYTES_PER_ROW = 100, 32
#: Spark hashes buckets to tasks. With several for each task, their sizes even out.
_BUCKETS_PER_TASK = 4
#: A range of users holds few rows at once. This only bounds the work that a lost executor costs.
_ROWS_PER_RANGE = 50_000_000
_MIN_MEMORY_OVERHEAD = 384 * 2**20


def plan_partitions(
    session: SparkSession,
    step: MapUsers,
    core_count: int,
    to_frame: Callable[[Relation], DataFrame],
) -> tuple[DataFrame, tasks.PartitionMapper]:
    """Return a frame whose partitions hold whole users, and the mapper that reads them."""
    schemas = [step_input.schema for step_input in step.inputs]
    segments: list[Segment] = []
    scans: list[tuple[int, BatchConverter, DataFrame]] = []
    row_count = 0
    for index, user_input in enumerate(step.inputs):
        if (own_segments := _list_segments(session, index, user_input)) is not None:
            segments += own_segments
            row_count += sum(segment.row_count for segment in own_segments)
        else:
            converter = BatchConverter(user_input.schema)
            frame = to_frame(user_input.rows).select(converter.column_names)
            scans.append((index, converter, frame))
            row_count += user_input.row_count or frame.count()

    _LOGGER.debug(
        "-- %d segments are read by Arrow, and %d inputs by Spark's scan", len(segments), len(scans)
    )

    def count_tasks(rows_per_task: int) -> int:
        return core_count * max(1, -(-row_count // (rows_per_task * core_count)))

    def number_tasks(count: int) -> DataFrame:
        return session.range(count, numPartitions=count)

    memory = _get_worker_memory(session)
    user_ranges = not scans and ranges.plan_user_ranges(
        segments, count_tasks(_ROWS_PER_RANGE), memory // _RANGE_BYTES_PER_ROW
    )
    if user_ranges:
        read: Any = partial(tasks.read_ranges, user_ranges, schemas)
        return number_tasks(len(user_ranges)), tasks.PartitionMapper(
            read, step.function, step.schema
        )

    task_count = count_tasks(memory // _SHUFFLE_BYTES_PER_ROW)
    readers: list[tuple[DataFrame, Any]] = [
        (frame, partial(tasks.convert_batches, index, converter))
        for index, converter, frame in scans
    ]
    if segments:
        count = min(len(segments), count_tasks(_ROWS_PER_RANGE // 4))
        groups = [segments[first::count] for first in range(count)]
        readers.append((number_tasks(count), partial(tasks.read_segments, groups)))
    bucket_count = task_count * _BUCKETS_PER_TASK
    packed = (
        map_frame(frame, partial(tasks.pack_batches, reader, bucket_count), tasks.PACKED_SCHEMA)
        for frame, reader in readers
    )
    shuffled = reduce(lambda left, right: left.union(right), packed).repartition(
        task_count, "bucket"
    )
    read = partial(tasks.read_buckets, schemas)
    return shuffled, tasks.PartitionMapper(read, step.function, step.schema)


def _list_segments(
    session: SparkSession, index: int, user_input: UserInput
) -> list[Segment] | None:
    """Return an input's segments, or None if it has to come through Spark's scan."""
    if user_input.stored is None:
        return None
    converter = BatchConverter(user_input.schema, user_input.stored.columns)
    source, file_system = user_input.stored.source, None
    paths: Sequence[str] = source() if callable(source) else source
    if not paths:
        return []
    if get_scheme(paths[0]) in S3_SCHEMES:
        file_system = _connect_to_s3(session, paths[0].split("/")[2])
        paths = [path.partition("://")[2] for path in paths]
    elif get_scheme(paths[0]):
        return None

    try:
        return list_segments(index, converter, paths, file_system)
    except OSError:  # such as credentials that only Hadoop's providers can obtain
        return None


def _connect_to_s3(session: SparkSession, bucket: str) -> Any:
    """Return Arrow's S3 file system, with the endpoint and the keys of Hadoop's S3A."""
    from pyarrow.fs import S3FileSystem

    context: Any = session.sparkContext
    settings = context._jsc.hadoopConfiguration()

    def get_setting(key: str) -> str | None:
        return (
            settings.get(f"fs.s3a.bucket.{bucket}.{key}") or settings.get(f"fs.s3a.{key}") or None
        )

    return S3FileSystem(
        access_key=get_setting("access.key"),
        secret_key=get_setting("secret.key"),
        session_token=get_setting("session.token"),
        region=get_setting("endpoint.region"),
        endpoint_override=get_setting("endpoint"),
        scheme="http" if get_setting("connection.ssl.enabled") == "false" else "https",
    )


def _get_worker_memory(session: SparkSession) -> int:
    """Return the bytes that one of an executor's Python workers may use."""

    def get_bytes(key: str) -> int:
        size = re.match(r"\s*(\d+)([kmgt]?)", (session.conf.get(key, None) or "0").lower())
        return int(size[1]) * 1024 ** " kmgt".index(size[2] or "m") if size else 0

    executor_bytes = (
        get_bytes("spark.executor.pyspark.memory")
        or get_bytes("spark.executor.memoryOverhead")
        or max(get_bytes("spark.executor.memory") // 10, _MIN_MEMORY_OVERHEAD)
    )
    per_worker = executor_bytes // int(session.conf.get("spark.executor.cores", None) or 1)
    return min(max(per_worker, 2**25), 2**30)
