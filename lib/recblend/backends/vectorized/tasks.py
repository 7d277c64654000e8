"""What Spark's Python workers do for a `MapUsers` step. It does not import PySpark."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recblend.backends.vectorized import shuffle
from recblend.backends.vectorized.ranges import UserRange
from recblend.backends.vectorized.reading import SEGMENT_ROWS, BatchConverter, Segment
from recblend.kernels.arrow import view_as_arrow
from recblend.kernels.runs import UserRuns, has_users
from recblend.plan import InvalidRowsError, PartitionFunction

Batches = Iterable[pa.RecordBatch]
#: A task that meets an invalid row reports it as data. An exception would make Spark retry it.
_INVALID_INPUT = -1
PACKED_SCHEMA = pa.schema([("bucket", pa.int32()), ("input", pa.int32()), ("payload", pa.binary())])
#: One partition's rows in Arrow's format, and the function's other result as a pickle.
RESULT_SCHEMA = pa.schema([("rows", pa.binary()), ("result", pa.binary())])


def read_segments(
    tasks: Sequence[Sequence[Segment]], batches: Batches
) -> Iterator[tuple[int, UserRuns]]:
    """Yield the input and the runs of each segment of the tasks that `batches` number."""
    for task in _get_task_indices(batches):
        for segment in tasks[task]:
            yield from ((segment.input_index, runs) for runs in segment.read_runs())


def convert_batches(
    input_index: int, converter: BatchConverter, batches: Batches
) -> Iterator[tuple[int, UserRuns]]:
    """Yield the rows of Spark's scan as runs, joined to the size of a segment."""
    parts: list[UserRuns] = []
    row_count = 0
    for batch in batches:
        parts.append(converter.convert_batch(batch))
        row_count += len(batch)
        if row_count >= SEGMENT_ROWS:
            yield input_index, UserRuns.concatenate(parts, converter.schema)
            parts, row_count = [], 0
    yield input_index, UserRuns.concatenate(parts, converter.schema)


def pack_batches(
    read: Callable[[Batches], Iterable[tuple[int, UserRuns]]], bucket_count: int, batches: Batches
) -> Iterator[pa.RecordBatch]:
    """Turn what `read` makes of `batches` into rows of PACKED_SCHEMA."""
    try:
        for input_index, runs in read(batches):
            if packed := dict(shuffle.pack_runs(runs, bucket_count)):
                yield _build_packed_batch(input_index, packed)
    except InvalidRowsError:
        yield _build_packed_batch(_INVALID_INPUT, {0: pa.py_buffer(b"")})


def read_buckets(schemas: Sequence[pa.Schema], batches: Batches) -> Iterator[list[UserRuns]]:
    """Yield a partition for each bucket among rows of PACKED_SCHEMA."""
    buckets = defaultdict(list)
    for batch in batches:
        rows = batch["bucket"].to_pylist(), batch["input"].to_pylist(), batch["payload"]
        for bucket, input_index, payload in zip(*rows, strict=True):
            if input_index == _INVALID_INPUT:
                raise InvalidRowsError
            buckets[bucket].append((input_index, payload.as_buffer()))
    for bucket in list(buckets):
        yield shuffle.unpack_runs(buckets.pop(bucket), schemas)


def read_ranges(
    user_ranges: Sequence[UserRange], schemas: Sequence[pa.Schema], batches: Batches
) -> Iterator[list[UserRuns]]:
    """Yield the partitions of the ranges that `batches` number."""
    for task in _get_task_indices(batches):
        yield from user_ranges[task].read_partitions(schemas)


@dataclass(frozen=True)
class PartitionMapper:
    """Applies a step's function to the partitions that `read` makes of a task's batches."""

    read: Callable[[Batches], Iterable[list[UserRuns]]]
    function: PartitionFunction
    schema: pa.Schema

    def compute_rows(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Yield the function's rows alone."""
        for rows, _ in self._map_partitions(batches):
            yield from rows.to_batches()

    def compute_results(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Yield rows of RESULT_SCHEMA. After invalid rows, the last result is that error."""
        try:
            for rows, result in self._map_partitions(batches):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, self.schema) as writer:
                    writer.write_table(rows)
                yield _build_result_batch(sink.getvalue(), result)
        except InvalidRowsError as error:
            yield _build_result_batch(pa.py_buffer(b""), error)

    def _map_partitions(self, batches: Batches) -> Iterator[tuple[pa.Table, object]]:
        for rows, result in map(self.function, filter(has_users, self.read(batches))):
            yield rows.rename_columns(self.schema.names).cast(self.schema), result


def unpack_rows(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Yield the rows in the column `rows` of RESULT_SCHEMA."""
    for batch in batches:
        for payload in batch["rows"]:
            yield from pa.ipc.open_stream(payload.as_buffer())


def _get_task_indices(batches: Batches) -> list[int]:
    return [index for batch in batches for index in batch["id"].to_pylist()]


def _build_packed_batch(input_index: int, payloads: dict[int, pa.Buffer]) -> pa.RecordBatch:
    buckets = np.array(list(payloads), np.int32)
    numbers = map(view_as_arrow, (buckets, np.full_like(buckets, input_index)))
    return pa.record_batch([*numbers, _build_binary_array(payloads.values())], schema=PACKED_SCHEMA)


def _build_result_batch(rows: pa.Buffer, result: object) -> pa.RecordBatch:
    columns = [_build_binary_array([value]) for value in (rows, pickle.dumps(result))]
    return pa.record_batch(columns, schema=RESULT_SCHEMA)


def _build_binary_array(values: Iterable[pa.Buffer | bytes]) -> pa.Array:
    return pa.array([memoryview(value) for value in values], pa.binary())
