"""Partition inputs by a hash of the user. The runs of one bucket travel as one binary value."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from recblend.kernels.arrow import view_as_arrow, view_as_numpy
from recblend.kernels.ragged import Array, compute_offsets, sort_with_indices
from recblend.kernels.runs import UserRuns

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def pack_runs(runs: UserRuns, bucket_count: int) -> Iterator[tuple[int, pa.Buffer]]:
    """Yield each bucket that has any of the runs, with those runs serialized."""
    scaled = (_hash_users(runs.users) >> np.uint64(32)) * np.uint64(bucket_count) >> np.uint64(32)
    buckets, order = sort_with_indices(scaled.view(np.int64), bucket_count)
    runs = runs.take_runs(order)
    run_offsets = np.searchsorted(buckets, np.arange(bucket_count + 1))
    row_offsets = compute_offsets(runs.lengths)[run_offsets]
    lists = [
        pa.LargeListArray.from_arrays(view_as_arrow(offsets), values)
        for offsets, arrays in (
            (run_offsets, [runs.users, view_as_arrow(runs.lengths.astype(np.int32))]),
            (row_offsets, runs.columns.values()),
        )
        for values in arrays
    ]
    batch = pa.RecordBatch.from_arrays(lists, ["user", "length", *runs.columns])
    for bucket in np.flatnonzero(np.diff(run_offsets)).tolist():
        yield bucket, batch.slice(bucket, 1).serialize()


def unpack_runs(
    payloads: Iterable[tuple[int, pa.Buffer]], schemas: Sequence[pa.Schema]
) -> list[UserRuns]:
    """Return each input's runs, from one bucket's payloads and the indices of their inputs."""
    packed_schemas = [
        pa.schema((field.name, pa.large_list(field.type)) for field in fields)
        for fields in (schema.insert(1, pa.field("length", pa.int32())) for schema in schemas)
    ]
    parts: list[list[UserRuns]] = [[] for _ in schemas]
    for input_index, payload in payloads:
        batch = pa.ipc.read_record_batch(payload, packed_schemas[input_index])
        users, lengths, *columns = (column.values for column in batch.columns)
        named = dict(zip(schemas[input_index].names[1:], columns, strict=True))
        parts[input_index].append(UserRuns(users, view_as_numpy(lengths), named))
    return [UserRuns.concatenate(parts.pop(0), schema) for schema in schemas]


def _hash_users(users: pa.Array) -> Array:
    if pa.types.is_integer(users.type):
        return view_as_numpy(users).astype(np.uint64) * _GOLDEN_RATIO
    encoded = users.dictionary_encode()
    distinct_ids = encoded.dictionary.cast(pa.large_string()).cast(pa.large_binary()).to_pylist()
    hashes = np.fromiter(map(xxh3_64_intdigest, distinct_ids), np.uint64, len(distinct_ids))
    return hashes[view_as_numpy(encoded.indices)]
