"""Run a `MapUsers` step in this process, with a thread for each core."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recblend.backends.duckdb.database import Database
from recblend.backends.scratch import ScratchDirectory
from recblend.backends.vectorized import ranges, shuffle
from recblend.backends.vectorized.reading import Segment
from recblend.kernels.ragged import Ints, compute_offsets
from recblend.kernels.runs import UserRuns

ROWS_PER_BUCKET = 1_500_000
#: One thread holds at most this many rows of overlapping segments. Past it, rows are shuffled.
MAX_BUFFERED_ROWS = 16_000_000
#: Fewer rows than this are not worth a thread of their own.
MIN_TASK_ROWS = 100_000

#: Yields some partitions, each with every input's rows for some whole users.
Task = Callable[[], Iterable[list[UserRuns]]]


class _SpilledBatch(NamedTuple):
    """The payloads of one batch in a spill file. Bucket b spans `offsets[b:b + 2]`."""

    input_index: int
    path: Path
    offsets: Ints


def plan_tasks(
    database: Database,
    scratch: ScratchDirectory,
    segments: Sequence[Segment],
    schemas: Sequence[pa.Schema],
) -> list[Task]:
    """Divide the users among tasks. If that takes a shuffle, its files are written here."""
    row_count = sum(segment.row_count for segment in segments)
    thread_count = max(1, min(database.threads, row_count // MIN_TASK_ROWS))
    for range_count in sorted({thread_count, -(-thread_count // 4)}, reverse=True):
        if user_ranges := ranges.plan_user_ranges(segments, range_count, MAX_BUFFERED_ROWS):
            return [partial(user_range.read_partitions, schemas) for user_range in user_ranges]
    bucket_count = thread_count * max(1, -(-row_count // (ROWS_PER_BUCKET * thread_count)))
    spill = partial(_spill_segment, scratch.make_directory(), bucket_count)
    batches = [batch for spilled in database.map_tasks(spill, segments) for batch in spilled]

    def read_buckets(buckets: Iterable[int]) -> Iterator[list[UserRuns]]:
        for bucket in buckets:
            yield shuffle.unpack_runs(_read_payloads(batches, bucket), schemas)

    return [
        partial(read_buckets, range(first, bucket_count, thread_count))
        for first in range(thread_count)
    ]


def _spill_segment(directory: Path, bucket_count: int, segment: Segment) -> list[_SpilledBatch]:
    path, batches = directory / str(threading.get_ident()), []
    with path.open("ab") as file:
        for runs in segment.read_runs():
            start, sizes = file.tell(), np.zeros(bucket_count, np.int64)
            for bucket, payload in shuffle.pack_runs(runs, bucket_count):
                sizes[bucket] = file.write(payload)
            batches.append(_SpilledBatch(segment.input_index, path, start + compute_offsets(sizes)))
    return batches


def _read_payloads(batches: Sequence[_SpilledBatch], bucket: int) -> Iterator[tuple[int, Any]]:
    for input_index, path, offsets in batches:
        start, end = offsets[bucket : bucket + 2].tolist()
        if end > start:
            with pa.OSFile(str(path)) as file:
                file.seek(start)
                yield input_index, file.read_buffer(end - start)
